/** Carries out the requests of other processes, however they arrive. */
import { checkInput, EbblineError, hasCode, parseFilter } from '@ebbline/protocol';
import { deleteBarrier, deleteEvictions } from '../storage/barriers.js';
import { bytesPerStep, unitsPerBatch } from '../storage/batches.js';
import { damaged } from '../storage/errors.js';
import { dequeue } from '../storage/queues.js';
import { cleanAfterMs, type ConsumerState } from '../storage/state.js';
import { findUnits, foldHead, headOf, isIntact, unitsAfter, type UnitRow } from '../storage/units.js';
import { forgetConsumer, forgetRetired } from '../writer/setup.js';
import type { StoreManager } from '../writer/store-manager.js';
import type { Store } from '../writer/store.js';
import type { WriteTransaction } from '../writer/transaction.js';
import {
  cacheRequestSchema,
  fromToken,
  idsPerRequest,
  unknownConsumer,
  type CacheReply,
  type Progress,
} from './messages.js';

const bytesPerEviction = 8 * bytesPerStep;

export async function handleRequest(manager: StoreManager, body: unknown): Promise<CacheReply> {
  const request = checkInput(cacheRequestSchema, body, 'The request');
  switch (request.op) {
    case 'evict': {
      const { ids, where } = request;
      if (where !== undefined && !ids) return { evicted: await evictMatching(manager, where) };
      if (where !== undefined || !ids)
        throw new EbblineError('invalid_request', 'Evict by either "ids" or "where"');
      return { evicted: manager.use((store) => evictIds(store, [...new Set(ids)])) };
    }
    case 'restore': {
      const restored = manager.transact((tx) => {
        const count = deleteEvictions(tx.index, request.ids);
        // No change would bring the Units back, so a listing must.
        if (count > 0) tx.beginListing();
        return count;
      });
      if (restored > 0) manager.options.onRelist?.();
      return { restored };
    }
    case 'forget': {
      const { consumer } = request;
      if (consumer === undefined) return { forgotten: await forgetRetired(manager) };
      return { letOff: manager.transact((tx) => forgetConsumer(tx, consumer)) };
    }
    case 'acknowledge': {
      const progress = fromToken(request.token);
      const consumer = consumerOf(manager, request.consumer);
      // After a reset, an earlier batch no longer counts.
      if (consumer.nonce === progress.nonce) manager.transact((tx) => acknowledge(tx, consumer, progress));
      return {};
    }
    case 'reset': {
      const { name } = consumerOf(manager, request.consumer);
      manager.transact((tx) => tx.resetConsumer(name));
      return {};
    }
    case 'repair': {
      const damaged = await findsDamage(manager, request.id);
      if (!damaged && request.id === undefined) recheckIndexes(manager);
      return { damaged };
    }
    case 'reindex':
      recheckIndexes(manager);
      return {};
  }
}

/** The commit wakes maintenance, which checks each file and rebuilds those that fail. */
function recheckIndexes(manager: StoreManager): void {
  manager.use(({ segments }) => segments.indexes.distrust());
  manager.transact(() => undefined);
}

function consumerOf({ state, layout }: StoreManager, name: string): ConsumerState {
  const consumer = state.consumers.find((each) => each.name === name);
  if (!consumer) throw unknownConsumer(name, layout.name);
  return consumer;
}

/** Moves a consumer past a batch. What has changed since the batch was read has a later sequence, and stays. */
function acknowledge(
  tx: WriteTransaction,
  { name, phase, hiddenThrough = 0 }: ConsumerState,
  progress: Progress,
): void {
  const { part } = progress;
  if ('hiddenThrough' in progress && (progress.hiddenThrough ?? 0) > hiddenThrough)
    tx.updateConsumer(name, { hiddenThrough: progress.hiddenThrough });
  if (part === 'announcement') tx.updateConsumer(name, { announced: progress.of });
  else if (part === 'changes' || part === 'removals') dequeue(tx.index, part, name, progress.through);
  else if (part === 'reset' && phase === 'new') tx.updateConsumer(name, { phase: 'listing' });
  else if (part === 'listing' && phase === 'listing') tx.updateConsumer(name, { after: progress.after });
  else if (part === 'listed' && phase === 'listing') tx.updateConsumer(name, { phase: 'following' });
  if (part === 'listed' || part === 'removals') tx.recordAcknowledged(name);
}

function evictIds(store: Store, ids: string[]): number {
  store.flush();
  return evict(store, findUnits(store.index, JSON.stringify(ids)));
}

function evict(store: Store, rows: readonly UnitRow[]): number {
  if (rows.length === 0) return 0;
  store.transact((tx) => {
    tx.remove(rows);
    tx.announce(rows.map(({ id, version }) => ({ id, version, reason: 'evicted' })));
    for (const { id } of rows) deleteBarrier(tx.index, id);
    tx.raiseBarriers(
      rows.map((row) => ({
        id: row.id,
        version: row.version,
        why: 'evicted',
        crc: foldHead(row, row.checksum) >>> 0,
      })),
    );
  });
  return rows.length;
}

/** Shows every row to `visit`, a step's worth at a time. */
async function walk(manager: StoreManager, visit: (store: Store, rows: UnitRow[]) => void): Promise<void> {
  let after = '';
  await manager.repeat((store) => {
    let bytes = 0;
    const rows = unitsAfter(store.index, after, unitsPerBatch).filter(
      (row) => (bytes += row.bytes) - row.bytes < bytesPerStep,
    );
    visit(store, rows);
    after = rows.at(-1)?.id ?? '';
    return rows.length > 0;
  });
}

/** Shows `visit` each Unit's `data`. It is missing without damage if a removal has erased it ahead of its row. */
function readData(
  { segments, state, deps }: Store,
  rows: readonly UnitRow[],
  visit?: (row: UnitRow, json: string) => void,
): void {
  segments.readEach(rows, (row, data) => {
    if (data && isIntact(row, data)) return visit?.(row, data.toString());
    const isDue =
      Math.min(row.expiresAt ?? Infinity, row.receivedAt + cleanAfterMs(state)) <= deps.clock.now();
    const mayBeErased = row.segment === 0 || isDue || state.purge !== undefined || deps.signal.blocked > 0;
    if (!mayBeErased) throw damaged(segments.path(row.segment));
  });
}

async function evictMatching(manager: StoreManager, where: string): Promise<number> {
  const filter = parseFilter(where);
  if (filter.readsData && manager.state.setup?.content === false)
    throw new EbblineError('invalid_filter', 'This subscription keeps no data for the filter to look at');
  let evicted = 0;
  // A commit costs more than a step's reading, so matches wait for one. Those that change meanwhile stay.
  const checksums = new Map<string, number>();
  let bytes = 0;
  const consider = (row: UnitRow, json = ''): void => {
    if (!filter.matchesJson(headOf(row), json)) return;
    checksums.set(row.id, row.checksum);
    bytes += row.bytes;
  };
  await walk(manager, (store, rows) => {
    if (filter.readsData) readData(store, rows, consider);
    else for (const row of rows) consider(row);
    if (rows.length > 0 && checksums.size < idsPerRequest && bytes < bytesPerEviction) return;
    const held = findUnits(store.index, JSON.stringify([...checksums.keys()]));
    evicted += evict(
      store,
      held.filter(({ id, checksum }) => checksums.get(id) === checksum),
    );
    checksums.clear();
    bytes = 0;
  });
  return evicted;
}

/** Checks one Unit, or everything. The manager deals with any damage that this runs into. */
async function findsDamage(manager: StoreManager, id: string | undefined): Promise<boolean> {
  try {
    // Pages in memory would hide what is on the disk.
    manager.use(({ index }) => index.connection.pragma('shrink_memory'));
    if (id !== undefined)
      manager.use((store) => readData(store, findUnits(store.index, JSON.stringify([id]))));
    else {
      await walk(manager, readData);
      manager.use(({ index }) => {
        if (index.quickCheck() !== 'ok') throw damaged(manager.layout.index);
      });
    }
    return false;
  } catch (error) {
    if (hasCode(error, 'storage_damaged')) return true;
    throw error;
  }
}
