import { once } from 'node:events';
import { mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { createServer as createTlsServer } from 'node:https';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { Client } from '@ebbline/sdk';
import Sqlite from 'better-sqlite3';
import t from 'tap';
import { HttpClient } from '../../agent/dist/http/client.js';
import { createAgent } from '../support/agent.js';
import { needs } from '../support/needs.js';
import { freePort, output } from '../support/processes.js';
import { startService } from '../support/programs.js';
import { findInFiles, scratchDir } from '../support/scratch.js';
import { startServer } from '../support/server.js';
import { until } from '../support/until.js';
import { follow, serve, startFeed } from './support.js';

const signal = new AbortController().signal;
const item = (id) => ({ state: 'updated', kind: 'session', id, modified: 1, data: {} });
const onePage = (url) => JSON.stringify({ items: [item('a')], next: url.href });
const gaps = (requests) => requests.slice(1).map(({ at }, index) => at - requests[index].at);

function openClient(t, settings = {}, context = {}) {
  const client = new HttpClient(
    { rateLimits: () => [], ...settings },
    { requestTimeoutMs: 20_000, ...context },
  );
  t.teardown(() => client.close());
  return client;
}

/** A clock that sleeps by skipping ahead. */
function skippingClock() {
  const clock = {
    elapsed: 0,
    step: 0,
    now: () => Date.UTC(2030, 0) + clock.elapsed + clock.step,
    monotonic: () => clock.elapsed,
    sleep: async (ms) => void (clock.elapsed += ms),
  };
  return clock;
}

/** An RPDE feed over TLS that, like a server behind a proxy, names itself with http. */
async function startTlsFeed(t) {
  const [cert, key] = ['cert', 'key'].map((name) => join(scratchDir(), name));
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test';
  const names = ['-addext', 'subjectAltName=IP:127.0.0.1', '-out', cert, '-keyout', key];
  await output('openssl', [...request.split(' '), ...names]);
  const server = createTlsServer(
    { cert: readFileSync(cert), key: readFileSync(key) },
    (request, response) => {
      if (request.headers.authorization !== 'Bearer sesame') return response.writeHead(401).end();
      const items = { '/': [item('a')], '/2': [item('b')], '/3': [] }[request.url];
      response.end(JSON.stringify({ items, next: `http://127.0.0.1/${request.url === '/' ? 2 : 3}` }));
    },
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const keys = { kind: 'rpde', url: `https://127.0.0.1:${server.address().port}`, token: 'sesame' };
  return { keys, env: { NODE_EXTRA_CA_CERTS: cert } };
}

t.test('a reply that is cut short is an error, however it is framed', async (t) => {
  const zipped = gzipSync('whole '.repeat(100));
  const replies = {
    '/length': 'content-length: 9\r\n\r\npart',
    '/length-close': 'connection: close\r\ncontent-length: 9\r\n\r\npart',
    '/chunks': 'transfer-encoding: chunked\r\n\r\n4\r\npart\r\n',
    '/chunks-close': 'connection: close\r\ntransfer-encoding: chunked\r\n\r\n4\r\npart\r\n',
    '/gzip': `connection: close\r\ncontent-encoding: gzip\r\n\r\n${zipped.toString('latin1').slice(0, -4)}`,
    '/bare': 'connection: close\r\n\r\npart',
  };
  const server = createServer((socket) =>
    socket.once('data', (head) =>
      socket.end(`HTTP/1.1 200 OK\r\n${replies[String(head).split(' ')[1]]}`, 'latin1'),
    ),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close());
  const client = openClient(t);
  const get = (path) => client.fetch(new URL(path, `http://127.0.0.1:${server.address().port}`), { signal });
  for (const path of Object.keys(replies).slice(0, -1)) await t.rejects(get(path), /cut short/, path);
  t.has(await get('/bare'), { hasCheckedEnd: false }, 'and one that HTTP cannot check says so');
});

t.test('every window of a rate limit holds, for all clients of a data directory', async (t) => {
  const [clock, dataDir, times] = [skippingClock(), scratchDir(), []];
  const site = await serve(t, () => (times.push(clock.elapsed), 'ok'));
  const rateLimits = () => [
    { count: 2, windowMs: 1000 },
    { count: 5, windowMs: 3_600_000 },
  ];
  const getOnce = async () => {
    const client = openClient(t, { rateLimits }, { clock, dataDir });
    await client.fetch(new URL(site.url), { signal }).finally(() => client.close());
  };
  for (let n = 0; n < 5; n++) await getOnce();
  t.strictSame(times, [0, 0, 1000, 1000, 2000]);
  await t.rejects(getOnce(), { code: 'rate_limited', retryAfterMs: 3_598_000, details: { ownLimit: true } });

  clock.step = -365 * 86_400_000;
  await t.rejects(getOnce(), { retryAfterMs: 3_600_000 }, 'a clock that steps back costs one window at most');
  clock.elapsed += 3_600_000;
  await getOnce();
  t.equal(times.length, 6);
});

t.test('a request that was cut off by a kill still counts', async (t) => {
  const site = await serve(t, () => new Promise(() => undefined));
  const agent = await follow(t, { kind: 'rpde', url: site.url, rateLimit: '1/24h' }).start();
  await until('it has asked', () => site.requests.length === 1);
  await agent.kill();
  t.match((await agent.command(['check'])).stdout, /rate limit allows the next request/);
  await agent.syncHere();
  t.equal(site.requests.length, 1);
});

t.test('a pause outlasts the client, is capped, and a 429 holds for the whole origin', async (t) => {
  const [clock, dataDir] = [skippingClock(), scratchDir()];
  const site = await serve(t, ({ pathname }) =>
    pathname === '/ok' ? 'ok' : { status: Number(pathname.slice(1)), headers: { 'retry-after': '99999999' } },
  );
  const getOnce = (path) => {
    const url = new URL(path, site.url);
    const client = openClient(t, { url }, { clock, dataDir });
    return client.fetch(url, { signal }).finally(() => client.close());
  };
  await t.rejects(getOnce('/503'), { retryAfterMs: 6 * 3_600_000 });
  await t.rejects(getOnce('/503'), /asked for a pause/);
  await getOnce('/ok');
  await t.rejects(getOnce('/429'), { code: 'rate_limited' });
  await t.rejects(getOnce('/ok'), /asked for a pause/);
  t.equal(site.requests.length, 3);
  clock.elapsed += 6 * 3_600_000;
  t.has(await getOnce('/ok'), { status: 200 });
});

t.test('one at a time means until the reply has been read, across clients', async (t) => {
  const site = await serve(t, () => ({ body: Buffer.alloc(2 ** 20) }));
  const [first, second] = [1, 2].map(() => openClient(t, { oneAtATime: true }));
  const url = new URL(site.url);
  const held = await first.stream(url, { signal });
  await t.rejects(second.fetch(url, { signal: AbortSignal.timeout(50) }));
  t.equal(site.requests.length, 1);
  const waiting = second.fetch(url, { signal });
  held.discard();
  t.has(await waiting, { status: 200 });
});

t.test('a damaged request log stops nothing', async (t) => {
  const feed = await startFeed(t, 'rpde', 'abc');
  const agent = follow(t, { ...feed.keys, rateLimit: '100/1s' });
  mkdirSync(agent.dataDir);
  writeFileSync(join(agent.dataDir, 'requests.db'), 'damage'.repeat(1000));
  t.equal(await agent.syncHere(), undefined);
  t.equal(agent.ids(), 'a b c');
});

t.test('a request log of a later format is left alone, and fails the status', async (t) => {
  const feed = await startFeed(t, 'rpde', 'abc');
  const agent = follow(t, { ...feed.keys, rateLimit: '100/1s' });
  const file = join(agent.dataDir, 'requests.db');
  t.equal(await agent.syncHere(), undefined);
  const log = new Sqlite(file);
  t.equal(log.pragma('user_version', { simple: true }), 1);
  log.exec('PRAGMA user_version = 2').close();
  const before = readFileSync(file);
  const { code, stdout } = await agent.command(['sync']);
  t.not(code, 0);
  t.match(stdout, 'requests.db has format 2; this release reads 1');
  t.same(readFileSync(file), before);
});

t.test('a request log that cannot be written fails the status, in a sync and in the daemon', async (t) => {
  const feed = await startFeed(t, 'rpde', 'abc');
  const agent = follow(t, { ...feed.keys, rateLimit: '100/1s' });
  const log = join(agent.dataDir, 'requests.db');
  const failing = { code: 1, stdout: /requests.db cannot be written/ };
  mkdirSync(log, { recursive: true });
  t.match(await agent.command(['sync']), failing);
  t.equal(agent.ids(), 'a b c');
  t.match(await agent.command(['status']), failing);

  await agent.start();
  await until('it says so too', async () => failing.stdout.test((await agent.command(['status'])).stdout));
  rmdirSync(log);
  await agent.reload();
  await until('it is healthy', async () => (await agent.command(['status'])).code === 0);
});

t.test('a repository gets one request a second, unless rateLimit says otherwise', async (t) => {
  const feed = await startFeed(t, 'oai-pmh', 'abc');
  t.equal(await follow(t, { ...feed.keys, rateLimit: undefined }).syncHere(), undefined);
  t.equal(feed.site.requests.length, 3);
  t.ok(Math.min(...gaps(feed.site.requests)) >= 990);
});

t.test('Basic authentication, with a password from the credentials of systemd', async (t) => {
  const expected = `Basic ${Buffer.from('ada:öpen sesame').toString('base64')}`;
  const site = await serve(t, (url) =>
    site.requests.at(-1).headers.authorization === expected ? onePage(url) : { status: 401 },
  );
  const env = { CREDENTIALS_DIRECTORY: scratchDir() };
  writeFileSync(join(env.CREDENTIALS_DIRECTORY, 'password'), 'öpen sesame\n');
  const auth = { basic: { user: 'ada', passwordFile: 'password' } };
  const agent = follow(t, { kind: 'rpde', url: site.url, auth }, { env });
  await agent.sync();
  t.equal(agent.ids(), 'a');
  t.match(await agent.output(['units']), /LoadCredential=password:/);
});

t.test('an OAuth2 token is kept, renewed early or when refused, and sent to the source alone', async (t) => {
  const clock = skippingClock();
  let issued = 0;
  let current;
  const provider = await serve(t, () =>
    provider.requests.at(-1).headers.authorization === `Basic ${btoa('me:s%2Bcret')}`
      ? JSON.stringify({ access_token: (current = `token-${++issued}`), expires_in: 100 })
      : { status: 401, body: '{"error":"invalid_client","error_description":"s+cret"}' },
  );
  const other = await serve(t, () => 'elsewhere');
  const site = await serve(t, () =>
    site.requests.at(-1).headers.authorization === `Bearer ${current}`
      ? { status: 302, headers: { location: other.url } }
      : { status: 401 },
  );
  const url = new URL(site.url);
  const oauth2 = { tokenUrl: new URL(provider.url), clientId: 'me', secret: 's+cret', clientAuth: 'basic' };
  const client = openClient(t, { url, oauth2 }, { clock });
  const counts = async () => (await client.fetch(url, { signal }), [issued, site.requests.length]);
  t.strictSame(await counts(), [1, 1]);
  t.strictSame(await counts(), [1, 2]);
  clock.elapsed += 95_000;
  t.strictSame(await counts(), [2, 3]);
  current = 'revoked';
  t.strictSame(await counts(), [3, 5]);
  t.notMatch(JSON.stringify(other.requests), 'token-');

  await t.rejects(openClient(t, { url, oauth2: { ...oauth2, secret: 'wrong' } }).fetch(url, { signal }), {
    code: 'unauthorized',
    message: /refused to issue an OAuth2 token \(invalid_client\)$/,
  });
});

t.test('mistakes in auth and rateLimit are named', async (t) => {
  const basic = { user: 'ada', password: 'x' };
  for (const [keys, message] of [
    [{ rateLimit: 5 }, /rateLimit: is not a rate limit/],
    [{ rateLimit: ['0/1s'] }, /must allow from 1/],
    [{ auth: {} }, /needs either "basic" or "oauth2"/],
    [{ auth: { basic }, token: 'x' }, /cannot share the Authorization header/],
    [{ auth: { basic: { user: 'ada' } } }, /"passwordFile" or "password" is missing/],
  ]) {
    await t.rejects(follow(t, { kind: 'rpde', url: 'http://127.0.0.1', ...keys }).syncHere(), message);
  }
});

t.test("an https feed's http links to its own host are followed over https", async (t) => {
  const { keys, env } = await startTlsFeed(t);
  const agent = follow(t, keys, { env });
  await agent.sync();
  t.equal(agent.ids(), 'a b');
  const client = openClient(t, { url: new URL(keys.url) });
  t.throws(() => client.resolve('http://127.0.0.2/', new URL(keys.url)), /leaves https for http/);
});

t.test('sources and webhooks go through tinyproxy', needs('EBBLINE_TEST_SYSTEM'), async (t) => {
  const [port, dir] = [await freePort(), scratchDir()];
  writeFileSync(
    join(dir, 'conf'),
    `Port ${port}\nListen 127.0.0.1\nLogLevel Connect\nBasicAuth ada sesame\n`,
  );
  const isListening = () => once(connect(port, '127.0.0.1').end(), 'connect');
  const proxy = await startService('tinyproxy', ['-d', '-c', join(dir, 'conf')], isListening);
  t.teardown(() => proxy.stop('SIGKILL'));

  const [tls, oai, direct] = await Promise.all([
    startTlsFeed(t),
    startFeed(t, 'oai-pmh', 'abc'),
    startFeed(t, 'rpde', 'abc'),
  ]);
  const receiver = await serve(t, () => '');
  const server = await startServer(t);
  const client = new Client({ url: server.url, token: server.token });
  t.teardown(() => client.close());
  await client.admin.createCollection('shop/products');
  await client.collection('shop/products').put('1', { name: 'through' });
  const webhook = { url: receiver.url, secret: `whsec_${'A'.repeat(32)}` };
  const subscriptions = {
    tls: tls.keys,
    oai: { ...oai.keys, consumers: { hook: { webhook } } },
    direct: direct.keys,
    own: { url: server.url, collection: 'shop/products', token: server.token },
  };
  const through = (address) => ({
    ...tls.env,
    http_proxy: address,
    https_proxy: address,
    no_proxy: new URL(direct.keys.url).host,
  });
  const agent = createAgent(t, { subscriptions }, { env: through(`ada:sesame@127.0.0.1:${port}`) });
  await agent.sync();
  for (const [name, count] of Object.entries({ tls: 2, oai: 3, direct: 3, own: 1 }))
    t.has(await agent.json(['query', name, '--count']), { count }, name);
  for (const line of [
    `CONNECT ${new URL(tls.keys.url).host}`,
    `GET ${oai.keys.url}`,
    `GET ${server.url}`,
    `POST ${receiver.url}`,
  ])
    await t.resolves(until(line, () => proxy.stdout.includes(line), 5000));
  t.notMatch(proxy.stdout, direct.keys.url);
  t.equal(findInFiles(agent.dataDir, /sesame/g).size, 0);

  const { stdout } = await agent.command(['check'], { env: through(`http://ada:wrong@127.0.0.1:${port}`) });
  t.match(stdout, /tls: source: .*the proxy answered with HTTP status 40[17]/);
  t.notMatch(stdout, 'wrong');
});
