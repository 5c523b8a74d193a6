// Saved questions, whose answers are kept fresh.

import { h } from "../lib/dom.js";
import { count, listOf, moment } from "../lib/format.js";
import { lookAgain } from "../lib/polling.js";
import { refresh } from "../lib/route.js";
import { answerText } from "../parts/answer.js";
import { badge, card, pager, paging, section, tags, when } from "../parts/blocks.js";
import { button, checkbox, field, input, textarea } from "../parts/controls.js";
import { ask } from "../parts/dialog.js";
import { disclosure } from "../parts/disclosure.js";
import { linkList } from "../parts/memory.js";
import { empty, region } from "../parts/states.js";

/** @import { Client } from "../lib/api.js" */
/** @import { View } from "../lib/route.js" */

/** @param {View} view */
export function mentalModels(view) {
  const list = region(view, async (api, signal) => {
    const { operations } = await api("GET B/operations", {
      query: { type: "refresh_mental_model", limit: 25 },
    });
    const page = await api("GET B/mental-models", { query: paging(view) });
    const working = operations.some(
      ({ status }) => status === "pending" || status === "processing",
    );
    if (working) lookAgain(list, signal, 700);
    if (!page.total)
      return empty(
        "reflect",
        "No mental models yet",
        "Save a question that is often asked, and its answer is ready with no wait.",
      );
    const cards = await Promise.all(page.items.map((model) => modelCard(view, api, model, list)));
    return [
      working && h("p.muted", { role: "status" }, "Writing an answer…"),
      cards,
      pager(view, list, page),
    ];
  });
  const add = button("New mental model", () => editModel(view, {}), {
    icon: "plus",
    kind: "primary",
  });
  return [
    h("div.spread", h("p.muted", "An answer is written again when its memories change."), add),
    list.element,
  ];
}

/** @param {View} view @param {Client} api @param {Api.MentalModel} model @param {{ reload: () => unknown }} list */
async function modelCard(view, api, model, list) {
  const { id, content, memory_ids: cited, last_refreshed_at: refreshed } = model;
  const again = async () => {
    await view.api("POST B/mental-models/{model_id}/refresh", { id });
    await list.reload();
  };
  const body = [
    h("p.muted", model.source_query),
    content === null
      ? h("p.muted", "It has no answer yet.")
      : await answerText(api, view.bank, content, model.mode, cited),
    h(
      "div.meta",
      model.is_stale ? badge("Stale", "warn") : badge("Fresh", "good"),
      refreshed && h("span", "Written ", when(refreshed)),
      tags(model.tags),
    ),
    cited.length > 0 &&
      disclosure(view, `Evidence: ${count(cited.length, "memory")}`, (api) =>
        evidence(view, api, cited),
      ),
    content !== null && disclosure(view, "History", (api) => history(api, id)),
  ];
  return card(
    model.name,
    body,
    button("Refresh", again, { kind: "quiet" }),
    button("Edit", () => editModel(view, model), { icon: "edit", kind: "quiet", bare: true }),
    button("Delete", () => remove(view, model), { icon: "trash", kind: "quiet", bare: true }),
  );
}

/** @param {View} view @param {Client} api @param {string[]} ids */
async function evidence(view, api, ids) {
  return linkList(
    view.bank,
    await Promise.all(ids.map((id) => api("GET B/memories/{memory_id}", { id }))),
  );
}

/** @param {Client} api @param {string} id */
async function history(api, id) {
  const versions = await api("GET B/mental-models/{model_id}/history", { id });
  return versions.map(({ created_at, content }) =>
    section(moment(created_at), h("blockquote.stored", content)),
  );
}

/** Make one, or change one that has an id. @param {View} view @param {Partial<Api.MentalModel>} model */
export function editModel(view, { id, name, source_query, tags, trigger }) {
  const fields = [
    field("Name", input("name", name, { required: true })),
    field("Question", textarea("source_query", source_query, { required: true })),
    field(
      "Tags",
      input("tags", tags?.join(", ")),
      "It reads only the memories with these. With none, it reads the whole bank.",
    ),
    checkbox(
      "Refresh it in the background once it is stale",
      "fresh",
      trigger?.refresh_after_consolidation ?? true,
    ),
  ];
  ask(
    { title: id ? "Edit the mental model" : "New mental model", verb: "Save" },
    fields,
    async ({ fresh, ...values }) => {
      const retagged = values.tags === (tags ?? []).join(", ") ? tags : listOf(values.tags);
      const body = {
        ...values,
        tags: retagged,
        trigger: { refresh_after_consolidation: Boolean(fresh) },
      };
      await view.api(id ? "PATCH B/mental-models/{model_id}" : "POST B/mental-models", {
        id,
        body,
      });
      view.go(view.href("reflect", { tab: "models" }));
    },
  );
}

/** @param {View} view @param {Api.MentalModel} model */
function remove(view, { id, name }) {
  ask(
    { title: `Delete ${name}?`, verb: "Delete", danger: true },
    h("p", "Its answers go too. The memories stay."),
    async () => {
      await view.api("DELETE B/mental-models/{model_id}", { id });
      refresh();
    },
  );
}
