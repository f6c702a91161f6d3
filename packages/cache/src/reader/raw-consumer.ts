/** A change stream for code that keeps a copy elsewhere: Units as stored, and the facts that say when the copy is whole. */
import { isQueued, nextRemovals, queueLength } from '../storage/queues.js';
import { RawUnits, type RawUnit } from './raw-units.js';
import { deadlineOf } from '../storage/state.js';
import { findUnits } from '../storage/units.js';
import { readBatch, type BareEvent, type Batch } from './next-batch.js';
import type { CacheStanding, ChangeOptions } from './types.js';
import type { View } from './view.js';
import { waitFor } from './watch.js';

/** One event of a raw change stream. */
export type RawEvent = RawUnit | BareEvent;

/** Where a consumer and its cache stand at one instant. */
export interface ConsumerPosition {
  standing: CacheStanding;
  /** When the cache's reads begin to fail, in milliseconds since 1970. */
  deadline?: number;
  /** How long Units are kept after they are received, or `Infinity`. */
  cleanAfterMs: number;
  /** It has not yet acknowledged the end of its listing. */
  isListing: boolean;
  owesRemovals: boolean;
  /** The License is revoked or the Collection deleted, so a copy may hold nothing. */
  isErased: boolean;
}

interface Requests {
  readonly name: string;
  acknowledge(token: string): Promise<void>;
  reset(): Promise<void>;
}

/** Its `read`, `next`, `acknowledge` and `reset` are those of `Consumer`. The subscription must keep `data`. */
export class RawConsumer {
  readonly #view: View;
  readonly #closed: AbortSignal;
  readonly #consumer: Requests;
  readonly #units: RawUnits;
  #last?: { token: string; limit: number };

  /** @internal Use `Consumer.raw`. */
  constructor(view: View, closed: AbortSignal, consumer: Requests) {
    this.#view = view;
    this.#closed = closed;
    this.#consumer = consumer;
    this.#units = new RawUnits(view);
  }

  read({ limit = 500 }: ChangeOptions = {}): Batch<RawUnit> | undefined {
    const batch = readBatch(this.#view, this.#consumer.name, this.#units, limit);
    this.#last = batch && { token: batch.token, limit };
    return batch;
  }

  /** In a listing, prepares the batch after the one last read, while the caller waits for its target. Never rejects. */
  async readAhead(): Promise<void> {
    if (this.#last) await this.#units.readAhead(this.#last.token, this.#last.limit);
  }

  next({ limit, signal }: ChangeOptions = {}): Promise<Batch<RawUnit> | undefined> {
    return waitFor(this.#view, () => this.read({ limit }), signal ? [signal, this.#closed] : [this.#closed]);
  }

  acknowledge(token: string): Promise<void> {
    return this.#consumer.acknowledge(token);
  }

  reset(): Promise<void> {
    return this.#consumer.reset();
  }

  /** It takes the same time however much is owed. */
  position(): ConsumerPosition {
    const view = this.#view;
    const { name } = this.#consumer;
    return view.guarded(() => {
      const standing = view.standing();
      const { state, cleanAfterMs } = view;
      // A copy of a retired cache has nothing of the Collection that was deleted.
      const isDeleted =
        !!state && state.deletedInListing === state.listing && state.consumersHold === undefined;
      return {
        standing,
        deadline: state && deadlineOf(state),
        cleanAfterMs,
        isListing: state?.consumers.find((each) => each.name === name)?.phase !== 'following',
        // After the deadline has been read, so that no removal from before that deadline is missed.
        owesRemovals: state !== undefined && nextRemovals(view.index, name, 1).length > 0,
        isErased: standing === 'revoked' || (standing === 'not_ready' && isDeleted),
      };
    });
  }

  /** How many changes and removals it has not acknowledged. */
  owedCount(): number {
    const { name } = this.#consumer;
    return this.#read((index) => queueLength(index, 'changes', name) + queueLength(index, 'removals', name));
  }

  /** Whether a change or removal of this id is not yet acknowledged. */
  isOwed(id: string): boolean {
    return this.#read((index) => isQueued(index, this.#consumer.name, id));
  }

  /** Those of the ids that the cache does not hold. */
  lacks(ids: readonly string[]): string[] {
    const held = new Set(this.#read((index) => findUnits(index, JSON.stringify(ids))).map(({ id }) => id));
    return ids.filter((id) => !held.has(id));
  }

  /** Throws unless the cache may be read. */
  #read<T>(read: (index: View['index']) => T): T {
    const view = this.#view;
    return view.guarded(() => {
      view.check();
      return read(view.index);
    });
  }
}
