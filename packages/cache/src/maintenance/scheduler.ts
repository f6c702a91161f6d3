/** The writer's background work. It runs in short steps, with the event loop free between them. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import { confirmedTime, latestPossibleTime } from '../storage/confirmed-time.js';
import { hasKeptVersions } from '../storage/segment-table.js';
import { cleanStep, expireStep, nextRemovalAt, redateStep } from '../writer/expiry.js';
import { purgeStep } from '../writer/listing.js';
import { eraseRetiredStep } from '../writer/setup.js';
import type { StoreManager } from '../writer/store-manager.js';
import type { Store } from '../writer/store.js';
import { relistStep, resetConsumersStep, watchClockStep } from './clock.js';
import { compactStep, releaseKeptStep } from './compaction.js';
import { checkIndexLog } from './index-log.js';
import { indexStep } from './indexing.js';
import { pruneBarriersStep, pruneLedgerStep } from './pruning.js';

// Lets a burst of commits share one write to the ledger's file.
const gatherMs = 200;
// While removals arrive less than `quietMs` apart, maintenance would hold some of them up. So it runs only this often,
// which still makes their zeros durable within a second.
const quietMs = 50;
const amidRemovalsMs = 800;
const shortestSleepMs = 25;
// A commit may rewrite the whole index, so a larger cache waits longer: 10 s at a million Units.
const deferralMs = (units: number): number => Math.min(Math.max(1000, units / 100), 10_000);
const retryMs = 1000;
// Timers ignore a step of the host's clock, so a far deadline is looked at again this often.
const longestSleepMs = 10_000;
const ledgerPruneEveryMs = 3_600_000;

export class MaintenanceScheduler {
  readonly #manager: StoreManager;
  #timer?: NodeJS.Timeout;
  #timerDue = Infinity;
  #flushTimer?: NodeJS.Timeout;
  #running: Promise<unknown> = Promise.resolve();
  #isStopped = false;
  #ledgerPrunedAt = -Infinity;
  #workedAt = -Infinity;
  #removedAt = -Infinity;

  constructor(manager: StoreManager) {
    this.#manager = manager;
  }

  /** Milliseconds until there is work, unless something is committed first. */
  dueInMs(): number {
    return this.#manager.use((store) => {
      const untilRemoval = nextRemovalAt(store) - this.#manager.confirmedNow();
      return Math.max(0, Math.min(untilRemoval, hasKeptVersions(store.index) ? retryMs / 4 : Infinity));
    });
  }

  /** Makes sure that maintenance runs within this time. */
  wake(withinMs = gatherMs): void {
    const due = performance.now() + withinMs;
    if (this.#isStopped || due >= this.#timerDue) return;
    clearTimeout(this.#timer);
    this.#timerDue = due;
    this.#timer = setTimeout(() => {
      this.#timerDue = Infinity;
      this.run({ mayGiveWay: true }).catch((error: unknown) => this.#manager.options.onError?.(error));
    }, withinMs).unref();
  }

  /** Notes that the notification feed has just removed a Unit, so that more may follow. */
  noteRemoval(): void {
    this.#removedAt = performance.now();
  }

  /** Bounds how long a commit is deferred. */
  flushSoon(): void {
    this.#flushTimer ??= setTimeout(() => {
      this.#flushTimer = undefined;
      try {
        this.#manager.use((store) => store.flush());
      } catch (error) {
        this.#manager.noteFailure(error);
        this.#manager.options.onError?.(error);
      }
    }, deferralMs(this.#manager.state.units)).unref();
  }

  /** Does all that is due. With `mayGiveWay`, a run of removals puts that off, unless a Unit is due to go. */
  run({ mayGiveWay = false } = {}): Promise<void> {
    const run = this.#running.then(() =>
      mayGiveWay && this.#givesWay() ? this.wake(quietMs) : this.#work(),
    );
    this.#running = run.catch((error: unknown) => {
      this.#manager.noteFailure(error);
      if (!this.#manager.haltedBy) this.wake(retryMs);
    });
    return run;
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    clearTimeout(this.#flushTimer);
    await this.#running;
  }

  #givesWay(): boolean {
    const now = performance.now();
    return now - this.#removedAt < quietMs && now - this.#workedAt < amidRemovalsMs && this.dueInMs() > 0;
  }

  async #work(): Promise<void> {
    const manager = this.#manager;
    this.#workedAt = performance.now();
    for (let hasWorked = true, persistedAt = performance.now(); hasWorked && !this.#isStopped;) {
      hasWorked = manager.use((store) => this.#step(store));
      if (!hasWorked || performance.now() - persistedAt >= gatherMs) {
        await manager.persist();
        persistedAt = performance.now();
      }
      if (hasWorked) await nextTurn();
    }
    if (this.#isStopped) return;
    const longestMs = manager.use(checkIndexLog) ? retryMs : longestSleepMs;
    manager.signal.setFaults({ maintenance: undefined });
    this.wake(Math.min(Math.max(this.dueInMs(), shortestSleepMs), longestMs));
  }

  /** One step of the most urgent job. False if none has work. Erasure comes first, since it works on a full disk. */
  #step(store: Store): boolean {
    const now = this.#manager.readClocks();
    const confirmedNow = confirmedTime(store.state.clock, now);
    const hasWorked =
      purgeStep(store) ||
      expireStep(store, confirmedNow) ||
      cleanStep(store, confirmedNow) ||
      eraseRetiredStep(store, confirmedNow) ||
      watchClockStep(store, now) ||
      releaseKeptStep(store);
    if (hasWorked) return true;
    if (relistStep(store, now)) {
      this.#manager.options.onRelist?.();
      return true;
    }
    return (
      resetConsumersStep(store, now) ||
      redateStep(store, latestPossibleTime(store.state.clock, now)) ||
      compactStep(store) ||
      pruneBarriersStep(store, confirmedNow) ||
      this.#pruneLedger(store, confirmedNow) ||
      commitNotesStep(store) ||
      indexStep(store)
    );
  }

  #pruneLedger(store: Store, confirmedNow: number): boolean {
    if (Math.abs(confirmedNow - this.#ledgerPrunedAt) < ledgerPruneEveryMs) return false;
    if (pruneLedgerStep(store, confirmedNow)) return true;
    this.#ledgerPrunedAt = confirmedNow;
    return false;
  }
}

/** Moves the notes that a full disk left in the signal file into the state. */
function commitNotesStep(store: Store): boolean {
  const { notes } = store.deps.signal.faults();
  if (!notes) return false;
  store.transact((tx) =>
    Object.entries(notes).forEach(([key, value]) => tx.setNote(key, value ?? undefined)),
  );
  store.deps.signal.setFaults({ notes: undefined });
  return true;
}
