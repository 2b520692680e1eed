// Runs a message through the rules without storing it.

import { dryRun, list } from "../api.js";
import { explained } from "../chain.js";
import { action, field, form, input, select, suggestions } from "../controls.js";
import { fill, h, valuesOf } from "../dom.js";
import { editor } from "../editor.js";
import { KEYS, label } from "../format.js";
import { card, empty, failure, fold, heading, link, linkTo, notice } from "../parts.js";
import { session } from "../session.js";

const ABOUT = "A dry run of both stages under today's rules. Nothing is stored.";
const ALL_MISSES = 1_000_000;

/**
 * What was last typed and shown for each value chain, so that it survives a visit to a rule.
 * @type {Map<string, {fields: Record<string, string>, payload: ReturnType<typeof editor>, result: HTMLElement}>}
 */
const drafts = new Map();

export const hasPlaygroundDraft = () => [...drafts.values()].some(({ payload }) => payload.isChanged());

addEventListener("beforeunload", (event) => {
  if (!session.hasEnded && hasPlaygroundDraft()) event.preventDefault();
});

/**
 * Fills an element with an explanation.
 * @type {(result: HTMLElement, explain: (misses?: number) => Promise<Explanation>, misses?: number) => Promise<void>}
 */
async function show(result, explain, misses) {
  const allMisses = () => action("Show them all", () => show(result, explain, ALL_MISSES), ".small");
  fill(result, explained(await explain(misses), allMisses));
}

/** @type {(noun: string, id: number) => Promise<Child>} */
async function storedPage(noun, id) {
  const result = h("div.page");
  await show(result, (misses) => dryRun(`${noun}s/${id}/explain`, { misses }));
  /** @type {Message[]} */
  const [message] = noun === "message" ? await list("messages", { id }) : [];
  const caveat = message
    ? [
        "These are two separate runs. Enqueue shows the original under today's rules. Dequeue and the outcome start from the payload as it was stored then, as a retry would. ",
        linkTo("", "playground", { submission: message.submission }, "See what a replay would give."),
      ]
    : "This is the original under today's rules, as a replay would run it. It is not what happened then.";
  const subject = link(`${message ? "messages" : "journal"}/${id}`, `${noun} ${id}`);
  return [heading(["Explanation of ", subject], ABOUT), notice("accent", caveat), result];
}

function newDraft() {
  const advice = "You will see each rule that runs and what it changes, and why each other rule does not match.";
  const result = h("div.page", { "aria-live": "polite" }, empty("Paste or upload a message", advice));
  /** @type {Record<string, string>} */
  const fields = {};
  return { fields, payload: editor("Payload", new Uint8Array(), { rows: 10 }), result };
}

/** @param {Visit} visit */
export async function playgroundPage({ query }) {
  const noun = ["message", "submission"].find((name) => query.has(name));
  if (noun) return storedPage(noun, Number(query.get(noun)));
  /** @type {[Queue[], Rule[]]} */
  const [queues, rules] = await Promise.all([list("queues"), list("rules")]);
  const draft = drafts.get(session.valueChain) ?? newDraft();
  drafts.set(session.valueChain, draft);
  const { fields, payload, result } = draft;
  const run = async () => {
    const { payload: _, ...envelope } = valuesOf(controls);
    fill(result);
    const bytes = payload.bytes();
    await show(result, (misses) => dryRun("explain", { ...envelope, misses }, bytes)).catch((error) =>
      fill(result, failure(error)),
    );
    result.firstElementChild?.scrollIntoView({ block: "nearest" });
  };
  /** @type {(name: string, title?: string) => Child} */
  const key = (name, title = label(name)) => [
    field(title, input(name, fields[name], { list: `known-${name}` })),
    suggestions(
      `known-${name}`,
      rules.flatMap((rule) => rule[name]?.toString() ?? []),
    ),
  ];
  const names = queues.map(({ queue }) => queue);
  const directions = [
    ["", "Inbound"],
    ["true", "Outbound"],
  ];
  const controls = form(
    run,
    [
      field("Queue", input("queue", fields.queue ?? names[0] ?? "inbox/Orders", { list: "queues", required: true })),
      suggestions("queues", names),
      h("div.pair", key("inbound_interface"), key("inbound_interface_version", "Version")),
      fold(
        "More of the envelope",
        field("Direction", select("outbound", fields.outbound ?? "", directions)),
        ["sender", "id", "type_name", "file_name"].map((name) => field(label(name), input(name, fields[name]))),
        KEYS.slice(2).map((name) => key(name)),
      ),
      payload.element,
    ],
    h("button.primary", "Run"),
    h("small.muted", "or Ctrl+Enter"),
  );
  controls.addEventListener("input", () => {
    draft.fields = valuesOf(controls);
    if (!result.querySelector(".outdated, .empty"))
      result.prepend(h("p.notice.warn.outdated", "The message has changed since this run."));
  });
  return [heading("Playground", ABOUT), h("div.columns.narrow-first", card("Message", controls), result)];
}
