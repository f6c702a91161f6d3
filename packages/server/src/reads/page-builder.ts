/** Goes through batches of rows, and collects the lines of those that a reply takes. */
import { limits, textSlicer, type Filter } from '@ebbline/protocol';
import { freeBuffer } from '@ebbline/runtime';
import type { Head, LiveHead } from '../storage/rows.js';
import { windowRows, type Bounds, type RowBatch } from '../storage/row-batch.js';
import { EntryList } from './entry-list.js';
import { FilterRunner } from './filter-runner.js';

const mostPiecesOfBatch = 8;
const newline = Buffer.from('\n');
// Bounds the work of one request where rows are big and few match.
const scanBytes = 8 * limits.fragmentBytes;

/** A cursor over the rows. It parses a row only when asked, and copies no long run of `data`. */
export class PageBuilder {
  /** Rows examined. */
  scanned = 0;
  scannedBytes = 0;
  /** The current row's place in its batch. */
  index = -1;

  readonly #runner: FilterRunner | undefined;
  readonly #limit: number;
  readonly #pieces: Buffer[] = [];
  #batch: RowBatch<unknown> = { heads: [], sizes: [], payload: Buffer.alloc(0), isLast: false };
  #slice: ReturnType<typeof textSlicer> | undefined;
  /** How many of the pieces come from earlier batches. */
  #earlierPieces = 0;
  #passedOver = 0;
  #takenBytes = 0;
  // The current row's line, and the run of taken lines that is still growing.
  #start = 0;
  #end = -1;
  #runStart = 0;
  #runEnd = -1;

  constructor(
    filter: Filter | undefined,
    limit: number = limits.fragmentChanges,
    readonly entries = new EntryList('units'),
  ) {
    this.#runner = filter && new FilterRunner(filter);
    this.#limit = limit;
  }

  /** Every row has been examined. */
  get isAtEnd(): boolean {
    return this.#batch.isLast && this.isAtEndOfBatch;
  }

  get isAtEndOfBatch(): boolean {
    return this.index === this.#batch.sizes.length - 1;
  }

  /** Rows remain, and this request may examine more. */
  get wantsMore(): boolean {
    return (
      !this.isAtEnd &&
      !this.#isFull &&
      this.scanned + this.#passedOver < limits.fragmentScan &&
      this.scannedBytes < scanBytes
    );
  }

  /** How much to read next. Without a filter: what the reply can take, or as many rows as it has left out so far. */
  get bounds(): Bounds {
    const rows = limits.fragmentScan - this.scanned;
    if (this.#runner) return { rows, bytes: limits.fragmentBytes };
    return {
      rows: Math.min(rows, Math.max(this.#limit, this.scanned) - this.entries.length),
      bytes: limits.fragmentBytes - this.#takenBytes,
    };
  }

  get #isFull(): boolean {
    return (
      this.#runner?.isOutOfTime === true ||
      this.entries.length >= this.#limit ||
      this.#takenBytes >= limits.fragmentBytes
    );
  }

  load(batch: RowBatch<unknown>): void {
    this.#closeRun();
    // Scattered lines are copied out, so that they do not keep their whole batch alive until the reply is sent.
    const pieces = this.#pieces.length - this.#earlierPieces;
    const isScattered = pieces > mostPiecesOfBatch;
    if (isScattered) this.#pieces.push(Buffer.concat(this.#pieces.splice(this.#earlierPieces)));
    if (isScattered || pieces === 0) freeBuffer(this.#batch.payload);
    this.#earlierPieces = this.#pieces.length;
    this.#batch = batch;
    this.#slice = undefined;
    if (batch.windowEnd !== undefined) this.#passedOver += Math.max(0, windowRows - batch.sizes.length);
    this.index = this.#end = -1;
  }

  /** Moves to the batch's next row, unless there is none or the reply is full. */
  next(): boolean {
    const size = this.#batch.sizes[this.index + 1];
    if (size === undefined || this.#isFull) return false;
    this.index++;
    this.scanned++;
    if (size !== 0) {
      this.#start = this.#end + 1;
      this.#end = this.#start + Math.abs(size);
      this.scannedBytes += Math.abs(size);
    }
    return true;
  }

  get isServable(): boolean {
    return (this.#batch.sizes[this.index] as number) > 0;
  }

  get #headJson(): string {
    return this.#batch.heads[this.index] as string;
  }

  /** For a row that has `data`. */
  get dataJson(): string {
    return (this.#slice ??= textSlicer(this.#batch.payload))(this.#start, this.#end);
  }

  head(): Head {
    return JSON.parse(this.#headJson) as Head;
  }

  /** For a row that has `data`. */
  matches(): boolean {
    if (!this.#runner) return true;
    const { filter } = this.#runner;
    const json = filter.readsData ? this.dataJson : 'null';
    const test = (): boolean =>
      filter.mayMatch(json) &&
      (filter.mustMatch(json) || filter.matches(this.head() as LiveHead, JSON.parse(json)));
    return this.#runner.run(test, Math.max(json.length, limits.idBytes));
  }

  /** Adds the current row's head to the entries, and its line to the payload. */
  take(): void {
    this.entries.addUnit(this.#headJson, this.#end - this.#start);
    if (this.#runEnd < 0 || this.#start !== this.#runEnd + 1) {
      this.#closeRun();
      this.#runStart = this.#start;
    }
    this.#runEnd = this.#end;
    this.#takenBytes += this.#end - this.#start;
  }

  /** The payload of the reply, in pieces. */
  payload(): Buffer[] {
    this.#closeRun();
    return this.#pieces;
  }

  #closeRun(): void {
    if (this.#runEnd >= 0)
      this.#pieces.push(this.#batch.payload.subarray(this.#runStart, this.#runEnd), newline);
    this.#runEnd = -1;
  }
}
