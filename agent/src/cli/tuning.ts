import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { setFlagsFromString } from 'node:v8';

const firstConnection = 'undici:client:beforeConnect';
const longestWaitMs = 300;

/**
 * Fits V8 to following feeds. A changed flag makes Node.js compile its own modules anew, and a source loads many of
 * them. So this waits for the first connection, or for a moment if there is none.
 */
export function tuneForSyncing({ isDaemon = false } = {}): void {
  const timer = setTimeout(tune, longestWaitMs).unref();
  subscribe(firstConnection, tune);

  function tune(): void {
    clearTimeout(timer);
    unsubscribe(firstConnection, tune);
    // Optimizing undici's HTTP parser takes 60 ms and 35 MB. A short run would wait for it, and so would a removal.
    setFlagsFromString('--no-wasm-dynamic-tiering');
    setFlagsFromString('--no-wasm-tier-up');
    // By default the heap may grow fourfold between collections, which costs a long catch-up 50 MB in spent fragments.
    setFlagsFromString('--heap-growing-percent=130');
    // Node.js 20 optimizes much of a notification's path within its first few hundred runs, and the compiler's threads
    // then take the core that a removal needs. This spreads that work out. Later versions do not have the flag.
    if (isDaemon && process.version.startsWith('v20.')) setFlagsFromString('--interrupt-budget=500000');
  }
}
