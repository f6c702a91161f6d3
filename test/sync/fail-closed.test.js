import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openCache } from '@ebbline/cache';
import t from 'tap';
import { createAgent } from '../support/agent.js';
import { needs } from '../support/needs.js';
import { findInFiles, scratchDir } from '../support/scratch.js';
import { startServer } from '../support/server.js';
import { createStage, isContentPoll, isNotificationPoll, manyUnits } from '../support/stage.js';
import { until } from '../support/until.js';
import { follow, startFeed } from '../sources/support.js';
import { followScript, updates } from './scripted-source.js';

const server = await startServer(t);
const marks = /MARK-\w+/g;

// A limit on the size of files fails writes as a full disk does, and needs no privilege.
const limitFiles = ({ process }, bytes) =>
  execFileSync('prlimit', ['--pid', `${process.child.pid}`, `--fsize=${bytes}:`]);

t.test("on a full disk, a withdrawal behind pages of others' is erased all the same", async (t) => {
  const stage = await createStage(t, { server, subscription: { where: 'n < 0' } });
  const { agent } = stage;
  const others = manyUnits(6000);
  await stage.put({ ...others, held: { n: -1, s: 'MARK-held' }, stays: { n: -1 } });
  await agent.start();
  await stage.holds(['held', 'stays']);
  limitFiles(agent, 16_384);
  await stage.bulk(Object.keys(others).map((id) => ({ op: 'withdraw', id })));
  await stage.products.withdraw('held');
  await until('it is erased', () => stage.onDisk(marks).length === 0, 30_000);
  t.throws(() => stage.local.get('stays'), { code: 'storage_failed' });
  t.match(await agent.status(), { health: 'blocked', exitCode: 1 });

  limitFiles(agent, 'unlimited');
  await stage.holds(['stays']);
  t.same(await stage.firstRemovals(), ['held withdrawn']);
});

for (const [fate, padding] of Object.entries({ erased: 0, 'past erasing': 20_000 })) {
  t.test(
    `a withdrawal that is ${fate} on a full disk, and then pruned, stops reads until the sweep`,
    async (t) => {
      const stage = await createStage(t, { server, rules: { keepTombstones: '1s' } });
      const { agent, products, proxy } = stage;
      await stage.put({ a: { s: 'x'.repeat(padding) }, b: { s: 'MARK-b' }, c: {}, first: {} });
      await agent.sync();
      // This keeps the new listing from its end.
      proxy.handle = (exchange) => (isContentPoll(exchange) ? exchange.drop() : exchange.pass());
      await agent.start();
      await products.withdraw('first');
      await stage.holds(['a', 'b', 'c']);
      limitFiles(agent, 4096);
      await products.withdraw('b');
      await until('it is blocked', () => stage.local.status().standing === 'blocked');
      await until('the Tombstone is pruned', async () => {
        for await (const { changes } of products.notifications())
          if (changes.some(({ type }) => type === 'removal')) return false;
        return true;
      });

      limitFiles(agent, 'unlimited');
      await until('it lists again', () => agent.logs('relist').length > 0);
      await products.withdraw('c');
      await until('it follows the feed', async () => (await stage.firstRemovals()).includes('c withdrawn'));
      t.throws(() => stage.local.get('b'), { code: 'storage_failed' });
      t.match(await agent.status(), { health: 'blocked', exitCode: 1 });

      proxy.handle = (exchange) => exchange.pass();
      await stage.holds(['a']);
      t.same(stage.onDisk(marks), []);
      t.notMatch(JSON.stringify(await stage.ledger('incident')), /storage_damaged/);
    },
  );
}

t.test('a deletion that a repository forgets while the disk is full is found by a listing', async (t) => {
  const feed = await startFeed(t, 'oai-pmh');
  feed.deletedRecord = 'transient';
  // This puts the line of b where the disk refuses zeros.
  feed.put('a', 'x'.repeat(20_000));
  for (const id of 'bc') feed.put(id);
  const agent = follow(t, { ...feed.keys, pollInterval: '100ms' });
  await agent.sync();
  await agent.start();
  limitFiles(agent, 4096);
  feed.delete('b');
  await until('it is blocked', async () => (await agent.status()).health === 'blocked');
  await agent.stop();
  feed.forget('b');

  await agent.sync();
  t.equal(agent.ids(), 'a c');
});

t.test('a sweep that commits lifts its block, even if the disk refuses its zeros', async (t) => {
  const large = updates('acdefghi').map((record) => ({ ...record, data: { s: 'x'.repeat(500_000) } }));
  const script = { facts: { wholeListings: true }, records: [...large, ...updates('b')], tag: 'one' };
  const agent = followScript(t, script, { pollInterval: '100ms' });
  await agent.sync();
  await agent.start();
  limitFiles(agent, 4096);
  agent.script({ records: large, tag: 'two' });
  await until('it is blocked', async () => (await agent.status()).health === 'blocked');
  // Now commits fit, but the line of b lies past the limit.
  limitFiles(agent, 3_000_000);
  await until(
    'the listing has ended',
    () => agent.calls().some(({ previous }) => previous === 'two'),
    30_000,
  );
  limitFiles(agent, 'unlimited');
  await until('it is healthy', async () => (await agent.status()).health === 'healthy', 30_000);
  t.equal(agent.ids(), 'a c d e f g h i');
});

t.test('on a full disk, reads stop once a whole listing has changed', async (t) => {
  const script = { facts: { wholeListings: true }, records: updates('ab'), tag: 'one' };
  const agent = await followScript(t, script, { pollInterval: '100ms' }).start();
  await until('it is filled', () => agent.ids() === 'a b');
  limitFiles(agent, 16_384);
  agent.script({ records: updates('b'), tag: 'two' });
  await until('it is blocked', async () => (await agent.status()).health === 'blocked');
  t.throws(agent.ids, { code: 'storage_failed' });
  limitFiles(agent, 'unlimited');
  await until('it has recovered', () => agent.ids() === 'b');
});

t.test('a server that has lost a revocation does not lift it, and a reinstatement does', async (t) => {
  const stage = await createStage(t);
  const { agent, server, client, namespace } = stage;
  await stage.put({ a: { s: 'MARK-a' } });
  const replica = scratchDir();
  await server.stop();
  cpSync(server.dataDir, replica, { recursive: true });
  await server.start();
  await agent.sync();
  await client.license.revoke(namespace, 'acme');
  t.equal((await agent.command(['sync'])).code, 5);

  await server.stop();
  rmSync(server.dataDir, { recursive: true });
  cpSync(replica, server.dataDir, { recursive: true });
  await server.start();
  t.match(await agent.command(['sync']), { code: 5, stdout: /no reinstatement since/ });
  t.same(stage.onDisk(marks), []);

  await client.license.reinstate(namespace, 'acme');
  await agent.output(['license', 'accept', '--yes']);
  await agent.sync();
  t.same(stage.ids(), ['a']);
});

t.test('a revocation and a reinstatement on a full disk are both applied once there is room', async (t) => {
  const stage = await createStage(t, { server });
  const { agent, client, namespace, proxy, token } = stage;
  await stage.put({ a: { s: 'MARK-a' } });
  await agent.start();
  await stage.holds(['a']);
  limitFiles(agent, 4096);
  await client.license.revoke(namespace, 'acme');
  await until('it is erased', () => stage.onDisk(marks).length === 0);
  t.throws(() => stage.local.get('a'), { code: 'license_revoked' });

  const dropped = new Set();
  proxy.handle = (exchange) => (dropped.add(isNotificationPoll(exchange)), exchange.drop());
  await until('both feeds have dealt with their last reply', () => dropped.size === 2);
  await client.license.reinstate(namespace, 'acme');
  const { digest } = (await client.license.get(namespace)).license;
  await server.call('acceptLicense', { params: { namespace }, token, body: { digest } });
  // The cache refuses these replies before the agent has seen the new terms.
  let polls = 0;
  proxy.handle = (exchange) => (isNotificationPoll(exchange) ? (polls++, exchange.pass()) : exchange.drop());
  limitFiles(agent, 'unlimited');
  await stage.products.put('b', {});
  await stage.products.withdraw('b');
  await until('it has asked again', () => polls >= 2);
  proxy.handle = (exchange) => exchange.pass();
  await stage.holds(['a']);
  t.same(await stage.firstRemovals(), ['a revoked']);
});

t.test('subscriptions that do not fit the limit on open files are blocked, and the rest work', async (t) => {
  const stage = await createStage(t, { server });
  const { agent } = stage;
  const names = Array.from({ length: 8 }, (_, n) => `s${n}`);
  agent.configure({ subscriptions: Object.fromEntries(names.map((name) => [name, stage.base])) });
  await stage.put({ a: {}, b: {} });
  const caps = { openFiles: 380 };
  await agent.output(['sync'], { caps });
  await agent.start({ caps });
  await stage.products.withdraw('a');

  const cache = openCache({ dataDir: agent.dataDir });
  t.teardown(() => cache.close());
  for (const name of names.slice(0, 4))
    await until(`${name} has applied it`, () => cache.collection(name).count() === 1);
  for (const name of names.slice(4)) t.throws(() => cache.collection(name).get('a'));
  t.match(await agent.command(['status', 's7']), {
    code: 1,
    stdout: /8 subscriptions need \d+ open files, and the limit is 380/,
  });
  t.equal(agent.logs('open_failed').length, 1);

  await agent.stop();
  await agent.output(['sync'], { caps });
  t.equal(cache.collection('s7').count(), 1, 'a sync takes them in turns');
});

t.test('a moment of a clock that is months ahead costs a harvested repository nothing', async (t) => {
  const feed = await startFeed(t, 'oai-pmh', 'abc');
  const harvest = { ...feed.keys, autoClean: '30d', pollInterval: '100ms', rateLimit: 'none' };
  const agent = createAgent(t, {
    subscriptions: { harvest, clock: { kind: 'module', module: './clock.mjs' } },
  });
  // A module runs inside the agent, so it can step the agent's clock.
  writeFileSync(
    join(agent.dir, 'clock.mjs'),
    `const { now } = Date;
    let ahead = false;
    process.on('SIGUSR2', () => (ahead = !ahead));
    Date.now = () => now() + (ahead ? 60 * 86_400_000 : 0);
    export default () => ({ read: () => ({ changes: [], cursor: 'end', caughtUp: true }) });`,
  );
  const count = async () => (await agent.json(['query', 'harvest', '--count'])).count;
  await agent.start();
  await until('it is filled', async () => (await count()) === 3);
  agent.process.child.kill('SIGUSR2');
  const seen = feed.proxy.seen;
  await until('it has polled for a while', () => feed.proxy.seen > seen + 15);
  t.equal(findInFiles(agent.dataDir, /title-of-\w/g).size, 3);
  agent.process.child.kill('SIGUSR2');
  await until('it is whole again', async () => (await count()) === 3, 20_000);
  t.same(agent.logs('erased'), []);
});

t.test(
  'a ledger that root has restored stops reads, and check names it',
  needs('EBBLINE_TEST_SYSTEM'),
  async (t) => {
    const stage = await createStage(t, { server });
    const { agent } = stage;
    const service = { uid: 61_001, gid: 61_001, cwd: agent.dir };
    chmodSync(agent.dir, 0o755);
    chmodSync(agent.configFile, 0o644);
    mkdirSync(agent.dataDir);
    chownSync(agent.dataDir, service.uid, service.gid);
    await stage.put({ a: {} });
    await agent.output(['sync'], service);
    await agent.output(['check'], service);

    const ledger = join(agent.dataDir, 'subscriptions/products/ledger.db');
    chownSync(ledger, 0, service.gid);
    t.match(await agent.command(['check'], service), { code: 2, stdout: `cannot write ${ledger}` });
    await agent.start(service);
    await until('status fails', async () => (await agent.command(['status'], service)).code === 1);
    await stage.products.withdraw('a');
    await until(
      'it is not served',
      async () => (await agent.command(['get', 'products', 'a'], service)).code !== 0,
    );
    await agent.stop();

    chownSync(ledger, service.uid, service.gid);
    t.match((await agent.json(['sync'], service)).subscriptions, [{ health: 'healthy', units: 0 }]);
  },
);
