/** What happens to the two processes, their configuration and the license. One disruption runs at a time. */
import assert from 'node:assert/strict';
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setDowntime } from '../support/downtime.js';
import { output } from '../support/processes.js';
import { scratchDir } from '../support/scratch.js';
import { sleep } from '../support/until.js';
import { filters } from './operations.js';
import { indexSets } from './queries.js';
import { markPattern } from './reader.js';
import { rowPattern } from './sources.js';

const patiently = { timeout: '2m' };
export const namedFilters = (index) => ({ chosen: filters[index].where ?? 'grp >= 0' });

export class Disruptions {
  /** The agent's filter: an index of `filters`, or `named`. */
  #filter = 0;
  /** The paths that it indexes. */
  indexes = indexSets[0];
  #backup;
  /** The cache may know of a revocation that a restore has made the server forget. */
  #mayRecallRevocation = false;
  #backups = scratchDir();

  constructor(world) {
    this.world = world;
    this.stage = world.stage;
    this.model = world.model;
  }

  /** The filter that is now in force. */
  filter() {
    return filters[this.#filter === 'named' ? this.model.stored.namedFilter : this.#filter];
  }

  /** The agent's configuration, as it should now be. */
  configuration() {
    const { consumers, photos, subscriptions } = this.world;
    const selection =
      this.#filter === 'named' ? { filter: 'chosen' } : { where: filters[this.#filter].where };
    const attachments = { list: 'photos', origins: [photos.url] };
    const products = { ...this.stage.base, ...selection, consumers, indexes: this.indexes, attachments };
    return { logLevel: 'debug', subscriptions: { products, ...subscriptions } };
  }

  async killAgent({ againAfterMs }) {
    await this.kill('agent');
    if (againAfterMs !== undefined) {
      // This one falls in start-up or recovery.
      this.stage.agent.spawn();
      await sleep(againAfterMs);
      await this.kill('agent');
    }
    await this.stage.agent.start();
  }

  /** With `withSql`, the sink's database goes down too. A `downtimeMs` of 0 ends any doubt of the clock. */
  async killServer({ withSql, downtimeMs }) {
    await this.kill('server');
    if (downtimeMs !== undefined) setDowntime(this.stage.server, downtimeMs);
    this.model.mayDoubtClock ||= downtimeMs > 0;
    await Promise.all([this.stage.server.start(), withSql && this.world.sqlCopy?.crash()]);
  }

  /** The agent stays down until the cache is overdue. */
  async outage() {
    await this.kill('agent');
    await sleep(this.world.maxFeedAgeMs + 100);
    this.world.reader.browse();
    await this.world.sqlCopy?.read(this.world);
    await this.stage.agent.start();
  }

  /** No write is in flight during this or `restore`, so that the model knows what the backup holds. */
  async backUp() {
    const dir = join(this.#backups, 'latest');
    rmSync(dir, { recursive: true, force: true });
    await output('ebbline-server', ['backup', '--data-dir', this.stage.server.dataDir, dir]);
    this.#backup = { dir, stored: structuredClone(this.model.stored) };
  }

  async restore() {
    const { server } = this.stage;
    await this.kill('server');
    rmSync(server.dataDir, { recursive: true });
    cpSync(this.#backup.dir, server.dataDir, { recursive: true });
    this.world.health.judge();
    this.model.restore(this.#backup.stored);
    this.world.health.restart();
    this.#mayRecallRevocation ||= this.world.reader.mayBeEmpty;
    await this.world.sqlCopy?.restore();
    if (this.model.stored.isRevoked) this.world.reader.mayBeEmpty = true;
    await server.start();
  }

  async changeFilter({ filter }) {
    this.#filter = filter;
    await this.stage.agent.reload(this.configuration());
  }

  async changeIndexes({ indexes }) {
    this.indexes = indexSets[indexes];
    await this.stage.agent.reload(this.configuration());
  }

  async redefineFilter({ filter }) {
    await this.#setRules({ filters: namedFilters(filter) });
    this.model.stored.namedFilter = filter;
  }

  /** Under a short time, the server prunes every Tombstone once a second. */
  keepTombstones({ duration }) {
    return this.#setRules({ keepTombstones: duration });
  }

  async revoke() {
    this.world.reader.mayBeEmpty = true;
    await this.stage.client.license.revoke(this.stage.namespace, 'acme', patiently);
    this.model.stored.isRevoked = true;
  }

  /** With `surely`, also if only the cache may think itself revoked, which takes a later reinstatement to end. */
  async reinstate({ surely } = {}) {
    const { client, namespace } = this.stage;
    const { license } = this.world.subscriber;
    if (!this.model.stored.isRevoked && !(surely && this.#mayRecallRevocation)) return;
    await client.license.reinstate(namespace, 'acme', patiently);
    const { digest } = (await license.get(namespace, patiently)).license;
    await license.accept(namespace, { digest }, patiently);
    this.model.stored.isRevoked = this.#mayRecallRevocation = false;
  }

  /** The process is still running, and has logged no `data`, no token and no error of its own. */
  checkProcess(name) {
    const { server, token } = this.stage;
    const { child, stdout, stderr, mayLogErrors } = this.stage[name].process;
    assert.equal(child.exitCode, null, `The ${name} ended by itself:\n${stderr.slice(-2000)}`);
    for (const line of `${stdout}${stderr}`.split('\n')) {
      const leaks =
        markPattern.test(line) ||
        rowPattern.test(line) ||
        line.includes(token) ||
        line.includes(server.token);
      assert(!leaks, `The ${name} logged data or a token: ${line}`);
      const isError = /"level":"(error|fatal)"|"code":"(internal|storage_\w+)"/.test(line);
      const isExpected = mayLogErrors
        ? !/"code":"(internal|storage_damaged)"/.test(line)
        : /"event":"(revoked|overdue)"/.test(line);
      assert(!isError || isExpected, `The ${name} logged an error: ${line}`);
    }
  }

  async kill(name) {
    await this.stage[name].stop('SIGKILL');
    this.checkProcess(name);
    this.world.tally(`${name} killed`);
  }

  #setRules(rules) {
    return this.stage.client.admin.setRules(this.stage.collection, rules, patiently);
  }
}
