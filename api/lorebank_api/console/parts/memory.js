// A memory in a list, and the links that open one.

import { h } from "../lib/dom.js";
import { day, moment, shorten } from "../lib/format.js";
import { changed, href } from "../lib/route.js";
import { badge, tags } from "./blocks.js";

/** @import { Child } from "../lib/dom.js" */

export const ORIGINS = { verbatim: "Passage", extracted: "Fact", consolidated: "Observation" };

/**
 * Opens the memory over the present screen, or in a new tab over the list.
 * @param {string} bank @param {string} id @param {Child[]} content
 */
export function memoryLink(bank, id, ...content) {
  /** @param {MouseEvent} event */
  const onclick = (event) => {
    if (event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    location.hash = changed({ memory: id });
  };
  return h(
    "a.memory-link",
    { href: href(bank, "memories", { memory: id }), onclick, dir: "auto" },
    content,
  );
}

/** @param {Pick<Api.Memory, "origin">} memory */
export function originBadge({ origin }) {
  return badge(
    ORIGINS[origin],
    origin === "extracted" ? "good" : origin === "consolidated" && "info",
  );
}

/** @param {Api.Memory | Api.ListedMemory} memory @param {Child[]} more */
export function memoryItem(memory, ...more) {
  const { bank_id, id, text, mentioned_at, superseded_at, entities } = memory;
  const names = [entities].flat().join(", ");
  return h(
    "li.memory",
    { class: superseded_at && "superseded" },
    memoryLink(bank_id, id, shorten(text, 420)),
    h(
      "div.meta",
      originBadge(memory),
      superseded_at && badge(`Superseded ${day(superseded_at)}`, "warn"),
      h("time", { datetime: mentioned_at, title: moment(mentioned_at) }, day(mentioned_at)),
      names && h("span", shorten(names, 90)),
      tags(memory.tags),
    ),
    more,
  );
}

/** @param {(Api.Memory | Api.ListedMemory)[]} memories */
export const memoryList = (memories) =>
  h(
    "ul.rows",
    memories.map((each) => memoryItem(each)),
  );

/** @param {string} bank @param {{ id: string, text: string }[]} links */
export function linkList(bank, links) {
  return h(
    "ul.links",
    links.map(({ id, text }) => h("li", memoryLink(bank, id, shorten(text, 300)))),
  );
}

/** Text with a part marked. The offsets count code points. @param {string} text @param {number} start @param {number} end */
export function marked(text, start, end) {
  const points = [...text];
  const part = (/** @type {number} */ from, to = points.length) => points.slice(from, to).join("");
  return [part(0, start), h("mark", part(start, end)), part(end)];
}
