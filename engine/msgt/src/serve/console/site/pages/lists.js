// The lists of messages and of the journal.

import { change, list } from "../api.js";
import { action, field, input, select } from "../controls.js";
import { h, valuesOf } from "../dom.js";
import { count, label, number } from "../format.js";
import { watched } from "../freshness.js";
import { badge, cause, empty, filteredBy, heading, link, linkTo, rejectionOf, sentAs, table, time } from "../parts.js";
import { askToRetry, MOST_IDS } from "../remedies.js";
import { address, go } from "../router.js";

const PAGE = 50;
/** One confirmation retries at most this many. */
const MOST_RETRIED = 20_000;
/** @type {State[]} */
const STATES = ["failed", "held", "waiting", "ready", "leased", "done"];
const OUTCOMES = ["delivered", "filtered", "routed", "skipped", "cancelled"];
const TEXTS = { sender: "Sender", sender_id: "Sender's id", error: "Error contains" };

/**
 * Whether many messages are in the filter's queue and state. Without `before`, the server finds all of those by an index
 * and sorts them. With it, the server reads backwards until the page is full, which is then much quicker.
 * @type {(queues: Queue[], filter: Record<string, string | null>) => boolean}
 */
function isCommon(queues, { queue, state }) {
  const counts = queues.flatMap((it) =>
    STATES.map((own) => ({ count: it[own], passes: (!queue || queue === it.queue) && (!state || state === own) })),
  );
  const sum = (/** @type {typeof counts} */ some) => some.reduce((total, it) => total + it.count, 0);
  return sum(counts.filter(({ passes }) => passes)) * 10 > sum(counts);
}

/**
 * What both lists have: a filter that lives in the address, and pages from the newest.
 * @template {{id: number}} T
 * @param {Visit} visit
 * @param {Record<string, string[]>} choices
 * @param {(given: Arguments) => Promise<T[]>} load
 */
async function listing({ path, query }, choices, load) {
  const names = [...Object.keys(choices), "queue", ...Object.keys(TEXTS), "submission", "batch", "ids"];
  const chosen = Object.fromEntries(names.flatMap((name) => (query.get(name) ? [[name, query.get(name)]] : [])));
  const { ids, ...others } = chosen;
  /** @type {Arguments} */
  const filter = { ...others, id: ids?.split(",") };
  const before = query.get("before");
  /** @type {Queue[]} */
  const queues = await list("queues");
  const start = before ?? (path === "messages" && isCommon(queues, chosen) ? Number.MAX_SAFE_INTEGER : null);
  const found = await watched(() => load({ ...filter, before: start, newest_first: true, limit: PAGE + 1 }));
  const items = found.slice(0, PAGE);
  const known = new Set([...queues.map(({ queue }) => queue), ...query.getAll("queue")]);
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    go(address(path, { ...chosen, ...valuesOf(bar) }));
  };
  const isFiltered = Object.keys(chosen).length > 0;
  const bar = h(
    "form.filters",
    { onsubmit },
    Object.entries(choices).map(([name, values]) =>
      field(label(name), select(name, query.get(name), [["", "Any"], ...values.map((value) => [value, label(value)])])),
    ),
    field("Queue", select("queue", query.get("queue"), [["", "Any"], ...[...known].map((queue) => [queue])])),
    Object.entries(TEXTS).map(([name, title]) => field(title, input(name, query.get(name), { type: "search" }))),
    h("button", "Filter"),
    isFiltered && linkTo(".button", path, {}, "Clear"),
  );
  const words = Object.entries(chosen).map(([name, value]) =>
    name === "ids" ? count(value?.split(",").length ?? 0, "chosen id") : `${name.replace("_", " ")} “${value}”`,
  );
  const description = `The filter is: ${words.join(", ")}.`;
  const pages = h(
    "div.row",
    before && linkTo(".button", path, chosen, "Newest"),
    found.length > PAGE && linkTo(".button", path, { ...chosen, before: items.at(-1)?.id }, "Older"),
  );
  const nothing =
    (isFiltered || before) && empty("Nothing passes this filter", before ? "None is older." : description);
  return {
    filter,
    description,
    items,
    bar: [bar, (ids || chosen.submission || chosen.batch) && h("p.muted", description)],
    pages,
    nothing,
  };
}

/**
 * Collects the ids first, so that what fails while the question is open is not retried with them.
 * @type {(visit: Visit, filter: Arguments, description: string) => Promise<unknown>}
 */
async function retryAll(visit, filter, description) {
  /** @type {number[]} */
  const ids = [];
  for (let isFull = true; isFull && ids.length < MOST_RETRIED; ) {
    /** @type {Message[]} */
    const page = await list("messages", { ...filter, after: ids.at(-1), limit: MOST_IDS });
    ids.push(...page.map(({ id }) => id));
    isFull = page.length === MOST_IDS;
  }
  if (!ids.length) return visit.finish();
  /** @type {{count: number} | false} */
  const all = ids.length === MOST_RETRIED && (await change("POST", "messages/retry", { ...filter, dry_run: true }));
  const rest = all && ` These are the oldest of ${number(all.count)}: retry again for the rest.`;
  return askToRetry(ids, [description, rest], () => visit.finish());
}

/** @param {Visit} visit */
export async function messagesPage(visit) {
  /** @type {(given: Arguments) => Promise<Message[]>} */
  const load = (given) => list("messages", given);
  const choices = { state: STATES, outcome: OUTCOMES };
  const { filter, description, items, bar, pages, nothing } = await listing(visit, choices, load);
  const rows = items.map((message) => [
    link(`messages/${message.id}`, `#${message.id}`),
    h("div.row", badge(message.outcome ?? message.state), message.port === "error" && badge("error port", "bad")),
    h("div.clip", message.queue),
    sentAs(message),
    cause(message.error ?? rejectionOf(message)) || filteredBy(message),
    message.attempts,
    time(message.created_at),
  ]);
  const mayRetry = filter.state === "failed" && items.length > 0;
  const retry = mayRetry && action("Retry all…", () => retryAll(visit, filter, description), ".primary");
  return [
    heading(
      "Messages",
      ["Newest first. What was refused on arrival is in the ", link("journal", "journal"), "."],
      retry,
    ),
    bar,
    items.length
      ? table(["Message", "State", "Queue", "Sent as", "Error", ">Attempts", ">Stored"], rows)
      : nothing || empty("No messages are kept", "Done messages are kept for their queue's retention."),
    pages,
  ];
}

/** @param {Visit} visit */
export async function journalPage(visit) {
  /** @type {(given: Arguments) => Promise<Submission[]>} */
  const load = (given) => list("submissions", { ...given, journal: true });
  const { items, bar, pages, nothing } = await listing(visit, { outcome: ["failed", "filtered"] }, load);
  const rows = items.map((submission) => [
    link(`journal/${submission.id}`, `#${submission.id}`),
    h("div.row", badge(submission.outcome), submission.replayed_as !== null && badge("replayed")),
    h("div.clip", submission.queue),
    sentAs(submission),
    cause(submission.error) || filteredBy(submission),
    time(submission.received_at),
  ]);
  return [
    heading("Journal", "Submissions that the Enqueue rules failed or filtered. They can be corrected and replayed."),
    bar,
    items.length
      ? table(["Submission", "Outcome", "Queue", "Sent as", "Error", ">Received"], rows)
      : nothing || empty("Nothing in the journal", "No submission that is kept was turned away by a rule."),
    pages,
  ];
}
