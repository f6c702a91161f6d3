import { randomUUID } from 'node:crypto';
import { checkEncoding, loadReaders, type DateOptions, type ReadOptions } from '@ebbline/files';
import { EbblineError } from '@ebbline/protocol';
import { flagsAsKeys, repeatedIdsNote, withKeys } from '../record-problems.js';
import type { Batch, BatchRequest, Source, SourceChange, SourceContext, SourceFacts } from '../source.js';
import { readChanges, type ChangeOptions } from './changes.js';
import type { Edition, FileLocation } from './locations.js';

// A larger batch is no faster, and leaves more garbage in the heap.
const batchRecords = 5000;
const batchCharacters = 2 * 2 ** 20;

/** Checks the options that need the readers' code, and opens the source. */
export async function openFileSource(
  locate: () => Promise<FileLocation>,
  options: Omit<ReadOptions, 'note'> & DateOptions,
  context: SourceContext,
): Promise<Source> {
  try {
    if (options.encoding !== undefined) checkEncoding(options.encoding);
    const dates = options.expiresField === undefined ? undefined : await import('@ebbline/files/dates');
    await loadReaders();
    const readExpiry = dates?.expiryReader(options);
    return new FileSource(await locate(), { ...options, readExpiry }, context.requestTimeoutMs / 2);
  } catch (error) {
    throw withKeys(error);
  }
}

/** One pass through the file, which stays open from one batch to the next. */
interface Pass {
  readonly stop: AbortController;
  readonly edition: Edition;
  readonly chunks: AsyncGenerator<SourceChange[]>;
  readonly notes: Set<string>;
  /** What the next request must bring. */
  cursor?: string;
  /** The chunk that the last batch did not wait for, or the failure that followed it. */
  next?: Promise<IteratorResult<SourceChange[]>>;
}

/** Each new edition of the file is a whole listing. The last batch's cursor names the edition. */
class FileSource implements Source {
  readonly #location: FileLocation;
  readonly #options: Omit<ChangeOptions, 'note'>;
  /** A batch is given after this long however small it is, so that a slow download outlasts `requestTimeout`. */
  readonly #batchMs: number;
  #pass: Pass | undefined;

  constructor(location: FileLocation, options: Omit<ChangeOptions, 'note'>, batchMs: number) {
    this.#location = location;
    this.#options = options;
    this.#batchMs = batchMs;
  }

  async describe(): Promise<SourceFacts> {
    return { removalsKeptMs: 0, wholeListings: true, resumable: false };
  }

  async read({ cursor, previous, signal }: BatchRequest): Promise<Batch> {
    if (cursor === undefined) this.#pass?.stop.abort();
    else if (cursor !== this.#pass?.cursor)
      throw new EbblineError('cursor_refused', 'The file must be read again from its start');
    const stop = cursor === undefined ? new AbortController() : (this.#pass as Pass).stop;
    const abort = (): void => stop.abort();
    signal.addEventListener('abort', abort);
    let timer: NodeJS.Timeout | undefined;
    const due = new Promise<undefined>(
      (resolve) => (timer = setTimeout(() => resolve(undefined), this.#batchMs)),
    );
    try {
      const pass = cursor === undefined ? await this.#begin(previous, stop) : this.#pass;
      if (pass) return await nextBatch(pass, due);
      return { changes: [], cursor: previous as string, caughtUp: true, unchanged: true };
    } catch (error) {
      abort();
      throw withKeys(error);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    }
  }

  async close(): Promise<void> {
    this.#pass?.stop.abort();
    await this.#location.close?.();
  }

  async #begin(previous: string | undefined, stop: AbortController): Promise<Pass | undefined> {
    const known = previous?.startsWith('{') ? (JSON.parse(previous) as Edition) : {};
    const file = await this.#location.open(known, stop.signal);
    if (!file) return undefined;
    const notes = new Set<string>();
    const chunks = readChanges(file, { ...this.#options, note: (text) => void notes.add(text) });
    return (this.#pass = { stop, edition: file.edition, chunks, notes });
  }
}

/** The records before a failure are given first, since they may be withdrawals. The next call throws it. */
async function nextBatch(pass: Pass, due: Promise<undefined>): Promise<Batch> {
  const changes: SourceChange[] = [];
  let caughtUp = false;
  for (let characters = 0; !caughtUp && changes.length < batchRecords && characters < batchCharacters;) {
    pass.next ??= pass.chunks.next();
    const chunk = await Promise.race([pass.next, due]).catch((error: unknown) => {
      if (changes.length === 0) throw error;
    });
    if (!chunk) break;
    pass.next = undefined;
    caughtUp = chunk.done === true;
    for (const change of chunk.done ? [] : chunk.value) {
      changes.push(change);
      if (change.type === 'update') characters += change.json?.length ?? 0;
    }
  }
  // The cache's index takes ids faster in order. The sort is stable, so the last record of an id still wins.
  changes.sort((a, b) => (a.id === b.id ? 0 : (a.id ?? '') < (b.id ?? '') ? -1 : 1));
  if (changes.some(({ id }, at) => id !== undefined && id === changes[at + 1]?.id))
    pass.notes.add(repeatedIdsNote);
  pass.cursor = caughtUp ? undefined : randomUUID();
  const notes = [...pass.notes].map(flagsAsKeys);
  return { changes, cursor: pass.cursor ?? JSON.stringify(pass.edition), caughtUp, notes };
}
