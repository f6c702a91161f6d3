/** The one function that decides a subscription's health. Healthy means that nothing is owed. */
import type { CacheCollection, CacheInfo, CacheStatus } from '@ebbline/cache';
import { EbblineError, formatDuration, parseDuration } from '@ebbline/protocol';
import { exitCodeFor, exitCodes } from '@ebbline/runtime';
import type { SubscriptionConfig } from '../config/subscription.js';
import { sinkStatus } from '../sinks/status.js';
import { mayLackRemovals, unnamedRecords } from '../sync/problems.js';
import { warningShare } from '../sync/schedule.js';
import {
  attachmentProblems,
  cacheProblems,
  configProblems,
  consumerProblems,
  droppedConsumerProblems,
  recordProblems,
  reportProblem,
  syncProblems,
} from './problems.js';
import { states, type Health } from '../health-states.js';
import type { FeedAge, ReportedProblem, SubscriptionStatus } from './types.js';

// A feed may be read while the statuses of other subscriptions are gathered, and so after `now`.
const gatheringMs = 30_000;

/** Whether the clock has stepped back since a feed was read, so that nobody can tell how long ago that was. */
export const isReadInFuture = ({ ageMs = 0 }: FeedAge): boolean => ageMs < -gatheringMs;

/** What is known of a subscription that its cache cannot say. */
export interface Circumstances {
  readonly now: number;
  /** The daemon that last kept the cache is gone. */
  readonly isStopped: boolean;
  readonly problems: readonly ReportedProblem[];
}

/** Judges one cache, and gives what it said of itself too. It does not throw: a cache that cannot be read has a health too. */
export function assess(
  config: SubscriptionConfig,
  collection: CacheCollection,
  { now, isStopped, problems: met }: Circumstances,
): { status: SubscriptionStatus; cache?: CacheStatus } {
  let status: CacheStatus;
  let info: CacheInfo | undefined;
  try {
    status = collection.status();
    if (status.standing === 'current' || status.standing === 'overdue') info = collection.info();
  } catch (error) {
    return { status: unreadable(config.name, [reportProblem(error), ...met]) };
  }
  const { name, standing, units, readAt, deadline, changedAt, terms, notes } = status;
  const ageOf = (at?: string): FeedAge =>
    at === undefined ? {} : { readAt: at, ageMs: now - Date.parse(at) };
  const [notifications, content] = [ageOf(readAt.notifications), ageOf(readAt.content)];
  const failures = distinct([
    ...syncProblems(status, met),
    ...cacheProblems(status, collection),
    ...recordProblems(status),
    ...configProblems(config, info),
    ...consumerProblems(status),
    ...droppedConsumerProblems(status),
    ...attachmentProblems(status),
  ]);
  const quiet = quietSource(config, changedAt, now);
  const problems = [...failures, ...quiet];

  // The feed is refused a moment before the agent has fetched the new terms.
  const isRefused = failures.some(({ code }) => code === 'license_not_accepted');
  const termsWaiting = isRefused || terms === 'unaccepted' || terms === 'outdated';

  const judge = (): Health => {
    if (standing !== 'current') return standing;
    if (status.consumers.some(({ overdue }) => overdue)) return 'copy_overdue';
    if (termsWaiting) return 'unlicensed';
    if (isStopped) return 'stopped';
    if (failures.length > 0) return 'failing';
    // Listings are routine where the agent schedules them itself, and then the deadline rests on the last one.
    if (status.listingOpen && (!config.ownTerms || mayLackRemovals(notes))) return 'catching_up';
    const allowedMs = Date.parse(deadline as string) - Date.parse(readAt.notifications as string);
    const rationedMs = parseDuration(info?.rules?.minPollInterval ?? '0s');
    const isOld = (content.ageMs ?? Infinity) > allowedMs + rationedMs || isReadInFuture(content);
    if (isOld || quiet.length > 0) return 'stale';
    return (notifications.ageMs as number) > allowedMs * warningShare ? 'warning' : 'healthy';
  };
  const health = judge();
  const judged = {
    name,
    health,
    exitCode: states[health].exitCode ?? exitCodeOf(health === 'stopped' ? [] : problems),
    units,
    notifications,
    content,
    deadline,
    changedAt,
    listing: status.listingOpen,
    terms,
    termsWaiting,
    setAside: {
      count: status.setAside.count,
      units: status.setAside.examples,
      unnamed: unnamedRecords(status.notes),
    },
    attachments: status.attachments,
    consumers: status.consumers.map((consumer) => ({ ...consumer, ...sinkStatus(notes, consumer.name) })),
    problems,
  };
  return { status: judged, cache: status };
}

/** The exit code of something that is not healthy. */
export function exitCodeOf(problems: readonly ReportedProblem[]): number {
  return (
    worstExitCode(problems.map(({ code }) => exitCodeFor(new EbblineError(code, '')))) || exitCodes.failed
  );
}

function distinct(problems: readonly ReportedProblem[]): ReportedProblem[] {
  return problems.filter(
    ({ message }, index) => problems.findIndex((each) => each.message === message) === index,
  );
}

function quietSource(
  { maxUnchangedMs }: SubscriptionConfig,
  since: string | undefined,
  now: number,
): ReportedProblem[] {
  if (maxUnchangedMs === undefined || since === undefined || now - Date.parse(since) <= maxUnchangedMs)
    return [];
  const message = `The source has changed nothing for over ${formatDuration(maxUnchangedMs)}`;
  return [{ code: 'deadline_exceeded', message, hint: 'Ask its publisher, or raise maxUnchanged.', since }];
}

function unreadable(name: string, problems: readonly ReportedProblem[]): SubscriptionStatus {
  return {
    name,
    health: 'unreadable',
    exitCode: exitCodeOf(problems),
    units: 0,
    notifications: {},
    content: {},
    listing: false,
    termsWaiting: false,
    setAside: { count: 0, units: [] },
    consumers: [],
    problems: distinct(problems),
  };
}

const worstFirst: readonly number[] = [
  exitCodes.overdue,
  exitCodes.unlicensed,
  exitCodes.misconfigured,
  exitCodes.failed,
  exitCodes.unreachable,
];

/** The one exit code for several results. What needs a person outranks what may pass by itself. */
export function worstExitCode(codes: readonly number[]): number {
  return worstFirst.find((code) => codes.includes(code)) ?? exitCodes.healthy;
}
