// What happened to rules, whatever client did it.

import { call, list } from "../api.js";
import { stop } from "../chain.js";
import { action, ask, go, tell } from "../controls.js";
import { h } from "../dom.js";
import { KEYS } from "../format.js";
import { address, badge, card, diff, empty, heading, ruleLink, time, toneOf } from "../parts.js";

const FIELDS = [
  "transform_class",
  "transform_on",
  "precedence",
  ...KEYS,
  "config",
  "ports",
  "timeout_ms",
  "enabled",
  "rematch",
  "description",
];
/** @type {Record<string, string>} */
const DEFAULTS = { enabled: "true", rematch: "false" };
const MOST_SHOWN = 200;

/** @param {Revision} revision */
function restore({ id, revision, action: last }) {
  const text =
    last === "removed" ? "It returns under a new id, and runs at once." : "The rule becomes what it was then, at once.";
  return ask(`Restore revision ${revision} of rule ${id}?`, h("p", text), "Restore", async () => {
    /** @type {Rule} */
    const rule = await call("POST", `rules/${id}/revert`, { to: revision });
    tell(`Rule ${rule.id} is restored.`);
    go(address(`rules/${rule.id}`));
  });
}

/**
 * Newest first, each with what it changed.
 * @param {Revision[]} history Oldest first.
 */
export function revisions(history) {
  const entries = history.slice(-MOST_SHOWN).map((entry) => {
    const own = history.filter(({ id }) => id === entry.id);
    const earlier = own[own.indexOf(entry) - 1];
    /** @type {(rule: Rule | undefined, name: string) => string | null} */
    const text = (rule, name) => rule?.[name]?.toString() ?? null;
    const changes = FIELDS.map((place) => ({ place, before: text(earlier, place), after: text(entry, place) })).filter(
      ({ place, before, after }) => before !== after && (earlier || after !== DEFAULTS[place]),
    );
    const isInForce = entry === own.at(-1) && entry.action !== "removed";
    return stop(
      toneOf(entry.action),
      [
        ruleLink({ rule: entry.id, class: entry.transform_class }),
        badge(entry.action),
        h("span.muted.end", `revision ${entry.revision}, `, time(entry.at)),
        !isInForce && action("Restore", () => restore(entry), ".small"),
      ],
      changes.length > 0 && diff(changes),
    );
  });
  return [
    h("ol.timeline", entries.reverse()),
    history.length > MOST_SHOWN && h("p.muted", `These are the last ${MOST_SHOWN} changes.`),
  ];
}

export async function historyPage() {
  /** @type {Revision[]} */
  const history = await list("rules/history");
  return [
    heading("History", "Every change to a rule: from here, from the command line or by SQL."),
    history.length
      ? card("Changes", revisions(history))
      : empty("No changes yet", "The first rule that is added starts the history."),
  ];
}
