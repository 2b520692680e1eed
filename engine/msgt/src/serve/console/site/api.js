// Calls the server. Any 401 ends the session, and what a page reads is dropped when the page is left.

import { endSession, session, storedToken } from "./session.js";

class Refusal extends Error {
  /**
   * @param {number} status It is 0 if there was no answer.
   * @param {Problem} problem
   */
  constructor(status, problem) {
    super(problem.detail);
    this.status = status;
    this.problem = problem;
  }
}

/** @type {(error: unknown, code: string) => boolean} */
export const isRefusal = (error, code) => error instanceof Refusal && error.problem.code === code;

/** Whether a read failed only because its page was left. @type {(error: unknown) => boolean} */
export const isDropped = (error) => error instanceof DOMException && error.name === "AbortError";

let pageSignal = new AbortController().signal;

/** @param {AbortSignal} signal */
export function dropReadsOn(signal) {
  pageSignal = signal;
}

/**
 * A query, without the arguments that have no value. A list repeats its name.
 * @param {Arguments} given
 */
export function queryOf(given) {
  const pairs = Object.entries(given).flatMap(([name, values]) => [values].flat().map((value) => ({ name, value })));
  const present = pairs.filter(({ value }) => value != null && value !== "" && value !== false);
  return new URLSearchParams(present.map(({ name, value }) => [name, String(value)])).toString();
}

/**
 * A member's integer that JavaScript would round, such as a large Precedence, comes as a string.
 * @param {ArrayBuffer} body
 */
const parse = (body) =>
  JSON.parse(new TextDecoder().decode(body).replace(/([{,]"\w+":)(-?\d{16,})(?=[,}])/g, '$1"$2"'));

/**
 * @param {string} path
 * @param {Arguments} given
 * @param {RequestInit} init Without a signal, the request changes something.
 */
async function request(path, given, init) {
  const token = storedToken();
  const headers = new Headers(token ? { authorization: `Bearer ${token}` } : {});
  const unanswered = () => {
    init.signal?.throwIfAborted();
    const detail = init.signal
      ? "The server cannot be reached."
      : "The server did not answer, so this may or may not have been done. Look before you try again.";
    throw new Refusal(0, { code: "unanswered", detail });
  };
  const url = `v1/${path}?${queryOf({ value_chain: session.valueChain, ...given })}`;
  const response = await fetch(url, { ...init, headers }).catch(unanswered);
  const body = await response.arrayBuffer().catch(unanswered);
  if (response.ok) return body;
  const isProblem = response.headers.get("content-type") === "application/problem+json";
  const problem = isProblem ? parse(body) : { code: "", detail: `The answer was HTTP ${response.status}.` };
  // Before there is a session, the sign-in page deals with it.
  if (response.status === 401 && session.valueChain) endSession(problem.detail);
  throw new Refusal(response.status, problem);
}

/**
 * Changes something. It goes on when the page is left.
 * @type {<T>(method: string, path: string, given?: Arguments, body?: BodyInit) => Promise<T>}
 */
export const change = async (method, path, given = {}, body = undefined) =>
  parse(await request(path, given, { method, body }));

/** @type {<T>(path: string, given?: Arguments, body?: BodyInit) => Promise<T>} */
export const dryRun = async (path, given = {}, body = undefined) =>
  parse(await request(path, given, { method: "POST", body, signal: pageSignal }));

/** @type {<T>(path: string, given?: Arguments) => Promise<T>} */
export const get = async (path, given = {}) => parse(await request(path, given, { signal: pageSignal }));

/** @type {(path: string, given?: Arguments) => Promise<Bytes>} */
export const getBytes = async (path, given = {}) => new Uint8Array(await request(path, given, { signal: pageSignal }));

/** The items of a listing. @type {<T>(path: string, given?: Arguments) => Promise<T[]>} */
export const list = async (path, given) => Object.values(await get(path, given))[0];
