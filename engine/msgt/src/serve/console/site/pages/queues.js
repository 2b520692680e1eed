// The queues: depth, failures and throughput, kept up to date.

import { change, get, list } from "../api.js";
import { chart, series, sparkline } from "../chart.js";
import { action, tell } from "../controls.js";
import { h } from "../dom.js";
import { label, number, span } from "../format.js";
import { live } from "../freshness.js";
import { badge, card, empty, heading, linkTo, table, toneOf } from "../parts.js";
import { session, storedToken } from "../session.js";

/** @typedef {Queue & {refused: number}} CountedQueue */

/** @type {[State | "refused", string][]} */
const TILES = [
  ["ready", "due for a consumer"],
  ["leased", "with a consumer"],
  ["waiting", "not yet due"],
  ["held", "a rule cannot run"],
  ["failed", "need a decision"],
  ["refused", "on arrival, by a rule"],
];
const TROUBLES = ["held", "failed", "refused"];

/** The queues, each with its refused submissions, and what passes through them. */
export async function loadQueues() {
  /** @type {[Queue[], Throughput, Attention]} */
  const [stored, throughput, attention] = await Promise.all([list("queues"), get("throughput"), get("attention")]);
  const refusals = new Map(attention.refused.map(({ queue, count }) => [queue, count]));
  const queues = stored.map((queue) => ({ ...queue, refused: refusals.get(queue.queue) ?? 0 }));
  return { queues, throughput, attention };
}

export function noQueues() {
  const header = storedToken() ? '-H "Authorization: Bearer $TOKEN" ' : "";
  const command = `curl ${header}-d '{"net": 12.50}' '${new URL("v1/enqueue?queue=inbox/Orders", location.href)}'`;
  return empty("No queues yet", "A queue appears with its first message. Send one:", command);
}

/** A link to what is in a state. @type {(style: string, state: string, queue?: string, ...content: Child[]) => Child} */
export const linkToState = (style, state, queue, ...content) =>
  state === "refused"
    ? linkTo(style, "journal", { queue, outcome: "failed" }, content)
    : linkTo(style, "messages", { queue, state }, content);

/** @param {CountedQueue[]} queues */
export const tiles = (queues) =>
  h(
    "div.tiles",
    TILES.map(([state, about]) => {
      const total = queues.reduce((sum, queue) => sum + queue[state], 0);
      const tone = total > 0 && TROUBLES.includes(state) ? toneOf(state) : "plain";
      const content = [h("span", label(state)), h("b", number(total)), h("small", about)];
      return linkToState(`.tile.${tone}`, state, undefined, content);
    }),
  );

/** @type {(queue: Queue, update: () => Promise<void>) => Child} */
export function pauseButton({ queue, paused }, update) {
  const toggle = async () => {
    await change("POST", paused ? "queues/resume" : "queues/pause", { queue });
    tell(`${queue} is ${paused ? "delivering again" : "paused"}.`);
    await update();
  };
  const verb = paused ? "Resume" : "Pause";
  return session.isAdmin && action(verb, toggle, ".small", { "data-key": queue, "aria-label": `${verb} ${queue}` });
}

/** @type {(queue: CountedQueue, state: State | "refused") => Child} */
function depth(queue, state) {
  if (!queue[state]) return h("span.muted", "0");
  const style = TROUBLES.includes(state) ? `.badge.${toneOf(state)}` : "";
  return linkToState(style, state, queue.queue, number(queue[state]), h("span.unseen", ` ${state}`));
}

/** @param {() => Promise<void>} update */
async function content(update) {
  const { queues, throughput } = await loadQueues();
  if (!queues.length) return noQueues();
  /** @type {(State | "refused")[]} */
  const states = [...TILES.map(([state]) => state), "done"];
  const rows = queues.map((queue) => [
    [linkTo(".name", "messages", { queue: queue.queue }, queue.queue), " ", queue.paused && badge("paused")],
    sparkline(series(throughput, queue.queue)),
    ...states.map((state) => depth(queue, state)),
    queue.oldest_ready_ms === null ? h("span.muted", "–") : span(queue.oldest_ready_ms),
    pauseButton(queue, update) || (queue.paused ? "Paused" : "On"),
  ]);
  const titles = ["Queue", "Last 5 min", ...states.map((state) => `>${label(state)}`), ">Oldest", ">Delivery"];
  const about = h("span.muted", `through this server, by ${throughput.slot_seconds} seconds`);
  const keys = queues.map(({ queue }) => queue);
  return [tiles(queues), card(["Throughput", about], chart(series(throughput))), table(titles, rows, keys)];
}

export const queuesPage = async () => [heading("Queues", "What is waiting and what is moving."), await live(content)];
