// Asks the server again while a page is shown, and says so whenever what is shown may no longer be true.

import { get, isDropped } from "./api.js";
import { h, patch } from "./dom.js";
import { ago, span } from "./format.js";
import { reasonOf } from "./parts.js";
import { refresh } from "./router.js";

const POLL_MS = 5000;
/** An answer that takes longer than this is said to be missing. */
const PATIENCE_MS = 5000;

/** A question that keeps the server busy is asked less often. @type {(askedAt: number) => number} */
const nextPoll = (askedAt) => Date.now() + Math.min(Math.max(POLL_MS, 5 * (Date.now() - askedAt)), 60e3);

/** It floats, so that nothing moves under the pointer when it appears. */
export const banner = h("div.banner", { role: "status" });

/** What is known of the present page. Each page has its own, so that a late answer for another changes nothing. */
const blank = () => ({
  /** It also notices a token that was revoked. @type {() => Promise<unknown>} */
  poll: () => get("session"),
  /** When the request that is under way was sent, or 0. */
  askedAt: 0,
  trueAt: Date.now(),
  pollAt: 0,
  failure: "",
  hasChanged: false,
});
let page = blank();
let isPointerDown = false;

function showState() {
  const waited = page.askedAt && Date.now() - page.askedAt;
  const trouble = waited > PATIENCE_MS ? `The server has not answered for ${span(waited)}.` : page.failure;
  const text = trouble
    ? `${trouble} What you see is from ${new Date(page.trueAt).toLocaleTimeString()}, and may be out of date.`
    : page.hasChanged && "This has changed since it was shown.";
  const button = h("button.small", { type: "button", onclick: refresh }, trouble ? "Try again" : "Refresh");
  patch(banner, text && h(`div.notice.${trouble ? "warn" : "accent"}`, h("span", text), button));
}

/**
 * Runs `load` for a new page, and tells if the server keeps it waiting.
 * @template T
 * @param {() => Promise<T>} load
 */
export async function loading(load) {
  const own = { ...blank(), askedAt: Date.now(), trueAt: page.trueAt };
  page = own;
  showState();
  const loaded = await load();
  Object.assign(own, { askedAt: 0, trueAt: Date.now(), pollAt: nextPoll(own.askedAt) });
  showState();
  return loaded;
}

async function poll() {
  const own = page;
  if (own.askedAt || document.hidden) return;
  own.askedAt = Date.now();
  try {
    await own.poll();
    own.failure = "";
    if (!own.hasChanged) own.trueAt = Date.now();
  } catch (error) {
    if (!isDropped(error)) own.failure = reasonOf(error);
  }
  Object.assign(own, { askedAt: 0, pollAt: nextPoll(own.askedAt) });
  showState();
}

/**
 * Gives what `load` gives now, and offers a refresh once it gives something else. The page itself stays as it is, so
 * that nobody acts on a row that has just moved.
 * @template T
 * @param {() => Promise<T>} load
 * @param {() => Promise<unknown>} [probe] A cheaper stand-in, whose answer changes when that of `load` does.
 */
export async function watched(load, probe) {
  const own = page;
  const probed = await probe?.();
  const loaded = await load();
  const shown = JSON.stringify(probe ? probed : loaded);
  own.poll = async () => {
    own.hasChanged = JSON.stringify(await (probe ?? load)()) !== shown;
  };
  return loaded;
}

/**
 * An element whose content follows the server. `draw` gets a function that brings it up to date at once.
 * @param {(update: () => Promise<void>) => Promise<Child>} draw
 */
export async function live(draw) {
  const element = h("div.page");
  let newest = 0;
  const update = async () => {
    const turn = ++newest;
    const content = await draw(update);
    if (turn === newest && !(isPointerDown && element.isConnected)) patch(element, content);
  };
  page.poll = update;
  await update();
  return element;
}

export function startPolling() {
  setInterval(() => {
    if (Date.now() >= page.pollAt) poll();
    showState();
    for (const time of document.querySelectorAll("time")) patch(time, ago(time.dateTime));
  }, 1000);
  for (const type of ["focus", "online", "visibilitychange"]) addEventListener(type, poll);
  for (const type of ["pointerdown", "pointerup", "pointercancel", "pointermove", "contextmenu"])
    addEventListener(type, (event) => {
      isPointerDown = type !== "contextmenu" && /** @type {PointerEvent} */ (event).buttons > 0;
    });
}
