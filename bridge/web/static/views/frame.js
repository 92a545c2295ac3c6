// What stands around every view, and the sign-in form that replaces it all.

import { $, h } from "../dom.js";
import { number } from "../format.js";
import { href, hrefWith, route } from "../router.js";
import { session } from "../session.js";
import { badge, button, code, field, link, muted } from "../widgets.js";

const TABS = {
  "": "Overview",
  feeds: "Feeds",
  endpoints: "Endpoints",
  events: "Events",
  "dead-letters": "Dead letters",
  audit: "Audit",
};

export function navigation({ needs_person: problems }) {
  const { view, query: { account } } = route();
  const tab = ([name, title]) => link(href(name), [
    title,
    name === "" && !account && problems > 0 && [" ", badge(number(problems), "bad")],
  ], { class: "tab", "aria-current": name === view && "page" });
  return [
    Object.entries(TABS).map(tab),
    account && h("span", { class: "chip" }, "Account ", h("strong", {}, account),
      link(hrefWith({ account: null, offset: null, cursor: null }), "×", { "aria-label": "Show all accounts" })),
  ];
}

export const signedIn = (status) => [
  muted(status && [h("span", { class: "wide-only" }, status.you.name), !session.mayChange && " (viewer)"]),
  button("Sign out", () => session.signOut()),
];

export function signInForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    session.signIn($("#token").value);
  };
  return h("form", { class: "card stack sign-in", onsubmit },
    h("h1", {}, "Sign in"),
    h("p", {}, "Open the link that the gateway printed when it started, or enter your token."),
    session.wasRefused && h("p", { class: "error", role: "alert" }, "The gateway refused this token."),
    field("Token", h("input", { key: "token", id: "token", type: "password", autocomplete: "off", required: "" })),
    h("button", { class: "primary" }, "Sign in"),
    muted("A gateway with no ", code("admin_token"), " makes a new token, and prints a new link, each time it restarts."));
}
