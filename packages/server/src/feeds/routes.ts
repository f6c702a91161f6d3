/** Both feeds, and live mode: the same request with a wait. */
import { routes, type FeedQuery } from '@ebbline/protocol';
import type { FastifyInstance } from 'fastify';
import type { CollectionAccess } from '../catalog/access.js';
import type { ServerContext } from '../http/context.js';
import { freeWhenSent, sendIfSmall } from '../http/frames.js';
import { mount, type Call } from '../http/mount.js';
import { acceptsPacked } from '../reads/entry-list.js';
import { resolveSelection } from '../reads/selection.js';
import { readCollection } from '../storage/transactions.js';
import type { Stream } from './cursor.js';
import { buildFragment, type Fragment, type Poll } from './fragments.js';
import { checkPollInterval, waivePollInterval, recordPoll } from './poll-interval.js';
import { LongPollRegistry, type SharedFragments, type Wake } from './long-polls.js';

type FeedCall = Pick<Call<typeof routes.feed>, 'access' | 'query' | 'request' | 'reply' | 'recheck'>;

export function feedRoutes(app: FastifyInstance, { db, catalog, polls }: ServerContext): void {
  const longPolls = new LongPollRegistry(db);
  app.addHook('preClose', async () => longPolls.close());

  mount(app, routes.feed, async (call) => {
    const poll = { packed: acceptsPacked(call.request), ...toPoll('content', call.access, call.query) };
    const { host = '' } = call.query;
    await checkPollInterval(db, call.access, host, poll);
    const fragment = await follow(call, poll);
    if (fragment.caughtUp) await recordPoll(db, call.access, host, poll, fragment.time);
    // Only requests that have waited share their fragments.
    return call.request.reservation.isWaiting ? fragment.frame : freeWhenSent(fragment.frame, call.reply);
  });

  mount(app, routes.notifications, async (call) => {
    const { access, query, reply } = call;
    if (query.ledger !== undefined) polls.recordLedgerHead(access, query.ledger, await db.now());
    const poll = toPoll('notifications', access, { fromNow: query.peek, ...query });
    const last = await follow(call, poll, (fragment, isLast) => {
      // Feeds that wake together take each later step together, so the first reply would wait for all their steps.
      if (isLast) sendIfSmall(fragment.frame, reply);
      if (fragment.caughtUp && !query.peek) polls.recordReadToEnd(access, query, fragment);
    });
    return last.frame;
  });

  /** Reads on until there is news or the wait is over, and gives the fragment to answer with. */
  async function follow(
    { access, query, request, reply, recheck }: FeedCall,
    first: Poll,
    onRead?: (fragment: Fragment, isLast: boolean) => void,
  ): Promise<Fragment> {
    const notifier = longPolls.notifier(first, access.terms.namespace);
    const { reservation } = request;
    let deadline = performance.now() + (query.wait ?? 0);
    let poll = first;
    let wake: Wake | undefined;
    for (;;) {
      const { generation } = wake ?? notifier;
      const fragment =
        wake?.fragment ??
        (await build(poll, wake?.shared).catch(async (error: unknown) => {
          await waivePollInterval(db, access, error);
          throw error;
        }));
      const isLast =
        fragment.isNews || performance.now() >= deadline || longPolls.isClosed || reply.raw.destroyed;
      onRead?.(fragment, isLast);
      if (isLast) return fragment;

      if (!reservation.isWaiting)
        deadline = Math.min(deadline, performance.now() + reservation.startWaiting());
      const next = { ...poll, cursor: fragment.cursor };
      const buildNext = (shared: SharedFragments): Promise<Fragment> =>
        db.refresh().then(() => build(next, shared));
      wake =
        notifier.generation === generation
          ? await notifier.wait(keyOf(next), buildNext, deadline - performance.now(), reply.raw)
          : undefined;
      if (wake?.fragment && request.checkedAt === catalog.generation) continue;
      // The token, the License or the Rules may have changed during the wait.
      poll = { ...first, ...toPoll(first.feed, await recheck(), { ...query, cursor: next.cursor }) };
      wake &&= { ...wake, fragment: undefined };
    }
  }

  function build(poll: Poll, shared: SharedFragments | undefined): Promise<Fragment> {
    const fragment =
      shared?.get(keyOf(poll)) ?? readCollection(db, poll.collection, (view) => buildFragment(view, poll));
    shared?.set(keyOf(poll), fragment);
    return fragment;
  }
}

/** Polls of one feed that have the same key get the same fragment. */
const keyOf = (poll: Poll): string =>
  [poll.cursor, poll.selection, poll.limit, poll.estimate, poll.packed, poll.policy].join();

function toPoll(feed: Stream['feed'], access: CollectionAccess, query: FeedQuery): Poll {
  const { filter, digest } = resolveSelection(access, query);
  const { cursor, limit, content: withData = true, estimate = false, fromNow = false } = query;
  const selection = withData ? digest : `${digest}-bare`;
  const { collection, policy } = access;
  const { id, identity } = collection;
  return {
    feed,
    collection: id,
    identity,
    selection,
    cursor,
    filter,
    withData,
    limit,
    estimate,
    fromNow,
    policy,
  };
}
