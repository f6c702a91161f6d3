// After a downtime the server hides what has expired since, and does not yet call it expired.
import t from 'tap';
import { setDowntime } from '../support/downtime.js';
import { startServer } from '../support/server.js';
import { createStage, isContentPoll } from '../support/stage.js';

const server = await startServer(t);
await server.stop();
setDowntime(server, 3_600_000);
await server.start();

const expire = ({ products }, id) => products.put(id, { n: 2 }, { expiresAt: new Date(Date.now() - 1000) });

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
