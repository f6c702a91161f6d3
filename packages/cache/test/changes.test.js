import t from 'tap';
import { openCache } from '@ebbline/cache';
import { day, fixture, notice, removal, terms, unit, units } from './support.js';

const describe = ({ type, id, reason, unit, notice }) => {
  const live = unit ?? notice;
  return live ? `${live.id}@${live.version}` : type === 'removal' ? `${id} ${reason}` : type;
};

/** Takes and acknowledges every batch that is waiting. */
async function drain(consumer, options) {
  const seen = [];
  for (let batch; (batch = consumer.read(options)); await consumer.acknowledge(batch.token))
    seen.push(...batch.events.map(describe));
  return seen;
}

async function following(t, changes, options) {
  const f = await fixture(t, changes, { consumers: ['search', 'slow'], ...options });
  const search = f.own.consumer('search');
  await drain(search);
  return { f, search };
}

t.test('a new or reset consumer gets a full listing, once the cache is ready', async (t) => {
  const f = await fixture(t, undefined, { consumers: ['search'] });
  const search = f.own.consumer('search');
  t.same(await drain(search), []);
  await f.list(units(3));
  const listing = ['reset', 'u0@1', 'u1@2', 'u2@3', 'listed'];
  const { token } = search.read();
  t.same(await drain(search, { limit: 2 }), listing);
  await search.reset();
  await search.acknowledge(token);
  t.same(await drain(search), listing, 'a token from before the reset counts for nothing');
  t.throws(() => f.own.consumer('other').read(), { code: 'not_found' });
  t.throws(() => search.read({ limit: 0 }), { code: 'invalid_request' });
  await t.rejects(search.acknowledge('nonsense'), { code: 'invalid_request' });
});

t.test('removals come first, and only the latest change of an id follows', async (t) => {
  const { f, search } = await following(t, units(4));
  f.apply([unit('u0', 10), unit('u1', 11), unit('u3', 4)]);
  f.apply([unit('u0', 12), removal('u1', 13), removal('u2', 14, 'left'), removal('unseen', 15)]);
  f.apply([unit('u2', 16)]);
  await f.restart();
  t.same(await drain(search), ['u1 withdrawn', 'u2 left', 'u0@12', 'u2@16']);
});

t.test('a batch comes again until it is acknowledged, and a change made meanwhile is not lost', async (t) => {
  const { f, search } = await following(t, []);
  f.apply([unit('a', 1), unit('b', 2)]);
  const batch = search.read();
  t.same(search.read(), batch);
  f.apply([unit('a', 3)]);
  await search.acknowledge(batch.token);
  await search.acknowledge(batch.token);
  t.same(await drain(search), ['a@3']);
});

t.test('a batch is bounded in bytes', async (t) => {
  const { f, search } = await following(t, []);
  f.apply(units(5, 1, () => ({ data: { text: 'x'.repeat(1_000_000) } })));
  t.equal(search.read().events.length, 3);
  t.equal((await drain(search)).length, 5);
});

t.test('overdue and revoked are announced, and only removals flow meanwhile', async (t) => {
  const { f, search } = await following(t, units(2));
  f.apply([unit('u0', 3), removal('u1', 4)]);
  f.clock.advance(2 * day);
  t.same(await drain(search), ['overdue', 'u1 withdrawn']);
  f.notify();
  t.same(await drain(search), ['resumed', 'u0@3']);
  await f.writer.revoke();
  t.same(await drain(search), ['revoked', 'u0 revoked']);
  f.writer.setPolicy({ terms });
  await f.list([unit('u0', 3)]);
  t.same(await drain(search), ['resumed', 'u0@3']);
});

t.test("the ledger has each consumer's acknowledgement, only as far as it goes", async (t) => {
  const { f, search } = await following(t, units(2));
  f.notify([removal('u0', 3)]);
  f.notify([removal('u1', 4)]);
  const [first, second] = (await f.entries('removed')).map(({ sequence }) => sequence);
  await search.acknowledge(search.read({ limit: 1 }).token);
  const [acknowledged, ...others] = await f.entries('acknowledged');
  t.ok(acknowledged.consumer === 'search' && acknowledged.through >= first && acknowledged.through < second);
  t.same(others, []);
  await drain(search);
  t.equal((await f.entries('acknowledged')).at(-1).through, second);
  t.match(f.local.status().consumers, [
    { name: 'search', pending: 0 },
    { name: 'slow', pendingRemovals: 2 },
  ]);
  t.same(
    (await f.entries('erased')).map(({ through }) => through),
    [first, second],
  );
});

t.test('with content off, a consumer hears of every change, even of ids that were never seen', async (t) => {
  const { f, search } = await following(t, [notice('a', 1)], { content: false });
  f.apply([notice('a', 2), notice('b', 3)]);
  f.notify([removal('unseen', 4)]);
  t.same(await drain(search), ['unseen withdrawn', 'a@2', 'b@3']);
  f.apply([removal('unseen', 4)]);
  await f.list([notice('b', 3)]);
  t.same(await drain(search), ['a left']);
});

t.test('the iterator waits for changes, and ends with the cache', async (t) => {
  const { f } = await following(t, []);
  const seen = [];
  setTimeout(() => f.apply([unit('a', 1)]), 20);
  for await (const batch of f.own.changes('search')) {
    seen.push(...batch.events.map(describe));
    await batch.acknowledge();
    setTimeout(() => (seen.length === 1 ? f.notify([removal('a', 2)]) : f.inside.close()), 20);
  }
  t.same(seen, ['a@1', 'a withdrawn']);
});

t.test('openCache and a change stream refuse what they would otherwise ignore', async (t) => {
  const f = await fixture(t, [unit('a', 1)], { consumers: ['search'] });
  const { dataDir } = f;
  const consumer = f.own.consumer('search');
  const calls = [
    () => openCache({ dataDir, hotbytes: 0 }),
    () => openCache({ dataDir, hotBytes: '32MiB' }),
    () => consumer.read(10),
    () => consumer.read({ max: 10 }),
    () => consumer.next({ timeout: '1s' }),
    () => consumer.next({ signal: 1000 }),
    () => f.own.changes('search', { where: 'a = 1' }).next(),
    () => consumer.acknowledge(consumer.read()),
  ];
  for (const call of calls) await t.rejects(async () => call(), { code: 'invalid_request' }, String(call));
});

t.test(
  'a consumer that leaves while it owes removals is remembered, until it is back or forgotten',
  async (t) => {
    const f = await fixture(t, [unit('a', 1), unit('b', 2)], { consumers: ['slow', 'prompt', 'bi'] });
    f.writer.configure({ ...f.setup, sinks: [{ consumer: 'bi', kind: 'postgres' }] });
    await f.drain('slow');
    f.notify([removal('a', 3)]);
    await f.drain('prompt');
    const since = new Date(f.clock.now()).toISOString();
    f.setup.consumers = [];
    await f.restart();
    t.strictSame(
      f.local.status().droppedConsumers,
      [{ name: 'slow', since }],
      'the agent empties a copy itself',
    );

    f.writer.configure({ ...f.setup, consumers: ['slow'] });
    t.same(f.local.status().droppedConsumers, []);
    t.equal(
      f.local.status().consumers[0].oldestRemovalAt,
      since,
      'it owes the removal until its listing ends',
    );
    f.writer.configure(f.setup);
    t.same(await f.writer.handle({ op: 'forget', consumer: 'slow' }), { letOff: true });
    t.same(f.local.status().droppedConsumers, []);
  },
);
