/** A program that keeps its own copy from the content feed alone. It reads only now and then, as a nightly job does. */
import { isLiveAt } from './model.js';

export class Follower {
  #units = new Map();
  #cursor;

  constructor(world) {
    this.world = world;
  }

  /** Reads to the end of the feed, and gives the Units that it would then serve. */
  async catchUp() {
    const { stage, tally } = this.world;
    const resumes = this.#cursor !== undefined;
    try {
      for await (const { changes, cursor } of stage.products.feed({ cursor: this.#cursor })) {
        for (const { id, unit } of changes) {
          if (unit) this.#units.set(id, unit);
          else this.#units.delete(id);
        }
        this.#cursor = cursor;
      }
    } catch (error) {
      if (error.code !== 'cursor_refused' || !resumes) throw error;
      this.#units.clear();
      this.#cursor = undefined;
      return this.catchUp();
    }
    if (resumes) tally('follower resumed');
    return [...this.#units.values()].filter((unit) => isLiveAt(unit, Date.now()));
  }
}
