/**
 * When the status is healthy, the cache and every copy agree with the source as of the last read. A copy may lag only
 * by what the status shows as pending. Samples are taken at any moment, and judged once no write is in flight.
 */
import assert from 'node:assert/strict';
import { loadConfig } from '../../agent/dist/config/config.js';
import { readAgentStatus } from '../../agent/dist/status/agent-status.js';
import { sleep } from '../support/until.js';
import { essence, isLiveAt } from './model.js';

export class Health {
  /** By id, each state that the server has acknowledged since the last restore, and when. */
  #history = new Map();
  #samples = [];
  #configs = new WeakMap();
  /** A read from before this proves nothing: the source or the filter has changed, or the reply was a stale one. */
  #doubtedUntil = 0;

  constructor(world) {
    this.world = world;
    world.model.listeners.add((unit, sentAt) => {
      if (!this.#history.has(unit.id)) this.#history.set(unit.id, []);
      this.#history.get(unit.id).push({ unit, sentAt, at: Date.now() });
    });
  }

  doubtReadsSoFar() {
    this.#doubtedUntil = Math.max(this.#doubtedUntil, Date.now());
  }

  /** Runs something after which only a new read tells the agent what it should hold. */
  async during(change) {
    this.#doubtedUntil = Infinity;
    await change();
    this.#doubtedUntil = Date.now();
  }

  /** Call it after a restore. */
  restart() {
    this.#history = new Map([...this.world.model.stored.units].map(([id, unit]) => [id, [{ unit, at: 0 }]]));
  }

  async step() {
    await sleep(this.world.maxFeedAgeMs / 15);
    await this.sample();
  }

  /** Notes what is held if the status is healthy. It then gives the time of the last read, and what it `noted`. */
  async sample() {
    const { copies, disruptions, reader, sqlCopy } = this.world;
    const status = await this.#status();
    if (status?.health !== 'healthy') return undefined;
    const isLevel = (name) =>
      status.consumers.some((each) => each.name === name && each.pending === 0 && !each.listing);
    const readAt = Math.min(Date.parse(status.notifications.readAt), Date.parse(status.content.readAt));
    const held = { cache: reader.browse() };
    for (const [name, { units }] of Object.entries(copies))
      held[`${name} copy`] = isLevel(name) && new Map(units);
    const rows = isLevel('sql') ? await sqlCopy.units().catch(() => []) : [];
    // A view that shows nothing has failed closed, which the SQL copy's own reader checks.
    if (rows.length > 0) held['SQL copy'] = new Map(rows.map((unit) => [unit.id, unit]));
    if (readAt <= this.#doubtedUntil || readAt > Date.now()) return undefined;
    const feeds = `notifications at ${status.notifications.readAt} and content at ${status.content.readAt}`;
    const sample = { readAt, feeds, takenAt: Date.now(), matches: disruptions.filter().matches };
    for (const [what, units] of Object.entries(held))
      if (units)
        this.#samples.push({
          ...sample,
          what,
          versions: new Map([...units].map(([id, { version }]) => [id, version])),
        });
    return { readAt, noted: Object.keys(held).filter((what) => held[what]) };
  }

  async #status() {
    const { config, configFile } = this.world.stage.agent;
    if (!config.subscriptions.products) return undefined;
    if (!this.#configs.has(config)) this.#configs.set(config, loadConfig(configFile));
    return (await readAgentStatus(this.#configs.get(config), { names: ['products'] })).subscriptions[0];
  }

  /** Call it with no write in flight. */
  judge() {
    for (const sample of this.#samples.splice(0)) {
      const { what, versions, readAt, feeds } = sample;
      for (const [id, states] of this.#history) {
        const last = states.findLastIndex(({ at }) => at < readAt);
        if (last < 0) continue;
        const since = states.slice(last);
        const fault = this.#disagreement(sample, versions.get(id), since);
        if (!fault) continue;
        assert.fail(
          `The status was healthy with ${feeds}, and the ${what} ${fault}: ${essence(since[0].unit)}`,
        );
      }
      this.world.tally(`healthy ${what} checked`);
    }
  }

  /** `since` holds an id's state at the read, and its later ones. */
  #disagreement({ matches, takenAt }, version, [{ unit: read }, ...later]) {
    const since = [read, ...later.map(({ unit }) => unit)];
    const isWanted = (unit) => unit.data !== undefined && matches(unit);
    // The notice of a later deadline keeps out the versions before it, though the content feed has yet to bring it.
    const mayBeBarred = later.some(({ unit, sentAt }) => unit.expiresAt && sentAt <= takenAt);
    if (version === undefined) {
      const mayLack = (unit) => !isWanted(unit) || !isLiveAt(unit, takenAt) || this.world.told.excuses(unit);
      return !mayBeBarred && !since.some(mayLack) && 'lacked';
    }
    if (version < read.version) return !mayBeBarred && `had version ${version} in place of`;
    return version === read.version && !isWanted(read) && 'had what it should not';
  }
}
