/** Decides which of a delivery's Units come in. It runs after the delivery's removals. */
import { crc32 } from 'node:zlib';
import { forEachEntry, isExpired, unpackChange, unpackHead, type UnitColumns } from '@ebbline/protocol';
import { deleteBarrier, findBarriers, type StoredBarrier } from '../storage/barriers.js';
import { isWithdrawn } from '../storage/ledger-file.js';
import { appendListed } from '../storage/listed.js';
import { cleanAfterMs, withdrawalKeyOf } from '../storage/state.js';
import {
  findUnits,
  foldHead,
  headOf,
  setListing,
  toStoredHead,
  type Head,
  type StoredHead,
  type UnitRow,
} from '../storage/units.js';
import { Arrivals } from './arrivals.js';
import { barrierBelow } from './removals.js';
import type { Store } from './store.js';
import type { WriteTransaction } from './transaction.js';
import type { Delivery, IncomingChange } from './types.js';

interface Candidate {
  /** Absent if the delivery only lists the id. */
  head?: Head;
  /** Where its line starts in the payload. */
  start: number;
  /** The length of that line, or 0 if it has none. */
  bytes: number;
}

interface Candidates {
  /** A packed Unit is known by its row, and stays packed unless there is more to decide about it. */
  byId: Map<string, Candidate | number>;
  /** Where the line of each packed Unit starts. */
  starts: number[];
  /** How many changes named an id that an earlier one had. */
  repeats: number;
}

export interface Admission {
  arrivals: Arrivals;
  barred: number;
  unchanged: number;
  /** How many the open listing has named before. */
  repeats: number;
}

/** The newest version of each live Unit in the delivery. */
function candidatesOf({ changes, packed }: Delivery, keepsData: boolean): Candidates {
  const byId: Candidates['byId'] = new Map();
  const starts: number[] = [];
  let [start, repeats] = [0, 0];
  const considerChange = (change: IncomingChange): void => {
    const { id, bytes } = change;
    const rival = byId.get(id);
    const rivalVersion = typeof rival === 'number' ? packed?.version[rival] : rival?.head?.version;
    if (rival !== undefined) repeats++;
    if (change.type === 'listed' || (change.type === 'notice' && keepsData)) {
      if (rival === undefined) byId.set(id, { start, bytes: 0 });
    } else if (change.type === 'unit' || change.type === 'notice') {
      // A notice does not say when the Unit was created.
      const head = change.type === 'unit' ? change : { ...change, createdAt: change.updatedAt };
      if ((rivalVersion ?? 0) <= change.version) byId.set(id, { head, start, bytes: bytes ?? 0 });
    } else if (bytes !== undefined && (rivalVersion ?? Infinity) <= change.version) {
      // An unwanted version of an id that is not held raises no barrier.
      byId.delete(id);
    }
    if (bytes !== undefined) start += bytes + 1;
  };
  forEachEntry(changes, packed, considerChange, (row, columns) => {
    const id = columns.id[row] as string;
    starts.push(start);
    if (byId.has(id)) return considerChange(unpackChange(row, columns));
    byId.set(id, row);
    start += (columns.bytes[row] as number) + 1;
  });
  return { byId, starts, repeats };
}

export function admit(tx: WriteTransaction, store: Store, delivery: Delivery): Admission {
  const { index, state, confirmedNow } = tx;
  const { unversioned, payload = Buffer.alloc(0) } = delivery;
  const packed = delivery.packed as UnitColumns;
  // These getters are slow enough to show, if called for each Unit.
  const { buffer, byteOffset } = payload;
  const crcOf = (start: number, bytes: number): number =>
    bytes > 0 ? crc32(new Uint8Array(buffer, byteOffset + start, bytes)) : 0;
  const keepsData = state.setup?.content !== false;
  const { byId, starts, repeats } = candidatesOf(delivery, keepsData);
  const arrivals = new Arrivals(keepsData ? delivery.payload : undefined);
  const result: Admission = { arrivals, barred: 0, unchanged: 0, repeats };
  if (byId.size === 0) return result;

  const ids = [...byId.keys()];
  const idsJson = JSON.stringify(ids);
  const held = new Map(findUnits(index, idsJson).map((row) => [row.id, row]));
  const sameLines = unversioned ? compareLines(store, byId, held, payload) : undefined;
  const barriers = findBarriers(index, idsJson);
  const withdrawals = store.journal.withdrawnAt(withdrawalKeyOf(state), ids, idsJson);
  for (const [, id, at] of tx.withdrawals) withdrawals.set(id, Math.max(at, withdrawals.get(id) ?? at));
  // Where Units are dropped by age, one that comes again is renewed, and the consumers hear of its new age.
  const renews = cleanAfterMs(state) < Infinity;
  const stillListed: UnitRow[] = [];
  const changed: string[] = [];
  let hasNew = false;

  for (const id of ids) {
    let candidate = byId.get(id) as Candidate | number;
    const row = held.get(id);
    const barrier = barriers.get(id);
    const withdrawnAt = withdrawals.get(id);
    if (typeof candidate === 'number') {
      const start = starts[candidate] as number;
      const bytes = packed.bytes[candidate] as number;
      const head = storedHeadAt(packed, candidate);
      // Only a deadline can keep out a Unit from a feed if the cache knows nothing of its id.
      const isUnknown = !row && !barrier && withdrawnAt === undefined;
      if (isUnknown && delivery.feed !== 'refresh' && !isExpired(head, confirmedNow)) {
        arrivals.add(head, start, bytes, foldHead(head, crcOf(start, bytes)));
        changed.push(id);
        hasNew = true;
        continue;
      }
      candidate = { head: unpackHead(candidate, packed), start, bytes };
    }
    const { head: given, start, bytes } = candidate;
    if (row?.listing === state.listing) result.repeats++;
    if (!given) {
      if (barrier && barrier.why !== 'removed') tx.raiseBarriers([barrier]);
      if (row) stillListed.push(row);
      continue;
    }
    const crc = crcOf(start, bytes);
    const earlier = unversioned && row ? headOf(row) : undefined;
    // Without content, the checksum is all that is kept of a line.
    const isSame =
      !!row &&
      !!earlier &&
      earlier.expiresAt === given.expiresAt &&
      earlier.state === given.state &&
      (sameLines?.has(id) || (row.segment === 0 && bytes > 0)) &&
      foldHead(row, row.checksum) === (crc | 0);
    let head = given;
    if (isSame)
      head = earlier.modified === given.modified ? earlier : { ...earlier, modified: given.modified };
    else if (unversioned && (earlier || withdrawnAt !== undefined))
      head = nextLife(given, earlier, withdrawnAt);
    const isLate = row
      ? row.listing === state.listing && head.version < row.version
      : delivery.feed === 'refresh';
    if (
      isLate ||
      isWithdrawn(head, withdrawnAt) ||
      (barrier && isBarred(tx, barrier, given, unversioned ? crc : undefined))
    ) {
      result.barred++;
    } else if (isExpired(head, confirmedNow)) {
      expireOnArrival(tx, head, row);
    } else if (isSame && !renews && earlier.modified === given.modified) {
      result.unchanged++;
      stillListed.push(row);
    } else {
      const stored = toStoredHead(head);
      const checksum = foldHead(stored, crc);
      const isNew = !isSame && (row?.checksum !== checksum || row.version !== head.version);
      if (barrier && barrier.why !== 'removed') deleteBarrier(index, id);
      hasNew ||= isNew;
      if (isNew || renews) changed.push(id);
      arrivals.add(stored, start, bytes, checksum);
      if (row) arrivals.replaced.push(row);
    }
  }
  if (hasNew) tx.markChanged();
  tx.announceChanges(changed);
  spareFromSweep(tx, stillListed, unversioned);
  return result;
}

function storedHeadAt(packed: UnitColumns, row: number): StoredHead {
  return {
    id: packed.id[row] as string,
    version: packed.version[row] as number,
    createdAt: packed.createdAt[row] as number,
    updatedAt: packed.updatedAt[row] as number,
    expiresAt: packed.expiresAt?.[row] ?? null,
    extra: null,
  };
}

/** The ids whose held row has the very line that its candidate has. Equal checksums do not prove it. */
function compareLines(
  { segments }: Store,
  byId: Candidates['byId'],
  held: ReadonlyMap<string, UnitRow>,
  payload: Buffer,
): Set<string> {
  const asLong = [...held.values()].filter(({ id, bytes }) => {
    const candidate = byId.get(id);
    return typeof candidate === 'object' && candidate.bytes > 0 && candidate.bytes === bytes;
  });
  const same = new Set<string>();
  segments.readEach(asLong, ({ id, bytes }, line) => {
    const { start } = byId.get(id) as Candidate;
    if (line?.compare(payload, start, start + bytes) === 0) same.add(id);
  });
  return same;
}

/** For a source without versions, where an update after a deletion republishes. */
function nextLife(given: Head, earlier: Head | undefined, withdrawnAt?: number): Head {
  const republishedAt =
    withdrawnAt === undefined
      ? undefined
      : Math.max(withdrawnAt + 1, earlier?.republishedAt ?? given.updatedAt);
  return { ...given, createdAt: earlier?.createdAt ?? given.createdAt, republishedAt };
}

/**
 * Whether a barrier keeps a Unit out. Only an eviction outlasts a listing, and only while the Unit is unchanged, which
 * for a source without versions `crc` tells.
 */
function isBarred(tx: WriteTransaction, barrier: StoredBarrier, { version }: Head, crc?: number): boolean {
  const isSame = crc === undefined ? barrier.version === version : crc !== 0 && barrier.crc === crc;
  if (barrier.why === 'evicted' && isSame) {
    tx.raiseBarriers([barrier]);
    return true;
  }
  return barrier.listing === tx.state.listing && version <= barrier.version;
}

/**
 * A versioned row must carry the listing's number, since that decides whether a lower version may replace it. So must
 * any row under a new schema, where it decides whether a refused version removes the row or leaves it to the sweep.
 */
function spareFromSweep(
  { index, state }: WriteTransaction,
  rows: readonly UnitRow[],
  unversioned?: boolean,
): void {
  const { listing, listingOpen, purge, tally } = state;
  if (!listingOpen) return;
  const spared = rows.filter((row) => row.listing < listing && row.listing >= (purge?.listing ?? 0));
  if (unversioned && state.setup?.content !== false && !tally.rescreening) appendListed(index, spared);
  else for (const { id } of spared) setListing(index, id, listing);
}

function expireOnArrival(
  tx: WriteTransaction,
  { id, version, expiresAt = 0 }: Head,
  row: UnitRow | undefined,
): void {
  if (row) {
    tx.remove([row]);
    tx.announce([{ id, version, reason: 'expired', at: expiresAt }]);
  }
  tx.raiseBarriers([barrierBelow({ id, version })]);
  tx.markExpiredThrough(expiresAt);
}
