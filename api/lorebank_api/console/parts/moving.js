// Export and import.

import { client } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { checkbox, field, input } from "./controls.js";
import { ask } from "./dialog.js";
import { toast } from "./states.js";

/** @import { View } from "../lib/route.js" */

/** Fetched and not linked to, since the key belongs in a header. @param {View} view */
export async function exportBank(view) {
  const address = URL.createObjectURL(await view.api("GET B/export"));
  h("a", { href: address, download: `${view.bank}.jsonl` }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

/** @param {View} view */
export function importBank(view) {
  const file = h("input", { type: "file", required: true });
  const fields = [
    field("File", file, "An export of Lorebank's, in JSON Lines."),
    field(
      "Into the bank",
      input("bank", view.bank, { required: true }),
      "A new id, or that of an empty bank.",
    ),
    checkbox("Replace all that the bank holds. This cannot be undone.", "replace", false),
  ];
  ask({ title: "Import a bank", verb: "Import" }, fields, async ({ bank, replace }) => {
    const moved = await client(bank.trim())("POST B/import", {
      query: { replace },
      body: file.files?.[0],
    });
    toast(moved.detail ? `Imported, but ${moved.detail}` : "Imported");
    view.go(href(moved.bank_id, "overview"));
  });
}
