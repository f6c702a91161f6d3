import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { sleep } from './until.js';

/**
 * An HTTP proxy on loopback, which ends with the test `t`. Set `proxy.handle` to bring faults: it is given each
 * exchange, and ends it with one of the exchange's methods. `proxy.seen` counts requests.
 */
export async function startProxy(t, target) {
  const agent = new Agent({ keepAlive: true });
  const proxy = { target, seen: 0, handle: (exchange) => exchange.pass() };
  // Closing an idle connection could cross a client's next request, which is a fault that no test asked for.
  const server = createServer({ noDelay: true, keepAliveTimeout: 0 }, async (incoming, outgoing) => {
    proxy.seen++;
    try {
      await proxy.handle(exchangeOf(incoming, outgoing, await buffer(incoming), proxy, agent));
    } catch {
      // The target is down or the client has gone: a real proxy would drop the connection too.
      outgoing.destroy();
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  proxy.url = `http://127.0.0.1:${server.address().port}`;
  proxy.dropConnections = () => server.closeAllConnections();
  t.teardown(() => {
    server.close().closeAllConnections();
    agent.destroy();
  });
  return proxy;
}

function exchangeOf(incoming, outgoing, body, proxy, agent) {
  const { method, url, headers } = incoming;
  const hangUp = new AbortController();
  if (outgoing.destroyed) hangUp.abort();
  outgoing.once('close', () => outgoing.writableFinished || hangUp.abort());
  const begin = ({ status = 200, headers = {}, body = '' }) => {
    delete headers['transfer-encoding'];
    outgoing.writeHead(status, { ...headers, 'content-length': Buffer.byteLength(body) });
    return Buffer.from(body);
  };
  const exchange = {
    method,
    url,
    headers,
    body,
    /** Sends the request on to `exchange.url`, and gives the reply `{ status, headers, body }` without delivering it. */
    async forward(target = proxy.target, signal = undefined) {
      // Tests read and alter replies, so they come uncompressed.
      const plain = { ...headers, 'accept-encoding': 'identity' };
      const upstream = request(target, { path: exchange.url, method, headers: plain, agent, signal }).end(
        body,
      );
      // An abort after the reply has begun fails the reading of its body.
      upstream.on('error', () => undefined);
      const [response] = await once(upstream, 'response');
      return { status: response.statusCode, headers: response.headers, body: await buffer(response) };
    },
    reply: (reply) => void outgoing.end(begin(reply)),
    /** A read ends with its client, or the server would go on to answer a long poll that nobody waits for. */
    pass: async (target) =>
      exchange.reply(await exchange.forward(target, method === 'GET' ? hangUp.signal : undefined)),
    /** Closes the connection with no reply. To swallow a request instead, call nothing. */
    drop: () => void outgoing.destroy(),
    /** Delivers half of the body, then closes the connection. */
    cut(reply) {
      const bytes = begin(reply);
      outgoing.write(bytes.subarray(0, bytes.length >> 1), exchange.drop);
    },
    /** Delivers the body a byte at a time. */
    async drip(reply, gapMs = 50) {
      for (const byte of begin(reply)) {
        if (outgoing.destroyed) return;
        outgoing.write(Buffer.of(byte));
        await sleep(gapMs);
      }
      outgoing.end();
    },
  };
  return exchange;
}
