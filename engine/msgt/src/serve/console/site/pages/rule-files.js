// Imports and exports files of rules.

import { change, dryRun, getBytes } from "../api.js";
import { download } from "../bytes.js";
import { action, ask, checkbox, field, form, growing, select, tell } from "../controls.js";
import { diff, ruleChanges } from "../diff.js";
import { h, valuesOf } from "../dom.js";
import { editor } from "../editor.js";
import { number } from "../format.js";
import { badge, card, entry, heading, linkTo, notice, prose, toneOf } from "../parts.js";
import { previewer } from "../preview.js";
import { address, guardDraft } from "../router.js";

const FORMATS = ["csv", "toml", "json"].map((format) => [format, format.toUpperCase()]);

export const exportButton = () =>
  action("Export…", () =>
    ask("Export all rules", field("Format", select("format", "csv", FORMATS)), "Download", async (filled) => {
      const { format } = valuesOf(filled);
      download(await getBytes("rules/export", { format }), `rules.${format}`);
    }),
  );

/** @param {Imported} imported */
function summary({ changes, unchanged }) {
  const counts = ["added", "changed", "removed"].map(
    (word) => `${number(changes.filter(({ action }) => action === word).length)} ${word}`,
  );
  return `${counts.join(", ")}, ${number(unchanged)} unchanged`;
}

/** @param {Imported["changes"][number]} change */
const changeEntry = ({ action, before, after }) =>
  entry(
    toneOf(action),
    [h("b", (after ?? before)?.transform_class, before && ` #${before.id}`), badge(action)],
    diff(ruleChanges(before, after)),
  );

/** What a dry run and the import must agree on. A new rule has no id yet. @param {Imported} imported */
const gist = ({ changes }) => JSON.stringify(changes.map(({ before, after }) => [before, ruleChanges(before, after)]));

/** @param {Visit} visit */
export async function importPage(visit) {
  const format = select("format", "csv", [...FORMATS, ["xlsx", "Excel workbook"]]);
  /** @param {string} name */
  const onupload = (name) => {
    const extension = name.toLowerCase().split(".").at(-1);
    format.value = [...format.options].find(({ value }) => value === extension)?.value ?? "csv";
  };
  const file = editor("Rule file", new Uint8Array(), { name: "rules", onupload });
  const options = () => {
    const { prune, replace } = valuesOf(controls);
    return { format: format.value, prune, replace, encoding: file.encoding() === "utf-8" ? null : file.encoding() };
  };
  const check = async () => {
    /** @type {() => Promise<Imported>} */
    const plan = () => dryRun("rules/import", { ...options(), dry_run: true }, file.bytes());
    const planned = await plan();
    if (!planned.changes.length) return tell(`Nothing to import: ${summary(planned)}.`, "accent");
    const content = [
      planned.warnings?.map((text) => notice("warn", prose(text))),
      growing(planned.changes, 20, (shown) => h("ol.timeline", shown.map(changeEntry))),
    ];
    ask(`Import: ${summary(planned)}?`, content, "Import", async () => {
      if (gist(await plan()) !== gist(planned))
        throw new Error("The rules have changed meanwhile. Check the file again.");
      tell(`Imported: ${summary(await change("POST", "rules/import", options(), file.bytes()))}.`);
      visit.finish(address("rules"));
    });
  };
  const buttons = h("div.row", h("button.primary", "Check and import…"));
  const settings = [
    field("Format", format),
    checkbox("replace", "Let a rule change its class"),
    checkbox("prune", "Delete every rule that the file does not have"),
  ];
  const controls = form(check, card("File", file.element, settings), buttons);
  controls.classList.add("long");
  guardDraft(file.isChanged);
  const preview = previewer(controls, (selection) =>
    dryRun("rules/preview", { ...options(), ...selection }, file.bytes()),
  );
  buttons.append(preview.button, linkTo(".button", "rules", {}, "Cancel"));
  const about = "A rule of the file replaces the one with its key. All are imported, or none.";
  return [heading("Import rules", about), h("div.columns", controls, preview.element)];
}
