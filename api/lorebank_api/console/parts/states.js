// Loading, empty and failed, and the region that moves between them.

import { client } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { icon } from "./icons.js";

/** @import { Client } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */

/**
 * A part of the page that is drawn from the server. Only its latest load can show.
 * @param {{ bank: string, signal: AbortSignal }} view
 * @param {(api: Client, signal: AbortSignal) => Promise<Child>} draw
 */
export function region(view, draw) {
  const element = h("div.region", h("div.skeleton", h("i"), h("i"), h("i")));
  let latest = new AbortController();

  async function reload({ quietly = false } = {}) {
    latest.abort();
    latest = new AbortController();
    const signal = AbortSignal.any([view.signal, latest.signal]);
    if (!quietly) element.setAttribute("aria-busy", "true");
    const content = await draw(client(view.bank, signal), signal).catch((error) =>
      failure(error, h("button.button", { type: "button", onclick: () => reload() }, "Try again")),
    );
    if (signal.aborted) return;
    keepingFocus(element, () => replace(element, content));
    element.removeAttribute("aria-busy");
  }

  queueMicrotask(reload);
  return { element, reload };
}

/** If the focused control is replaced, focus its like. @param {HTMLElement} element @param {() => void} change */
function keepingFocus(element, change) {
  const before = document.activeElement;
  const inside = element.contains(before);
  change();
  if (!inside || !before) return;
  const controls = /** @type {NodeListOf<HTMLElement>} */ (
    element.querySelectorAll("a, button:enabled")
  );
  const like = [...controls].find((each) => each.isEqualNode(before));
  element.tabIndex = -1;
  (like ?? element).focus({ preventScroll: true });
}

/** @param {unknown} error */
export const messageOf = (error) => capital(error instanceof Error ? error.message : String(error));

/** @param {unknown} error @param {Child} [action] */
export function failure(error, action) {
  const title = h("h2", "That did not work");
  return h(
    "div.state.failed",
    { role: "alert" },
    icon("alert"),
    title,
    h("p", messageOf(error)),
    action,
  );
}

/** @param {import("./icons.js").Icon} name @param {string} title @param {string} text @param {Child} [action] */
export function empty(name, title, text, action) {
  return h("div.state", icon(name), h("h2", title), h("p", text), action);
}

/** @param {Child[]} content */
export const notice = (...content) => h("div.notice", icon("alert"), h("div", content));

export const toasts = h("div.toasts", { role: "status", popover: "manual" });

/** @param {string} text */
export function toast(text, { failed = false } = {}) {
  const element = h("div.toast", { class: failed && "failed" }, text);
  toasts.append(element);
  toasts.hidePopover(); // shown anew, it rises above any dialog
  toasts.showPopover();
  setTimeout(() => element.remove(), failed ? 9000 : 3500);
}
