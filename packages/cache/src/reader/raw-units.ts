/** Reads the Units of a raw change stream: neighbouring lines in one call, and a listing's next batch ahead of time. */
import { setImmediate } from 'node:timers/promises';
import { fromToken } from '../control/messages.js';
import type { ConsumerState } from '../storage/state.js';
import { isIntact, type ServedRow } from '../storage/units.js';
import { listingBatch, type Batch, type UnitFormat } from './next-batch.js';
import { latestTime, type View } from './view.js';

/** A Unit whose `data` has not been parsed. */
export interface RawUnit {
  type: 'raw';
  id: string;
  version: number;
  /** When it expires or is due for auto-clean, in milliseconds since 1970, or `Infinity`. */
  hiddenFrom: number;
  json: Buffer;
}

const longestRunBytes = 2 ** 20;
// Between slices the caller's sockets are served, and the agent applies removals.
const unitsPerSlice = 250;

export class RawUnits implements UnitFormat<RawUnit> {
  // A database takes large batches faster.
  readonly batchBytes: number = 8 * 2 ** 20;
  readonly #view: View;
  /** The rows that are expected, and the index of the next. */
  #rows: readonly ServedRow[] = [];
  #next = 0;
  /** The lines of the expected rows before `end`, which start at `offset` in their segment. */
  #run?: { end: number; offset: number; lines?: Buffer };
  #ahead?: { nonce: string; after: string; limit: number; epoch: number; batch: Batch<RawUnit> };

  constructor(view: View) {
    this.#view = view;
  }

  expect(rows: readonly ServedRow[]): void {
    [this.#rows, this.#next, this.#run] = [rows, 0, undefined];
  }

  toEvent(view: View, found: ServedRow, now: number): RawUnit | undefined {
    let [row, json] = [found, this.#lineOf(found)];
    if (!json || view.hiddenFrom(row) <= now || !isIntact(row, json)) {
      // This tells a Unit that has moved or gone from one that is damaged.
      const loaded = view.load(found, now);
      if (!loaded) return undefined;
      [row, json] = [loaded.row, Buffer.from(loaded.json)];
    }
    const at = view.hiddenFrom(row);
    return {
      type: 'raw',
      id: row.id,
      version: row.version,
      hiddenFrom: at > latestTime ? Infinity : at,
      json,
    };
  }

  /** It is dropped if any Unit has been replaced or removed since it was read. */
  takeReadAhead({ nonce, after }: ConsumerState, limit: number): Batch<RawUnit> | undefined {
    const ahead = this.#ahead;
    this.#ahead = undefined;
    const isSamePlace = ahead?.nonce === nonce && ahead.after === after && ahead.limit === limit;
    return isSamePlace && ahead.epoch === this.#view.epoch ? ahead.batch : undefined;
  }

  /** Reads the batch that follows the one with `token`, if that is part of a listing. */
  async readAhead(token: string, limit: number): Promise<void> {
    const view = this.#view;
    const [start, { epoch }] = [fromToken(token), view];
    const batch: Batch<RawUnit> = { events: [], token };
    if (start.part !== 'listing') return;
    try {
      for (let { after } = start, bytes = 0; batch.events.length < limit && bytes < this.batchBytes;) {
        await setImmediate();
        const now = view.check();
        if (view.epoch !== epoch) return;
        const count = Math.min(unitsPerSlice, limit - batch.events.length);
        const room = this.batchBytes - bytes;
        const slice = listingBatch<RawUnit>(view, this, { nonce: start.nonce, after }, count, now, room);
        const reached = fromToken(slice.token);
        // A slice that passed over a hidden Unit says so in its token, so it is left to an ordinary read.
        if (reached.part !== 'listing' || reached.hiddenThrough !== undefined) break;
        for (const event of slice.events) bytes += event.type === 'raw' ? event.json.length : 0;
        batch.events.push(...slice.events);
        [batch.token, after] = [slice.token, reached.after];
      }
      if (batch.events.length > 0)
        this.#ahead = { nonce: start.nonce, after: start.after, limit, epoch, batch };
    } catch {
      // The next read meets the same failure, and reports it.
    }
  }

  /** An expected row's line, unchecked. */
  #lineOf(row: ServedRow): Buffer | undefined {
    if (this.#rows[this.#next] !== row) return undefined;
    if (!this.#run || this.#next >= this.#run.end) this.#run = this.#readRun(row);
    const start = row.offset - this.#run.offset;
    const line = this.#run.lines?.subarray(start, start + row.bytes);
    if (++this.#next === this.#rows.length) this.expect([]);
    return line;
  }

  /** Reads the next expected row's line, and with it those of the rows that lie right behind it. */
  #readRun({ segment, offset, bytes }: ServedRow): { end: number; offset: number; lines?: Buffer } {
    let end = this.#next + 1;
    for (let row; (row = this.#rows[end]) && bytes < longestRunBytes; end++) {
      if (row.segment !== segment || row.offset !== offset + bytes + 1) break;
      bytes += 1 + row.bytes;
    }
    const lines = this.#view.segments.read({ segment, offset, bytes });
    return { end, offset, lines: lines && Buffer.from(lines) };
  }
}
