import t from 'tap';
import { day, fixture, hour, unit } from './support.js';

const plain = { feed: 'both', unversioned: true };

/** A cache with a Unit that expires in 10 days, and one that auto-clean takes in 30. */
async function ageing(t, options) {
  const f = await fixture(t, [], { autoCleanMs: 30 * day, ...options });
  f.apply([unit('dated', 0, { expiresAt: f.clock.now() + 10 * day }), unit('plain', 0)], plain);
  return f;
}

async function poll(f, more) {
  f.apply([], { ...plain, ...more });
  await f.writer.maintain();
}

t.test('a step hides at once, but a read of a source without a clock does not confirm it', async (t) => {
  const f = await ageing(t);
  const late = unit('late', 0, { expiresAt: f.clock.now() + day });
  f.clock.time += 60 * day;
  await f.restart();
  f.apply([late], plain);
  f.clock.advance(4000);
  await poll(f);
  t.same([f.ids(), f.marks().size], [[], 3]);
  t.match(f.local.status().clockStep, { ms: 60 * day });
  f.clock.time -= 60 * day;
  await poll(f);
  t.same([f.ids(), f.local.status().clockStep], [['dated', 'late', 'plain'], undefined]);
});

t.test('a change that a fast clock dated is brought back, and a slow clock moves none', async (t) => {
  const f = await ageing(t);
  const changedAt = () => Date.parse(f.local.status().changedAt);
  const now = f.clock.now();
  f.clock.time = now + 60 * day;
  f.apply([unit('late', 0)], plain);
  f.clock.time = now;
  await poll(f);
  t.equal(changedAt(), now);
  f.clock.time = now - 2 * day;
  await poll(f);
  t.equal(changedAt(), now);
});

t.test('a step that holds for an hour is believed, and its Units are listed again if it ends', async (t) => {
  const f = await ageing(t);
  f.clock.time += 60 * day;
  await poll(f);
  f.clock.advance(hour - 1);
  t.same(await f.removals(), []);
  await f.restart();
  f.clock.advance(1);
  t.same(await f.removals(), ['dated expired', 'plain cleaned']);
  f.clock.time -= 60 * day;
  await f.writer.maintain();
  t.ok(f.writer.state.listingOpen);
});

t.test('a step is never believed while the source contradicts it, and at once if it agrees', async (t) => {
  const f = await ageing(t);
  f.clock.time += 60 * day;
  for (let round = 0; round < 4; round++) {
    await poll(f, { time: f.clock.now() - 60 * day });
    f.clock.advance(hour / 2);
  }
  t.same(await f.removals(), []);
  await poll(f, { time: f.clock.now() });
  t.equal(f.marks().size, 0);
});

t.test("the source's clock alone erases nothing", async (t) => {
  const f = await ageing(t);
  await poll(f, { time: f.clock.now() + 365 * day });
  await poll(f, { time: f.clock.now() });
  t.same(f.ids(), ['dated', 'plain']);
});

t.test('a source whose clock is slow delays no erasure', async (t) => {
  const f = await ageing(t);
  f.clock.advance(10 * day);
  await poll(f, { time: f.clock.now() - day });
  t.same(await f.removals(), ['dated expired']);
});

t.test('putting a mistyped autoClean right lists again', async (t) => {
  const f = await ageing(t, { autoCleanMs: hour });
  f.clock.advance(hour);
  await poll(f);
  t.same([f.ids(), f.writer.state.listingOpen], [[], false]);
  f.writer.configure({ ...f.setup, autoCleanMs: 30 * day });
  t.ok(f.writer.state.listingOpen);
});

t.test('the time that a host was off is believed once it has outlived another reboot', async (t) => {
  const f = await ageing(t);
  const reboot = async (offMs) => {
    f.clock.advance(60_000);
    await f.writer.close();
    [f.clock.time, f.clock.elapsed] = [f.clock.time + offMs, 0];
    await f.open();
    return f.removals();
  };
  f.clock.advance(60_000);
  await poll(f, { time: f.clock.now() });
  t.same(await reboot(11 * day), []);
  f.clock.advance(60_000);
  await poll(f);
  t.same(await reboot(hour), ['dated expired']);
});

t.test('a Unit that arrives under a slow clock is not old when the clock comes back', async (t) => {
  const f = await ageing(t);
  f.clock.time -= 60 * day;
  f.apply([unit('new', 0)], plain);
  f.clock.time += 60 * day;
  await poll(f);
  t.same(f.ids(), ['dated', 'new', 'plain']);
});

t.test('a consumer gets the Units that a step hid from it', async (t) => {
  const f = await ageing(t, { consumers: ['search'] });
  f.clock.time += 20 * day;
  await poll(f);
  t.same(await f.drain('search'), ['reset', 'unit plain', 'listed']);
  f.clock.time -= 20 * day;
  await poll(f);
  t.same(await f.drain('search'), ['reset', 'unit dated', 'unit plain', 'listed']);
});

t.test('a reconcile replaces the time of a read under a clock that was ahead', async (t) => {
  const f = await ageing(t);
  const reconcile = () => {
    f.writer.beginListing({ keepCursors: true });
    return f.writer.endListing({ readAt: f.clock.now() - 5, allowRemovals: true });
  };
  f.clock.time += 60 * day;
  await reconcile();
  f.clock.time -= 60 * day;
  t.equal(f.local.status().standing, 'overdue');
  await reconcile();
  t.equal(f.local.status().standing, 'current');
});
