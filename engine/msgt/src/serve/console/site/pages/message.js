// One message or submission: its envelope, payloads and audit trail, and what can be done about it.

import { call, get } from "../api.js";
import { fold, stop } from "../chain.js";
import { action, ask, field, go, tell, textarea } from "../controls.js";
import { h, valuesOf } from "../dom.js";
import { count, label } from "../format.js";
import {
  address,
  badge,
  card,
  facts,
  filteredBy,
  heading,
  link,
  log,
  notice,
  payload,
  ruleLink,
  time,
  toneOf,
} from "../parts.js";

/** Past this, a payload is corrected from a file. */
const MOST_EDITED = 1_000_000;

/** @type {(of: Envelope, ...more: [string, Child][]) => HTMLElement} */
function envelope(of, ...more) {
  /** @type {(entries: Record<string, string>, name: (key: string) => string) => [string, Child][]} */
  const named = (entries, name) => Object.entries(entries).map(([key, value]) => [name(key), value]);
  return card(
    "Envelope",
    facts([
      ["Sender", of.sender],
      ["Sender's id", of.sender_id],
      ["Type", of.type_name],
      ["Order key", of.order_key],
      ["File name", of.file_name],
      ...named(of.keys, label),
      ...named(of.metadata, (key) => `Metadata ${key}`),
      ...more,
    ]),
    of.statuses.map((status) => h("p.log", badge(status.severity), " ", h("code", status.code), " ", status.text)),
  );
}

/** @type {(links: ChainLink[]) => Child} */
const chain = (links) => links.length > 0 && h("div.row.links", links.map(ruleLink));

/** @type {(section: string, id: number | null) => Child} */
const reference = (section, id) => id !== null && link(`${section}/${id}`, `#${id}`);

/** @param {Visit} visit */
export async function messagePage({ id }) {
  /** @type {MessageDetails} */
  const message = await get(`messages/${id}`);
  const { state, trail } = message;
  /** @type {(remedy: string, outcome: string) => Promise<void>} */
  const apply = async (remedy, outcome) => {
    /** @type {{count: number}} */
    const done = await call("POST", `messages/${remedy}`, { id });
    if (done.count) tell(`Message ${id} ${outcome}.`);
    else tell(`Message ${id} was left alone: it has moved on, or was replayed.`, "warn");
    go();
  };
  const skip = () =>
    ask("Skip this message?", h("p", "It is marked as done without being delivered."), "Skip", () =>
      apply("skip", "was skipped"),
    );
  const redeliver = () =>
    ask(
      "Deliver this message again?",
      h("p", "Its consumer gets it a second time, under today's Dequeue rules."),
      "Redeliver",
      () => apply("redeliver", "is ready again"),
    );
  const entries = trail.map((entry) =>
    stop(
      toneOf(entry.event),
      [
        h("b", label(entry.event)),
        entry.attempt > 0 && h("span.muted", `attempt ${entry.attempt}`),
        h("span.muted.end", time(entry.at)),
      ],
      chain(entry.chain),
      entry.error && h("p.text", entry.error),
      log(entry.log),
      entry.delivered.map((output) =>
        fold(`As delivered: ${output.id}`, payload(output.payload, output.payload_base64)),
      ),
    ),
  );
  const arrival = stop(
    "accent",
    [h("b", "Enqueued"), h("span.muted.end", time(message.created_at))],
    chain(message.enqueue_chain),
    log(message.enqueue_log),
  );
  const isChanged = message.payload !== message.original || message.payload_base64 !== message.original_base64;
  return [
    heading(
      [`Message ${id} `, badge(message.outcome ?? state)],
      message.queue,
      h("a.button", { href: address("playground", { message: id }) }, "Explain"),
      replayButtons(message.submission, message),
      state === "done" ? action("Redeliver", redeliver) : state !== "leased" && action("Skip", skip),
      state === "failed" && action("Retry", () => apply("retry", "is ready again"), ".primary"),
    ),
    message.error && notice(state === "failed" ? "bad" : "warn", message.error),
    message.filtered_by !== null && notice("warn", filteredBy(message)),
    h(
      "div.columns",
      h(
        "div.page",
        card("Payload, as stored", payload(message.payload, message.payload_base64)),
        isChanged && card("Original, as received", payload(message.original, message.original_base64)),
      ),
      h(
        "div.page",
        card("Audit trail", h("ol.timeline", arrival, entries)),
        envelope(
          message,
          ["Due", message.due_at && time(message.due_at)],
          ["Submission", reference("journal", message.submission)],
          ["Parent", reference("messages", message.parent)],
        ),
      ),
    ),
  ];
}

/** @param {Visit} visit */
export async function submissionPage({ id }) {
  /** @type {SubmissionDetails} */
  const submission = await get(`submissions/${id}`);
  const { outcome, messages, replayed_as } = submission;
  const links = messages.slice(0, 100).map((id) => reference("messages", id));
  return [
    heading(
      [`Submission ${id} `, badge(outcome)],
      submission.queue,
      h("a.button", { href: address("playground", { submission: id }) }, "Explain"),
      replayed_as === null && replayButtons(submission.id, submission),
    ),
    replayed_as !== null && notice("good", "It was replayed as submission ", reference("journal", replayed_as), "."),
    submission.error && notice("bad", submission.error),
    submission.filtered_by !== null && notice("warn", filteredBy(submission)),
    h(
      "div.columns",
      card("Original, as received", payload(submission.original, submission.original_base64)),
      h(
        "div.page",
        card(
          "Enqueue rules",
          chain(submission.enqueue_chain) || h("p.muted", "None matched."),
          log(submission.enqueue_log),
        ),
        envelope(
          submission,
          ["Received", time(submission.received_at)],
          ["Replay of", reference("journal", submission.replay_of)],
          [count(messages.length, "message"), links.length > 0 && h("div.row", links)],
        ),
      ),
    ),
  ];
}

/**
 * @param {number} submission
 * @param {Received} received
 */
function replayButtons(submission, { original }) {
  const consequence = () =>
    h(
      "p",
      "The whole submission goes through today's Enqueue rules. Its undelivered messages are cancelled; what was delivered is not taken back.",
    );
  /** @type {(how: string, body?: string | Blob) => Promise<void>} */
  const send = async (how, body) => {
    /** @type {{submission: number, messages: {id: number}[]}} */
    const replayed = await call("POST", `submissions/${submission}/${how}`, {}, body);
    tell(`Replayed: ${count(replayed.messages.length, "message")} queued.`);
    const [only, second] = replayed.messages;
    go(address(only && !second ? `messages/${only.id}` : `journal/${replayed.submission}`));
  };
  // A text area makes every line ending a line feed, which can be undone only where all were alike.
  const ending = original?.includes("\r\n") ? "\r\n" : "\n";
  const isEditable =
    original !== undefined && original.length <= MOST_EDITED && original.replace(/\r\n?|\n/g, ending) === original;
  const correct = () => {
    const file = /** @type {HTMLInputElement} */ (h("input", { type: "file", required: !isEditable }));
    const controls = [
      isEditable && field("Payload", textarea("payload", original, 14)),
      isEditable
        ? field("Or a corrected file", file)
        : field("The corrected file", file, "This payload cannot be edited here without changing other bytes."),
      consequence(),
    ];
    return ask("Correct and replay", controls, "Replay", (filled) =>
      send("correct", file.files?.[0] ?? valuesOf(filled).payload?.replace(/\r?\n/g, ending)),
    );
  };
  return [
    action("Correct…", correct),
    action("Replay", () => ask("Replay the original?", consequence(), "Replay", () => send("replay"))),
  ];
}
