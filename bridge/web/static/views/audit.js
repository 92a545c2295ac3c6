// Who ran which command, newest first.

import { h } from "../dom.js";
import { clock } from "../format.js";
import { cursorPager, PAGE_ROWS } from "../paging.js";
import { use } from "../resources.js";
import { href, hrefWith } from "../router.js";
import { badge, card, code, empty, heading, link, loaded, muted, prose, table } from "../widgets.js";

export function audit({ account, name, by, cursor }) {
  const found = use("audit", "audit", { account, name, by, cursor, limit: PAGE_ROWS });
  const narrowed = [by && `By ${by}`, name && `On ${name}`].filter(Boolean).join(". ");
  const only = (changes, text) => text && link(hrefWith({ ...changes, cursor: null }), text, { class: "quiet" });
  return [
    heading("Audit", { kind: narrowed, actions: narrowed && link(href("audit"), "Show all") }),
    card("Commands", { isStale: found.error }, loaded(found, (data) => [
      data.items.length === 0 ? empty("No command is on record.") : table(data.items, (each) => each.id, {
        Time: (each) => clock(each.time),
        Who: (each) => only({ by: each.by }, each.by),
        Command: (each) => code(each.command),
        On: (each) => only({ name: each.name }, each.name),
        Result: ({ outcome }) => (outcome
          ? h("div", {}, badge(outcome.ok ? "done" : "failed", outcome.ok ? "good" : "bad"), muted(prose(outcome.message)))
          : badge("queued", "warn")),
      }),
      cursorPager(data),
    ])),
  ];
}
