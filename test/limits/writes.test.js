/** The limits of transactions, patches and ordered pages, on a server that the system ends if it passes its caps. */
import { randomUUID } from 'node:crypto';
import { encodeFrame, limits, turnHeader } from '@ebbline/protocol';
import t from 'tap';
import { codeOf, newCollection } from '../../packages/server/test/support.js';
import { needs } from '../support/needs.js';
import { startServer } from '../support/server.js';

const server = await startServer(t, { caps: { heapMiB: 256, dataMiB: 900, cpuSeconds: 60 } });
const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));

t.test('a transaction past a limit is refused, and one at every limit commits', async (t) => {
  const items = await newCollection(server);
  const addresses = times(limits.transactionCollections + 1, (n) => `${items.namespace}/c${n}`);
  for (const address of addresses) await server.createCollection(address);
  /** Each `[reads, writes]` is for one Collection. */
  async function commit(...parts) {
    const collections = parts.map(([reads, writes], at) => ({
      collection: addresses[at],
      reads: times(reads, (n) => ({ id: `${n}`, version: 0 })),
      ops: times(writes, (n) => ({ op: 'withdraw', id: `${n}` })),
    }));
    const headers = { authorization: `Bearer ${server.token}`, 'content-type': 'application/x-ndjson' };
    const body = encodeFrame({ collections }, []);
    const reply = await (
      await fetch(`${server.url}/v1/transactions`, { method: 'POST', headers, body })
    ).json();
    return reply.outcome ?? reply.code;
  }
  const { transactionReads: reads, transactionWrites: writes } = limits;
  t.equal(await commit([reads, 1], [1, 0]), 'too_large');
  t.equal(await commit([0, writes], [0, 1]), 'too_large');
  t.equal(await commit([reads + 1, 0]), 'invalid_request');
  t.equal(await commit([200_000, 0]), 'invalid_request');
  t.equal(await commit(...addresses.map(() => [0, 1])), 'invalid_request');
  t.equal(await commit([reads, writes], ...addresses.slice(2).map(() => [0, 0])), 'committed');
});

t.test('so is a patch, or a request for a page', async (t) => {
  const items = await newCollection(server);
  await items.put('a', { n: 1 });
  const patch = (data, more) => codeOf(items.write({ op: 'patch', id: 'a', data, ...more }));
  const deep = (steps, n = 0) => `p${n}${'.a'.repeat(steps - 1)}`;
  t.equal(
    await patch({ add: { n: 1 } }, { if: 'n = 1'.padEnd(limits.conditionLength + 1) }),
    'invalid_request',
  );
  t.equal(await patch({ set: { [deep(limits.dataDepth + 1)]: 1 } }), 'invalid_request');
  t.equal(await patch({ set: { [deep(limits.dataDepth)]: [] } }), 'too_large');
  const manyDeep = Object.fromEntries(times(5000, (n) => [deep(limits.dataDepth, n), 1]));
  t.equal(await patch({ set: manyDeep }), 'too_large', 'a small patch that would make large data');

  for (const body of [
    { orderBy: 'a'.repeat(limits.pathLength + 1) },
    { orderBy: times(limits.orderPaths + 1, (n) => `p${n}`).join() },
    { orderBy: ','.repeat(limits.requestBytes - 100) },
    { orderBy: 'a'.repeat(limits.requestBytes - 100) },
    { cursor: 'a'.repeat(limits.requestBytes - 100) },
    { limit: limits.pageUnits + 1 },
  ])
    t.equal(await codeOf(items.call('page', { body })), 'invalid_request');
  t.same((await items.get('a')).data, { n: 1 });
});

t.test('one request rewrites and examines a bounded amount', needs('EBBLINE_TEST_SYSTEM'), async (t) => {
  const items = await newCollection(server);
  await items.fill(140, (n) => ({ n, text: `${n}`.padEnd(1_000_000) }), 10);
  const patches = times(limits.opsPerRequest, (n) => ({
    op: 'patch',
    id: `u${String(n % 140).padStart(6, '0')}`,
    data: { add: { n: 1 } },
  }));
  const results = await items.bulk(patches);
  const applied = results.filter(({ outcome }) => outcome === 'changed').length;
  t.ok(applied > 0 && applied <= limits.patchedBytes / 1_000_000, `${applied} were applied`);
  t.equal(results.filter(({ error }) => error?.code === 'too_large').length, patches.length - applied);
  t.equal(
    await codeOf(items.call('page', { body: { orderBy: 'text', limit: limits.pageUnits } })),
    'too_large',
  );
});

t.test(
  'more rivals than a line holds are all answered, however long they offer to wait',
  needs('EBBLINE_TEST_SYSTEM'),
  async (t) => {
    const items = await newCollection(server);
    const { version } = await items.put('hot');
    await items.put('hot');
    const body = encodeFrame({ ops: [{ op: 'put', id: 'hot', ifVersion: version }] }, ['{}']);
    const replies = await Promise.all(
      times(700, async () => {
        const reply = await items.post('writes', body, { [turnHeader]: `${randomUUID()} 999999999` });
        return { hadTurn: reply.headers.has(turnHeader), code: (await reply.json()).results[0].error.code };
      }),
    );
    t.same(new Set(replies.map(({ code }) => code)), new Set(['version_conflict']));
    // None retries, so each turn lapses. Without the limit on waiting, all in the line would get one in the end.
    const turns = replies.filter(({ hadTurn }) => hadTurn).length;
    t.ok(turns > 1 && turns < 200, `${turns} had a turn`);
  },
);
