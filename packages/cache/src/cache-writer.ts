/** The one writer of a subscription's cache. */
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatLedgerHead } from '@ebbline/ledger';
import { EbblineError, hasCode } from '@ebbline/protocol';
import { handleRequest } from './control/handler.js';
import type { CacheReply } from './control/messages.js';
import { MaintenanceScheduler } from './maintenance/scheduler.js';
import { idsReceivedBefore } from './storage/batches.js';
import { storageError } from './storage/errors.js';
import { ensureFolder, layoutOf, refuseRootAsGuest } from './storage/layout.js';
import { tryLock } from './storage/locks.js';
import { blocks, Signal } from './storage/signal.js';
import type { CacheState, Policy, WriterSetup } from './storage/state.js';
import type { SuspectListing } from './storage/suspect-listing.js';
import { applyDelivery, eraseUncommitted } from './writer/apply.js';
import { AttachmentQueue } from './writer/attachment-queue.js';
import { endListing, unknownIds, unlistedIds } from './writer/listing.js';
import { eraseDeleted, revoke, setPolicy } from './writer/policy.js';
import { configure, forgetRetired, retire } from './writer/setup.js';
import { StoreManager } from './writer/store-manager.js';
import type {
  Applied,
  BeginListingOptions,
  Delivery,
  EndListingOptions,
  IncomingChange,
  WriterOptions,
} from './writer/types.js';

// Longer than a live poll waits.
const pauseMs = 120_000;
// The pages of a backlog of notifications share one write to the ledger's file for this long.
const backlogGatherMs = 2000;

/** Takes a subscription's lock, and finishes what a crash cut short. What has expired meanwhile is erased next. */
export async function openWriter(options: WriterOptions): Promise<CacheWriter> {
  try {
    return await lockAndOpen(options);
  } catch (error) {
    if (hasCode(error, 'storage_failed', 'format_too_new')) blockReads(options.dataDir, options.name, error);
    throw error;
  }
}

async function lockAndOpen(options: WriterOptions): Promise<CacheWriter> {
  const layout = layoutOf(options.dataDir, options.name);
  const deadline = performance.now() + (options.lockWaitMs ?? 5000);
  for (; ; await sleep(25)) {
    let lock;
    try {
      refuseRootAsGuest(options.dataDir);
      ensureFolder(layout.dir);
      lock = tryLock(layout.writerLock);
    } catch (error) {
      throw storageError(error, layout.dir);
    }
    if (lock) return new CacheWriter(new StoreManager(layout, lock, options, true));
    if (performance.now() < deadline) continue;
    throw new EbblineError('locked', `Another process is writing ${layout.dir}`, {
      hint: 'Only one agent can run on a data directory.',
    });
  }
}

/**
 * Stops reads of a cache that the agent cannot follow, until its notification feed has been read to its end. False if
 * not even that could be written. It needs no room on the disk.
 */
export function blockReads(dataDir: string, name: string, error: EbblineError): boolean {
  const path = layoutOf(dataDir, name).signal;
  let signal;
  try {
    if (!existsSync(path)) return true;
    signal = Signal.write(path);
    signal.blockFor(blocks.notifications, error, Date.now());
    return true;
  } catch {
    return false;
  } finally {
    signal?.close();
  }
}

/** Applies what the agent reads to one subscription's cache. Expiry, auto-clean and compaction run by themselves. */
export class CacheWriter {
  /** The Units that lack attachments, and the way to store those. */
  readonly attachments: AttachmentQueue;
  readonly #manager: StoreManager;
  readonly #maintenance: MaintenanceScheduler;
  #isInBacklog = false;
  #closing?: Promise<void>;
  #headShownAt = -Infinity;

  /** @internal Use `openWriter`. */
  constructor(manager: StoreManager) {
    this.#manager = manager;
    this.attachments = new AttachmentQueue(manager);
    this.#maintenance = new MaintenanceScheduler(manager);
    manager.onCommit = () => this.#maintenance.wake(this.#isInBacklog ? backlogGatherMs : undefined);
    this.#maintenance.wake(0);
  }

  /** The cursors, freshness and counts. After any failure, go on from these cursors. */
  get state(): Readonly<CacheState> {
    return this.#manager.state;
  }

  /** Whether reads wait for a feed to bring removals again that could not be recorded. */
  get awaitsRemovals(): boolean {
    return (this.#manager.signal.blocked & (blocks.content | blocks.notifications)) !== 0;
  }

  /** What `setPolicy` was last given. */
  get policy(): Policy | undefined {
    return this.#manager.policy;
  }

  /** The ledger's head, for a poll to carry. After a pause this commits, to seal the ledger's open entries. */
  headForPoll(): string {
    const now = this.#manager.clock.now();
    // After a pause the saved head may be an old one, and the source would have no proof of this poll.
    if (Math.abs(now - this.#headShownAt) >= pauseMs) this.#sealLedger();
    this.#headShownAt = now;
    return this.#manager.use(({ journal }) => formatLedgerHead(journal.savedTip));
  }

  /** The host's time, as far as the source or the system's uptime bears it out. Nothing is erased by any other. */
  confirmedNow(): number {
    return this.#manager.confirmedNow();
  }

  /** Milliseconds until a Unit next expires or is cleaned, or a retired cache is erased. */
  get dueInMs(): number {
    return this.#maintenance.dueInMs();
  }

  /**
   * Says what the subscription follows. A new filter begins a listing. Another source or Collection retires the
   * cache, and restores a retired one that has that address.
   */
  configure(setup: WriterSetup): void {
    configure(this.#manager, setup);
  }

  /** Retires the cache of a subscription that is no longer configured. */
  retire(): void {
    retire(this.#manager);
  }

  /** Erases the retired caches now, and with `current` the live one too. Says how many Units that took. */
  async forget({ current = false } = {}): Promise<number> {
    if (current) this.retire();
    return forgetRetired(this.#manager);
  }

  /**
   * Stores the terms in force. A new identity switches caches as `configure` does. A revocation is lifted only by a
   * later reinstatement, by another subscriber's terms, or by terms that need no acceptance.
   */
  setPolicy(policy: Policy): void {
    setPolicy(this.#manager, policy);
  }

  /** Applies a fragment together with its cursor. When it returns, what it removed is unreadable and erased. */
  apply(delivery: Delivery): Applied {
    return this.#manager.use((store) => {
      if (delivery.feed === 'notifications')
        this.#isInBacklog = !delivery.caughtUp && delivery.changes.length >= 1000;
      const applied = applyDelivery(store, delivery);
      if (delivery.feed === 'notifications' && applied.removed > 0) this.#maintenance.noteRemoval();
      if (store.hasDeferredCommit) this.#maintenance.flushSoon();
      return applied;
    });
  }

  /** For the pages after one that could not be applied: erases what they remove, stops reads, and commits nothing. */
  eraseUncommitted(changes: readonly IncomingChange[]): void {
    this.#manager.use((store) => eraseUncommitted(store, changes));
  }

  /** The Units that are held are served until `endListing` sweeps those not seen again. */
  beginListing(options?: BeginListingOptions): void {
    // A listing of ids would spare a Unit whose line a failed sweep has erased, and not restore the line.
    const keepCursors = options?.keepCursors && !(this.#manager.signal.blocked & blocks.sweep);
    this.#manager.transact((tx) => tx.beginListing({ ...options, keepCursors }));
  }

  /**
   * Sweeps, and makes the cache ready and fresh. A suspect listing is given back instead, and stays open. It throws
   * `aborted` if a new listing begins meanwhile, or, outside a reconcile, unless both feeds have caught up.
   */
  endListing(options: EndListingOptions = {}): Promise<SuspectListing | undefined> {
    return endListing(this.#manager, options);
  }

  /** The ids of up to `limit` Units that `endListing` would sweep. */
  unlisted(limit: number): string[] {
    return this.#manager.use((store) => unlistedIds(store, limit));
  }

  /** Those of `ids` that are not held, and were not removed, evicted or set aside. */
  unknown(ids: readonly string[]): string[] {
    return this.#manager.use((store) => unknownIds(store, ids));
  }

  /** Erases the cache. Reads fail until the License is reinstated after `at`, the server's time, and a listing ends. */
  revoke({ at }: { at?: number } = {}): Promise<void> {
    return revoke(this.#manager, at);
  }

  /** Erases the cache of a Collection that its publisher has deleted. */
  erase(): Promise<void> {
    return eraseDeleted(this.#manager);
  }

  /** The ids of up to `limit` Units that were received before a time, oldest first: those to refresh. */
  heldSince(receivedBefore: number, limit: number): string[] {
    return this.#manager.use(({ index }) => idsReceivedBefore(index, receivedBefore, limit));
  }

  /** Stores a small JSON value for `status` to show, even on a full disk. It must hold no `data` and no secret. */
  note(key: string, value: unknown): void {
    const manager = this.#manager;
    const { signal } = manager.use(({ deps }) => deps);
    const { [key]: unsaved, ...notes } = signal.faults().notes ?? {};
    try {
      if (JSON.stringify(value) !== JSON.stringify(this.state.notes[key]))
        manager.transact((tx) => tx.setNote(key, value));
      if (unsaved !== undefined) signal.setFaults({ notes });
    } catch (error) {
      if (
        !hasCode(error, 'storage_failed') ||
        !signal.setFaults({ notes: { ...notes, [key]: value ?? null } })
      )
        throw error;
      this.#maintenance.wake();
    }
  }

  /** Records in the ledger what explains a gap. */
  incident(code: string): void {
    this.#manager.transact((tx) => tx.record({ type: 'incident', code }));
  }

  /** Carries out a `CacheRequest` from another process. */
  handle(request: unknown): Promise<CacheReply> {
    return handleRequest(this.#manager, request);
  }

  /** Does all the background work that is due, and resolves when everything is on disk. */
  async maintain(): Promise<void> {
    this.#manager.use((store) => store.flush());
    await this.#maintenance.run();
  }

  /** Saves everything and gives up the lock. */
  close(): Promise<void> {
    return (this.#closing ??= this.#maintenance.stop().then(() => this.#manager.finish()));
  }

  /** A full disk must not keep the poll from being sent. */
  #sealLedger(): void {
    try {
      this.#manager.transact(() => undefined);
      this.#manager.use((store) => store.saveLedger());
    } catch (error) {
      this.#manager.options.onError?.(error);
    }
  }
}
