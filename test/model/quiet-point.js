/** With writes and faults stopped, everything must come to agree with the model, unprompted. */
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openLedger } from '@ebbline/cache/inspect';
import { stringify } from 'yaml';
import { run } from '../support/processes.js';
import { essence, isLiveAt } from './model.js';
import { questionsOf } from './operations.js';
import { eventually } from './patience.js';
import { photoPattern, traceOf } from './photos.js';
import { markPattern } from './reader.js';
import { rowPattern } from './sources.js';

const exitOverdue = 4;

/** Compares what was read from `readFrom` until now with what should be there. A Unit may expire meanwhile. */
function assertHolds(actual, expected, readFrom, mayLack = () => false) {
  const due = new Map(expected.filter((unit) => isLiveAt(unit, readFrom)).map((unit) => [unit.id, unit]));
  const faults = [];
  for (const unit of actual) {
    const wanted = due.has(unit.id) ? essence(due.get(unit.id)) : 'nothing';
    if (essence(unit) !== wanted) faults.push(`has ${essence(unit)} in place of ${wanted}`);
    due.delete(unit.id);
  }
  for (const unit of due.values())
    if (isLiveAt(unit, Date.now()) && !mayLack(unit)) faults.push(`lacks ${essence(unit)}`);
  assert(faults.length === 0, `${faults.length} differ:\n${faults.slice(0, 5).join('\n')}`);
}

export class QuietPoints {
  #held = [];
  #ledgerFrom = 0;
  #round = 0;

  constructor(world) {
    this.world = world;
  }

  async check() {
    const { disruptions, health, model, reader } = this.world;
    reader.checkSeen();
    health.judge();
    await this.#checkServer();
    await this.world.transactions.check();
    if (model.stored.isRevoked) await this.#checkRevoked();
    await disruptions.reinstate({ surely: true });
    await this.#checkCache();
    await this.#checkQueries();
    await this.#checkCopies();
    await this.#checkFiles(await this.#checkSources());
    if (this.world.sqlCopy) await this.#checkSqlCopy();
    await this.#checkLedger();
    await this.#verify();
    await eventually(this.world, 'the status is healthy, with nothing pending', async () =>
      assert.equal((await health.sample())?.noted.length, 1 + Object.keys(this.world.consumers).length),
    );
    health.judge();
    reader.mayBeEmpty = this.world.diskHasFailed = this.world.clockHasStepped = false;
    reader.mayBeSweptFrom = Infinity;
    for (const name of ['agent', 'server']) disruptions.checkProcess(name);
  }

  /** A withdrawal whose every trace is first seen to be there. Call it straight after a quiet point. */
  async checkOneWithdrawal() {
    const { copies, publisher, queries, stage } = this.world;
    await publisher.write({ kind: 'create', id: 'doomed', grp: 0, photos: 1, padding: 0 });
    const { mark, photos } = this.world.model.stored.units.get('doomed').data;
    const traces = () => ({
      files: stage.onDisk(markPattern).includes(mark),
      index: queries.indexFiles().some((text) => text.includes(mark)),
      photo: stage.onDisk(photoPattern).includes(traceOf(photos[0])),
      copies: Object.values(copies).map(({ units }) => units.has('doomed')),
    });
    const all = (is) => ({ files: is, index: is, photo: is, copies: [is, is] });
    await eventually(this.world, 'a Unit is everywhere', () => assert.deepEqual(traces(), all(true)));
    await publisher.write({ kind: 'withdraw', id: 'doomed' });
    await eventually(this.world, 'a withdrawn Unit is nowhere', () => assert.deepEqual(traces(), all(false)));
  }

  /** Every acknowledged write has survived and is in the content feed, and each increment counted once. */
  async #checkServer() {
    const { follower, stage, model } = this.world;
    const readFrom = Date.now();
    const units = await stage.products.browse().toArray();
    for (const each of [units, await follower.catchUp()])
      assertHolds(each, [...model.stored.units.values()], readFrom);
    for (const [id, count] of model.stored.counts)
      assert.equal(
        units.find((unit) => unit.id === id)?.data.count,
        count,
        `${id} lost or doubled an update`,
      );
  }

  async #checkRevoked() {
    const { stage, copies, sqlCopy, tally } = this.world;
    await eventually(this.world, 'a revoked cache and its copies are erased', async () => {
      assert.throws(() => stage.local.get('a'), { code: 'license_revoked' });
      assert.deepEqual(stage.onDisk(markPattern), []);
      for (const { units } of Object.values(copies)) assert.equal(units.size, 0);
      if (sqlCopy) assert.equal(await sqlCopy.storedCount(), 0);
    });
    tally('revocation checked');
  }

  async #checkCache() {
    const { stage, model, told, disruptions } = this.world;
    const { head } = await stage.products.info();
    const expected = [...model.stored.units.values()].filter(
      (unit) => unit.data && disruptions.filter().matches(unit),
    );
    await eventually(this.world, 'the cache equals the filtered Collection', () => {
      const { position, listingOpen } = stage.local.status();
      assert(position >= head && !listingOpen, 'It has not caught up');
      const readFrom = Date.now();
      assertHolds(this.#cached(), expected, readFrom, (unit) => told.excuses(unit));
    });
  }

  /** A wrong answer fails at once. Only a cache that has not held still is asked again. */
  async #checkQueries() {
    const { disruptions, fail, queries } = this.world;
    await eventually(this.world, 'the indexes are as configured', () =>
      queries.checkIndexes(disruptions.indexes),
    );
    for (const question of questionsOf(this.#round++)) {
      await eventually(this.world, 'a query is checked', () => {
        try {
          return queries.check([question]);
        } catch (error) {
          return fail(error);
        }
      });
    }
  }

  async #checkCopies() {
    const { copies, stage, webhook } = this.world;
    for (const [name, copy] of Object.entries(copies)) {
      await eventually(this.world, `the ${name} copy equals the cache`, () => {
        const { pending, listing } = stage.local.status().consumers.find((each) => each.name === name);
        assert(pending === 0 && !listing, 'It has not caught up');
        assertHolds(copy.units.values(), this.#cached(), 0);
      });
    }
    webhook.checkSignatures(this.world);
  }

  /** Gives the traces of what their caches hold. */
  async #checkSources() {
    const { photos, sources } = this.world;
    const traces = [];
    for (const [name, source] of Object.entries(sources)) {
      await eventually(this.world, `the ${name} cache equals its source`, () => {
        const units = source.assertLevel();
        const keysOf = ({ data }) => data.photos.map(({ key }) => key);
        if (name === 'api') traces.push(...photos.assertHeld(source.local, units, keysOf));
        traces.push(...units.map(({ data }) => data.mark));
      });
      source.read();
    }
    return traces;
  }

  async #checkFiles(otherTraces) {
    const { photos, stage } = this.world;
    const anyTrace = {
      source: [markPattern, rowPattern, photoPattern].map(({ source }) => source).join('|'),
    };
    const keysOf = ({ data }) => data.photos ?? [];
    await eventually(this.world, 'each Unit has its photos', () =>
      photos.assertHeld(stage.local, this.#cached(), keysOf),
    );
    await eventually(this.world, 'the files hold the data of cached Units alone', () => {
      const own = this.#cached().flatMap((unit) => [unit.data.mark, ...keysOf(unit).map(traceOf)]);
      const held = new Set([...own, ...otherTraces]);
      assert.deepEqual(
        stage.onDisk(anyTrace).filter((trace) => !held.has(trace)),
        [],
      );
    });
  }

  /** It is then backed up, for the next restore to take it back to. */
  async #checkSqlCopy() {
    const { sqlCopy } = this.world;
    await eventually(this.world, 'the SQL copy equals the cache', async () => {
      const cached = this.#cached().map(({ id, version, data }) => [id, { id, version, data }]);
      const shown = (await sqlCopy.units()).map((unit) => [unit.id, unit]);
      assert.deepEqual(new Map(shown), new Map(cached));
    });
    await sqlCopy.read(this.world);
    await sqlCopy.backUp();
  }

  /** Each Unit that has gone since the last quiet point has a removal in the ledger. */
  async #checkLedger() {
    const ledger = openLedger(this.world.stage.agent.dataDir, 'products');
    await eventually(this.world, 'the ledger records every removal', () => {
      const { sequence } = ledger.tip();
      const held = this.#cached().map(({ id }) => id);
      const entries = Array.from(ledger.records(this.#ledgerFrom), ({ text }) => JSON.parse(text));
      const explained = new Set([...held, ...entries.flatMap(({ ids = [] }) => ids)]);
      assert.deepEqual(
        this.#held.filter((id) => !explained.has(id)),
        [],
      );
      [this.#held, this.#ledgerFrom] = [held, sequence];
    }).finally(() => ledger.close());
  }

  /** It goes past the proxy, where its polls would be taken for the agent's. */
  async #verify() {
    const { agent, server } = this.world.stage;
    const { subscriptions } = agent.config;
    const products = { ...subscriptions.products, url: server.url };
    const file = join(agent.dir, 'verify.yaml');
    writeFileSync(file, stringify({ dataDir: agent.dataDir, subscriptions: { ...subscriptions, products } }));
    await eventually(this.world, 'ebbline verify has ended', async () => {
      const { code, stdout, stderr } = await run('ebbline', ['verify', '--config', file]);
      // On a machine that stalls, the deadline may pass while it reads.
      if (code === exitOverdue) return false;
      if (code !== 0) this.world.fail(new Error(`ebbline verify failed:\n${stdout}${stderr}`));
      return true;
    });
  }

  #cached() {
    const units = this.world.reader.browse();
    assert(units, 'The cache refuses reads');
    return [...units.values()];
  }
}
