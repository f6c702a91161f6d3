/** The writer's side of the segment files: appending, zeroing and deleting. Their index files go the same way. */
import { fdatasyncSync, statSync, truncateSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { IndexFiles } from '../indexes/index-files.js';
import { damaged } from '../storage/errors.js';
import { ensureFile, eraseFile, unlessMissing, writeFully } from '../storage/layout.js';
import { SegmentFiles } from '../storage/segment-files.js';
import type { Range } from '../storage/units.js';

const zeros = Buffer.alloc(256 * 1024);
// Reading past this much costs about as much as another read.
const longestGapBytes = 8 * 1024;
const longestReadBytes = 256 * 1024;

const byPlace = (a: Range, b: Range): number => a.segment - b.segment || a.offset - b.offset;

export class Segments extends SegmentFiles {
  readonly indexes: IndexFiles;
  readonly #appended = new Set<number>();
  readonly #zeroed = new Set<number>();
  #flushing?: Promise<void>;

  constructor(dir: string) {
    super(dir, 'r+');
    this.indexes = new IndexFiles(dir);
  }

  append(segment: number, offset: number, lines: Buffer): void {
    if (offset === 0) ensureFile(this.path(segment));
    const fd = this.descriptor(segment);
    if (fd === undefined) throw damaged(this.path(segment));
    this.#appended.add(segment);
    writeFully(fd, lines, offset);
  }

  /** Starts to write appended lines out in the background, so that `syncAppended` finds little left to do. */
  flushEarly(): void {
    const segment = [...this.#appended].at(-1);
    if (this.#flushing || segment === undefined) return;
    // This uses a descriptor of its own, so `syncAppended` still hears of any failure.
    this.#flushing = syncFile(this.path(segment))
      .catch(() => undefined)
      .finally(() => (this.#flushing = undefined));
  }

  /** Must come before the commit that points at the lines. */
  syncAppended(): void {
    for (const segment of this.#appended) {
      const fd = this.descriptor(segment);
      if (fd !== undefined) fdatasyncSync(fd);
    }
    this.#appended.clear();
  }

  /** Shows `visit` each range's bytes, as `read` would give them, in the order of the files. Neighbours are read together. */
  readEach<Line extends Range>(ranges: readonly Line[], visit: (range: Line, bytes?: Buffer) => void): void {
    const sorted = ranges.toSorted(byPlace);
    for (let first = 0, end = 1; first < sorted.length; first = end++) {
      const { segment, offset, bytes } = sorted[first] as Line;
      const run = { segment, offset, bytes };
      for (let next; (next = sorted[end]) && run.bytes < longestReadBytes; end++) {
        if (next.segment !== segment || next.offset > offset + run.bytes + longestGapBytes) break;
        run.bytes = Math.max(run.bytes, next.offset + next.bytes - offset);
      }
      const held = this.read(run);
      for (const range of sorted.slice(first, end)) {
        const at = range.offset - offset;
        visit(range, held ? held.subarray(at, at + range.bytes) : this.read(range));
      }
    }
  }

  /** Overwrites lines where they lie, neighbours in one write. */
  zero(ranges: readonly Range[]): void {
    const sorted = ranges.toSorted(byPlace);
    const bySegment = new Map<number, Range[]>();
    for (const { segment, offset, bytes } of sorted) {
      if (!bySegment.has(segment)) bySegment.set(segment, []);
      const runs = bySegment.get(segment) as Range[];
      const run = runs.at(-1);
      if (run && offset <= run.offset + run.bytes + 1)
        run.bytes = Math.max(run.bytes, offset + bytes - run.offset);
      else runs.push({ segment, offset, bytes });
    }
    for (const [segment, runs] of bySegment) {
      this.#zeroed.add(segment);
      const fd = this.descriptor(segment);
      for (const { offset, bytes } of fd === undefined ? [] : runs) {
        for (let at = offset, end = offset + bytes + 1; at < end; at += zeros.length)
          writeFully(fd as number, zeros.subarray(0, end - at), at);
      }
      this.indexes.zero(segment, runs);
    }
  }

  /** Must come before the journal forgets the ranges. */
  async syncZeroed(): Promise<void> {
    const segments = [...this.#zeroed];
    this.#zeroed.clear();
    try {
      for (const segment of segments) {
        await syncFile(this.path(segment));
        if (this.indexes.has(segment)) await syncFile(this.indexes.path(segment));
      }
      await this.#flushing;
    } catch (error) {
      for (const segment of segments) this.#zeroed.add(segment);
      throw error;
    }
  }

  /** Cuts off whatever no commit has covered, but leaves the `spared` files alone. Throws if a file has less than the index says. */
  trimTo(sizes: ReadonlyMap<number, number>, spared?: ReadonlySet<number>): void {
    for (const segment of new Set([...this.list(), ...this.indexes.list()]))
      if (!sizes.has(segment) && !spared?.has(segment)) this.delete(segment);
    for (const [segment, size] of sizes) {
      const path = this.path(segment);
      const actual = unlessMissing(() => statSync(path).size) ?? 0;
      if (actual < size) throw damaged(path);
      if (actual > size) truncateSync(path, size);
    }
  }

  delete(segment: number): void {
    this.indexes.delete(segment);
    this.forget(segment);
    eraseFile(this.path(segment));
  }
}

async function syncFile(path: string): Promise<void> {
  const file = await open(path, 'r+').catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
  });
  try {
    await file?.datasync();
  } finally {
    await file?.close();
  }
}
