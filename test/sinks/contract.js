/** What every sink that keeps a copy must do, through the real commands and against a real target. */
import { cpSync } from 'node:fs';
import { createAgent } from '../support/agent.js';
import { startServer } from '../support/server.js';
import { createStage, manyUnits } from '../support/stage.js';
import { until } from '../support/until.js';

const priced = (count) => manyUnits(count, (price) => ({ price }));

/** A stage whose consumer `bi` keeps `copy`. */
export async function stageWith(t, server, copy, options) {
  const stage = await createStage(t, {
    server,
    subscription: { consumers: { bi: copy.consumer } },
    ...options,
  });
  return Object.assign(stage, {
    copy,
    shows: (ids) =>
      until(`the copy shows ${ids.slice(0, 9)}`, async () => `${await copy.ids()}` === `${ids}`),
    settled: () => until('nothing is owed', () => stage.local.status().consumers[0].pending === 0),
    healthy: () => until('status is healthy', async () => (await stage.agent.status()).health === 'healthy'),
    cached: () =>
      Object.fromEntries(
        Array.from(stage.local.browse(), ({ id, version, data }) => [id, { version, data }]),
      ),
    /** What `ebbline verify` says of the copy. */
    async verify() {
      const { checks } = JSON.parse((await stage.agent.command(['verify', '--json'])).stdout);
      return checks.find(({ check }) => check === 'copy');
    },
  });
}

/** `createCopy(t, keys)` is one of targets.js. `kill` and `start` act on the target's server. */
export async function sinkContract(t, { createCopy, kill, start }) {
  const server = await startServer(t);
  const setUp = async (t, { keys, ...options } = {}) =>
    stageWith(t, server, await createCopy(t, keys), options);

  await t.test('it follows the cache, and ids and values stay data', async (t) => {
    const stage = await setUp(t);
    const { agent, copy } = stage;
    const odd = [
      "'); DROP TABLE homes_units; --",
      '{"a",\\b}',
      'NULL',
      'é/😀\n"x"',
      'ebbline-state-6f1d0c52',
      ' ',
    ];
    await stage.put({
      ...Object.fromEntries(odd.map((id) => [id, { price: 1, text: id, _id: id }])),
      a: { price: 2 },
    });
    t.match(await agent.output(['check']), /consumer bi.*answers/);
    await agent.sync();
    t.strictSame(await copy.units(), stage.cached());
    t.equal((await copy.ids()).length, 7);

    await agent.start();
    await stage.put({ a: { price: 3 }, b: { price: 4 } });
    await stage.bulk(odd.map((id) => ({ op: 'withdraw', id })));
    await stage.shows(['a', 'b']);
    await stage.settled();
    t.strictSame(await copy.units(), stage.cached());
    t.same(await copy.stored(), ['a', 'b']);
    t.match(await stage.verify(), { result: 'passed', detail: '2 Units agree' });
    await agent.stop();
    const [{ summary }] = (await agent.json(['report'])).subscriptions;
    t.match(summary.consumers, [{ name: 'bi', acknowledged: 6, outstanding: { removals: 0 } }]);
  });

  await t.test('readers see no half-filled copy, at the first listing or a later one', async (t) => {
    const stage = await setUp(t, { keys: { batchSize: 10 } });
    await stage.put(priced(300));
    const counts = new Set();
    const watch = (what, isOver) =>
      until(what, async () => counts.add((await stage.copy.ids()).length) && isOver());
    stage.agent.spawn();
    await watch('the copy is shown', () => counts.has(300));
    t.same(
      [...counts].filter((count) => count % 300 !== 0),
      [],
    );

    counts.clear();
    await stage.local.consumer('bi').reset();
    await watch('it has listed again', () => !stage.local.status().consumers[0].listing);
    t.same([...counts], [300]);
  });

  await t.test('with the agent dead, an expired row goes, and past the deadline all do', async (t) => {
    // Two copies, so that the one's deadline cannot hide the other's expiry.
    const stages = [await setUp(t), await setUp(t, { license: { maxFeedAge: '10s' } })];
    const [expiring, lapsing] = stages;
    for (const stage of stages) {
      await stage.put({ a: { price: 1 } });
      await stage.agent.start();
    }
    for (const stage of stages) await stage.shows(['a']);
    await lapsing.agent.kill();
    await expiring.products.put('brief', { price: 2 }, { expiresAt: new Date(Date.now() + 7000) });
    await expiring.shows(['a', 'brief']);
    await expiring.agent.kill();
    await expiring.shows(['a']);
    t.same(await expiring.copy.stored(), ['a', 'brief']);
    const deadline = Date.parse(lapsing.local.status().deadline);
    await until('the deadline has passed', () => Date.now() > deadline);
    t.same([await lapsing.copy.ids(), await lapsing.copy.stored()], [[], ['a']]);

    for (const { agent, copy } of stages) {
      await agent.sync();
      t.same([await copy.ids(), await copy.stored()], [['a'], ['a']]);
    }
  });

  await t.test('a revocation empties it, and a reinstatement fills it', async (t) => {
    const stage = await setUp(t);
    await stage.put(priced(3));
    await stage.agent.sync();
    await stage.client.license.revoke(stage.namespace, 'acme');
    await stage.agent.command(['sync']);
    t.same(await stage.copy.stored(), []);
    await stage.client.license.reinstate(stage.namespace, 'acme');
    await stage.agent.command(['license', 'accept', 'products', '--yes']);
    await stage.agent.sync();
    t.same(await stage.copy.ids(), Object.keys(priced(3)));
  });

  await t.test(
    'a Unit that the target refuses is named, loses its old version, and stops nothing',
    async (t) => {
      const stage = await setUp(t);
      const { agent, copy } = stage;
      await stage.put({ a: { price: 1 }, bad: { price: 2 }, gone: { price: 3 } });
      await agent.sync();
      await agent.start();
      await stage.put({ bad: { price: 'SECRET-VALUE' }, z: { price: 4 } });
      await stage.products.withdraw('gone');
      await stage.shows(['a', 'z']);
      t.same(await copy.stored(), ['a', 'z']);
      await until('status names it', async () =>
        /"bad"/.test((await agent.command(['status', '--json'])).stdout),
      );
      t.match(await stage.verify(), { result: 'passed', detail: '1 refused' });
      t.match(agent.logs('set_aside'), [{ id: 'bad', consumer: 'bi' }]);
      t.notMatch(agent.process.stderr + (await agent.command(['status', '--json'])).stdout, 'SECRET-VALUE');

      await stage.put({ bad: { price: 5 } });
      await stage.shows(['a', 'bad', 'z']);
      await until(
        'status is clear',
        async () => !/"bad"/.test((await agent.command(['status', '--json'])).stdout),
      );
      t.same(agent.logs('copy_relist'), []);
    },
  );

  await t.test('it takes over nothing that it did not make', async (t) => {
    const stage = await setUp(t);
    const isUntouched = await stage.copy.occupy();
    await stage.put({ a: { price: 1 } });
    t.match(await stage.agent.command(['check']), { stdout: /did not make it/ });
    const { code, stdout } = await stage.agent.command(['sync']);
    t.not(code, 0);
    t.match(stdout, /did not make it/);
    t.ok(await isUntouched());
    t.same(stage.ids(), ['a']);
  });

  await t.test('two agents do not fight over it', async (t) => {
    const stage = await setUp(t);
    await stage.put({ a: { price: 1 }, b: { price: 2 } });
    await stage.agent.sync();
    const other = createAgent(
      t,
      stage.keysWith({ where: 'price = 1', consumers: { bi: stage.copy.consumer } }),
    );
    t.match(await other.command(['sync']), { stdout: /is kept by another agent/ });
    t.same(await stage.copy.ids(), ['a', 'b']);

    // A duplicate of the data directory is the same agent to the target, so the later start wins.
    const twin = createAgent(t, stage.agent.config);
    cpSync(stage.agent.dataDir, twin.dataDir, { recursive: true });
    await stage.agent.start();
    await stage.put({ c: { price: 3 } });
    await stage.shows(['a', 'b', 'c']);
    await twin.start();
    await stage.fails('locked');
    await stage.products.withdraw('a');
    await stage.shows(['b', 'c']);
    await until('the twin is healthy', async () => (await twin.status()).health === 'healthy');
  });

  await t.test('a copy that is restored from a backup loses what was withdrawn since', async (t) => {
    const stage = await setUp(t);
    await stage.put({ a: { price: 1 }, recalled: { price: 2 } });
    await stage.agent.sync();
    const restore = await stage.copy.backUp();
    // The count is as before, so only the stored step can tell.
    await stage.products.withdraw('recalled');
    await stage.put({ a: { price: 3 }, b: { price: 4 } });
    await stage.agent.sync();
    await restore();
    t.same(await stage.copy.ids(), ['a', 'recalled']);
    t.match(await stage.verify(), {
      result: 'failed',
      faults: [/"a" has version/, /"recalled" is in the copy/, /"b" is missing/],
    });
    await stage.agent.sync();
    t.strictSame(await stage.copy.units(), stage.cached());
    t.same(await stage.copy.stored(), ['a', 'b']);
  });

  await t.test('a backup that is restored after the whole cache was erased is emptied too', async (t) => {
    const erasures = {
      revocation: ({ client, namespace }) => client.license.revoke(namespace, 'acme'),
      deletion: async ({ client, products }) => client.admin.deleteCollection(await products.info()),
    };
    for (const [name, erase] of Object.entries(erasures)) {
      const stage = await setUp(t);
      const { agent, copy } = stage;
      await stage.put({ a: { price: 1 }, b: { price: 2 } });
      await agent.sync();
      const restore = await copy.backUp();
      await erase(stage);
      await agent.command(['sync']);
      await restore();
      t.same(await copy.stored(), ['a', 'b']);
      t.not((await agent.status()).health, 'healthy');
      await agent.command(['sync']);
      t.same(await copy.stored(), [], `by a sync, after a ${name}`);

      await agent.start();
      await restore();
      await until(`the daemon empties it after a ${name}`, async () => (await copy.stored()).length === 0);
      await agent.stop();
    }
  });

  await t.test('what is done to it by hand is noticed and made right', async (t) => {
    const stage = await setUp(t);
    const { agent, copy } = stage;
    await stage.put({ a: { price: 1 }, b: { price: 2 } });
    await agent.sync();
    await copy.editByHand('a');
    t.match(await stage.verify(), { result: 'failed', faults: ['Unit "a" has other data in the copy'] });
    await copy.deleteByHand('b');
    await agent.sync();
    t.strictSame(await copy.units(), stage.cached());

    await agent.start();
    for (const harm of [copy.deleteByHand, copy.dropByHand]) {
      await harm();
      await stage.shows(['a', 'b']);
      await stage.healthy();
    }
    t.match(await stage.verify(), { result: 'passed' });
  });

  await t.test(
    'a target that takes no writes fails status, and gets what it is owed afterwards',
    async (t) => {
      const stage = await setUp(t);
      await stage.put({ a: { price: 1 }, b: { price: 2 } });
      await stage.agent.start();
      await stage.shows(['a', 'b']);
      await stage.copy.blockWrites();
      await stage.products.withdraw('a');
      await stage.put({ c: { price: 3 } });
      await stage.holds(['b', 'c']);
      t.match(await stage.fails('unavailable'), { health: 'failing', consumers: [{ pendingRemovals: 1 }] });
      await stage.copy.allowWrites();
      await stage.shows(['b', 'c']);
      await stage.healthy();
    },
  );

  await t.test(
    'out of the configuration it is hidden at once, can come back, and is emptied at its deadline',
    async (t) => {
      const stage = await setUp(t);
      const { agent, copy } = stage;
      const withSink = agent.config;
      await stage.put({ a: { price: 1 }, b: { price: 2 } });
      await agent.sync();
      agent.configure(stage.keysWith());
      await agent.sync();
      t.same(await copy.ids(), []);
      t.same(await copy.stored(), ['a', 'b']);
      await stage.products.withdraw('a');
      await agent.sync();

      agent.configure(withSink);
      await agent.start();
      await stage.shows(['b']);
      t.same(await copy.stored(), ['b']);

      await stage.client.license.set(stage.namespace, { maxFeedAge: '8s' });
      await agent.command(['license', 'accept', 'products', '--yes']);
      await until(
        'the shorter deadline holds',
        () => Date.parse(stage.local.status().deadline) < Date.now() + 9000,
      );
      await stage.put({ c: { price: 3 } });
      await stage.shows(['b', 'c']);
      await agent.reload({});
      await until('it is hidden', () => agent.logs('copy_retired').length > 0);
      t.same(await copy.ids(), []);
      await until('it is emptied', async () => (await copy.stored()).length === 0);
    },
  );

  await t.test(
    'it is hidden with a cache that is retired, and comes back or is emptied with it',
    async (t) => {
      const stage = await setUp(t);
      const { agent, copy } = stage;
      const right = agent.config;
      const mistyped = stage.keysWith({
        collection: `${stage.collection}x`,
        consumers: { bi: copy.consumer },
      });
      await stage.put({ a: { price: 1 } });
      await agent.sync();
      for (const [config, shown] of [
        [mistyped, []],
        [right, ['a']],
        [mistyped, []],
      ]) {
        agent.configure(config);
        await agent.command(['sync']);
        t.same([await copy.ids(), await copy.stored()], [shown, ['a']]);
      }
      await agent.output(['forget', 'products']);
      await agent.command(['sync']);
      t.same(await copy.stored(), []);
    },
  );

  await t.test('kills of the agent and of the target lose nothing, and bring nothing back', async (t) => {
    const stage = await setUp(t, { keys: { batchSize: 7 } });
    const { agent, copy } = stage;
    const ids = Object.keys(priced(400));
    await stage.put(priced(400));
    const churn = (round) =>
      stage.bulk([
        ...ids.slice(round * 40, round * 40 + 40).map((id) => ({ op: 'withdraw', id })),
        ...ids.slice(300).map((id) => ({ op: 'put', id, data: { price: round } })),
      ]);
    for (let round = 0; round < 4; round++) {
      await agent.start();
      await churn(round);
      await until('it has begun on this round', async () => {
        const stored = await copy.stored();
        return stored.length > round * 60 && !stored.includes(ids[round * 40]);
      });
      await agent.kill();
    }
    await agent.start();
    await stage.shows(ids.slice(160));

    await churn(4);
    await kill();
    await churn(5);
    await stage.fails('unreachable');
    await start();
    // A restart spares the test the runner's backoff.
    await agent.reload();
    await stage.shows(ids.slice(240));
    await stage.settled();
    t.strictSame(await copy.units(), stage.cached());
    t.match(await stage.verify(), { result: 'passed', detail: '160 Units agree' });
    await stage.healthy();
  });
}
