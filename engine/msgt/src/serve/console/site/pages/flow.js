// The map of the flow: for each queue, what feeds it and what drains it.

import { change } from "../api.js";
import { series, sparkline } from "../chart.js";
import { action, tell } from "../controls.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { badge, card, cause, linkTo, ruleLink, toneOf } from "../parts.js";
import { session } from "../session.js";
import { linkToState } from "./queues.js";

const RATE_SECONDS = 300;
const MOST_PORTS = 3;
/** Of one connector's states on several nodes, the first of these is shown. */
const STATES = ["down", "paused", "up", "standby"];

/** @type {(copies: Connector[], update: () => Promise<void>) => Child} */
function connectorNode(copies, update) {
  const [shown] = copies.toSorted((one, other) => STATES.indexOf(one.state) - STATES.indexOf(other.state));
  if (!shown) return null;
  const { name, kind, state, error } = shown;
  const verb = state === "paused" ? "Resume" : "Pause";
  const toggle = async () => {
    await change("POST", `connectors/${verb.toLowerCase()}`, { name });
    tell(`${name} is told to ${verb.toLowerCase()}. Its state follows within seconds.`);
    await update();
  };
  const nodes =
    copies.length > 1 && `, ${copies.filter((it) => it.state === state).length} of ${copies.length} ${state}`;
  const button = session.isAdmin && action(verb, toggle, ".small.end", { "aria-label": `${verb} ${name}` });
  return h(
    `div.node.${toneOf(state)}`,
    { "data-key": name },
    h("b.text", name),
    h("div.row", badge(state), h("span.muted", shown.forwards_to ? `to ${shown.forwards_to}` : kind, nodes), button),
    cause(error),
  );
}

/** @type {(ports: Port[]) => Child} */
const portNode = (ports) =>
  ports.length > 0 &&
  h(
    "div.node.plain",
    ports.slice(0, MOST_PORTS).map((it) => h("p", "Port ", h("code", it.port), " of ", ruleLink(it))),
    ports.length > MOST_PORTS && h("p.muted", `and ${number(ports.length - MOST_PORTS)} more`),
  );

/** @type {(forwards: Connector[]) => Child} */
const forwardNode = (forwards) =>
  forwards.length > 0 &&
  h(
    "div.node.plain",
    [...new Set(forwards.map((it) => it.queue))].map((queue) =>
      h("p", "Forwarded from ", linkTo(".text", "messages", { queue }, queue)),
    ),
  );

/** @type {(name: string, queue: import("./queues.js").CountedQueue | undefined, slots: Slot[]) => HTMLElement} */
function queueNode(name, queue, slots) {
  const states = /** @type {const} */ (["ready", "leased", "waiting", "held", "failed", "refused"]);
  const depths = states
    .filter((state) => queue?.[state])
    .map((state) => linkToState(`.badge.${toneOf(state)}`, state, name, `${number(queue?.[state] ?? 0)} ${state}`));
  return h(
    `div.node.${queue?.failed || queue?.refused ? "bad" : queue?.held || queue?.paused ? "warn" : "accent"}`,
    h("div.row", linkTo(".name.text", "messages", { queue: name }, name), h("span.end", sparkline(slots))),
    h("div.row", queue?.paused && badge("paused"), depths.length ? depths : h("span.muted", "Empty")),
  );
}

/** @type {(total: number, word: string) => HTMLElement} */
function arrow(total, word) {
  const rate = (total * 60) / RATE_SECONDS;
  return h("div.arrow", `${rate < 10 ? rate.toFixed(total ? 1 : 0) : number(Math.round(rate))}/min ${word}`);
}

/**
 * @param {import("./queues.js").CountedQueue[]} queues
 * @param {Connector[]} connectors
 * @param {Port[]} ports
 * @param {Throughput} throughput
 * @param {() => Promise<void>} update
 */
export function flowMap(queues, connectors, ports, throughput, update) {
  const stored = new Map(queues.map((queue) => [queue.queue, queue]));
  const connected = Map.groupBy(connectors, ({ queue }) => queue);
  const forwarded = Map.groupBy(
    connectors.filter((it) => it.forwards_to),
    (it) => it.forwards_to ?? "",
  );
  const bound = Map.groupBy(ports, ({ queue }) => queue);
  /** @param {string} name */
  const row = (name) => {
    /** @param {string} direction */
    const nodes = (direction) => {
      const own = connected.get(name)?.filter((it) => it.direction === direction) ?? [];
      return [...Map.groupBy(own, (it) => it.name).values()].map((copies) => connectorNode(copies, update));
    };
    /** @type {(found: Child[], otherwise: string) => HTMLElement} */
    const side = (found, otherwise) => h("div.stack", found.some(Boolean) ? found : h("div.node.open", otherwise));
    const slots = series(throughput, name);
    /** @type {(member: "enqueued" | "done") => number} */
    const total = (member) =>
      slots.slice(-RATE_SECONDS / throughput.slot_seconds).reduce((sum, slot) => sum + slot[member], 0);
    return h(
      "li",
      { "data-key": name },
      side(
        [...nodes("source"), portNode(bound.get(name) ?? []), forwardNode(forwarded.get(name) ?? [])],
        "The API or commands",
      ),
      arrow(total("enqueued"), "in"),
      queueNode(name, stored.get(name), slots),
      arrow(total("done"), "out"),
      side(nodes("destination"), "Consumers that dequeue"),
    );
  };
  const names = [...new Set([...stored.keys(), ...connected.keys(), ...bound.keys(), ...forwarded.keys()])].sort();
  const about = h("span.muted", "rates are through this server, over 5 minutes");
  return card(["Flow", about], h("ul.flow", names.map(row)));
}
