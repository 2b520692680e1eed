// Replays or corrects one submission, and tells what really came of it.

import { change } from "./api.js";
import { bytesOf, originalOf } from "./bytes.js";
import { action, ask, checkbox, tell } from "./controls.js";
import { h, valuesOf } from "./dom.js";
import { editor } from "./editor.js";
import { count, idList } from "./format.js";
import { spotOf } from "./layout.js";
import { address } from "./router.js";

/** @type {(visit: Visit, replayed: Replayed) => void} */
function report(visit, { submission, messages, cancelled, withheld_ports }) {
  const queues = [...new Set(messages.map(({ queue }) => queue))].join(", ");
  const sentences = [
    messages.length ? `Queued ${count(messages.length, "message")} in ${queues}.` : "Nothing was queued.",
    cancelled.length > 0 && `Cancelled ${idList(cancelled)}.`,
    withheld_ports.length > 0 && `Nothing went again to the port ${withheld_ports.join(", ")}.`,
  ];
  tell(sentences.filter(Boolean).join(" "), messages.length ? "accent" : "warn");
  const [only, second] = messages;
  visit.finish(address(only && !second ? `messages/${only.id}` : `journal/${submission}`));
}

/**
 * @param {Visit} visit
 * @param {number} submission
 * @param {Received & {error: string | null, file_name?: string}} received
 */
export function replayButtons(visit, submission, received) {
  const terms = () => [
    h("p", "The whole submission goes through today's Enqueue rules. Its undelivered messages are cancelled."),
    checkbox("repeat_ports", "Send to ports again what went there before"),
  ];
  /** @type {(how: string, filled: HTMLFormElement, body?: Bytes) => Promise<void>} */
  const send = async (how, filled, body) => {
    const { repeat_ports } = valuesOf(filled);
    report(visit, await change("POST", `submissions/${submission}/${how}`, { repeat_ports }, body));
  };
  const correct = () => {
    const options = { name: received.file_name, spot: spotOf(received.error) };
    const { element, bytes, isChanged } = editor("Payload", bytesOf(originalOf(received)), options);
    /** @param {HTMLFormElement} filled */
    const work = (filled) => {
      if (!bytes().length) throw new Error("The correction is empty.");
      return send("correct", filled, bytes());
    };
    ask(`Correct submission ${submission}`, [element, terms()], "Replay", work, isChanged);
  };
  const replay = () => ask(`Replay submission ${submission}?`, terms(), "Replay", (filled) => send("replay", filled));
  return [action("Correct…", correct), action("Replay…", replay)];
}
