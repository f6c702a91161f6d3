import { checkId, EbblineError, routes } from '@ebbline/protocol';
import type { FastifyInstance } from 'fastify';
import type { CollectionAccess } from '../catalog/access.js';
import type { ServerContext } from '../http/context.js';
import { freeWhenSent } from '../http/frames.js';
import { idempotencyKey } from '../http/input.js';
import { mount, RawReply } from '../http/mount.js';
import { readCollection } from '../storage/transactions.js';
import { acceptsPacked } from './entry-list.js';
import { lookUp, unitJson, unitsFrame } from './look-up.js';
import { buildOrderedPage } from './ordered-page.js';
import { buildPage, countMatches } from './pages.js';
import { resolveSelection } from './selection.js';
import { loadSnapshotPoint, openSnapshot, releaseSnapshot, renewSnapshot, useSnapshot } from './snapshots.js';

export function readRoutes(app: FastifyInstance, context: ServerContext): void {
  const { db } = context;

  mount(app, routes.getUnit, async ({ access, query: { id } }) => {
    checkId(id);
    const { units } = await readCollection(db, requireDirectReads(access), (view) => lookUp(view, [id]));
    if (!units[0]) throw new EbblineError('not_found', `Unit ${JSON.stringify(id)} does not exist`);
    return new RawReply('application/json', unitJson(units[0]));
  });

  mount(app, routes.lookup, async ({ access, body: { ids } }) => {
    ids.forEach(checkId);
    const { units, next } = await readCollection(db, requireDirectReads(access), (view) => lookUp(view, ids));
    return unitsFrame(units, next);
  });

  mount(app, routes.browse, async ({ access, query, request, reply }) => {
    const collection = requireDirectReads(access);
    const { after, limit, snapshot } = query;
    const { filter } = resolveSelection(access, query);
    if (snapshot !== undefined) await useSnapshot(context, access, snapshot);
    const frame = await readCollection(db, collection, async (view) => {
      const point = snapshot === undefined ? undefined : await loadSnapshotPoint(view, snapshot);
      return buildPage(view, { filter, after, limit, snapshot: point, packed: acceptsPacked(request) });
    });
    return freeWhenSent(frame, reply);
  });

  mount(app, routes.page, async ({ access, body }) => {
    requireDirectReads(access);
    return buildOrderedPage(db, access.collection, resolveSelection(access, body).filter, body);
  });

  mount(app, routes.count, async ({ access, query }) => {
    const collection = requireDirectReads(access);
    const { filter } = resolveSelection(access, query);
    return readCollection(db, collection, (view) => countMatches(view, { filter, after: query.after }));
  });

  mount(app, routes.openSnapshot, async ({ access, request }) => {
    requireDirectReads(access);
    return openSnapshot(context, access, idempotencyKey(request));
  });
  mount(app, routes.renewSnapshot, ({ access, params }) => renewSnapshot(context, access, params.id));
  mount(app, routes.releaseSnapshot, ({ access, params }) => releaseSnapshot(context, access, params.id));
}

/** The Collection's id, if the caller may read it outside the feed. */
function requireDirectReads({ collection, caller }: CollectionAccess): number {
  if (caller.role !== 'reader' || collection.rules.directReads) return collection.id;
  throw new EbblineError(
    'refused_by_rules',
    `The Rules of ${collection.address} let readers use its feeds only`,
    {
      hint: 'Follow the feed into a cache, and read from that.',
      details: { rule: 'directReads' },
    },
  );
}
