// What happened to rules, whatever client did it.

import { change, isRefusal, list } from "../api.js";
import { action, ask, tell } from "../controls.js";
import { diff, ruleChanges } from "../diff.js";
import { h } from "../dom.js";
import { watched } from "../freshness.js";
import { badge, byline, card, empty, entry, heading, link, linkTo, reasonOf, ruleLink, toneOf } from "../parts.js";
import { address, mayLeave } from "../router.js";

export const PAGE = 50;

/**
 * The server refuses it unless `latest` still is the last that happened to the rule.
 * @type {(visit: Visit, revision: RevisionInContext) => HTMLElement}
 */
export function restoreButton(visit, revision) {
  const { id, latest } = revision;
  const isRemoved = latest.action === "removed";
  const work = async () => {
    /** @type {Rule} */
    const rule = await change("POST", `rules/${id}/revert`, { to: revision.revision, revision: latest.revision }).catch(
      (error) => {
        if (!isRefusal(error, "changed")) throw error;
        throw new Error(`Nothing was restored: ${reasonOf(error)}. Refresh the page to see that change first.`);
      },
    );
    tell(`Rule ${id} is restored${rule.id === id ? "" : `, as rule ${rule.id}`}.`);
    visit.finish(address(`rules/${rule.id}`));
  };
  const content = () => [
    h("p", isRemoved ? "It returns under a new id, and runs at once." : "The rule changes like this, at once:"),
    diff(ruleChanges(isRemoved ? null : latest, revision)),
  ];
  const title = `Restore revision ${revision.revision} of rule ${id}?`;
  const more = { "aria-label": `Restore revision ${revision.revision}` };
  return action("Restore…", () => mayLeave() && ask(title, content(), "Restore", work), ".small", more);
}

/**
 * A page of changes, newest first, each with what it changed.
 * @param {Visit} visit
 * @param {RevisionInContext[]} found It has one more than a page if there are older ones.
 * @param {string | null} rule
 */
export function revisions(visit, found, rule) {
  const shown = found.slice(0, PAGE);
  const entries = shown.map((it) => {
    const isRemoval = it.action === "removed";
    const isInForce = it.revision === it.latest.revision && !isRemoval;
    const head = [ruleLink({ rule: it.id, class: it.transform_class }, it.revision), badge(it.action)];
    return entry(
      toneOf(it.action),
      [head, byline(it, `revision ${it.revision}, `), !isInForce && restoreButton(visit, it)],
      diff(isRemoval ? ruleChanges(it, null) : ruleChanges(it.previous, it)),
    );
  });
  const older = found.length > PAGE && linkTo(".button", "history", { rule, before: shown.at(-1)?.revision }, "Older");
  const newest = visit.query.has("before") && linkTo(".button", "history", { rule }, "Newest");
  return [h("ol.timeline", entries), (older || newest) && h("div.row", newest, older)];
}

/** @param {Visit} visit */
export async function historyPage(visit) {
  const rule = visit.query.get("rule");
  /** @type {RevisionInContext[]} */
  const found = await watched(() =>
    list("rules/changes", { rule, before: visit.query.get("before"), limit: PAGE + 1 }),
  );
  const about = [
    `Every change to ${rule ? `rule ${rule}` : "a rule"}: from here, by command or by SQL. Each `,
    link("resources", "resource"),
    " has its own.",
  ];
  return [
    heading("History", about),
    found.length
      ? card("Changes", revisions(visit, found, rule))
      : empty("No changes yet", "The first rule that is added starts the history."),
  ];
}
