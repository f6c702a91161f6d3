/** An Ebbline server as a source: its fragments pass through with their `data` unparsed. */
import { hostname } from 'node:os';
import { EbblineError, parseAddress, type PackedFragment } from '@ebbline/protocol';
import { Client } from '@ebbline/sdk';
import type { Secret } from '../../config-file/place.js';
import { proxyDispatcher } from '../../http/proxy.js';
import type { Batch, Source, SourceConfig, SourceContext } from '../source.js';

// A reply that makes no progress for this long has been swallowed, or is being dripped.
const usualStallMs = 10_000;

/** Where a Collection is, and the token that reads it. */
export interface CollectionAddress extends Pick<SourceConfig, 'namedFilter'> {
  readonly url: string;
  readonly collection: string;
  readonly token: Secret;
}

/** A client that makes one attempt at each call. The agent has its own backoff. */
export function connect({ url, token }: CollectionAddress, requestTimeoutMs: number): Client {
  const stallMs = Math.max(Math.min(usualStallMs, requestTimeoutMs), Math.round(requestTimeoutMs / 12));
  return new Client({
    url,
    token: token.reveal(),
    dispatcher: proxyDispatcher(),
    retries: 0,
    timeout: `${requestTimeoutMs}ms`,
    stallTimeout: `${stallMs}ms`,
  });
}

/** Opens both feeds of a Collection. */
export function openEbblineSource(config: CollectionAddress, context: SourceContext): Source {
  const client = connect(config, context.requestTimeoutMs);
  const params = parseAddress(config.collection);
  const { raw } = client.collection(config.collection);
  const selection = {
    where: context.where,
    filter: config.namedFilter,
    content: context.content && undefined,
  };
  return {
    read: ({ cursor, host, waitMs, estimate, signal }) => {
      const query = {
        ...selection,
        cursor,
        host,
        wait: waitMs || undefined,
        estimate: estimate || undefined,
      };
      return raw.pollPackedFeed(query, { signal }).then(toBatch);
    },
    notifications: ({ cursor, peek, host, waitMs, ledger, signal }) =>
      client
        .call(
          'notifications',
          {
            params,
            query: {
              cursor,
              peek,
              host,
              hostName: hostname() || undefined,
              wait: waitMs || undefined,
              ledger,
            },
          },
          { signal },
        )
        .then(toBatch),
    // The server refuses a cursor that may have missed a removal.
    async describe(signal) {
      const collection = await client.call('getCollection', { params }, { signal });
      if (collection.identity !== undefined) return { removalsKeptMs: Infinity, collection };
      throw new EbblineError(
        'invalid_config',
        'The server is older than this agent, and gives its Collections no identity',
        {
          hint: 'Ask the publisher to upgrade ebbline-server, or keep the agent at 0.1.0 until then.',
        },
      );
    },
    lookUp: (ids, signal) => client.call('lookup', { params, body: { ids } }, { signal }),
    close: () => client.close(),
  };
}

function toBatch({
  cursor,
  caughtUp,
  exact,
  time,
  confirmedTime,
  backlog,
  ...versioned
}: PackedFragment): Batch {
  return { changes: [], versioned, cursor, caughtUp, exact, time, confirmedTime, backlog };
}
