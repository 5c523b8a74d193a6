// Something that is fetched only once it is unfolded.

import { h } from "../lib/dom.js";
import { region } from "./states.js";

/** @param {Parameters<typeof region>[0]} view @param {string} label @param {Parameters<typeof region>[1]} draw */
export function disclosure(view, label, draw) {
  const element = h("details", h("summary", label));
  element.addEventListener("toggle", () => element.append(region(view, draw).element), {
    once: true,
  });
  return element;
}
