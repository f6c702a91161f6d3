/** Commits transactions in an order that survives a crash at any point: segment, index, zeros, ledger. */
import { hasCode, NotReadyError } from '@ebbline/protocol';
import { AttachmentFiles } from '../storage/attachment-files.js';
import { attachmentFilesOf, findAttachments } from '../storage/attachment-tables.js';
import type { ClockReading } from '../storage/confirmed-time.js';
import { Database } from '../storage/database.js';
import { damaged, storageError } from '../storage/errors.js';
import { readJournal } from '../storage/journal-table.js';
import type { Layout } from '../storage/layout.js';
import type { LedgerFile } from '../storage/ledger-file.js';
import type { LockProbe } from '../storage/locks.js';
import { adaptOldIndex, indexMigrations } from '../storage/migrations.js';
import type { Removal } from '../storage/queues.js';
import { retiredCopiesOf, retiredSegments } from '../storage/retired-tables.js';
import { allKeptVersions, segmentSizes } from '../storage/segment-table.js';
import { blocks, type Signal } from '../storage/signal.js';
import { addressOf, loadState, noSource, type CacheState } from '../storage/state.js';
import type { Range, UnitRow } from '../storage/units.js';
import { Journal } from './journal.js';
import { Segments } from './segments.js';
import { WriteTransaction } from './transaction.js';
import type { WriterClock } from './types.js';

/** What outlives a rebuild of the index and the segments. */
export interface StoreDependencies {
  layout: Layout;
  /** Only the agent upgrades or rebuilds a cache. Any other writer may be another user's, or of a later release. */
  isAgent: boolean;
  signal: Signal;
  ledger: LedgerFile;
  snapshots: LockProbe;
  clock: WriterClock;
  readClocks(): ClockReading;
  onCommit(removals: readonly Removal[], startedAt: number): void;
}

/** Units to erase, and the `blocks` that fail all reads until their removal has committed. */
export interface Erasure {
  rows: readonly UnitRow[];
  kept?: readonly Range[];
  block: number;
}

export interface TransactOptions {
  /** What to erase even if the transaction cannot commit. */
  eraseOnRollback?: Erasure;
  /** The commit may wait for later work, if this only adds Units. */
  deferCommit?: boolean;
}

// Each commit rewrites the pages that it touched, and random ids touch them all. So a first listing commits after this
// many Units, or after a quarter of those that it holds if that is more.
const deferredUnits = 25_000;

export class Store {
  readonly index: Database;
  readonly segments: Segments;
  readonly attachmentFiles: AttachmentFiles;
  readonly journal: Journal;
  /** When it was opened. No writer could erase what fell due before then. */
  readonly openedAt: number;
  /** Set when deferred work was rolled back: its caller believes that it was applied. */
  lostDeferredWork = false;
  /** Since when the feed that brings removals has been short of its end. */
  behindSince?: number;
  /** When removals that were read ahead of the notification feed's cursor last failed to commit. */
  peekFailedAt?: number;
  /** How far each pass over all ids has come that removes the Units due by a time. */
  readonly passes: Partial<Record<'expiredBy' | 'agedBy', { time: number; after: string }>> = {};
  #committed: Readonly<CacheState>;
  #open?: WriteTransaction;

  /** Opens the index, creating it with `first` if need be. */
  constructor(
    readonly deps: StoreDependencies,
    first: () => CacheState,
  ) {
    this.index = Database.write(
      deps.layout.index,
      deps.isAgent ? indexMigrations : indexMigrations.slice(0, 1),
      (index) => index.saveDocument('state', JSON.stringify(first())),
    );
    this.openedAt = deps.clock.now();
    this.attachmentFiles = new AttachmentFiles(deps.layout);
    this.segments = new Segments(deps.layout.segments);
    try {
      this.index.connection.pragma(`cache_size = -${48 * 1024}`);
      this.index.connection.pragma('wal_autocheckpoint = 4000');
      this.#committed = loadState(adaptOldIndex(this.index));
      if ('staged' in this.#committed)
        throw new NotReadyError('The agent has yet to finish the first listing of this cache');
      this.journal = new Journal(
        this.index,
        this.segments,
        this.attachmentFiles,
        deps.ledger,
        deps.snapshots,
      );
      this.#recover();
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** The state, with any work whose commit is deferred. */
  get state(): Readonly<CacheState> {
    return this.#open?.state ?? this.#committed;
  }

  get hasDeferredCommit(): boolean {
    return this.#open !== undefined;
  }

  /** Runs `work` in a transaction, and erases what it removed. */
  transact<T>(work: (tx: WriteTransaction) => T, { eraseOnRollback, deferCommit }: TransactOptions = {}): T {
    const { clock } = this.deps;
    const [startedAt, hadDeferred] = [clock.monotonic(), this.hasDeferredCommit];
    let tx, result;
    try {
      tx = this.#open ??= this.#begin();
      tx.reading = this.deps.readClocks();
      result = work(tx);
      const isFull = tx.stored >= Math.max(deferredUnits, tx.state.units / 4) || tx.pendingRecords.isFull;
      if (deferCommit && tx.onlyAdds && !isFull) {
        this.segments.flushEarly();
        return result;
      }
      this.#commit(tx);
    } catch (error) {
      this.lostDeferredWork ||= hadDeferred;
      this.#rollBack(eraseOnRollback);
      throw storageError(error, this.deps.layout.dir);
    }
    this.#erase();
    this.#writeRecords(tx);
    this.deps.onCommit(tx.removals, startedAt - Math.max(0, tx.now - tx.learnedAt));
    return result;
  }

  /** Commits deferred work, if there is any. */
  flush(): void {
    if (this.hasDeferredCommit) this.transact(() => undefined);
  }

  /** Makes the zeros durable and brings the ledger's file up to date. Not to be called twice at once. */
  async persist(): Promise<void> {
    if (!this.hasDeferredCommit) this.#erase();
    const through = this.#committed.last.journal;
    await this.segments.syncZeroed();
    if (!this.index.connection.open) return;
    if (this.journal.hasEvents) this.transact(() => undefined);
    this.saveLedger();
    this.journal.markDone(through);
  }

  saveLedger(): void {
    this.journal.saveLedger(this.#committed.tip);
  }

  /** Deletes what the index does not cover from the segment files and the attachments. */
  trimFiles(): void {
    // A revocation deletes them all, even if it could not commit.
    const isRevoking = this.deps.signal.blocked & blocks.revocation;
    const owners = [...(isRevoking ? [] : ['attachments']), ...retiredCopiesOf(this.state, 'attachments')];
    this.attachmentFiles.trimTo(() => attachmentFilesOf(this.index, owners));
    this.segments.trimTo(
      isRevoking ? new Map() : segmentSizes(this.index),
      retiredSegments(this.index, this.state),
    );
  }

  deleteRetiredFiles(cache: number): void {
    const retired = this.state.retired.filter(({ number }) => number === cache);
    this.attachmentFiles.delete(
      attachmentFilesOf(this.index, retiredCopiesOf({ ...this.state, retired }, 'attachments')),
    );
    for (const segment of retiredSegments(this.index, { ...this.state, retired }))
      this.segments.delete(segment);
  }

  /** Zeroes lines whose rows stay. Reads stop first, so that no reader takes the zeros for damage. */
  eraseUncommitted({ rows, kept = [], block }: Erasure): void {
    this.deps.signal.block(block);
    this.attachmentFiles.delete(findAttachments(this.index, rows).map(({ file }) => file));
    this.segments.zero([...rows, ...kept, ...allKeptVersions(this.index, rows)]);
  }

  /** Format 1 remembered withdrawals under the Collection's name. They go to the first address that has that name. */
  adoptOldWithdrawals(): void {
    const { setup, identity } = this.state;
    if (!setup || setup.source === noSource || !this.deps.isAgent) return;
    this.saveLedger();
    this.deps.ledger.moveWithdrawals(setup.collection ?? '', identity ?? addressOf(setup));
  }

  close(): void {
    this.index.close();
    this.segments.close();
  }

  #recover(): void {
    for (const entry of readJournal(this.index)) this.journal.accept(entry);
    // One of the two files has gone back in time, or been replaced.
    if (!this.journal.continuesLedger(this.state.tip)) throw damaged(this.deps.layout.index);
    try {
      this.trimFiles();
    } catch (error) {
      // The journal would be lost in the rebuild.
      if (hasCode(error, 'storage_damaged')) this.saveLedger();
      throw error;
    }
    this.#erase();
    // A crash may have come between a listing's last commit and the lifting of its block.
    if (!this.state.listingOpen) this.deps.signal.unblock(blocks.sweep);
    // Readers that opened an earlier format must open the index again, even if a crash followed the upgrade.
    if (this.deps.isAgent && !this.index.document('upgradeAnnounced')) {
      this.adoptOldWithdrawals();
      this.deps.signal.announceNewIndex();
      this.index.saveDocument('upgradeAnnounced', 'true');
    }
    this.deps.signal.endChange();
  }

  #begin(): WriteTransaction {
    this.index.run('BEGIN IMMEDIATE');
    return new WriteTransaction(this.index, this.#committed, this.segments, this.attachmentFiles);
  }

  #commit(tx: WriteTransaction): void {
    const { signal } = this.deps;
    const entry = this.journal.write(tx);
    this.segments.syncAppended();
    signal.beginChange();
    try {
      this.index.run('COMMIT');
      this.#open = undefined;
      this.#committed = tx.state;
      this.journal.accept(entry);
    } finally {
      signal.endChange();
    }
  }

  /** A record must not outlive its line. While reads are blocked, lines may have been zeroed ahead of their rows. */
  #writeRecords(tx: WriteTransaction): void {
    if (!tx.onlyAdds || tx.state.purge || this.deps.signal.blocked) return;
    try {
      tx.pendingRecords.writeTo(this.segments.indexes);
    } catch {
      // The Units are stored all the same. Maintenance builds the file again, and reports it if that fails too.
    }
  }

  #erase(): void {
    this.journal.erase();
    this.journal.noteErased(this.#committed.tip, this.deps.clock.now());
  }

  #rollBack(erasure: Erasure = { rows: [], block: 0 }): void {
    this.#open = undefined;
    // In case the rollback fails too.
    this.deps.signal.block(erasure.block);
    if (this.index.connection.inTransaction) this.index.run('ROLLBACK');
    try {
      this.eraseUncommitted(erasure);
    } finally {
      // A disk that refuses zeros may still let the uncommitted lines be cut off.
      this.trimFiles();
    }
  }
}
