import { decodeFragment, decodePage, limits, packedContentType } from '@ebbline/protocol';
import fc from 'fast-check';
import { Client } from 'undici';
import { until } from '../../../../test/support/until.js';
import { codeOf, inMs, newCollection, problemOf, summary, untilWaiting } from '../support.js';

const where = "region = 'eu'";
const refusalOf = async (promise) => (await problemOf(promise)).details?.reason;

export default function feeds(t, { server }) {
  t.test('the packed form of a fragment or a page says the same as the documented one', async (t) => {
    const items = await newCollection(server);
    await items.put('gone');
    const { cursor } = await items.feed();
    const expiresAt = inMs(3_600_000);
    for (const id of ['a', 'quote"d', 'two\nlines', 'é\u2028😀', 'old', 'back']) await items.put(id, { id });
    await items.withdraw('gone');
    for (const id of ['soon', 'later']) await items.put(id, { region: 'eu' }, { expiresAt });
    await items.write({ op: 'deprecate', id: 'old', successor: 'a' });
    await items.withdraw('back');
    await items.write({ op: 'republish', id: 'back', data: {} });
    await items.put('z', { region: 'eu' });
    await items.put('a', { changed: true });

    for (const [route, query, packedIds] of [
      ['feed', { cursor }, 'é\u2028😀\nz\na'],
      ['feed', { where }, 'soon\nlater'],
      ['feed', { content: false }, undefined],
      ['browse', {}, 'a\nz\né\u2028😀'],
      ['browse', { where, limit: 1 }, 'later'],
    ]) {
      const [documented, packed] = await Promise.all(
        [{}, { accept: packedContentType }].map(async (headers) => {
          const frame = Buffer.from(await (await items.request(route, { query, headers })).arrayBuffer());
          const decoded = (route === 'feed' ? decodeFragment : decodePage)(frame);
          const header = JSON.parse(frame.subarray(0, frame.indexOf('\n')));
          return { ids: header.packed?.id, says: { ...decoded, time: 0, cursor: '' } };
        }),
      );
      t.strictSame([documented.ids, packed.ids], [undefined, packedIds]);
      t.strictSame(packed.says, documented.says);
    }
  });

  t.test('a Unit that leaves the filter gets a left notice, if the client could hold it', async (t) => {
    const items = await newCollection(server);
    const move = async (id, ...regions) => {
      for (const region of regions) await items.put(id, { region });
    };
    await move('leaver', 'eu');
    await move('returner', 'eu');
    await move('reborn', 'eu');
    await move('earlier', 'eu', 'us');
    const first = await items.feed({ where });
    t.same(summary(first), ['leaver:unit', 'returner:unit', 'reborn:unit']);

    await move('leaver', 'us', 'asia');
    await move('returner', 'us', 'eu');
    await move('stranger', 'eu', 'us');
    await items.write({ op: 'delete', id: 'reborn' });
    await move('reborn', 'us');
    const next = await items.feed({ where, cursor: first.cursor });
    t.same(summary(next), ['leaver:left', 'returner:unit', 'reborn:left']);
  });

  t.test('removals pass any filter, also for ids never seen, and carry no data', async (t) => {
    const items = await newCollection(server);
    await items.put('a', { region: 'eu' });
    const [content, notices] = [await items.feed({ where }), await items.notifications()];
    await items.withdraw('a', { reason: 'recalled' });
    await items.withdraw('unknown');
    const expected = ['a:withdrawn', 'unknown:withdrawn'];
    t.same(summary(await items.feed({ where, cursor: content.cursor })), expected);
    const fragment = await items.notifications({ cursor: notices.cursor });
    t.same(summary(fragment), expected);
    t.equal(fragment.changes[0].note, 'recalled');
    t.same(summary(await items.feed()), [], 'a new listing needs none of them');
  });

  t.test('the notification feed lists life-cycle changes alone, with how earlier lives ended', async (t) => {
    const items = await newCollection(server);
    for (const id of ['edited', 'deprecated', 'nearer', 'later', 'back']) {
      await items.put(id, {}, { expiresAt: inMs(7_200_000) });
    }
    await items.put('edited', { n: 2 });
    await items.write({ op: 'deprecate', id: 'deprecated' });
    await items.put('nearer', {}, { expiresAt: inMs(3_600_000) });
    await items.put('later', {}, { expiresAt: null });
    const { version, updatedAt } = await items.withdraw('back');
    await items.write({ op: 'republish', id: 'back', data: {} });
    await items.put('back', { n: 2 });
    const fragment = await items.notifications();
    t.same(summary(fragment), ['deprecated:notice', 'nearer:notice', 'back:notice']);
    t.same(fragment.changes[2].priorRemovals, [{ reason: 'withdrawn', version, at: Date.parse(updatedAt) }]);
    t.same(summary(await items.feed({ content: false, where: 'n = 2' })), ['edited:notice', 'back:notice']);
  });

  t.test('a long run of misses takes several bounded requests, none of them caught up', async (t) => {
    const items = await newCollection(server);
    await items.fill(50_000, () => ({ region: 'us' }));
    await items.put('last', { region: 'eu' });
    const fragments = [await items.feed({ where, wait: 60_000 })];
    while (!fragments.at(-1).caughtUp) {
      fragments.push(await items.feed({ where, wait: 60_000, cursor: fragments.at(-1).cursor }));
    }
    t.same(fragments.map(summary), [[], [], ['last:unit']]);
    t.same(
      fragments.map(({ position }) => position),
      [limits.fragmentScan, 2 * limits.fragmentScan, 50_001],
    );
    t.match(await items.call('count'), { count: limits.fragmentScan, next: String });
  });

  t.test('after pruning, each resume is complete or refused, and a withdrawal still holds', async (t) => {
    const items = await newCollection(server);
    await items.bulk(['a', 'b', 'c', 'd'].map((id) => ({ op: 'put', id, data: {} })));
    const both = async () => ({ feed: await items.feed(), notifications: await items.notifications() });
    await items.write({ op: 'delete', id: 'd' });
    const before = await both();
    await items.withdraw('b');
    const at = await both();
    await items.put('e');
    const after = await both();
    await items.call('setRules', { body: { keepTombstones: '1ms' } });
    await until('the Tombstones are pruned', async () => (await items.notifications()).changes.length === 0);

    for (const name of ['feed', 'notifications']) {
      t.equal(await refusalOf(items[name]({ cursor: before[name].cursor })), 'pruned');
      t.same(summary(await items[name]({ cursor: at[name].cursor })), name === 'feed' ? ['e:unit'] : []);
      t.same(summary(await items[name]({ cursor: after[name].cursor })), []);
    }
    const listed = [];
    for (let page = {}; !page.caughtUp; listed.push(...summary(page))) {
      page = await items.feed({ cursor: page.cursor, limit: 1 });
    }
    t.same(listed, ['a:unit', 'c:unit', 'e:unit'], 'a new consumer pages from the start');
    t.equal(await codeOf(items.put('b')), 'withdrawn');
  });

  t.test('a cursor holds for every spelling of its filter, and for nothing else', async (t) => {
    const items = await newCollection(server, { filters: { eu: where } });
    const other = await newCollection(server);
    const { cursor } = await items.feed({ where });
    t.ok(await items.feed({ cursor, where: `("region"  IN ('eu'))` }));
    t.ok(await items.feed({ cursor, filter: 'eu' }));
    t.equal(await refusalOf(items.feed({ cursor })), 'filter_changed');
    t.equal(await refusalOf(items.feed({ cursor, where, content: false })), 'filter_changed');
    t.equal(await refusalOf(items.notifications({ cursor })), 'other_feed');
    t.equal(await refusalOf(other.feed({ cursor, where })), 'other_feed');
    await items.call('setRules', { body: { filters: { eu: "region = 'EU'" } } });
    t.equal(await refusalOf(items.feed({ cursor, filter: 'eu' })), 'filter_changed');
    t.equal(await codeOf(items.feed({ filter: 'constructor' })), 'invalid_filter');
  });

  t.test('a damaged or invented cursor is refused as malformed', async (t) => {
    const items = await newCollection(server);
    await items.fill(3);
    const { cursor } = await items.feed({ limit: 1 });
    const edited = fc
      .tuple(fc.nat(cursor.length), fc.nat(2), fc.stringMatching(/^[0-9a-z.-]{0,2}$/))
      .map(([at, removed, added]) => cursor.slice(0, at) + added + cursor.slice(at + removed));
    const texts = fc.sample(fc.oneof(edited, edited, fc.string({ unit: 'binary' })), {
      seed: 9,
      numRuns: 200,
    });
    const reasons = new Set();
    for (const text of texts) if (text !== cursor) reasons.add(await refusalOf(items.feed({ cursor: text })));
    t.same([...reasons], ['malformed']);
  });

  t.test('live feeds wait for what concerns them, and all wake for it', async (t) => {
    const items = await newCollection(server);
    const wait = 60_000;
    const [content, notices] = [await items.feed({ where }), await items.notifications()];
    const filtered = items.feed({ where, cursor: content.cursor, wait });
    const waiting = Array.from({ length: 20 }, () => items.notifications({ cursor: notices.cursor, wait }));
    await untilWaiting(server, 21);
    await items.put('miss', { region: 'us' });
    await items.put('hit', { region: 'eu' });
    t.same(summary(await filtered), ['hit:unit']);
    await items.withdraw('hit');
    t.same((await Promise.all(waiting)).flatMap(summary), Array(20).fill('hit:withdrawn'));

    const { cursor, policy } = await items.notifications();
    t.match(await items.notifications({ cursor, wait: 50 }), {
      changes: { length: 0 },
      caughtUp: true,
      policy,
    });
    const live = items.notifications({ cursor, wait });
    await untilWaiting(server, 1);
    await items.call('setRules', { body: { directReads: false } });
    const woken = await untilWaiting(server, 0, wait / 2).then(() => live);
    t.equal(woken.policy, (await items.call('getCollection')).policy, 'a new policy ends the wait');
    t.not(woken.policy, policy);
  });

  t.test('a large fragment that feeds share stays whole until the last has it', async (t) => {
    const [items, quiet] = [await newCollection(server), await newCollection(server)];
    const wait = 60_000;
    const { cursor } = await items.feed();
    const first = items.feed({ cursor, wait });
    // The second reply on a connection stays in the server until the first has gone out.
    const connection = new Client(server.url, { pipelining: 2 });
    t.teardown(() => connection.destroy());
    const ask = async ({ url, token }, cursor) => {
      const path = `${new URL(url).pathname}/feed?${new URLSearchParams({ cursor, wait })}`;
      const headers = { authorization: `Bearer ${token}` };
      const { body } = await connection.request({ method: 'GET', path, headers, blocking: false });
      return decodeFragment(Buffer.from(await body.arrayBuffer()));
    };
    const [ahead, last] = [ask(quiet, (await quiet.feed()).cursor), ask(items, cursor)];
    await untilWaiting(server, 3);
    const data = { text: 'x'.repeat(500_000) };
    await items.put('large', data);
    t.ok((await first).changes[0].json === JSON.stringify(data));
    await quiet.put('small');
    await ahead;
    t.ok((await last).payload.toString() === `${JSON.stringify(data)}\n`);
  });
}
