// Build elements. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Children} Child */
/** @typedef {{ [index: number]: Child, length: number, flat: unknown }} Children */
/** @typedef {Record<string, Leaf | boolean | ((event: any) => unknown)>} Attributes */

/**
 * An element, as in `h("a.button", { href }, "Open")`. A function is a listener.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K | `${K}.${string}`} selector
 * @param {(Attributes | Child)[]} parts
 * @returns {HTMLElementTagNameMap[K]}
 */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(/** @type {K} */ (tag)), classes, parts);
}

/**
 * Like `h`, for SVG.
 * @param {string} selector
 * @param {(Attributes | Child)[]} parts
 */
export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

/** @param {Element} element @param {Child[]} children */
export function replace(element, ...children) {
  element.replaceChildren();
  fill(element, [], children);
}

/** @param {Element} element @param {Attributes} attributes */
export function assign(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
}

/**
 * @template {Element} E
 * @param {E} element @param {string[]} classes @param {unknown[]} parts
 */
function fill(element, classes, parts) {
  for (const part of parts.flat(9)) {
    if (part instanceof Node) element.append(part);
    else if (typeof part === "string" || typeof part === "number") element.append(String(part));
    else if (part) assign(element, /** @type {Attributes} */ (part));
  }
  if (classes.length) element.classList.add(...classes);
  return element;
}

/**
 * Call `action` once the calls have paused.
 * @param {() => void} action
 */
export function debounced(action, milliseconds = 220) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
