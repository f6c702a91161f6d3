/**
 * What the agent asks of a source. A source only turns replies into batches: filtering, numbering, retries, erasure
 * and the License's deadline are the agent's. Times are milliseconds since 1970.
 */
import type { Change, CollectionInfo, Filter, RawPage, UnitColumns, UnitData } from '@ebbline/protocol';
import type { Clock } from '../clock.js';
import type { Place } from '../config-file/place.js';
import type { HttpConfig } from '../http/config.js';

/** A file that a record links to. The link may be signed, so it is never stored. */
export interface AttachmentLink {
  readonly key: string;
  readonly url: string;
}

interface RecordChange {
  readonly id: string;
  /** When the publisher made the change. By default, when it was received. */
  readonly at?: number;
  /**
   * Orders the changes of one id: an update older than an applied change is ignored, in a later listing too. Whole
   * numbers compare by value, however long, and anything else as text.
   */
  readonly modified?: number | string;
}

/** A record as it now stands. It has `data`, `json` or both. After a deletion it is a republish. */
export type RecordUpdate = RecordChange & {
  readonly type: 'update';
  readonly attachments?: readonly AttachmentLink[];
  /** Takes the place of `expiresField`, from a source that reads the time itself. `null` is none. */
  readonly expiresAt?: number | null;
} & (
    | { readonly data: UnitData; readonly json?: undefined }
    /** `json` is a valid JSON object on one line. It is stored as it is, and parsed only if a filter needs that. */
    | { readonly data?: UnitData; readonly json: string }
  );

/** What a source says of one record. */
export type SourceChange =
  | RecordUpdate
  | (RecordChange & { readonly type: 'delete' })
  /** The record still exists. A listing of ids gives these. */
  | { readonly type: 'listed'; readonly id: string }
  /** A record that could not be read. It is set aside, by id if it has one. `problem` must not quote it. */
  | { readonly type: 'invalid'; readonly id?: string; readonly problem: string };

/** Changes that carry their source's own versions, with their `data` unparsed. */
export interface VersionedChanges {
  readonly changes: readonly Change[];
  /** More Units, in columns. They know their places among `changes`. */
  readonly packed?: UnitColumns;
  /** One line of `data` for each Unit. */
  readonly payload: Buffer;
  /** Every change up to this version has been covered. */
  readonly position: number;
  /** How many records the source examined, matching or not. */
  readonly scanned: number;
  /** Changes when the source's terms or Rules do. */
  readonly policy: string;
  /** The Collection that they belong to, wherever it is served. */
  readonly identity?: string;
}

/** One step through a feed or a listing. Keep it to a few thousand records or megabytes. */
export interface Batch {
  /** Oldest first. The agent gives them versions. */
  readonly changes: readonly SourceChange[];
  /** Takes the place of `changes`, from a source that has versions. */
  readonly versioned?: VersionedChanges;
  /** Where to go on from. It is stored with the changes, so it must hold no secret and no `data`. */
  readonly cursor: string;
  /** The source said outright that nothing follows. A listing is swept only after this. */
  readonly caughtUp: boolean;
  /** Answers `previous`: the whole listing is the same as last time. That counts as reading it. */
  readonly unchanged?: boolean;
  /** How many records the source announces for the whole listing. One that falls short of it is suspect. */
  readonly size?: number;
  /** Why this listing cannot be taken for a whole one, if the source has reason to doubt it. It is then suspect. */
  readonly incomplete?: string;
  /** What the operator should know of how the records were read. Each is logged once, and must not quote `data`. */
  readonly notes?: readonly string[];
  /** The source's own clock, if it shows it. */
  readonly time?: number;
  /** The earlier time that the source is sure of, while it doubts its clock. */
  readonly confirmedTime?: number;
  /** Every record in it matches `where`. Otherwise the agent filters it. */
  readonly exact?: boolean;
  /** How many records are left after it, if the source knows. */
  readonly backlog?: number;
}

/** A request for one batch. It may be made while the batch before is still being stored. */
export interface BatchRequest {
  /** From the batch before. Absent: list everything from the start. */
  readonly cursor?: string;
  /** At the start of a whole listing, the last cursor of the one before. Only then may the answer be `unchanged`. */
  readonly previous?: string;
  /** Aborts when the agent stops or the call takes too long. A stream that outlives the call needs its own. */
  readonly signal: AbortSignal;
  /** How long the source may wait for a change before it answers. It need not wait. */
  readonly waitMs: number;
  /** Whether someone would like to see `backlog`. */
  readonly estimate?: boolean;
  /** A lasting id that tells this copy from the subscriber's others. */
  readonly host?: string;
  /** For `notifications`: look at the end of the feed, past a backlog. It must not count as reading the feed. */
  readonly peek?: boolean;
  /** The head of the consumer's ledger, for a source that witnesses it. */
  readonly ledger?: string;
}

/** What a source says of itself once it is open. */
export interface SourceFacts {
  /**
   * How long a removal is sure to stay in the feed: `Infinity` for ever, and 0 if removals may go unreported. The
   * agent lists again, and sweeps, whenever it may have missed one. Under 0 only listings count towards the deadline.
   */
  readonly removalsKeptMs: number;
  /** There is no feed of changes. Every poll is a whole listing from the start, and what it lacks is erased. */
  readonly wholeListings?: boolean;
  /** False: a listing is one stream. After a failure or a restart the agent begins it again, without a cursor. */
  readonly resumable?: boolean;
  /** How often to look for silent deletions: with `listIds` if the source has it, or else by listing everything. */
  readonly reconcileEveryMs?: number;
  /** The Rules and License, from a source that states them. */
  readonly collection?: CollectionInfo;
}

/**
 * Each call makes one attempt. Throw an EbblineError: `cursor_refused` makes the agent list again, and any other is
 * retried with backoff. Its `retryAfterMs` is obeyed, across restarts too.
 */
export interface Source {
  /** The next batch of changes. */
  read(request: BatchRequest): Promise<Batch>;
  /** The next batch of a listing of ids alone, as `listed` or `delete`. Its cursors are apart from `read`'s. */
  listIds?(request: BatchRequest): Promise<Batch>;
  /** A second feed, of life-cycle changes alone, which the agent reads ahead of the first. */
  notifications?(request: BatchRequest): Promise<Batch>;
  /** Called at the start and before each new listing. Without it, the agent assumes that removals go unreported. */
  describe?(signal: AbortSignal): Promise<SourceFacts>;
  /** Reloads Units by id, from a source that has versions. */
  lookUp?(ids: string[], signal: AbortSignal): Promise<RawPage>;
  /** Fetches records again by id. One that is gone is absent, or a `delete`. */
  refetch?(ids: string[], signal: AbortSignal): Promise<SourceChange[]>;
  /** Releases connections. */
  close?(): Promise<void> | void;
}

/** A few small JSON values that outlast restarts and the cache itself. They must hold no secret and no `data`. */
export interface SourceState {
  get<T>(key: string): T | undefined;
  /** It is on disk when this returns, or only in memory if the disk refuses it. `undefined` deletes the key. */
  set(key: string, value: unknown): void;
}

/** What a source is opened with. */
export interface SourceContext {
  /** The subscription's name. */
  readonly name: string;
  /** The filter, for a source that can apply it. */
  readonly where?: string;
  /** False if the agent will keep no `data`. */
  readonly content: boolean;
  /** After this long the agent gives up on a call. To wait longer than that, throw with `retryAfterMs`. */
  readonly requestTimeoutMs: number;
  /** The agent applies these two. A source of untyped text can learn from them which fields are not text. */
  readonly withdrawnWhen?: Filter;
  readonly schema?: object;
  readonly dataDir: string;
  /** The caller is only looking, as `ebbline check` is, and must not create `dataDir`. */
  readonly readOnly?: boolean;
  readonly clock: Clock;
  readonly state: SourceState;
}

/** What a source can do beyond `read`. It is known before the source is opened. */
export interface SourceCapabilities {
  /** It has `notifications`. */
  readonly notifications?: boolean;
  /** It holds a request open for `waitMs`, so the agent need not pause between polls. */
  readonly longPolls?: boolean;
  /** It has `lookUp`, so old Units are reloaded without a listing. */
  readonly lookUps?: boolean;
  /** `refetch` also finds records that have left the selection, so it says nothing of what a listing lacks. */
  readonly refetchesUnselected?: boolean;
  /** It is built for frequent requests. Retries stay quick, and no `Retry-After` keeps a removal waiting long. */
  readonly quickRetries?: boolean;
}

/** A subscription's source, configured but not yet opened. */
export interface SourceConfig {
  /** Names the set of records. It is stored and shown, so it holds no secret. When it changes the cache is retired. */
  readonly identity: string;
  /** Which of the source's Collections is followed, where it has several. */
  readonly collection?: string;
  /** Stands for settings that change how records are read. When it changes, the source is listed again. */
  readonly settings?: string;
  /** The name of a Filter in the source's Rules, which takes the place of `where`. */
  readonly namedFilter?: string;
  readonly capabilities?: SourceCapabilities;
  /** Its web server. Attachments are downloaded with the same credentials and limits. */
  readonly http?: HttpConfig;
  /** Loads the source's code and reads its secrets. It sends no request. */
  open(context: SourceContext): Promise<Source>;
}

/** A kind's own defaults for keys that all kinds share. */
export interface SharedDefaults {
  readonly maxFeedAge?: string;
  readonly pollInterval?: string;
  readonly withdrawnWhen?: string;
  /** They apply only if the subscription has `attachments`. */
  readonly attachments?: { list?: string; url?: string; key?: string; tokenHeader?: string };
}

/** A value of `kind:`. Every command loads this part, so it imports the source itself only in `open`. */
export interface SourceKind<Keys = never> {
  /** Its own keys in a subscription, as an object schema. */
  readonly schema: { readonly properties: object; readonly required: readonly string[] };
  /** The source states its License, so the configuration does not. */
  readonly statesTerms?: boolean;
  /** Takes keys that have passed `schema`. */
  defaults?(keys: Keys): SharedDefaults;
  /** Reads keys that have passed `schema`. */
  read(keys: Keys, place: Place): SourceConfig;
}
