// A bank at a glance.

import { h } from "../lib/dom.js";
import { capital, count, day, number } from "../lib/format.js";
import { acceptDrops, addButtons } from "../parts/adding.js";
import { card, heading, table } from "../parts/blocks.js";
import { meters } from "../parts/charts.js";
import { connectCard } from "../parts/connect.js";
import { growthCard } from "../parts/growth.js";
import { memoryList } from "../parts/memory.js";
import { empty, notice, region } from "../parts/states.js";

/** @import { View } from "../lib/route.js" */

/** @param {View} view */
export function overview(view) {
  acceptDrops(view);
  return region(view, async (api) => {
    const bank = await api("GET B");
    const top = heading(bank.name, bank.mission, addButtons(view));
    if (bank.fact_count) return [top, region(view, (api) => contents(view, api)).element];
    const text = "Add some text, drop files on this page, or let an agent write to it.";
    return [
      top,
      failures(view, await api("GET B/stats")),
      empty("memories", "This bank is empty", text),
      connectCard(view.bank),
    ];
  }).element;
}

/** @param {View} view @param {import("../lib/api.js").Client} api */
async function contents(view, api) {
  const [stats, latest, entities] = await Promise.all([
    api("GET B/stats"),
    api("GET B/memories/list", { query: { limit: 4 } }),
    api("GET B/entities", { query: { limit: 7 } }),
  ]);
  const more = (/** @type {string} */ screen, /** @type {string} */ label) =>
    h("a", { href: view.href(screen) }, label);
  return [
    failures(view, stats),
    figures(view, stats),
    h(
      "div.split",
      h(
        "div.stack",
        growthCard(view, stats.growth),
        card("Last said", memoryList(latest.items), more("memories", "See all")),
      ),
      h(
        "div.stack",
        card("Most mentioned", mentioned(view, entities.items), more("graph", "See the graph")),
        card("LLM usage", usage(stats)),
        card("Work", work(stats), more("operations", "See all")),
      ),
    ),
  ];
}

/** @param {View} view @param {Api.BankStats} stats */
function failures(view, { failed_operations: failed }) {
  const link = h(
    "a",
    { href: view.href("operations", { status: "failed" }) },
    "See why, and retry",
  );
  return failed > 0 && notice(`${count(failed, "operation")} failed. `, link);
}

/** @param {View} view @param {Api.BankStats} stats */
function figures(view, { nodes_by_origin: origins, total_entities, total_documents }) {
  /** @param {string} label @param {number | undefined} value @param {string} href */
  const figure = (label, value, href) =>
    h("a.figure", { href }, h("span", label), h("b", number(value ?? 0)));
  const listed = (/** @type {string} */ origin) => view.href("memories", { origin, superseded: 1 });
  return h(
    "div.figures",
    figure("Passages", origins.verbatim, listed("verbatim")),
    figure("Facts", origins.extracted, listed("extracted")),
    figure("Observations", origins.consolidated, view.href("reflect", { tab: "observations" })),
    figure("Entities", total_entities, view.href("graph")),
    figure("Documents", total_documents, view.href("documents")),
  );
}

/** @param {View} view @param {Api.EntitySummary[]} entities */
function mentioned(view, entities) {
  if (!entities.length) return h("p.muted", "No memory names anything yet.");
  const link = (/** @type {Api.EntitySummary} */ each) =>
    h("a", { href: view.href("graph", { entity: each.id }) }, each.canonical_name);
  return meters(
    entities.map((each) => [link(each), each.mention_count]),
    number,
  );
}

/** @param {Api.BankStats} stats */
function usage({ usage: total, usage_by_day: days }) {
  if (!total.calls) return h("p.muted", "No LLM has been called for this bank.");
  const rows = [...new Set(days.map((each) => each.purpose))].map((purpose) => {
    const own = days.filter((each) => each.purpose === purpose);
    const sum = (/** @type {"calls" | "total_tokens"} */ name) =>
      number(own.reduce((n, each) => n + each[name], 0));
    return [capital(purpose.replaceAll("_", " ")), sum("calls"), sum("total_tokens")];
  });
  const split = `${number(total.input_tokens)} tokens in and ${number(total.output_tokens)} out, since ${day(days[0].day)}.`;
  return [table(["Purpose", "#Calls", "#Tokens"], rows), h("p.muted", split)];
}

/** @param {Api.BankStats} stats */
function work({ pending_operations: pending, failed_operations: failed, backlog }) {
  const lines = [
    pending > 0 && `${count(pending, "operation")} under way.`,
    failed > 0 && `${count(failed, "operation")} failed.`,
    backlog.extract > 0 && `${count(backlog.extract, "passage")} still to be read by an LLM.`,
  ].filter(Boolean);
  return h("p.muted", lines.join(" ") || "Nothing is waiting, and nothing has failed.");
}
