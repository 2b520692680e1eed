// Replays and corrects. The dialog first says what that would queue, cancel and repeat, and then what it did.

import { change, dryRun } from "./api.js";
import { bytesOf, originalOf } from "./bytes.js";
import { action, ask, checkbox, tell } from "./controls.js";
import { fill, h, valuesOf } from "./dom.js";
import { editor } from "./editor.js";
import { count, idList, number } from "./format.js";
import { notice } from "./parts.js";
import { address } from "./router.js";

/** @param {ReplayPlan} plan */
function consequences(plan) {
  const { queued, rejected, cancelled, delivered, withheld_ports, partly_purged, corrections, resent, error } = plan;
  const queues = Object.entries(queued).map(([queue, many]) => `${count(many, "message")} in ${queue}`);
  const twice = "The sender has sent this id again since, and that was accepted. Going ahead delivers it twice.";
  const ports = withheld_ports.join(", ");
  return [
    error
      ? notice("bad", `A dry run fails: ${error}\nIf the real run fails too, nothing changes.`)
      : notice(queues.length ? "accent" : "warn", `It queues ${queues.join(", ") || "nothing"}.`),
    rejected > 0 && notice("bad", `Of those, ${number(rejected)} would fail and go to an error port.`),
    cancelled.length > 0 && notice("accent", `It cancels ${idList(cancelled)}, not yet delivered.`),
    delivered.length > 0 && notice("warn", `It repeats ${idList(delivered)}, already delivered or skipped.`),
    corrections > 0 &&
      notice(
        "bad",
        `It starts from the original, and discards ${count(corrections, "correction")} of single messages.`,
      ),
    partly_purged && notice("warn", "It may also repeat messages that were delivered and have since been purged."),
    ports && notice("warn", `Nothing goes again to the port ${ports}: what went there before stands, uncorrected.`),
    resent && [notice("bad", twice), checkbox("again", "Deliver it all the same")],
  ];
}

/** @type {(visit: Visit, replayed: Replayed) => void} */
function report(visit, { submission, messages, rejected, cancelled, withheld_ports }) {
  const queues = [...new Set(messages.map(({ queue }) => queue))].join(", ");
  const sentences = [
    messages.length ? `Queued ${count(messages.length, "message")} in ${queues}.` : "Nothing was queued.",
    rejected > 0 && `${number(rejected)} failed, and went to an error port.`,
    cancelled.length > 0 && `Cancelled ${idList(cancelled)}.`,
    withheld_ports.length > 0 && `Nothing went again to the port ${withheld_ports.join(", ")}.`,
  ];
  tell(sentences.filter(Boolean).join(" "), rejected ? "bad" : messages.length ? "accent" : "warn");
  const [only, second] = messages;
  visit.finish(address(only && !second ? `messages/${only.id}` : `journal/${submission}`));
}

/**
 * The button does the work only while the plan that the dialog shows is still what the server says.
 * @param {Visit} visit
 * @param {{title: string, verb: string, terms: Child, planPath: string, path: string}} what
 * @param {ReturnType<typeof editor>} [correction]
 */
function askWithPlan(visit, { title, verb, terms, planPath, path }, correction) {
  const shown = h("div.stack.trouble");
  let agreed = "";
  /** @param {HTMLFormElement} filled */
  const work = async (filled) => {
    const { repeat_ports, again } = valuesOf(filled);
    const body = correction?.bytes();
    if (body?.length === 0) throw new Error("The correction is empty.");
    /** @type {ReplayPlan} */
    const plan = await dryRun(planPath, { repeat_ports }, body);
    const gist = JSON.stringify({ ...plan, error: plan.error !== null });
    if (gist !== agreed) {
      fill(
        shown,
        agreed && notice("warn", "Things have changed meanwhile. This is how they stand."),
        consequences(plan),
      );
      agreed = gist;
      fill(button, verb);
      shown.scrollIntoView({ block: "nearest" });
      return false;
    }
    if (plan.resent && !again) throw new Error("Nothing was queued: this id has been accepted since.");
    return report(visit, await change("POST", path, { repeat_ports, again }, body));
  };
  const inputs = h("div.stack", correction?.element, terms);
  const dialog = ask(title, [inputs, shown], "Check", work, correction?.isChanged);
  const button = /** @type {HTMLElement} */ (dialog.querySelector("button.primary"));
  inputs.addEventListener("input", () => {
    agreed = "";
    fill(shown);
    fill(button, "Check");
  });
  if (!correction) dialog.querySelector("form")?.requestSubmit();
}

/**
 * @param {Visit} visit
 * @param {number} id The submission.
 * @param {Received & Envelope} received
 * @param {Spot | undefined} spot
 * @param {string} [correctLabel]
 */
export function replayButtons(visit, id, received, spot, correctLabel = "Correct…") {
  /** @type {(title: string, how: string) => Parameters<typeof askWithPlan>[1]} */
  const what = (title, how) => {
    const terms = [
      h("p", "The whole submission goes through today's Enqueue rules."),
      checkbox("repeat_ports", "Send to ports again what went there before"),
    ];
    return {
      title,
      verb: "Replay",
      terms,
      planPath: `submissions/${id}/plan-replay`,
      path: `submissions/${id}/${how}`,
    };
  };
  const original = () =>
    editor("Original", bytesOf(originalOf(received)), { name: received.file_name, spot, rows: 10 });
  return [
    action(correctLabel, () => askWithPlan(visit, what(`Correct submission ${id}`, "correct"), original())),
    action("Replay…", () => askWithPlan(visit, what(`Replay submission ${id}?`, "replay"))),
  ];
}

/** Corrects one message of several. @type {(visit: Visit, message: MessageDetails) => HTMLElement} */
export function correctButton(visit, message) {
  const { id, port } = message;
  const way = port === "error" ? "It goes on from the rule that failed it." : "It is queued as you leave it here.";
  const terms = () => h("p", `Only this message is replaced, and the rest of its submission is left alone. ${way}`);
  const paths = { planPath: `messages/${id}/plan-correction`, path: `messages/${id}/correct` };
  const stored = () => editor("Payload", bytesOf(message), { name: message.file_name, rows: 10 });
  const title = `Correct message ${id}`;
  return action("Correct…", () => askWithPlan(visit, { title, verb: "Correct", terms: terms(), ...paths }, stored()));
}
