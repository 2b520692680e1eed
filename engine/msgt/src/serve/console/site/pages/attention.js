// What needs an operator, each with its remedy.

import { change } from "../api.js";
import { action, ask, tell } from "../controls.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import { awaited, badge, card, cause, link, linkTo, time, toneOf } from "../parts.js";
import { askToReplayRefused, askToRetry, MOST_IDS } from "../remedies.js";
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

/** @param {Queue} queue */
const errorQueueItem = ({ queue, ready }) =>
  item(
    `error port ${queue}`,
    "rejected",
    [h("b", count(ready, "message")), ` in ${queue}`],
    h("p.muted", "Rules send the records that they fail here. Open one to correct it."),
    linkTo(".button.small", "messages", { queue, state: "ready" }, "Show"),
  );

/** Expectations of one name, state and queue. @type {(key: string, all: Expectation[], update: () => Promise<void>) => Child} */
function answersItem(key, all, update) {
  const [first] = all;
  if (!first) return null;
  const many = count(all.length, "answer");
  const examples = all.slice(0, 3).map((it) => `${awaited(it)}${it.reason ? `: ${it.reason}` : ""}`);
  const which = examples.join("; ") + (all.length > examples.length ? "; …" : "");
  const effect = "They no longer count as waiting for an answer, and raise no alert. No message is changed.";
  const close = () =>
    ask(`Close ${many} of ${first.queue}?`, [h("p.muted", which), h("p", effect)], "Close", async () => {
      /** @type {{count: number}} */
      const closed = await change("POST", "expectations/close", { id: all.map(({ id }) => id) });
      tell(`${count(closed.count, "expectation")} closed.`, closed.count === all.length ? "good" : "warn");
      await update();
    });
  const messages = all.flatMap(({ message }) => message ?? []);
  return item(
    key,
    first.state,
    [h("b", many), ` in ${first.queue} `, first.due_at && h("span.muted", "due ", time(first.due_at))],
    cause(which),
    messages.length > 0
      ? linkTo(".button.small", "messages", { ids: messages.join() }, "Show")
      : linkTo(".button.small", "search", { text: first.answer }, "Show"),
    action("Close…", close, ".small"),
  );
}

/** @type {(queue: string, open: Batch[], update: () => Promise<void>) => Child} */
function batchesItem(queue, open, update) {
  const members = open.reduce((sum, batch) => sum + batch.members, 0);
  const [due] = open.flatMap(({ due_at }) => due_at ?? []).sort();
  const effect = "Every open batch of this queue becomes due, with the messages that it has by then.";
  const flush = () =>
    ask(`Send the open batches of ${queue} now?`, h("p", effect), "Send now", async () => {
      /** @type {{count: number}} */
      const { count: flushed } = await change("POST", "queues/flush", { queue });
      tell(flushed === 1 ? `1 batch of ${queue} is due now.` : `${number(flushed)} batches of ${queue} are due now.`);
      await update();
    });
  const batches = open.length === 1 ? "1 open batch" : `${number(open.length)} open batches`;
  return item(
    `batches ${queue}`,
    "batch",
    [h("b", count(members, "message")), ` ${members === 1 ? "waits" : "wait"} in ${queue}`],
    h("p.muted", batches, due ? [", the next due ", time(due)] : ", due when full"),
    session.isAdmin && linkTo(".button.small", "messages", { queue, state: "waiting" }, "Show"),
    session.isAdmin && action("Send now…", flush, ".small"),
  );
}

/** A monitor may not read errors, and gets the counts alone. @param {import("./queues.js").CountedQueue} queue */
const countItems = (queue) =>
  /** @type {const} */ (["failed", "held", "refused"])
    .filter((state) => queue[state])
    .map((state) => item(`${state} ${queue.queue}`, state, [h("b", number(queue[state])), ` in ${queue.queue}`], null));

/**
 * @param {{queues: import("./queues.js").CountedQueue[], connectors: Connector[], attention: Attention,
 *   batches: Batch[], answers: Expectation[], ports: Port[]}} facts
 * @param {Visit["memory"]} memory
 * @param {() => Promise<void>} update
 */
export function attentionCard({ queues, connectors, attention, batches, answers, ports }, memory, update) {
  /** @param {Queue} it */
  const pausedItem = (it) =>
    item(`paused ${it.queue}`, "paused", [h("b", it.queue), " delivers nothing"], null, pauseButton(it, update));
  const errorQueues = new Set(ports.filter(({ port }) => port === "error").map(({ queue }) => queue));
  const openBatches = batches.filter(({ open }) => open);
  const items = [
    ...connectors.filter(({ state, error }) => state === "down" || error).map(connectorItem),
    ...(session.isAdmin ? attention.causes.map((it) => causeItem(it, update)) : queues.flatMap(countItems)),
    ...queues.filter(({ queue, ready }) => ready && errorQueues.has(queue)).map(errorQueueItem),
    ...[...Map.groupBy(answers, (it) => `${it.state} ${it.name} ${it.queue}`)].map((it) => answersItem(...it, update)),
    ...[...Map.groupBy(openBatches, (it) => it.queue)].map((it) => batchesItem(...it, update)),
    ...queues.filter(({ paused }) => paused).map(pausedItem),
  ];
  const shown = memory.shown ?? STEP;
  const more = () => {
    memory.shown = shown + 5 * STEP;
    return update();
  };
  const rest = ["Only 1,000 of each kind are grouped. See all ", link("messages", "messages"), "."];
  return card(
    "Needs attention",
    items.length ? h("ul.attention", items.slice(0, shown)) : h("p.muted", "Nothing needs attention."),
    items.length > shown && h("div.row", action("Show more", more, ".small"), `${number(items.length - shown)} more`),
    session.isAdmin && (!attention.complete || answers.length === MOST_IDS) && h("p.muted", rest),
  );
}
