// Requests as text to paste into a shell or into Python. A key is named, and never written out.

import { bankPath, storedKey } from "./api.js";

/** @param {string} text */
const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** A JSON string is a Python string too. @param {unknown} value @returns {string} */
export function python(value) {
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(python).join(", ")}]`;
  return JSON.stringify(value);
}

/** @param {string} bank @param {object} body */
export function recallAsCurl(bank, body) {
  const lines = [
    `curl ${shell(`${location.origin}${bankPath(bank)}/memories/recall`)}`,
    storedKey() && '-H "Authorization: Bearer $LOREBANK_API_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${shell(JSON.stringify(body))}`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

/** @param {string} bank @param {{ query: string }} body */
export function recallAsPython(bank, { query, ...options }) {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const named = given.map(([name, value]) => `${name}=${python(value)}`);
  return `from lorebank_client import Client

memory = Client(${python(location.origin)})${keyNote()}
found = memory.recall(
    ${[python(bank), python(query), ...named].join(",\n    ")},
)
for hit in found.results:
    print(hit.score, hit.text)`;
}

/** @param {string} bank */
export function crewLines(bank) {
  return `from crewai import Crew
from lorebank_client import Client
from lorebank_crewai import LorebankMemory

client = Client(${python(location.origin)})${keyNote()}
memory = LorebankMemory(bank_id=${python(bank)}, client=client)
crew = Crew(agents=agents, tasks=tasks, memory=memory)`;
}

const keyNote = () => (storedKey() ? "  # reads LOREBANK_API_KEY" : "");
