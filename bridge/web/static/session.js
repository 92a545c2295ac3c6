// Who is signed in. The token lives in this tab's sessionStorage, and leaves it only in a header
// to the gateway.

import { redraw } from "./dom.js";

let calls = new AbortController();

export const session = {
  wasRefused: false,
  /** Whether the gateway's last answer was too long ago, or said that its store is away. */
  isStale: false,
  /** The name and role that the gateway gave for the token. */
  you: null,

  get token() {
    return sessionStorage.getItem("token");
  },

  /** Aborts when the user signs out, so that no late answer reaches the page. */
  get signal() {
    return calls.signal;
  },

  get mayChange() {
    return this.you?.role === "operator";
  },

  signIn(token) {
    this.signOut();
    sessionStorage.setItem("token", token.trim());
  },

  signOut({ wasRefused = false } = {}) {
    sessionStorage.removeItem("token");
    Object.assign(this, { wasRefused, isStale: false, you: null });
    calls.abort();
    calls = new AbortController();
    dispatchEvent(new Event("signout"));
    redraw();
  },
};

/** The gateway prints a link that ends in `#token=…`. The token must not stay in the history. */
export function takeTokenFromAddress() {
  const [, given] = location.hash.match(/^#token=(.+)/) ?? [];
  if (!given) return;
  history.replaceState(null, "", location.pathname);
  session.signIn(new URLSearchParams(`token=${given.replaceAll("+", "%2B")}`).get("token"));
}
