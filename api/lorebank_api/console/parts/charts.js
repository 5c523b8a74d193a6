// Small charts, made of plain elements.

import { h } from "../lib/dom.js";
import { meter } from "./blocks.js";

/** @import { Child } from "../lib/dom.js" */

/** @param {string} label @param {{ value: number, title: string }[]} points */
export function bars(label, points) {
  const top = Math.max(1, ...points.map(({ value }) => value));
  const columns = points.map(({ value, title }) => {
    const column = h("i", { title });
    column.style.height = value ? `max(2px, ${(value / top) * 100}%)` : "0";
    return column;
  });
  return h("div.bars", { role: "img", "aria-label": label }, columns);
}

/** Rows of a label, a bar and a figure. @param {[Child, number][]} rows @param {(value: number) => string} format */
export function meters(rows, format) {
  const top = Math.max(...rows.map(([, value]) => value)) || 1;
  const cells = rows.map(([label, value]) => [
    h("span", label),
    meter(value / top),
    h("span.numeric.muted", format(value)),
  ]);
  return h("div.meters", cells);
}

/** @param {string} tone */
export const dot = (tone) => h(`span.dot.tone-${tone}`);
