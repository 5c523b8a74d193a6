// Answers with their citations, and what the bank has concluded.

import { h, replace } from "../lib/dom.js";
import { capital, count, day, listOf, shorten } from "../lib/format.js";
import { answerText } from "../parts/answer.js";
import { badge, card, heading, section, tabs } from "../parts/blocks.js";
import { button, field, form, input, searchBox, select, submit } from "../parts/controls.js";
import { memoryLink } from "../parts/memory.js";
import { empty, region } from "../parts/states.js";
import { editModel, mentalModels } from "./mental-models.js";
import { observations } from "./observations.js";

/** @import { View } from "../lib/route.js" */

const TABS = { "": "Ask", observations: "Observations", models: "Mental models" };
const BUDGETS = { "": "Low budget", mid: "Mid budget", high: "High budget" };

/** @param {View} view */
export function reflect(view) {
  const { tab } = view.params;
  const draw = tab === "observations" ? observations : tab === "models" ? mentalModels : asking;
  return [
    heading("Reflect", "Answers and conclusions, each with the memories that it rests on."),
    tabs(view, "reflect", TABS),
    draw(view),
  ];
}

/** A link fills in the question, and does not ask it: an LLM may bill for that. @param {View} view */
function asking(view) {
  const place = h(
    "div",
    empty(
      "reflect",
      "Ask the bank a question",
      "The answer cites its memories, and each citation opens its source.",
    ),
  );
  /** @type {ReturnType<typeof region> | undefined} */
  let answer;
  /** @param {Record<string, string>} values */
  const run = (values) => {
    view.set(values);
    if (answer) answer.reload();
    else replace(place, (answer = region(view, (api) => answered(view, api))).element);
  };
  const { q, budget, context, tags } = view.params;
  const question = searchBox("What do you want to know?", q, { required: true, autofocus: true });
  const more = h(
    "div.grid",
    field("The situation it is asked in", input("context", context)),
    field("Tags", input("tags", tags)),
  );
  return [
    form(
      run,
      h(
        "div.bar.large",
        question,
        select("budget", budget, BUDGETS, { "aria-label": "Budget" }),
        submit("Ask"),
      ),
      h("details", { open: Boolean(context || tags) }, h("summary", "Options"), more),
    ),
    place,
  ];
}

/** @param {View} view @param {import("../lib/api.js").Client} api */
async function answered(view, api) {
  const { q, budget, context, tags } = view.params;
  const reply = await api("POST B/reflect", {
    body: { query: q, budget, context, tags: listOf(tags) },
  });
  const { memories, mental_models, directives } = reply.based_on;
  const text = await answerText(
    api,
    view.bank,
    reply.text,
    reply.mode,
    memories.map((each) => each.id),
  );
  const spent =
    reply.usage.calls > 0 &&
    `${count(reply.usage.calls, "LLM call")}, ${count(reply.usage.total_tokens, "token")}`;
  const about = h(
    "div.meta",
    !reply.known && badge("Not known", "warn"),
    badge(capital(reply.mode)),
    spent,
    reply.notes.map((note) => h("span", capital(note))),
  );
  const save = button(
    "Save as a mental model",
    () => editModel(view, { source_query: q, tags: listOf(tags) }),
    { kind: "quiet" },
  );
  const named = (/** @type {string} */ title, /** @type {{ name: string }[]} */ used) =>
    used.length > 0 &&
    section(
      title,
      h(
        "ul.links",
        used.map((each) => h("li", each.name)),
      ),
    );
  return h(
    "div.split",
    card("Answer", [text, about], save),
    card("Sources", [
      sources(memories),
      named("Mental models", mental_models),
      named("Directives", directives),
    ]),
  );
}

/** @param {Api.Memory[]} memories */
function sources(memories) {
  const items = memories.map(({ bank_id, id, text, mentioned_at }) =>
    h("li", memoryLink(bank_id, id, shorten(text, 220)), h("small", day(mentioned_at))),
  );
  return items.length ? h("ol.sources", items) : h("p.muted", "No memory is cited.");
}
