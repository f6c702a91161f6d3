/** The tables `queued_changes` and `queued_removals`. They hold ids; a reader adds the `data` when it takes a batch. */
import type { RemovalReason } from '@ebbline/protocol';
import type { Database } from './database.js';
import type { ConsumerState, Debt } from './state.js';

/** A Unit's removal. `at` is the source's time for it, where there is one. */
export interface Removal {
  id: string;
  version: number;
  reason: RemovalReason;
  at?: number;
}

export type Queue = 'changes' | 'removals';

/** Queues changes under the sequences that follow `after`. An id that is queued already moves to the end. */
export function queueChanges(index: Database, consumer: string, ids: readonly string[], after: number): void {
  const sql = `INSERT INTO queued_changes SELECT ?, value, ? + key + 1 FROM json_each(?) WHERE true
    ON CONFLICT DO UPDATE SET sequence = excluded.sequence`;
  index.run(sql, consumer, after, JSON.stringify(ids));
}

/** Queues removals in place of the same ids' changes. `entry` is the first ledger entry that may record them. */
export function queueRemovals(
  index: Database,
  consumer: string,
  removals: readonly Removal[],
  { after, entry, now }: { after: number; entry: number; now: number },
): void {
  const sql = 'DELETE FROM queued_changes WHERE consumer = ? AND id IN (SELECT value FROM json_each(?))';
  index.run(sql, consumer, JSON.stringify(removals.map(({ id }) => id)));
  index.run('INSERT OR IGNORE INTO removal_times VALUES (?, ?)', entry, now);
  index.insertMany(
    'INSERT OR FAIL INTO queued_removals VALUES',
    '(@consumer, ?, ?, ?, ?, ?, @entry)',
    `ON CONFLICT DO UPDATE
      SET sequence = excluded.sequence, version = excluded.version, reason = excluded.reason, at = excluded.at`,
    removals.map(({ id, version, reason, at = now }, n) => [id, after + n + 1, version, reason, at]),
    { consumer, entry },
  );
}

export function dequeue(index: Database, queue: Queue, consumer: string, through = Infinity): void {
  index.run(`DELETE FROM queued_${queue} WHERE consumer = ? AND sequence <= ?`, consumer, through);
}

export function queueLength(index: Database, queue: Queue, consumer: string): number {
  return index.value(`SELECT count(*) FROM queued_${queue} WHERE consumer = ?`, consumer) ?? 0;
}

export function nextChanges(
  index: Database,
  consumer: string,
  limit: number,
): [sequence: number, id: string][] {
  return index.rows(
    'SELECT sequence, id FROM queued_changes WHERE consumer = ? ORDER BY sequence LIMIT ?',
    consumer,
    limit,
  );
}

export function nextRemovals(
  index: Database,
  consumer: string,
  limit: number,
): [sequence: number, id: string, version: number, reason: RemovalReason, at: number][] {
  const sql =
    'SELECT sequence, id, version, reason, at FROM queued_removals WHERE consumer = ? ORDER BY sequence LIMIT ?';
  return index.rows(sql, consumer, limit);
}

/** The first ledger entry with a removal that the consumer has not acknowledged. */
export function firstOwedEntry(index: Database, consumer: string): number | undefined {
  return index.value('SELECT min(entry) FROM queued_removals WHERE consumer = ?', consumer);
}

/** Whether a change or a removal of the id waits for the consumer. */
export function isQueued(index: Database, consumer: string, id: string): boolean {
  const isIn = (queue: Queue): boolean =>
    index.value(`SELECT 1 FROM queued_${queue} WHERE consumer = ? AND id = ?`, consumer, id) !== undefined;
  return isIn('changes') || isIn('removals');
}

/** Since when the consumer has owed a removal: one that is queued, or one that only its listing will bring. */
export function owedSince(index: Database, { name, staleSince }: ConsumerState): number | undefined {
  // Format 1 kept only the source's time for it.
  const sql = `SELECT ifnull(removal_times.at, queued_removals.at) FROM queued_removals LEFT JOIN removal_times USING (entry)
    WHERE consumer = ? ORDER BY entry LIMIT 1`;
  const queuedAt = index.value<number>(sql, name);
  return queuedAt === undefined ? staleSince : Math.min(queuedAt, staleSince ?? Infinity);
}

/** Forgets the times of the entries that none of the consumers owes. */
export function pruneRemovalTimes(index: Database, consumers: readonly { name: string }[]): void {
  const firstOwed = Math.min(...consumers.map(({ name }) => firstOwedEntry(index, name) ?? Infinity));
  index.run('DELETE FROM removal_times WHERE entry < ?', firstOwed);
}

/** What these consumers owe. It leaves out `sinks`, since the agent hides and empties a copy that it has kept itself. */
export function debtsOf(
  index: Database,
  consumers: readonly ConsumerState[],
  sinks: readonly { consumer: string }[] = [],
): Debt[] {
  return consumers.flatMap((each) => {
    const since = sinks.some(({ consumer }) => consumer === each.name) ? undefined : owedSince(index, each);
    return since === undefined ? [] : { name: each.name, since };
  });
}
