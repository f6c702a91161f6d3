/** The health function, on each status that a cache can give. test/operations has it behind real commands. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { EbblineError } from '@ebbline/protocol';
import t from 'tap';
import { scratchDir } from '../../test/support/scratch.js';
import { loadConfig } from '../dist/config/config.js';
import { assess, worstExitCode } from '../dist/status/health.js';
import { reportProblem } from '../dist/status/problems.js';
import { setupOf } from '../dist/sync/policy.js';

const file = join(scratchDir(), 'ebbline.yaml');
const products = { url: 'http://127.0.0.1:1', collection: 'shop/products', token: 'x', where: 'n > 0' };
writeFileSync(file, JSON.stringify({ dataDir: './data', subscriptions: { products } }));
const [subscription] = loadConfig(file).subscriptions;

const now = Date.UTC(2030, 0, 1);
const ago = (ms) => new Date(now - ms).toISOString();
const maxFeedAgeMs = 60_000;
/** The part of a status that says how long ago each feed was read. */
const read = (notifications, content = 0) => ({
  readAt: { notifications: ago(notifications), content: ago(content) },
  deadline: ago(notifications - maxFeedAgeMs),
});
const sound = {
  name: 'products',
  standing: 'current',
  units: 20,
  ...read(0),
  listingOpen: false,
  terms: 'accepted',
  setAside: { count: 0, examples: [] },
  consumers: [],
  droppedConsumers: [],
  notes: {},
};
const problem = (code, message = code) => ({ code, message });
const throwing = (code) => () => {
  throw new EbblineError(code, 'Refused');
};

/** Judges a sound cache, but for what is given. */
function judged({ config, info, cache, isStopped = false, met = [], ...status } = {}) {
  const collection = {
    status: () => ({ ...sound, ...status }),
    info: () => ({ ...setupOf(subscription), ...info }),
    getMany: throwing('storage_failed'),
    ...cache,
  };
  return assess({ ...subscription, ...config }, collection, { now, isStopped, problems: met }).status;
}

/** Checks rows of a status, and the "health exitCode problem…" that it must give. */
function check(t, rows) {
  for (const [given, expected] of rows) {
    const { health, exitCode, problems } = judged(given);
    t.equal([health, exitCode, ...problems.map(({ code }) => code)].join(' '), expected);
  }
}

const noted = (activity, code) => ({ [`problem.${activity}`]: { ...problem(code), since: now } });
const setAside = (count) => ({ setAside: { count, examples: [] } });
const copy = (more) => ({ consumers: [{ name: 'fine' }, { name: 'search', ...more }] });

t.test('content that was last read in the future is not known to be fresh', async (t) => {
  t.match(judged(read(0, -3_600_000)), { health: 'stale', exitCode: 1 });
  t.equal(judged(read(0, -2000)).health, 'healthy', 'unless it was read while the status was gathered');
});

t.test('of all that is true of a cache, the gravest is its health', async (t) => {
  const gravestLast = [
    [{}, 'healthy', 0],
    [read(50_000), 'warning', 0],
    [read(50_000, 70_000), 'stale', 1],
    [{ listingOpen: true }, 'catching_up', 1],
    [{ met: [problem('unreachable')] }, 'failing', 3],
    [{ isStopped: true }, 'stopped', 1],
    [{ terms: 'outdated' }, 'unlicensed', 5],
    [copy({ overdue: true }), 'copy_overdue', 4],
    [{ standing: 'not_ready' }, 'not_ready', 4],
    [{ standing: 'overdue' }, 'overdue', 4],
    [{ standing: 'blocked' }, 'blocked', 1],
    [{ standing: 'revoked' }, 'revoked', 5],
  ];
  const all = {};
  for (const [more, health, exitCode] of gravestLast)
    t.hasStrict(judged(Object.assign(all, more)), { health, exitCode });
});

t.test('each age counts from the millisecond after its bound', async (t) => {
  const rationed = { info: { rules: { minPollInterval: '10s' } } };
  const watched = { config: { maxUnchangedMs: 1000 } };
  check(t, [
    [read(40_000), 'healthy 0'],
    [read(40_001), 'warning 0'],
    [read(0, 60_000), 'healthy 0'],
    [read(0, 60_001), 'stale 1'],
    [{ ...read(0, 70_000), ...rationed }, 'healthy 0'],
    [{ ...read(0, 70_001), ...rationed }, 'stale 1'],
    [{ readAt: { notifications: ago(0) } }, 'stale 1'],
    [{ ...watched, changedAt: ago(1000) }, 'healthy 0'],
    [{ ...watched, changedAt: ago(1001) }, 'stale 1 deadline_exceeded'],
    [watched, 'healthy 0'],
    [{ changedAt: ago(1e9) }, 'healthy 0'],
  ]);
  const { notifications, content } = judged({ readAt: { notifications: ago(5) } });
  t.strictSame([notifications, content], [{ readAt: ago(5), ageMs: 5 }, {}]);
});

t.test('a listing is routine only where the agent schedules it, and no removal was lost', async (t) => {
  const scheduled = { listingOpen: true, config: { ownTerms: {} } };
  check(t, [
    [scheduled, 'healthy 0'],
    [{ ...scheduled, notes: { lostRemovals: true } }, 'catching_up 1'],
  ]);
});

t.test('terms wait from the first refusal on', async (t) => {
  const refused = [problem('unreachable'), problem('license_not_accepted')];
  check(t, [
    [{ terms: 'unaccepted' }, 'unlicensed 5'],
    [{ terms: 'exempt' }, 'healthy 0'],
    [{ met: refused }, 'unlicensed 5 unreachable license_not_accepted'],
  ]);
});

t.test('whatever is owed fails the subscription, and is named once', async (t) => {
  const suspect = { since: ago(1) };
  const downloads = (stuckUnits, waitingUnits) => ({
    units: 200,
    attachments: { stuckUnits, waitingUnits, problems: [] },
  });
  const [failed, filling] = [{ 'sink.problem.search': problem('unreachable') }, { filling: true }];
  check(t, [
    [{ notes: noted('refresh', 'forbidden') }, 'failing 2 forbidden'],
    [{ notes: noted('content', 'bad_reply'), met: [problem('bad_reply', 'Other')] }, 'failing 3 bad_reply'],
    [{ writeFailure: problem('internal', 'Same'), met: [problem('locked', 'Same')] }, 'failing 1 locked'],
    [{ writeFailure: problem('storage_failed') }, 'failing 1 storage_failed'],
    [{ maintenanceFailure: problem('storage_failed') }, 'failing 1 storage_failed'],
    [{ standing: 'blocked' }, 'blocked 1 storage_failed'],
    [{ suspect }, 'failing 1 suspect_listing'],
    [{ suspect, notes: noted('content', 'bad_reply') }, 'failing 1 bad_reply suspect_listing'],
    [{ suspect, notes: noted('listing', 'suspect_listing') }, 'failing 1 suspect_listing'],
    [{ pinnedLog: { bytes: 1, pids: [] } }, 'failing 1 locked'],
    [{ info: { source: 'http://127.0.0.1:2' } }, 'failing 2 invalid_config'],
    [{ info: { collection: 'shop/other' } }, 'failing 2 invalid_config'],
    [{ info: { filter: undefined }, standing: 'overdue' }, 'overdue 4 invalid_config'],
    [{ ...copy(), notes: failed }, 'failing 3 unreachable'],
    [{ ...copy(), notes: { 'sink.copy.search': filling } }, 'failing 1 not_ready'],
    [{ ...copy(), notes: { 'sink.copy.search': filling, ...failed } }, 'failing 3 unreachable'],
    [copy({ overdue: true }), 'copy_overdue 4 license_overdue'],
    [{ droppedConsumers: [{ name: 'old', since: ago(1) }] }, 'failing 1 not_applied'],
    [downloads(0, 200), 'healthy 0'],
    [downloads(1, 2), 'healthy 0'],
    [downloads(1, 3), 'failing 1 not_applied'],
  ]);
  const messageOf = (given) => judged(given).problems[0].message;
  t.match(messageOf({ pinnedLog: { bytes: 3 * 2 ** 20, pids: [7, 8] } }), /^Process 7, 8 holds.* 3 MiB$/);
  t.match(messageOf({ pinnedLog: { bytes: 0, pids: [] } }), /^Another process holds/);
  t.match(messageOf(copy({ overdue: true })), /^Consumer "search": /);
  t.hasStrict(judged({ ...copy(), notes: failed }).consumers[1], { problem: { code: 'unreachable' } });
  t.equal(reportProblem(new EbblineError('locked', 'Busy'), 'The ledger').message, 'The ledger: Busy');
});

t.test('bad records fail a subscription once they outnumber the good', async (t) => {
  const unnamed = { notes: { unnamed: { count: 99 } } };
  check(t, [
    [setAside(20), 'healthy 0'],
    [setAside(21), 'failing 1 invalid_data'],
    [{ units: 1, ...setAside(10) }, 'healthy 0'],
    [{ units: 1, ...setAside(11) }, 'failing 1 invalid_data'],
    [{ units: 0 }, 'healthy 0'],
    [{ units: 0, ...setAside(1) }, 'failing 1 invalid_data'],
    [{ units: 0, ...unnamed }, 'failing 1 invalid_data'],
    [{ units: 1, ...unnamed }, 'healthy 0'],
  ]);
  t.hasStrict(judged({ ...setAside(2), ...unnamed }).setAside, { count: 2, unnamed: { count: 99 } });
});

t.test('a cache that cannot be read has a health too', async (t) => {
  const cache = { status: throwing('format_too_new') };
  check(t, [
    [{ cache, met: [problem('forbidden')] }, 'unreadable 2 format_too_new forbidden'],
    [{ cache: { info: throwing('storage_failed') } }, 'unreadable 1 storage_failed'],
    [{ cache: { info: throwing('not_ready') }, standing: 'not_ready', readAt: {} }, 'not_ready 1'],
  ]);
  const { units, listing, termsWaiting, consumers, setAside } = judged({ cache });
  t.strictSame(
    [units, listing, termsWaiting, consumers, setAside],
    [0, false, false, [], { count: 0, units: [] }],
  );
});

t.test('what needs a person outranks what may pass by itself', async (t) => {
  const worstFirst = [4, 5, 2, 1, 3, 0];
  t.strictSame(
    worstFirst.map((_, from) => worstExitCode(worstFirst.slice(from).reverse())),
    worstFirst,
  );
});
