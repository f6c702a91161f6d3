/** Applies one delivery: its removals, then its Units, then its cursor, all or nothing. */
import type { LedgerFeed } from '@ebbline/ledger';
import { checkPayload, EbblineError, hasCode } from '@ebbline/protocol';
import { storageError } from '../storage/errors.js';
import { blocks } from '../storage/signal.js';
import { admit, type Admission } from './admission.js';
import { Arrivals } from './arrivals.js';
import { purgeStep } from './listing.js';
import { disarmStale } from './modified.js';
import { applyDeadlines, applyRemovals, planRemovals, type RemovalPlan } from './removals.js';
import type { Store } from './store.js';
import type { WriteTransaction } from './transaction.js';
import type { Applied, Delivery, IncomingChange } from './types.js';

const feedsOf: Record<Delivery['feed'], LedgerFeed[]> = {
  content: ['content'],
  notifications: ['notifications'],
  both: ['content', 'notifications'],
  refresh: [],
};

export function applyDelivery(store: Store, given: Delivery): Applied {
  const { feed, caughtUp, unversioned } = given;
  const { signal, layout, clock } = store.deps;
  checkDelivery(store, given);
  const block = feed === 'notifications' ? blocks.notifications : blocks.content;
  const bringsRemovals = feed === 'notifications' || feed === 'both' || (feed === 'content' && !!unversioned);
  if (bringsRemovals && !store.state.listingOpen) store.behindSince ??= clock.now();
  const lifts = bringsRemovals ? block | blocks.notifications : block;
  if (signal.blocked & lifts && leavesRemovalsToSweep(store, given)) signal.block(blocks.sweep);
  let plan, applied;
  try {
    // A Unit that met its own row from before a purge would pass for unchanged, and consumers would not hear of it.
    while (purgeStep(store));
    const delivery = prepare(store, given);
    plan = planRemovals(store.index, store.state, delivery.changes);
    applied = commit(store, delivery, plan, block);
  } catch (cause) {
    const error = storageError(cause, layout.dir);
    // A feed that is stuck short of its end hides the removals behind this page.
    const mayMissRemoval = bringsRemovals && (!caughtUp || !plan || owesMoreThanRows(store, given, plan));
    if (hasCode(error, 'storage_failed') && (mayMissRemoval || plan?.rows.length))
      signal.blockFor(block, error, clock.now());
    if (feed === 'notifications' && given.cursor === undefined) store.peekFailedAt = clock.now();
    throw error;
  }
  if (caughtUp && feed !== 'refresh') {
    // If the cursor stayed where the failure was, by now the removals have come again.
    if (!predatesFailedPeek(store, given)) signal.unblock(lifts);
    if (bringsRemovals) store.behindSince = undefined;
  }
  return applied;
}

/** Erases what these changes remove, and stops reads, without a commit. They must be applied once there is room. */
export function eraseUncommitted(store: Store, changes: readonly IncomingChange[]): void {
  // A source without versions gives 0 for each.
  const removals = disarmStale(store.index, changes).map((change) =>
    change.type !== 'listed' && change.version === 0 ? { ...change, version: Infinity } : change,
  );
  store.eraseUncommitted({
    ...planRemovals(store.index, store.state, removals),
    block: blocks.notifications,
  });
}

function commit(store: Store, delivery: Delivery, plan: RemovalPlan, block: number): Applied {
  const { feed, changes, time, caughtUp } = delivery;
  const work = (tx: WriteTransaction): Applied => {
    const before = tx.state.units;
    if (time !== undefined && feed !== 'refresh') tx.takeSourceTime(time, delivery.confirmedTime);
    if (store.behindSince !== undefined && feed !== 'refresh') {
      // These removals have waited in the feed since the agent fell behind, or since they were made.
      const firstMade = plan.notices.reduce(
        (first, { at = Infinity, row }) => (row ? Math.min(first, at) : first),
        Infinity,
      );
      tx.learnedAt = Math.max(store.behindSince, firstMade);
    }
    applyRemovals(tx, plan, delivery.unversioned);
    let admission: Admission = { arrivals: new Arrivals(), barred: 0, unchanged: 0, repeats: 0 };
    if (feed === 'notifications') applyDeadlines(tx, changes);
    else admission = admit(tx, store, delivery);
    const { arrivals, barred, unchanged, repeats } = admission;
    const removed = before - tx.state.units;
    if (removed > 0) tx.markChanged();
    tx.store(arrivals);
    advance(tx, delivery, repeats);
    const setAside = plan.notices.filter(({ problem }) => problem !== undefined).length;
    return { stored: arrivals.ids.length, unchanged, removed, setAside, barred };
  };
  return store.transact(work, {
    eraseOnRollback: { ...plan, block: plan.rows.length > 0 ? block : 0 },
    // Nobody can read a cache that is not ready, and a crash takes the cursor back along with the Units.
    deferCommit: store.state.readyAt === undefined && !caughtUp && countChanges(delivery) >= 100,
  });
}

/** A feed may not bring unrecorded removals again if it starts afresh, or is not sure to show removals at all. */
function leavesRemovalsToSweep({ state }: Store, { feed, unversioned }: Delivery): boolean {
  const [owner] = feedsOf[feed];
  if (!state.listingOpen || owner === undefined) return false;
  return state.cursors[owner] === undefined || (feed === 'content' && !!unversioned);
}

/** Whether the page was asked for before a removal that was seen past the backlog, and so may lack it. */
function predatesFailedPeek({ peekFailedAt = -Infinity, deps }: Store, { sentAt }: Delivery): boolean {
  // A failure in the future means that the clock has stepped back, which must not keep reads stopped.
  return sentAt < peekFailedAt && peekFailedAt <= deps.clock.now();
}

const countChanges = ({ changes, packed }: Delivery): number => changes.length + (packed?.id.length ?? 0);

/** Whether a page brings a nearer deadline, or removals for consumers that keep their own copies. */
function owesMoreThanRows({ state }: Store, { changes }: Delivery, { notices }: RemovalPlan): boolean {
  if (state.setup?.content === false && notices.length > 0) return true;
  return changes.some((change) => change.type === 'notice' && change.expiresAt !== undefined);
}

function checkDelivery(store: Store, { feed, changes, packed, payload, listing }: Delivery): void {
  const { state } = store;
  if (state.revokedAt !== undefined || store.deps.signal.blocked & blocks.revocation)
    throw new EbblineError('license_revoked', 'The License has been revoked', {
      details: { remembered: true },
    });
  if (listing !== undefined && listing !== state.listing)
    throw new EbblineError('aborted', 'A new listing has begun since this fragment was asked for');
  if (store.lostDeferredWork && feed !== 'notifications') {
    store.lostDeferredWork = false;
    throw new EbblineError(
      'storage_failed',
      'Earlier fragments could not be committed, and must be read again',
    );
  }
  checkPayload(changes, payload ?? Buffer.alloc(0), packed);
}

/** Numbers the changes of a source without versions. They start from the clock, so they go on rising after a rebuild. */
function prepare({ index, state, deps }: Store, delivery: Delivery): Delivery {
  if (!delivery.unversioned) return delivery;
  let version = Math.max(state.last.version, Math.floor(deps.clock.now()) * 1000);
  const changes = disarmStale(index, delivery.changes).map((change) =>
    change.type === 'listed' ? change : { ...change, version: ++version },
  );
  return { ...delivery, changes, position: version };
}

function advance(tx: WriteTransaction, delivery: Delivery, repeats: number): void {
  const { feed, cursor, caughtUp, sentAt, position, unversioned, announced, unnamed = 0 } = delivery;
  const feeds = feedsOf[feed];
  if (unversioned) tx.useVersionsThrough(position as number);
  if (feeds.includes('content')) {
    if (position !== undefined) tx.setPosition(position);
    tx.countListed(countChanges(delivery) + unnamed - repeats, announced);
  }
  if (cursor !== undefined && feeds[0]) tx.setCursor(feeds[0], cursor);
  if (caughtUp) for (const each of feeds) tx.markRead(each, sentAt);
}
