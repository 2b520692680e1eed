// The pieces that pages are made of.

import { queryOf } from "./api.js";
import { h } from "./dom.js";
import { indented, label, number, span } from "./format.js";

/** A longer text would stall the page. */
const MOST_SHOWN = 100_000;

/** @type {Record<string, Tone>} */
const TONES = {
  ready: "accent",
  leased: "accent",
  changed: "accent",
  done: "good",
  delivered: "good",
  queued: "good",
  added: "good",
  filtered: "warn",
  waiting: "warn",
  held: "warn",
  deferred: "warn",
  expired: "warn",
  paused: "warn",
  warning: "warn",
  failed: "bad",
  removed: "bad",
  error: "bad",
  fatal: "bad",
};

/** @type {(word: string) => Tone} */
export const toneOf = (word) => TONES[word.toLowerCase()] ?? "plain";

/** @type {(word: string, tone?: Tone) => HTMLElement} */
export const badge = (word, tone = toneOf(word)) => h(`span.badge.${tone}`, label(word));

/** @type {(path: string, given?: Arguments) => string} */
export const address = (path, given = {}) => `#/${[path, queryOf(given)].filter(Boolean).join("?")}`;

/** @type {(path: string, ...content: Child[]) => HTMLElement} */
export const link = (path, ...content) => h("a", { href: address(path) }, content);

/** @type {(rule: {rule: number, class: string}) => HTMLElement} */
export const ruleLink = (rule) => link(`rules/${rule.rule}`, rule.class, h("span.muted", ` #${rule.rule}`));

/** @type {(of: {filtered_by: number | null}) => Child} */
export const filteredBy = ({ filtered_by }) =>
  filtered_by !== null && h("span", "Filtered by ", link(`rules/${filtered_by}`, `rule ${filtered_by}`));

/** @type {(title: Child, about: Child, ...actions: Child[]) => HTMLElement} */
export const heading = (title, about, ...actions) =>
  h("header.heading", h("div", h("h1", { tabindex: -1 }, title), h("p.muted", about)), h("div.row", actions));

/** @type {(title: Child, ...content: Child[]) => HTMLElement} */
export const card = (title, ...content) => h("section.card", h("h2", title), h("div.stack", content));

/** @type {(title: string, advice: Child, command?: string) => HTMLElement} */
export const empty = (title, advice, command) =>
  h("div.empty", h("h2", title), h("p.muted", advice), command && h("pre", command));

/** @type {(tone: Tone, ...content: Child[]) => HTMLElement} */
export const notice = (tone, ...content) =>
  h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : "status" }, content);

/**
 * A sentence of the program's own, with what it has in backticks as code.
 * @param {string} text
 */
export function prose(text) {
  const parts = (text.charAt(0).toUpperCase() + text.slice(1)).split(/`([^`]*)`/);
  return parts.map((part, at) => (at % 2 ? h("code", part) : part));
}

/** @type {(error: unknown) => string} */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {string[]} titles Those that start with `>` stand at the right.
 * @param {Child[][]} rows
 */
export function table(titles, rows) {
  /** @type {(at: number) => string} */
  const side = (at) => (titles[at]?.startsWith(">") ? ".right" : "");
  const head = titles.map((title, at) => h(`th${side(at)}`, { scope: "col" }, title.replace(/^>/, "")));
  const body = rows.map((cells) =>
    h(
      "tr",
      cells.map((cell, at) => h(`td${side(at)}`, cell)),
    ),
  );
  return h("div.table", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/**
 * Names and values. Those without a value are left out.
 * @param {[string, Child][]} entries
 */
export function facts(entries) {
  const present = entries.filter(([, value]) => value != null && value !== false);
  return h(
    "dl.facts",
    present.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

/** @param {string} at */
export function time(at) {
  const age = Date.now() - Date.parse(at);
  const text = age < -2000 ? `in ${span(-age)}` : age < 2000 ? "just now" : `${span(age)} ago`;
  return h("time", { datetime: at, title: new Date(at).toLocaleString() }, text);
}

/**
 * A payload, which can be seen indented or byte for byte.
 * @param {string | undefined} text
 * @param {string | undefined} base64 In place of the text, where the bytes are not UTF-8.
 */
export function payload(text, base64) {
  const whole = text ?? base64 ?? "";
  if (!whole) return h("p.muted", "The payload is empty.");
  const exact = whole.slice(0, MOST_SHOWN);
  const neat = indented(exact);
  const view = h("pre", { tabindex: 0 }, neat);
  const toggle = h("button.small", { type: "button", "aria-pressed": "false" }, "Exact text");
  toggle.addEventListener("click", () => {
    const isExact = toggle.ariaPressed !== "true";
    toggle.ariaPressed = String(isExact);
    view.textContent = isExact ? exact : neat;
  });
  return h(
    "div.payload",
    view,
    neat !== exact && toggle,
    text === undefined && h("p.muted", "It is not UTF-8, and is shown in base64."),
    whole !== exact && h("p.muted", `The first ${number(MOST_SHOWN)} of ${number(whole.length)} characters.`),
  );
}

/** @param {Change[]} changes */
export function diff(changes) {
  /** @type {(tag: string, text: string | null) => Child} */
  const side = (tag, text) => text !== null && h(tag, text.length > 2000 ? `${text.slice(0, 2000)}…` : text);
  const rows = changes
    .slice(0, 100)
    .map(({ place, before, after }) => [h("dt", place || "payload"), h("dd", side("del", before), side("ins", after))]);
  return [
    h("dl.diff", rows),
    changes.length > rows.length && h("p.muted", `And ${number(changes.length - rows.length)} more.`),
  ];
}

/** @type {(lines: LogLine[]) => Child} */
export const log = (lines) => lines.map((line) => h("p.log", badge(line.level), " ", line.text));
