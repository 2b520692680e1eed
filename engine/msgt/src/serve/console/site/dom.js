// Builds and updates elements. A string only ever becomes a text node or an attribute's value, never markup.

/**
 * Each element's handlers by event. They are looked up when it fires, so that `patch` can replace them.
 * @type {WeakMap<EventTarget, Record<string, (event: Event) => unknown>>}
 */
const handlers = new WeakMap();

/** @param {Event} event */
function dispatch(event) {
  if (event.currentTarget) handlers.get(event.currentTarget)?.[event.type]?.(event);
}

/** @type {(element: Element, own: Record<string, (event: Event) => unknown>) => void} */
function listen(element, own) {
  handlers.set(element, own);
  for (const type of Object.keys(own)) element.addEventListener(type, dispatch);
}

/**
 * Makes a function that builds an element from `"tag.class"`, optional attributes, and children.
 * @param {string} namespace
 */
function builder(namespace) {
  /** @type {(name: string, ...rest: (Attributes | Child)[]) => Element} */
  return (name, ...rest) => {
    const [tag = "div", ...classes] = name.split(".");
    const element = document.createElementNS(namespace, tag);
    if (classes.length) element.classList.add(...classes);
    for (const part of rest) {
      if (part?.constructor !== Object) {
        for (const child of nodes(/** @type {Child} */ (part))) element.append(child);
        continue;
      }
      for (const [key, value] of Object.entries(part)) {
        if (typeof value === "function") listen(element, { ...handlers.get(element), [key.slice(2)]: value });
        else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : String(value));
      }
    }
    return element;
  };
}

export const h = /** @type {(name: string, ...rest: (Attributes | Child)[]) => HTMLElement} */ (
  builder("http://www.w3.org/1999/xhtml")
);
export const svg = builder("http://www.w3.org/2000/svg");

/** @type {(child: Child) => Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child == null) return [];
  return [child instanceof Node ? child : new Text(String(child))];
}

/** @type {(node: Node | null) => string | null} */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/**
 * Replaces an element's content. The keyboard's focus passes to the control with the same `data-key` or address.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  /** @type {(control: Element | null) => string | null | undefined} */
  const nameOf = (control) => keyOf(control) ?? control?.getAttribute("href");
  const name = parent.contains(document.activeElement) && nameOf(document.activeElement);
  parent.replaceChildren(...nodes(children));
  const successor = name && [...parent.querySelectorAll("a, button")].find((control) => nameOf(control) === name);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/**
 * Gives an element new content and keeps the nodes that it can, and with them scroll positions, the focus and a click
 * that is under way. A node with a `data-key` is only ever reused for the same key.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  /** @type {(node: Node) => string} */
  const kindOf = (node) => `${node.nodeName} ${keyOf(node)}`;
  const spare = Map.groupBy(parent.childNodes, kindOf);
  const wanted = nodes(children).map((fresh) => {
    const old = spare.get(kindOf(fresh))?.shift();
    if (old) update(old, fresh);
    return old ?? fresh;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** These tell what the user is doing, which a fresh element knows nothing of. */
const KEPT_ATTRIBUTES = ["aria-busy", "open"];

/** @type {(old: Node, fresh: Node) => void} */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames())
    if (!fresh.hasAttribute(name) && !KEPT_ATTRIBUTES.includes(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  listen(old, handlers.get(fresh) ?? {});
  patch(old, [...fresh.childNodes]);
}

/**
 * The values of a form's named controls.
 * @param {Element} form
 * @returns {Record<string, string>}
 */
export function valuesOf(form) {
  const entries = [...new FormData(/** @type {HTMLFormElement} */ (form))];
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}

/** @type {(event: Event) => string} */
export const valueAt = (event) => /** @type {HTMLInputElement} */ (event.target).value;
