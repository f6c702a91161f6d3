/** A process's read-only view of one subscription, kept in step with the writer through the signal file. */
import { existsSync } from 'node:fs';
import { EbblineError, hasCode, isoTime, toUnit } from '@ebbline/protocol';
import type { CacheRequest } from '../control/messages.js';
import { IndexLoader } from '../indexes/loader.js';
import type { Table } from '../indexes/table.js';
import { changesBetween } from '../storage/change-log.js';
import { Database } from '../storage/database.js';
import { damaged, storageError } from '../storage/errors.js';
import { unlessMissing, type Layout } from '../storage/layout.js';
import { adaptOldIndex } from '../storage/migrations.js';
import { SegmentFiles } from '../storage/segment-files.js';
import { blocks, Signal } from '../storage/signal.js';
import { cleanAfterMs, loadState, type CacheState } from '../storage/state.js';
import { findServed, headOf, type ServedRow } from '../storage/units.js';
import { deepFreeze, HotTier } from './hot-tier.js';
import { ReadBurst } from './read-burst.js';
import { refusal, standingOf } from './standing.js';
import type { CachedUnit, CacheStanding } from './types.js';

// Less than it takes an agent to build a new cache at the same path, and to apply a withdrawal there.
const replacementCheckMs = 10;
/** The last moment that a `Date` can hold. */
export const latestTime = 8.64e15;

/** A Unit's row, and its `data` as text. */
export interface Loaded {
  row: ServedRow;
  json: string;
}

export class View {
  readonly #onDamage: (request: CacheRequest) => void;
  readonly hot: HotTier;
  readonly segments: SegmentFiles;
  /** Absent until the writer has set the cache up. */
  state?: CacheState;
  /** Rises whenever a row that was read earlier may be out of date. */
  epoch = 0;
  /** Rises when the index is opened anew. */
  openings = 0;
  cleanAfterMs = Infinity;
  isClosed = false;
  /** The time by which the last check judged. */
  time = 0;
  readonly #indexes: IndexLoader;
  /** The table, while no commit has been seen since it was brought up to date. */
  #table?: Table;
  #dataVersion?: number;
  readonly #burst = new ReadBurst();
  #database?: Database;
  #signal?: Signal;
  #generation = -1;
  #incarnation = -1;
  #checkedAt = 0;

  constructor(
    readonly layout: Layout,
    readonly now: () => number,
    hotBytes: number,
    onDamage: (request: CacheRequest) => void,
  ) {
    this.#onDamage = onDamage;
    this.hot = new HotTier(hotBytes);
    this.segments = new SegmentFiles(layout.segments, 'r');
    this.#indexes = new IndexLoader(layout.segments, this.segments, () => onDamage({ op: 'reindex' }));
  }

  /** The index. It is there whenever `state` is. */
  get index(): Database {
    return this.#database as Database;
  }

  /** Catches up with the writer, and says whether the cache may be read. */
  standing(now = this.now()): CacheStanding {
    if (this.isClosed) throw new EbblineError('closed', 'The cache has been closed');
    if (this.#signal && Math.abs(now - this.#checkedAt) > replacementCheckMs) {
      this.#checkedAt = now;
      if (this.#signal.isReplaced()) this.#release();
    }
    const signal = (this.#signal ??= unlessMissing(() => Signal.read(this.layout.signal)));
    if (!signal?.load()) this.#release();
    else if (signal.generation !== this.#generation) this.#reload(signal);
    return standingOf(this.state, this.#signal?.blocked ?? 0, now);
  }

  /** Throws unless the cache may be read. Gives the time by which it judged. */
  check(): number {
    const now = (this.time = this.now());
    if (this.standing(now) === 'current') return now;
    throw refusal(this.layout.name, this.state, this.#signal?.blocked ?? 0, now);
  }

  /** Throws if the writer has stopped until a person restores the ledger. */
  checkLedger(): void {
    if ((this.#signal?.blocked ?? 0) & blocks.ledger) this.check();
  }

  /** Like `check`, for a read of `data`. */
  checkContent(): number {
    const now = this.check();
    if (this.state?.setup?.content !== false) return now;
    throw new EbblineError('invalid_request', `Subscription "${this.layout.name}" keeps no data`, {
      hint: 'It has `content: false`. Follow its change stream instead.',
    });
  }

  /** Turns what SQLite or the file system threw into a coded error, and tells the writer of damage. */
  failure(cause: unknown): unknown {
    const error = storageError(cause, this.layout.dir);
    if (hasCode(error, 'storage_damaged') && !this.#signal?.blocked)
      this.#onDamage({ op: 'repair', id: error.details?.id as string });
    return error;
  }

  guarded<T>(read: () => T): T {
    try {
      return read();
    } catch (error) {
      throw this.failure(error);
    }
  }

  find(id: string): ServedRow | undefined {
    this.#burst.join(this.index);
    return findServed(this.index, id);
  }

  /** When a Unit expires or is due for auto-clean. */
  hiddenFrom(row: ServedRow): number {
    return Math.min(row.expiresAt ?? Infinity, row.receivedAt + this.cleanAfterMs);
  }

  /** A Unit's row and JSON, unless it is hidden or gone. Bytes that do not match are being zeroed, or damaged. */
  load(row: ServedRow | undefined, now: number): Loaded | undefined {
    while (row && this.hiddenFrom(row) > now) {
      const data = this.segments.readChecked(row);
      if (data) return { row, json: data.toString() };
      const { openings } = this;
      this.#burst.end();
      // The writer blocks reads before it zeroes a line whose row stays. So the check must follow the look-up.
      let again = findServed(this.index, row.id);
      now = this.checkContent();
      if (openings !== this.openings) again = findServed(this.index, row.id);
      else if (
        again?.segment === row.segment &&
        again.offset === row.offset &&
        this.hiddenFrom(again) > now
      ) {
        const { message, hint } = damaged(this.segments.path(row.segment));
        throw new EbblineError('storage_damaged', message, { hint, details: { id: row.id } });
      }
      row = again;
    }
    return undefined;
  }

  toUnit<T>(row: ServedRow, data: T): CachedUnit<T> {
    const unit = toUnit(headOf(row), data) as CachedUnit<T>;
    unit.receivedAt = isoTime(row.receivedAt);
    const cleanAt = row.receivedAt + this.cleanAfterMs;
    if (cleanAt <= latestTime) unit.autoCleanAt = isoTime(cleanAt);
    return unit;
  }

  /** The Unit of a row that was read in this `epoch`, frozen, and offered to the hot tier. */
  share<T>({ row, json }: Loaded, epoch: number): CachedUnit<T> {
    const unit = Object.freeze(this.toUnit(row, deepFreeze(JSON.parse(json) as T & object)));
    // In a later epoch, the commit that outdated the row may have been applied to the tier already.
    if (epoch === this.epoch)
      this.hot.offer({ unit, hiddenFrom: this.hiddenFrom(row), bytes: row.bytes, checksum: row.checksum });
    return unit;
  }

  /** How many Units are not hidden. This needs no `data`. */
  countAll(): number {
    const now = this.check();
    const sql = 'SELECT count(*) FROM units WHERE received_at > ? AND (expires_at IS NULL OR expires_at > ?)';
    const count = this.index.value<number>(sql, now - this.cleanAfterMs, now) ?? 0;
    // A cache that is being erased must not pass for a small one.
    this.check();
    return count;
  }

  /** The indexed paths that queries can use now. Check first. */
  indexedPaths(): readonly string[] {
    return this.#indexes.usablePaths(this.index, this.state as CacheState);
  }

  /** The table of `indexedPaths`, no older than the last check. If it takes more steps to load, this does one. */
  table(paths: readonly string[]): Table | undefined {
    if (this.#table && this.#indexes.holds(this.#table)) return this.#table;
    const { index } = this;
    this.#burst.end();
    index.run('BEGIN');
    try {
      return (this.#table = this.#indexes.advance(index, paths));
    } finally {
      if (index.connection.inTransaction) index.run('ROLLBACK');
    }
  }

  close(): void {
    this.isClosed = true;
    this.#release();
  }

  #reload(signal: Signal): void {
    this.#burst.end();
    if (signal.incarnation !== this.#incarnation || signal.blocked & blocks.damage) this.#closeIndex();
    if (signal.blocked & blocks.damage) return;
    this.#incarnation = signal.incarnation;
    if (!this.#database && existsSync(this.layout.index))
      this.#database = adaptOldIndex(Database.read(this.layout.index));
    // This is SQLite's own count of others' commits, and costs far less than the state.
    const dataVersion = this.#database?.value<number>('PRAGMA data_version');
    if (this.#database && dataVersion !== this.#dataVersion) this.#follow(loadState(this.#database));
    this.#dataVersion = dataVersion;
    // While a commit is under way the signal does not say whether it is visible yet, so every read asks SQLite.
    this.#generation = this.state && signal.generation % 2 === 0 ? signal.generation : -1;
  }

  /** Takes on a newer state, and drops from the hot tier what has changed on the way there. */
  #follow(state: CacheState): void {
    const [from, to] = [this.state?.last.change ?? 0, state.last.change ?? 0];
    const cleanAfter = cleanAfterMs(state);
    if (state.invalidations !== this.state?.invalidations || cleanAfter !== this.cleanAfterMs)
      this.#invalidate();
    else if (from !== to) {
      const commits = this.hot.isEmpty ? [] : changesBetween(this.index, from, to);
      if (!commits) this.hot.clear();
      for (const { vacated, restamped } of commits ?? []) {
        for (const [id] of vacated) this.hot.drop(id);
        for (const id of restamped) this.hot.drop(id);
      }
      this.epoch++;
    }
    this.#table = undefined;
    this.state = state;
    this.cleanAfterMs = cleanAfter;
  }

  #invalidate(): void {
    this.epoch++;
    this.hot.clear();
  }

  #closeIndex(): void {
    this.#burst.end();
    this.#database?.close();
    this.segments.close();
    [this.#database, this.state, this.#generation] = [undefined, undefined, -1];
    this.#table = this.#dataVersion = undefined;
    this.#indexes.clear();
    this.openings++;
    this.#invalidate();
  }

  #release(): void {
    this.#closeIndex();
    this.#signal?.close();
    this.#signal = undefined;
  }
}
