/** When the agent polls, retries, reloads and lists again. These functions only read. */
import { backoffMs, longestFeedAge, parseDuration } from '@ebbline/protocol';
import { listingNote, standingSuspicion } from './listing.js';
import type { Relist, Timing } from './machine.js';
import type { Facts } from './metadata.js';
import type { FeedName, SyncContext } from './subscription.js';

// Under the 30 s after which many proxies close a quiet request.
const longestWaitMs = 25_000;
const firstRetryMs = 250;
const soonestRepeatMs = 1000;
const latestFirstRepeatMs = 60_000;
const quick = { longestRetryMs: 10_000, longestPauseMs: 60_000, patienceMs: 10_000, keepsPauses: false };
const polite = {
  longestRetryMs: 900_000,
  longestPauseMs: 86_400_000,
  patienceMs: 300_000,
  keepsPauses: true,
};
// The content feed repeats the notification feed's removals. After a batch of nothing else it rests, and twice as long
// after each further one, so that a run of withdrawals does not wait for each to be stored twice.
const restAfterRemovalsMs = (batches: number): number => batches && Math.min(25 * 2 ** (batches - 1), 400);

/** The least time from a request that brought nothing new to the next. */
export const idleGapMs = 250;

/** The share of `maxFeedAge` after which the agent warns. A healthy one lists or polls before that. */
export const warningShare = 2 / 3;

/** The License's `maxFeedAge`, as far as it is known. */
export function maxFeedAgeMs({ writer }: SyncContext): number {
  return writer.policy?.terms.maxFeedAgeMs ?? parseDuration(longestFeedAge);
}

/** How long a live request may wait. Freshness dates from when it was sent, so two waits must fit the License. */
export function liveWaitMs(context: SyncContext): number {
  const { source, requestTimeoutMs } = context.config;
  if (!source.capabilities?.longPolls) return 0;
  return Math.floor(Math.min(longestWaitMs, requestTimeoutMs, maxFeedAgeMs(context) / 5));
}

/** The least time between polls of the content feed, by the configuration or the Rules. */
export function pollIntervalMs({ config, writer }: SyncContext): number {
  return (
    config.ownTerms?.pollIntervalMs ?? parseDuration(writer.policy?.collection?.rules.minPollInterval ?? '0s')
  );
}

/** The pause after the content feed has been read to its end, the last `removalBatches` times for removals alone. */
export function contentRestMs(context: SyncContext, facts: Facts, removalBatches: number): number {
  const untilRelistMs = (nextRelist(context, facts)?.dueAt ?? Infinity) - context.clock.now();
  const untilSweepMs = (standingSuspicion(context)?.appliesAt ?? Infinity) - context.writer.confirmedNow();
  const restMs = Math.max(pollIntervalMs(context), restAfterRemovalsMs(removalBatches));
  return Math.min(restMs, Math.max(Math.min(untilRelistMs, untilSweepMs), idleGapMs));
}

/** How a feed retries. */
export function timingOf(context: SyncContext, feed: FeedName): Timing {
  const { longestRetryMs, patienceMs, keepsPauses, longestPauseMs } = context.config.source.capabilities
    ?.quickRetries
    ? quick
    : polite;
  const longestMs = Math.min(longestRetryMs, maxFeedAgeMs(context) / 4);
  return {
    now: context.clock.monotonic(),
    backoffMs: (failures) => backoffMs(failures, firstRetryMs, longestMs),
    // A withdrawal may be waiting there, and a proxy's `Retry-After` knows nothing of the License.
    longestPauseMs: feed === 'notifications' ? longestMs : longestPauseMs,
    patienceMs,
    keepsPauses,
  };
}

/** The age at which a Unit is reloaded: half of `maxUnitAge`. Absent where Units are left to be dropped. */
export function refreshAgeMs({ config, writer }: SyncContext): number | undefined {
  const { maxUnitAgeMs = Infinity, standing } = writer.policy?.terms ?? {};
  const mayReload =
    standing === 'exempt' || (standing === 'accepted' && writer.policy?.collection?.rules.directReads);
  // A shorter auto-clean says that the consumer wants them gone by then.
  const isWanted = config.content && maxUnitAgeMs < (config.autoCleanMs ?? Infinity);
  return mayReload && isWanted ? maxUnitAgeMs / 2 : undefined;
}

/** The next listing that the agent will begin although no cursor was refused, and the time from which it is due. */
export function nextRelist(context: SyncContext, facts: Facts): (Relist & { dueAt: number }) | undefined {
  const { clock, config, writer } = context;
  const { removalsKeptMs, wholeListings, reconcileEveryMs, listsIds } = facts;
  const { listing, listingOpen, listingReadAt, reconciling, notes, readAt, suspect } = writer.state;
  const note = listingNote(context);
  if (!note) return undefined;
  const { beganAt, loadedAt = beganAt, suspectedAt } = note;
  const candidates: (Relist & { dueAt: number })[] = [];
  const consider = (reason: string, since: number, afterMs = Infinity, idsOnly?: boolean): void => {
    // A start in the future means that the clock has stepped back, and then no age can be trusted.
    if (afterMs < Infinity)
      candidates.push({ reason, idsOnly, dueAt: since > clock.now() ? -Infinity : since + afterMs });
  };
  const coveredAt =
    listingOpen && !reconciling
      ? (listingReadAt.content ?? beganAt)
      : Math.max(readAt.content ?? loadedAt, listingReadAt.content ?? 0);
  // The margin allows for the publisher's clock, and for the time that a request takes.
  if (removalsKeptMs > 0) consider('removals_lapsed', coveredAt, removalsKeptMs * 0.9);
  if (suspect && suspectedAt !== undefined)
    consider('suspect', suspectedAt, repeatPauseMs(context, suspectedAt - suspect.since), reconciling);
  if (!listingOpen) {
    if (!config.source.capabilities?.lookUps) consider('refresh', loadedAt, refreshAgeMs(context));
    // Not before the Rules allow a poll, since the notification feed counts as unread until the listing ends.
    if (notes.agedOut === listing) consider('aged_out', coveredAt, pollIntervalMs(context));
  }
  // Such a feed may not bring a removal again that the disk had no room for.
  if (removalsKeptMs === 0 && !wholeListings && (!listingOpen || reconciling) && writer.awaitsRemovals)
    consider('removal_unrecorded', 0, 0, listsIds);
  if (!listingOpen && !wholeListings) {
    consider('reconcile', beganAt, reconcileEveryMs, listsIds);
    if (removalsKeptMs === 0) consider('removals_unreported', beganAt, maxFeedAgeMs(context) / 2, listsIds);
  }
  // A listing with `data` that is due serves for one of ids too.
  const isDue = ({ idsOnly, dueAt }: Relist & { dueAt: number }): boolean => !idsOnly && dueAt <= clock.now();
  return candidates.find(isDue) ?? candidates.sort((a, b) => a.dueAt - b.dueAt)[0];
}

/** The pause before a suspect listing is repeated is as long as the suspicion has lasted, so it doubles. */
function repeatPauseMs(context: SyncContext, suspectForMs: number): number {
  const firstMs = Math.min(Math.max(pollIntervalMs(context), soonestRepeatMs), latestFirstRepeatMs);
  return Math.min(Math.max(firstMs, suspectForMs), maxFeedAgeMs(context) / 8);
}
