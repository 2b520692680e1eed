// Edits, pastes or uploads a payload. No byte changes that the user did not change.

import { decode, download, ENCODINGS, encode, isSame, markedEncoding } from "./bytes.js";
import { action, field, select, tellFailure, textarea } from "./controls.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";

/** A longer text would stall the page. */
const MOST_EDITED = 1_000_000;

/** @type {Record<string, string>} */
const ENDINGS = { LF: "\n", "CR LF": "\r\n", CR: "\r" };

/**
 * The name of a text's line ending: `Mixed` if it has several, and none if it has one line.
 * @param {string} text
 */
function endingOf(text) {
  const found = new Set(text.match(/\r\n?|\n/g));
  return found.size > 1 ? "Mixed" : Object.keys(ENDINGS).find((name) => found.has(ENDINGS[name] ?? ""));
}

/**
 * It fires `input` whenever its bytes change.
 * @param {string} title
 * @param {Bytes} initial
 * @param {{name?: string, spot?: Spot, rows?: number, onupload?: (name: string) => void}} [options] The name for a
 *   download, and the place of an error.
 */
export function editor(title, initial, { name = "payload", spot, rows = 14, onupload } = {}) {
  /** The bytes as they were given, until the user types. @type {Bytes | undefined} */
  let untouched = initial;
  const area = textarea("payload", "", rows);
  const remark = h("p.trouble.muted");
  const position = h("span.muted");
  const encoding = select("", "utf-8", ENCODINGS, { "aria-label": "Encoding" });
  const ending = select("", "LF", [["LF"], ["CR LF"], ["CR"], ["Mixed"]], { "aria-label": "Line endings" });
  ending.lastElementChild?.toggleAttribute("disabled");
  const bytes = () => untouched ?? encode(area.value.replaceAll("\n", ENDINGS[ending.value] ?? "\n"), encoding.value);

  /** @param {Bytes} given */
  const show = (given) => {
    const isLarge = given.length > MOST_EDITED;
    const { text, isExact } = decode(isLarge ? given.subarray(0, 10_000) : given, encoding.value);
    const isText = isExact && !text.includes("\0");
    ending.value = endingOf(text) ?? "LF";
    const obstacle =
      (isLarge && "It is too large to edit here, and this is only its start. Download it, and upload it again.") ||
      (!isText && "It is not text in this encoding. Choose its own, or download it and upload it again.") ||
      (ending.value === "Mixed" && "Its line endings differ, and are kept as they are. To edit it, choose one kind.");
    area.value = text;
    area.readOnly = Boolean(obstacle);
    ending.disabled = isLarge || !isText;
    fill(remark, obstacle && `${count(given.length, "byte")}. ${obstacle}`);
  };
  /** @param {Bytes} given */
  const load = (given) => {
    untouched = given;
    encoding.value = markedEncoding(given);
    show(given);
    element.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const touch = () => {
    untouched = undefined;
    area.readOnly = false;
    fill(remark);
  };
  area.addEventListener("input", touch);
  ending.addEventListener("input", touch);
  encoding.addEventListener("input", () => untouched && show(untouched));
  // A text area makes every line ending a line feed, so the pasted text is looked at first.
  area.addEventListener("paste", (event) => {
    const pasted = event.clipboardData?.getData("text/plain") ?? "";
    const kept = area.value.slice(0, area.selectionStart) + area.value.slice(area.selectionEnd);
    const own = endingOf(pasted);
    if (!kept && (own === "Mixed" || area.readOnly)) {
      event.preventDefault();
      load(encode(pasted, "utf-8"));
    } else if (own && own !== "Mixed" && !area.readOnly && !kept.includes("\n")) ending.value = own;
  });
  area.addEventListener("selectionchange", () =>
    fill(position, `Line ${area.value.slice(0, area.selectionStart).split("\n").length}`),
  );

  /** @param {number} line */
  const jump = (line) => {
    const all = area.value.split("\n");
    const start = all.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
    area.blur();
    area.setSelectionRange(start, start);
    area.focus();
    area.setSelectionRange(start, start + (all[line - 1]?.length ?? 0));
  };
  const picker = /** @type {HTMLInputElement} */ (h("input", { type: "file", hidden: true }));
  const upload = async () => {
    const file = picker.files?.[0];
    if (!file) return;
    load(new Uint8Array(await file.arrayBuffer()));
    onupload?.(file.name);
    picker.value = "";
  };
  picker.addEventListener("change", () => upload().catch(tellFailure));
  const tools = h(
    "div.row.tools",
    action("Upload…", () => picker.click(), ".small"),
    action("Download", () => download(bytes(), name), ".small"),
    encoding,
    ending,
    spot?.unit === "line" && action(`Go to line ${spot.number}`, () => jump(spot.number), ".small.danger"),
    position,
  );
  const element = h("div.payload", field(title, area), tools, remark, picker);
  load(initial);
  const isChanged = () => {
    try {
      return !isSame(bytes(), initial);
    } catch {
      return true;
    }
  };
  return { element, bytes, load, isChanged, encoding: () => encoding.value };
}
