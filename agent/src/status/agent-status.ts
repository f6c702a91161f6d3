/** The health of a whole agent. Commands, metrics, the page, probes, alerts and reports all show this answer. */
import { openCache, type CacheStatus } from '@ebbline/cache';
import { subscriptionNames } from '@ebbline/cache/writer';
import { compareText, type EbblineError } from '@ebbline/protocol';
import { exitCodes } from '@ebbline/runtime';
import { selectSubscriptions, type Config } from '../config/config.js';
import { matchEndpoints } from '../endpoints/status.js';
import type { Agent } from '../service.js';
import { retiredCopies } from '../sinks/status.js';
import { readAgentRecord } from './agent-record.js';
import { askDaemon, daemonReport } from './daemon-report.js';
import { assess, exitCodeOf, worstExitCode } from './health.js';
import { droppedConsumerProblems, reportProblem } from './problems.js';
import type { AgentStatus, DaemonReport, ReportedProblem, RetiredCache } from './types.js';

const erasureGraceMs = 60_000;

/** What a sync has just met, by subscription. */
export type Failures = ReadonlyMap<string, EbblineError | undefined>;

/** What to judge. By default, everything. */
export interface StatusOptions {
  /** Only these subscriptions, and nothing that belongs to none. */
  readonly names?: readonly string[];
  readonly failures?: Failures;
  readonly withEndpoints?: boolean;
  /** Alerts leave out their own failures, which would otherwise keep them failing. */
  readonly withAlerts?: boolean;
}

/** The status as any process sees it. It asks the daemon, if there is one, what it has been unable to write. */
export async function readAgentStatus(config: Config, options: StatusOptions = {}): Promise<AgentStatus> {
  return judgeAgent(config, await askDaemon(config.dataDir), Date.now(), options);
}

/** The status from inside the daemon. */
export function daemonStatus(agent: Agent, options: StatusOptions = {}): AgentStatus {
  return judgeAgent(agent.config, daemonReport(agent), agent.clock.now(), options);
}

function judgeAgent(
  config: Config,
  daemon: DaemonReport | undefined,
  now: number,
  { names = [], failures, withEndpoints = true, withAlerts = true }: StatusOptions,
): AgentStatus {
  const { dataDir } = config;
  const isWhole = names.length === 0;
  const record = readAgentRecord(dataDir);
  const alertFailures =
    withAlerts && isWhole
      ? [config.alerts?.webhook && record.webhookFailure, config.alerts?.ping && record.pingFailure]
      : [];
  const problems = present([
    config.subscriptions.length === 0 ? daemon?.reloadFailure : undefined,
    (daemon ?? record).requestLogFailure,
    ...alertFailures,
  ]);
  const attempt = <T>(what: string, read: () => T[]): T[] => {
    try {
      return isWhole ? read() : [];
    } catch (error) {
      problems.push(reportProblem(error, what));
      return [];
    }
  };

  const cache = openCache({ dataDir, now: () => now });
  try {
    const assessed = selectSubscriptions(config, names).map((subscription) => {
      const { name } = subscription;
      const failure = failures?.get(name);
      const unopened = daemon && Object.hasOwn(daemon.unopened, name) ? daemon.unopened[name] : undefined;
      return assess(subscription, cache.collection(name), {
        now,
        isStopped: !daemon && (record.keptByDaemon?.includes(name) ?? false),
        problems: present([failure && reportProblem(failure), unopened, daemon?.reloadFailure]),
      });
    });
    const subscriptions = assessed.map(({ status }) => status);
    const unconfigured = attempt('The data directory', () => subscriptionNames(dataDir))
      .filter((name) => !subscriptions.some((each) => each.name === name))
      .flatMap((name) => attempt(`The cache "${name}"`, () => [cache.collection(name).status()]));
    const caches = isWhole ? [...assessed.flatMap((each) => each.cache ?? []), ...unconfigured] : [];
    const retired = caches
      .sort((a, b) => compareText(a.name, b.name))
      .flatMap(({ name, retired }) => retired.map((each) => ({ subscription: name, ...each })));
    const copies = attempt('The retired copies', () => retiredCopies(dataDir));
    problems.push(
      ...unconfigured.filter(needsRetiring).map(notRetired),
      ...unconfigured.flatMap((each) => droppedConsumerProblems(each, { canCatchUp: false })),
      ...retired.filter(({ eraseAt }) => now - Date.parse(eraseAt) > erasureGraceMs).map(lateErasure),
      ...copies.flatMap(({ location, problem }) =>
        problem ? { ...problem, message: `The retired copy ${location}: ${problem.message}` } : [],
      ),
    );
    const endpoints = isWhole && withEndpoints ? matchEndpoints(config.endpoints, daemon?.endpoints) : [];
    const exitCode = worstExitCode([
      ...subscriptions.map((each) => each.exitCode),
      ...endpoints.map(({ state }) => (state === 'online' ? exitCodes.healthy : exitCodes.failed)),
      problems.length > 0 ? exitCodeOf(problems) : exitCodes.healthy,
    ]);
    return { exitCode, subscriptions, endpoints, retired, retiredCopies: copies, problems };
  } finally {
    cache.close();
  }
}

/** Even a cache without Units may have consumers that owe removals, and a damaged one cannot say. */
function needsRetiring({ units, readAt, blockedBy }: CacheStatus): boolean {
  return units > 0 || readAt.notifications !== undefined || blockedBy.includes('damage');
}

function notRetired({ name }: CacheStatus): ReportedProblem {
  return {
    code: 'invalid_config',
    message: `The cache "${name}" is not in the configuration, and has not been retired`,
    hint: 'Reload the agent, or run `ebbline sync`. If that does not help, the log says why.',
  };
}

function lateErasure({ subscription, eraseAt }: RetiredCache): ReportedProblem {
  const message = `The retired cache of "${subscription}" is past its deadline, and not erased`;
  return {
    code: 'license_overdue',
    message,
    hint: 'Start the agent, or run `ebbline sync`.',
    since: eraseAt,
  };
}

function present(problems: readonly (ReportedProblem | undefined)[]): ReportedProblem[] {
  return problems.filter((problem) => problem !== undefined);
}
