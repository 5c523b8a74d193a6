// Modal dialogs. The browser traps the focus in them and gives it back.

import { h } from "../lib/dom.js";
import { button, form, submit } from "./controls.js";

/** @import { Child } from "../lib/dom.js" */

/** @param {string} title @param {Child[]} content */
export function dialog(title, ...content) {
  const closer = button("Close", () => element.close(), {
    icon: "close",
    kind: "quiet",
    bare: true,
  });
  const top = h("header", h("h2", title), closer);
  const element = h("dialog", { "aria-label": title }, top, h("div.body", content));
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  element.querySelector(/** @type {"input"} */ ("input:not([type=file]), textarea"))?.focus();
  return element;
}

/**
 * A form in a dialog, which closes once its action has worked.
 * @param {{ title: string, verb: string, danger?: boolean }} words
 * @param {Child} content @param {Parameters<typeof form>[0]} action
 */
export function ask({ title, verb, danger }, content, action) {
  const cancel = button("Cancel", () => element.close());
  const foot = h("footer", cancel, submit(verb, danger ? "destroy" : "primary"));
  /** @type {typeof action} */
  const act = async (values, fields) => {
    await action(values, fields);
    element.close();
  };
  const element = dialog(title, form(act, content, foot));
  return element;
}

export function closeDialogs() {
  for (const each of document.querySelectorAll("dialog")) each.remove();
}
