// The page's one dialog.

import { $, h, redraw, render } from "./dom.js";
import { session } from "./session.js";
import { button } from "./widgets.js";

const element = $("dialog");
let current = null;
let opened = 0;

/**
 * Opens the dialog. Gives its form's fields if the user confirms, and otherwise null.
 *
 * `describe(fields)` is called at every drawing. It gives `title` and `content`, and optionally the
 * texts of the buttons, `confirm` and `dismiss`, with `isReady` and `isDestructive`.
 */
export function ask(describe) {
  closeDialog();
  return new Promise((resolve) => {
    current = { describe, resolve, key: ++opened };
    redraw();
  });
}

export function closeDialog(answer = null) {
  const closed = current;
  current = null;
  element.close();
  render(element);
  closed?.resolve(answer);
  redraw();
}

export function drawDialog() {
  if (!current) return;
  const { title, content, confirm, dismiss, isReady = true, isDestructive } = current.describe(fields());
  const disabled = !isReady || session.isStale;
  const onsubmit = (event) => {
    event.preventDefault();
    if (confirm && !disabled) closeDialog(fields());
  };
  render(element, h("form", { key: current.key, onsubmit, oninput: redraw },
    h("h2", { id: "dialog-title" }, title),
    h("div", { class: "stack" }, session.isStale && h("p", { class: "error" }, "Not up to date."), h("div", { class: "stack" }, content)),
    h("footer", {},
      button(dismiss ?? (confirm ? "Cancel" : "Close"), closeDialog, { id: "dismiss" }),
      confirm && button(confirm, null, { type: "submit", class: isDestructive ? "destructive" : "primary", disabled }))));
  if (element.open) return;
  element.showModal();
  (element.querySelector("input, select") ?? $("#dismiss")).focus();
}

function fields() {
  const form = element.querySelector("form");
  return form ? Object.fromEntries(new FormData(form)) : {};
}

element.oncancel = () => closeDialog();
addEventListener("signout", () => closeDialog());
