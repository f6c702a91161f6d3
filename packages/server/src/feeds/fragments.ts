/** The rules of the two feeds: which rows a fragment lists, and as what. */
import { limits, type Filter, type NoticeChange, type RemovalChange } from '@ebbline/protocol';
import { EntryList } from '../reads/entry-list.js';
import { PageBuilder } from '../reads/page-builder.js';
import type { CollectionView } from '../storage/collection-view.js';
import { asOf, isLive, removalTime, type Head, type PriorRemovals } from '../storage/rows.js';
import { advance, checksum, resume, type Cursor, type Stream } from './cursor.js';

/** Everything that a fragment depends on, beside the Collection. */
export interface Poll extends Stream {
  cursor: string | undefined;
  filter: Filter | undefined;
  withData: boolean;
  /** The client can read the packed form. */
  packed?: boolean;
  limit: number | undefined;
  estimate: boolean;
  fromNow: boolean;
  policy: string;
  identity: string;
}

export interface Fragment {
  frame: Buffer[];
  cursor: string;
  caughtUp: boolean;
  /** It has changes, ends a listing or backlog, or brings a new policy. Such a fragment is never held back. */
  isNews: boolean;
  time: number;
  position: number;
}

interface Listing {
  entries: EntryList;
  payload: Buffer[];
  scanned: number;
  /** The last version examined. Absent at the end of the feed. */
  stoppedAt?: number;
  hiddenThrough: number;
}

export async function buildFragment(view: CollectionView, poll: Poll): Promise<Fragment> {
  const from = await resume(view, poll, poll.cursor);
  if (poll.fromNow && poll.cursor === undefined) from.position = from.head;
  const list = poll.feed === 'content' ? listContent : listNotices;
  const { entries, payload, scanned, stoppedAt, hiddenThrough } = await list(view, from, poll);
  const caughtUp = stoppedAt === undefined;
  const position = stoppedAt ?? view.state.head;
  const cursor = advance({ ...from, hiddenThrough }, position, view, poll.policy);
  const { now: time, confirmedNow } = view.state;
  const confirmedTime = confirmedNow < time ? confirmedNow : undefined;
  const backlog = poll.estimate ? await view.countUnitsAfter(position) : undefined;
  const { policy, identity } = poll;
  const fields = {
    cursor,
    caughtUp,
    exact: true,
    position,
    scanned,
    policy,
    identity,
    time,
    confirmedTime,
    backlog,
  };
  const frame = entries.toFrame(fields, payload);
  const knewAll = from.position === from.head && from.policy === checksum(poll.policy);
  return { frame, cursor, caughtUp, isNews: entries.length > 0 || !caughtUp || !knewAll, time, position };
}

async function listNotices(view: CollectionView, from: Cursor, poll: Poll): Promise<Listing> {
  // Notices are long where they quote a reason, so a fragment takes fewer of them than of Units.
  const limit = Math.min(poll.limit ?? Infinity, limits.fragmentChanges / 2);
  const rows = await view.noticesAfter(from.position, limit + 1);
  const listed = rows.slice(0, limit);
  const entries = new EntryList('changes');
  for (const { head, priorRemovals } of listed)
    entries.add(bareChange(asOf(head, view.state.confirmedNow), priorRemovals));
  const stoppedAt = rows.length > limit ? (listed.at(-1)?.noticeVersion as number) : undefined;
  return { entries, payload: [], scanned: listed.length, stoppedAt, hiddenThrough: 0 };
}

async function listContent(view: CollectionView, from: Cursor, poll: Poll): Promise<Listing> {
  const entries = new EntryList('changes', poll.packed);
  const page = new PageBuilder(poll.filter, poll.limit, entries);
  // The client holds nothing that left or was removed before its listing began.
  const mayHaveLeft = poll.filter !== undefined && from.position > 0 && view.state.head > from.listingHead;
  let { hiddenThrough } = from;
  let stoppedAt = from.position < view.state.head ? from.position : undefined;

  while (stoppedAt !== undefined && page.wantsMore) {
    const batch = await view.changesAfter(stoppedAt, from.listingHead, page.bounds);
    const firstVersions = mayHaveLeft
      ? await view.firstVersionsAfter(stoppedAt, from.listingHead, batch.sizes.length)
      : [];
    for (page.load(batch); page.next();) {
      if (!page.isServable) {
        const head = asOf(page.head(), view.state.confirmedNow);
        // An expiry is final. One that only the wall clock has reached is noted in the cursor, so that it can be
        // undone, and the Unit merely leaves: the client may hold an earlier version that has no such deadline.
        if (isLive(head)) hiddenThrough = Math.max(hiddenThrough, head.expiresAt as number);
        if (head.version > from.listingHead)
          entries.add(isLive(head) ? leftChange(head, head.expiresAt) : bareChange(head));
      } else if (page.matches()) {
        if (poll.withData) page.take();
        else entries.add(bareChange(page.head()));
      } else if (mayHaveLeft && (firstVersions[page.index] as number) <= from.position) {
        const head = page.head();
        if (head.version > from.listingHead) entries.add(leftChange(head));
      }
    }
    stoppedAt = page.isAtEnd
      ? undefined
      : ((page.isAtEndOfBatch ? batch.windowEnd : undefined) ?? page.head().version);
  }
  return { entries, payload: page.payload(), scanned: page.scanned, stoppedAt, hiddenThrough };
}

function leftChange({ id, version, updatedAt }: Head, expiresAt = 0): string {
  const at = Math.max(updatedAt, expiresAt);
  return JSON.stringify({ type: 'removal', id, version, reason: 'left', at } satisfies RemovalChange);
}

/** A notice of a Unit, or the removal that a Tombstone stands for. */
function bareChange(head: Head, priorRemovals?: PriorRemovals): string {
  const { id, version } = head;
  let change: NoticeChange | RemovalChange;
  if (isLive(head)) {
    const { state, updatedAt, expiresAt, republishedAt, successor } = head;
    change = {
      type: 'notice',
      id,
      version,
      state,
      updatedAt,
      expiresAt,
      republishedAt,
      successor,
      priorRemovals,
    };
  } else {
    change = {
      type: 'removal',
      id,
      version,
      reason: head.state,
      at: removalTime(head),
      note: head.note,
      priorRemovals,
    };
  }
  return JSON.stringify(change);
}
