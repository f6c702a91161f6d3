// After a downtime the server hides what has expired since, and does not yet call it expired.
import { loadConfig, syncOnce, systemClock } from '@ebbline/agent';
import { createLogger } from '@ebbline/runtime';
import t from 'tap';
import { setDowntime } from '../support/downtime.js';
import { startServer } from '../support/server.js';
import { createStage, isContentPoll } from '../support/stage.js';
import { sleep, until } from '../support/until.js';

const [minute, hour] = [60_000, 3_600_000];
const server = await startServer(t);
await server.stop();
setDowntime(server, 10 * hour);
await server.start();

const expire = ({ products }, id, inMs = -1000, options = {}) =>
  products.put(id, { n: 2 }, { expiresAt: new Date(Date.now() + inMs), ...options });

async function read({ products }, options) {
  const seen = [];
  let cursor;
  for await (const fragment of products.feed(options)) {
    seen.push(...fragment.changes.map(({ id, type, reason }) => `${id} ${reason ?? type}`));
    ({ cursor } = fragment);
  }
  return { seen, cursor };
}

for (const selection of [{}, { where: 'n = 1' }, { content: false }]) {
  t.test(`the content feed ends a Unit's earlier version, with ${JSON.stringify(selection)}`, async (t) => {
    const stage = await createStage(t, { server });
    await stage.put({ a: { n: 1 }, b: { n: 1 } });
    const { cursor } = await read(stage, selection);
    await expire(stage, 'a');
    t.same((await read(stage, { ...selection, cursor })).seen, ['a left']);
    t.match((await read(stage, selection)).seen.join(), /^b \w+$/, 'a new listing does not name it');
  });
}

t.test('a listing that starts with a stale reply does not bring the earlier version back', async (t) => {
  const stage = await createStage(t, { server });
  await stage.put({ a: { mark: 'MARK-a' }, b: {} });
  let firstPage;
  stage.proxy.handle = async (exchange) => {
    if (!isContentPoll(exchange) || exchange.url.includes('cursor=')) return exchange.pass();
    exchange.reply((firstPage ??= await exchange.forward()));
  };
  await stage.agent.sync();
  await expire(stage, 'a');
  await stage.agent.sync();
  t.same(stage.ids(), ['b']);

  await stage.agent.output(['sync', '--full']);
  await stage.agent.sync();
  t.same(stage.ids(), ['b']);
  t.same(stage.onDisk(/MARK-a/), []);
});

t.test('the Unit leaves at its deadline, not when that was set', async (t) => {
  const stage = await createStage(t, { server });
  const { cursor } = await read(stage);
  const { expiresAt } = await expire(stage, 'a', 200);
  await until('it is hidden', async () => (await stage.products.count()) === 0);
  const { value } = await stage.products.feed({ cursor }).next();
  t.ok(value.changes[0].at >= expiresAt);
});

t.test('a snapshot withholds a Unit that expires while its page is worked through', async (t) => {
  const stage = await createStage(t, { server });
  await stage.put({ a: {}, b: {}, c: {} });
  const browser = await stage.products.openBrowser();
  await expire(stage, 'b', 300);
  const ids = [];
  for await (const { id } of browser) {
    ids.push(id);
    await until('b is hidden', async () => (await stage.products.count()) === 2);
    await sleep(110);
  }
  t.same(ids, ['a', 'c']);
});

t.test('a write with ifChanged can expire a hidden Unit for good', async (t) => {
  const stage = await createStage(t, { server });
  await expire(stage, 'a');
  const { cursor } = await read(stage);
  const outcome = async () => (await expire(stage, 'a', -20 * hour, { ifChanged: true })).outcome;
  t.same([await outcome(), await outcome()], ['changed', 'unchanged']);
  t.same((await read(stage, { cursor })).seen, ['a expired']);
});

t.test('a host that was off for as long erases after an hour, not after a day', async (t) => {
  const stage = await createStage(t, { server, subscription: { autoClean: '5h' } });
  const log = await createLogger('test', 'silent');
  async function heldAfterSync(offset, uptime) {
    const clock = {
      ...systemClock,
      now: () => Date.now() + offset,
      uptime: () => uptime + performance.now(),
    };
    const [{ error }] = await syncOnce(loadConfig(stage.agent.configFile), { log, clock });
    if (error) throw error;
    return stage.onDisk(/MARK-a/).length;
  }
  await stage.put({ a: { mark: 'MARK-a' } });
  t.equal(await heldAfterSync(-10 * hour, 100 * hour), 1);
  const held = [];
  for (const passed of [0, 40 * minute, 70 * minute]) held.push(await heldAfterSync(passed, passed));
  t.same(held, [1, 1, 0]);
});
