/** What one operation does to one row. Pure: the caller supplies the clock and the next version. */
import type { ErrorCode, LiveState, WriteOp } from '@ebbline/protocol';
import type { Times } from '../storage/clock.js';
import { asOf, isLive, removalTime } from '../storage/rows.js';
import type { Head, LiveHead, PriorRemovals, Row, TombstoneHead } from '../storage/rows.js';

/** An operation that has been checked, with its `data` as text and its deadline as a number. */
export interface Operation {
  op: WriteOp['op'];
  id: string;
  data?: string;
  bytes?: number;
  expiresAt?: number | null;
  state?: LiveState;
  ifVersion?: number;
  ifChanged?: boolean;
  renew?: boolean;
  republish?: boolean;
  republishImported?: boolean;
  imported?: boolean;
  successor?: string;
  reason?: string;
  /** Makes a patch's new `data` from the stored text, which is absent if it was too much to load. */
  patch?: (head: LiveHead, json: string | undefined, at: WriteContext) => string | Refusal;
}

export interface WriteContext extends Times {
  /** The version that a change gets. */
  version: number;
  defaultLifetimeMs: number | undefined;
  /** The bytes that the request's patches have rewritten so far. */
  patched: { bytes: number };
}

/** Why an operation is not applied. Not an Error: a busy Unit has thousands of these a second. */
export interface Refusal {
  code: ErrorCode;
  message: string;
  hint?: string;
}

/** A head of `undefined` is an id that does not exist. */
export type OperationResult =
  | { outcome: 'created' | 'changed'; row: Row }
  | { outcome: 'unchanged'; head: Head | undefined }
  | { outcome: 'failed'; refusal: Refusal };

export function applyOperation(
  operation: Operation,
  row: Row | undefined,
  at: WriteContext,
): OperationResult {
  const current = row && asOf(row.head, at.now);
  const live = current && isLive(current) ? current : undefined;
  const refusal = refuse(operation, current, live);
  if (refusal) return { outcome: 'failed', refusal };

  if (operation.patch && live) {
    const data = operation.patch(live, row?.data, at);
    if (typeof data !== 'string') return { outcome: 'failed', refusal: data };
    operation = { ...operation, data, bytes: Buffer.byteLength(data) };
  }
  const next = nextHead(operation, row, current, live, at);
  if (!next) return { outcome: 'unchanged', head: current };
  const isCreated = isLive(asOf(next, at.now)) ? !live : !current;
  return {
    outcome: isCreated ? 'created' : 'changed',
    row: successorRow(row, current, next, isLive(next) ? (operation.data ?? row?.data) : undefined),
  };
}

/** Stores that a row's deadline has come. */
export function expire(row: Row, now: number, version: number): Row {
  return successorRow(row, row.head, { ...asOf(row.head, now), version }, undefined);
}

/** A withdrawal and a republication are remembered for ever, since caches remember them. */
export function outlivesPruning({ head, priorRemovals }: Row): boolean {
  const wasWithdrawn = priorRemovals?.some(({ reason }) => reason === 'withdrawn') ?? false;
  return head.state === 'withdrawn' || head.republishedAt !== undefined || wasWithdrawn;
}

function refuse(
  operation: Operation,
  current: Head | undefined,
  live: LiveHead | undefined,
): Refusal | undefined {
  const { op, id, ifVersion } = operation;
  if (current?.state === 'withdrawn') {
    const revives =
      op === 'republish' || operation.republish || (operation.republishImported && current.imported);
    const mayProceed = revives || op === 'withdraw' || op === 'delete';
    if (mayProceed && ifVersion === undefined) return undefined;
    return {
      code: 'withdrawn',
      message: `${unit(id)} has been withdrawn`,
      hint: 'Only republish revives it.',
    };
  }
  if (ifVersion !== undefined && live?.version !== ifVersion) {
    const found = live ? `is at version ${live.version}` : 'does not exist';
    return {
      code: 'version_conflict',
      message: `${unit(id)} ${found}; the write was for version ${ifVersion}`,
    };
  }
  if (op === 'create' && live) {
    return {
      code: 'already_exists',
      message: `${unit(id)} already exists`,
      hint: 'Use put or update to change it.',
    };
  }
  if ((op === 'deprecate' || op === 'patch') && !live)
    return { code: 'not_found', message: `${unit(id)} does not exist` };
  return undefined;
}

const unit = (id: string): string => `Unit ${JSON.stringify(id)}`;

/** `undefined` if nothing changes. */
function nextHead(
  operation: Operation,
  row: Row | undefined,
  current: Head | undefined,
  live: LiveHead | undefined,
  at: WriteContext,
): Head | undefined {
  const { now, version } = at;
  const tombstone = (state: 'withdrawn' | 'deleted'): TombstoneHead => ({
    id: operation.id,
    version,
    state,
    createdAt: current?.createdAt ?? now,
    // Caches compare these times, so they must be in order even if the clock is not.
    updatedAt: Math.max(now, current?.republishedAt ?? 0),
    republishedAt: current?.republishedAt,
    note: operation.reason,
    imported: operation.imported || undefined,
  });
  switch (operation.op) {
    case 'withdraw':
      // A withdrawal by hand replaces a file's, so that no later file revives the Unit.
      if (current?.state === 'withdrawn' && (!current.imported || operation.imported)) return undefined;
      return tombstone('withdrawn');
    case 'delete':
      // A Unit that only an unconfirmed clock hides would otherwise come back with the clock.
      return row && isLive(asOf(row.head, at.confirmedNow)) ? tombstone('deleted') : undefined;
    case 'deprecate': {
      const successor = operation.successor ?? live?.successor;
      if (!live || (live.state === 'deprecated' && live.successor === successor)) return undefined;
      return { ...live, version, state: 'deprecated', updatedAt: now, successor };
    }
    default: {
      const written = writtenHead(operation, current, live, at);
      // A deadline that only an unconfirmed clock has passed hides the Unit, but keeps its `data`.
      const next = asOf(written, at.confirmedNow);
      if (!operation.ifChanged || !row) return next;
      const stored = asOf(row.head, at.confirmedNow);
      if (!isLive(next)) return stored.state === 'expired' ? undefined : next;
      const isSame =
        stored.state === next.state && stored.expiresAt === next.expiresAt && row.data === operation.data;
      return isSame ? undefined : next;
    }
  }
}

function writtenHead(
  operation: Operation,
  current: Head | undefined,
  live: LiveHead | undefined,
  at: WriteContext,
): LiveHead {
  const state = operation.state ?? live?.state ?? 'published';
  const isRepublished = operation.op === 'republish' || current?.state === 'withdrawn';
  const after = current?.state === 'withdrawn' ? current.updatedAt : current?.republishedAt;
  return {
    id: operation.id,
    version: at.version,
    state,
    createdAt: live?.createdAt ?? at.now,
    updatedAt: at.now,
    expiresAt: deadline(operation, live, at),
    republishedAt: isRepublished ? Math.max(at.now, (after ?? 0) + 1) : current?.republishedAt,
    successor: state === 'deprecated' ? live?.successor : undefined,
    bytes: operation.bytes as number,
  };
}

function deadline(operation: Operation, live: LiveHead | undefined, at: WriteContext): number | undefined {
  if (operation.expiresAt !== undefined) return operation.expiresAt ?? undefined;
  const lifetime = at.defaultLifetimeMs;
  if (lifetime === undefined) return live?.expiresAt;
  if (!live) return at.latestNow + lifetime;
  // Renewing on every import would send every Unit through the feed every time.
  const isDue = operation.renew && live.expiresAt !== undefined && live.expiresAt <= at.now + lifetime * 0.9;
  return isDue ? at.latestNow + lifetime : live.expiresAt;
}

function successorRow(
  row: Row | undefined,
  current: Head | undefined,
  head: Head,
  data: string | undefined,
): Row {
  return {
    head,
    firstVersion: row?.firstVersion ?? head.version,
    noticeVersion: changesLifeCycle(current, head) ? head.version : (row?.noticeVersion ?? null),
    priorRemovals: current && !isLive(current) ? remember(current, row?.priorRemovals) : row?.priorRemovals,
    hasExpired: row?.hasExpired || current?.state === 'expired',
    data,
  };
}

/** A nearer deadline counts, since a cache must not wait for the content feed to learn of it. */
function changesLifeCycle(current: Head | undefined, next: Head): boolean {
  if (!isLive(next)) return true;
  if (!current) return next.republishedAt !== undefined;
  if (!isLive(current) || current.state !== next.state || current.successor !== next.successor) return true;
  return (
    current.republishedAt !== next.republishedAt ||
    (next.expiresAt ?? Infinity) < (current.expiresAt ?? Infinity)
  );
}

/** Keeps the last withdrawal, and the last deletion or expiry. */
function remember(ended: TombstoneHead, earlier: PriorRemovals = []): PriorRemovals {
  const others = earlier.filter(({ reason }) => (reason === 'withdrawn') !== (ended.state === 'withdrawn'));
  return [...others, { reason: ended.state, version: ended.version, at: removalTime(ended) }];
}
