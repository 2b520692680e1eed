// Cuts a payload into the numbered rows in which it is shown.

import { indented } from "./format.js";

/** A longer line goes on in further rows, so that no page of rows is large. */
const LONGEST_ROW = 1000;
/** Longer JSON is not indented. */
const MOST_INDENTED = 5_000_000;

/** @typedef {{number?: number | string, text: string}} Row */
/** @typedef {{unit: string, length: number, at: (row: number) => Row | undefined, find: (number: number) => number}} Rows */

/** @type {(unit: string, parts: string[]) => Rows} */
function numbered(unit, parts) {
  /** @type {Row[]} */
  const rows = [];
  let count = 0;
  for (const part of parts) {
    // Errors do not count UNA among the segments.
    const number = unit === "segment" && part.startsWith("UNA") ? undefined : ++count;
    let from = 0;
    do {
      // A character of two code units stays whole.
      const to = from + LONGEST_ROW + Number((part.codePointAt(from + LONGEST_ROW - 1) ?? 0) > 0xffff);
      rows.push({ number: from ? undefined : number, text: part.slice(from, to) });
      from = to;
    } while (from < part.length);
  }
  return { unit, length: rows.length, at: (row) => rows[row], find: (n) => rows.findIndex((row) => row.number === n) };
}

/** @type {(text: string) => Rows} */
export const lines = (text) => numbered("line", text.replace(/(\r\n?|\n)$/, "").split(/\r\n?|\n/));

/** @type {(bytes: Bytes) => Rows} */
export function hexadecimal(bytes) {
  /** @param {number} row */
  const at = (row) => {
    const own = [...bytes.subarray(row * 16, row * 16 + 16)];
    const digits = own.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const letters = String.fromCharCode(...own).replace(/[^ -~]/g, ".");
    return { number: row * 16, text: `${digits.padEnd(48)} ${letters}` };
  };
  return { unit: "byte", length: Math.ceil(bytes.length / 16), at, find: (byte) => Math.floor(byte / 16) };
}

/**
 * The segments of an X12 or EDIFACT interchange, each with its terminator, by the delimiters that it declares.
 * @param {string} whole
 */
function segments(whole) {
  const text = whole.trimStart();
  let terminator = "'";
  let release = "?";
  if (/^ISA\W/.test(text)) {
    terminator = text.slice(0, 300).split(text.charAt(3))[16]?.charAt(1) ?? "";
    release = "";
  } else if (text.startsWith("UNA")) {
    terminator = text.charAt(8);
    release = text.charAt(6).trim();
  } else if (!text.startsWith("UNB+")) return undefined;
  if (!terminator) return undefined;
  const found = [];
  let from = 0;
  for (let at = text.startsWith("UNA") ? 8 : 0; at < text.length; at++) {
    if (text[at] === release) at += 1;
    else if (text[at] === terminator) {
      found.push(text.slice(from, at + 1));
      from = at + 1;
    }
  }
  return [...found, text.slice(from)].map((segment) => segment.replace(/[\r\n]/g, "").trimStart()).filter(Boolean);
}

/**
 * EDI with a segment a line, or JSON indented. Other text has no such form.
 * @param {string} text
 */
export function laidOut(text) {
  const edi = segments(text);
  if (edi) return numbered("segment", edi);
  const json = text.length > MOST_INDENTED ? text : indented(text);
  return json === text ? undefined : { ...lines(json), unit: "indented line" };
}

/**
 * The line or segment that an error names.
 * @param {string | null | undefined} error
 * @returns {Spot | undefined}
 */
export function spotOf(error) {
  const found = [...(error ?? "").matchAll(/\b(line|segment) (\d+)/g)];
  const [, unit, number] = found.find((match) => match[1] === "segment") ?? found[0] ?? [];
  return unit ? { unit, number: Number(number) } : undefined;
}
