// Retries, skips and redelivers messages, and replays many submissions. Each takes the ids that its dialog counted.

import { change } from "./api.js";
import { ask, tell } from "./controls.js";
import { h } from "./dom.js";
import { count, idList, number } from "./format.js";

/** As many ids as fit in a request. */
export const MOST_IDS = 1000;

/** @type {Record<string, string>} */
const DONE = { retry: "made ready again", redeliver: "made ready again", expedite: "made ready", skip: "skipped" };

/**
 * Applies a remedy, and tells how many messages it really took.
 * @param {string} remedy
 * @param {number[]} ids
 */
export async function apply(remedy, ids) {
  let taken = 0;
  for (let at = 0; at < ids.length; at += MOST_IDS) {
    /** @type {{count: number}} */
    const answer = await change("POST", `messages/${remedy}`, { id: ids.slice(at, at + MOST_IDS) });
    taken += answer.count;
  }
  const subject = ids.length === 1 ? `Message ${ids[0]}` : count(taken, "message");
  if (taken === ids.length) tell(`${subject} ${taken === 1 ? "was" : "were"} ${DONE[remedy]}.`);
  else if (ids.length === 1) tell(`${subject} was left alone: it has moved on, or was replayed.`, "warn");
  else tell(`${number(taken)} of ${count(ids.length, "message")} ${DONE[remedy]}. The rest had moved on.`, "warn");
}

/**
 * @param {number[]} ids
 * @param {Child} which Says how they were chosen.
 * @param {() => unknown} then
 */
export function askToRetry(ids, which, then) {
  const effect = "Each gets all its attempts again, under today's Dequeue rules. Any that fail meanwhile are left.";
  const content = [h("p", which), h("p.muted", idList(ids)), h("p", effect)];
  ask(`Retry ${count(ids.length, "failed message")}?`, content, "Retry", () => apply("retry", ids).then(then));
}

/**
 * For submissions that were refused, and so have no messages that a replay could repeat or cancel.
 * @param {number[]} ids
 * @param {Child} which
 * @param {() => unknown} then
 */
export function askToReplayRefused(ids, which, then) {
  const effect =
    "Each goes through today's Enqueue rules. None has a message to repeat or cancel, and one that its sender has since sent again is left.";
  const content = [h("p", which), h("p.muted", idList(ids)), h("p", effect)];
  ask(`Replay ${count(ids.length, "refused submission")}?`, content, "Replay", async () => {
    /** @type {{results: {outcome?: string, problem?: Problem}[]}} */
    const { results } = await change("POST", "submissions/replay", { id: ids, limit: MOST_IDS });
    const queued = results.filter(({ outcome }) => outcome === "queued").length;
    const problems = results.flatMap(({ problem }) => problem ?? []);
    const failed = problems.filter(({ code }) => code !== "duplicate");
    /** @type {[number, string][]} */
    const rest = [
      [results.length - queued - problems.length, "filtered out"],
      [problems.length - failed.length, "already sent again"],
      [ids.length - results.length, "already replayed"],
      [failed.length, `refused again: ${failed[0]?.detail}`],
    ];
    const parts = rest.filter(([many]) => many).map(([many, words]) => `; ${number(many)} ${words}`);
    const tone = failed.length ? "bad" : parts.length ? "warn" : "accent";
    tell(`${number(queued)} of ${count(ids.length, "submission")} queued${parts.join("")}.`, tone);
    await then();
  });
}
