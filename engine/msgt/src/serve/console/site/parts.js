// The pieces that pages are made of.

import { h } from "./dom.js";
import { ago, label } from "./format.js";
import { address } from "./router.js";
import { session } from "./session.js";

/** @type {Record<string, Tone>} */
const TONES = {
  ready: "accent",
  leased: "accent",
  changed: "accent",
  up: "good",
  mended: "good",
  delivered: "good",
  queued: "accent",
  added: "good",
  accepted: "good",
  corrected: "accent",
  overdue: "bad",
  rejected: "bad",
  unmatched: "warn",
  alert: "warn",
  filtered: "warn",
  waiting: "warn",
  held: "warn",
  deferred: "warn",
  expired: "warn",
  paused: "warn",
  warning: "warn",
  newly_filtered: "warn",
  newly_failed: "bad",
  failed: "bad",
  refused: "bad",
  down: "bad",
  removed: "bad",
  error: "bad",
  fatal: "bad",
};

/** @type {(word: string) => Tone} */
export const toneOf = (word) => TONES[word.toLowerCase()] ?? "plain";

/** @type {(word: string, tone?: Tone) => HTMLElement} */
export const badge = (word, tone = toneOf(word)) => h(`span.badge.${tone}`, label(word));

/**
 * A link to a page for admins. A monitor gets its content alone.
 * @type {(style: string, path: string, given: Arguments, ...content: (Attributes | Child)[]) => HTMLElement}
 */
export const linkTo = (style, path, given, ...content) =>
  session.isAdmin ? h(`a${style}`, { href: address(path, given) }, ...content) : h(`span${style}`, ...content);

/** @type {(path: string, ...content: Child[]) => HTMLElement} */
export const link = (path, ...content) => linkTo("", path, {}, content);

/** @type {(name: string) => string} */
export const resourcePath = (name) => `resources/${encodeURIComponent(name)}`;

/** @type {(rule: {rule: number, class: string}, revision?: number) => HTMLElement} */
export const ruleLink = (rule, revision) =>
  linkTo("", `rules/${rule.rule}`, { revision }, rule.class, h("span.muted", ` #${rule.rule}`));

/** @type {(title: Child, ...content: Child[]) => HTMLElement} */
export const fold = (title, ...content) => h("details", h("summary", title), h("div.stack", content));

/** An entry of a timeline. @type {(tone: Tone, head: Child, ...body: Child[]) => HTMLElement} */
export const entry = (tone, head, ...body) => h(`li.${tone}`, h("div.row", head), body);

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

/** @type {(error: unknown) => HTMLElement} */
export const failure = (error) => notice("bad", prose(reasonOf(error)));

/**
 * @param {string[]} titles Those that start with `>` stand at the right.
 * @param {Child[][]} rows
 * @param {string[]} [keys] What each row is about, for a table that is kept up to date.
 */
export function table(titles, rows, keys = []) {
  /** @type {(at: number) => string} */
  const side = (at) => (titles[at]?.startsWith(">") ? ".right" : "");
  const head = titles.map((title, at) => h(`th${side(at)}`, { scope: "col" }, title.replace(/^>/, "")));
  const body = rows.map((cells, row) =>
    h(
      "tr",
      { "data-key": keys[row] },
      cells.map((cell, at) => h(`td${side(at)}`, cell)),
    ),
  );
  return h("div.table", { tabindex: 0 }, h("table", h("thead", h("tr", head)), h("tbody", body)));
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

/** @type {(at: string) => HTMLElement} */
export const time = (at) => h("time", { datetime: at, title: new Date(at).toLocaleString() }, ago(at));

/** @type {(of: Envelope) => Child} */
export const sentAs = (of) => [
  h("div.clip", of.file_name ?? of.sender_id),
  h("div.clip.muted", [of.sender, of.file_name && of.sender_id].filter(Boolean).join(" · ")),
];

/**
 * A rule's error opens with what its row already says, which would push its cause out of the two lines.
 * @type {(text: string | null) => Child}
 */
export const cause = (text) =>
  text && h("div.reason", { title: text }, text.replace(/^rule \d+ \((.*?)\) .*?: /, "$1: "));

/** @type {(of: {filtered_by: number | null}) => Child} */
export const filteredBy = ({ filtered_by: rule }) =>
  rule !== null && h("span", "Filtered by ", link(`rules/${rule}`, `rule ${rule}`));

/** Why a rule sent a message to its error port, if one did. @type {(of: Envelope & {port?: string | null}) => string | null} */
export const rejectionOf = ({ port, statuses }) => (port === "error" ? (statuses.at(-1)?.text ?? "no reason") : null);

/** Each reference leads to its trace. @type {(of: Envelope) => Child[]} */
export const traceLinks = ({ references = {} }) =>
  Object.entries(references).flatMap(([name, values]) =>
    values.map((value) => linkTo(".text", "trace", { reference: `${name}=${value}` }, `${name} ${value}`)),
  );

/** @type {(of: Expectation) => string} */
export const awaited = ({ name, key }) => `${name} (${key.join(", ")})`;

/** Who did something, and when. @type {(of: {at: string, actor?: string | null}, ...before: Child[]) => HTMLElement} */
export const byline = ({ at, actor }, ...before) => h("span.muted.end", before, actor && `by ${actor}, `, time(at));

/** @type {(lines: LogLine[]) => Child} */
export const log = (lines) => lines.map((line) => h("p.log", badge(line.level), " ", line.text));
