/** The ways in which a cache's state changes. `WriteTransaction` adds those that move Units. */
import { randomUUID } from 'node:crypto';
import { ledgerFeeds, type LedgerEvent, type LedgerFeed } from '@ebbline/ledger';
import { deleteAllAttachments } from '../storage/attachment-tables.js';
import {
  afterReading,
  afterSourceTime,
  confirmedTime,
  latestPossibleTime,
  type ClockAnchor,
  type ClockReading,
} from '../storage/confirmed-time.js';
import type { Database } from '../storage/database.js';
import { clearListed } from '../storage/listed.js';
import { dequeue, firstOwedEntry, debtsOf, pruneRemovalTimes } from '../storage/queues.js';
import { deleteAllSegments } from '../storage/segment-table.js';
import {
  addressOf,
  revocationOf,
  withdrawalKeyOf,
  noSource,
  type CacheState,
  type ConsumerState,
  type Policy,
  type PurgeReason,
  type Revocation,
  type WriterSetup,
} from '../storage/state.js';
import type { SuspectListing } from '../storage/suspect-listing.js';
import type { BeginListingOptions } from './types.js';

export class StateTransitions {
  /** For the ledger. */
  protected readonly events: LedgerEvent[] = [];
  protected readonly draft: CacheState;
  /** The clocks when the current piece of work began. */
  reading: ClockReading = { wall: 0, uptime: 0 };

  constructor(
    readonly index: Database,
    committed: Readonly<CacheState>,
  ) {
    this.draft = JSON.parse(JSON.stringify(committed)) as CacheState;
  }

  /** The state as it will be committed. */
  get state(): Readonly<CacheState> {
    return this.draft;
  }

  get now(): number {
    return this.reading.wall;
  }

  get confirmedNow(): number {
    return confirmedTime(this.draft.clock, this.reading);
  }

  record(event: LedgerEvent): void {
    this.events.push(event);
  }

  setNote(key: string, value: unknown): void {
    this.draft.notes[key] = structuredClone(value);
  }

  setSetup(setup: WriterSetup): void {
    const { draft } = this;
    const { source, collection, filter, consumers, sinks } = setup;
    const { terms, termsAt, setup: recorded } = draft.tip.state;
    // A rebuild has lost the state, but the ledger still knows of a revocation.
    if (
      !draft.setup &&
      !draft.last.retired &&
      terms?.standing === 'revoked' &&
      addressOf(recorded) === addressOf(setup)
    )
      draft.revokedAt ??= termsAt;
    draft.clock ??= afterReading(undefined, this.reading);
    draft.setup = structuredClone(setup);
    this.#setConsumers(consumers);
    const named = { consumers: [...consumers], sinks: sinks?.length ? [...sinks] : undefined };
    const hasAttachments = setup.attachments && (true as const);
    this.record({ type: 'setup', setup: { source, collection, filter, hasAttachments, ...named } });
  }

  setIdentity(identity: string): void {
    const { draft } = this;
    const revocation = draft.identity === undefined ? revocationOf(draft) : undefined;
    if (revocation) {
      delete draft.revocations[withdrawalKeyOf(draft)];
      draft.revocations[identity] ??= revocation;
    }
    draft.identity = identity;
  }

  setPolicy(policy: Policy): void {
    const { terms } = policy;
    this.index.saveDocument('policy', JSON.stringify(policy));
    this.draft.maxFeedAgeMs = terms.maxFeedAgeMs;
    this.draft.maxUnitAgeMs = terms.maxUnitAgeMs;
    this.record({ type: 'terms', terms });
  }

  /** Purges the cache, and remembers the revocation beyond it. */
  revoke(revocation: Revocation = { at: this.confirmedNow }): void {
    const { draft } = this;
    const key = withdrawalKeyOf(draft);
    if (revocation.at >= (draft.revocations[key]?.at ?? -Infinity)) draft.revocations[key] = revocation;
    if (draft.revokedAt !== undefined) return;
    this.beginPurge('revoked');
    draft.revokedAt = this.now;
  }

  reinstate(): void {
    delete this.draft.revokedAt;
    delete this.draft.revocations[withdrawalKeyOf(this.draft)];
  }

  /** What is held is still served, until the sweep. */
  beginListing({ rewind, keepCursors, trusted }: BeginListingOptions = {}): void {
    const { draft } = this;
    // A reconcile cannot stand in for a full listing that is unfinished.
    const isUnfinished = draft.listingOpen && !draft.reconciling && draft.listingReadAt.content === undefined;
    draft.reconciling = (keepCursors && !isUnfinished) || undefined;
    draft.listing = this.nextListing();
    draft.listingOpen = true;
    const { rescreening } = draft.tally;
    draft.tally = { held: draft.units, listed: 0, trusted: trusted ?? draft.tally.trusted, rescreening };
    clearListed(this.index);
    if (draft.reconciling) return;
    draft.listingReadAt = {};
    draft.cursors = rewind ? {} : { notifications: draft.cursors.notifications };
    draft.position = draft.expiredThrough = draft.cleanedThrough = 0;
  }

  /** Lists again under a new schema or rule, which may be a slip. */
  beginRescreening(): void {
    this.beginListing();
    this.draft.tally.rescreening = true;
  }

  countListed(count: number, announced?: number): void {
    const { tally, listingOpen } = this.draft;
    if (!listingOpen) return;
    tally.listed += count;
    tally.announced = announced ?? tally.announced;
  }

  suspectListing(suspect: SuspectListing): void {
    this.draft.suspect = suspect;
    this.record({ type: 'incident', code: 'suspect_listing' });
  }

  approveListing(): void {
    this.draft.tally.approved = true;
  }

  /** Call it after the sweep. The feeds now count as read, the notification feed as of `readAt` if that is given. */
  endListing(readAt?: number, overruled?: SuspectListing): void {
    const { draft, now } = this;
    // During a reconcile the feed itself may have been read since, though not in the future, as under a wrong clock.
    const { notifications = 0 } = draft.readAt;
    const isSuperseded = draft.reconciling && (readAt ?? 0) < notifications && notifications <= now;
    if (readAt !== undefined && !isSuperseded) draft.listingReadAt.notifications = readAt;
    if (overruled?.announced !== undefined) draft.acceptedShortfall = overruled.announced - overruled.listed;
    draft.listingOpen = false;
    draft.listedAt = now;
    draft.readyAt ??= now;
    draft.tally = { held: draft.units, listed: 0 };
    draft.suspect = draft.reconciling = undefined;
    clearListed(this.index);
    for (const feed of ledgerFeeds)
      if (draft.listingReadAt[feed] !== undefined) this.markRead(feed, draft.listingReadAt[feed]);
    draft.listingReadAt = {};
    this.pointConsumersAtLive();
  }

  /** Makes the cache unreadable and disowns its segments. The rows follow in steps, each with its ledger entry. */
  beginPurge(reason: PurgeReason): void {
    this.beginListing({ rewind: true });
    delete this.draft.suspect;
    this.draft.purge = { reason, listing: this.draft.listing };
    if (reason === 'deleted') this.draft.deletedInListing = this.draft.listing;
    this.draft.readAt = {};
    delete this.draft.readyAt;
    deleteAllSegments(this.index);
    deleteAllAttachments(this.index);
  }

  /** Notes the last id that a step of the purge has covered, or without one, that the purge is over. */
  advancePurge(after?: string): void {
    const { purge } = this.draft;
    this.draft.purge = purge && after !== undefined ? { ...purge, after } : undefined;
  }

  setCursor(feed: LedgerFeed, cursor: string): void {
    this.draft.cursors[feed] = cursor;
  }

  setPosition(position: number): void {
    this.draft.position = position;
  }

  /** Notes that a feed was read to its end. A listing may have missed removals, so that counts only after its sweep. */
  markRead(feed: LedgerFeed, sentAt: number): void {
    const { draft } = this;
    const readAt = Math.floor(sentAt);
    const counts = !draft.listingOpen || (draft.reconciling && !draft.suspect);
    (counts ? draft.readAt : draft.listingReadAt)[feed] = readAt;
    if (counts) this.record({ type: 'read', feed, readAt });
    // A change that a fast clock dated would hide a source's silence for as long as the clock was ahead.
    draft.changedAt &&= Math.min(draft.changedAt, latestPossibleTime(draft.clock, this.reading));
  }

  markChanged(): void {
    this.draft.changedAt = this.now;
  }

  takeSourceTime(time: number, confirmed = time): void {
    this.draft.clock = afterSourceTime(this.draft.clock, this.reading, confirmed, time);
  }

  setClock(anchor: ClockAnchor): void {
    this.draft.clock = anchor;
  }

  /** Notes the highest version that the writer has given to a change from a source without versions. */
  useVersionsThrough(version: number): void {
    this.draft.last.version = version;
  }

  markExpiredThrough(deadline: number): void {
    this.draft.expiredThrough = Math.max(this.draft.expiredThrough, deadline);
  }

  markCleanedThrough(version: number): void {
    this.draft.cleanedThrough = Math.max(this.draft.cleanedThrough, version);
  }

  /** Starts a consumer's stream again, with a full listing. Removals that it is owed stay queued. */
  resetConsumer(name: string): void {
    // It must still hear that the cache can be read again, if it has heard otherwise.
    const { announced, ...start } = newConsumer(name);
    this.updateConsumer(name, { ...start, hiddenThrough: undefined });
  }

  updateConsumer(name: string, change: Partial<ConsumerState>): void {
    Object.assign(this.draft.consumers.find((each) => each.name === name) ?? {}, change);
  }

  forgetDroppedConsumer(name: string): void {
    this.draft.droppedConsumers &&= this.draft.droppedConsumers.filter((each) => each.name !== name);
  }

  /** Tells the ledger how far a consumer has acknowledged removals. */
  recordAcknowledged(name: string): void {
    const consumer = this.draft.consumers.find((each) => each.name === name) as ConsumerState;
    pruneRemovalTimes(this.index, this.draft.consumers);
    // After a rebuild the queue lacks earlier removals, which only the end of a listing makes up for.
    if (consumer.phase !== 'following' && consumer.lostRemovals) return;
    delete consumer.lostRemovals;
    if (consumer.phase === 'following') delete consumer.staleSince;
    const through = (firstOwedEntry(this.index, name) ?? this.draft.tip.sequence + 1) - 1;
    this.record({ type: 'acknowledged', consumer: name, through });
  }

  /** No number is used twice, so that a delivery for one cache is never taken for another's. */
  protected nextListing(): number {
    const { last, listing } = this.draft;
    return (last.listing = Math.max(last.listing ?? 0, listing) + 1);
  }

  /** Has consumers whose copies came from a retired cache list the live one. */
  protected pointConsumersAtLive(): void {
    const { draft } = this;
    if (draft.consumersHold === undefined) return;
    delete draft.consumersHold;
    for (const consumer of draft.consumers) {
      dequeue(this.index, 'changes', consumer.name);
      // Without a source no listing will come, and the removal of every retired Unit has been queued.
      if (consumer.phase !== 'new' && draft.setup?.source !== noSource) consumer.staleSince ??= this.now;
      this.resetConsumer(consumer.name);
    }
  }

  /** Starts a queue for each new name, and drops those of names that are gone. What they owed is remembered. */
  #setConsumers(names: readonly string[]): void {
    const { draft, index } = this;
    const recorded = draft.tip.state.setup;
    const gone = draft.consumers.filter(({ name }) => !names.includes(name));
    for (const debt of debtsOf(index, gone, recorded?.sinks)) (draft.droppedConsumers ??= []).push(debt);
    for (const { name } of gone) {
      dequeue(index, 'changes', name);
      dequeue(index, 'removals', name);
    }
    draft.consumers = names.map((name) => {
      const known = draft.consumers.find((consumer) => consumer.name === name);
      const dropped = draft.droppedConsumers?.find((consumer) => consumer.name === name);
      const staleSince = dropped?.since ?? (recorded?.consumers.includes(name) ? this.now : undefined);
      this.forgetDroppedConsumer(name);
      return (
        known ?? { ...newConsumer(name), ...(staleSince !== undefined && { lostRemovals: true, staleSince }) }
      );
    });
  }
}

function newConsumer(name: string): ConsumerState {
  return { name, nonce: randomUUID(), phase: 'new', after: '', announced: 'resumed' };
}
