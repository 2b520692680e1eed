// Navigation. It asks before a draft is lost, and gives each entry of the browser's history its scroll and results back.

import { dropReadsOn, queryOf } from "./api.js";
import { session } from "./session.js";

/** Of the entries in the history, this many on either side keep what their pages remember. */
const MOST_REMEMBERED = 20;

/** @type {Map<number, {scroll: number, memory: Visit["memory"]}>} */
const entries = new Map();
let index = 0;
let leaving = new AbortController();
/** @type {Set<() => boolean>} */
const drafts = new Set();
/** @type {(visit: Visit, isRefresh: boolean) => Promise<void>} */
let draw;

/** Every address has its value chain, so that a link shows a colleague the same thing. */
export const address = (/** @type {string} */ path, /** @type {Arguments} */ given = {}) =>
  `#/${path}?${queryOf({ value_chain: session.valueChain, ...given })}`;

export function place() {
  const [, path = "overview", id = "", query = ""] = /^#\/(\w+)(?:\/([^?]+))?(?:\?(.*))?$/.exec(location.hash) ?? [];
  return { path, id: new URLSearchParams(`id=${id}`).get("id") ?? "", query: new URLSearchParams(query) };
}

/**
 * Has the user asked before the page is left while `isChanged` holds. Gives the function that ends that.
 * @param {() => boolean} isChanged
 */
export function guardDraft(isChanged) {
  drafts.add(isChanged);
  return () => drafts.delete(isChanged);
}

const hasDraft = () => [...drafts].some((isChanged) => isChanged());
export const mayDiscard = () => confirm("Discard the changes that you have not saved?");
export const mayLeave = () => !hasDraft() || mayDiscard();

/** Fires when the present page is left or drawn again. */
export const pageSignal = () => leaving.signal;

/**
 * Goes to a page, or draws it afresh if it is this one.
 * @param {string} hash
 */
export function go(hash) {
  if (mayLeave()) open(hash);
}

export const refresh = () => go(location.hash);

/** @param {string} hash */
function open(hash) {
  if (hash === location.hash) return enter(index);
  history.pushState({ index: index + 1 }, "", hash);
  entries.delete(index + 1);
  return enter(index + 1);
}

/** @param {number} next */
async function enter(next) {
  const left = entries.get(index);
  if (left && !document.querySelector("main[inert]")) left.scroll = scrollY;
  const isRefresh = next === index && left !== undefined;
  index = next;
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  dropReadsOn(signal);
  drafts.clear();
  for (const other of entries.keys()) if (Math.abs(other - index) > MOST_REMEMBERED) entries.delete(other);
  const entry = entries.get(index) ?? { scroll: 0, memory: {} };
  entries.set(index, entry);
  if (isRefresh) entry.memory.found = undefined;

  const { path, id, query } = place();
  session.valueChain = query.get("value_chain") ?? session.valueChain;
  /** @param {Arguments} given */
  const setQuery = (given) =>
    history.replaceState({ index }, "", address(id ? `${path}/${encodeURIComponent(id)}` : path, given));
  setQuery(Object.fromEntries(query));
  const finish = (hash = location.hash) => signal.aborted || open(hash);
  await draw({ path, id, query, signal, memory: entry.memory, setQuery, finish }, isRefresh);
  if (!signal.aborted) scrollTo(0, entry.scroll);
}

/** The user went back or forward, or typed an address. */
function traverse() {
  const next = history.state?.index ?? index + 1;
  if (next === index) return;
  if (!mayLeave()) return history.go(index - next);
  if (!history.state) entries.delete(next);
  enter(next);
}

/** @param {MouseEvent} event */
function followLink(event) {
  const hash = event.target instanceof Element && event.target.closest("a[href^='#/']")?.getAttribute("href");
  if (!hash || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(hash);
}

/** @param {typeof draw} drawPage */
export function startRouter(drawPage) {
  draw = drawPage;
  history.scrollRestoration = "manual";
  addEventListener("popstate", traverse);
  addEventListener("click", followLink);
  addEventListener("beforeunload", (event) => !session.hasEnded && hasDraft() && event.preventDefault());
  return enter(history.state?.index ?? 0);
}
