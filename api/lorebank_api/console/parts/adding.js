// Add text or files to a bank.

import { h } from "../lib/dom.js";
import { capital, count, listOf } from "../lib/format.js";
import { refresh } from "../lib/route.js";
import { badge } from "./blocks.js";
import { button, field, input, textarea } from "./controls.js";
import { ask, dialog } from "./dialog.js";
import { messageOf, toast } from "./states.js";

/** @import { View } from "../lib/route.js" */

/** @param {View} view */
export function addButtons(view) {
  const picker = h("input", { type: "file", multiple: true, hidden: true, "aria-label": "Files" });
  picker.addEventListener("change", () => {
    upload(view, [...(picker.files ?? [])]);
    picker.value = "";
  });
  return [
    picker,
    button("Upload files", () => picker.click(), { icon: "upload" }),
    button("Add text", () => addText(view), { icon: "plus", kind: "primary" }),
  ];
}

/** While the view lasts, files that are dropped on the page are retained. @param {View} view */
export function acceptDrops(view) {
  const { signal } = view;
  const show = (/** @type {boolean} */ on) => document.body.classList.toggle("dropping", on);
  /** @param {DragEvent} event */
  const handle = (event) => {
    if (!event.dataTransfer?.types.includes("Files") || document.querySelector("dialog")) return;
    event.preventDefault();
    show(event.type === "dragover");
    if (event.type === "drop") upload(view, [...event.dataTransfer.files]);
  };
  addEventListener("dragover", handle, { signal });
  addEventListener("drop", handle, { signal });
  addEventListener("dragleave", (event) => event.relatedTarget || show(false), { signal });
}

/** @param {View} view */
function addText(view) {
  const fields = [
    field("Text", textarea("content", "", { required: true, rows: 7 })),
    h(
      "div.grid",
      field("Said at", input("at", "", { type: "datetime-local" }), "Now, if left empty."),
      field("Tags", input("tags"), "With commas between."),
      field("Context", input("context"), "Such as “support call”."),
      field("Document", input("document"), "An id to append to, or a new one."),
    ),
  ];
  ask(
    { title: "Add text", verb: "Remember" },
    fields,
    async ({ content, at, tags, context, document }) => {
      const item = {
        content,
        timestamp: at ? new Date(at).toISOString() : null,
        tags: listOf(tags),
        context: context || null,
        ...(document && { document_id: document, update_mode: "append" }),
      };
      const kept = await view.api("POST B/memories", {
        body: { items: [item], wait: "searchable" },
      });
      toast(
        kept.extraction === "pending" ? "Remembered. Facts are being extracted." : "Remembered",
      );
      if (!view.signal.aborted) refresh();
    },
  );
}

/** One file's failure stops no other. @param {View} view @param {File[]} files */
async function upload(view, files) {
  if (!files.length) return;
  const body = new FormData();
  for (const file of files) body.append("files", file);
  body.append("async", "true");
  toast(`Reading ${count(files.length, "file")}…`);
  try {
    const read = (await view.api("POST B/files", { body })).files;
    for (const { operation_id } of read) if (operation_id) await indexed(view, operation_id);
    if (!view.signal.aborted && !document.querySelector("dialog")) refresh();
    if (read.some(({ status, detail }) => status === "failed" || detail)) report(read);
    else toast(`Added ${count(read.length, "file")}`);
  } catch (error) {
    toast(messageOf(error), { failed: true });
  }
}

/** Wait until an operation's text can be listed, but not for an LLM. @param {View} view @param {string} id */
async function indexed(view, id) {
  while (!view.signal.aborted) {
    const { progress, error_message, status } = await view.api("GET B/operations/{operation_id}", {
      id,
    });
    if (progress?.stage !== "index" || error_message || status === "cancelled") return;
    await new Promise((resume) => setTimeout(resume, 400));
  }
}

/** @param {Api.IngestedFile[]} files */
function report(files) {
  const items = files.map(({ name, status, detail }) =>
    h(
      "li",
      h("div.spread", h("b", name), badge(capital(status), status === "failed" ? "bad" : "good")),
      detail && h("p.muted", capital(detail.replace(`${name}: `, ""))),
    ),
  );
  dialog("What became of the files", h("ul.rows", items));
}
