/** What a cache knows of itself. It is one document, saved with every commit. Times are milliseconds since 1970. */
import type { LedgerFeed, LedgerTerms, LedgerTip } from '@ebbline/ledger';
import { longestFeedAge, parseDuration, type CollectionInfo } from '@ebbline/protocol';
import type { AttachmentPaths } from './attachment-links.js';
import type { ClockAnchor } from './confirmed-time.js';
import type { Database } from './database.js';
import { damaged } from './errors.js';
import type { SuspectListing } from './suspect-listing.js';

/** What a subscription follows and keeps. */
export interface WriterSetup {
  /** Names the set of records, without secrets. When it or `collection` changes, the cache is retired. */
  source: string;
  collection?: string;
  /** The canonical filter. When it changes, a new listing begins. */
  filter?: string;
  /** Anything else whose change calls for a new listing, such as a digest of the consumer's schema. */
  screening?: string;
  /** False: keep no `data`. */
  content: boolean;
  autoCleanMs?: number;
  /** The indexed paths, sorted. */
  indexes?: readonly string[];
  /** `settings` stands for whatever decides which downloads are refused. When it changes, they are tried again. */
  attachments?: AttachmentPaths & { settings: string };
  /** The names of the downstream consumers. */
  consumers: readonly string[];
  /** The consumers that the agent runs itself, for the ledger. */
  sinks?: { consumer: string; kind: string }[];
  /** How many Units a listing may lack: a number or a share of those held, whichever is more. By default 10 or 0.1. */
  maxRemovals?: { units?: number; share?: number };
  /** By default 400 days. */
  ledgerRetentionMs?: number;
}

/** The terms in force, with what a source says of its Namespace, License and Rules. */
export interface Policy {
  terms: LedgerTerms;
  collection?: CollectionInfo;
  /** The License's text, where the configuration states it. */
  licenseText?: string;
}

/** How far a downstream consumer has come. */
export interface ConsumerState {
  name: string;
  /** New at each reset, so that earlier tokens acknowledge nothing. */
  nonce: string;
  phase: 'new' | 'listing' | 'following';
  /** The last id of its listing that it has acknowledged. */
  after: string;
  /** What it last heard of the License. */
  announced: 'overdue' | 'revoked' | 'resumed';
  /** A rebuild has emptied its queue. */
  lostRemovals?: true;
  /** Since when its copy may hold Units that only the end of its listing will remove. */
  staleSince?: number;
  /** The latest time by the host's clock at which a Unit was held back from it as expired or too old. */
  hiddenThrough?: number;
}

/** A consumer that owes a removal, and since when. */
export interface Debt {
  name: string;
  since: number;
}

/** Why all of a cache's Units go. */
export type PurgeReason = 'revoked' | 'left' | 'deleted';

/** A cache that the configuration no longer describes. It cannot be read, and is kept until its feed deadline. */
export interface RetiredCache {
  number: number;
  source: string;
  collection?: string;
  identity?: string;
  units: number;
  retiredAt: number;
  eraseAt: number;
  /** The `blocks` that it had. */
  blocked: number;
  /** Its `data` is gone, and its rows are following. */
  erasing?: PurgeReason;
}

/** A revocation that no reinstatement has followed. `at` is on the server's clock, if the server gave it. */
export interface Revocation {
  at: number;
  subscriber?: string;
}

/** The part of the state that describes one Collection's Units. It is retired and restored with them. */
export interface CollectionState {
  /** What the server calls the Collection, wherever it is served. */
  identity?: string;
  setup?: WriterSetup;
  maxFeedAgeMs?: number;
  maxUnitAgeMs?: number;
  cursors: Partial<Record<LedgerFeed, string>>;
  /** When each feed was last read to its end. */
  readAt: Partial<Record<LedgerFeed, number>>;
  /** The content feed has covered every version up to this one. */
  position: number;
  /** Rises with each listing. */
  listing: number;
  listingOpen: boolean;
  /** The open listing runs beside the feed, and leaves its cursors alone. */
  reconciling?: true;
  /** What the open listing is judged by. */
  tally: {
    /** How many Units there were when it began. */
    held: number;
    listed: number;
    announced?: number;
    /** The selection has changed, so listings may lack any number of Units until one has ended. */
    trusted?: boolean;
    /** What a record must fit has changed. Until a listing has ended, a held Unit that fails is left to the sweep. */
    rescreening?: boolean;
    /** This listing has passed, and its sweep has begun. */
    approved?: boolean;
  };
  /** Set from a suspect listing until one ends well. */
  suspect?: SuspectListing;
  /** How far the last listing fell short of the size that it announced. */
  acceptedShortfall?: number;
  /** When the source last changed or removed a Unit. */
  changedAt?: number;
  /** When each feed reached its end in the open listing. It counts as read only after the sweep. */
  listingReadAt: Partial<Record<LedgerFeed, number>>;
  /** When the last listing ended. */
  listedAt?: number;
  /** When the first one ended. */
  readyAt?: number;
  revokedAt?: number;
  /** The listing that began when the publisher deleted the Collection. */
  deletedInListing?: number;
  /** Every Unit of a listing before `listing` is to go, and its `data` is gone. Rows through `after` have gone. */
  purge?: { reason: PurgeReason; listing: number; after?: string };
  /** The latest deadline at which a Unit has been removed as expired or too old. */
  expiredThrough: number;
  /** The highest version of this listing that auto-clean has taken. */
  cleanedThrough: number;
  units: number;
  notes: Record<string, unknown>;
}

/** A subscription's cursors, freshness and counters. */
export interface CacheState extends CollectionState {
  retired: RetiredCache[];
  /** The number of the retired cache that the consumers' copies came from. Meanwhile the live one queues nothing. */
  consumersHold?: number;
  /** By the key of the Collection's withdrawals. */
  revocations: Record<string, Revocation>;
  clock?: ClockAnchor;
  /** Rises when readers must forget every row. `change_log` names single rows. */
  invalidations: number;
  /** The last number given out, of each kind. None is used twice. */
  last: {
    version: number;
    batch: number;
    segment: number;
    journal: number;
    queue: number;
    listing?: number;
    retired?: number;
    attachment?: number;
    change?: number;
  };
  consumers: ConsumerState[];
  /** Those that left the configuration while they owed a removal, and since when they had owed it. */
  droppedConsumers?: Debt[];
  tip: LedgerTip;
}

/** The `source` of a subscription that is no longer configured. */
export const noSource = 'none';

export function emptyCollectionState(listing: number): CollectionState {
  return {
    cursors: {},
    readAt: {},
    position: 0,
    listing,
    listingOpen: true,
    tally: { held: 0, listed: 0 },
    listingReadAt: {},
    expiredThrough: 0,
    cleanedThrough: 0,
    units: 0,
    notes: {},
  };
}

export function firstState(tip: LedgerTip): CacheState {
  const last = { version: 0, batch: 0, segment: 0, journal: 0, queue: 0 };
  return {
    ...emptyCollectionState(1),
    retired: [],
    revocations: {},
    invalidations: 0,
    last,
    consumers: [],
    tip,
  };
}

/** @internal */
export function loadState(index: Database): CacheState {
  const state = index.document<CacheState>('state');
  if (!state) throw damaged(index.connection.name);
  // Format 1 has none of these.
  state.retired ??= [];
  state.revocations ??= {};
  state.tally ??= { held: state.units, listed: 0 };
  return state;
}

/** Where a Collection is served. */
export function addressOf(setup: { source: string; collection?: string } | undefined): string {
  return `${setup?.source} ${setup?.collection ?? ''}`;
}

/** Whether a configuration would retire the live cache. No `setup` stands for one that lacks the subscription. */
export function wouldRetire(state: Readonly<CacheState>, setup: WriterSetup | undefined): boolean {
  const holdsAnything = state.readyAt !== undefined || state.units > 0;
  return holdsAnything && (!setup || addressOf(setup) !== addressOf(state.setup));
}

/** What withdrawals are remembered under: the Collection's identity, or its address where it has none. */
export function withdrawalKeyOf({ identity, setup }: Readonly<CollectionState>): string {
  return identity ?? addressOf(setup);
}

/** The revocation that stands against the live cache, if any. One from format 1 has only the host's time. */
export function revocationOf(state: Readonly<CacheState>): Revocation | undefined {
  const { revocations, revokedAt, tip } = state;
  const subscriber = tip.state.terms?.acceptance?.subscriber;
  return (
    revocations[withdrawalKeyOf(state)] ??
    (revokedAt === undefined ? undefined : { at: revokedAt, subscriber })
  );
}

const longestFeedAgeMs = parseDuration(longestFeedAge);

export function maxFeedAgeOf(state: Readonly<CollectionState>): number {
  return state.maxFeedAgeMs ?? longestFeedAgeMs;
}

/** The last moment at which the cache may be read. */
export function deadlineOf(state: Readonly<CollectionState>): number | undefined {
  const readAt = state.readAt.notifications;
  return readAt === undefined ? undefined : readAt + maxFeedAgeOf(state);
}

/** How long after it was received a Unit is dropped: auto-clean, which `maxUnitAge` caps. */
export function cleanAfterMs(state: CacheState): number {
  return Math.min(state.setup?.autoCleanMs ?? Infinity, state.maxUnitAgeMs ?? Infinity);
}
