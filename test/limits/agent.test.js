/** Sources that send too much, read by an agent that the system ends if it passes its caps. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { pipeline } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { loadConfig } from '@ebbline/agent';
import t from 'tap';
import { envelope, follow, identify, serve } from '../sources/support.js';
import { needs } from '../support/needs.js';
import { zip, zipOfCopies } from '../support/zip.js';

const MiB = 2 ** 20;
const caps = { heapMiB: 512, dataMiB: 1400, cpuSeconds: 60 };

/** Gzip of `start`, then `filling` for so many MiB, then `end`. */
function bomb(start, filling, mebibytes, end = '') {
  const member = gzipSync(filling.repeat(MiB / filling.length));
  return Buffer.concat([gzipSync(start), ...Array(mebibytes).fill(member), gzipSync(end)]);
}
const gzipped = (body) => ({ headers: { 'content-encoding': 'gzip' }, body });

/** The address of a server whose reply begins with `start`, and goes on for 4 GiB. */
async function serveEndless(t, start) {
  const chunks = [start, ...Array(4096).fill(Buffer.alloc(MiB, 'a'))];
  const server = createServer((_, response) => pipeline(chunks.values(), response, () => undefined));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Syncs a subscription for each of `[keys, message]` at once, and expects each to fail with its message. */
async function refuses(t, cases) {
  const agent = follow(t, {});
  const subscriptions = Object.fromEntries(
    cases.map(([keys], n) => [`s${n}`, { rateLimit: 'none', ...keys }]),
  );
  agent.configure({ subscriptions });
  const { signal, stdout, stderr } = await agent.command(['sync', '--json'], { caps });
  t.equal(signal, null, 'it stays within its caps', { stderr });
  const outcomes = JSON.parse(stdout).subscriptions;
  for (const [n, [, message]] of cases.entries()) t.match(outcomes[n].problems[0]?.message, message);
}
const at = async (t, reply) => ({ url: (await serve(t, () => reply)).url });

t.test('zip bombs and endless files are refused', async (t) => {
  const file = async (body) => ({ kind: 'file', id: 'sku', entry: '*', ...(await at(t, { body })) });
  const noRecords = /8 MiB of text hold next to no records/;
  await refuses(t, [
    [await file(zip({ 'a.csv.gz': bomb('sku\n"', 'a', 4096) })), noRecords],
    [await file(zipOfCopies(10_000, `{"sku":1}${' '.repeat(4 * MiB)}`)), noRecords],
    [await file(zipOfCopies(10_001, '{"sku":1}')), /more than 10000 files/],
    [{ kind: 'file', id: 'sku', url: await serveEndless(t, '{"sku":"') }, noRecords],
    [await file(zip({ 'a.csv.gz': bomb('sku,n\n', ',12\n', 4096) })), /has no id/],
  ]);
});

t.test('so is an endless zip archive or access token', needs('EBBLINE_TEST_SYSTEM'), async (t) => {
  const endless = await serveEndless(t, '{"access_token":"');
  const auth = { oauth2: { tokenUrl: endless, clientId: 'a', secret: 'b' } };
  await refuses(t, [
    [{ kind: 'file', id: 'sku', url: await serveEndless(t, 'PK\x03\x04') }, /larger than 256 MiB/],
    [{ kind: 'http', id: 'sku', url: endless, auth }, /more than 1 MiB/],
  ]);
});

t.test(
  'pages with too many bytes, values or records are refused',
  needs('EBBLINE_TEST_SYSTEM'),
  async (t) => {
    const page = (filling, mebibytes) => at(t, gzipped(bomb('{"items":[', filling, mebibytes, '0]}')));
    for (const keys of [{ kind: 'http', records: 'items', id: 'id' }, { kind: 'rpde' }]) {
      for (const [site, message] of [
        [{ url: await serveEndless(t, '{"items":["') }, /more than 32 MiB/],
        [await page('{},', 31), /more than 4000000 JSON values/],
        [await page('[', 31), /more than 4000000 JSON values/],
        [await page('{},', 5), /more than 500000 records/],
      ])
        await refuses(t, [[{ ...keys, ...site }, message]]);
    }
    const unnamed = { kind: 'http', records: 'items', id: 'id', ...(await page('{},', 1)) };
    await refuses(t, [[unnamed, /record 1 of a page/]]);
    const [start, end] = envelope('<ListRecords><record><metadata>|</metadata></record></ListRecords>').split(
      '|',
    );
    const crowd = gzipped(bomb(start, '<a/>', 31, end));
    const { url } = await serve(t, ({ search }) => (search.includes('Identify') ? identify() : crowd));
    await refuses(t, [[{ kind: 'oai-pmh', url }, /more than 1000000 XML elements/]]);
  },
);

t.test('endless and compressed attachments are refused, and the rest arrive', async (t) => {
  const endless = await serveEndless(t, 'JFIF');
  const crowd = Array.from({ length: 50_000 }, (_, n) => `/${n}`);
  const photos = ['/good?'.padEnd(2049, 'a'), endless, '/bomb', '/long', '/good', ...crowd];
  const replies = {
    '/': JSON.stringify([{ id: 'a', photos }]),
    '/bomb': gzipped(bomb('', 'a', 4096)),
    '/long': { headers: { 'content-length': 2 ** 40 }, body: 'JFIF' },
    '/good': 'JFIF',
  };
  const { url, requests } = await serve(t, ({ pathname }) => replies[pathname]);
  const attachments = { list: 'photos', origins: [url, endless], maxPerUnit: 4 };
  const agent = follow(t, { kind: 'http', url, id: 'id', attachments });
  await agent.output(['sync'], { caps });
  t.match((await agent.status()).attachments, { files: 1, bytes: 4, refused: 3, waitingUnits: 0 });
  t.equal(requests.length, 4);
});

t.test("a search engine's endless reply fails its sink alone", needs('EBBLINE_TEST_SYSTEM'), async (t) => {
  const elasticsearch = { url: await serveEndless(t, '{"a":"'), index: 'items' };
  const file = await at(t, { body: '{"sku":1}' });
  const agent = follow(t, { kind: 'file', id: 'sku', ...file, consumers: { search: { elasticsearch } } });
  const { signal, stdout, stderr } = await agent.command(['sync', '--json'], { caps });
  t.equal(signal, null, 'it stays within its caps', { stderr });
  t.match(stdout, 'more than 256 MiB');
  t.equal(agent.ids(), '1');
});

t.test('a `modified` that is too long is ignored, so it bars no later update', async (t) => {
  const item = (id, modified, n) => ({ id, state: 'updated', kind: 'Item', modified, data: { n } });
  const items = [64, 65, 100_000].flatMap((length) => [
    item(`${length}`, '9'.repeat(length), 1),
    item(`${length}`, '1', 2),
  ]);
  const site = await serve(t, ({ url }) => ({
    body: JSON.stringify({ next: `${site.url}?end`, items: `${url}`.includes('end') ? [] : items }),
  }));
  const agent = follow(t, { kind: 'rpde', url: site.url });
  t.match(await agent.command(['sync'], { caps }), { code: 0 });
  const held = [64, 65, 100_000].map(async (id) => (await agent.json(['get', 'feed', `${id}`])).data.n);
  t.same(await Promise.all(held), [1, 2, 2]);
});

t.test('a count by value is bounded, and values past what an index holds still match', async (t) => {
  const records = [
    { id: 'wide', n: Array.from({ length: 100_001 }, (_, n) => n) },
    { id: 'long', text: `${'a'.repeat(500_000)}z` },
  ];
  const agent = follow(t, {
    kind: 'http',
    id: 'id',
    indexes: ['n', 'text'],
    ...(await at(t, JSON.stringify(records))),
  });
  await agent.output(['sync'], { caps });
  const counted = await agent.json(['query', '--count', '--where', "n = 100000 OR text LIKE 'a%z'"], {
    caps,
  });
  t.strictSame(counted, { count: 2 });
  t.match(await agent.command(['query', '--count-by', 'n'], { caps }), {
    stderr: /over 100000 different values/,
  });
});

t.test('a setting past its limit is refused', async (t) => {
  const named = (count) => Array.from({ length: count }, (_, n) => `c${n}`);
  const copy = (keys) => ({
    consumers: { copy: { postgres: { url: 'postgres://127.0.0.1:1/a', table: 'a', ...keys } } },
  });
  for (const [keys, message] of [
    [{ indexes: named(33) }, /indexes.* 32/],
    [{ rateLimit: '1000001/1h' }, /rateLimit/],
    [{ rateLimit: '1/32d' }, /rateLimit/],
    [{ attachments: { list: 'a', maxSize: '101MiB' } }, /maxSize/],
    [{ attachments: { list: 'a', maxPerUnit: 1001 } }, /maxPerUnit/],
    [copy({ columns: Object.fromEntries(named(201).map((name) => [name, 'text'])) }), /columns.* 200/],
    [copy({ columns: { ['a'.repeat(64)]: 'text' } }), /columns.* 63/],
    [copy({ table: 'a'.repeat(56) }), /table.* 55/],
  ]) {
    const { configFile } = follow(t, { kind: 'http', url: 'http://127.0.0.1:1', id: 'id', ...keys });
    t.throws(() => loadConfig(configFile), { code: 'invalid_config', message });
  }
});
