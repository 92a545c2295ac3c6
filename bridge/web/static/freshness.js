// Asks the gateway for its status all the time, so that the page is never out of date unnoticed.

import { h, redraw } from "./dom.js";
import { clock } from "./format.js";
import { use } from "./resources.js";
import { session } from "./session.js";

export const HEARTBEAT = "heartbeat";
const EVERY_MS = 1500;
const STALE_MS = 4000; // a frozen gateway causes no error, only silence

let deadline;
let waitingSince;

/** Gives the last `status`, and a `warning` if the page is out of date. Updates the session. */
export function watchFreshness() {
  const { data: status, error, time } = use(HEARTBEAT, "status", { limit: 1 }, { every: EVERY_MS });
  waitingSince = time ?? waitingSince ?? Date.now();
  const left = waitingSince + STALE_MS - Date.now();
  clearTimeout(deadline);
  if (left > 0) deadline = setTimeout(redraw, left);

  const silence = error?.message ?? (left <= 0 && "The gateway does not answer.");
  const reason = silence || (status?.store_up === false && "The gateway cannot reach its store.");
  Object.assign(session, { isStale: Boolean(reason), you: status?.you });
  const since = silence && time && ` This is how things were at ${clock(time / 1000)}.`;
  return { status, warning: reason && h("p", {}, h("strong", {}, "Not up to date. "), reason, since) };
}

addEventListener("signout", () => (waitingSince = undefined));
