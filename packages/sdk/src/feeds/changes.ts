/** Fragments as applications see them: parsed, typed, and with times as ISO text. */
import {
  EbblineError,
  isoTime,
  payloadReader,
  toUnit,
  type LiveState,
  type NoticeChange,
  type RawFragment,
  type RemovalChange,
  type TombstoneState,
  type Unit,
  type UnitChange,
  type UnitData,
} from '@ebbline/protocol';
import type { Codec } from '../common/codec.js';

/** What every change says. */
export interface ChangeBase {
  /** The Unit's id. */
  id: string;
  /** The change's number. */
  version: number;
}

/** How an earlier life of an id ended. A copy at or below `version` must go, though the id has moved on since. */
export interface PriorRemoval {
  /** How it ended. */
  reason: TombstoneState;
  /** The number of that change. */
  version: number;
  /** When, as ISO text. */
  at: string;
}

/** A Unit that matches the filter, new or changed. */
export interface UnitArrived<T = UnitData> extends ChangeBase {
  /** Tells the kinds of change apart. */
  type: 'unit';
  /** The Unit as it stands. */
  unit: Unit<T>;
}

/** A change to a live Unit, without its `data`. */
export interface Notice extends ChangeBase {
  /** Tells the kinds of change apart. */
  type: 'notice';
  /** The Unit's state. */
  state: LiveState;
  /** When it changed, as ISO text. */
  updatedAt: string;
  /** When it expires. */
  expiresAt?: string;
  /** When it was last republished. */
  republishedAt?: string;
  /** The id that replaces a deprecated Unit. */
  successor?: string;
  /** Only in the notification feed. */
  priorRemovals?: PriorRemoval[];
}

/** Copies of this id at or below `version` must go. It may name an id that you never saw. */
export interface Removal extends ChangeBase {
  /** Tells the kinds of change apart. */
  type: 'removal';
  /** Why. `left`: it no longer matches the filter, or has expired by a clock that the server still doubts. */
  reason: TombstoneState | 'left';
  /** When, as ISO text. */
  at: string;
  /** The reason that the publisher gave. */
  note?: string;
  /** Only in the notification feed. */
  priorRemovals?: PriorRemoval[];
}

/** A Unit that does not fit the schema given to `collection()`. Any copy that you hold is out of date. */
export interface InvalidUnit extends ChangeBase {
  /** Tells the kinds of change apart. */
  type: 'invalid';
  /** Where and why it does not fit. */
  error: EbblineError;
}

/** A change in the notification feed. */
export type Notification = Notice | Removal;

/** A change in the content feed. */
export type FeedChange<T = UnitData> = UnitArrived<T> | Notification | InvalidUnit;

/** A stretch of a feed. Apply its changes, then store its cursor. */
export interface Fragment<C = FeedChange> {
  /** In the order of their versions. There may be none, though more follow. */
  changes: C[];
  /** Where to resume. */
  cursor: string;
  /** Nothing followed this fragment when it was made. */
  caughtUp: boolean;
  /** Every change up to this version has been covered. */
  position: number;
  /** Units left to examine, if `estimate` asked for it. */
  backlog?: number;
}

export function parseFragment<T>(
  { changes, payload, cursor, caughtUp, position, backlog }: RawFragment,
  codec: Codec<T>,
): Fragment<FeedChange<T>> {
  const nextLine = payloadReader(payload);
  const parsed = changes.map((change) =>
    change.type === 'unit' ? parseUnit(change, nextLine(change.bytes), codec) : withIsoTimes(change),
  );
  const fragment: Fragment<FeedChange<T>> = { changes: parsed, cursor, caughtUp, position };
  if (backlog !== undefined) fragment.backlog = backlog;
  return fragment;
}

function parseUnit<T>(head: UnitChange, json: string, codec: Codec<T>): UnitArrived<T> | InvalidUnit {
  const { id, version } = head;
  try {
    return { type: 'unit', id, version, unit: toUnit(head, codec.decode(id, json)) };
  } catch (error) {
    // A throw would keep the removals behind this Unit from ever arriving.
    if (error instanceof EbblineError && error.code === 'schema_violation')
      return { type: 'invalid', id, version, error };
    throw error;
  }
}

const noticeTimes = ['updatedAt', 'expiresAt', 'republishedAt'] as const;

/** Rewrites `change` in place. */
function withIsoTimes(change: NoticeChange | RemovalChange): Notification {
  const parsed = change as unknown as Notice & Pick<Removal, 'at'>;
  if (change.type === 'removal') parsed.at = isoTime(change.at);
  else for (const key of noticeTimes) if (change[key] !== undefined) parsed[key] = isoTime(change[key]);
  parsed.priorRemovals &&= change.priorRemovals?.map((prior) => ({ ...prior, at: isoTime(prior.at) }));
  return parsed;
}
