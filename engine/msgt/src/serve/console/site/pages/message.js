// One message or submission: its envelope, payloads and audit trail, and what can be done about it.

import { get, list } from "../api.js";
import { originalOf } from "../bytes.js";
import { action, ask } from "../controls.js";
import { h } from "../dom.js";
import { count, label } from "../format.js";
import { watched } from "../freshness.js";
import { spotOf } from "../layout.js";
import {
  awaited,
  badge,
  byline,
  card,
  entry,
  facts,
  filteredBy,
  fold,
  heading,
  link,
  linkTo,
  log,
  notice,
  rejectionOf,
  ruleLink,
  time,
  toneOf,
  traceLinks,
} from "../parts.js";
import { payload } from "../payload.js";
import { apply } from "../remedies.js";
import { correctButton, replayButtons } from "../replay.js";

/** @type {(of: Envelope, ...more: [string, Child][]) => HTMLElement} */
function envelope(of, ...more) {
  /** @type {(entries: Record<string, string>, name: (key: string) => string) => [string, Child][]} */
  const named = (entries, name) => Object.entries(entries).map(([key, value]) => [name(key), value]);
  return card(
    "Envelope",
    facts([
      ["Trace by", traceLinks(of).length > 0 && h("div.row", traceLinks(of))],
      ["Sender", of.sender],
      ["Sender's id", of.sender_id],
      ["Type", of.type_name],
      ["Order key", of.order_key],
      ["File name", of.file_name],
      ["Line of the original", of.line],
      ...named(of.keys, label),
      ...named(of.metadata, (key) => `Metadata ${key}`),
      ...more,
    ]),
    of.statuses.map((status) => h("p.log", badge(status.severity), " ", h("code", status.code), " ", status.text)),
  );
}

/** Each link leads to the revision that ran. @type {(links: ChainLink[]) => Child} */
const chain = (links) =>
  links.length > 0 &&
  h(
    "div.row.links",
    links.map((it) => ruleLink(it, it.revision)),
  );

/** @type {(section: string, id: number | null) => Child} */
const reference = (section, id) => id !== null && link(`${section}/${id}`, `#${id}`);

/** @type {(of: Received & Envelope, spot?: Spot) => HTMLElement} */
const original = (of, spot) =>
  card("Original, as received", payload(originalOf(of), { name: of.file_name, spot, chain: of.enqueue_chain }));

/** @type {(visit: Visit, message: Message) => Child} */
function remedyButtons(visit, { id, state, outcome, queue, sender_id }) {
  /** @type {(remedy: string) => Promise<unknown>} */
  const run = (remedy) => apply(remedy, [id]).then(() => visit.finish());
  const subject = h("p.muted", [queue, sender_id].filter(Boolean).join(" · "));
  /** @type {(verb: string, effect: string) => HTMLElement} */
  const asking = (verb, effect) =>
    action(`${verb}…`, () =>
      ask(`${verb} message ${id}?`, [subject, h("p", effect)], verb, () => run(verb.toLowerCase())),
    );
  const twice = outcome === "routed" ? "Its ports get it a second time" : "Its consumer gets it a second time";
  const again = outcome === "delivered" || outcome === "routed" ? twice : "It becomes ready";
  return [
    state === "done"
      ? outcome !== "cancelled" && asking("Redeliver", `${again}, under today's Dequeue rules.`)
      : state !== "leased" && asking("Skip", "It is marked as done without being delivered."),
    state === "waiting" && action("Deliver now", () => run("expedite")),
    state === "failed" && action("Retry", () => run("retry"), ".primary"),
  ];
}

/** @param {AuditEntry} it */
const trailEntry = (it) =>
  entry(
    toneOf(it.event),
    [h("b", label(it.event)), it.attempt > 0 && h("span.muted", `attempt ${it.attempt}`), byline(it)],
    chain(it.chain),
    it.error && h("p.text", it.error),
    log(it.log),
    it.delivered.map((output) =>
      fold(`As delivered: ${output.id}`, payload(output, { name: output.file_name, chain: it.chain })),
    ),
  );

/** @param {Expectation} it */
const expectation = (it) =>
  h(
    "p.log",
    badge(it.state),
    ` ${awaited(it)}`,
    it.due_at && [", due ", time(it.due_at)],
    it.reason && `: ${it.reason}`,
  );

/** @param {Visit} visit */
export async function messagePage(visit) {
  const { id } = visit;
  /** @type {MessageDetails} */
  const message = await watched(
    () => get(`messages/${Number(id)}`),
    () => list("messages", { id }),
  );
  const { state, error, line, submission, corrected_as, replayed_as } = message;
  /** @type {Message[]} */
  const family = await list("messages", { submission, limit: 2 });
  const isPart = Boolean(family.length > 1 || line || message.port || message.parent);
  const isReplaced = corrected_as !== null || (replayed_as !== null && state === "done");
  const arrival = entry(
    "accent",
    [h("b", "Enqueued"), byline({ at: message.created_at, actor: message.parent ? null : message.replayed_by })],
    chain(message.enqueue_chain),
    log(message.enqueue_log),
  );
  const isChanged = message.payload !== message.original || message.payload_base64 !== message.original_base64;
  const rejection = rejectionOf(message);
  const links = [...message.enqueue_chain, ...message.trail.flatMap((it) => it.chain)];
  // The line that an error gives for one record of a file is that of the file.
  const stored = payload(message, {
    name: message.file_name,
    chain: links,
    spot: line && isChanged ? undefined : spotOf(error),
  });
  const source = spotOf(rejection) ?? (line && error ? { unit: "line", number: line } : undefined);
  return [
    heading(
      [`Message ${id} `, badge(message.outcome ?? state)],
      message.queue,
      linkTo(".button", "playground", { message: id }, "Explain"),
      isPart && !isReplaced && correctButton(visit, message),
      replayed_as === null &&
        replayButtons(visit, submission, message, source, isPart ? "Correct the original…" : undefined),
      !(isReplaced && (corrected_as || !message.port)) && remedyButtons(visit, message),
    ),
    corrected_as !== null && notice("accent", "It was corrected as message ", reference("messages", corrected_as), "."),
    replayed_as !== null && notice("accent", "Its submission was replayed as ", reference("journal", replayed_as), "."),
    error && notice(state === "failed" ? "bad" : "warn", error),
    rejection && notice("bad", "It went to an error port: ", rejection),
    message.filtered_by !== null && notice("warn", filteredBy(message)),
    h(
      "div.columns",
      h("div.page", card("Payload, as stored", stored), isChanged && original(message, source)),
      h(
        "div.page",
        card("Audit trail", h("ol.timeline", arrival, message.trail.map(trailEntry))),
        message.expectations.length > 0 && card("Answers", message.expectations.map(expectation)),
        envelope(
          message,
          ["Blocked by", reference("messages", message.blocked_by)],
          ["Batch", message.batch !== null && linkTo("", "messages", { batch: message.batch }, `#${message.batch}`)],
          ["Due", message.due_at && time(message.due_at)],
          ["Port", message.port],
          ["Submission", reference("journal", message.submission)],
          ["Parent", reference("messages", message.parent)],
        ),
      ),
    ),
  ];
}

/** @param {Visit} visit */
export async function submissionPage(visit) {
  const { id } = visit;
  /** @type {SubmissionDetails} */
  const submission = await watched(
    () => get(`submissions/${Number(id)}`),
    () => list("submissions", { id }),
  );
  const { outcome, messages, replayed_as, error } = submission;
  const kept = messages.length > 0 && linkTo("", "messages", { submission: id }, count(messages.length, "message"));
  return [
    heading(
      [`Submission ${id} `, badge(outcome)],
      submission.queue,
      linkTo(".button", "playground", { submission: id }, "Explain"),
      replayed_as === null && replayButtons(visit, submission.id, submission, spotOf(error)),
    ),
    replayed_as !== null && notice("accent", "It was replayed as submission ", reference("journal", replayed_as), "."),
    error && notice("bad", error),
    submission.filtered_by !== null && notice("warn", filteredBy(submission)),
    h(
      "div.columns",
      original(submission, spotOf(error)),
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
          ["Replayed by", submission.actor],
          ["Kept", kept],
        ),
      ),
    ),
  ];
}
