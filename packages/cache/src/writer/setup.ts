/** What follows when a subscription's configuration, or the Collection behind it, is no longer the same. */
import { deleteAllAttachments, requeueAll } from '../storage/attachment-tables.js';
import { findUnitsById } from '../storage/units.js';
import { takeRetiredUnits } from '../storage/retired-tables.js';
import { blocks } from '../storage/signal.js';
import { addressOf, noSource, type RetiredCache, type WriterSetup } from '../storage/state.js';
import { finishFailedClean } from './expiry.js';
import type { StoreManager } from './store-manager.js';
import type { Store } from './store.js';
import { removalsPerStep, type WriteTransaction } from './transaction.js';

export function configure(manager: StoreManager, setup: WriterSetup): void {
  const { state } = manager;
  if (JSON.stringify(state.setup) === JSON.stringify(setup)) return;
  const address = addressOf(setup);
  if (state.setup && addressOf(state.setup) !== address)
    switchCache(manager, setup, (cache) => addressOf(cache) === address);
  else manager.use((store) => commitSetup(store, (tx) => applySetup(tx, setup)));
  manager.use((store) => store.adoptOldWithdrawals());
}

export function retire(manager: StoreManager): void {
  const { setup, tip } = manager.state;
  // Its consumers stay, so that they hear of it. After a rebuild only the ledger knows them.
  if (setup) configure(manager, { ...setup, source: noSource });
  else if (tip.state.setup) {
    const { collection, consumers, sinks } = tip.state.setup;
    configure(manager, { source: noSource, collection, content: true, consumers, sinks });
  }
}

/** Takes the user's word that a consumer's copy is erased. False unless it has left, and owes or will owe removals. */
export function forgetConsumer(tx: WriteTransaction, name: string): boolean {
  const { setup } = tx.state;
  const isWaiting =
    setup?.source === noSource &&
    setup.consumers.includes(name) &&
    !setup.sinks?.some(({ consumer }) => consumer === name);
  if (isWaiting) tx.setSetup({ ...setup, consumers: setup.consumers.filter((each) => each !== name) });
  const owes = tx.state.droppedConsumers?.some((each) => each.name === name) ?? false;
  tx.forgetDroppedConsumer(name);
  return isWaiting || owes;
}

/** Takes the server's word on which Collection the address serves. */
export function identify(manager: StoreManager, identity: string): void {
  const { setup, retired, identity: known } = manager.state;
  if (!setup || known === identity) return;
  const isIt = (cache: RetiredCache): boolean => cache.identity === identity && !cache.erasing;
  const mustSwitch = known !== undefined || retired.some(isIt);
  if (known === undefined) {
    manager.use((store) => {
      store.flush();
      store.saveLedger();
      store.deps.ledger.moveWithdrawals(addressOf(setup), identity);
    });
  }
  if (mustSwitch) switchCache(manager, setup, isIt);
  manager.transact((tx) => tx.setIdentity(identity));
  if (mustSwitch) manager.options.onRelist?.();
}

/** Retires the live cache, and restores the newest retired one that `matches`, or else starts an empty one. */
function switchCache(
  manager: StoreManager,
  setup: WriterSetup,
  matches: (cache: RetiredCache) => boolean,
): void {
  manager.use((store) => {
    const { signal } = store.deps;
    const match = store.state.retired.findLast((cache) => !cache.erasing && matches(cache));
    const { blocked } = signal;
    // The restored cache may lack a removal, so it must be blocked before it can be read.
    signal.block(match?.blocked ?? 0);
    commitSetup(store, (tx) => {
      if (blocked & blocks.revocation) tx.revoke();
      tx.retire(blocked & ~blocks.revocation);
      tx.setSetup(setup);
      if (!match) return;
      tx.restore(match.number);
      applySetup(tx, setup);
      tx.restateTerms();
    });
    signal.announceNewIndex();
    signal.unblock(~(match?.blocked ?? 0));
    manager.policy = store.index.document('policy');
  });
}

function commitSetup(store: Store, work: (tx: WriteTransaction) => void): void {
  store.flush();
  try {
    finishFailedClean(store);
    store.transact(work);
  } catch (error) {
    // The cache no longer matches the configuration, so it must not be read even if that cannot be recorded.
    store.deps.signal.block(blocks.notifications);
    throw error;
  }
  store.trimFiles();
  // So that the first poll has a head to show.
  store.saveLedger();
}

/** A new filter and `content: false` are the user's own word, so what they remove is not in doubt. */
function applySetup(tx: WriteTransaction, setup: WriterSetup): void {
  const old = tx.state.setup;
  const differs = (...keys: (keyof WriterSetup)[]): boolean =>
    !!old && keys.some((key) => old[key] !== setup[key]);
  if (differs('content')) tx.beginPurge('left');
  else if (differs('filter')) tx.beginListing({ trusted: true });
  // What a new schema refuses, or such a listing lacks, may come from a slip in the configuration.
  else if (differs('screening')) tx.beginRescreening();
  // An `autoClean` that was too short has taken Units that no change would bring back.
  else if ((setup.autoCleanMs ?? Infinity) > (old?.autoCleanMs ?? Infinity) && tx.state.expiredThrough > 0)
    tx.beginListing();
  // The files that lose their rows here are deleted after the commit.
  if (JSON.stringify(old?.attachments) !== JSON.stringify(setup.attachments)) {
    if (setup.attachments) requeueAll(tx.index);
    else deleteAllAttachments(tx.index);
  }
  tx.setSetup(setup);
}

/** One step of erasing the retired caches whose deadline is `dueBy` or earlier. False if there are none. */
export function eraseRetiredStep(store: Store, dueBy: number): boolean {
  const { retired, consumersHold } = store.state;
  const due = retired.find(({ erasing, eraseAt }) => !erasing && eraseAt <= dueBy);
  if (due) {
    // The files go first, which also makes room on a full disk. A cache that lacks them is never served.
    store.deleteRetiredFiles(due.number);
    store.transact((tx) => tx.beginErasing(due.number));
    return true;
  }
  const cache = retired.find(({ erasing }) => erasing);
  if (!cache) return false;
  store.transact((tx) => {
    const rows = takeRetiredUnits(tx.index, cache.number, removalsPerStep);
    if (rows.length === 0) return tx.endErasing(cache.number);
    // Consumers that have moved on to the live cache must keep the ids that it has too.
    const live = findUnitsById(tx.index, consumersHold === undefined ? rows : []);
    const removals = rows.map((row) => ({ ...row, reason: cache.erasing ?? 'left' }));
    const isOwed = consumersHold === undefined || consumersHold === cache.number;
    tx.announce(removals, isOwed ? removals.filter(({ id }) => !live.has(id)) : []);
  });
  return true;
}

/** Erases the retired caches now, and says how many Units they held. */
export async function forgetRetired(manager: StoreManager): Promise<number> {
  const units = manager.state.retired.reduce((sum, cache) => sum + cache.units, 0);
  await manager.repeat((store) => eraseRetiredStep(store, Infinity));
  return units;
}
