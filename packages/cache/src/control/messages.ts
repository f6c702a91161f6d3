/** What other processes may ask of a subscription's writer. */
import { checkInput, EbblineError, schema, type Infer } from '@ebbline/protocol';

const { array, choice, count, object, tagged, text } = schema;

/** Ids in one eviction request. The library sends more in several. */
export const idsPerRequest = 1000;

export const cacheRequestSchema = tagged(
  'op',
  object({ op: { const: 'evict' } }, { ids: array(text, idsPerRequest), where: text }),
  object({ op: { const: 'restore' } }, { ids: array(text, idsPerRequest) }),
  object({ op: { const: 'forget' } }, { consumer: text }),
  object({ op: { const: 'acknowledge' }, consumer: text, token: { type: 'string', maxLength: 8192 } }),
  object({ op: { const: 'reset' }, consumer: text }),
  object({ op: { const: 'repair' } }, { id: text }),
  object({ op: { const: 'reindex' } }),
);
/**
 * `restore` undoes evictions, `forget` erases retired caches or lets a dropped `consumer` off, `repair` rebuilds the cache if it finds damage, and
 * `reindex` does the same for the index files alone.
 */
export type CacheRequest = Infer<typeof cacheRequestSchema>;

/** The answer to a request. */
export interface CacheReply {
  /** How many Units were evicted. */
  evicted?: number;
  /** How many evictions were undone. */
  restored?: number;
  /** How many Units the retired caches held. */
  forgotten?: number;
  /** Whether the consumer had removals to be let off. */
  letOff?: boolean;
  /** Whether damage was found. */
  damaged?: boolean;
}

/** The latest deadline by which the batch held a Unit back. */
const hidden = { hiddenThrough: count };
const progressSchema = tagged(
  'part',
  object({ part: { const: 'announcement' }, nonce: text, of: choice('overdue', 'revoked', 'resumed') }),
  object({ part: { const: 'removals' }, nonce: text, through: count }),
  object({ part: { const: 'changes' }, nonce: text, through: count }, hidden),
  object({ part: { const: 'reset' }, nonce: text }),
  object({ part: { const: 'listing' }, nonce: text, after: text }, hidden),
  object({ part: { const: 'listed' }, nonce: text }, hidden),
);
/** What a batch of the change stream covered. */
export type Progress = Infer<typeof progressSchema>;

export function toToken(progress: Progress): string {
  return Buffer.from(JSON.stringify(progress)).toString('base64url');
}

export function fromToken(token: string): Progress {
  try {
    const progress = checkInput(
      progressSchema,
      JSON.parse(Buffer.from(token, 'base64url').toString()),
      'The token',
    );
    return progress;
  } catch {
    throw new EbblineError('invalid_request', 'The token is not that of a batch of changes');
  }
}

export function unknownConsumer(consumer: string, subscription: string): EbblineError {
  return new EbblineError(
    'not_found',
    `Subscription "${subscription}" has no consumer ${JSON.stringify(consumer)}`,
    {
      hint: "Name it under the subscription's `consumers`, and restart the agent.",
    },
  );
}
