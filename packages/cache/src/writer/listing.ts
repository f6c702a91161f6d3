/** Sweeps: of the Units that a listing did not name, unless it is suspect, and of all Units in a purge. */
import { ledgerFeeds } from '@ebbline/ledger';
import { EbblineError, type RemovalReason } from '@ebbline/protocol';
import { findBarriers } from '../storage/barriers.js';
import { hasBatchesBefore } from '../storage/batches.js';
import { UnlistedUnits } from '../storage/listed.js';
import { blocks } from '../storage/signal.js';
import type { SuspectListing } from '../storage/suspect-listing.js';
import { findUnitsById, idAfter, unitsInRange, type UnitRow } from '../storage/units.js';
import type { StoreManager } from './store-manager.js';
import type { Store } from './store.js';
import { judgeListing } from './suspect.js';
import { removalsPerStep, type WriteTransaction } from './transaction.js';
import type { EndListingOptions } from './types.js';

function sweep(
  store: Store,
  rows: readonly UnitRow[],
  reason: RemovalReason,
  also: (tx: WriteTransaction) => void,
): void {
  const work = (tx: WriteTransaction): void => {
    also(tx);
    tx.remove(rows);
    tx.announce(rows.map(({ id, version }) => ({ id, version, reason })));
  };
  store.transact(work, { eraseOnRollback: { rows, block: rows.length > 0 ? blocks.sweep : 0 } });
}

/** Removes some rows of a purge. False if none is under way. */
export function purgeStep(store: Store): boolean {
  const { index, state } = store;
  if (!state.purge) return false;
  const { after = '', listing, reason } = state.purge;
  const through = idAfter(index, after, removalsPerStep);
  sweep(store, unitsInRange(index, 'listedBefore', listing, after, through), reason, (tx) =>
    tx.advancePurge(through),
  );
  return true;
}

/** The ids of up to `limit` Units that the open listing has not named. */
export function unlistedIds({ index, state }: Store, limit: number): string[] {
  if (!state.listingOpen || !hasBatchesBefore(index, state.listing)) return [];
  return new UnlistedUnits(index, state.listing).firstIds(limit);
}

/** Those of `ids` that the cache neither holds nor has a reason to lack. */
export function unknownIds({ index }: Store, ids: readonly string[]): string[] {
  const held = findUnitsById(
    index,
    ids.map((id) => ({ id })),
  );
  const lacking = ids.filter((id) => !held.has(id));
  const barriers = findBarriers(index, JSON.stringify(lacking));
  return lacking.filter((id) => !barriers.has(id));
}

/** Sweeps the open listing in steps, then ends it. If the listing is suspect it does neither, and says why. */
export async function endListing(
  manager: StoreManager,
  { readAt, allowRemovals, doubt }: EndListingOptions,
): Promise<SuspectListing | undefined> {
  const { listing } = manager.state;
  const endedAt = manager.clock.now();
  /** Throws if the listing is unfinished, or has given way to another. */
  const isOpen = ({ state }: Store): boolean => {
    if (state.listing === listing && !state.listingOpen) return false;
    const isRead = state.reconciling ?? ledgerFeeds.every((feed) => state.listingReadAt[feed] !== undefined);
    if (state.listing === listing && isRead) return true;
    throw new EbblineError('aborted', 'The listing has not reached its end, so nothing is swept');
  };
  /** Visits all ids, a range at a time, with other work in between. */
  const scan = (visit: (store: Store, after: string, through?: string) => void): Promise<void> => {
    let after = '';
    return manager.repeat((store) => {
      if (!isOpen(store) || !hasBatchesBefore(store.index, listing)) return false;
      const through = idAfter(store.index, after, removalsPerStep);
      visit(store, after, through);
      after = through ?? '';
      return through !== undefined;
    });
  };

  await manager.repeat((store) => isOpen(store) && purgeStep(store));
  const unlisted = manager.use(({ index }) => new UnlistedUnits(index, listing));
  let missing = 0;
  await scan((_, after, through) => (missing += unlisted.count(after, through)));
  if (!manager.use(isOpen)) return undefined;

  const confirmedNow = manager.confirmedNow();
  const suspect = judgeListing(manager.state, { missing, repeats: unlisted.repeats, confirmedNow, doubt });
  const isAllowed = allowRemovals || manager.state.tally.approved;
  if (suspect && !isAllowed && (!manager.state.suspect || confirmedNow < suspect.appliesAt)) {
    manager.transact((tx) => tx.suspectListing(suspect));
    return suspect;
  }
  if (missing > 0) {
    // So that a sweep that is cut short goes on without being judged again.
    manager.transact((tx) => tx.approveListing());
    await scan((store, after, through) => {
      const rows = unlisted.rows(after, through);
      if (rows.length === 0) return;
      sweep(store, rows, 'left', (tx) => {
        tx.learnedAt = endedAt;
        tx.markChanged();
      });
    });
  }
  manager.use((store) => {
    if (!isOpen(store)) return;
    try {
      store.transact((tx) => tx.endListing(readAt, suspect));
    } finally {
      // The erasure that follows a commit can fail too.
      if (!store.state.listingOpen) store.deps.signal.unblock(blocks.sweep);
    }
  });
  return undefined;
}
