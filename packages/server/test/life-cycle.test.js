/** The life cycle's rules at the exact times and versions that a running server cannot be held to. */
import t from 'tap';
import { applyOperation, expire, outlivesPruning } from '../dist/writes/life-cycle.js';

/**
 * Applies steps to one id, and gives the last one's result with the row that is left. The nth step has the version n
 * and the time 100 n, unless its `at` says otherwise.
 */
function after(...steps) {
  let last = {};
  for (const [n, step] of steps.entries()) {
    const { at: { now = 100 * (n + 1), ...clock } = {}, ...fields } = step.op ? step : { op: step };
    const data = /^(put|create|republish)$/.test(fields.op) && { data: '{}', bytes: 2 };
    const at = { now, confirmedNow: now, latestNow: now, version: n + 1, ...clock };
    const result = applyOperation({ id: 'a', ...data, ...fields }, last.row, at);
    last = { row: last.row, ...result };
  }
  return last;
}
const [put, withdraw, deprecate] = ['put', 'withdraw', 'deprecate'].map((op) => (more) => ({ op, ...more }));
const patch = (result) => ({ op: 'patch', patch: () => result });

/** Checks rows of steps, each followed by the "outcome state" or the error code that the last must give. */
function check(t, rows) {
  for (const steps of rows) {
    const expected = steps.pop();
    const { outcome, refusal, row } = after(...steps);
    t.equal(refusal?.code ?? `${outcome} ${row?.head.state}`, expected, JSON.stringify(steps));
  }
}

t.test('only a republish revives a withdrawn Unit, and a file only what a file withdrew', async (t) => {
  const [byFile, fromFile] = [withdraw({ imported: true }), put({ republishImported: true })];
  check(t, [
    ['withdraw', 'created withdrawn'],
    ['withdraw', 'put', 'withdrawn'],
    ['withdraw', 'delete', 'unchanged withdrawn'],
    ['withdraw', 'withdraw', 'unchanged withdrawn'],
    ['withdraw', 'republish', 'created published'],
    ['withdraw', put({ republish: true }), 'created published'],
    ['withdraw', put({ republish: true, ifVersion: 1 }), 'withdrawn'],
    ['withdraw', fromFile, 'withdrawn'],
    ['withdraw', byFile, fromFile, 'withdrawn'],
    [byFile, 'put', 'withdrawn'],
    [byFile, fromFile, 'created published'],
    [byFile, byFile, 'unchanged withdrawn'],
    [byFile, 'withdraw', 'changed withdrawn'],
    [byFile, 'withdraw', fromFile, 'withdrawn'],
  ]);
});

t.test('a write is refused where the Unit is not as it expects', async (t) => {
  check(t, [
    ['put', put({ ifVersion: 1 }), 'changed published'],
    ['put', put({ ifVersion: 2 }), 'version_conflict'],
    [put({ ifVersion: 1 }), 'version_conflict'],
    [put({ expiresAt: 200 }), put({ ifVersion: 1 }), 'version_conflict'],
    ['put', 'create', 'already_exists'],
    [put({ expiresAt: 201 }), 'create', 'already_exists'],
    [put({ expiresAt: 200 }), 'create', 'created published'],
    ['deprecate', 'not_found'],
    [patch('{}'), 'not_found'],
    ['put', patch({ code: 'invalid_data' }), 'invalid_data'],
  ]);
});

t.test('a Tombstone holds no data, and a live Unit the latest', async (t) => {
  const ends = ['withdraw', 'delete', put({ expiresAt: 200 })].map((end) => after('put', end).row);
  for (const { data } of [...ends, expire(after(put({ expiresAt: 200 })).row, 200, 2)])
    t.equal(data, undefined);
  t.equal(after('put', 'deprecate').row.data, '{}');
  t.hasStrict(after('put', patch('{"é":1}')).row, { data: '{"é":1}', head: { bytes: 8 } });
  const { head } = after('put', withdraw({ reason: 'Recalled' })).row;
  t.hasStrict(head, { version: 2, createdAt: 100, updatedAt: 200, note: 'Recalled' });
  t.equal(after('put', 'put').row.head.createdAt, 100);
  t.hasStrict(after('put', 'delete', 'put').row, { firstVersion: 1, head: { createdAt: 300 } });
});

t.test('a write that would change nothing makes no version', async (t) => {
  const again = (more) => put({ ifChanged: true, ...more });
  check(t, [
    ['delete', 'unchanged undefined'],
    ['put', 'delete', 'delete', 'unchanged deleted'],
    [again(), 'created published'],
    ['put', again(), 'unchanged published'],
    ['put', again({ data: '[]' }), 'changed published'],
    ['put', again({ state: 'deprecated' }), 'changed deprecated'],
    ['put', again({ expiresAt: 999 }), 'changed published'],
    ['put', again({ expiresAt: 1 }), 'changed expired'],
    [put({ expiresAt: 1 }), again({ expiresAt: 1 }), 'unchanged expired'],
    ['put', 'delete', again(), 'created published'],
    ['put', 'deprecate', 'changed deprecated'],
    ['put', deprecate({ successor: 'b' }), 'deprecate', 'unchanged deprecated'],
    ['put', deprecate({ successor: 'b' }), deprecate({ successor: 'c' }), 'changed deprecated'],
  ]);
  const successorAfter = (step) => after('put', deprecate({ successor: 'b' }), step).row.head.successor;
  t.strictSame(['put', put({ state: 'published' })].map(successorAfter), ['b', undefined]);
  t.equal(after(put({ state: 'deprecated' })).row.head.state, 'deprecated');
});

t.test('a clock that is not confirmed hides a Unit, but neither erases nor shields it', async (t) => {
  const at = { now: 900, confirmedNow: 200 };
  t.hasStrict(after(put({ expiresAt: 500, at })).row, { data: '{}', head: { state: 'published' } });
  check(t, [
    [put({ expiresAt: 500 }), { op: 'delete', at }, 'changed deleted'],
    [put({ expiresAt: 150 }), { op: 'delete', at }, 'unchanged published'],
    [put({ expiresAt: 500 }), put({ expiresAt: 150, ifChanged: true, at }), 'changed expired'],
  ]);
});

t.test('withdrawals and republications stay in order under a clock that goes back', async (t) => {
  const early = (op) => ({ op, at: { now: 1 } });
  const steps = ['withdraw', early('republish'), early('withdraw'), early('republish'), early('republish')];
  t.hasStrict(after(...steps.slice(0, 3)).row.head, { republishedAt: 101, updatedAt: 101 });
  t.equal(after(...steps).row.head.republishedAt, 103);
  t.equal(after('withdraw', put({ republish: true }), 'delete', 'put').row.head.republishedAt, 200);
  t.equal(after('put', 'delete', 'put').row.head.republishedAt, undefined);
});

t.test('a default lifetime begins with the Unit, and is renewed once a tenth has gone', async (t) => {
  const timed = (now, more) => put({ at: { now, latestNow: now + 5, defaultLifetimeMs: 1000 }, ...more });
  for (const [expected, ...steps] of [
    [1005, timed(0)],
    [1005, timed(0), timed(900)],
    [1005, timed(0), timed(104, { renew: true })],
    [1110, timed(0), timed(105, { renew: true })],
    [undefined, timed(0, { expiresAt: null }), timed(900, { renew: true })],
    [700, put({ expiresAt: 700 }), put({ renew: true })],
  ])
    t.equal(after(...steps).row.head.expiresAt, expected);
});

t.test('the notification feed gets each change that a cache must not wait for, and no other', async (t) => {
  const until = (expiresAt) => put({ expiresAt });
  for (const [expected, ...steps] of [
    [null, 'put', 'put'],
    [1, 'republish'],
    [1, 'withdraw'],
    [2, 'put', 'withdraw'],
    [2, 'put', 'republish'],
    [3, 'put', 'delete', 'put'],
    [2, 'put', 'deprecate', 'put'],
    [3, 'put', 'deprecate', deprecate({ successor: 'b' })],
    [2, 'put', until(900)],
    [2, until(900), until(899)],
    [null, until(900), until(900), until(901), until(null)],
  ])
    t.equal(after(...steps).row.noticeVersion, expected, JSON.stringify(steps));
  const head = { state: 'expired', version: 7, updatedAt: 200 };
  t.hasStrict(expire(after(until(200)).row, 300, 7), { head, noticeVersion: 7, priorRemovals: undefined });
});

t.test(
  'the last withdrawal and the last other end are remembered, and pruning spares the first',
  async (t) => {
    const lives = [
      'withdraw',
      'republish',
      'delete',
      put({ expiresAt: 450 }),
      'put',
      'withdraw',
      'republish',
    ];
    const priors = (count) => after(...lives.slice(0, count), 'put').row.priorRemovals;
    const expired = { reason: 'expired', version: 4, at: 450 };
    t.strictSame(priors(5), [{ reason: 'withdrawn', version: 1, at: 100 }, expired]);
    t.strictSame(priors(7), [expired, { reason: 'withdrawn', version: 6, at: 600 }]);
    t.strictSame(priors(2), [{ reason: 'withdrawn', version: 1, at: 100 }]);
    t.equal(after('put', 'put').row.priorRemovals, undefined);

    const outlives = (...steps) => outlivesPruning(after(...steps).row);
    t.strictSame([outlives('put', 'delete'), outlives('put', 'delete', 'put', 'delete')], [false, false]);
    t.strictSame([outlives('withdraw'), outlives('republish', 'delete')], [true, true]);
    t.ok(outlivesPruning({ head: { state: 'deleted' }, priorRemovals: priors(5) }));
  },
);
