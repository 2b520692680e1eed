// What needs an operator, each with its remedy.

import { action } from "../controls.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import { badge, card, cause, link, linkTo, time, toneOf } from "../parts.js";
import { askToReplayRefused, askToRetry } from "../remedies.js";
import { session } from "../session.js";
import { pauseButton } from "./queues.js";

const STEP = 8;

/** @type {(key: string, word: string, title: Child, detail: Child, ...remedies: Child[]) => HTMLElement} */
const item = (key, word, title, detail, ...remedies) =>
  h("li", { "data-key": key }, badge(word, toneOf(word)), h("div", h("p", title), detail), h("div.row", remedies));

/** @type {(of: Cause, update: () => Promise<void>) => HTMLElement} */
function causeItem({ kind, queue, error, at, ids }, update) {
  const section = kind === "refused" ? "journal" : "messages";
  const many = count(ids.length, kind === "refused" ? "submission" : "message");
  const which = `They are in ${queue}, with errors like: ${error}`;
  const rule = /^rule (\d+) /.exec(error)?.[1];
  return item(
    `${kind} ${ids.at(-1)}`,
    kind,
    [h("b", many), ` in ${queue} `, h("span.muted", time(at))],
    cause(error),
    ids.length === 1
      ? linkTo(".button.small", `${section}/${ids[0]}`, {}, "Open")
      : linkTo(".button.small", section, { ids: ids.join() }, "Show"),
    rule && linkTo(".button.small", `rules/${rule}`, {}, `Rule ${rule}`),
    kind === "failed" && action("Retry…", () => askToRetry(ids, which, update), ".small"),
    kind === "refused" && action("Replay…", () => askToReplayRefused(ids, which, update), ".small"),
  );
}

/** @param {Connector} connector */
const connectorItem = ({ name, direction, state, since, error, host, pid }) =>
  item(
    `${direction} ${name} ${host} ${pid}`,
    state === "down" ? state : "warning",
    [`The ${direction} `, h("b", name), ` on ${host} `, h("span.muted", time(since))],
    [cause(error), state === "down" && h("p.muted", "It keeps trying by itself, and no message spends an attempt.")],
  );

/** A monitor may not read errors, and gets the counts alone. @param {import("./queues.js").CountedQueue} queue */
const countItems = (queue) =>
  /** @type {const} */ (["failed", "held", "refused"])
    .filter((state) => queue[state])
    .map((state) => item(`${state} ${queue.queue}`, state, [h("b", number(queue[state])), ` in ${queue.queue}`], null));

/**
 * @param {{queues: import("./queues.js").CountedQueue[], connectors: Connector[], attention: Attention}} facts
 * @param {Visit["memory"]} memory
 * @param {() => Promise<void>} update
 */
export function attentionCard({ queues, connectors, attention }, memory, update) {
  /** @param {Queue} it */
  const pausedItem = (it) =>
    item(`paused ${it.queue}`, "paused", [h("b", it.queue), " delivers nothing"], null, pauseButton(it, update));
  const items = [
    ...connectors.filter(({ state, error }) => state === "down" || error).map(connectorItem),
    ...(session.isAdmin ? attention.causes.map((it) => causeItem(it, update)) : queues.flatMap(countItems)),
    ...queues.filter(({ paused }) => paused).map(pausedItem),
  ];
  const shown = memory.shown ?? STEP;
  const more = () => {
    memory.shown = shown + 5 * STEP;
    return update();
  };
  const rest = ["Only the newest 1,000 of each kind are grouped. See all ", link("messages", "messages"), "."];
  return card(
    "Needs attention",
    items.length ? h("ul.attention", items.slice(0, shown)) : h("p.muted", "Nothing needs attention."),
    items.length > shown && h("div.row", action("Show more", more, ".small"), `${number(items.length - shown)} more`),
    session.isAdmin && !attention.complete && h("p.muted", rest),
  );
}
