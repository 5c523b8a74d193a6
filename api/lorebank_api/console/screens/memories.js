// Search, filter and page through a bank's memories.

import { h } from "../lib/dom.js";
import { count, endOf, listOf, startOf } from "../lib/format.js";
import { changed } from "../lib/route.js";
import { acceptDrops, addButtons } from "../parts/adding.js";
import { heading, pager, paging } from "../parts/blocks.js";
import { checkbox, field, filters, input, searchBox, select } from "../parts/controls.js";
import { memoryList } from "../parts/memory.js";
import { empty, region } from "../parts/states.js";

/** @import { View } from "../lib/route.js" */

const ORIGINS = {
  "": "All origins",
  verbatim: "Passages",
  extracted: "Facts",
  consolidated: "Observations",
};
const TYPES = { "": "Any", world: "World", experience: "Experience", observation: "Observation" };

/** @param {View} view */
export function memories(view) {
  acceptDrops(view);
  const list = region(view, async (api) => {
    const query = queryOf(view.params);
    const page = await api("GET B/memories/list", {
      query: { ...query, tags_match: "all_strict", ...paging(view) },
    });
    const narrowed = Object.values(query).flat().some(Boolean);
    if (!page.total)
      return narrowed
        ? noMatch(view)
        : empty("memories", "No memories yet", "Add some text, or drop files on this page.");
    return [
      tally(view, page.total),
      page.items.length > 0 && memoryList(page.items),
      pager(view, list, page),
    ];
  });
  return [
    heading(
      "Memories",
      "All that recall can draw on, last said first. Drop files here to add them.",
      addButtons(view),
    ),
    filters(view, list, controls(view.params)),
    list.element,
  ];
}

/** @param {Record<string, string>} params */
function queryOf({ q, origin, type, tags, category, since, until, superseded, document, entity }) {
  return {
    q,
    origin,
    type,
    tags: listOf(tags),
    categories: listOf(category),
    since: startOf(since),
    until: endOf(until),
    include_superseded: superseded,
    document_id: document,
    entity_id: entity,
  };
}

/** @param {Record<string, string>} params */
function controls({ q, origin, type, tags, category, since, until, superseded }) {
  const more = [
    field("Type", select("type", type, TYPES)),
    field("Tags", input("tags", tags, { size: 12 })),
    field("Category", input("category", category, { size: 10 })),
    field("From", input("since", since, { type: "date" })),
    field("To", input("until", until, { type: "date" })),
  ];
  const open = Boolean(type || tags || category || since || until);
  return [
    searchBox("Search the text", q),
    select("origin", origin, ORIGINS, { "aria-label": "Origin" }),
    checkbox("Superseded too", "superseded", superseded),
    h("details", { open }, h("summary", "More filters"), h("div.filters", more)),
  ];
}

/** @param {View} view @param {number} total */
function tally({ params: { document, entity } }, total) {
  const within = document ? ` in the document ${document}. ` : entity && " of one entity. ";
  const wider = h(
    "a",
    { href: changed({ document: null, entity: null, offset: null, memory: null }) },
    "Show the whole bank",
  );
  return h("p.muted", { role: "status" }, count(total, "memory"), within && [within, wider]);
}

/** @param {View} view */
function noMatch(view) {
  const clear = h("a.button", { href: view.href("memories") }, "Clear the filters");
  return empty(
    "recall",
    "No memory matches",
    "This search is literal. The recall lab searches by meaning.",
    clear,
  );
}
