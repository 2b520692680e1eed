// Shows what differs. Of a long value it shows the part that does.

import { growing } from "./controls.js";
import { fill, h } from "./dom.js";
import { RULE_FIELDS } from "./format.js";
import { payload } from "./payload.js";

/** A value up to this long is shown whole. */
const SHORT = 200;
/** How many equal characters are shown on either side of what differs. */
const CONTEXT = 40;
const MOST_DIFFERING = 2000;

/**
 * How many characters two texts share at their start, and beyond those at their end.
 * @param {string} one
 * @param {string} other
 */
function shared(one, other) {
  const most = Math.min(one.length, other.length);
  let start = 0;
  while (start < most && one[start] === other[start]) start += 1;
  let end = 0;
  while (end < most - start && one.at(-1 - end) === other.at(-1 - end)) end += 1;
  return { start, end };
}

/** Line endings would otherwise differ unseen. @type {(text: string) => string} */
const visible = (text) => text.replaceAll("\r", "\\r");

/** @param {Change} change */
function sides({ before, after }) {
  const { start, end } = shared(before ?? "", after ?? "");
  const isLong = Math.max(before?.length ?? 0, after?.length ?? 0) > SHORT;
  let isCut = false;
  /** @type {(tag: string, text: string | null) => Child} */
  const side = (tag, text) => {
    if (text === null) return null;
    if (!isLong) return h(tag, visible(text));
    const from = Math.max(0, start - CONTEXT);
    const until = Math.min(text.length - end, start + MOST_DIFFERING);
    const to = until + CONTEXT;
    isCut ||= from > 0 || to < text.length;
    const differing = h("mark", visible(text.slice(start, until)));
    return h(tag, from > 0 && "…", text.slice(from, start), differing, text.slice(until, to), to < text.length && "…");
  };
  /** @type {(title: string, text: string | null) => Child} */
  const whole = (title, text) => text !== null && [h("b", title), payload({ payload: text })];
  const onclick = () => fill(element, h("div.stack.whole", whole("Before", before), whole("After", after)));
  const both = [side("del", before), side("ins", after)];
  const element = h("dd", both, isCut && h("button.small", { type: "button", onclick }, "Show whole"));
  return element;
}

/** @type {(changes: Change[]) => HTMLElement} */
export const diff = (changes) =>
  growing(changes, 100, (shown) =>
    h(
      "dl.diff",
      shown.map((change) => [h("dt", change.place || "payload"), sides(change)]),
    ),
  );

/** @type {Record<string, string>} */
const DEFAULTS = { enabled: "true", rematch: "false" };

/**
 * The fields in which two states of a rule differ. Against nothing, those that have their default are left out.
 * @type {(before: Rule | null, after: Rule | null) => Change[]}
 */
export function ruleChanges(before, after) {
  /** @type {(rule: Rule | null, name: string) => string | null} */
  const text = (rule, name) => rule?.[name]?.toString() ?? null;
  return RULE_FIELDS.map((place) => ({ place, before: text(before, place), after: text(after, place) })).filter(
    (it) => it.before !== it.after && ((before && after) || (it.before ?? it.after) !== DEFAULTS[it.place]),
  );
}

/**
 * The lines that only one of two texts has. If they have the same lines, it is the order that differs.
 * @type {(before: string, after: string) => Change[]}
 */
export function lineChanges(before, after) {
  /** @type {(text: string, other: string) => {line: string, at: number}[]} */
  const only = (text, other) => {
    const spare = Map.groupBy(other.split("\n"), (line) => line);
    return text.split("\n").flatMap((line, at) => (spare.get(line)?.pop() === undefined ? [{ line, at }] : []));
  };
  const removed = only(before, after).map(({ line, at }) => ({ at, before: line, after: null }));
  const added = only(after, before).map(({ line, at }) => ({ at, before: null, after: line }));
  const all = [...removed, ...added].sort((one, other) => one.at - other.at);
  if (!all.length && before !== after) return [{ place: "order of lines", before, after }];
  return all.map(({ at, ...sides }) => ({ place: `line ${at + 1}`, ...sides }));
}
