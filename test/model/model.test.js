import t from 'tap';
import { needs } from '../support/needs.js';
import { mishaps } from './operations.js';
import { runModel } from './run.js';

const disruption = (kind, fields) => ({ kind, overlap: 40, afterMs: 5, ...fields });
const mishap = (kind, fields = {}) =>
  mishaps.find((each) => Object.entries({ kind, ...fields }).every(([key, value]) => each[key] === value));

// Each rare disruption once, so that what the run meets does not rest on a seed. `npm run soak` mixes them at random.
const plan = [
  [
    disruption('outage'),
    disruption('backUp'),
    disruption('changeIndexes', { indexes: 2 }),
    disruption('killServer', { withSql: true, downtimeMs: 65_000 }),
    mishap('failDisk'),
    disruption('changeFilter', { filter: 'named' }),
    mishap('slip', { typo: 'name' }),
    disruption('killAgent', { againAfterMs: 200 }),
    disruption('redefineFilter', { filter: 2 }),
  ],
  [
    disruption('restore'),
    mishap('emptyListing'),
    mishap('stepAgentClock'),
    disruption('keepTombstones', { duration: '1ms' }),
    mishap('stepServerClock'),
    disruption('changeIndexes', { indexes: 1 }),
    disruption('killAgent'),
    disruption('revoke'),
  ],
];

t.test('a real server and agent keep every guarantee under random operations and faults', async (t) => {
  const { counts } = await runModel(t, {
    seed: 1,
    operations: 2400,
    roundSize: 1200,
    maxFeedAgeMs: 3000,
    pollInterval: '1s',
    plan,
  });
  // The run waits for each of these, or the seed alone decides it. None may rest on how the processes interleave.
  const met = (t, ...wanted) => wanted.forEach((what) => t.ok(counts[what] > 0, `the run met: ${what}`));
  met(t, 'agent killed', 'server killed', 'outage', 'restore', 'changeFilter', 'keepTombstones', 'slip');
  met(
    t,
    'Unit checked',
    'withdrawn removal',
    'license_overdue refusal',
    'revocation checked',
    'suspect listing',
  );
  met(t, 'healthy cache checked', 'healthy search copy checked', 'healthy webhook copy checked');
  met(
    t,
    'indexed query checked',
    'scan checked',
    'attachment checked',
    'file source checked',
    'api source checked',
  );
  met(t, 'follower resumed', 'transaction committed', 'transaction refused', 'patch applied');
  t.test('it included steps of both clocks, and a failing disk', needs('EBBLINE_TEST_SYSTEM'), async (t) =>
    met(t, "agent's clock stepped", "server's clock stepped", 'disk failed'),
  );
  t.test('it included a PostgreSQL sink', needs('EBBLINE_TEST_POSTGRES'), async (t) =>
    met(t, 'SQL copy checked', 'SQL copy hidden', 'healthy SQL copy checked'),
  );
});
