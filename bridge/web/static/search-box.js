// The search box, which leads to `#/search?q=…` as the user types. `/` puts the focus in it.

import { $ } from "./dom.js";
import { href, route } from "./router.js";

const TYPING_MS = 400;

export const searchBox = $("#search");
const input = $("#search input");
let timer;

/** Shows the address's search, unless the user is typing another. */
export function followAddress() {
  const wanted = route().view === "search" ? (route().query.q ?? "") : "";
  if (!timer && input.value.trim() !== wanted) input.value = wanted;
}

function stopWaiting() {
  clearTimeout(timer);
  timer = undefined;
}

function search() {
  stopWaiting();
  const q = input.value.trim();
  if (route().view === "search") location.replace(href("search", "", { q })); // one step for Back
  else if (q) location.assign(href("search", "", { q }));
}

input.oninput = () => {
  stopWaiting();
  timer = setTimeout(search, TYPING_MS);
};
searchBox.onsubmit = (event) => {
  event.preventDefault();
  search();
};
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, select, dialog") || searchBox.hidden) return;
  event.preventDefault();
  input.select();
  input.focus();
});
addEventListener("signout", () => {
  stopWaiting();
  input.value = "";
});
