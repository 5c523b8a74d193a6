// The lines that give a crew this server's memory.

import { h } from "../lib/dom.js";
import { crewLines } from "../lib/snippets.js";
import { card, code } from "./blocks.js";

/** @param {string} bank */
export function connectCard(bank) {
  return card("Connect a crew", [
    h("p.muted", "Install the CrewAI integration from a checkout of Lorebank, beside your crew:"),
    code("pip install './integrations[crewai]'"),
    h("p.muted", "Then hand the crew its memory. What it learns shows here as it works."),
    code(crewLines(bank)),
  ]);
}
