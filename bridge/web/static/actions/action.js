// What all buttons that change something have in common.

import * as api from "../api.js";
import { redraw } from "../dom.js";
import { notify } from "../notice.js";
import { reload } from "../resources.js";
import { session } from "../session.js";
import { button } from "../widgets.js";

const busy = new Set();

/**
 * A button for an operator; a viewer gets none. While `work` runs, and until the page shows its
 * result, every button with the same `lock` does nothing.
 */
export function action(text, work, { lock, ...options }) {
  const run = async () => {
    busy.add(lock);
    redraw();
    await work().catch((error) => notify(error.message, "bad"));
    await reload();
    busy.delete(lock);
    redraw();
  };
  return session.mayChange && button(text, run, { disabled: busy.has(lock) || session.isStale, ...options });
}

/** Sends a command, and says how it went. Gives whether it was carried out. */
export async function command(path, body) {
  notify("Waiting for the replica that runs it…", "waiting");
  const { outcome, warning } = await api.command(path, body);
  notify([outcome.message, warning].join(" "), outcome.ok && !warning ? "good" : "bad");
  return outcome.ok;
}
