// Adds or edits one rule.

import { call, get, list } from "../api.js";
import { action, ask, field, form, go, input, select, suggestions, tell, textarea } from "../controls.js";
import { fill, h, valuesOf } from "../dom.js";
import { KEYS, label } from "../format.js";
import { address, badge, card, facts, heading, prose } from "../parts.js";
import { revisions } from "./history.js";
import { finding } from "./rules.js";

/** @param {TransformClass | undefined} found */
function reference(found) {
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

/** @param {Partial<Rule>} rule */
function controls(rule) {
  /** @type {(side: string) => Child} */
  const keys = (side) =>
    h(
      "div.stack",
      KEYS.filter((key) => key.startsWith(side)).map((key) =>
        field(label(key), input(key, rule[key], { placeholder: "Any" })),
      ),
    );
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
        field("Precedence", input("precedence", rule.precedence, { placeholder: "Last", inputmode: "numeric" })),
        field(
          "Status",
          select("enabled", String(rule.enabled), [
            ["true", "Enabled"],
            ["false", "Disabled"],
          ]),
        ),
        field(
          "Afterwards",
          select("rematch", String(rule.rematch ?? false), [
            ["false", "Go on with the chain"],
            ["true", "Rematch"],
          ]),
        ),
        field("Ports", input("ports", rule.ports, { placeholder: "{error: 'inbox/errors'}" })),
        field(
          "Timeout, in ms",
          input("timeout_ms", rule.timeout_ms, { placeholder: "The server's", inputmode: "numeric" }),
        ),
      ),
    ),
    card("What it matches", h("div.pair", keys("inbound"), keys("outbound"))),
  ];
}

/** @param {Visit} visit */
export async function rulePage({ id }) {
  const isNew = id === "new";
  /** @type {[Partial<Rule>, TransformClass[], Revision[], Finding[]]} */
  const [rule, classes, history, findings] = await Promise.all([
    isNew ? {} : get(`rules/${id}`),
    list("classes"),
    isNew ? [] : list("rules/history", { rule: id }),
    isNew ? [] : list("rules/lint"),
  ]);
  const { revision } = rule;
  const save = async () => {
    // Only what was touched is sent, since a control may alter what it is given, such as line endings.
    const changes = Object.entries(valuesOf(editor)).filter(([name, value]) => isNew || value !== untouched[name]);
    const body = JSON.stringify(Object.fromEntries(changes));
    /** @type {Rule} */
    const saved = await (isNew ? call("POST", "rules", {}, body) : call("PATCH", `rules/${id}`, { revision }, body));
    tell(`Rule ${saved.id} is saved.`);
    go(address(`rules/${saved.id}`));
  };
  const remove = () =>
    ask(
      `Delete rule ${id}?`,
      h("p", "It stops running at once. The history can bring it back."),
      "Delete",
      async () => {
        await call("DELETE", `rules/${id}`, { revision });
        tell(`Rule ${id} is deleted.`);
        go(address("rules"));
      },
    );
  const editor = form(
    save,
    controls(rule),
    h("button.primary", "Save rule"),
    h("a.button", { href: address("rules") }, "Cancel"),
  );
  editor.classList.add("long");
  const untouched = valuesOf(editor);
  const about = h("div");
  const describe = () => fill(about, reference(classes.find(({ name }) => name === valuesOf(editor).transform_class)));
  editor.addEventListener("input", describe);
  describe();
  const own = findings.filter((found) => found.rule === rule.id);
  return [
    isNew
      ? heading("New rule", "Its class checks the Config before it is saved.")
      : heading(
          [`Rule ${id} `, !rule.enabled && badge("disabled")],
          `Revision ${revision}. A change applies at once.`,
          action("Delete", remove, ".danger"),
        ),
    h(
      "div.columns",
      editor,
      h(
        "div.page",
        own.length > 0 && card("Lint", own.map(finding)),
        about,
        !isNew && card("History", revisions(history)),
      ),
    ),
    suggestions(
      "classes",
      classes.map(({ name }) => name),
    ),
  ];
}
