// The recall lab: a query, its options, and why each result stands where it does.

import { debounced, h } from "../lib/dom.js";
import { capital, count, day, endOf, listOf, numberOf, shorten, startOf } from "../lib/format.js";
import { recallAsCurl, recallAsPython } from "../lib/snippets.js";
import { badge, card, code, heading, section } from "../parts/blocks.js";
import { meters } from "../parts/charts.js";
import {
  button,
  checkbox,
  field,
  form,
  input,
  searchBox,
  select,
  submit,
} from "../parts/controls.js";
import { dialog } from "../parts/dialog.js";
import { hitItem, ranks, STRATEGIES } from "../parts/hit.js";
import { memoryLink } from "../parts/memory.js";
import { empty, notice, region } from "../parts/states.js";

/** @import { Client } from "../lib/api.js" */
/** @import { View } from "../lib/route.js" */

const BUDGETS = { low: "Low budget", "": "Mid budget", high: "High budget" };
const MATCHES = {
  "": "Any, or untagged",
  all: "All, or untagged",
  any_strict: "Any",
  all_strict: "All",
  exact: "Exactly these",
};
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/** @param {View} view */
export function recall(view) {
  const results = region(view, async (api, signal) => {
    if (!view.params.q)
      return empty(
        "recall",
        "Ask as an agent would",
        "Each result shows how the four strategies ranked it, and what the reranker made of it.",
      );
    const body = requestOf(view.params);
    const found = await api("POST B/memories/recall", { body: { ...body, trace: true } });
    const aside = h("div.stack", whyNot(view, signal, body), found.trace && stages(found.trace));
    return [
      found.degraded.map((what) => notice(`Degraded: ${what}`)),
      h("div.split", hits(view, body, found), aside),
    ];
  });
  /** @param {Record<string, string>} values */
  const run = ({ strategies, ...values }) => {
    if (!strategies) throw new Error("choose at least one strategy");
    view.set(
      {
        ...values,
        strategies: strategies === STRATEGIES.join() ? null : strategies,
        explain: null,
      },
      { push: true },
    );
    results.reload();
  };
  const { q, budget = "" } = view.params;
  const query = searchBox("What should be recalled?", q, { required: true, autofocus: !q });
  const bar = h(
    "div.bar.large",
    query,
    select("budget", budget, BUDGETS, { "aria-label": "Budget" }),
    submit("Recall"),
  );
  return [
    heading("Recall lab", "See what a query brings back, and why."),
    form(run, bar, options(view.params)),
    results.element,
  ];
}

/** Only what differs from the defaults. @param {Record<string, string>} p */
function requestOf(p) {
  const list = (/** @type {string} */ text) => (text ? listOf(text) : undefined);
  return {
    query: p.q,
    budget: p.budget,
    limit: numberOf(p.limit),
    max_tokens: numberOf(p.tokens),
    min_score: numberOf(p.score),
    strategies: list(p.strategies),
    hops: numberOf(p.hops),
    window: numberOf(p.window),
    half_life_days: numberOf(p.half),
    tags: list(p.tags),
    tags_match: p.match,
    types: list(p.type),
    also_banks: list(p.also),
    since: startOf(p.since),
    until: endOf(p.until),
    as_of: endOf(p.as_of),
    query_timestamp: startOf(p.asked),
    include_superseded: p.superseded ? true : undefined,
  };
}

/** @param {Record<string, string>} p */
function options(p) {
  const amount = (/** @type {string} */ name, /** @type {string} */ placeholder, more = {}) =>
    input(name, p[name], { type: "number", min: 0, placeholder, ...more });
  const date = (/** @type {string} */ name) => input(name, p[name], { type: "date" });
  const boxes = STRATEGIES.map((name) =>
    checkbox(
      capital(name),
      "strategies",
      !p.strategies || listOf(p.strategies).includes(name),
      name,
    ),
  );
  const fields = h(
    "div.grid",
    field("Most results", amount("limit", "By budget", { min: 1, max: 1000 })),
    field("Most tokens", amount("tokens", "4096")),
    field("Least score", amount("score", "0", { max: 1, step: "any" })),
    field("Hops", amount("hops", "2", { max: 2 })),
    field("Passages around", amount("window", "0", { max: 10 })),
    field("Half-life in days", amount("half", "The bank's", { step: "any" })),
    field("Tags", input("tags", p.tags)),
    field("Tags must match", select("match", p.match, MATCHES)),
    field(
      "Type",
      select("type", p.type, {
        "": "Any",
        world: "World",
        experience: "Experience",
        observation: "Observation",
      }),
    ),
    field("Also these banks", input("also", p.also)),
    field("Since", date("since")),
    field("Until", date("until")),
    field("As of", date("as_of")),
    field("Asked on", date("asked")),
  );
  const set = Object.entries(requestOf(p)).filter(
    ([name, value]) => value !== undefined && !["query", "budget"].includes(name),
  );
  const checks = h("div.checks", boxes, checkbox("Superseded too", "superseded", p.superseded));
  return h(
    "details",
    { open: set.length > 0 },
    h("summary", "Options"),
    h("div.card", h("div.stack", checks, fields)),
  );
}

/** @param {View} view @param {ReturnType<typeof requestOf>} body @param {Api.RecallResult} found */
function hits(view, body, { results, trace }) {
  const traced = new Map(trace?.candidates.map((each) => [each.id, each]));
  const period =
    trace?.window_start &&
    trace.window_end &&
    badge(`${day(trace.window_start)} – ${day(trace.window_end)}`, "info");
  const snippets = () =>
    dialog(
      "Copy this recall",
      section("curl", code(recallAsCurl(view.bank, body))),
      section("Python", code(recallAsPython(view.bank, body))),
    );
  const list = results.length
    ? h(
        "ol.rows",
        results.map((hit) => hitItem(hit, traced.get(hit.id), view.bank)),
      )
    : empty(
        "recall",
        "Nothing was recalled",
        "No memory got past the filters and the least score.",
      );
  return card(
    count(results.length, "result"),
    list,
    period,
    button("Copy as curl or Python", snippets, { icon: "copy", kind: "quiet" }),
  );
}

/** @param {Api.Trace} trace */
function stages({ stages_ms, strategies }) {
  const { total, ...parts } = stages_ms;
  const ms = (/** @type {number} */ value) => `${value.toFixed(1)} ms`;
  const listed = Object.entries(strategies)
    .map(([name, ids]) => `${name} ${ids.length}`)
    .join(", ");
  const rows = meters(
    Object.entries(parts).map(([name, value]) => [capital(name), value]),
    ms,
  );
  return card(
    "Time per stage",
    [rows, listed && h("p.muted", `Candidates: ${listed}.`)],
    total !== undefined && badge(ms(total)),
  );
}

/** @param {View} view @param {AbortSignal} signal @param {object} body */
function whyNot(view, signal, body) {
  const box = searchBox("Its words, or its id", "", { oninput: debounced(() => explain(null)) });
  const typed = () => box.querySelector("input")?.value.trim() ?? "";
  /** @param {string | null} id */
  function explain(id) {
    if (signal.aborted) return;
    view.set({ explain: id ?? (UUID.test(typed()) ? typed() : null) });
    answer.reload();
  }
  const answer = region({ bank: view.bank, signal }, async (api) => {
    if (view.params.explain)
      return verdict(view.bank, api, { ...body, explain: view.params.explain });
    if (!typed()) return h("p.muted", "Name a memory that you expected, to see what kept it out.");
    const { items } = await api("GET B/memories/list", {
      query: { q: typed(), include_superseded: true, limit: 6 },
    });
    const picks = items.map(({ id, text }) =>
      h("button.pick", { onclick: () => explain(id) }, shorten(text, 110)),
    );
    return picks.length ? h("div.picks", picks) : h("p.muted", "No memory holds these words.");
  });
  return card("Why not this memory?", [h("div.bar", box), answer.element]);
}

/** @param {string} bank @param {Client} api @param {object} body */
async function verdict(bank, api, body) {
  const { explanation } = await api("POST B/memories/recall", { body });
  if (!explanation) return null;
  const { memory_id: id, returned, reason, score } = explanation;
  const memory = await api("GET B/memories/{memory_id}", { id }).catch(() => null);
  return h(
    "div.section",
    { role: "status" },
    memory && h("blockquote", memoryLink(bank, id, shorten(memory.text, 200))),
    h(
      "div.meta",
      badge(returned ? "Returned" : "Not returned", returned ? "good" : "warn"),
      score !== null && `Score ${score.toFixed(2)}`,
    ),
    h("p", `${capital(reason)}.`),
    h("div.chips", ranks(explanation.ranks)),
  );
}
