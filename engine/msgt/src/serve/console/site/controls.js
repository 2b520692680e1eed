// Forms, buttons and dialogs, and what tells of their outcome.

import { isDropped } from "./api.js";
import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { failure, notice, prose, reasonOf } from "./parts.js";
import { guardDraft, mayDiscard, pageSignal } from "./router.js";

/** @type {(title: string, control: Child, hint?: string) => HTMLElement} */
export const field = (title, control, hint) =>
  h("label.field", h("span", title), control, hint && h("small.muted", hint));

/** @type {(name: string, value: string | number | boolean | null | undefined, more?: Attributes) => HTMLElement} */
export const input = (name, value, more = {}) =>
  h("input", { name, value: String(value ?? ""), autocomplete: "off", spellcheck: "false" }, more);

/** @type {(name: string, title: Child) => HTMLElement} */
export const checkbox = (name, title) =>
  h("label.check", h("input", { type: "checkbox", name, value: "true" }), h("span", title));

/** @type {(name: string, value: string, rows: number) => HTMLTextAreaElement} */
export const textarea = (name, value, rows) =>
  /** @type {HTMLTextAreaElement} */ (h("textarea", { name, rows, spellcheck: "false" }, value));

/** @type {(name: string, chosen: string | null, options: string[][], more?: Attributes) => HTMLSelectElement} */
export const select = (name, chosen, options, more = {}) =>
  /** @type {HTMLSelectElement} */ (
    h(
      "select",
      { name },
      more,
      options.map(([value, text]) => h("option", { value, selected: value === chosen }, text ?? value)),
    )
  );

/** @type {(id: string, values: string[]) => HTMLElement} */
export const suggestions = (id, values) =>
  h(
    "datalist",
    { id },
    [...new Set(values)].map((value) => h("option", { value })),
  );

/**
 * A form that runs `work` once at a time, and shows what it throws beside its buttons, within sight. Ctrl+Enter
 * submits it. So does Enter in a field, unless the form has the class `long`.
 * @param {(form: HTMLFormElement) => Promise<unknown>} work
 * @param {Child} controls
 * @param {Child[]} buttons
 */
export function form(work, controls, ...buttons) {
  const trouble = h("div.trouble");
  const footer = h("div.stack.buttons", trouble, h("div.row", buttons));
  const element = /** @type {HTMLFormElement} */ (h("form.stack", controls, footer));
  /** @param {unknown} error */
  const show = (error) => {
    if (!element.isConnected) return tellFailure(error);
    fill(trouble, failure(error));
    footer.scrollIntoView({ block: "nearest" });
  };
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    const isInField = event.target instanceof HTMLInputElement && event.target.type !== "file";
    if (event.repeat && (event.ctrlKey || event.metaKey)) event.preventDefault();
    else if (event.ctrlKey || event.metaKey) element.requestSubmit();
    else if (isInField && element.classList.contains("long")) event.preventDefault();
  });
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(trouble);
    once(element, () => work(element)).catch(show);
  });
  return element;
}

/** @type {(element: HTMLElement, work: () => unknown) => Promise<void>} */
async function once(element, work) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await work();
  } finally {
    element.removeAttribute("aria-busy");
  }
}

/**
 * A button that runs `work` once at a time, and tells what it throws.
 * @param {string} text
 * @param {() => unknown} work
 * @param {string} [style]
 * @param {Attributes} [more]
 */
export function action(text, work, style = "", more = {}) {
  /** @param {Event} event */
  const onclick = (event) => once(/** @type {HTMLElement} */ (event.currentTarget), work).catch(tellFailure);
  return h(`button${style}`, { type: "button", onclick, "data-key": text }, more, text);
}

/**
 * The first `step` items, and a button for as many again.
 * @template T
 * @param {T[]} items
 * @param {number} step
 * @param {(shown: T[]) => Child} draw
 * @param {{shown?: number}} [memory] Keeps how many are shown.
 */
export function growing(items, step, draw, memory = {}) {
  const element = h("div.stack");
  /** @param {number} shown */
  const show = (shown) => {
    memory.shown = shown;
    const rest = items.length > shown && h("span.muted", `${number(shown)} of ${number(items.length)} are shown.`);
    const more = action("Show more", () => show(shown + step), ".small");
    fill(element, draw(items.slice(0, shown)), rest && h("div.row", more, rest));
  };
  show(memory.shown ?? step);
  return element;
}

/**
 * Asks before doing what cannot be taken back. The title names its subject, and the dialog closes when the page is left.
 * @param {string} title
 * @param {Child} content
 * @param {string} verb
 * @param {(form: HTMLFormElement) => Promise<unknown>} work It keeps the dialog open by throwing, or by giving false.
 * @param {() => boolean} [isChanged] Whether closing the dialog would lose typing.
 */
export function ask(title, content, verb, work, isChanged = () => false) {
  const unguard = guardDraft(isChanged);
  const close = () => {
    unguard();
    dialog.close();
    dialog.remove();
  };
  /** @param {Event} event */
  const dismiss = (event) => {
    event.preventDefault();
    if (!isChanged() || mayDiscard()) close();
  };
  /** A browser lets `cancel` be refused only once, so Escape is caught before that. @param {Event} event */
  const onkeydown = (event) => /** @type {KeyboardEvent} */ (event).key === "Escape" && dismiss(event);
  const body = form(
    async (filled) => (await work(filled)) === false || close(),
    [h("h2", title), content],
    h("button", { type: "button", onclick: dismiss, autofocus: true }, "Cancel"),
    // The second click of a double click must not agree to what the first has brought up.
    h(
      "button.primary",
      { onclick: (event) => /** @type {MouseEvent} */ (event).detail > 1 && event.preventDefault() },
      verb,
    ),
  );
  body.classList.add("long");
  /** @param {Event} event */
  const oncancel = (event) => event.target === dialog && dismiss(event);
  const dialog = /** @type {HTMLDialogElement} */ (
    h("dialog", { "aria-label": title, oncancel, onkeydown, onclose: close }, body)
  );
  pageSignal().addEventListener("abort", close);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const toasts = h("div.toasts", { "aria-live": "polite" });

/**
 * A warning or failure stays until it is dismissed. Other news goes away by itself.
 * @type {(text: Child, tone?: Tone) => void}
 */
export function tell(text, tone = "good") {
  const toast = notice(tone, h("span", text));
  if (tone === "good" || tone === "accent") setTimeout(() => toast.remove(), 6000);
  else toast.append(h("button.small", { type: "button", onclick: () => toast.remove() }, "Dismiss"));
  toasts.append(toast);
}

/** @param {unknown} error */
export function tellFailure(error) {
  if (!isDropped(error)) tell(prose(reasonOf(error)), "bad");
}
