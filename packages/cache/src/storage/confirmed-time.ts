/**
 * The time by which anything is erased. Readers hide Units by the host's clock at once. But that clock may step, so it
 * counts here only as far as the source's clock or the system's uptime bears it out.
 */

/** Routine corrections of a clock stay below this. */
export const clockToleranceMs = 5000;
/** A step of the host's clock is believed once it has held for this long, unless the source contradicts it. */
const probationMs = 3_600_000;

/** The host's clock and its uptime, read together. */
export interface ClockReading {
  wall: number;
  uptime: number;
}

/** A reading at which the time was known to be `time`. */
export interface ClockAnchor extends ClockReading {
  time: number;
  /** A step since then that is not yet believed: its size, when it was seen, and from which uptime it has held. */
  step?: { ms: number; since: number; uptime: number };
}

/** Uptime starts again at a reboot, so then at least that much has passed. */
function elapsed(anchor: ClockAnchor, { uptime }: ClockReading): number {
  return uptime < anchor.uptime - clockToleranceMs ? uptime : uptime - anchor.uptime;
}

/** The anchor's time, plus what has surely passed since. */
export function reckonedTime(anchor: ClockAnchor | undefined, now: ClockReading): number {
  return anchor ? anchor.time + elapsed(anchor, now) : now.wall;
}

/** The latest that it can be now. Any later stamp was made by a fast clock. */
export function latestPossibleTime(anchor: ClockAnchor | undefined, now: ClockReading): number {
  return Math.floor(Math.max(now.wall, reckonedTime(anchor, now)));
}

/** What the host's clock would show if it had not stepped. */
export function steadyWall(anchor: ClockAnchor | undefined, now: ClockReading): number {
  return anchor ? anchor.wall + elapsed(anchor, now) : now.wall;
}

/** The host's time, unless that is ahead of what can be reckoned. */
export function confirmedTime(anchor: ClockAnchor | undefined, now: ClockReading): number {
  const reckoned = reckonedTime(anchor, now);
  return now.wall <= reckoned + clockToleranceMs ? now.wall : Math.floor(reckoned);
}

/** The anchor after a look at the host's clock. It is the same object if there is nothing to store. */
export function afterReading(anchor: ClockAnchor | undefined, now: ClockReading): ClockAnchor {
  if (!anchor) return { ...now, time: now.wall };
  const { step } = anchor;
  const ms = now.wall - steadyWall(anchor, now);
  const carried = { time: reckonedTime(anchor, now), wall: now.wall - ms, uptime: now.uptime };
  const hasRebooted = now.uptime < anchor.uptime - clockToleranceMs;
  if (Math.abs(ms) <= clockToleranceMs) return step || hasRebooted ? carried : anchor;
  if (step && !hasRebooted && Math.abs(ms - step.ms) <= clockToleranceMs) {
    if (now.uptime - step.uptime >= probationMs) return { ...now, time: now.wall };
    // A reboot shows only as an uptime below the anchor's, so that is kept recent.
    return now.uptime - anchor.uptime < 60_000 ? anchor : { ...carried, step };
  }
  // A host that never stays up for the probation still gets on: a step that has outlived a reboot is believed.
  const survived = step && hasRebooted && now.wall >= step.since ? Math.max(step.ms, 0) : 0;
  const next = { time: carried.time + survived, wall: carried.wall + survived, uptime: now.uptime };
  return { ...next, step: { ms: ms - survived, since: now.wall, uptime: now.uptime } };
}

/**
 * The anchor after the source has given its time. A step is believed if the source agrees, and starts its probation
 * again if the source agrees with the clock as it was. A source whose own clock is slow delays no erasure.
 * A source that doubts its own clock gives the `time` that it is sure of, and what that clock has `shown`. If it shows
 * the same step, as after a power cut, that is no contradiction.
 */
export function afterSourceTime(
  anchor: ClockAnchor | undefined,
  now: ClockReading,
  time: number,
  shown = time,
): ClockAnchor | undefined {
  const wall = steadyWall(anchor, now);
  const ms = now.wall - wall;
  const agreesWith = (clock: number, source = time): boolean => Math.abs(source - clock) < Math.abs(ms) / 2;
  if (Math.abs(ms) <= clockToleranceMs || agreesWith(now.wall))
    return { ...now, time: Math.max(time, now.wall) };
  if (!agreesWith(wall) || agreesWith(now.wall, shown)) return anchor;
  const step = { ms, since: anchor?.step?.since ?? now.wall, uptime: now.uptime };
  return { time: Math.max(time, wall), wall, uptime: now.uptime, step };
}
