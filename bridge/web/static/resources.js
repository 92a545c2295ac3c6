// Fetches what the page shows, and keeps it up to date.
//
// A view calls `use` each time that it is drawn, and gets whatever has arrived so far. Every answer
// draws the page again. What a drawing no longer uses is dropped.

import * as api from "./api.js";
import { redraw } from "./dom.js";

const REFRESH_MS = 2000;
const IDLE_FACTOR = 10; // a slow question is asked less often, so that it cannot load the gateway

const slots = new Map();
let used = new Set();

class Resource {
  data;
  error;
  /** When the last good answer arrived. */
  time;
  #calls;
  #timer;

  constructor(key, path, query, previous) {
    Object.assign(this, { key, path, query, data: previous?.data });
  }

  /** False while `data` is still the answer to this slot's previous question. */
  get isCurrent() {
    return this.time !== undefined;
  }

  async load() {
    this.stop();
    const { signal } = (this.#calls = new AbortController());
    const started = performance.now();
    try {
      const data = await api[this.options.method ?? "get"](this.path, this.query, signal);
      if (signal.aborted) return;
      if (!this.#isHeld) Object.assign(this, { data, error: undefined, time: Date.now() });
    } catch (error) {
      if (signal.aborted) return;
      this.error = error;
      if (!this.isCurrent || error.status === 404) this.data = undefined;
    }
    redraw();
    const isFinal = this.error ? this.error.status < 500 && this.error.status !== 429 : this.options.once;
    if (!isFinal) this.#repeatAfter(IDLE_FACTOR * (performance.now() - started));
  }

  stop() {
    clearTimeout(this.#timer);
    this.#calls?.abort();
  }

  get #isHeld() {
    return this.isCurrent && this.options.isHeld?.();
  }

  #repeatAfter(idle) {
    const repeat = () => (document.hidden || this.#isHeld ? this.#repeatAfter(0) : this.load());
    this.#timer = setTimeout(repeat, this.options.every ?? Math.max(REFRESH_MS, idle));
  }
}

/**
 * The answer to a question. `slot` names its place on the page: when the question in a slot
 * changes, as from one page of a list to the next, the old answer stays until the new one arrives.
 *
 * Options: `once`, or `every` so many milliseconds; `isHeld`, a function that is true while the
 * answer must not change; `method`.
 */
export function use(slot, path, query = {}, options = {}) {
  const key = JSON.stringify([path, query]);
  const previous = slots.get(slot);
  const resource = previous?.key === key ? previous : new Resource(key, path, query, previous);
  resource.options = options;
  used.add(slot);
  if (resource !== previous) {
    previous?.stop();
    slots.set(slot, resource);
    resource.load();
  }
  return resource;
}

/** Drops every slot that has not been used since the last call. */
export function dropUnused() {
  dropAllBut(...used);
  used = new Set();
}

export function dropAllBut(...kept) {
  for (const [slot, resource] of slots) {
    if (kept.includes(slot)) continue;
    resource.stop();
    slots.delete(slot);
  }
}

/** Asks again now, as after a command. A long search of the log is not waited for. */
export function reload() {
  const loads = [...slots.values()].filter((each) => !each.options.once).map((each) => each.load());
  return Promise.race([Promise.all(loads), new Promise((resolve) => setTimeout(resolve, REFRESH_MS))]);
}
