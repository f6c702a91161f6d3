/** A real server and agent, with a publisher, a reader and a downstream consumer around them. */
import { Client } from '@ebbline/sdk';
import { startProxy } from '../support/fault-proxy.js';
import { startServer } from '../support/server.js';
import { createStage } from '../support/stage.js';
import { Disruptions, namedFilters } from './disruptions.js';
import { Downstream, WebhookCopy } from './downstream.js';
import { Follower } from './follower.js';
import { Health } from './health.js';
import { Mishaps } from './mishaps.js';
import { Model } from './model.js';
import { Network } from './network.js';
import { Photos } from './photos.js';
import { Publisher } from './publisher.js';
import { Queries } from './queries.js';
import { anchorIds, Reader } from './reader.js';
import { startSources } from './sources.js';
import { SqlCopy } from './sql-copy.js';
import { Told } from './told.js';
import { Transactions } from './transactions.js';

/** Everything ends with `t`, which needs only a `teardown` method. `withSql` adds a PostgreSQL sink. */
export async function createWorld(t, { withSql, maxFeedAgeMs, pollInterval }) {
  const model = new Model();
  // A backup does not hold admin.token.
  const serverEnv = { EBBLINE_ADMIN_TOKEN: 'admin-token-for-tests' };
  const [server, sqlCopy] = await Promise.all([
    startServer(t, { args: ['--log-level', 'debug'], env: serverEnv }),
    withSql ? SqlCopy.start(t) : undefined,
  ]);
  const stage = await createStage(t, {
    server,
    rules: { filters: namedFilters(model.stored.namedFilter) },
    license: { maxFeedAge: `${maxFeedAgeMs}ms` },
  });
  const world = {
    stage,
    model,
    sqlCopy,
    told: new Told(model),
    subscriber: new Client({ url: server.url, token: stage.token }),
    /** How often each thing has happened. */
    counts: {},
    tally: (what) => void (world.counts[what] = (world.counts[what] ?? 0) + 1),
    /** The seconds spent waiting for each thing. */
    waits: {},
    async timed(what, work) {
      const from = performance.now();
      await work();
      world.waits[what] = (world.waits[what] ?? 0) + (performance.now() - from) / 1000;
    },
    maxFeedAgeMs,
    /** Of the file and the API. */
    pollInterval,
    rowMarks: 0,
    /** The first failure, wherever it was met. */
    failure: undefined,
    fail: (error) => void (world.failure ??= error),
    /** Whether the agent's disk has refused writes since the last quiet point. */
    diskHasFailed: false,
    diskHasEverFailed: false,
    /** Whether the agent's clock has been stepped since the last quiet point. */
    clockHasStepped: false,
    unlessDiskFault(error) {
      if (!world.diskHasFailed || error.code !== 'storage_failed') throw error;
    },
  };
  t.teardown(() => world.subscriber.close());

  const publisherProxy = await startProxy(t, server.url);
  const deadEnd = await startProxy(t, server.url);
  deadEnd.handle = (exchange) => exchange.drop();
  world.mishaps = new Mishaps(world, { deadEnd: deadEnd.url, serverEnv });
  world.health = new Health(world);
  world.network = new Network(world);
  publisherProxy.handle = world.network.handler('publisher');
  stage.proxy.handle = world.network.handler('agent');
  world.photos = await Photos.start(t, world);
  world.publisher = new Publisher(t, world, publisherProxy.url);
  world.transactions = new Transactions(world);
  world.reader = new Reader(world);
  world.follower = new Follower(world);
  world.queries = new Queries(t, world);
  world.downstream = new Downstream(world);
  world.webhook = await WebhookCopy.start(t, world);
  world.copies = { search: world.downstream, webhook: world.webhook };
  world.consumers = {
    search: {},
    webhook: world.webhook.consumer,
    ...(sqlCopy && { sql: sqlCopy.consumer }),
  };
  Object.assign(world, await startSources(t, world));
  world.disruptions = new Disruptions(world);
  world.told.onApplied = (ids) => {
    try {
      for (const id of ids) world.reader.get(id);
    } catch (error) {
      // The proxy would take a throw for a lost connection.
      world.fail(error);
    }
  };

  await world.publisher.bulk(anchorIds.map((id) => ({ kind: 'create', id, grp: 0, padding: 0 })));
  await world.transactions.start();
  world.reader.browse();
  stage.agent.configure(world.disruptions.configuration());
  await Promise.all([world.disruptions.backUp(), stage.agent.start()]);
  return world;
}
