// Buttons, fields and forms.

import { debounced, h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { messageOf, toast } from "./states.js";

/** @import { Attributes, Child } from "../lib/dom.js" */
/** @import { Icon } from "./icons.js" */
/** @typedef {Record<string, string>} Values */

/**
 * A button that waits for its action, and tells of a failure.
 * @param {string} label @param {() => unknown} action
 * @param {{ icon?: Icon, kind?: "primary" | "danger" | "quiet", bare?: boolean }} [look]
 */
export function button(label, action, { icon: name, kind, bare } = {}) {
  const named = bare ? { "aria-label": label, title: label } : label;
  const element = h("button.button", { type: "button", class: kind }, name && icon(name), named);
  element.classList.toggle("bare", Boolean(bare));
  element.addEventListener("click", () =>
    busy(element, action).catch((error) => toast(messageOf(error), { failed: true })),
  );
  return element;
}

/** @param {Element} element @param {() => unknown} action */
async function busy(element, action) {
  if (element.hasAttribute("aria-busy")) return;
  element.setAttribute("aria-busy", "true");
  try {
    await action();
  } finally {
    element.removeAttribute("aria-busy");
  }
}

/** @param {string} label */
export const submit = (label, kind = "primary") => h("button.button", { class: kind }, label);

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function field(label, control, hint) {
  return h("div.field", h("label", h("span", label), control), hint && h("small", hint));
}

/** @param {string} name @param {string | number | null} [value] @param {Attributes} [more] */
export function input(name, value, more = {}) {
  return h("input", { name, value, autocomplete: "off", ...more });
}

/** @param {string} name @param {string} [value] @param {Attributes} [more] */
export const textarea = (name, value, more = {}) =>
  h("textarea", { name, rows: 4, ...more }, value);

/** @param {string} label @param {string | undefined} value @param {Attributes} [more] */
export function searchBox(label, value, more = {}) {
  const named = { type: "search", placeholder: label, "aria-label": label };
  return h("div.search", icon("recall"), input("q", value, { ...named, ...more }));
}

/** @param {string} name @param {string | undefined} value @param {Values} labels @param {Attributes} [more] */
export function select(name, value, labels, more = {}) {
  const options = Object.entries(labels).map(([key, label]) =>
    h("option", { value: key, selected: key === value }, label),
  );
  return h("select", { name, ...more }, options);
}

/** @param {string} label @param {string} name @param {unknown} checked */
export function checkbox(label, name, checked, value = "1") {
  const box = h("input", { type: "checkbox", name, value, checked: Boolean(checked) });
  return h("label.check", box, h("span", label));
}

/** Every field's value. Boxes that share a name are joined by commas. @param {HTMLFormElement} element */
export function valuesOf(element) {
  const data = new FormData(element);
  const names = [...element.elements].flatMap((each) => each.getAttribute("name") ?? []);
  return Object.fromEntries(names.map((name) => [name, data.getAll(name).join(",")]));
}

/**
 * A form that shows its action's failure, and keeps what was typed.
 * @param {(values: Values, element: HTMLFormElement) => unknown} action @param {Child[]} content
 */
export function form(action, ...content) {
  const problem = h("p.problem", { role: "alert" });
  const element = h("form.form", content, problem);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    problem.textContent = "";
    busy(element, () => action(valuesOf(element), element)).catch((error) => {
      problem.textContent = messageOf(error);
    });
  });
  return element;
}

/**
 * Fields that are kept in the address, and reload a list as they change.
 * @param {import("../lib/route.js").View} view @param {{ reload: () => unknown }} list
 * @param {Child[]} content
 */
export function filters(view, list, ...content) {
  const element = h("form.filters", { role: "search" }, content);
  const apply = debounced(() => {
    view.set({ ...valuesOf(element), offset: null });
    list.reload();
  });
  element.addEventListener("input", apply);
  element.addEventListener("submit", (event) => event.preventDefault());
  return element;
}

/** @param {string} text */
export async function copy(text) {
  if (!navigator.clipboard) throw new Error("this browser copies only over HTTPS; select the text");
  await navigator.clipboard.writeText(text);
  toast("Copied");
}
