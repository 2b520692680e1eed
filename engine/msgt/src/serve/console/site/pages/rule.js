// Adds or edits one rule, or shows it as it was.

import { change, dryRun, get, isRefusal, list } from "../api.js";
import { action, ask, form, tell } from "../controls.js";
import { diff, ruleChanges } from "../diff.js";
import { fill, h, valuesOf } from "../dom.js";
import { KEYS, label, RULE_FIELDS } from "../format.js";
import { watched } from "../freshness.js";
import { badge, byline, card, facts, heading, link, linkTo, notice, prose, table } from "../parts.js";
import { previewer } from "../preview.js";
import { address, guardDraft } from "../router.js";
import { PAGE, restoreButton, revisions } from "./history.js";
import { classReference, ruleControls } from "./rule-form.js";
import { finding } from "./rules.js";

/** @type {(visit: Visit, revision: RevisionInContext) => Child} */
function pastPage(visit, revision) {
  const { id, latest } = revision;
  const isRemoved = latest.action === "removed";
  const since = isRemoved ? "The rule has since been deleted." : "This is not today's rule: it has changed since.";
  const fields = facts(
    RULE_FIELDS.map((name) => [label(name), revision[name] != null && h("code", `${revision[name]}`)]),
  );
  return [
    heading(
      `Rule ${id}, as of revision ${revision.revision}`,
      byline(revision, `${label(revision.action)} `),
      linkTo(".button", "history", { rule: id }, "History"),
      restoreButton(visit, revision),
    ),
    notice("warn", since, " ", !isRemoved && link(`rules/${id}`, "See today's.")),
    h(
      "div.columns",
      card("As it was", fields),
      !isRemoved && card("What changed since", diff(ruleChanges(revision, latest))),
    ),
  ];
}

/** @type {(opened: Partial<Rule>, theirs: Revision, mine: Record<string, string>) => Child} */
function bothVersions(opened, theirs, mine) {
  /** @type {(value: unknown) => Child} */
  const cell = (value) => (value == null || value === "" ? h("span.muted", "Empty") : h("code", String(value)));
  const names = RULE_FIELDS.filter((name) => name in mine || theirs[name] !== opened[name]);
  const rows = names.map((name) => [label(name), cell(theirs[name]), name in mine ? cell(mine[name]) : "Untouched"]);
  return table(["Field", "Theirs", "Yours"], rows);
}

/**
 * @param {Visit} visit
 * @param {Partial<Rule>} rule It has no id if it is new.
 * @param {TransformClass[]} classes
 */
function ruleEditor(visit, rule, classes) {
  const { id } = rule;
  // Only what was touched is sent, since a control may alter what it is given, such as line endings.
  const touched = () =>
    Object.fromEntries(Object.entries(valuesOf(editor)).filter(([name, value]) => value !== untouched[name]));
  const body = () => JSON.stringify(id ? touched() : valuesOf(editor));
  /** @param {Promise<Rule>} saving */
  const saved = async (saving) => {
    const { id: own } = await saving;
    tell(`Rule ${own} is saved.`);
    visit.finish(address(`rules/${own}`));
  };
  /** @param {number} [revision] */
  const store = async (revision) => {
    try {
      await saved(id ? change("PATCH", `rules/${id}`, { revision }, body()) : change("POST", "rules", {}, body()));
    } catch (error) {
      if (!id || !(isRefusal(error, "changed") || isRefusal(error, "not_found"))) throw error;
      await askAboutConflict();
    }
  };
  const askAboutConflict = async () => {
    /** @type {Revision[]} */
    const [theirs] = await list("rules/changes", { rule: id, limit: 1 });
    const kept = h("p", "Nothing was saved, and your typing is kept.");
    if (theirs && theirs.action !== "removed") {
      const who = h("p", byline(theirs, `Revision ${theirs.revision} was saved `));
      const content = [who, kept, bothVersions(rule, theirs, touched())];
      ask(`Rule ${id} was changed meanwhile`, content, "Save my fields over theirs", () => store(theirs.revision));
    } else {
      const whole = () =>
        JSON.stringify({ ...Object.fromEntries(RULE_FIELDS.map((it) => [it, rule[it]])), ...touched() });
      ask(`Rule ${id} was deleted meanwhile`, kept, "Save as a new rule", () =>
        saved(change("POST", "rules", {}, whole())),
      );
    }
  };
  /** @returns {Promise<string[]>} */
  const doubts = async () => Object.values(await dryRun("rules/warnings", { rule: id }, body()))[0];
  const save = async () => {
    if (id && !Object.keys(touched()).length) return tell("There is no change to save.", "accent");
    const values = valuesOf(editor);
    /** @type {(of: Record<string, string>) => boolean} */
    const takesAll = (of) => of.enabled === "true" && KEYS.every((key) => !of[key]);
    const isNewlyGeneral = takesAll(values) && !(id && takesAll(untouched));
    const general = `It has no keys, so it runs at once on every message of every partner, on ${values.transform_on}.`;
    const mayDoubt = !id || KEYS.some((key) => key in touched());
    const concerns = [...(isNewlyGeneral ? [general] : []), ...(mayDoubt ? await doubts() : [])];
    if (!concerns.length) return store(rule.revision);
    const content = concerns.map((text) => notice("warn", prose(text)));
    ask(`Save ${id ? `rule ${id}` : "this rule"} all the same?`, content, "Save", () => store(rule.revision));
  };

  const warnings = h("div.stack.trouble");
  const buttons = h("div.row", h("button.primary", "Save rule"));
  const editor = form(save, ruleControls(rule, classes, warnings), buttons);
  editor.classList.add("long");
  const untouched = valuesOf(editor);
  guardDraft(() => Object.keys(touched()).length > 0);
  const preview = previewer(editor, (selection) => dryRun("rules/preview-one", { ...selection, rule: id }, body()));
  buttons.append(preview.button, linkTo(".button", "rules", {}, "Cancel"));

  const about = h("div");
  const describe = () =>
    fill(about, classReference(classes.find((it) => it.name === valuesOf(editor).transform_class)));
  // A draft that cannot be read has no warnings. Saving it says what is wrong.
  const warn = async () => {
    const texts = await doubts().catch(() => []);
    fill(
      warnings,
      texts.map((text) => notice("warn", prose(text))),
    );
  };
  editor.addEventListener("input", describe);
  editor.addEventListener(
    "input",
    (event) => KEYS.includes(/** @type {HTMLInputElement} */ (event.target).name) && warn(),
  );
  describe();
  if (id) warn();
  return { editor, aids: [preview.element, about] };
}

/** @type {(visit: Visit, rule: Rule) => void} */
function askToDelete(visit, { id, revision, transform_class, description }) {
  const content = [
    h("p.muted", [transform_class, description].filter(Boolean).join(" · ")),
    h("p", "It stops running at once. The history can bring it back."),
  ];
  ask(`Delete rule ${id}?`, content, "Delete", async () => {
    await change("DELETE", `rules/${id}`, { revision });
    tell(`Rule ${id} is deleted.`);
    visit.finish(address("rules"));
  });
}

/** @param {Visit} visit */
export async function rulePage(visit) {
  const { id, query } = visit;
  if (id === "new") {
    const { editor, aids } = ruleEditor(visit, {}, await list("classes"));
    const head = heading("New rule", "Its class checks the Config before it is saved.");
    return [head, h("div.columns", editor, h("div.page", aids))];
  }
  /** @type {RevisionInContext[]} */
  const history = await watched(() => list("rules/changes", { rule: id, limit: PAGE + 1 }));
  const wanted = Number(query.get("revision"));
  /** @type {RevisionInContext[]} */
  const [shown] = wanted ? await list("rules/changes", { rule: id, before: wanted + 1, limit: 1 }) : history;
  if (shown && (shown.action === "removed" || shown.revision !== shown.latest.revision)) return pastPage(visit, shown);

  /** @type {[Rule, TransformClass[]]} */
  const [rule, classes] = await Promise.all([get(`rules/${Number(id)}`), list("classes")]);
  const { editor, aids } = ruleEditor(visit, rule, classes);
  // Lint takes a while with many rules, so the form does not wait for it.
  const lint = h("div.trouble");
  /** @param {Finding[]} findings */
  const showLint = (findings) => {
    const own = findings.filter((found) => found.rule === rule.id);
    fill(lint, own.length > 0 && card("Lint", own.map(finding)));
  };
  list("rules/lint").then(showLint, () => fill(lint, h("p.muted", "Lint could not be run.")));
  return [
    heading(
      [`Rule ${id} `, !rule.enabled && badge("disabled")],
      `Revision ${rule.revision}. A change applies at once.`,
      action("Delete…", () => askToDelete(visit, rule), ".danger"),
    ),
    h("div.columns", editor, h("div.page", aids, lint, card("History", revisions(visit, history, id)))),
  ];
}
