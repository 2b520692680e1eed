// Draws an explanation: each stream as a line of steps, with the rules that it missed.

import { h } from "./dom.js";
import { count, label, number } from "./format.js";
import { badge, card, diff, log, notice, payload, ruleLink } from "./parts.js";

const MOST_DELIVERIES = 20;

/** @type {Record<string, string>} */
const SLIPS = {
  case: "They differ only in case.",
  punctuation: "They differ only in spaces or punctuation.",
  number: "Keys are compared as text, not as numbers.",
  spelling: "They differ by one letter.",
  direction: "The message has that value in the other direction's field.",
};

/** @type {(tone: Tone, head: Child, ...body: Child[]) => HTMLElement} */
export const stop = (tone, head, ...body) => h(`li.${tone}`, h("div.row", head), body);

/** @type {(title: Child, ...content: Child[]) => HTMLElement} */
export const fold = (title, ...content) => h("details", h("summary", title), h("div.stack", content));

/** @param {Explanation} explanation */
export function explained({ streams, untraced, duplicate, prediction }) {
  const { deliveries, stops, filtered } = prediction;
  const outcome = [
    deliveries.length > 0 && `${count(deliveries.length, "message")} would be delivered.`,
    filtered > 0 && `${count(filtered, "message")} would be filtered out.`,
    stops.length > 0 && `${count(stops.length, "message")} would be stopped.`,
  ];
  const shown = deliveries
    .slice(0, MOST_DELIVERIES)
    .map((message) => [
      h("div.row", h("b", message.queue), message.port && badge(`port ${message.port}`, "warn")),
      payload(message.payload, message.payload_base64),
    ]);
  return [
    duplicate &&
      notice("warn", "This sender and id were already accepted, so a real enqueue would refuse the message."),
    notice(stops.length ? "bad" : deliveries.length ? "good" : "warn", outcome.filter(Boolean).join(" ")),
    streams.map(stream),
    untraced > 0 && h("p.muted", `${count(untraced, "further stream")} ran, and are not drawn.`),
    shown.length > 0 &&
      card(
        ["What consumers get", deliveries.length > shown.length && h("span.muted", `the first ${shown.length}`)],
        shown,
      ),
  ];
}

/** @param {Stream} trace */
function stream({ stage, reached, input, steps, misses, more_misses, stop: stopped }) {
  const about = reached ? input.queue : "not reached: this is what would match";
  const near = misses.filter((miss) => miss.near);
  const far = misses.filter((miss) => !miss.near);
  const missed = [far.map(miss), more_misses > 0 && h("p.muted", `And ${number(more_misses)} more.`)];
  const isFolded = far.length > 3;
  return card(
    [`On ${stage}`, h("span.muted", about)],
    steps.length ? h("ol.timeline", steps.map(step)) : h("p.muted", "No rule matches, so the message passes as it is."),
    stopped && !steps.some((step) => step.stop) && notice("bad", stopped.error),
    near.map(miss),
    isFolded ? fold(`${count(far.length + more_misses, "other rule")} did not match`, missed) : missed,
  );
}

/** @param {Step} trace */
function step(trace) {
  const { microseconds, received, onward, to_ports, outputs, stop: stopped } = trace;
  const took =
    microseconds !== null &&
    h("span.muted.end", microseconds < 1000 ? `${microseconds} µs` : `${(microseconds / 1000).toFixed(1)} ms`);
  if (stopped)
    return stop(
      "bad",
      [ruleLink(trace), badge(stopped.fate, "bad"), took],
      notice("bad", stopped.error),
      log(trace.log),
    );
  if (!received && !outputs.length) return stop("plain", [ruleLink(trace), badge("not run")]);
  const flow = [
    onward !== received && badge(onward || to_ports ? `${received} in, ${onward} out` : "filtered", "accent"),
    to_ports ? badge(`${to_ports} to ports`, "warn") : null,
  ];
  const results = outputs.map((output) => {
    const name = output.port ? `Port ${output.port}, to ${output.queue}` : `Message ${output.id}`;
    const whole = payload(output.payload, output.payload_base64);
    const changes = output.changes && (output.changes.length ? diff(output.changes) : h("p.muted", "No change."));
    if (outputs.length > 1 || output.port) return fold(name, changes, whole);
    return changes ?? whole;
  });
  return stop("good", [ruleLink(trace), flow, took], results, log(trace.log));
}

/** @param {Miss} missed */
function miss(missed) {
  const reasons = missed.details.map(({ field, wanted, found, slip }) =>
    h(
      "p",
      `${label(field)} must be `,
      h("code", wanted),
      found === null ? ", and the message has none. " : [", and is ", h("code", found), ". "],
      slip && SLIPS[slip],
    ),
  );
  return h(
    "div.miss",
    h("div.row", ruleLink(missed), missed.near && missed.enabled ? badge("near miss", "warn") : badge("no match")),
    !missed.enabled && h("p", "The rule is disabled."),
    missed.already_ran && h("p", "It ran before the message left through a port."),
    reasons,
    missed.would_match_after !== null && h("p", `It would match if rule ${missed.would_match_after} had Rematch.`),
  );
}
