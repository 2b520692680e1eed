// Shows what a change would do to the submissions that are kept, before it is saved.

import { action, field, growing, select } from "./controls.js";
import { diff } from "./diff.js";
import { fill, h, valueAt } from "./dom.js";
import { count, number } from "./format.js";
import { badge, card, entry, failure, link, notice, table, toneOf } from "./parts.js";

/** @type {[Effect, string, string][]} */
const EFFECTS = [
  ["newly_failed", "would fail", "Fail"],
  ["newly_filtered", "would vanish", "Vanish"],
  ["changed", "would change", "Change"],
  ["mended", "would be mended", "Mended"],
];
const SAMPLES = [100, 1000].map((size) => [String(size), `The newest ${number(size)}`]);

/** @typedef {(selection: Arguments) => Promise<Preview>} Run */

/** @param {Preview} preview */
function totals(preview) {
  const { examined, stopped, first_stop } = preview;
  if (!examined) return notice("warn", "No submission is kept, so there is nothing to try this on.");
  const parts = EFFECTS.filter(([it]) => preview[it]).map(([it, words]) => `${number(preview[it])} ${words}`);
  const tone = preview.newly_failed ? "bad" : preview.newly_filtered ? "warn" : "accent";
  const untried = `${number(stopped)} of them stop either way, so later rules were not tried. The first: `;
  return [
    notice(tone, `Of ${count(examined, "kept submission")}, ${parts.join(", ") || "none would change"}.`),
    first_stop && h("p.muted", untried, first_stop.error),
  ];
}

/** @param {Preview["partners"]} partners */
const byPartner = (partners) =>
  table(
    ["Partner", ...EFFECTS.map(([, , title]) => `>${title}`), ">Same"],
    partners.map((it) => [
      it.partner ?? h("span.muted", "None"),
      ...EFFECTS.map(([effect]) => (it[effect] ? badge(number(it[effect]), toneOf(effect)) : h("span.muted", "0"))),
      number(it.unchanged ?? 0),
    ]),
  );

/** A new failure comes among the changes, where it would be drawn in green as an addition. @param {Change[]} changes */
function outcome(changes) {
  /** @param {Change} change */
  const isFailure = ({ place, after }) => !place && /^(failed|held|retried) on (En|De)queue/.test(after ?? "");
  const failures = changes.filter(isFailure).map(({ after }) => h("p.log", badge("error"), " ", after));
  return h("div.stack", failures, diff(changes.filter((change) => !isFailure(change))));
}

/** @type {(preview: Preview, run: Run) => Child} */
function results(preview, run) {
  const known = new Map(preview.differences.map((it) => [it.submission.id, it.changes]));
  /** The server sends the differences of only the first few. @param {Affected} affected */
  const item = ({ submission: { id, sender_id, file_name }, effect, partners }) => {
    const changes = known.get(id);
    const fetched = async () => fill(body, outcome((await run({ id })).differences[0]?.changes ?? []));
    const body = h("div", changes ? outcome(changes) : action("Show the difference", fetched, ".small"));
    const name = h("span.muted", [file_name ?? sender_id, ...partners].filter(Boolean).join(" · "));
    const words = EFFECTS.find(([it]) => it === effect)?.[1] ?? effect;
    return entry(toneOf(effect), [link(`journal/${id}`, `Submission ${id}`), badge(words, toneOf(effect)), name], body);
  };
  const worstFirst = EFFECTS.flatMap(([effect]) => preview.affected.filter((it) => it.effect === effect));
  const listed = h("div");
  /** @param {string} partner */
  const show = (partner) => {
    const own = worstFirst.filter(({ partners }) => !partner || partners.includes(partner));
    const draw = (/** @type {Affected[]} */ shown) => h("ol.timeline", shown.map(item));
    fill(listed, growing(own, 10, draw));
  };
  show("");
  const names = [...new Set(worstFirst.flatMap(({ partners }) => partners))].sort().map((name) => [name]);
  const choice = select("", "", [["", "All"], ...names], { onchange: (event) => show(valueAt(event)) });
  const partners = preview.partners.toSorted((one, other) => touched(other) - touched(one));
  return [
    totals(preview),
    worstFirst.length > 0 && [growing(partners, 20, byPartner), names.length > 1 && field("Partner", choice), listed],
  ];
}

/** @type {(partner: Preview["partners"][number]) => number} */
const touched = (partner) => EFFECTS.reduce((sum, [effect]) => sum + (partner[effect] ?? 0), 0);

/**
 * A card, and the button that fills it. Any `input` in `draft` empties it, so that it never speaks of an older draft.
 * @param {HTMLElement} draft
 * @param {Run} run
 */
export function previewer(draft, run) {
  const advice = "Preview runs kept submissions through both stages, with and without this change. It stores nothing.";
  const body = h("div.stack", { "aria-live": "polite" }, h("p.muted", advice));
  const sample = select("", "100", SAMPLES, { "aria-label": "How many submissions to try" });
  const element = card("Preview", h("div.row.tools", sample), body);
  let turn = 0;
  draft.addEventListener("input", () => {
    if (turn++ && body.querySelector(".notice")) fill(body, h("p.muted", "The draft has changed. Preview it again."));
  });
  const show = async () => {
    const own = ++turn;
    const content = await run({ limit: sample.value }).then((preview) => results(preview, run), failure);
    if (own !== turn) return;
    fill(body, content);
    element.scrollIntoView({ block: "nearest" });
  };
  sample.addEventListener("change", show);
  return { element, button: action("Preview", show) };
}
