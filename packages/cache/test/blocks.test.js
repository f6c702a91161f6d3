// When reads work again after a removal that could not be committed.
import { join } from 'node:path';
import t from 'tap';
import { auditCache } from '@ebbline/cache/inspect';
import { blocks, Signal } from '../dist/storage/signal.js';
import { onIndex, refuseInserts } from './index-faults.js';
import { Fixture, fixture, hour, removal, terms, units } from './support.js';

/** A ready cache with cursors, in which u0 has been erased ahead of its row. */
async function blocked(t) {
  const f = await new Fixture().open();
  t.teardown(() => f.close());
  await f.list(units(20), { cursor: 'content' });
  f.notify([], { cursor: 'notifications' });
  f.writer.eraseUncommitted([removal('u0', 200)]);
  return f;
}

const standing = (f) => f.local.status().standing;

t.test('a feed that kept its cursor lifts the block, even within a listing', async (t) => {
  const f = await blocked(t);
  f.writer.beginListing();
  f.apply([], { cursor: 'afresh', caughtUp: false });
  t.equal(standing(f), 'blocked');
  f.notify([removal('u0', 200)], { cursor: 'next' });
  t.equal(f.local.count(), 19);
});

t.test('a feed that starts afresh leaves the block to the sweep, across a restart', async (t) => {
  const f = await blocked(t);
  f.writer.beginListing({ rewind: true });
  f.notify([], { cursor: 'afresh', caughtUp: false });
  await f.restart();
  f.notify([], { cursor: 'next' });
  f.apply(units(20).slice(1), { cursor: 'listed' });
  t.throws(() => f.local.get('u0'), { code: 'storage_failed' });
  await f.writer.endListing({});
  t.same([f.local.get('u0'), f.local.count()], [undefined, 19]);
  t.same((await auditCache(f.dataDir, 'products')).faults, []);
});

t.test("so does a source's only feed, and a suspect listing does not lift it", async (t) => {
  const f = await blocked(t);
  f.writer.beginListing();
  f.apply([], { feed: 'both', unversioned: true, cursor: 'empty' });
  t.match(await f.writer.endListing({}), { reason: 'empty' });
  t.equal(standing(f), 'blocked');
  await f.writer.endListing({ allowRemovals: true });
  t.equal(f.local.count(), 0);
});

t.test('a Unit that the new listing still has is whole again', async (t) => {
  const f = await blocked(t);
  f.writer.beginListing({ rewind: true });
  await f.list(units(20), { cursor: 'listed' });
  t.equal(f.local.get('u0').id, 'u0');
  t.same((await auditCache(f.dataDir, 'products')).faults, []);
});

t.test('a crash just after a sweep does not leave its block for ever', async (t) => {
  const f = await new Fixture().open();
  t.teardown(() => f.close());
  await f.list(units(1));
  await f.writer.close();
  const signal = Signal.write(join(f.dir, 'signal'));
  signal.block(blocks.sweep);
  signal.close();
  t.equal(standing(f), 'blocked');
  await f.open();
  t.equal(f.local.count(), 1);
});

t.test('a listing of ids cannot follow a sweep that failed, since it would not restore a line', async (t) => {
  const f = await fixture(t);
  const only = { feed: 'both', unversioned: true, cursor: 'end' };
  await f.list(units(20), only);
  f.writer.beginListing({ keepCursors: true });
  onIndex(f, "CREATE TRIGGER refuse BEFORE DELETE ON units BEGIN SELECT RAISE(FAIL, 'no room'); END");
  await t.rejects(f.writer.endListing({ allowRemovals: true }), { code: 'storage_failed' });
  onIndex(f, 'DROP TRIGGER refuse');

  f.writer.beginListing({ keepCursors: true });
  t.notOk(f.writer.state.reconciling);
  await f.list(units(20), only);
  t.equal(f.local.get('u0').id, 'u0');
});

t.test('a page from before a removal that was seen past the backlog does not lift its block', async (t) => {
  const f = await fixture(t, units(2));
  f.notify([], { cursor: 'backlog', caughtUp: false });
  const sentAt = f.clock.now();
  f.clock.advance(50);
  const makeRoom = refuseInserts(f, 'documents');
  t.throws(() => f.notify([removal('u0', 200)], { cursor: undefined, caughtUp: undefined }));
  makeRoom();
  f.notify([], { cursor: 'end', sentAt });
  t.throws(() => f.local.get('u0'), { code: 'storage_failed' });
  f.notify([removal('u0', 200)], { cursor: 'next' });
  t.equal(f.local.count(), 1);
});

const ageSetters = {
  maxUnitAge: (f, maxUnitAgeMs) => f.writer.setPolicy({ terms: { ...terms, maxUnitAgeMs } }),
  autoClean: (f, autoCleanMs) => f.writer.configure({ ...f.writer.state.setup, autoCleanMs }),
};
for (const [name, setAge] of Object.entries(ageSetters)) {
  t.test(`a longer ${name} does not show Units that were erased on a full disk`, async (t) => {
    const f = await fixture(t, units(2));
    setAge(f, hour);
    const makeRoom = refuseInserts(f, 'documents');
    f.clock.advance(hour);
    await t.rejects(f.writer.maintain(), { code: 'storage_failed' });
    await f.writer.close();
    makeRoom();
    await f.open();
    setAge(f, 5 * hour);
    t.same([f.local.get('u0'), f.local.count()], [undefined, 0]);
  });
}
