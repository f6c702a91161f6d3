/** The rules of time at their edges: when a cache may be read, and how far a clock is believed. */
import t from 'tap';
import { standingOf } from '../dist/reader/standing.js';
import { afterReading, afterSourceTime, confirmedTime } from '../dist/storage/confirmed-time.js';
import { blocks } from '../dist/storage/signal.js';

const [tolerance, hour] = [5000, 3_600_000];

t.test('a cache is current from a second before its last read to its deadline', async (t) => {
  const state = { readyAt: 0, readAt: { notifications: 5000 }, maxFeedAgeMs: 100 };
  t.same(
    [3999, 4000, 5100, 5101].map((now) => standingOf(state, 0, now)),
    ['overdue', 'current', 'current', 'overdue'],
  );
  for (const unready of [undefined, { ...state, readyAt: undefined }, { ...state, readAt: {} }])
    t.equal(standingOf(unready, 0, 5000), 'not_ready');
  t.equal(standingOf(state, blocks.content, 5000), 'blocked');
  t.equal(standingOf(state, blocks.revocation, 5000), 'revoked');
  t.equal(standingOf({ ...state, revokedAt: 0 }, blocks.content, 5000), 'revoked');
});

const start = { wall: 100 * hour, uptime: 10 * hour };
const anchor = afterReading(undefined, start);
/** The clocks after some time has passed, and the host's has stepped. */
const after = (ms, step = 0) => ({ wall: start.wall + ms + step, uptime: start.uptime + ms });
/** How much of a step counts after these readings, at the last of them. */
const believed = (readings, from = anchor) => {
  const { uptime } = readings.at(-1);
  return (
    confirmedTime(readings.reduce(afterReading, from), readings.at(-1)) - start.wall - (uptime - start.uptime)
  );
};

t.test('a step forward counts if it is small, or once it has held for an hour', async (t) => {
  const step = 9 * hour;
  t.same(
    [tolerance, tolerance + 1, -step].map((ms) => believed([after(1, ms)])),
    [tolerance, 0, -step],
  );
  t.equal(believed([after(1, step), after(hour, step)]), 0);
  t.equal(believed([after(1, step), after(hour / 2, step), after(hour + 1, step)]), step);
  t.equal(believed([after(1, step), after(hour + 1, step + tolerance)]), step + tolerance);
  t.equal(believed([after(1, step), after(hour + 1, step + tolerance + 1)]), 0, 'that is another step');
  t.equal(believed([after(1, step), after(2, tolerance), after(hour + 1, step)]), 0, 'it did not hold');
  t.equal(afterReading(anchor, after(hour, tolerance)), anchor, 'a steady clock needs no commit');
});

t.test(
  'the time that a host was off counts after a second reboot, unless the clock has gone back',
  async (t) => {
    const booted = (hours, uptime) => ({ wall: start.wall + hours * hour + uptime, uptime });
    const passed = (...readings) =>
      confirmedTime(readings.reduce(afterReading, anchor), readings.at(-1)) - start.wall;
    t.equal(passed(booted(5, 1000)), 1000);
    t.equal(passed(booted(5, 1000), booted(5, 61_000), booted(7, 2000)), 5 * hour + 63_000);
    t.equal(passed(booted(5, 61_000), booted(4, 2000)), 63_000);
  },
);

t.test('the source confirms the clock that it is nearer to, or neither', async (t) => {
  const now = after(1, 2 * hour);
  const stepped = afterReading(anchor, now);
  const told = (ms, at = now) => afterSourceTime(stepped, at, at.wall - 2 * hour + ms);
  t.same(
    [hour + 1, hour - 1].map((ms) => believed([now], told(ms))),
    [2 * hour, hour - 1],
  );
  for (const ms of [hour, 3 * hour, -hour]) t.equal(told(ms), stepped);
  const doubting = (shown) => afterSourceTime(stepped, now, now.wall - 2 * hour, shown);
  t.equal(doubting(now.wall), stepped, 'one whose own clock shows the same step says neither');
  t.not(doubting(now.wall - hour), stepped);
  const contradicted = told(0, after(hour, 2 * hour));
  t.equal(contradicted.step.since, now.wall);
  t.equal(believed([after(2 * hour - 1, 2 * hour)], contradicted), 0, 'the probation has begun again');
});
