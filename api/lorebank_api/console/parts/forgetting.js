// Whatever deletes shows first what would go.

import { h } from "../lib/dom.js";
import { count, shorten } from "../lib/format.js";
import { ask } from "./dialog.js";
import { originBadge } from "./memory.js";
import { toast } from "./states.js";

/**
 * @param {string} title
 * @param {(preview: boolean) => Promise<Api.Forgotten>} forget
 * @param {() => void} done
 * @param {import("../lib/dom.js").Child} [safeguard] A warning, or a field to fill in first.
 */
export async function confirmForgetting(title, forget, done, safeguard) {
  const address = location.hash;
  const preview = await forget(true);
  if (location.hash !== address) return;
  const content = [
    h("p", `This removes ${losses(preview)}. It cannot be undone.`),
    preview.trimmed > 0 && h("p", `Words are cut from ${count(preview.trimmed, "passage")}.`),
    preview.sample.length > 0 && h("ul.rows.boxed", { tabindex: 0 }, preview.sample.map(lossItem)),
    safeguard,
  ];
  ask({ title, verb: "Forget", danger: true }, content, async () => {
    toast(`Forgot ${losses(await forget(false))}`);
    done();
  });
}

/** @param {Api.Forgotten} forgotten */
function losses({ passages, facts, observations, documents, entities, answers }) {
  const kinds = {
    passage: passages,
    fact: facts,
    observation: observations,
    document: documents,
    entity: entities,
    "saved answer": answers,
  };
  const parts = Object.entries(kinds).flatMap(([noun, amount]) =>
    amount ? count(amount, noun) : [],
  );
  return new Intl.ListFormat("en-GB").format(parts) || "no memories";
}

/** @param {Api.Loss} loss */
function lossItem(loss) {
  return h(
    "li.memory",
    h("p.stored", shorten(loss.text, 300)),
    h(
      "div.meta",
      originBadge(loss),
      loss.remaining && h("span", `Keeps: ${shorten(loss.remaining, 300)}`),
    ),
  );
}
