// The message at the foot of the page that says how a command went.

import { $, h, render } from "./dom.js";
import { session } from "./session.js";
import { button, prose } from "./widgets.js";

const GOOD_NEWS_MS = 8000; // bad news stays until it is dismissed

let timer;

/** `tone` is `good`, `bad` or `waiting`. */
export function notify(text, tone) {
  clearNotice();
  if (!session.token) return;
  render($("#notice"), h("div", { class: tone },
    h("p", {}, prose(text)),
    tone === "bad" && button("Dismiss", clearNotice)));
  if (tone === "good") timer = setTimeout(clearNotice, GOOD_NEWS_MS);
}

export function clearNotice() {
  clearTimeout(timer);
  render($("#notice"));
}

addEventListener("signout", clearNotice);
