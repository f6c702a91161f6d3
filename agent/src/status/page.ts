/** The one page of the agent. It has no script, and reloads itself. */
import { hostname } from 'node:os';
import { openLedger } from '@ebbline/cache/inspect';
import type { LedgerEntry } from '@ebbline/ledger';
import { EbblineError, isoTime, version } from '@ebbline/protocol';
import { traceRemovals, type RemovalTrace } from '@ebbline/ledger/report';
import { states } from '../health-states.js';
import { isReadInFuture } from './health.js';
import type { AgentStatus, FeedAge, ReportedProblem, SubscriptionStatus } from './types.js';
import type { Agent } from '../service.js';
import { describeSetup } from '../reports/findings.js';
import type { EndpointStatus } from '../endpoints/status.js';
import { counted } from '../wording.js';
import { moment, span } from '../reports/time-words.js';
import {
  badge,
  factList,
  html,
  notice,
  page,
  table,
  type Fact,
  type Html,
  type Tone,
} from '@ebbline/runtime/html';

const refreshSeconds = 10;
const removalsShown = 10;

const emptySection = html`<section>
  <h2>Nothing to follow yet</h2>
  <p>Add a subscription to the configuration, then run <code>ebbline reload</code>.</p>
</section>`;

/** Each subscription's freshness against its deadline, its recent removals, and the endpoints. */
export function statusPage(agent: Agent, status: AgentStatus): string {
  const { subscriptions, endpoints, problems, exitCode } = status;
  const isEmpty = subscriptions.length + endpoints.length === 0;
  const headline =
    exitCode === 0 ? notice('All is healthy.', 'good') : notice('Something needs attention.', 'bad');
  return page(
    'Ebbline agent',
    html`<header>
        <h1>Ebbline agent</h1>
        <p class="soft">${hostname()}, as of ${moment(isoTime(agent.clock.now()))}. All times are UTC.</p>
        ${!(isEmpty && exitCode === 0) && headline} ${problems.map(problemNotice)}
      </header>
      <main>
        ${isEmpty && emptySection} ${subscriptions.map((each) => subscriptionSection(agent, each))}
        ${endpoints.length > 0 && endpointSection(endpoints)} ${retiredSection(status)}
      </main>
      <footer>Ebbline ${version}. This page reloads every ${refreshSeconds} seconds.</footer>`,
    html`<meta http-equiv="refresh" content="${refreshSeconds}" />`,
  );
}

function subscriptionSection(agent: Agent, status: SubscriptionStatus): Html {
  const { name, health, problems, consumers } = status;
  const { label, tone, meaning } = states[health];
  const setup = agent.subscriptions.get(name)?.writer.state.setup;
  const consumerRows = consumers.map((consumer) => [
    consumer.name,
    counted(consumer.pendingRemovals),
    counted(consumer.pending - consumer.pendingRemovals),
    consumerState(consumer),
  ]);
  const removalRows = recentRemovals(agent.config.dataDir, name).map(
    ({ id, reason, publishedAt, receivedAt }) => [id, reason, moment(publishedAt), moment(receivedAt)],
  );
  return html`<section>
    <header>
      <h2>${name}</h2>
      ${badge(label, tone)}
    </header>
    <p class="soft">${describeSetup(setup)}</p>
    ${meaning && notice(`${meaning.charAt(0).toUpperCase()}${meaning.slice(1)}.`, tone)}
    ${problems.map(problemNotice)} ${factList(factsOf(status))} ${deadlineGauge(status)}
    ${table({ title: 'Consumers', heading: ['Name', 'Removals owed', 'Changes owed', 'State'], rows: consumerRows })}
    ${table({ title: 'Recent removals', heading: ['Id', 'Reason', 'Published', 'Received'], rows: removalRows })}
  </section>`;
}

function problemNotice({ message, hint }: ReportedProblem): Html {
  return notice(hint ? `${message}. ${hint}` : message, 'warn');
}

function consumerState({
  overdue,
  problem,
  refused,
  listing,
}: SubscriptionStatus['consumers'][number]): string {
  const state = overdue ? 'overdue' : problem ? 'failing' : listing ? 'owed a full listing' : 'following';
  return refused ? `${state}, ${counted(refused.count)} refused` : state;
}

function retiredSection({ retired, retiredCopies }: AgentStatus): Html {
  const rows = [
    ...retired.map((each) => [
      each.subscription,
      `The cache of ${describeSetup(each)}`,
      moment(each.eraseAt),
    ]),
    ...retiredCopies.map((each) => [each.subscription, `The copy in ${each.location}`, moment(each.eraseAt)]),
  ];
  if (rows.length === 0) return html``;
  return html`<section>
    ${table({ title: 'Retired', heading: ['Subscription', 'What', 'To be erased'], rows })}
  </section>`;
}

function factsOf({
  notifications,
  content,
  units,
  setAside,
  terms,
  termsWaiting,
  health,
}: SubscriptionStatus): Fact[] {
  const read = (label: string, { ageMs, readAt }: FeedAge, tone: Tone): Fact => {
    const when = ageMs === undefined ? 'never' : `${span(ageMs)} ago`;
    return { label, value: isReadInFuture({ ageMs }) ? 'in the future' : when, note: moment(readAt), tone };
  };
  return [
    read('Notifications read', notifications, health === 'overdue' ? 'bad' : 'plain'),
    read('Content read', content, health === 'stale' ? 'warn' : 'plain'),
    {
      label: 'Units',
      value: counted(units),
      note: setAside.count > 0 ? `${counted(setAside.count)} set aside` : '',
    },
    { label: 'License', value: terms ?? 'unknown', tone: termsWaiting ? 'warn' : 'plain' },
  ];
}

/** The time left to read the notification feed again, as a share of all that the License allows. */
function deadlineGauge({ notifications: { readAt, ageMs }, deadline, health }: SubscriptionStatus): Html {
  if (readAt === undefined || ageMs === undefined || deadline === undefined) return html``;
  const allowedMs = Date.parse(deadline) - Date.parse(readAt);
  const leftMs = allowedMs - ageMs;
  const isOverdue = health === 'overdue';
  const words = isOverdue ? `Overdue by ${span(-leftMs)}` : `${span(leftMs)} left of ${span(allowedMs)}`;
  const percent = isOverdue ? 100 : Math.max(0, Math.min(100, (100 * leftMs) / allowedMs));
  return html`<figure class="gauge">
    <figcaption><b>${words}</b><span>due ${moment(deadline)}</span></figcaption>
    <svg height="8" role="img" aria-label="${words}">
      <rect width="100%" height="8" rx="4" />
      <rect class="${states[health].tone}" width="${percent.toFixed(1)}%" height="8" rx="4" />
    </svg>
  </figure>`;
}

function endpointSection(endpoints: readonly EndpointStatus[]): Html {
  const rows = endpoints.map(({ service, url, state, ttl, problem = '' }) => [
    service,
    url,
    state,
    ttl,
    problem,
  ]);
  const offline = endpoints.filter(({ state }) => state !== 'online').length;
  return html`<section>
    <header>
      <h2>Endpoints</h2>
      ${offline > 0 ? badge(`${counted(offline)} not online`, 'bad') : badge('Online', 'good')}
    </header>
    ${table({ title: 'Registrations', heading: ['Service', 'URL', 'State', 'TTL', 'Problem'], rows })}
  </section>`;
}

/** Newest first. A ledger that cannot be read gives none, and the rest of the page still shows. */
function recentRemovals(dataDir: string, name: string): RemovalTrace[] {
  let ledger;
  try {
    ledger = openLedger(dataDir, name);
    const entries = ledger
      .newest('removed', removalsShown)
      .map(({ text }) => JSON.parse(text) as LedgerEntry);
    return entries
      .flatMap((entry) => (entry.type === 'removed' ? traceRemovals(entry, {}, removalsShown).reverse() : []))
      .slice(0, removalsShown);
  } catch (error) {
    if (error instanceof EbblineError) return [];
    throw error;
  } finally {
    ledger?.close();
  }
}
