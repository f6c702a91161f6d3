/** The files that decide each thing, and the quick tests that run them in their own process, likeliest to fail first. */
const sources = (folder, ...names) => names.map((name) => `${folder}/${name}.ts`);
const cacheTests = (...names) => names.map((name) => `packages/cache/test/${name}.test.js`);

export const areas = {
  erasure: {
    mutate: [
      // What goes: by a notice, a listing, a revocation or the clock.
      ...sources('packages/cache/src/writer', 'removals', 'suspect', 'policy', 'expiry'),
      ...sources('packages/cache/src', 'storage/confirmed-time', 'reader/standing'),
      // How its bytes go.
      ...sources('packages/cache/src', 'writer/journal', 'writer/segments', 'indexes/index-files'),
    ],
    tests: cacheTests(
      'time-rules',
      'suspect',
      'revocation',
      'zeroing',
      'expiry',
      'clock-steps',
      'retirement',
      'reader',
      'admission',
      'apply',
      'time',
      'listings',
    ),
  },
  admission: {
    mutate: ['packages/cache/src/writer/admission.ts'],
    tests: cacheTests('admission', 'apply', 'listings'),
  },
  health: {
    mutate: sources('agent/src/status', 'health', 'problems'),
    tests: ['agent/test/health.test.js'],
  },
  'life-cycle': {
    mutate: ['packages/server/src/writes/life-cycle.ts'],
    tests: ['packages/server/test/life-cycle.test.js'],
  },
  filters: {
    mutate: sources('packages/protocol/src/filter', 'evaluate', 'values', 'prefilter'),
    tests: ['packages/protocol/test/filter-truth.test.js', 'packages/protocol/test/filter.test.js'],
  },
};
