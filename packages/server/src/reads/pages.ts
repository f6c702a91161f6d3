/** Walking a Collection in byte order of id. */
import type { Filter } from '@ebbline/protocol';
import type { CollectionView, SnapshotPoint } from '../storage/collection-view.js';
import { EntryList } from './entry-list.js';
import { PageBuilder } from './page-builder.js';

export interface PageRequest {
  filter: Filter | undefined;
  after?: string;
  limit?: number;
  snapshot?: SnapshotPoint;
  packed?: boolean;
}

export async function buildPage(view: CollectionView, walk: PageRequest): Promise<Buffer[]> {
  let withheld = 0;
  const page = new PageBuilder(walk.filter, walk.limit, new EntryList('units', walk.packed));
  const next = await visitMatches(view, page, walk, () => {
    if (page.isServable) page.take();
    else withheld++;
  });
  // An expiry moves the notice head only once it is stored, and a snapshot's version may not show the deadline.
  const { nextExpiry, now } = view.state;
  const noticeHead = walk.snapshot && (nextExpiry ?? Infinity) <= now ? undefined : view.state.noticeHead;
  return page.entries.toFrame({ withheld, next, noticeHead }, page.payload());
}

export async function countMatches(
  view: CollectionView,
  walk: PageRequest,
): Promise<{ count: number; next?: string }> {
  let count = 0;
  const next = await visitMatches(view, new PageBuilder(walk.filter), walk, () => count++);
  return { count, next };
}

/** Gives the last id examined, unless the walk has reached the end. */
export async function visitMatches(
  view: CollectionView,
  page: PageBuilder,
  { after = '', snapshot }: PageRequest,
  visit: () => void,
): Promise<string | undefined> {
  while (page.wantsMore) {
    const batch = await view.unitsAfter(after, page.bounds, snapshot);
    page.load(batch);
    while (page.next()) if (page.matches()) visit();
    if (page.isAtEnd) return undefined;
    after = (page.isAtEndOfBatch ? batch.windowEnd : undefined) ?? page.head().id;
  }
  return after;
}
