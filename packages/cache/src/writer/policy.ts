/** The terms in force, their revocation, and the erasure of a whole cache at the source's word. */
import { hasCode, longestFeedAge, parseDuration } from '@ebbline/protocol';
import { retiredSegments } from '../storage/retired-tables.js';
import { blocks } from '../storage/signal.js';
import { revocationOf, type Policy, type Revocation } from '../storage/state.js';
import { finishFailedClean } from './expiry.js';
import { purgeStep } from './listing.js';
import { identify } from './setup.js';
import type { StoreManager } from './store-manager.js';
import type { WriteTransaction } from './transaction.js';

function save(manager: StoreManager, policy: Policy, also: (tx: WriteTransaction) => void): void {
  manager.transact((tx) => {
    tx.setPolicy(policy);
    also(tx);
  });
  manager.policy = policy;
}

/** A server that has lost a revocation, as a promoted replica may, shows the terms from before it. Those lift nothing. */
function lifts({ terms, collection }: Policy, revocation: Revocation | undefined): boolean {
  if (terms.standing !== 'accepted') return terms.standing === 'exempt';
  if (!revocation || !collection) return true;
  const { acceptance, reinstatedAt } = collection.terms;
  const isAnotherSubscriber =
    revocation.subscriber !== undefined && acceptance?.subscriber !== revocation.subscriber;
  return isAnotherSubscriber || Date.parse(reinstatedAt ?? '') > revocation.at;
}

export function setPolicy(manager: StoreManager, stated: Policy): void {
  const { identity, terms } = stated.collection ?? {};
  if (identity !== undefined) identify(manager, identity);
  const revocation = revocationOf(manager.state);
  const isLicensed = lifts(stated, revocation);
  const policy = structuredClone(stated);
  if (revocation && !isLicensed) policy.terms.standing = 'revoked';
  const isLifted = isLicensed && (revocation !== undefined || manager.state.revokedAt !== undefined);
  if (policy.terms.maxUnitAgeMs !== manager.state.maxUnitAgeMs) manager.use(finishFailedClean);
  if (isLifted || JSON.stringify(policy) !== JSON.stringify(manager.policy)) {
    save(manager, policy, (tx) => {
      if (isLicensed) tx.reinstate();
      else if (revocation)
        tx.revoke({ ...revocation, at: Date.parse(terms?.revokedAt ?? '') || revocation.at });
    });
  }
  // A revocation that never committed has deleted the segments all the same. Its rows and ledger entries follow now.
  manager.use((store) => {
    if (!isLicensed || !(store.deps.signal.blocked & blocks.revocation)) return;
    store.transact((tx) => tx.beginPurge('revoked'));
    store.deps.signal.unblock(blocks.revocation);
    store.trimFiles();
  });
}

export async function revoke(manager: StoreManager, at?: number): Promise<void> {
  const { policy } = manager;
  const maxFeedAgeMs = parseDuration(longestFeedAge);
  const terms = { maxFeedAgeMs, ...policy?.terms, standing: 'revoked' } as const;
  await purge(manager, blocks.revocation, () => {
    if (manager.state.revokedAt !== undefined) return;
    save(manager, { ...policy, terms }, (tx) =>
      tx.revoke({
        at: Number.isFinite(at) ? (at as number) : tx.confirmedNow,
        subscriber: terms.acceptance?.subscriber,
      }),
    );
  });
}

/** For a Collection that its publisher has deleted. */
export function eraseDeleted(manager: StoreManager): Promise<void> {
  return purge(manager, blocks.notifications, () => {
    const { purge, readyAt, units } = manager.state;
    if (!purge && (readyAt !== undefined || units > 0)) manager.transact((tx) => tx.beginPurge('deleted'));
  });
}

/** Deletes the live cache's files whether or not `commit` succeeds, then its rows. `commit` must be safe to repeat. */
async function purge(manager: StoreManager, block: number, commit: () => void): Promise<void> {
  const { signal } = manager.use(({ deps }) => deps);
  try {
    commit();
  } catch (error) {
    if (!hasCode(error, 'storage_failed')) throw error;
    // Deleting the segments makes room for a second try.
    signal.block(block);
  }
  const files = manager.use(({ index, segments, state }) => {
    const retired = retiredSegments(index, state);
    return segments.list().filter((segment) => !retired.has(segment));
  });
  await manager.repeat(({ segments }) => {
    const segment = files.pop();
    if (segment !== undefined) segments.delete(segment);
    return files.length > 0;
  });
  commit();
  manager.use((store) => store.trimFiles());
  signal.unblock(~blocks.damage);
  await manager.repeat(purgeStep);
}
