/** What confirmed time takes away: expired Units, and those due for auto-clean. Each step says whether it had work. */
import { countAgedBy, deleteBatch, oldestBatchTime, takeBatches } from '../storage/batches.js';
import { clockToleranceMs, confirmedTime } from '../storage/confirmed-time.js';
import { cleanAfterMs } from '../storage/state.js';
import {
  countExpired,
  earliestDeadline,
  expiredUnits,
  idAfter,
  unitsInRange,
  type UnitRow,
} from '../storage/units.js';
import { barrierBelow } from './removals.js';
import type { Store } from './store.js';
import { removalsPerStep, type WriteTransaction } from './transaction.js';

const rowsScannedPerStep = 10 * removalsPerStep;

function removeAged(
  store: Store,
  rows: UnitRow[],
  reason: 'expired' | 'cleaned',
  also?: (tx: WriteTransaction) => void,
): void {
  if (rows.length === 0 && !also) return;
  const ageMs = cleanAfterMs(store.state);
  const work = (tx: WriteTransaction): void => {
    for (const { expiresAt, receivedAt, listing, version } of rows) {
      if (reason === 'cleaned' && listing === tx.state.listing) tx.markCleanedThrough(version);
      const dueAt = reason === 'expired' ? (expiresAt as number) : Math.min(receivedAt + ageMs, tx.now);
      tx.learnedAt = Math.min(tx.learnedAt, Math.max(dueAt, receivedAt, store.openedAt));
      tx.markExpiredThrough(dueAt);
    }
    tx.remove(rows);
    tx.announce(
      rows.map(({ id, version, expiresAt }) => ({
        id,
        version,
        reason,
        at: reason === 'expired' ? (expiresAt as number) : undefined,
      })),
    );
    tx.raiseBarriers(rows.filter(({ listing }) => listing === tx.state.listing).map(barrierBelow));
    also?.(tx);
  };
  // Readers hide these Units by the clock, so a failure to commit need not block other reads.
  store.transact(work, { eraseOnRollback: { rows, block: 0 } });
}

/**
 * When more Units are due than one step takes, they go in the order of their ids. In any other order each commit would
 * rewrite most pages of the index. `undefined` if there are too few for that.
 */
function nextOfMany(
  store: Store,
  condition: 'expiredBy' | 'agedBy',
  now: number,
  count: typeof countExpired,
): UnitRow[] | undefined {
  const { index, passes } = store;
  const pass =
    passes[condition] ?? (count(index, now) > removalsPerStep ? { time: now, after: '' } : undefined);
  if (!pass) return undefined;
  const through = idAfter(index, pass.after, rowsScannedPerStep);
  const rows = unitsInRange(index, condition, Math.min(pass.time, now), pass.after, through, removalsPerStep);
  const after = rows[removalsPerStep - 1]?.id ?? through;
  passes[condition] = after === undefined ? undefined : { ...pass, after };
  return rows;
}

export function expireStep(store: Store, confirmedNow: number): boolean {
  const many = nextOfMany(store, 'expiredBy', confirmedNow, countExpired);
  const rows = many ?? expiredUnits(store.index, confirmedNow, removalsPerStep);
  removeAged(store, rows, 'expired');
  return many !== undefined || rows.length > 0;
}

export function cleanStep(store: Store, confirmedNow: number): boolean {
  const agedBy = confirmedNow - cleanAfterMs(store.state);
  if (agedBy === -Infinity) return false;
  const many = nextOfMany(store, 'agedBy', agedBy, countAgedBy);
  if (many) {
    removeAged(store, many, 'cleaned');
    return true;
  }
  const batches = takeBatches(store.index, 'agedBy', agedBy, { units: removalsPerStep });
  if (batches.size === 0) return false;
  const rows = [...batches.values()].flat();
  removeAged(store, rows, 'cleaned', (tx) => {
    for (const batch of batches.keys()) deleteBatch(tx.index, batch);
  });
  return true;
}

/** Call it before the age can change. A clean that failed has erased lines which only the present age hides. */
export function finishFailedClean(store: Store): void {
  if (store.state.purge || !store.deps.signal.faults().maintenance) return;
  const confirmedNow = confirmedTime(store.state.clock, store.deps.readClocks());
  while (cleanStep(store, confirmedNow));
}

/** Units that a fast clock stamped would outstay their age by as much as it was ahead. They count as received now. */
export function redateStep(store: Store, latestNow: number): boolean {
  if (cleanAfterMs(store.state) === Infinity) return false;
  const batches = takeBatches(store.index, 'agedAfter', latestNow + clockToleranceMs);
  if (batches.size === 0) return false;
  store.transact((tx) => batches.forEach((rows, batch) => tx.redate(batch, rows, latestNow)));
  return true;
}

/** When a Unit next expires or is cleaned, or a retired cache is erased. */
export function nextRemovalAt({ index, state }: Store): number {
  const retired = state.retired.map(({ eraseAt }) => eraseAt);
  return Math.min(earliestDeadline(index), oldestBatchTime(index) + cleanAfterMs(state), ...retired);
}
