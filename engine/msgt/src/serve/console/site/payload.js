// Shows a payload of any size: in numbered lines, a page at a time, in the encoding that the user chooses.

import { dryRun } from "./api.js";
import { bytesOf, decode, download, ENCODINGS, markedEncoding } from "./bytes.js";
import { action, select, tellFailure } from "./controls.js";
import { fill, h, valueAt } from "./dom.js";
import { count, label, number } from "./format.js";
import { hexadecimal, laidOut, lines } from "./layout.js";

const PAGE = 300;

/** @param {SegmentNames} names */
const caption = ({ name, elements }) =>
  h("small.muted", h("b", name), " ", elements.map(([element, value]) => `${element}: ${value}`).join(" · "));

/**
 * @param {Payload | Bytes} content
 * @param {{name?: string, spot?: Spot, chain?: ChainLink[]}} [options] The name for a download, the place of an error,
 *   and the rules that read or wrote it, whose guides name its segments.
 */
export function payload(content, { name = "payload", spot, chain = [] } = {}) {
  const bytes = content instanceof Uint8Array ? content : bytesOf(content);
  if (!bytes.length) return h("p.muted", "The payload is empty.");
  const isBinary = markedEncoding(bytes) === "utf-8" && bytes.subarray(0, 1000).includes(0);
  let encoding = isBinary ? "hex" : markedEncoding(bytes);
  let isExact = spot?.unit === "line";
  /** @type {Map<number | string | undefined, SegmentNames>} */
  let names = new Map();
  let isEdi = false;
  const view = h("pre.lines", { tabindex: 0 });
  const tools = h("div.row.tools");
  const pages = h("div.row.tools");
  const remark = h("p.trouble.muted");

  /** @type {(rows: import("./layout.js").Rows, first: number, marked?: number) => void} */
  const showPage = (rows, first, marked) => {
    const end = Math.min(first + PAGE, rows.length);
    const shown = Array.from({ length: end - first }, (_, at) => {
      const row = rows.at(first + at);
      const named = rows.unit === "segment" && names.get(row?.number);
      return h(
        first + at === marked ? "span.marked" : "span",
        { "data-number": row?.number },
        row?.text,
        named ? caption(named) : "\n",
      );
    });
    fill(view, shown);
    view.scrollTop = 0;
    requestAnimationFrame(() => {
      const row = shown[(marked ?? -1) - first];
      if (row) view.scrollTop = row.offsetTop - view.clientHeight / 3;
    });
    fill(
      pages,
      first > 0 && action("Earlier", () => showPage(rows, first - PAGE), ".small"),
      end < rows.length && action("Later", () => showPage(rows, end), ".small"),
      rows.length > PAGE &&
        h("span.muted", `Page ${number(first / PAGE + 1)} of ${number(Math.ceil(rows.length / PAGE))}`),
    );
  };

  const show = () => {
    const decoded = encoding === "hex" ? undefined : decode(bytes, encoding);
    const neat = decoded && laidOut(decoded.text);
    isEdi = neat?.unit === "segment";
    const rows = decoded ? (!isExact && neat) || lines(decoded.text) : hexadecimal(bytes);
    /** @param {number} wanted */
    const jump = (wanted) => {
      const row = rows.find(wanted);
      if (row >= 0 && row < rows.length) showPage(rows, row - (row % PAGE), row);
      return row >= 0;
    };
    const own = spot?.unit === rows.unit ? spot : undefined;
    showPage(rows, 0);
    const hasSpot = own !== undefined && jump(own.number);
    const toggle = () => {
      isExact = !isExact;
      show();
    };
    const goTo = `Go to ${rows.unit}`;
    /** @param {Event} event */
    const onchange = (event) => jump(Number(valueAt(event)));
    fill(
      tools,
      hasSpot && action(`${label(own.unit)} ${own.number} has the error`, () => jump(own.number), ".small.danger"),
      rows.length > 30 &&
        h("input", { inputmode: "numeric", size: 12, placeholder: goTo, "aria-label": goTo, onchange }),
      neat && action("Exact text", toggle, ".small", { "aria-pressed": String(isExact) }),
    );
    fill(remark, decoded?.isExact === false && `It is not ${encoding.toUpperCase()}. Choose the encoding that it has.`);
  };

  /** @param {Event} event */
  const onchange = (event) => {
    encoding = valueAt(event);
    show();
  };
  const encodings = select("", encoding, [...ENCODINGS, ["hex", "Bytes"]], { onchange, "aria-label": "Encoding" });
  const save = action("Download", () => download(bytes, name), ".small");
  show();
  const guide = [...new Set(chain.flatMap(({ resources = {} }) => Object.keys(resources)))];
  /** @param {{segments: SegmentNames[]}} answer */
  const showNames = ({ segments }) => {
    names = new Map(segments.map((it) => [it.segment, it]));
    if (names.size) show();
  };
  if (isEdi && guide.length) dryRun("guides/names", { guide }, bytes).then(showNames, tellFailure);
  const bar = h("div.row.tools", tools, h("span.muted.end", count(bytes.length, "byte")), encodings, save);
  return h("div.payload", bar, remark, view, pages);
}
