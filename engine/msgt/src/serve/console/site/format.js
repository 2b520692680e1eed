// Numbers, times, names and payloads, for people.

export const KEYS = ["inbound", "outbound"].flatMap((side) =>
  ["interface", "interface_version", "queue_name", "queue_enterprise_name", "queue_value_chain_id"].map(
    (key) => `${side}_${key}`,
  ),
);

/** The keys that name a partner. */
export const PARTNER_KEYS = KEYS.filter((key) => key.endsWith("enterprise_name"));

/** What a rule says, in the order in which it is shown. */
export const RULE_FIELDS = [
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

/** @type {(value: number) => string} */
export const number = (value) => value.toLocaleString("en");

/** @type {(value: number, noun: string) => string} */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @type {(ids: number[]) => string} */
export const idList = (ids) =>
  ids
    .slice(0, 10)
    .map((id) => `#${id}`)
    .join(", ") + (ids.length > 10 ? ` and ${number(ids.length - 10)} more` : "");

/**
 * `Inbound interface` for `inbound_interface`.
 * @param {string} name
 */
export function label(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}

/** @param {number} milliseconds */
export function span(milliseconds) {
  /** @type {[number, string][]} */
  const units = [
    [86400e3, "d"],
    [3600e3, "h"],
    [60e3, "min"],
  ];
  const [size, unit] = units.find(([size]) => milliseconds >= size) ?? [1e3, "s"];
  return `${Math.floor(milliseconds / size)} ${unit}`;
}

/** @param {string} at */
export function ago(at) {
  const age = Date.now() - Date.parse(at);
  return age < -2000 ? `in ${span(-age)}` : age < 60e3 ? "just now" : `${span(age)} ago`;
}

/**
 * Indents JSON without parsing its numbers, which would round them. Other text comes back as it is.
 * @param {string} text
 */
export function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return token + line();
    }
    if (token === "}" || token === "]") {
      depth -= 1;
      return line() + token;
    }
    return { ",": `,${line()}`, ":": ": " }[token] ?? token.trim();
  });
}
