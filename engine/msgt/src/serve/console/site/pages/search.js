// Finds messages and journalled submissions by anything, and draws the trace of a reference.

import { get } from "../api.js";
import { action, field, growing, input } from "../controls.js";
import { fill, h, valuesOf } from "../dom.js";
import { label } from "../format.js";
import { watched } from "../freshness.js";
import {
  badge,
  card,
  cause,
  empty,
  entry,
  heading,
  link,
  notice,
  sentAs,
  table,
  time,
  toneOf,
  traceLinks,
} from "../parts.js";
import { address, go } from "../router.js";

const PAGE = 50;

/** @type {(path: string) => (event: Event) => void} */
const goWithValues = (path) => (event) => {
  event.preventDefault();
  go(address(path, valuesOf(/** @type {HTMLElement} */ (event.currentTarget))));
};

/** The box that every page has. */
export function searchBox() {
  const more = { type: "search", required: true, placeholder: "Search", "aria-label": "Search" };
  return h("form.search", { role: "search", onsubmit: goWithValues("search") }, input("text", "", more));
}

/** @type {(search: Search) => boolean} */
const isEmpty = ({ messages, journal }) => messages.length + journal.length === 0;

/**
 * The server forgives case and the amount of space. A number that was typed in groups, or with `#`, is tried bare too.
 * @type {(text: string, filter: Arguments) => Promise<Search & {text: string}>}
 */
async function firstPage(text, filter) {
  const spellings = [...new Set([text.replace(/^#(?=\d+$)/, ""), text.replace(/\s/g, "")])];
  /** @type {(spelling: string) => Promise<Search & {text: string}>} */
  const find = async (spelling) => ({ ...(await get("search", { ...filter, text: spelling })), text: spelling });
  const typed = await find(spellings[0] ?? text);
  const bare = isEmpty(typed) && spellings[1] ? await find(spellings[1]) : typed;
  return isEmpty(bare) ? typed : bare;
}

/** @param {Search[]} pages */
function rowsOf(pages) {
  /** @type {(path: string, word: string, at: string, of: Message | Submission) => [string, {id: number, cells: Child[]}]} */
  const row = (path, word, at, of) => {
    const details = [cause(of.error), h("div.row", traceLinks(of).slice(0, 4))];
    const cells = [
      link(`${path}/${of.id}`, `#${of.id}`),
      badge(word),
      h("div.clip", of.queue),
      sentAs(of),
      details,
      time(at),
    ];
    return [`${path} ${of.id}`, { id: of.id, cells }];
  };
  const all = pages.flatMap(({ messages, journal }) => [
    ...messages.map((it) => row("messages", it.outcome ?? it.state, it.created_at, it)),
    ...journal.map((it) => row("journal", it.outcome === "failed" ? "refused" : it.outcome, it.received_at, it)),
  ]);
  return [...new Map(all).values()].sort((one, other) => other.id - one.id).map(({ cells }) => cells);
}

/** @param {Visit} visit */
export async function searchPage({ query, memory }) {
  const text = query.get("text")?.trim() ?? "";
  /** @type {(name: string) => string | null} */
  const instant = (name) => new Date(query.get(name) ?? "").toJSON();
  const filter = { sender: query.get("sender")?.trim(), since: instant("since"), until: instant("until"), limit: PAGE };
  const bar = h(
    "form.filters",
    { onsubmit: goWithValues("search") },
    field("Id, reference, file name or text", input("text", query.get("text"), { type: "search", required: true })),
    field("Sender", input("sender", query.get("sender"))),
    field("From", input("since", query.get("since"), { type: "datetime-local" })),
    field("Until", input("until", query.get("until"), { type: "datetime-local" })),
    h("button.primary", "Find"),
  );
  const head = heading("Search", "In messages and the journal, newest first.");
  if (!text) return [head, bar];

  const pages = memory.found ?? [await firstPage(text, filter)];
  memory.found = pages;
  const results = h("div.page");
  const show = () => {
    const rows = rowsOf(pages);
    const { before, reached } = pages.at(-1) ?? {};
    const goOn = async () => {
      pages.push(await get("search", { ...filter, text: pages[0]?.text, before }));
      show();
    };
    const rest = reached && `The payloads stored up to ${new Date(reached).toLocaleString()} have not been read yet.`;
    fill(
      results,
      rows.length
        ? table(["Id", "State", "Queue", "Sent as", "Error and traces", ">Stored"], rows)
        : empty(before ? "Nothing was found so far" : "Nothing was found", "Only what is kept can be found."),
      before && h("div.row", action("Search further", goOn), h("span.muted", rest)),
    );
  };
  show();
  return [head, bar, results];
}

/** @param {TraceEntry} step */
const traceEntry = ({ at, event, queue, message, submission, text }) =>
  entry(
    toneOf(event),
    [
      h("b", label(event)),
      message === null
        ? link(`journal/${submission}`, `Submission ${submission}`)
        : link(`messages/${message}`, `Message ${message}`),
      h("span.text", queue),
      h("span.muted.end", new Date(at).toLocaleString()),
    ],
    text && h("p.text.muted", text),
  );

/** @param {Visit} visit */
export async function tracePage({ query, memory }) {
  const reference = query.get("reference");
  /** @type {() => Promise<{entries: TraceEntry[], complete: boolean}>} */
  const load = () => get("trace", { reference });
  // The entry for an unfinished message has the time of the call, which is no change.
  const { entries, complete } = await watched(load, async () => (await load()).entries.map(({ event }) => event));
  const timeline = growing(entries, 200, (shown) => h("ol.timeline", shown.map(traceEntry)), memory);
  return [
    heading(`Trace of ${reference}`, "All that has this reference, and what belongs with it, oldest first."),
    !complete && notice("warn", "More than 1,000 messages have it. Only the newest are followed."),
    entries.length
      ? card("Timeline", timeline)
      : empty("Nothing has this reference", "Only what is kept can be traced."),
  ];
}
