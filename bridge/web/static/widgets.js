// The parts that views are made of.

import { h } from "./dom.js";
import { capital, words } from "./format.js";
import { href } from "./router.js";
import { session } from "./session.js";

export const code = (text) => text && h("code", {}, text);

export const muted = (...content) => content.some(Boolean) && h("div", { class: "muted" }, content);

export const link = (address, text, attributes = {}) => h("a", { href: address, ...attributes }, text);

export const badge = (text, tone) => h("span", { class: `badge ${tone}` }, words(text));

export const row = (...content) => h("div", { class: "row" }, content);

export const accountLink = (account) =>
  account && link(href("", "", { account }), account, { class: "quiet", title: "Show only this account" });

/** The gateway's advice, which puts commands in `backticks`. */
export const prose = (text) =>
  text?.split("`").map((part, place) => (place % 2 ? h("code", { class: "command" }, part) : part));

/** The second click of a double click does nothing: another button may have moved under it. */
export function button(text, onclick, { subject, disabled, ...attributes } = {}) {
  return h("button", {
    type: "button",
    "aria-label": subject && `${text} ${subject}`,
    "aria-disabled": Boolean(disabled), // unlike `disabled`, this keeps the focus
    onclick: (event) => (disabled || event.detail > 1 ? event.preventDefault() : onclick?.()),
    ...attributes,
  }, text);
}

export const heading = (title, { kind, beside, actions } = {}) =>
  h("div", { class: "heading" },
    h("div", {}, muted(kind), row(h("h1", { tabindex: "-1" }, title), beside)),
    actions && row(actions));

export const card = (title, { id, beside, actions, isStale }, ...content) =>
  h("section", { key: title, id, class: isStale ? "card stale" : "card", "aria-label": title },
    h("div", { class: "heading" }, row(h("h2", {}, title), beside), actions && row(actions)),
    content);

/** Gives `show(data)` once the resource has some, and says why if it has none or that is old. */
export function loaded({ data, error }, show) {
  const isSaidAtTheTop = data && session.isStale;
  return [
    error && !isSaidAtTheTop && h("p", { key: "error", class: "error" }, data && "Not up to date. ", prose(capital(error.message))),
    data ? show(data) : !error && h("p", { class: "empty" }, "Loading…"),
  ];
}

export const empty = (...content) => h("p", { class: "empty" }, content);

/** `columns` maps each title to the function that gives its cell. A falsy one is left out. */
export function table(items, key, columns) {
  const titles = Object.keys(columns).filter((title) => columns[title]);
  const cell = (item, title) => h("td", { key: title, "data-title": title }, columns[title](item));
  return h("table", { key: "table" },
    h("thead", {}, h("tr", {}, titles.map((title) => h("th", { scope: "col", "data-title": title }, h("span", {}, title))))),
    h("tbody", {}, items.map((item) => h("tr", { key: key(item) }, titles.map((title) => cell(item, title))))));
}

/** Names with their values. A falsy one is left out. */
export const facts = (values, look = "") =>
  h("dl", { class: `facts ${look}` }, Object.entries(values).map(([name, value]) =>
    value && h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))));

export const field = (label, control) => h("label", { class: "field" }, label, control);
