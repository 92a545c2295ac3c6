// Shows a body. JSON is indented and coloured token by token, because parsing it would round large
// numbers, and drop repeated keys.

import { h } from "./dom.js";
import { empty } from "./widgets.js";

const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"(?:\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],"]+/g;
const LONGEST_COLOURED = 50_000; // beyond this, an element for each token makes the page slow
const DEEPEST_INDENT = 40;

let last = {};

export function body(text, label = "Body") {
  if (text == null) return empty("A viewer is not shown bodies, since they may hold a note's text.");
  if (last.text !== text) last = { text, content: isJson(text) ? formatted(text) : text };
  return h("pre", { tabindex: "0", role: "group", "aria-label": label }, last.content);
}

addEventListener("signout", () => (last = {}));

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function formatted(text) {
  const isColoured = text.length <= LONGEST_COLOURED;
  const coloured = (look, token) => (isColoured ? h("span", { class: look }, token) : token);
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  const parts = text.match(TOKENS).flatMap((token) => {
    if (token === "{" || token === "[") {
      depth++;
      return token + newLine();
    }
    if (token === "}" || token === "]") {
      depth--;
      return newLine() + token;
    }
    if (token === ",") return token + newLine();
    if (token.endsWith(":")) return [coloured("json-key", token.slice(0, -1).trimEnd()), ": "];
    return coloured(token.startsWith('"') ? "json-text" : "json-value", token);
  });
  return isColoured ? h("code", {}, parts) : parts.join("");
}
