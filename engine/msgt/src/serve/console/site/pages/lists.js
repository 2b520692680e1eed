// The lists of messages and of the journal.

import { call, list } from "../api.js";
import { action, ask, field, go, input, select, tell } from "../controls.js";
import { h, valuesOf } from "../dom.js";
import { count, label } from "../format.js";
import { address, badge, empty, filteredBy, heading, link, table, time } from "../parts.js";

const PAGE = 50;
const STATES = ["failed", "held", "waiting", "ready", "leased", "done"];
const OUTCOMES = ["delivered", "filtered", "routed", "skipped", "cancelled"];

/**
 * What both lists have: a filter that lives in the address, and pages from the newest.
 * @template {{id: number}} T
 * @param {string} path
 * @param {URLSearchParams} query
 * @param {Record<string, string[]>} choices
 * @param {(given: Arguments) => Promise<T[]>} load
 */
async function listing(path, query, choices, load) {
  const keys = [...Object.keys(choices), "queue", "sender_id", "error"];
  const filter = Object.fromEntries(keys.map((key) => [key, query.get(key)]));
  const before = query.get("before");
  /** @type {[T[], Queue[]]} */
  const [found, queues] = await Promise.all([
    load({ ...filter, before, newest_first: true, limit: PAGE + 1 }),
    list("queues"),
  ]);
  const items = found.slice(0, PAGE);
  const names = new Set([...queues.map(({ queue }) => queue), ...query.getAll("queue")]);
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    go(address(path, valuesOf(bar)));
  };
  const bar = h(
    "form.filters",
    { onsubmit },
    Object.entries(choices).map(([name, values]) =>
      field(label(name), select(name, query.get(name), [["", "Any"], ...values.map((value) => [value, label(value)])])),
    ),
    field("Queue", select("queue", query.get("queue"), [["", "Any"], ...[...names].map((queue) => [queue])])),
    field("Sender's id", input("sender_id", filter.sender_id, { type: "search" })),
    field("Error contains", input("error", filter.error, { type: "search" })),
    h("button", "Filter"),
  );
  const pages = h(
    "div.row",
    before && h("a.button", { href: address(path, filter) }, "Newest"),
    found.length > PAGE && h("a.button", { href: address(path, { ...filter, before: items.at(-1)?.id }) }, "Older"),
  );
  return { filter, items, bar, pages };
}

/** @type {(of: Envelope) => Child} */
const sender = (of) => [
  h("div.clip", of.file_name ?? of.sender_id),
  h("div.clip.muted", [of.sender, of.file_name && of.sender_id].filter(Boolean).join(" · ")),
];

/**
 * A rule's error opens with what the row already says, which would push its cause out of the two lines.
 * @type {(text: string | null) => Child}
 */
const reason = (text) => text && h("div.reason", { title: text }, text.replace(/^rule \d+ \((.*?)\) .*?: /, "$1: "));

/** @param {Visit} visit */
export async function messagesPage({ query }) {
  /** @type {(given: Arguments) => Promise<Message[]>} */
  const load = (given) => list("messages", given);
  const { filter, items, bar, pages } = await listing("messages", query, { state: STATES, outcome: OUTCOMES }, load);
  const isFailed = filter.state === "failed";
  const retryAll = async () => {
    /** @type {(more: Arguments) => Promise<{count: number}>} */
    const retry = (more) => call("POST", "messages/retry", { ...filter, ...more });
    const all = count((await retry({ dry_run: true })).count, "failed message");
    await ask(
      `Retry ${all}?`,
      h("p", "Each gets all its attempts again, under today's Dequeue rules."),
      "Retry",
      async () => {
        tell(`${count((await retry({})).count, "message")} made ready again.`);
        go();
      },
    );
  };
  const rows = items.map((message) => [
    link(`messages/${message.id}`, `#${message.id}`),
    badge(message.outcome ?? message.state),
    h("div.clip", message.queue),
    sender(message),
    reason(message.error) || filteredBy(message),
    message.attempts,
    time(message.created_at),
  ]);
  const nothing = isFailed
    ? empty("Nothing has failed", [
        "Messages that a rule or a consumer gives up on wait here. Those refused on arrival are in the ",
        link("journal", "journal"),
        ".",
      ])
    : empty("No messages here", "None passes this filter. Done messages are kept for their queue's retention.");
  return [
    heading(
      "Messages",
      "All that is stored, newest first.",
      isFailed && items.length > 0 && action("Retry all", retryAll, ".primary"),
    ),
    bar,
    items.length ? table(["Message", "State", "Queue", "Sent as", "Error", ">Attempts", ">Stored"], rows) : nothing,
    pages,
  ];
}

/** @param {Visit} visit */
export async function journalPage({ query }) {
  /** @type {(given: Arguments) => Promise<Submission[]>} */
  const load = (given) => list("submissions", { ...given, journal: true });
  const { items, bar, pages } = await listing("journal", query, { outcome: ["failed", "filtered"] }, load);
  const rows = items.map((submission) => [
    link(`journal/${submission.id}`, `#${submission.id}`),
    h("div.row", badge(submission.outcome), submission.replayed_as !== null && badge("replayed", "good")),
    h("div.clip", submission.queue),
    sender(submission),
    reason(submission.error) || filteredBy(submission),
    time(submission.received_at),
  ]);
  return [
    heading("Journal", "Submissions that the Enqueue rules failed or filtered. They can be corrected and replayed."),
    bar,
    items.length
      ? table(["Submission", "Outcome", "Queue", "Sent as", "Error", ">Received"], rows)
      : empty("Nothing in the journal", "No submission that passes this filter was turned away by a rule."),
    pages,
  ];
}
