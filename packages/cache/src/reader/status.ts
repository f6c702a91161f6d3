/** What a cache says of itself. None of it is `data`, so it can be read whatever the standing. */
import { formatDuration, hasCode, isoTime, parseDuration } from '@ebbline/protocol';
import { summarizeSetAside } from '../storage/barriers.js';
import { unlessMissing } from '../storage/layout.js';
import { logHolders } from '../storage/log-holders.js';
import { debtsOf, owedSince, queueLength } from '../storage/queues.js';
import { blocks, Signal, type Failure, type Faults } from '../storage/signal.js';
import {
  deadlineOf,
  maxFeedAgeOf,
  noSource,
  type CacheState,
  type ConsumerState,
  type Debt,
  type Policy,
} from '../storage/state.js';
import { attachmentStatus } from './attachments.js';
import type { CacheFailure, CacheInfo, CacheStanding, CacheStatus, ConsumerStatus } from './types.js';
import type { View } from './view.js';

const setAsideExamples = 20;
// A reader that is merely busy lets go of the log within this.
const pinnedAfterMs = 5000;
const blockNames = {
  removal: blocks.notifications | blocks.content | blocks.sweep,
  revocation: blocks.revocation,
  damage: blocks.damage,
  ledger: blocks.ledger,
};

const iso = (time: number | undefined): string | undefined =>
  time === undefined ? undefined : isoTime(time);

const dated = (failure?: Failure): CacheFailure | undefined =>
  failure && { ...failure, since: isoTime(failure.since) };

export function statusOf(view: View): CacheStatus {
  let status;
  try {
    status = view.guarded(() => readStatus(view));
  } catch (error) {
    if (!hasCode(error, 'storage_damaged')) throw error;
    status = { ...emptyStatus(view, 'blocked'), blockedBy: ['damage' as const] };
  }
  return view.guarded(() => withFaults(view, status));
}

function emptyStatus({ layout: { name } }: View, standing: CacheStanding): CacheStatus {
  const lists = {
    setAside: { count: 0, examples: [] },
    consumers: [],
    droppedConsumers: [],
    blockedBy: [],
    retired: [],
    notes: {},
  };
  return { name, standing, units: 0, readAt: {}, listingOpen: true, position: 0, ...lists };
}

function readStatus(view: View): CacheStatus {
  const empty = emptyStatus(view, view.standing());
  const { state, index } = view;
  if (!state) return empty;
  const { units, listingOpen, position, readAt, suspect } = state;
  const step = state.clock?.step;
  return {
    ...empty,
    units,
    readAt: { notifications: iso(readAt.notifications), content: iso(readAt.content) },
    deadline: iso(deadlineOf(state)),
    attachments: attachmentStatus(view),
    listingOpen,
    position,
    terms: state.maxFeedAgeMs === undefined ? undefined : state.tip.state.terms?.standing,
    setAside: summarizeSetAside(index, setAsideExamples),
    consumers: state.consumers.map((consumer) => consumerStatus(view, state, consumer)),
    droppedConsumers: droppedConsumers(view, state).map(({ name, since }) => ({
      name,
      since: isoTime(since),
    })),
    maxFeedAgeMs: maxFeedAgeOf(state),
    changedAt: iso(state.changedAt),
    suspect: suspect && { ...suspect, since: isoTime(suspect.since), appliesAt: isoTime(suspect.appliesAt) },
    retired: state.retired.map(({ source, collection, units, retiredAt, eraseAt }) => {
      return { source, collection, units, retiredAt: isoTime(retiredAt), eraseAt: isoTime(eraseAt) };
    }),
    clockStep: step && { ms: Math.round(step.ms), since: isoTime(step.since) },
    notes: structuredClone(state.notes),
  };
}

/** A subscription that is gone keeps its consumers' queues, but the configuration no longer names them either. */
function droppedConsumers({ index }: View, state: CacheState): Debt[] {
  const { setup, consumers, droppedConsumers: dropped = [] } = state;
  return setup?.source === noSource ? [...dropped, ...debtsOf(index, consumers, setup.sinks)] : dropped;
}

function consumerStatus({ index, now }: View, state: CacheState, consumer: ConsumerState): ConsumerStatus {
  const { name, phase } = consumer;
  const pendingRemovals = queueLength(index, 'removals', name);
  const since = owedSince(index, consumer);
  return {
    name,
    pending: pendingRemovals + queueLength(index, 'changes', name),
    pendingRemovals,
    listing: phase !== 'following',
    oldestRemovalAt: iso(since),
    overdue: since !== undefined && now() > since + maxFeedAgeOf(state),
  };
}

/** Adds what the signal file says, which the writer can set even when it can commit nothing. */
function withFaults({ layout, now }: View, status: CacheStatus): CacheStatus {
  const signal = unlessMissing(() => Signal.read(layout.signal));
  let faults: Faults;
  try {
    if (!signal?.load()) return status;
    faults = signal.faults();
  } finally {
    signal?.close();
  }
  const { write, maintenance, logPinnedAt = Infinity, notes = {} } = faults;
  const blockedBy = (Object.keys(blockNames) as CacheStatus['blockedBy']).filter(
    (name) => signal.blocked & blockNames[name] || status.blockedBy.includes(name),
  );
  const isPinned = now() - logPinnedAt >= pinnedAfterMs;
  return {
    ...status,
    blockedBy,
    writeFailure: dated(write),
    maintenanceFailure: dated(maintenance),
    pinnedLog: isPinned ? { ...logHolders(layout.index), since: isoTime(logPinnedAt) } : undefined,
    notes: Object.fromEntries(
      Object.entries({ ...status.notes, ...notes }).filter(([, value]) => (value ?? null) !== null),
    ),
  };
}

export function infoOf(view: View): CacheInfo {
  view.standing();
  if (!view.state) view.check();
  const { source, collection, filter, content = true } = view.state?.setup ?? {};
  const policy = view.index.document<Policy>('policy');
  return {
    source,
    namespace: policy?.collection?.terms.namespace,
    collection,
    filter,
    content,
    license: policy && (policy.collection?.terms.license ?? ownLicense(policy)),
    rules: policy?.collection?.rules,
    autoCleanMs: Number.isFinite(view.cleanAfterMs) ? view.cleanAfterMs : undefined,
  };
}

function ownLicense({
  licenseText,
  terms: { maxFeedAgeMs, maxUnitAgeMs, digest },
}: Policy): CacheInfo['license'] {
  // A rounded duration would misstate the terms.
  const exact = (ms: number): string =>
    parseDuration(formatDuration(ms)) === ms ? formatDuration(ms) : `${ms}ms`;
  const maxUnitAge = maxUnitAgeMs === undefined ? undefined : exact(maxUnitAgeMs);
  return { text: licenseText, maxFeedAge: exact(maxFeedAgeMs), maxUnitAge, digest };
}
