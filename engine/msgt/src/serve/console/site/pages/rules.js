// The rule table, with what lint finds.

import { list } from "../api.js";
import { field, growing, input, select, suggestions } from "../controls.js";
import { fill, h, valuesOf } from "../dom.js";
import { count, KEYS, label, number, PARTNER_KEYS } from "../format.js";
import { watched } from "../freshness.js";
import { badge, card, empty, fold, heading, link, linkTo, prose, reasonOf, ruleLink, table } from "../parts.js";
import { exportButton } from "./rule-files.js";

/** The page waits this long for lint, and then shows without it. */
const LINT_PATIENCE_MS = 1500;

/** @param {Finding} found */
export const finding = (found) =>
  h(
    "p.log",
    badge(found.severity),
    " ",
    ruleLink(found),
    " ",
    prose(found.text),
    found.other !== null && [" ", link(`rules/${found.other}`, `See rule ${found.other}.`)],
  );

/** @param {Rule} rule */
function matches(rule) {
  const keys = KEYS.filter((key) => rule[key] !== null).map((key) =>
    h("div.key", h("small.muted", label(key), " "), h("code", String(rule[key]))),
  );
  return keys.length ? keys : h("span.muted", "Every message");
}

/** @type {(findings: Finding[]) => HTMLElement[]} */
const kinds = (findings) => findings.map((found) => badge(found.kind, found.severity === "error" ? "bad" : "warn"));

/** @type {(rule: Rule, findings: Finding[]) => Child[]} */
const row = (rule, findings) => [
  [h("div.name", ruleLink({ rule: rule.id, class: rule.transform_class })), h("div.muted.clip", rule.description)],
  badge(rule.transform_on, rule.transform_on === "Enqueue" ? "accent" : "plain"),
  rule.precedence ?? h("span.muted", "last"),
  matches(rule),
  h("div.reason.mono", rule.config?.slice(0, 300)),
  h(
    "div.row",
    { "data-rule": rule.id },
    rule.enabled ? badge("enabled", "accent") : badge("disabled"),
    kinds(findings),
  ),
];

/** @type {(rule: Rule) => string[]} */
const partnersOf = (rule) => PARTNER_KEYS.flatMap((key) => rule[key]?.toString() ?? []);

/**
 * A partner's rules are those that name exactly it, and the general ones that name none.
 * @type {(filter: Record<string, string>) => (rule: Rule) => boolean}
 */
function passes({ words: text = "", stage, partner }) {
  const words = text.toLowerCase().split(/\s+/);
  return (rule) => {
    const partners = partnersOf(rule);
    if (partner && partners.length && !partners.includes(partner)) return false;
    if (stage && stage !== rule.transform_on) return false;
    const fields = ["transform_class", "config", "description", "ports", ...KEYS].map((name) => rule[name]);
    const all = [`#${rule.id}`, ...fields].join(" ").toLowerCase();
    return words.every((word) => all.includes(word));
  };
}

/** @param {Visit} visit */
export async function rulesPage({ query, memory, setQuery }) {
  /** @type {Promise<Finding[] | string>} */
  const linting = list("rules/lint").catch(reasonOf);
  /** @type {Rule[]} */
  const rules = await watched(
    () => list("rules"),
    () => list("rules/changes", { limit: 1 }),
  );
  const head = heading(
    "Rules",
    "Every rule that matches a message runs, in this order.",
    linkTo(".button", "rules/import", {}, "Import…"),
    rules.length > 0 && exportButton(),
    linkTo(".button.primary", "rules/new", {}, "New rule"),
  );
  if (!rules.length) return [head, empty("No rules yet", "Without rules, messages pass as they are.")];
  rules.sort((one, other) => other.transform_on.localeCompare(one.transform_on));
  /** @type {Map<number, Finding[]>} */
  let byRule = new Map();
  /** @param {Rule[]} shown */
  const draw = (shown) =>
    table(
      ["Rule", "On", ">Precedence", "Matches", "Config", "Status"],
      shown.map((rule) => row(rule, byRule.get(rule.id) ?? [])),
    );
  const status = h("p.muted", { role: "status" });
  const results = h("div");
  const show = () => {
    const filter = valuesOf(bar);
    const found = rules.filter(passes(filter));
    const own = found.filter((rule) => partnersOf(rule).length).length;
    const split = filter.partner && `: ${number(own)} for ${filter.partner}, and ${number(found.length - own)} general`;
    fill(status, `${number(found.length)} of ${count(rules.length, "rule")}${split}.`);
    fill(
      results,
      found.length ? growing(found, 100, draw, memory) : empty("No rule passes this filter", "Try fewer words."),
    );
  };
  const oninput = () => {
    setQuery(valuesOf(bar));
    memory.shown = undefined;
    show();
  };
  const bar = h(
    "form.filters",
    { oninput, onsubmit: (event) => event.preventDefault() },
    field(
      "Filter",
      input("words", query.get("words"), { type: "search", placeholder: "Class, key, Config or description" }),
    ),
    field("Partner", input("partner", query.get("partner"), { type: "search", list: "partners", placeholder: "Any" })),
    field("Stage", select("stage", query.get("stage"), [["", "Both"], ["Enqueue"], ["Dequeue"]])),
    suggestions("partners", rules.flatMap(partnersOf)),
  );
  const lint = h("div.trouble");
  /** @type {(findings: Finding[] | string, isLate: boolean) => void} */
  const showLint = (findings, isLate) => {
    if (typeof findings === "string") return fill(lint, h("p.muted", `Lint could not be run: ${findings}`));
    byRule = Map.groupBy(findings, (found) => found.rule);
    memory.lint ??= { shown: 3 };
    const all = growing(findings, 200, (shown) => shown.map(finding), memory.lint);
    const many = count(findings.length, "finding");
    // A late result keeps to the one line that it has, so that no row moves under the pointer.
    fill(lint, isLate ? fold(`Lint: ${many}`, all) : findings.length > 0 && card(["Lint", h("span.muted", many)], all));
    for (const cell of results.querySelectorAll("[data-rule]"))
      cell.append(...kinds(byRule.get(Number(cell.getAttribute("data-rule"))) ?? []));
  };
  const early = await Promise.race([linting, new Promise((resolve) => setTimeout(resolve, LINT_PATIENCE_MS))]);
  if (early) showLint(early, false);
  else {
    fill(lint, h("p.muted", "Lint is still reading the kept messages."));
    linting.then((findings) => showLint(findings, true));
  }
  show();
  return [head, lint, bar, status, results];
}
