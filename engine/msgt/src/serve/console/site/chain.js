// Draws an explanation: each stream as a line of steps, with the rules that it missed.

import { growing } from "./controls.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { count, label } from "./format.js";
import { badge, card, entry, fold, log, notice, rejectionOf, ruleLink } from "./parts.js";
import { payload } from "./payload.js";

/** @type {Record<string, string>} */
const SLIPS = {
  case: "They differ only in case.",
  punctuation: "They differ only in spaces or punctuation.",
  number: "Keys are compared as text, not as numbers.",
  spelling: "They differ by one letter.",
  direction: "The message has that value in the other direction's field.",
};

/**
 * It is good news only if all of it reaches a consumer without an error.
 * @param {Explanation} explanation
 */
function verdict({ duplicate, prediction: { deliveries, stops, filtered } }) {
  const rejected = deliveries.filter(({ port }) => port === "error");
  const delivered = deliveries.length - rejected.length;
  const errorQueues = [...new Set(rejected.map(({ queue }) => queue))].join(", ");
  const sentences = [
    duplicate && "This sender and id were already accepted, so a real enqueue would refuse it. Were it new:",
    stops.length > 0 && `${count(stops.length, "message")} would be stopped.`,
    rejected.length > 0 && `${count(rejected.length, "message")} would fail and go to ${errorQueues}.`,
    filtered > 0 && `${count(filtered, "message")} would be filtered out.`,
    delivered > 0 && `${count(delivered, "message")} would be delivered.`,
  ];
  const tone = stops.length || rejected.length ? "bad" : duplicate || filtered || !delivered ? "warn" : "good";
  return notice(tone, sentences.filter(Boolean).join(" "));
}

/**
 * The failures come from the prediction, which also covers the streams that are not traced.
 * @param {Explanation["prediction"]} prediction
 */
function failures({ deliveries, stops }) {
  const rejected = deliveries.filter(({ port }) => port === "error");
  const all = [
    ...stops.map(({ fate, stage, queue, error }) => ({ word: fate, text: `On ${stage} in ${queue}: ${error}` })),
    ...rejected.map((it) => ({ word: "error port", text: `To ${it.queue}: ${rejectionOf(it)}` })),
  ];
  /** @param {typeof all} shown */
  const draw = (shown) => shown.map(({ word, text }) => h("p.log", badge(word, "bad"), " ", text));
  return all.length > 0 && card("What fails", growing(all, 20, draw));
}

/** @param {Output} message */
const delivery = ({ queue, port, ...content }) => [
  h("div.row", h("b", queue), port && badge(`port ${port}`, port === "error" ? "bad" : "warn")),
  payload(content),
];

/**
 * @param {Explanation} explanation
 * @param {() => Child} allMisses A button that runs it again, with every rule that does not match.
 */
export function explained(explanation, allMisses) {
  const { streams, untraced, prediction } = explanation;
  const deliveries = growing(prediction.deliveries, 10, (shown) => shown.map(delivery));
  return [
    verdict(explanation),
    failures(prediction),
    streams.map((trace) => stream(trace, allMisses)),
    untraced > 0 && h("p.muted", `${count(untraced, "further message")} ran without a trace, and count above.`),
    prediction.deliveries.length > 0 && card("What consumers get", deliveries),
  ];
}

/** @type {(trace: Stream, allMisses: () => Child) => HTMLElement} */
function stream({ stage, reached, input, steps, misses, more_misses, stop: stopped }, allMisses) {
  const about = reached ? input.queue : "not reached: this is what would match";
  /** @type {(some: Miss[]) => Child} */
  const listed = (some) => some.length > 0 && growing(some, 50, (shown) => shown.map(miss));
  const far = misses.filter((miss) => !miss.near);
  return card(
    [`On ${stage}`, h("span.muted", about)],
    steps.length ? h("ol.timeline", steps.map(step)) : h("p.muted", "No rule matches, so the message passes as it is."),
    stopped && !steps.some((step) => step.stop) && notice("bad", stopped.error),
    listed(misses.filter((miss) => miss.near)),
    far.length > 3 ? fold(`${count(far.length, "other rule")} did not match`, listed(far)) : listed(far),
    more_misses > 0 && h("div.row", allMisses(), h("span.muted", `${count(more_misses, "more rule")} did not match.`)),
  );
}

/** @param {Step} trace */
function step(trace) {
  const { microseconds, received, onward, to_ports, outputs, stop: stopped } = trace;
  const took =
    microseconds !== null &&
    h("span.muted.end", microseconds < 1000 ? `${microseconds} µs` : `${(microseconds / 1000).toFixed(1)} ms`);
  if (stopped)
    return entry(
      "bad",
      [ruleLink(trace), badge(stopped.fate, "bad"), took],
      notice("bad", stopped.error),
      log(trace.log),
    );
  if (!received && !outputs.length) return entry("plain", [ruleLink(trace), badge("not run")]);
  const flow = [
    onward !== received && badge(onward || to_ports ? `${received} in, ${onward} out` : "filtered", "accent"),
    to_ports ? badge(`${to_ports} to ports`, "warn") : null,
  ];
  const results = outputs.map((output) => {
    const name = output.port ? `Port ${output.port}, to ${output.queue}` : `Message ${output.id}`;
    const whole = payload(output);
    const changes = output.changes && (output.changes.length ? diff(output.changes) : h("p.muted", "No change."));
    if (outputs.length > 1 || output.port) return fold(name, changes, whole);
    return changes ?? whole;
  });
  const tone = outputs.some(({ port }) => port === "error") ? "bad" : onward || to_ports ? "good" : "warn";
  return entry(tone, [ruleLink(trace), flow, took], results, log(trace.log));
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
