/** The faults that the two proxies bring: one in front of the agent, one in front of the publisher's clients. */
import { decodeFragment } from '@ebbline/protocol';
import { isContentPoll, isNotificationPoll } from '../support/stage.js';
import { sleep } from '../support/until.js';

const page = (status) => ({ status, headers: { 'content-type': 'text/html' }, body: '<h1>Sorry</h1>' });

/** Faults that keep a reply from its client, though the server has acted on the request. */
const losses = {
  drop: (exchange) => exchange.drop(),
  cut: (exchange, reply) => exchange.cut(reply),
  error: (exchange) => exchange.reply(page(500)),
  html: (exchange) => exchange.reply(page(200)),
  refuse: (exchange, reply, pick) => exchange.reply(page(pick % 2 ? 401 : 403)),
};

export class Network {
  /** The faults that await the next replies on each link. */
  waiting = { agent: [], publisher: [] };
  /** The most changes in a fragment. A small one makes backlogs and listings take many. */
  pageSize;
  /** While it is set, the agent's requests get no answer. */
  isDown = false;
  /** While it is set, it alters the query of each poll of the content feed. */
  tamper;
  #cached = new Map();
  /** How many HTML pages each of the publisher's requests has been given. */
  #pages = new Map();

  constructor({ model, told, tally, health }) {
    Object.assign(this, { model, told, tally, health });
  }

  heal() {
    this.waiting = { agent: [], publisher: [] };
    this.pageSize = undefined;
    this.#pages.clear();
  }

  /** A proxy's `handle` for one link. */
  handler(link) {
    return async (exchange) => {
      if (link === 'agent' && this.isDown) return exchange.drop();
      const feed = isContentPoll(exchange) ? 'content' : isNotificationPoll(exchange) && 'notifications';
      const query = new URL(exchange.url, 'http://proxy').searchParams;
      // A look past a backlog has cursors of its own, which say nothing of how far the feed has been applied.
      const poll = query.has('peek')
        ? { replies: [] }
        : feed && this.told.asked(feed, query.get('cursor') ?? undefined);
      if (feed === 'content' && this.tamper) {
        this.tamper(query);
        exchange.url = `${exchange.url.split('?')[0]}?${query}`;
        return exchange.pass();
      }
      if (poll && this.pageSize)
        exchange.url += `${exchange.url.includes('?') ? '&' : '?'}limit=${this.pageSize}`;

      const { history } = this.model;
      let reply = { ...(await exchange.forward()), history };
      if (poll && reply.status === 200) reply.fragment = decodeFragment(reply.body);
      const key = JSON.stringify([
        feed,
        ...['cursor', 'where', 'filter', 'peek'].map((name) => query.get(name)),
      ]);
      const { fault, pick, stale } = this.#nextFault(link, feed, key);
      if (reply.fragment) this.#remember(key, reply);

      if (link === 'publisher' && fault === 'html' && !this.#survivesPage(exchange))
        return exchange.reply(reply);
      if (stale || fault === 'delay' || fault in losses) this.tally(`${fault} reply`);
      if (fault in losses) return losses[fault](exchange, reply, pick);
      if (fault === 'delay') await sleep(pick);
      if (stale) this.health.doubtReadsSoFar();
      reply = stale || reply;
      if (reply.fragment) this.told.answered(poll, reply);
      exchange.reply(reply);
    };
  }

  /** The SDK gives up at the third reply that is not Ebbline's, and the model must know every outcome. */
  #survivesPage({ url, body }) {
    const request = `${url} ${body}`;
    this.#pages.set(request, (this.#pages.get(request) ?? 0) + 1);
    return this.#pages.get(request) < 3;
  }

  /** The first waiting fault that can befall this request. */
  #nextFault(link, feed, key) {
    for (const [index, { fault, pick }] of this.waiting[link].entries()) {
      const stale = feed && this.#staleReply(fault, pick, feed, key);
      if (!stale && (fault === 'cached' || fault === 'replay')) continue;
      this.waiting[link].splice(index, 1);
      return { fault, pick, stale };
    }
    return {};
  }

  /** `replay` repeats a fragment that the agent has applied. `cached` is an earlier answer to the same question. */
  #staleReply(fault, pick, feed, key) {
    if (fault === 'cached') return this.#cached.get(key);
    const replies = fault === 'replay' ? this.told.replayable(feed) : [];
    return replies[pick % replies.length];
  }

  #remember(key, reply) {
    this.#cached.delete(key);
    this.#cached.set(key, reply);
    if (this.#cached.size > 2000) this.#cached.delete(this.#cached.keys().next().value);
  }
}
