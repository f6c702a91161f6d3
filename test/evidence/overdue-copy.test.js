import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { createStage } from '../support/stage.js';
import { until } from '../support/until.js';

t.test('a copy that leaves a removal unacknowledged past the deadline is overdue everywhere', async (t) => {
  const stage = await createStage(t, {
    license: { maxFeedAge: '8s' },
    subscription: { consumers: { search: {} } },
  });
  const { agent, server } = stage;
  await stage.put({ a: {}, b: {} });
  await agent.start();
  await stage.holds(['a', 'b']);
  const search = stage.local.consumer('search');
  const catchUp = async () => {
    for (let batch; (batch = search.read());) await search.acknowledge(batch.token);
  };
  await catchUp();
  await stage.products.withdraw('a');

  await until('the copy is overdue', () => stage.local.status().consumers[0].overdue);
  const report = await until('the report says so', async () => {
    const made = await agent.json(['report']);
    return made.subscriptions[0].summary.overdueCopies.length > 0 && made;
  });
  const { summary } = report.subscriptions[0];
  t.match(summary, { verdict: 'breached', overdueCopies: [{ consumer: 'search', ongoing: true }] });
  t.equal(
    Date.parse(summary.overdueCopies[0].from) - Date.parse(summary.removals.latest[0].receivedAt),
    8000,
  );
  t.match(await agent.output(['report']), /== products: Copy overdue ==\n.* at http:.*subscriber acme/);
  t.match(await agent.output(['report', '--format', 'csv']), 'overdue_copy,search');

  const status = await agent.status();
  t.match(status, {
    health: 'copy_overdue',
    exitCode: 4,
    problems: [{ message: /"search": it is overdue/ }],
  });

  const verify = (document) => {
    const file = join(agent.dir, 'report.json');
    writeFileSync(file, JSON.stringify(document));
    return server.command(['verify-report', file]);
  };
  const told = { code: 0, stdout: /The copy "search" was overdue/ };
  t.match(await verify(report), told);
  delete summary.overdueCopies;
  summary.verdict = 'met';
  t.match(await verify(report), { code: 1, stdout: /does not follow/ }, 'it cannot be left out');
  t.match(await verify({ ...report, format: 1 }), told, 'a report in format 1 verifies, and shows it too');

  await catchUp();
  await until('the stretch has ended', async () => {
    const [stretch] = (await agent.json(['report'])).subscriptions[0].summary.overdueCopies;
    return stretch.ongoing === false;
  });
  await until('it is healthy again', async () => (await agent.status()).health === 'healthy');
});

t.test(
  'a consumer that is taken out while it owes a removal fails the status until it is forgotten',
  async (t) => {
    const stage = await createStage(t, { subscription: { consumers: { search: {} } } });
    const { agent } = stage;
    await stage.put({ a: {}, b: {} });
    await agent.sync();
    await stage.products.withdraw('a');
    await agent.sync();
    agent.configure(stage.keysWith({ consumers: {} }));
    t.match(await agent.command(['sync']), {
      code: 1,
      stdout: /"search" was taken out of the configuration[^]*ebbline forget products\/search/,
    });
    t.match(await agent.output(['forget', 'products/search']), /no longer owes/);
    t.equal((await agent.status()).health, 'healthy');
  },
);

/** A stage with two consumers. `owing` gives the exit code of `status`, and the consumers that it says to forget. */
async function withConsumers(t) {
  const subscription = { consumers: { search: {}, shop: {} } };
  const stage = await createStage(t, { subscription });
  const { agent } = stage;
  const catchUp = async (name) => {
    const consumer = stage.local.consumer(name);
    for (let batch; (batch = consumer.read());) await consumer.acknowledge(batch.token);
  };
  const owing = async () => {
    const { code, stdout } = await agent.command(['status']);
    return [code, ...Array.from(stdout.matchAll(/ebbline forget products\/(\w+)/g), ([, name]) => name)];
  };
  return { subscription, stage, agent, catchUp, owing };
}

t.test('what consumers owe still fails the status once their whole subscription is gone', async (t) => {
  const { subscription, stage, agent, catchUp, owing } = await withConsumers(t);
  await stage.put({ a: {}, b: {} });
  await agent.sync();
  await catchUp('search');
  await stage.products.withdraw('a');
  await agent.sync();
  await catchUp('shop');

  agent.configure({ subscriptions: {} });
  t.match(await agent.command(['sync']), { code: 1, stdout: /"search" was taken out of the configuration/ });
  t.same(await owing(), [1, 'search']);
  agent.configure(stage.keysWith(subscription));
  await agent.sync();
  t.same(await owing(), [0], 'putting it back gives the consumer its time again');

  agent.configure({ subscriptions: {} });
  await agent.output(['forget', 'products']);
  t.same(await owing(), [1, 'search', 'shop'], 'the erasure of the cache is owed by every copy');
  await catchUp('shop');
  t.same(await owing(), [1, 'search']);
  t.match(await agent.output(['forget', 'products/search']), /no longer owes/);
  await agent.sync();
  t.same(await owing(), [0]);
  const [{ summary }] = (await agent.json(['report', 'products'])).subscriptions;
  t.match(summary.consumers, [
    { name: 'search', outstanding: { removals: 2 } },
    { name: 'shop', outstanding: { removals: 0 } },
  ]);
});

t.test('a copy can be declared erased before its retired cache is', async (t) => {
  const { stage, agent, catchUp, owing } = await withConsumers(t);
  await stage.put({ a: {} });
  await agent.sync();
  await catchUp('search');
  t.match(
    await agent.output(['forget', 'products/search']),
    /Nothing is retired/,
    'not while it is followed',
  );
  agent.configure({ subscriptions: {} });
  await agent.sync();
  t.match(await agent.output(['forget', 'products/search']), /no longer owes/);
  await agent.output(['forget', 'products']);
  t.same(await owing(), [1, 'shop']);
});

t.test(
  'neither an empty cache nor a damaged one hides the debts of a subscription that is gone',
  async (t) => {
    const { stage, agent, catchUp, owing } = await withConsumers(t);
    await stage.put({ a: {} });
    await agent.sync();
    await catchUp('search');
    await stage.products.withdraw('a');
    await agent.sync();
    agent.configure({ subscriptions: {} });
    t.match(await agent.command(['status']), { code: 2, stdout: /has not been retired/ });
    await agent.command(['sync']);
    t.same(await owing(), [1, 'search', 'shop']);

    writeFileSync(join(agent.dataDir, 'subscriptions/products/index.db'), 'x'.repeat(4096), { flag: 'r+' });
    t.not((await agent.command(['status'])).code, 0);
    await agent.command(['sync']);
    t.same(await owing(), [1, 'search', 'shop']);
    for (const name of ['search', 'shop']) await agent.output(['forget', `products/${name}`]);
    await agent.sync();
    t.same(await owing(), [0]);
  },
);
