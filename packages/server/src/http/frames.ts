/** Sends a frame, compressed if the client asks. */
import { Readable } from 'node:stream';
import { promisify } from 'node:util';
import { constants, gzip } from 'node:zlib';
import { frameContentType } from '@ebbline/protocol';
import { freeBuffer } from '@ebbline/runtime';
import type { FastifyReply, FastifyRequest } from 'fastify';

/** Below about one packet, a reply is worth neither compressing nor refusing. */
export const smallReplyBytes = 1400;

const compress = promisify(gzip);
// Feeds that are woken together share a frame, which is counted and compressed once.
const sent = new WeakMap<Buffer[], { compressed?: Promise<Buffer> }>();

export function frameBody(
  pieces: Buffer[],
  request: FastifyRequest,
  reply: FastifyReply,
): Buffer | Readable | Promise<Buffer> {
  void reply.type(frameContentType);
  const bytes = pieces.reduce((sum, { length }) => sum + length, 0);
  if (bytes < smallReplyBytes) return joined(pieces);
  let shared = sent.get(pieces);
  if (!shared) {
    // Frames answer reads, so refusing one for lack of memory loses nothing.
    request.reservation.claim('bytesInTransit', bytes);
    sent.set(pieces, (shared = {}));
  }
  if (acceptsGzip(request)) {
    void reply.header('content-encoding', 'gzip');
    return (shared.compressed ??= compress(joined(pieces), { level: constants.Z_BEST_SPEED }));
  }
  if (pieces.length === 1) return joined(pieces);
  void reply.header('content-length', bytes);
  return Readable.from(pieces);
}

/**
 * Frees a frame that no other reply shares, and so spares the server a full collection for every few dozen. A reply
 * that is cut off is left to the collector, since a write of its bytes may still be under way.
 */
export function freeWhenSent(pieces: Buffer[], reply: FastifyReply): Buffer[] {
  reply.raw.once('finish', () => pieces.forEach(freeBuffer));
  return pieces;
}

/** Answers at once if the frame is small, without the steps that lead back through the route's handler. */
export function sendIfSmall(pieces: Buffer[], reply: FastifyReply): void {
  const [piece] = pieces;
  if (pieces.length === 1 && piece && piece.length < smallReplyBytes)
    void reply.type(frameContentType).send(piece);
}

const joined = (pieces: Buffer[]): Buffer =>
  pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);

function acceptsGzip({ headers }: FastifyRequest): boolean {
  return /\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))/i.test(headers['accept-encoding'] ?? '');
}
