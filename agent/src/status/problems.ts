/** Everything that a subscription owes, gathered from its cache's status. */
import type { CacheCollection, CacheInfo, CacheStatus } from '@ebbline/cache';
import { isoTime } from '@ebbline/protocol';
import type { SubscriptionConfig } from '../config/subscription.js';
import { explain } from '../errors.js';
import { sinkStatus } from '../sinks/status.js';
import { setupOf } from '../sync/policy.js';
import { standingProblems, unnamedRecords } from '../sync/problems.js';
import { counted } from '../wording.js';
import type { ReportedProblem } from './types.js';

// A small source may have a few bad records and fewer good ones.
const toleratedSetAside = 10;
const toleratedWaitingShare = 0.01;

/** An error as a status shows it, after the `context` in which it happened. */
export function reportProblem(error: unknown, context?: string): ReportedProblem {
  const { code, message, hint } = explain(error);
  return { code, message: context ? `${context}: ${message}` : message, hint };
}

/** The failures of the sync, with `met`, which the cache may not have stored. Feeds often fail alike, so each code stands once. */
export function syncProblems({ notes }: CacheStatus, met: readonly ReportedProblem[]): ReportedProblem[] {
  const stored = standingProblems(notes).map(({ code, message, hint, since }) => {
    return { code, message, hint, since: isoTime(since) };
  });
  return [...stored, ...met].filter(
    ({ code }, index, all) => all.findIndex((other) => other.code === code) === index,
  );
}

/** What the cache itself has left undone. */
export function cacheProblems(status: CacheStatus, collection: CacheCollection): ReportedProblem[] {
  const { standing, writeFailure, maintenanceFailure, pinnedLog, suspect, notes } = status;
  const problems: ReportedProblem[] = [];
  try {
    if (standing === 'blocked') collection.getMany([]);
  } catch (error) {
    problems.push(reportProblem(error));
  }
  if (writeFailure) problems.push(writeFailure);
  if (maintenanceFailure)
    problems.push({ ...maintenanceFailure, message: `Maintenance fails: ${maintenanceFailure.message}` });
  if (suspect && !standingProblems(notes).some(({ code }) => code === 'suspect_listing'))
    problems.push({ code: 'suspect_listing', message: 'The last listing is suspect', since: suspect.since });
  if (pinnedLog) {
    const holders = pinnedLog.pids.length > 0 ? `Process ${pinnedLog.pids.join(', ')}` : 'Another process';
    problems.push({
      code: 'locked',
      message: `${holders} holds a read open, so the index's log has grown to ${Math.round(pinnedLog.bytes / 2 ** 20)} MiB`,
      hint: 'Resume or end that process.',
      since: pinnedLog.since,
    });
  }
  return problems;
}

/** A bad record is no fault of the cache. When most are bad, the source's format or the configuration has changed. */
export function recordProblems({ units, setAside, notes }: CacheStatus): ReportedProblem[] {
  // Records without an id are counted again at each poll, so their number says little beside Units that are held.
  const count = setAside.count + (units === 0 ? (unnamedRecords(notes)?.count ?? 0) : 0);
  if (count <= (units === 0 ? 0 : Math.max(units, toleratedSetAside))) return [];
  const message = `${counted(count, 'record')} cannot be used, and the cache holds ${counted(units, 'Unit')}`;
  const hint =
    "Look at why they are set aside. The source's format may have changed, or schemaFile may be wrong.";
  return [{ code: 'invalid_data', message, hint }];
}

/** The configuration has changed, and the cache has not followed. */
export function configProblems(config: SubscriptionConfig, info: CacheInfo | undefined): ReportedProblem[] {
  const setup = setupOf(config);
  const keys = ['source', 'collection', 'filter'] as const;
  if (!info || keys.every((key) => info[key] === setup[key])) return [];
  const message = 'The cache follows another source or filter than the configuration names';
  return [{ code: 'invalid_config', message, hint: 'Reload the agent, or run `ebbline sync`.' }];
}

/** What the copies downstream have left undone. */
export function consumerProblems({ consumers, notes, units }: CacheStatus): ReportedProblem[] {
  return consumers.flatMap(({ name, overdue, oldestRemovalAt }) => {
    const { problem, filling, refused } = sinkStatus(notes, name);
    const problems: ReportedProblem[] = problem ? [problem] : [];
    if (overdue) {
      const hint =
        'It may still hold withdrawn data. Repair it, or erase its copy and take it out of the configuration.';
      problems.push({
        code: 'license_overdue',
        message: 'it is overdue with a removal',
        hint,
        since: oldestRemovalAt,
      });
    }
    if (refused && refused.count > Math.max(units / 2, toleratedSetAside)) {
      const message = `it refuses ${counted(refused.count)} of ${counted(units, 'Unit')}`;
      problems.push({
        code: 'invalid_data',
        message,
        hint: 'Look at why. A column or mapping may have the wrong type.',
      });
    }
    if (filling && !problem)
      problems.push({ code: 'not_ready', message: 'its copy is hidden until it is filled' });
    return problems.map((each) => ({ ...each, message: `Consumer "${name}": ${each.message}` }));
  });
}

/** Nobody will tell these of the removals that they owe. Catching up is no cure where the whole cache is to go. */
export function droppedConsumerProblems(
  { name: subscription, droppedConsumers }: CacheStatus,
  { canCatchUp = true } = {},
): ReportedProblem[] {
  const erase = canCatchUp ? 'Put it back until it has caught up. Or erase' : 'Erase';
  return droppedConsumers.map(({ name, since }) => ({
    code: 'not_applied',
    message: `Consumer "${name}" was taken out of the configuration, and owes a removal`,
    hint: `${erase} its copy, and run \`ebbline forget ${subscription}/${name}\`.`,
    since,
  }));
}

/** A few dead links are the publisher's affair. Downloads that keep failing while many Units wait are not. */
export function attachmentProblems({ attachments, units }: CacheStatus): ReportedProblem[] {
  if (!attachments?.stuckUnits || attachments.waitingUnits <= units * toleratedWaitingShare) return [];
  const {
    waitingUnits,
    problems: [example],
  } = attachments;
  const lacking = counted(waitingUnits, 'Unit lacks', 'Units lack');
  const message = `Downloads of attachments keep failing, and ${lacking} some: ${example?.problem}`;
  return [{ code: 'not_applied', message, hint: 'Check the attachments keys, the token and the disk.' }];
}
