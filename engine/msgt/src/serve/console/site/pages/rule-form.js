// The controls of a rule, and the reference for its class.

import { field, input, select, suggestions, textarea } from "../controls.js";
import { h } from "../dom.js";
import { KEYS, label } from "../format.js";
import { card, facts, prose } from "../parts.js";

/** @param {TransformClass | undefined} found */
export function classReference(found) {
  if (!found) return card("Class", h("p.muted", "Choose a class to see its Config."));
  const { summary, options, examples } = found.description;
  const example = examples.find(({ config }) => config);
  return card(
    found.name,
    h("p", prose(summary)),
    facts(options.map(({ name, meaning }) => [name, prose(meaning)])),
    example && h("pre", example.config),
  );
}

/** @type {(name: string, chosen: boolean, yes: string, no: string) => HTMLElement} */
const either = (name, chosen, yes, no) =>
  select(name, String(chosen), [
    ["true", yes],
    ["false", no],
  ]);

/**
 * @param {Partial<Rule>} rule
 * @param {TransformClass[]} classes
 * @param {HTMLElement} warnings It stands beside the keys.
 */
export function ruleControls(rule, classes, warnings) {
  /** @type {(side: string) => Child} */
  const keys = (side) =>
    h(
      "div.stack",
      KEYS.filter((key) => key.startsWith(side)).map((key) =>
        field(label(key), input(key, rule[key], { placeholder: "Any" })),
      ),
    );
  const names = classes.map(({ name }) => name);
  return [
    card(
      "What it runs",
      h(
        "div.pair",
        field("Class", input("transform_class", rule.transform_class, { list: "classes", required: true })),
        field("Stage", select("transform_on", rule.transform_on ?? null, [["Enqueue"], ["Dequeue"]])),
      ),
      field("Config", textarea("config", rule.config ?? "", 5)),
      field("Description", input("description", rule.description)),
      h(
        "div.pair",
        field("Precedence", input("precedence", rule.precedence, { placeholder: "Last" })),
        field("Status", either("enabled", rule.enabled ?? true, "Enabled", "Disabled")),
        field("Afterwards", either("rematch", rule.rematch ?? false, "Rematch", "Go on with the chain")),
        field("Ports", input("ports", rule.ports, { placeholder: "{error: 'inbox/errors'}" })),
        field("Timeout, in ms", input("timeout_ms", rule.timeout_ms, { placeholder: "The server's" })),
      ),
      suggestions("classes", names),
    ),
    card("What it matches", warnings, h("div.pair", keys("inbound"), keys("outbound"))),
  ];
}
