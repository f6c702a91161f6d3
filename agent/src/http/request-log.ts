/**
 * The times of recent requests, and the pauses that servers have asked for. It is one SQLite file for all the
 * subscriptions and processes of a data directory, so no restart or second command gets round a limit.
 */
import { closeSync, existsSync, openSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { EbblineError } from '@ebbline/protocol';
import Sqlite from 'better-sqlite3';
import type { HttpContext, RateLimit, VolumeLimit } from './settings.js';

/** A server's wish to be left alone. */
export interface Pause {
  readonly until: number;
  /** The HTTP status that came with it. */
  readonly status: number;
}

const format = 1;
const tables = `
  CREATE TABLE IF NOT EXISTS requests (scope TEXT NOT NULL, at REAL NOT NULL, keep_ms REAL NOT NULL, bytes REAL NOT NULL);
  CREATE INDEX IF NOT EXISTS requests_by_time ON requests (scope, at);
  CREATE INDEX IF NOT EXISTS requests_by_expiry ON requests (at + keep_ms);
  CREATE TABLE IF NOT EXISTS pauses (scope TEXT PRIMARY KEY, at REAL NOT NULL, ms REAL NOT NULL, status INTEGER NOT NULL);`;

const open = new Map<string, RequestLog>();
/** By path. Each stands until that log is opened anew. */
const failures = new Map<string, EbblineError>();

/** Why this process counts a data directory's requests in memory alone, if it does. */
export function requestLogFailure(dataDir: string): EbblineError | undefined {
  return failures.get(join(dataDir, 'requests.db'));
}

/** A scope is a hash that stands for an origin or a feed. A time in the future means that the clock has stepped back. */
export class RequestLog {
  readonly #path: string;
  #database: Sqlite.Database | undefined;
  #users = 0;

  private constructor(path: string) {
    this.#path = path;
    failures.delete(path);
  }

  /** The log of a data directory, which the clients of one process share. Each calls `release` once. */
  static acquire({ dataDir, readOnly }: HttpContext): RequestLog {
    const file = dataDir === undefined ? undefined : join(dataDir, 'requests.db');
    const path = file !== undefined && (!readOnly || existsSync(file)) ? file : ':memory:';
    const log = open.get(path) ?? new RequestLog(path);
    open.set(path, log);
    log.#users++;
    return log;
  }

  release(): void {
    if (--this.#users > 0) return;
    open.delete(this.#path);
    this.#database?.close();
    this.#database = undefined;
  }

  /**
   * Records a request if the limits allow one now, and gives its row. Otherwise gives the time to wait. Under a `volume`,
   * it counts as `maxBytes` until `received` says otherwise, so that a kill amid a download hides nothing.
   */
  reserve(
    scope: string,
    limits: readonly RateLimit[],
    now: number,
    volume?: VolumeLimit & { maxBytes: number },
  ): { row: number } | { waitMs: number } {
    return this.#write((database) => {
      database.prepare('UPDATE requests SET at = ? WHERE scope = ? AND at > ?').run(now, scope, now);
      database.prepare('DELETE FROM requests WHERE at + keep_ms <= ?').run(now);
      const nthLatest = database
        .prepare<[string, number], number>(
          'SELECT at FROM requests WHERE scope = ? ORDER BY at DESC LIMIT 1 OFFSET ?',
        )
        .pluck();
      const waitMs = Math.max(
        volume ? waitForVolume(database, scope, volume, now) : 0,
        ...limits.map(
          ({ count, windowMs }) => (nthLatest.get(scope, count - 1) ?? -Infinity) + windowMs - now,
        ),
      );
      if (waitMs > 0) return { waitMs };
      const keepMs = Math.max(volume?.windowMs ?? 0, ...limits.map(({ windowMs }) => windowMs));
      const added = database
        .prepare('INSERT INTO requests VALUES (?, ?, ?, ?)')
        .run(scope, now, keepMs, volume?.maxBytes ?? 0);
      return { row: Number(added.lastInsertRowid) };
    });
  }

  /** Moves a request to the time of its reply. The server counted it no later, however long it was on its way. */
  answered(scope: string, row: number, now: number): void {
    this.#write((database) =>
      database
        .prepare('UPDATE requests SET at = max(at, ?) WHERE rowid = ? AND scope = ?')
        .run(now, row, scope),
    );
  }

  received(scope: string, row: number, bytes: number): void {
    this.#write((database) =>
      database.prepare('UPDATE requests SET bytes = ? WHERE rowid = ? AND scope = ?').run(bytes, row, scope),
    );
  }

  pause(scope: string, now: number, ms: number, status: number): void {
    this.#write((database) =>
      database.prepare('REPLACE INTO pauses VALUES (?, ?, ?, ?)').run(scope, now, ms, status),
    );
  }

  /** The pause that lasts longest among those of two scopes, if one still holds. */
  pauseOf(scopes: readonly [string, string], now: number): Pause | undefined {
    if (!this.#database && !existsSync(this.#path)) return undefined;
    return this.#write((database) => {
      database.prepare('UPDATE pauses SET at = ? WHERE at > ?').run(now, now);
      return database
        .prepare<[string, string, number], Pause>(
          'SELECT at + ms AS until, status FROM pauses WHERE scope IN (?, ?) AND until > ? ORDER BY until DESC',
        )
        .get(...scopes, now);
    });
  }

  /** A file that is damaged or on a full disk must not keep removals from being fetched, so memory takes its place. */
  #write<T>(change: (database: Sqlite.Database) => T): T {
    try {
      this.#database ??= connect(this.#path);
      return this.#database.transaction(change).immediate(this.#database);
    } catch (error) {
      const failed = this.#database;
      this.#database = copyToMemory(failed);
      failed?.close();
      const { code = 'unknown' } = error as NodeJS.ErrnoException;
      // The next process then starts a new file.
      if (/^SQLITE_(CORRUPT|NOTADB)/.test(code)) discard(this.#path);
      const message = `${this.#path} cannot be written (${code}), so a restart could exceed a rate limit`;
      const hint = 'Check its owner and the disk, then reload the agent or run `ebbline sync`.';
      const isTooNew = error instanceof EbblineError;
      failures.set(this.#path, isTooNew ? error : new EbblineError('storage_failed', message, { hint }));
      return change(this.#database);
    }
  }
}

/** Zero if the largest reply would fit. Otherwise the time until the oldest reply no longer counts. */
function waitForVolume(
  database: Sqlite.Database,
  scope: string,
  { bytes, windowMs, maxBytes }: VolumeLimit & { maxBytes: number },
  now: number,
): number {
  const { used, oldest } = database
    .prepare(
      'SELECT total(bytes) AS used, min(at) AS oldest FROM requests WHERE scope = ? AND at > ? AND bytes > 0',
    )
    .get(scope, now - windowMs) as { used: number; oldest: number | null };
  return oldest !== null && used + maxBytes > bytes ? oldest + windowMs - now : 0;
}

function connect(path: string): Sqlite.Database {
  // Closing a file that SQLite has open would drop its locks, so one that exists is left alone.
  if (path !== ':memory:' && !existsSync(path)) closeSync(openSync(path, 'a', 0o640));
  const database = new Sqlite(path, { timeout: 2000 });
  try {
    const found = database.pragma('user_version', { simple: true }) as number;
    if (found > format) {
      throw new EbblineError('format_too_new', `${path} has format ${found}; this release reads ${format}`, {
        hint: 'Upgrade Ebbline.',
      });
    }
    // A commit then outlasts a kill, and costs no fsync.
    database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL');
    return found === format ? database : database.exec(`${tables} PRAGMA user_version = ${format}`);
  } catch (error) {
    database.close();
    throw error;
  }
}

function discard(path: string): void {
  try {
    for (const suffix of ['', '-wal', '-shm']) rmSync(path + suffix, { force: true });
  } catch {
    // Whoever owns the folder will remove it.
  }
}

/** A log in memory, with whatever can still be read of `failed`. */
function copyToMemory(failed: Sqlite.Database | undefined): Sqlite.Database {
  const database = connect(':memory:');
  try {
    for (const table of ['requests', 'pauses']) {
      const insert = database.prepare(`INSERT INTO ${table} VALUES (?, ?, ?, ?)`);
      for (const row of failed?.prepare(`SELECT * FROM ${table}`).raw().iterate() ?? []) insert.run(row);
    }
  } catch {
    // The counts start again from what was copied.
  }
  return database;
}
