// Shows delimited text as a table, with a filter. It is for looking only: the server does the real reading.

import { decode, markedEncoding } from "./bytes.js";
import { field, growing, input } from "./controls.js";
import { fill, h, valueAt } from "./dom.js";
import { card, table } from "./parts.js";

/** The separator is the one that the first line has most of. @param {string} text */
function rowsOf(text) {
  const first = /^.*/.exec(text)?.[0] ?? "";
  const [commonest] = [",", ";", "\t"].sort((one, other) => first.split(other).length - first.split(one).length);
  const declared = /^sep=(\W)$/i.exec(first)?.[1];
  const separator = `\\${declared ?? commonest}`;
  const cell = new RegExp(`(?: *"([^"]*(?:""[^"]*)*)" *|([^${separator}\\r\\n]*))(${separator}|[\\r\\n]+|$)`, "g");
  /** @type {string[][]} */
  const rows = [[]];
  for (const [, quoted, bare, end] of text.matchAll(cell)) {
    rows.at(-1)?.push(quoted?.replaceAll('""', '"') ?? bare ?? "");
    if (end !== (declared ?? commonest)) rows.push([]);
  }
  return rows.filter((row) => row.some(Boolean)).slice(declared ? 1 : 0);
}

/** @param {Bytes} bytes */
export function tableView(bytes) {
  const [header, ...rows] = rowsOf(decode(bytes, markedEncoding(bytes)).text.replace(/^\ufeff/, ""));
  if (!header) return null;
  const titles = header.map((title, at) => ` ${title || `Column ${at + 1}`}`);
  const results = h("div");
  /** @param {string} wanted */
  const show = (wanted) => {
    const found = rows.filter((row) => row.some((cell) => cell.toLowerCase().includes(wanted)));
    fill(
      results,
      found.length ? growing(found, 100, (shown) => table(titles, shown)) : h("p.muted", "No row has that."),
    );
  };
  show("");
  const filter = input("", "", { type: "search", oninput: (event) => show(valueAt(event).trim().toLowerCase()) });
  return card("Rows, as saved", field("Find a row", filter), results);
}
