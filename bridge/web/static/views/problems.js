// What needs a person: one card for each problem, or for many that are alike.

import { rowActions } from "../actions/tasks.js";
import { h } from "../dom.js";
import { capital, counted, number, words } from "../format.js";
import { href, taskHref } from "../router.js";
import { accountLink, link, muted, prose, row } from "../widgets.js";

const MOST_CARDS_ALIKE = 3;
const NAMES = 5;
const WHO = { operator: "The operator", owner: "The ThreadPage account's owner", customer: "The customer" };

const nameOf = (each) => {
  if (each.kind === "account") return accountLink(each.name);
  return each.kind === "replica" ? each.name : link(taskHref(each), each.name);
};

export const toneOf = ({ needs }) => (needs === "customer" ? "warn" : "bad");

export function troubleOf({ condition: { state }, figures }) {
  if (state !== "running") return words(state);
  if (figures.dead_letters) return "dead letters";
  return figures.parked_events ? "failing events" : "needs attention";
}

/** `isCut` says that there are more problems than these, so that counts are lower bounds. */
export function problems(all, isCut) {
  const groups = Map.groupBy(all, (each) => [each.kind, each.needs, troubleOf(each)].join());
  return [...groups.values()].map((alike) => {
    if (alike.length <= MOST_CARDS_ALIKE) return alike.map((each) => problem(each, { actions: each.figures && rowActions(each) }));
    const [first] = alike;
    const names = alike.slice(0, NAMES).map((each, place) => [place > 0 && ", ", nameOf(each)]);
    return problem(first, {
      title: `${number(alike.length)}${isCut ? " or more" : ""} ${first.kind}s: ${troubleOf(first)}`,
      intro: h("p", {}, names, alike.length > NAMES && [" and ", link(href("problems"), "others")], `. For example, ${first.name}:`),
    });
  });
}

export function problem(subject, { title, intro, actions } = {}) {
  const { kind, name, account, needs, condition, figures } = subject;
  const { advice, error, manage_url: url, diagnostic_id: diagnostic } = condition;
  return h("article", { key: `${kind}/${name}/${condition.state}`, class: `callout ${toneOf(subject)}` },
    h("div", { class: "heading" },
      h("h2", {}, title ?? [`${capital(kind)} `, nameOf(subject), `: ${troubleOf(subject)}`]),
      actions && row(actions)),
    intro,
    h("p", {}, h("strong", {}, `${WHO[needs]} must act. `), prose(advice)),
    error && h("p", { class: "detail" }, error),
    figures?.dead_letters > 0 && !title &&
      h("p", {}, link(href("dead-letters", "", { [kind]: name }), `See its ${counted(figures.dead_letters, "dead letter")}`)),
    url && h("p", {}, url.startsWith("https://") ? link(url, url, { target: "_blank", rel: "noopener noreferrer" }) : url),
    row(!title && account && kind !== "account" && muted("Account ", accountLink(account)), muted(diagnostic && `Diagnostic ID ${diagnostic}`)));
}
