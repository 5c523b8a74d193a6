// Add text or files to a bank.

import { h } from "../lib/dom.js";
import { count, listOf } from "../lib/format.js";
import { refresh } from "../lib/route.js";
import { button, field, input, textarea } from "./controls.js";
import { ask } from "./dialog.js";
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

/** @param {View} view @param {File[]} files */
async function upload(view, files) {
  if (!files.length) return;
  const body = new FormData();
  for (const file of files) body.append("files", file);
  toast(`Reading ${count(files.length, "file")}…`);
  try {
    await view.api("POST B/files", { body });
    toast(`Added ${count(files.length, "file")}`);
    if (!view.signal.aborted) refresh();
  } catch (error) {
    toast(messageOf(error), { failed: true });
  }
}
