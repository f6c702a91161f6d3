/** What the server should hold: a Map, and the life cycle in a few lines. It shares no code with the product. */
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';

export const timeOf = (iso) => (iso ? Date.parse(iso) : undefined);
export const isLiveAt = (unit, now) => unit?.data !== undefined && !(timeOf(unit.expiresAt) <= now);

/** The fields on which a Unit, wherever it is read, must agree with the write that made it. A patch may put `price` last. */
export const essence = ({ id, version, state, data, expiresAt, republishedAt }) =>
  JSON.stringify({
    id,
    version,
    state,
    expiresAt,
    republishedAt,
    price: data?.price,
    data: data && { ...data, price: undefined },
  });

/** What a write does at one moment: `{ error }`, or an `outcome` with the `next` state if there is one. */
function predict(unit, write, now, isConfirmed) {
  const { op, data, expiresAt } = write;
  const live = isLiveAt(unit, now) ? unit : undefined;
  const isWithdrawn = unit?.state === 'withdrawn';
  if (op === 'withdraw') return isWithdrawn ? {} : { next: { state: 'withdrawn' } };
  if (op === 'delete') return live || (!isConfirmed && unit?.expiresAt) ? { next: { state: 'deleted' } } : {};
  if (!live && op === 'update') return { error: 'not_found' };
  if (isWithdrawn && op !== 'republish') return { error: 'withdrawn' };
  if (live && op === 'create') return { error: 'already_exists' };
  if (!live && (op === 'deprecate' || op === 'patch')) return { error: 'not_found' };
  if (op === 'patch') return patched(live, write);
  if (op === 'deprecate')
    return live.state === 'deprecated' ? {} : { next: { ...live, state: 'deprecated' } };
  const deadline = expiresAt === undefined ? live?.expiresAt : (expiresAt ?? undefined);
  const next = { state: live?.state ?? 'published', data, expiresAt: deadline };
  return {
    next: isLiveAt(next, now) || !isConfirmed ? next : { state: 'expired', expiresAt: deadline },
    isNew: !live,
  };
}

function patched(unit, { grp, by, below = Infinity }) {
  if (unit.data.grp >= below) return { error: 'condition_failed' };
  const data = { ...unit.data, grp, price: (unit.data.price ?? 0) + by, tags: undefined };
  return { next: { ...unit, data } };
}

function agrees({ error, next, isNew }, result) {
  if (error || result.error) return error === result.error?.code;
  if (!next) return result.outcome === 'unchanged';
  if (result.outcome === 'unchanged') return false;
  const isCreation = next.data && result.outcome ? result.outcome === 'created' : Boolean(isNew);
  return isDeepStrictEqual(
    [next.state, next.expiresAt, Boolean(isNew)],
    [result.state, result.expiresAt, isCreation],
  );
}

export class Model {
  /** All that a backup holds, and a restore takes back. */
  stored = {
    units: new Map(),
    counts: new Map(),
    tills: [0, 0],
    totalsSeen: new Set(),
    namedFilter: 1,
    isRevoked: false,
  };
  /** Every version ever acknowledged, also in histories that a restore undid. */
  versions = new Map();
  /** The first version to hold each mark. */
  marks = new Map();
  /** The highest version that each id ever had. */
  highest = new Map();
  /** The last version to have each pair of id and deadline. */
  #deadlines = new Map();
  /** How many restores there have been. */
  history = 0;
  /** After downtime or a restore the server may doubt its clock. It then hides what has expired, but keeps it. */
  mayDoubtClock = false;
  /** Each is called with every acknowledged change, and when its write was sent. */
  listeners = new Set();

  /** Holds a write's result against the life cycle. The server decided at some time from `sentAt` to now. */
  write(write, result, sentAt) {
    const { id, op } = write;
    const unit = this.stored.units.get(id);
    const deadlines = [unit?.expiresAt, write.expiresAt].map(timeOf);
    const moments = [sentAt, ...deadlines.filter((at) => at > sentAt && at <= Date.now())];
    const certainties = this.mayDoubtClock ? [true, false] : [true];
    const predictions = moments.flatMap((now) => certainties.map((each) => predict(unit, write, now, each)));
    const match = predictions.find((prediction) => agrees(prediction, result));
    const story = { write, unit, predictions, result: result.error?.message ?? result };
    assert(match, `A write had the wrong result: ${JSON.stringify(story)}`);
    if (!match.next) return;

    const { version, republishedAt } = result;
    assert(version > (this.highest.get(id) ?? 0), `The version of ${id} did not rise`);
    assert(!this.versions.has(version), `Version ${version} was used twice`);
    if (op === 'republish') assert(timeOf(republishedAt) >= sentAt, `${id} has no new republishedAt`);
    else assert.equal(republishedAt, unit?.republishedAt, `${id} changed its republishedAt`);
    this.#record({ ...match.next, id, version, republishedAt }, sentAt);
  }

  /** Takes the result of one increment. Several may share a version, and they are answered in any order. */
  count(unit) {
    const { counts, units } = this.stored;
    counts.set(unit.id, (counts.get(unit.id) ?? 0) + 1);
    const isLater = (other) => !other || unit.data.count > other.data.count;
    if (isLater(units.get(unit.id))) this.#record(unit);
    else if (isLater(this.versions.get(unit.version))) this.versions.set(unit.version, unit);
  }

  /** Whether a Unit is a version just as it was written, or with the nearer deadline of a later one. */
  wrote(unit) {
    const { id, version, expiresAt } = unit;
    const written = this.versions.get(version) ?? {};
    const isNearer =
      this.#deadlines.get(`${expiresAt} ${id}`) > version &&
      timeOf(expiresAt) < (timeOf(written.expiresAt) ?? Infinity);
    return essence(unit) === essence(isNearer ? { ...written, expiresAt } : written);
  }

  restore(backup) {
    this.stored = structuredClone(backup);
    this.history++;
    this.mayDoubtClock = true;
  }

  #record(unit, sentAt) {
    const { id, version, data } = unit;
    this.stored.units.set(id, unit);
    this.versions.set(version, unit);
    this.highest.set(id, version);
    this.#deadlines.set(`${unit.expiresAt} ${id}`, version);
    if (data?.mark && !this.marks.has(data.mark)) this.marks.set(data.mark, unit);
    for (const listener of this.listeners) listener(unit, sentAt);
  }
}
