/** What the agent hands to a writer. Times are milliseconds since 1970. */
import type { Change, UnitColumns } from '@ebbline/protocol';

/** A version that the consumer cannot use. Its older versions go. `problem` must not quote `data`. */
export interface SetAsideChange {
  type: 'setAside';
  id: string;
  version: number;
  problem: string;
}

/**
 * Any change with `bytes` owns the next line of the payload, and only a Unit's line is stored. So to keep an
 * over-delivered Unit off the disk, turn it into a `left` removal that keeps its `bytes`.
 */
export type IncomingChange = (Change | SetAsideChange | ListedChange) & {
  bytes?: number;
  /** In an unversioned delivery, the record's age at its source, which orders as text. An older Unit changes nothing. */
  modified?: string;
};

/** Saves a Unit from the sweep, and does nothing else. */
export interface ListedChange {
  type: 'listed';
  id: string;
}

/** How a listing begins. By default it forgets the content cursor alone. */
export interface BeginListingOptions {
  /** Forget the notification cursor too, as when the source has refused it. */
  rewind?: boolean;
  /** A reconcile: keep both cursors. Reads of the feeds still count, unless a listing is suspect. */
  keepCursors?: boolean;
  /** The user or the publisher has changed the selection, so the listing may lack any number of Units. */
  trusted?: boolean;
}

/** How a listing ends. */
export interface EndListingOptions {
  /** The time as of which the notification feed counts as read. */
  readAt?: number;
  /** Apply the listing even if it is suspect. */
  allowRemovals?: boolean;
  /** A reason to distrust the listing. It is then suspect if it lacks any Unit. */
  doubt?: string;
}

/** One fragment or page. */
export interface Delivery {
  /**
   * `both` is a source's only feed. `refresh` is a look-up outside the feeds, which renews Units that are held and
   * adds none.
   */
  feed: 'content' | 'notifications' | 'both' | 'refresh';
  /** Oldest first. With content on, a notice outside the notification feed says "still listed". */
  changes: readonly IncomingChange[];
  /** More Units, in columns, from a source that has versions. They know their places among `changes`. */
  packed?: UnitColumns;
  /** The lines of `data`, each with its newline. */
  payload?: Buffer;
  cursor?: string;
  /** `state.listing` when the request was sent. A delivery from an earlier listing is refused with `aborted`. */
  listing?: number;
  caughtUp?: boolean;
  /** When the request was sent, on the host's clock. Freshness dates from it. */
  sentAt: number;
  /** The source's clock. Without it, only uptime confirms a step of the host's. */
  time?: number;
  /** The earlier time that the source is sure of, while it doubts its clock. */
  confirmedTime?: number;
  /** Every change up to this version has been covered. */
  position?: number;
  /** The source has no versions: the writer numbers the changes, and an update after a deletion is a republish. */
  unversioned?: boolean;
  /** How many records the source says that the whole listing has. */
  announced?: number;
  /** How many records of this page were left out for lack of an id. */
  unnamed?: number;
}

/** What a delivery did. */
export interface Applied {
  /** Units stored or renewed. */
  stored: number;
  /** Units of a source without versions that came again as they were, and were not written. */
  unchanged: number;
  /** Units that were held, and are now erased. */
  removed: number;
  setAside: number;
  /** Units kept out: late, replayed, withdrawn or evicted. */
  barred: number;
}

/** What a download gave: the attachment, or the reason never to fetch it again. */
export type Download = { key: string } & ({ contentType: string; body: Uint8Array } | { refusal: string });

/** The writer's time. */
export interface WriterClock {
  /** The host's clock. It may step. */
  now(): number;
  /** Milliseconds from some start. It never steps. */
  monotonic(): number;
  /** Like `monotonic`, but it goes on from one process to the next. By default the system's uptime. */
  uptime?(): number;
}

/** How a writer is opened. */
export interface WriterOptions {
  dataDir: string;
  /** The subscription's name. */
  name: string;
  clock?: WriterClock;
  /** How long to wait for another process to give up the lock. By default 5 s. */
  lockWaitMs?: number;
  /** Hears of failures in background work, which is tried again. */
  onError?: (error: unknown) => void;
  /** Hears that the writer has begun a listing by itself, or has switched to another cache. */
  onRelist?: () => void;
  /** Hears of removals once they are erased, with how long that took. */
  onErased?: (reason: string, count: number, tookMs: number) => void;
}
