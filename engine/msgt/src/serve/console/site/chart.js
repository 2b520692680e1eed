// Draws throughput.

import { h, svg } from "./dom.js";
import { number } from "./format.js";

/**
 * Every slot of the window, summed over all queues or for one.
 * @param {Throughput} throughput
 * @param {string} [only]
 * @returns {Slot[]}
 */
export function series({ first, last, slot_seconds, queues }, only) {
  const length = (last - first) / slot_seconds + 1;
  const sums = Array.from({ length }, (_, at) => ({
    start: first + at * slot_seconds,
    enqueued: 0,
    done: 0,
    failed: 0,
  }));
  for (const slot of queues.filter(({ queue }) => only === undefined || queue === only).flatMap(({ slots }) => slots)) {
    const sum = sums[(slot.start - first) / slot_seconds];
    if (!sum) continue;
    sum.enqueued += slot.enqueued;
    sum.done += slot.done;
    sum.failed += slot.failed;
  }
  return sums;
}

/** @type {(seconds: number) => string} */
const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });

/**
 * A round, even number that no bar exceeds.
 * @param {Slot[]} slots
 */
function ceiling(slots) {
  const highest = Math.max(2, ...slots.map(({ enqueued, done, failed }) => Math.max(enqueued, done + failed)));
  const step = Math.max(2, 10 ** Math.floor(Math.log10(highest)));
  return Math.ceil(highest / step) * step;
}

/**
 * What came in, and beside it what was done and failed.
 * @param {Slot[]} slots
 * @param {string} style
 */
function bars(slots, style) {
  const top = ceiling(slots);
  /** @type {(tone: string, x: number, base: number, height: number) => Child} */
  const bar = (tone, x, base, height) =>
    height > 0 &&
    svg(`rect.${tone}`, { x, width: 0.42, y: 100 * (1 - (base + height) / top), height: (100 * height) / top });
  const groups = slots.map(
    ({ start, enqueued, done, failed }, at) =>
      enqueued + done + failed > 0 &&
      svg(
        "g",
        svg("title", `${clock(start)}: ${enqueued} enqueued, ${done} done, ${failed} failed`),
        bar("accent", at, 0, enqueued),
        bar("good", at + 0.44, 0, done),
        bar("bad", at + 0.44, done, failed),
      ),
  );
  return svg(
    `svg.${style}`,
    { viewBox: `0 0 ${slots.length} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
    groups,
  );
}

/** @type {(slots: Slot[]) => Element} */
export const sparkline = (slots) => bars(slots.slice(-30), "sparkline");

/** @param {Slot[]} slots */
export function chart(slots) {
  /** @type {(tone: Tone, name: "enqueued" | "done" | "failed", text?: string) => Child} */
  const total = (tone, name, text = name) =>
    h(`span.legend.${tone}`, h("b", number(slots.reduce((sum, slot) => sum + slot[name], 0))), ` ${text}`);
  const top = ceiling(slots);
  const ticks = [...slots.filter((_, at) => at % 30 === 0).map(({ start }) => clock(start)), "now"];
  return [
    h(
      "div.row",
      total("accent", "enqueued"),
      total("good", "done", "finished by consumers or rules"),
      total("bad", "failed", "failed or refused"),
    ),
    h(
      "div.chart",
      h(
        "div.scale",
        [top, top / 2, 0].map((value) => h("span", number(value))),
      ),
      bars(slots, "plot"),
      h(
        "div.times",
        ticks.map((tick) => h("span", tick)),
      ),
    ),
  ];
}
