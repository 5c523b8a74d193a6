// An answer's text. The server parses an LLM's Markdown, and only these elements are built.

import { h } from "../lib/dom.js";
import { memoryLink } from "./memory.js";

/** @import { Child } from "../lib/dom.js" */

const TAGS = /** @type {const} */ ([
  "p",
  "br",
  "hr",
  "em",
  "strong",
  "s",
  "code",
  "pre",
  "blockquote",
  "ul",
  "ol",
  "li",
  "table",
  "thead",
  "tbody",
  "tr",
  "th",
  "td",
]);

/**
 * @param {import("../lib/api.js").Client} api @param {string} bank @param {string} text
 * @param {string | null} mode @param {string[]} cited The ids of its memories, in order.
 */
export async function answerText(api, bank, text, mode, cited) {
  if (mode === "extractive")
    return h(
      "div.prose",
      text.split("\n").map((line) => quoted(bank, line, cited)),
    );
  const nodes = await api("POST B/markdown", { body: { text } }).catch(() => null);
  return h("div.prose", nodes ? nodes.map(build) : h("p.stored", text));
}

/** Stored words are not Markdown. A line ends in its citation. @param {string} bank @param {string} line @param {string[]} cited */
function quoted(bank, line, cited) {
  const [, words, number] = line.match(/^(.*) \[(\d+)\]$/s) ?? [];
  const id = cited[Number(number) - 1];
  if (!id) return h("p", line);
  const link = memoryLink(bank, id, number);
  link.ariaLabel = `Source ${number}`;
  return h("p", words, " ", link);
}

/** @param {Api.MarkdownElement | string} node @returns {Child} */
function build(node) {
  if (typeof node === "string") return node;
  const { tag, href, start } = node;
  const children = node.children.map(build);
  if (tag === "a")
    return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
  if (/^h\d$/.test(tag)) return h("h3", children);
  return h(TAGS.find((each) => each === tag) ?? "span", { start }, children);
}
