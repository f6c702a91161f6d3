/** The random operations. They are plain data, and a seed always gives the same ones. */
import fc from 'fast-check';
import { countedPaths, indexSets, orders, wheres } from './queries.js';
import { rowCount, sourceFaults, sourceNames } from './sources.js';

/** Filters, each with its meaning written out, so that the model needs no parser. All match group 0. */
export const filters = [
  { where: undefined, matches: () => true },
  { where: 'grp < 3', matches: ({ data }) => data.grp < 3 },
  { where: 'grp IN (0, 2, 4)', matches: ({ data }) => data.grp % 2 === 0 },
  { where: "grp != 1 AND $state = 'published'", matches: (u) => u.data.grp !== 1 && u.state === 'published' },
];

export const counterIds = ['counter0', 'counter1'];

const upTo = (max) => fc.nat({ max });
const weighted = (...pairs) => fc.oneof(...pairs.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const sometimes = (arbitrary) => weighted([3, fc.constant(undefined)], [1, arbitrary]);
const kind = (name, fields) => fc.record({ kind: fc.constant(name), ...fields }, { noNullPrototype: true });

// Busy ids race with themselves. Quiet ones keep a wrong state until a check finds it.
const id = weighted(
  [2, fc.constantFrom('a', 'a/b', 'a#b', 'a%2Fb', '..', '__proto__', 'é', '😀', 'hot1', 'hot2')],
  [2, upTo(59).map((n) => `w${n}`)],
  [3, upTo(599).map((n) => `u${n}`)],
);
// Milliseconds from now. null clears the deadline.
const lifetime = weighted(
  [1, fc.constant(-50)],
  [6, upTo(1500)],
  [2, fc.constant(600_000)],
  [2, fc.constant(null)],
);
const content = {
  id,
  grp: upTo(4),
  price: weighted([1, fc.constant(undefined)], [4, upTo(160).map((n) => n / 2)]),
  tags: fc.option(fc.array(fc.constantFrom('red', 'Red', 'é', 'new', ''), { maxLength: 3 }), {
    nil: undefined,
  }),
  photos: weighted([18, fc.constant(undefined)], [1, fc.constant(1)], [1, fc.constant(2)]),
  padding: upTo(600),
  lifetime: sometimes(lifetime),
};

const plainWrites = [
  [90, kind('create', content)],
  [220, kind('put', content)],
  [30, kind('deprecate', { id })],
  [50, kind('delete', { id })],
  [50, kind('withdraw', { id })],
  [90, kind('republish', content)],
];

const client = upTo(1);
const transaction = kind('transaction', {
  client,
  till: upTo(1),
  isRepeated: sometimes(fc.constant(true)),
  writes: fc.uniqueArray(
    weighted(
      [1, kind('create', content)],
      [2, kind('put', content)],
      [3, kind('republish', content)],
      [1, kind('withdraw', { id })],
    ),
    { maxLength: 3, selector: (write) => write.id },
  ),
});

const question = fc.record({
  where: upTo(wheres.length - 1),
  order: upTo(orders.length - 1),
  path: fc.constantFrom(...countedPaths),
  limit: fc.constantFrom(1, 7, 20, 100),
});
const source = fc.constantFrom(...sourceNames);

const link = fc.constantFrom('agent', 'agent', 'publisher');
const anyLink = ['drop', 'cut', 'delay', 'error', 'html'];
const fault = link.chain((link) =>
  kind('fault', {
    link: fc.constant(link),
    fault: fc.constantFrom(...anyLink, ...(link === 'agent' ? ['delay', 'replay', 'cached', 'refuse'] : [])),
    pick: upTo(400),
  }),
);

/** A disruption runs beside the next `overlap` operations, and strikes `afterMs` into them. */
const disruption = (name, fields) => kind(name, { overlap: upTo(60), afterMs: upTo(30), ...fields });
const filter = upTo(filters.length - 1);

const calls = [
  ...plainWrites.map(([weight, write]) => [weight * 10, write]),
  [250, kind('update', content)],
  [150, kind('extend', { ...content, lifetime })],
  [200, kind('bulk', { writes: fc.array(weighted(...plainWrites), { minLength: 2, maxLength: 12 }) })],
  [400, kind('count', { id: fc.constantFrom(...counterIds), client })],
  [100, kind('evict', { id })],
  [400, kind('patch', { id, grp: upTo(4), by: upTo(9), below: sometimes(upTo(4)) })],
  [100, kind('addByPatch', { client, till: upTo(1) })],
  [150, transaction],
  [
    600,
    kind('changeRow', {
      source,
      row: upTo(rowCount - 1),
      how: fc.constantFrom('put', 'put', 'put', 'withdraw', 'drop'),
    }),
  ],
  [2500, kind('read', { id })],
  [60, kind('readRows', { source })],
  [60, kind('query', { questions: fc.array(question, { minLength: 2, maxLength: 2 }) })],
  [20, kind('browse')],
  [30, kind('searchDisk')],
  [30, kind('cacheSnapshot')],
  [10, kind('serverSnapshot')],
  [10, kind('resetConsumer', { consumer: fc.constantFrom('search', 'webhook') })],
  [20, kind('sourceFault', { source, fault: fc.constantFrom(...Object.keys(sourceFaults)) })],
  [10, kind('webhookFault', { fault: fc.constantFrom('refuse', 'lose') })],
  [40, kind('pageSize', { limit: fc.constantFrom(undefined, undefined, 7, 40, 150) })],
  [160, fault],
];
const disruptions = [
  [33, disruption('killAgent', { againAfterMs: sometimes(upTo(600)) })],
  [
    10,
    disruption('killServer', {
      withSql: sometimes(fc.constant(true)),
      downtimeMs: fc.constantFrom(undefined, 0, 65_000),
    }),
  ],
  [1, disruption('outage')],
  [3, disruption('backUp')],
  [4, disruption('restore')],
  [
    6,
    disruption('changeFilter', {
      filter: sometimes(fc.constant('named')).chain((named) => (named ? fc.constant(named) : filter)),
    }),
  ],
  [6, disruption('redefineFilter', { filter })],
  [5, disruption('changeIndexes', { indexes: upTo(indexSets.length - 1) })],
  [16, disruption('keepTombstones', { duration: fc.constantFrom('1ms', '1h') })],
  [3, disruption('revoke')],
  [30, disruption('reinstate')],
];

const relisting = ['changeFilter', 'redefineFilter', 'keepTombstones', 'revoke'];
const calm = (each) =>
  relisting.includes(each.kind) ? { kind: 'keepTombstones', overlap: 0, afterMs: 0, duration: '1h' } : each;

/** They take turns, so that a short run has them all. Those with `needsSystem` use faketime or prlimit. */
export const mishaps = [
  { kind: 'slip', typo: 'port' },
  { kind: 'stepAgentClock', days: 60, needsSystem: true },
  { kind: 'failDisk', forMs: 300, overlap: 60, needsSystem: true },
  { kind: 'slip', typo: 'collection' },
  { kind: 'emptyListing' },
  { kind: 'stepServerClock', days: 365, needsSystem: true },
  { kind: 'slip', typo: 'name' },
  { kind: 'failDisk', forMs: 1500, overlap: 200, needsSystem: true },
  { kind: 'stepAgentClock', days: -2, needsSystem: true },
].map((mishap) => ({ isMishap: true, overlap: 0, afterMs: 0, ...mishap }));
const mishapsPerRound = 2;

/**
 * The operations of one round. A new listing heals most faults, so every other round gives few reasons for one. With
 * `planned`, those are its only disruptions and mishaps, in that order and at even distances.
 */
export function operationsOf(seed, round, count, { withSystem, planned }) {
  const roundSeed = fc.sample(fc.noBias(fc.integer()), { seed, numRuns: round + 1 })[round];
  const sample = (arbitrary, numRuns) => fc.sample(fc.noBias(arbitrary), { seed: roundSeed, numRuns });
  const operations = sample(weighted(...calls, ...(planned ? [] : disruptions)), count);
  const chosen = round % 2 ? operations.map(calm) : operations;
  const inserted =
    planned?.map((each, n) => [Math.floor((n * count) / planned.length) + n, each]) ??
    sample(upTo(count), mishapsPerRound).map((place, n) => [
      place,
      mishaps[(seed + round * mishapsPerRound + n) % mishaps.length],
    ]);
  for (const [place, each] of inserted) if (withSystem || !each.needsSystem) chosen.splice(place, 0, each);
  return chosen;
}

/** Questions for a quiet point: each filter once, under orders and counts that change from one round to the next. */
export const questionsOf = (round) =>
  wheres.map((_, where) => ({
    where,
    order: (where + round) % orders.length,
    path: countedPaths[(where + round) % countedPaths.length],
    limit: 40,
  }));
