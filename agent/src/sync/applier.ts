/** Puts fetched batches into the cache. */
import type { Applied, Delivery } from '@ebbline/cache/writer';
import type { Batch } from '../sources/source.js';
import { counted } from '../wording.js';
import type { Fetched } from './fetcher.js';
import { isListingRead, updateListingNote } from './listing.js';
import type { Facts } from './metadata.js';
import { unnamedRecords } from './problems.js';
import { convertRecords, type Converted } from './records.js';
import { screenVersioned } from './screen.js';
import type { FeedName, SyncContext } from './subscription.js';

const mostNotes = 100;

/** Where a batch belongs. Notifications need no `facts`. */
export interface Target {
  readonly feed: FeedName;
  /** The listing that it was asked for in. The cache refuses it if another has begun since. */
  readonly listing: number;
  readonly facts?: Facts;
  /** The batch is read beside the feed, whose cursor it leaves alone. */
  readonly aside?: boolean;
}

/** Screens and stores one subscription's batches. */
export class Applier {
  readonly #context: SyncContext;
  readonly #loggedNotes = new Set<string>();

  constructor(context: SyncContext) {
    this.#context = context;
  }

  /** When it returns, the batch is stored with its cursor, and its removals are erased. */
  apply({ batch, sentAt }: Fetched, target: Target): void {
    const { clock, events, writer } = this.#context;
    const { feed, listing, facts, aside } = target;
    const { cursor, caughtUp, time, confirmedTime, backlog, versioned, size, incomplete } = batch;
    const receivedAt = clock.now();
    const { changes, packed, payload, unnamed = [], attachments = [] } = this.#screen(batch, target);
    const { listingOpen, reconciling, tally } = writer.state;
    const isListing = listingOpen && !reconciling;
    const isPartOfListing = aside || (isListing && !isListingRead(this.#context));
    if (isPartOfListing && incomplete !== undefined) updateListingNote(this.#context, { doubt: incomplete });
    // A source's only feed counts as its notification feed too, but not where a poll cannot show removals.
    const showsRemovals = !aside && (isListing || facts?.wholeListings || facts?.removalsKeptMs !== 0);
    const applied = writer.apply({
      feed: !versioned && showsRemovals ? 'both' : feed,
      unversioned: !versioned,
      position: versioned?.position,
      // A list that shrinks while it is paged has shifted, so the largest size counts.
      announced: isPartOfListing && size !== undefined ? Math.max(size, tally.announced ?? 0) : undefined,
      unnamed: unnamed.length,
      ...{ changes, packed, payload, listing, sentAt, time, confirmedTime },
      ...(!aside && { cursor, caughtUp }),
    });
    logApplied(this.#context, feed, applied);
    this.#warn(batch, unnamed);
    if (attachments.length > 0) events.emit('attachments', attachments);
    const count = (versioned ?? batch).changes.length + (versioned?.packed?.id.length ?? 0);
    events.emit('page', {
      feed,
      changes: count,
      scanned: versioned?.scanned ?? count,
      backlog,
      caughtUp,
      receivedAt,
    });
  }

  /** For a batch that cannot be committed: erases what it removes, and stops reads. */
  eraseOnly(batch: Batch, target: Target): void {
    this.#context.writer.eraseUncommitted(this.#screen(batch, target).changes);
  }

  #screen(
    batch: Batch,
    { feed, facts }: Target,
  ): Pick<Delivery, 'changes' | 'packed' | 'payload'> & Partial<Omit<Converted, 'changes'>> {
    const { clock, config } = this.#context;
    const { versioned } = batch;
    const screen = {
      filter: batch.exact ? undefined : facts?.filter,
      check: facts?.check,
      content: config.content && feed === 'content',
    };
    if (versioned) return screenVersioned(versioned, screen);
    const { withdrawnWhen, ownTerms } = config;
    const rules = { ...screen, receivedAt: clock.now(), withdrawnWhen, expiresField: ownTerms?.expiresField };
    return convertRecords(batch.changes, rules);
  }

  #warn({ notes = [] }: Batch, unnamed: readonly string[]): void {
    const { log, writer } = this.#context;
    if (unnamed.length > 0) {
      const count = (unnamedRecords(writer.state.notes)?.count ?? 0) + unnamed.length;
      writer.note('unnamed', { count, problem: unnamed[0] });
      const message = `Passed over ${counted(unnamed.length, 'record')} without a usable id: ${unnamed[0]}`;
      log.warn({ event: 'unnamed', count: unnamed.length }, message);
    }
    for (const note of notes) {
      if (this.#loggedNotes.has(note) || this.#loggedNotes.size >= mostNotes) continue;
      this.#loggedNotes.add(note);
      log.warn({ event: 'source_note' }, note);
    }
  }
}

/** Logs what a delivery did, in counts alone. */
export function logApplied({ log }: SyncContext, feed: string, applied: Applied): void {
  const { stored, removed, setAside } = applied;
  if (setAside > 0) {
    log.warn({ event: 'set_aside', count: setAside }, 'Units were set aside; `ebbline status` names them');
  }
  if (stored + removed > 0) log.debug({ event: 'applied', feed, ...applied }, 'Stored a batch');
}
