// Draws the page: the view that the address names, and the frame around it.

import { closeDialog, drawDialog } from "./dialog.js";
import { $, drawWith, h, keepingFocus, redraw, render } from "./dom.js";
import { HEARTBEAT, watchFreshness } from "./freshness.js";
import { dropAllBut, dropUnused, reload } from "./resources.js";
import { href, route } from "./router.js";
import { followAddress, searchBox } from "./search-box.js";
import { session, takeTokenFromAddress } from "./session.js";
import { audit } from "./views/audit.js";
import { event } from "./views/event.js";
import { events } from "./views/events.js";
import { navigation, signedIn, signInForm } from "./views/frame.js";
import { letter } from "./views/letter.js";
import { letters } from "./views/letters.js";
import { overview } from "./views/overview.js";
import { search } from "./views/search.js";
import { task } from "./views/task.js";
import { problemTasks, tasks } from "./views/tasks.js";
import { empty, heading, link } from "./widgets.js";

/** By the first part of the address: the list, and the view of one of its items. */
const VIEWS = new Map([
  ["", [overview]],
  ["problems", [problemTasks]],
  ["feeds", [(query) => tasks("feed", query), (query, name) => task("feed", name, query)]],
  ["endpoints", [(query) => tasks("endpoint", query), (query, name) => task("endpoint", name, query)]],
  ["events", [events, event]],
  ["dead-letters", [letters, letter]],
  ["audit", [audit]],
  ["search", [search]],
]);

let shown; // what the last drawing showed, whatever its page or filter

const notFound = () => [
  heading("No such page"),
  empty("The console has nothing at this address. ", link(href(""), "Go to the overview.")),
];

function draw() {
  const { view, name, query } = route();
  const { status, warning } = session.token ? watchFreshness() : {};
  const place = JSON.stringify(status ? [view, name, query.account] : Boolean(session.token));
  const hasMoved = place !== shown;
  shown = place;
  if (hasMoved) {
    dropAllBut(HEARTBEAT);
    closeDialog();
  }
  const show = VIEWS.get(view)?.[name ? 1 : 0] ?? notFound;
  const content = session.token ? status && show(query, name) : signInForm();

  searchBox.hidden = $("nav").hidden = !status;
  document.body.classList.toggle("stale", session.isStale);
  keepingFocus(() => {
    render($("#stale"), warning);
    render($("#session"), session.token && signedIn(status));
    render($("nav"), status && navigation(status));
    render($("main"), h("div", { key: place, class: "stack" }, content));
    drawDialog();
  });
  dropUnused();
  const count = status?.needs_person && `(${status.needs_person})`;
  document.title = [count, $("h1")?.textContent, $("h1") && "·", "threadpage-bridge"].filter(Boolean).join(" ");
  if (hasMoved) arrive();
}

/** Does for a new view what the browser does for a new page. */
function arrive() {
  scrollTo(0, 0);
  if (!searchBox.contains(document.activeElement)) ($("#token") ?? $("h1"))?.focus();
}

function addressChanged() {
  takeTokenFromAddress();
  followAddress();
  redraw();
}

addEventListener("hashchange", addressChanged);
addEventListener("signout", () => dropAllBut());
document.addEventListener("visibilitychange", () => document.hidden || reload());
drawWith(draw);
addressChanged();
