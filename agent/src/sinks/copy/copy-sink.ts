/** Keeps a copy in a database or search engine equal to the cache, and hidden whenever that is in doubt. */
import type { ConsumerPosition, RawConsumer, RawEvent } from '@ebbline/cache';
import type { Sink, SinkContext } from '../sink.js';
import { Claim } from './claim.js';
import { Lease } from './lease.js';
import type { CopyChange, CopyConfig, CopyState, CopyTarget } from './target.js';

// How often an idle sink reads the copy's state, which tells of a restore or of another agent.
const checkEveryMs = 2000;
// Counting reads every row on both sides, so a larger copy is counted less often.
const countEveryMsPerRow = 0.1;
// A copy that lacks more of its Units than this is hidden while it is filled again.
const mostMissingShare = 0.01;

/**
 * A listing writes over the rows in place and then removes those that the cache lacks, so readers keep a whole copy
 * and rows that refer to it survive. Batches are read from the cache just before they are written, one at a time and
 * under a `Claim`, so an older version never replaces a newer one.
 */
export class CopySink implements Sink<RawEvent> {
  readonly changes: RawConsumer;
  readonly #config: CopyConfig;
  readonly #target: CopyTarget;
  readonly #context: SinkContext;
  readonly #claim: Claim;
  readonly #lease: Lease;
  /** When the state is next read, and the rows next counted, on the monotonic clock. */
  #checkAt = -Infinity;
  #inspectAt = -Infinity;
  /** False at the start and after any failure, until the target's objects have been looked at. */
  #isPrepared = false;
  /** The copy was empty when this listing began, so there is nothing to sweep at its end. */
  #beganEmpty = false;
  /** A sweep takes one page a turn, so that removals can go between. */
  #sweep: AsyncGenerator<string[], void> | undefined;

  constructor(config: CopyConfig, target: CopyTarget, context: SinkContext) {
    this.changes = context.collection.consumer(context.consumer).raw;
    this.#config = config;
    this.#target = target;
    this.#context = context;
    this.#claim = new Claim(config, target, context);
    this.#lease = new Lease(target, context.clock);
  }

  async maintain(isLast: boolean): Promise<number> {
    const position = this.changes.position();
    const now = this.#context.clock.monotonic();
    const mustCheck = !this.#isPrepared || now >= this.#checkAt;
    const isSettled = this.#isSettled(position);
    const mustInspect = isSettled && now >= this.#inspectAt;
    const mustRelist = position.standing === 'current' && this.#needsListing(position);
    const mustEmpty = position.isErased && (mustCheck || isLast);
    const isLeaseDue = this.#lease.isDue(position, isSettled, isLast);
    if (mustCheck || mustInspect || mustRelist || mustEmpty || isLeaseDue) {
      await this.#attempt(async () => {
        if (mustEmpty) await this.#keepEmpty();
        if (mustInspect) await this.#inspect();
        await this.#relistIfNeeded();
        await this.#updateLease(isLast);
      });
    }
    return this.#lease.longestWaitMs;
  }

  deliver(events: readonly RawEvent[]): Promise<'again' | void> {
    return this.#attempt(async (wasInStep) => {
      // The consumer has been reset, so this batch no longer counts.
      if (!wasInStep) return 'again';
      switch (events[0]?.type) {
        case 'overdue':
          return this.#lease.hide();
        case 'resumed':
          return;
        case 'revoked':
          return this.#emptyPage();
        case 'reset':
          this.#sweep = undefined;
          this.#beganEmpty = await this.#isEmpty();
          return;
        case 'listed':
          return this.#endListing();
        default:
          return this.#apply(events);
      }
    });
  }

  close(): Promise<void> {
    return this.#target.close();
  }

  /** Runs `work` once the copy is known to be this agent's. If a removal cannot be applied, the copy is hidden. */
  async #attempt<T>(work: (wasInStep: boolean) => Promise<T>): Promise<T> {
    const { owesRemovals } = this.changes.position();
    let isOurs = false;
    try {
      await this.#claim.load();
      this.#checkAt = this.#context.clock.monotonic() + checkEveryMs;
      isOurs = this.#claim.state !== undefined;
      return await work(await this.#bringInStep());
    } catch (error) {
      [this.#isPrepared, this.#sweep] = [false, undefined];
      // If the target takes no write at all, its deadline hides it, and the first error says why.
      if (isOurs && owesRemovals) await this.#lease.hide().catch(() => undefined);
      throw error;
    }
  }

  /** Starts the copy over unless it is as this agent left it, and says whether it was. */
  async #bringInStep(): Promise<boolean> {
    const claim = this.#claim;
    const isInStep = claim.isInStep(this.changes.position().isListing);
    const lacksParts = !(isInStep && this.#isPrepared) && (await this.#target.prepare());
    if (!isInStep || lacksParts) await this.#startOver('is not as this agent left it');
    else if (!claim.isHeld) await this.#write({});
    if (!this.#isPrepared) claim.saveNote({ refused: await this.#target.refusals() });
    this.#isPrepared = true;
    return isInStep && !lacksParts;
  }

  /** In this order, a crash or a full disk at any point leaves the copy hidden and still out of step. */
  async #startOver(reason: string, isHidden = true): Promise<void> {
    if (this.#claim.state ?? this.#claim.note.step)
      this.#context.log.warn(
        { event: 'copy_relist' },
        `${this.#config.location()} ${reason}, so it is listed again`,
      );
    if (isHidden) await this.#lease.hide();
    await this.changes.reset();
    [this.#beganEmpty, this.#sweep] = [false, undefined];
    await this.#write({ shape: this.#shape(), ...(isHidden && { isComplete: false }) });
  }

  #isSettled(position: ConsumerPosition): boolean {
    return isFollowing(position) && this.#claim.state?.isComplete === true;
  }

  #shape({ cleanAfterMs } = this.changes.position()): string {
    return `${this.#config.shape} for ${cleanAfterMs}`;
  }

  #needsListing(position: ConsumerPosition): boolean {
    const { shape, isComplete } = this.#claim.state ?? {};
    return shape !== this.#shape(position) || (!isComplete && !position.isListing);
  }

  /** After a change of columns or of auto-clean, a revocation, or a time out of the configuration. */
  async #relistIfNeeded(): Promise<void> {
    const position = this.changes.position();
    if (position.standing !== 'current' || !this.#needsListing(position)) return;
    await this.changes.reset();
    await this.#write({ shape: this.#shape(position) });
  }

  async #apply(events: readonly RawEvent[]): Promise<void> {
    const units = events.filter((event) => event.type === 'raw');
    const removals = events.flatMap((event) => (event.type === 'removal' ? event.id : []));
    const readingAhead = this.changes.readAhead();
    await this.#write({}, { units, removals, areNew: this.#beganEmpty }).finally(() => readingAhead);
  }

  async #endListing(): Promise<'again' | void> {
    if (!this.#beganEmpty && (await this.#sweepPage((ids) => this.changes.lacks(ids)))) return 'again';
    this.#beganEmpty = false;
    await this.#write({ isComplete: true });
    this.#inspectAt = this.#context.clock.monotonic() + checkEveryMs;
  }

  async #isEmpty(): Promise<boolean> {
    return (await this.#target.ids().next()).done === true;
  }

  /** An erasure is told once, and no listing follows it. Rows that a backup brings back would stay for good. */
  async #keepEmpty(): Promise<void> {
    if (await this.#isEmpty()) return;
    this.#sweep = undefined;
    while ((await this.#emptyPage()) && !this.#context.signal.aborted);
  }

  async #emptyPage(): Promise<'again' | undefined> {
    await this.#lease.hide();
    if (this.#claim.state?.isComplete) await this.#write({ isComplete: false });
    return this.#sweepPage((ids) => ids);
  }

  /** Removes the chosen ids of the next page. `again` until there is no page left. */
  async #sweepPage(choose: (ids: string[]) => string[]): Promise<'again' | undefined> {
    const { done, value } = await (this.#sweep ??= this.#target.ids()).next();
    if (done) return (this.#sweep = undefined);
    const removals = choose(value);
    if (removals.length > 0) await this.#write({}, { removals });
    return 'again';
  }

  async #write(update: Partial<CopyState>, change?: CopyChange): Promise<void> {
    const claim = this.#claim;
    const keepUntil = this.changes.position().deadline ?? claim.state?.keepUntil;
    const refusals = await claim.write({ keepUntil, ...update }, change);
    const [first] = refusals;
    if (first) {
      const message = `The target refused Unit ${JSON.stringify(first.id)}: ${first.problem}`;
      this.#context.log.warn({ event: 'set_aside', id: first.id, count: refusals.length }, message);
    }
    if (first || (change && claim.note.refused?.count))
      claim.saveNote({ refused: await this.#target.refusals() });
  }

  async #updateLease(isLast: boolean): Promise<void> {
    // The deadline is read in the same instant as "no removal is owed", so the copy has every removal up to it.
    const position = this.changes.position();
    const isSettled = this.#isSettled(position);
    if (!this.#lease.isDue(position, isSettled, isLast)) return;
    if (isSettled) await this.#write({});
    await this.#lease.update(position);
  }

  /** Looks for what was done to the copy by hand, which leaves the state as it was. */
  async #inspect(): Promise<void> {
    if (await this.#target.prepare()) return this.#startOver('has lost one of its parts');
    // A Unit that expires between the two counts makes them differ once.
    const difference = (await this.#countDifference()) && (await this.#countDifference());
    if (difference) {
      const isHidden = difference > 0 || difference < -mostMissingShare;
      await this.#startOver(`has ${difference > 0 ? 'more' : 'fewer'} rows than it was given`, isHidden);
    }
  }

  /** The copy's surplus of rows, as a share of the cache's Units. 0 if what is still to be delivered explains it. */
  async #countDifference(): Promise<number> {
    const { clock, collection } = this.#context;
    if (!isFollowing(this.changes.position())) return 0;
    const [at, units, owed] = [clock.now(), collection.count(), this.changes.owedCount()];
    const { rows, refused } = await this.#target.count(at);
    this.#inspectAt = clock.monotonic() + Math.max(checkEveryMs, units * countEveryMsPerRow);
    if (rows > refused && !(await this.#target.isShowing())) this.#lease.forget();
    return Math.abs(rows - units) > owed ? (rows - units) / Math.max(units, 1) : 0;
  }
}

/** The cache can be read, and the consumer is owed neither a listing nor a removal. */
function isFollowing({ standing, isListing, owesRemovals }: ConsumerPosition): boolean {
  return standing === 'current' && !isListing && !owesRemovals;
}
