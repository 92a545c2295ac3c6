// The choice of a feed or endpoint that takes over from one that has left the configuration.

import * as api from "../api.js";
import { h } from "../dom.js";
import { empty, field } from "../widgets.js";

/** The names of those that could: one account's events never go to another's endpoint. */
export async function destinations({ kind, account }) {
  const names = [];
  let page;
  do {
    page = await api.get("status", { kind, account, limit: 1000, cursor: page?.next_cursor });
    const usable = page.tasks.filter((each) =>
      each.condition.state !== "removed" && (kind === "feed" || each.account === account));
    names.push(...usable.map((each) => each.name));
  } while (page.next_cursor);
  return names;
}

/** Its value is the field `to`. Nothing is chosen at first. */
export function destinationField(kind, names) {
  if (!names.length) return empty(`No ${kind} can take over. Add one to the configuration first.`);
  return field(`To which ${kind}?`, h("select", { name: "to" },
    h("option", { value: "" }, "Choose one"),
    names.map((name) => h("option", {}, name))));
}
