// Strings only ever become text nodes, and a node that has not changed is not touched,
// so focus and selection outlive an update.

/** Describes an element. `key` tells it from its siblings; `onclick` is its handler. */
export const h = (tag, { key, onclick, ...attributes }, ...children) => ({
  tag, key, onclick, attributes, children,
});

const keys = new WeakMap();

/** Makes the children of `parent` match the descriptions. Falsy ones are left out. */
export function render(parent, ...children) {
  const wanted = new Map();
  children.flat().forEach((child, place) => {
    if (child) wanted.set(`${child.tag}:${child.key ?? place}`, child);
  });
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    if (wanted.has(keys.get(node))) kept.set(keys.get(node), node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? (child.tag ? document.createElement(child.tag) : new Text());
    keys.set(node, key);
    update(node, child);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, child) {
  if (!child.tag) {
    if (node.textContent !== child) node.textContent = child;
    return;
  }
  for (const [name, value] of Object.entries(child.attributes)) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  node.onclick = child.onclick;
  render(node, ...child.children);
}
