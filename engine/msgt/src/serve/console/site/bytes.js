// Between bytes and text, exactly or not at all.

import { h } from "./dom.js";

export const ENCODINGS = [
  ["utf-8", "UTF-8"],
  ["utf-16le", "UTF-16LE"],
  ["utf-16be", "UTF-16BE"],
  ["windows-1252", "Windows-1252"],
  ["iso-8859-15", "ISO 8859-15"],
  ["windows-1250", "Windows-1250"],
  ["iso-8859-2", "ISO 8859-2"],
  ["windows-1251", "Windows-1251"],
  ["shift_jis", "Shift JIS"],
  ["gb18030", "GB 18030"],
  ["big5", "Big5"],
  ["euc-kr", "EUC-KR"],
];

/** @param {Payload} of */
export function bytesOf({ payload, payload_base64 }) {
  if (payload_base64 === undefined) return new TextEncoder().encode(payload ?? "");
  const binary = atob(payload_base64);
  return new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
}

/** @type {(of: Received) => Payload} */
export const originalOf = (of) => ({ payload: of.original, payload_base64: of.original_base64 });

/** The encoding that a byte order mark names, else UTF-8. @type {(bytes: Bytes) => string} */
export const markedEncoding = ([first, second]) =>
  first === 0xff && second === 0xfe ? "utf-16le" : first === 0xfe && second === 0xff ? "utf-16be" : "utf-8";

/**
 * Keeps a byte order mark. Where the bytes are not in that encoding, the text has replacement characters.
 * @param {Bytes} bytes
 * @param {string} encoding
 */
export function decode(bytes, encoding) {
  try {
    return { text: new TextDecoder(encoding, { ignoreBOM: true, fatal: true }).decode(bytes), isExact: true };
  } catch {
    return { text: new TextDecoder(encoding, { ignoreBOM: true }).decode(bytes), isExact: false };
  }
}

/**
 * Browsers write only UTF-8. Of a legacy encoding, this writes the characters that take one byte.
 * @type {(text: string, encoding: string) => Bytes}
 */
export function encode(text, encoding) {
  if (encoding === "utf-8") return new TextEncoder().encode(text);
  if (encoding.startsWith("utf-16")) {
    const units = new DataView(new ArrayBuffer(text.length * 2));
    for (let at = 0; at < text.length; at++) units.setUint16(at * 2, text.charCodeAt(at), encoding === "utf-16le");
    return new Uint8Array(units.buffer);
  }
  const decoder = new TextDecoder(encoding);
  const table = new Map(Array.from({ length: 256 }, (_, byte) => [decoder.decode(Uint8Array.of(byte)), byte]));
  table.delete("\ufffd");
  return Uint8Array.from([...text], (character) => {
    const byte = table.get(character);
    if (byte === undefined) throw new Error(`\`${character}\` cannot be written in ${encoding} here.`);
    return byte;
  });
}

/** @type {(one: Bytes, other: Bytes) => boolean} */
export const isSame = (one, other) => one.length === other.length && one.every((byte, at) => byte === other[at]);

/** @type {(bytes: Bytes, name: string) => void} */
export function download(bytes, name) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60e3);
}
