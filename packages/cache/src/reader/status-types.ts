/** What `status()` gives. Times are ISO text. */
import type { ErrorCode, Standing } from '@ebbline/protocol';
import type { SuspectListing } from '../storage/suspect-listing.js';

/** Whether a cache can be read. Only `current` can. `blocked` is a full disk or damage. */
export type CacheStanding = 'not_ready' | 'current' | 'overdue' | 'revoked' | 'blocked';

/** A failure that no success has followed yet. */
export interface CacheFailure {
  code: ErrorCode;
  message: string;
  hint?: string;
  since: string;
}

/** A downstream consumer's queue. */
export interface ConsumerStatus {
  name: string;
  /** Its unacknowledged events, and how many of them are removals. */
  pending: number;
  pendingRemovals: number;
  /** Whether it awaits a listing. */
  listing: boolean;
  /** When the oldest removal that it has not acknowledged was received. */
  oldestRemovalAt?: string;
  /** Whether that was more than `maxFeedAge` ago. */
  overdue: boolean;
}

/** A subscription's health. */
export interface CacheStatus {
  name: string;
  standing: CacheStanding;
  /** Units held, counting any that have expired and wait to be erased. */
  units: number;
  /** When each feed was last read to its end. */
  readAt: { notifications?: string; content?: string };
  /** When reads begin to fail unless the notification feed is read again. */
  deadline?: string;
  /** Present if the subscription has `attachments`. */
  attachments?: AttachmentStatus;
  /** Whether a listing is under way. */
  listingOpen: boolean;
  /** The content feed has covered every version up to this one. */
  position: number;
  /** Where the consumer stands with the License. */
  terms?: Standing;
  /** How many Units are set aside, and some of them. */
  setAside: { count: number; examples: { id: string; version: number; problem: string }[] };
  consumers: ConsumerStatus[];
  /** Those that have left the configuration, alone or with their subscription, and since when they owe a removal. */
  droppedConsumers: { name: string; since: string }[];
  /** How long the notification feed may go unread. */
  maxFeedAgeMs?: number;
  /** When the source last changed or removed a Unit. */
  changedAt?: string;
  /** Why the standing is `blocked`. `removal` means that one may be unapplied. */
  blockedBy: ('removal' | 'revocation' | 'damage' | 'ledger')[];
  /** The failure that blocked reads, if it is known. */
  writeFailure?: CacheFailure;
  /** The failure of expiry, compaction or the ledger's pruning. */
  maintenanceFailure?: CacheFailure;
  /** A listing that is not believed. It lacks `missing` of `held` Units, or has `listed` fewer than it `announced`. */
  suspect?: SuspectListing<string>;
  /** Caches that the configuration no longer describes. */
  retired: { source: string; collection?: string; units: number; retiredAt: string; eraseAt: string }[];
  /** The processes whose open reads make the index's log grow, such as one that is stopped with a snapshot open. */
  pinnedLog?: { bytes: number; since: string; pids: number[] };
  /** A step of the host's clock that is not yet believed, and so erases nothing. */
  clockStep?: { ms: number; since: string };
  /** What the agent has noted, such as its last error. */
  notes: Record<string, unknown>;
}

/** How far the downloads of attachments have come. */
export interface AttachmentStatus {
  /** Attachments held, and their size. */
  files: number;
  bytes: number;
  /** Attachments that will not be fetched: too large, or at an origin that is not trusted. */
  refused: number;
  /** Units that still lack some, and those among them whose last attempt failed. */
  waitingUnits: number;
  failingUnits: number;
  /** Those whose last three attempts have all failed. */
  stuckUnits: number;
  /** One failure and one refusal, as examples. */
  problems: { id: string; problem: string }[];
}
