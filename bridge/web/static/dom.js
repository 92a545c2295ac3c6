// Turns descriptions of elements into the page. Strings only ever become text nodes. A node that
// has not changed is not touched, so focus and selection outlive an update.

const SVG_TAGS = new Set(["svg", "g", "rect", "title"]);
const PROPERTIES = new Set(["checked", "defaultChecked"]);
const keys = new WeakMap();
const descriptions = new WeakMap();
let draw;
let isDrawQueued = false;

export const $ = (selector) => document.querySelector(selector);

/** Describes an element. `key` tells it from its siblings, and `on…` are its handlers. */
export const h = (tag, { key, ...attributes }, ...children) => ({ tag, key, attributes, children });

export function drawWith(drawPage) {
  draw = drawPage;
  redraw();
}

/** Call it after changing anything that the page shows. */
export function redraw() {
  if (isDrawQueued) return;
  isDrawQueued = true;
  queueMicrotask(() => {
    isDrawQueued = false;
    draw();
  });
}

/** Makes the children of `parent` match the descriptions. Falsy ones are left out. */
export function render(parent, ...children) {
  const wanted = new Map();
  children.flat(Infinity).forEach((child, place) => {
    if (!child) return;
    const key = `${child.tag}:${child.key ?? place}`;
    wanted.set(wanted.has(key) ? `${key}:${place}` : key, child);
  });
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    if (wanted.has(keys.get(node))) kept.set(keys.get(node), node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(child.tag);
    keys.set(node, key);
    update(node, child);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Runs `change`. If that moves the focused element, or removes it, the focus stays nearby. */
export function keepingFocus(change) {
  const focused = document.activeElement;
  const nearby = [focused, focused.closest("section"), focused.closest("dialog, main")];
  change();
  if (document.activeElement !== document.body) return;
  const target = nearby.find((each) => each?.isConnected);
  if (!target || target === document.body) return;
  if (target !== focused) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

/** Whether the focus or selected text is in that element, so that it should hold still. */
export function isAtWorkIn(selector) {
  const element = $(selector);
  if (!element) return false;
  const selection = getSelection();
  return element.matches(":focus-within") || (!selection.isCollapsed && selection.containsNode(element, true));
}

function create(tag) {
  if (!tag) return new Text();
  if (SVG_TAGS.has(tag)) return document.createElementNS("http://www.w3.org/2000/svg", tag);
  return document.createElement(tag);
}

function update(node, child) {
  const before = descriptions.get(node);
  if (before === child) return;
  descriptions.set(node, child);
  if (!child.tag) {
    node.textContent = child;
    return;
  }
  for (const name of Object.keys({ ...before?.attributes, ...child.attributes })) {
    const value = child.attributes[name];
    if (name.startsWith("on") || PROPERTIES.has(name)) node[name] = value;
    else if (value === before?.attributes[name]) continue;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  render(node, child.children);
}
