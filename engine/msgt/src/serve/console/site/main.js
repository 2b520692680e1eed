// The frame around the pages: signing in, the sidebar and the theme.

import { get, isRefusal } from "./api.js";
import { action, field, form, input, select, toasts } from "./controls.js";
import { fill, h, patch, valueAt, valuesOf } from "./dom.js";
import { banner, loading, startPolling } from "./freshness.js";
import { historyPage } from "./pages/history.js";
import { journalPage, messagesPage } from "./pages/lists.js";
import { messagePage, submissionPage } from "./pages/message.js";
import { overviewPage } from "./pages/overview.js";
import { hasPlaygroundDraft, playgroundPage } from "./pages/playground.js";
import { queuesPage } from "./pages/queues.js";
import { resourcePage, resourcesPage } from "./pages/resources.js";
import { rulePage } from "./pages/rule.js";
import { importPage } from "./pages/rule-files.js";
import { rulesPage } from "./pages/rules.js";
import { searchBox, searchPage, tracePage } from "./pages/search.js";
import { failure, heading, notice, prose, reasonOf } from "./parts.js";
import { address, go, mayDiscard, mayLeave, place, refresh, startRouter } from "./router.js";
import { endSession, session, storedToken, storeToken, takeEnding } from "./session.js";

/** @typedef {(visit: Visit) => Promise<Child>} Page */

/** One without a title has no link in the sidebar. @type {{path: string, title?: string, page: Page, item?: Page, isForMonitors?: boolean}[]} */
const SECTIONS = [
  { path: "overview", title: "Overview", page: overviewPage, isForMonitors: true },
  { path: "queues", title: "Queues", page: queuesPage, isForMonitors: true },
  { path: "messages", title: "Messages", page: messagesPage, item: messagePage },
  { path: "journal", title: "Journal", page: journalPage, item: submissionPage },
  {
    path: "rules",
    title: "Rules",
    page: rulesPage,
    item: (visit) => (visit.id === "import" ? importPage(visit) : rulePage(visit)),
  },
  { path: "resources", title: "Resources", page: resourcesPage, item: resourcePage },
  { path: "history", title: "History", page: historyPage },
  { path: "playground", title: "Playground", page: playgroundPage },
  { path: "search", page: searchPage },
  { path: "trace", page: tracePage },
];
const THEMES = [
  ["", "As the system"],
  ["light", "Light"],
  ["dark", "Dark"],
];

const main = h("main");
const nav = h("nav", { "aria-label": "Pages" });
const chains = h("div.trouble");
const brand = () => h("div.brand", h("img", { src: "console/icon.svg", alt: "" }), "MessageTransform");
const offered = () => SECTIONS.filter((section) => session.isAdmin || section.isForMonitors);

/** @param {string | null} theme */
function setTheme(theme) {
  document.documentElement.dataset.theme = theme ?? "";
  localStorage.setItem("theme", theme ?? "");
}

/** @param {Session} caller */
function sidebar({ version, token }) {
  const theme = select("theme", localStorage.getItem("theme"), THEMES, { onchange: (it) => setTheme(valueAt(it)) });
  const who = token && [h("div.clip", token.name), h("div", `Value chain ${token.value_chain}`)];
  const signOut = token && action("Sign out", () => (hasPlaygroundDraft() ? mayDiscard() : mayLeave()) && endSession());
  const footer = h("div.stack.foot", chains, field("Theme", theme), signOut, h("small.muted", who, `msgt ${version}`));
  return h("aside", brand(), session.isAdmin && searchBox(), nav, footer);
}

/** @type {(caller: Session, path: string) => void} */
function updateSidebar({ token, value_chains }, path) {
  const links = offered()
    .filter((it) => it.title)
    .map((it) => h("a", { href: address(it.path), "aria-current": it.path === path && "page" }, it.title));
  patch(nav, links);
  const known = [...new Set([...value_chains.map(String), session.valueChain])].map((id) => [id]);
  /** @param {Event} event */
  const onchange = (event) => {
    go(address(path, { value_chain: valueAt(event) }));
    /** @type {HTMLSelectElement} */ (event.target).value = session.valueChain;
  };
  fill(
    chains,
    !token && known.length > 1 && field("Value chain", select("chain", session.valueChain, known, { onchange })),
  );
}

/** @type {(error: unknown, retry: () => unknown) => Child} */
function failed(error, retry) {
  if (isRefusal(error, "not_found")) return [heading("Not found", ""), failure(error)];
  return [heading("This page cannot be shown", "", action("Try again", retry, ".primary")), failure(error)];
}

/** @type {(caller: Session, visit: Visit) => Promise<Child>} */
async function content({ token }, visit) {
  if (token && String(token.value_chain) !== session.valueChain) {
    const about = `This link is for value chain ${session.valueChain}, and your token for ${token.value_chain}.`;
    session.valueChain = String(token.value_chain);
    return [heading("Another value chain", ""), notice("warn", about)];
  }
  const section = offered().find(({ path }) => path === visit.path);
  const page = visit.id ? section?.item : section?.page;
  if (page) return page(visit).catch((error) => failed(error, refresh));
  const isForAdmins = !section && SECTIONS.some(({ path }) => path === visit.path);
  return isForAdmins
    ? heading("For admins", "This page takes an admin's token.")
    : heading("Not found", "There is no such page.");
}

/** @type {(caller: Session, visit: Visit, isRefresh: boolean) => Promise<void>} */
async function draw(caller, visit, isRefresh) {
  const isFirst = !main.firstChild;
  // Until it is replaced, the old page must not take a click that is meant for the new one.
  main.ariaBusy = "true";
  main.inert = true;
  const page = await loading(() => content(caller, visit));
  if (visit.signal.aborted) return;
  main.ariaBusy = null;
  main.inert = false;
  fill(main, h("div.page", page));
  updateSidebar(caller, visit.path);
  const title = main.querySelector("h1");
  document.title = `${title?.textContent} · MessageTransform`;
  if (!isFirst && !(isRefresh && main.contains(document.activeElement))) title?.focus({ preventScroll: true });
}

/** @param {string | null} trouble */
function signIn(trouble) {
  /** @param {HTMLFormElement} filled */
  const submit = (filled) => {
    storeToken(valuesOf(filled).token?.trim() ?? "");
    return start();
  };
  const token = input("token", "", { type: "password", required: true, pattern: "[ -~]*" });
  const controls = [
    field("Access token", token, "It is kept until this tab is closed."),
    trouble && notice("bad", prose(trouble)),
  ];
  const advice = [h("p.muted", "To make one, on the server:"), h("pre", "msgt tokens create NAME --role admin")];
  const body = h("div.stack", h("h1", "Sign in"), form(submit, controls, h("button.primary", "Sign in")), advice);
  fill(document.body, h("main.sign-in", brand(), h("section.card", body)));
  token.focus();
}

async function start() {
  /** @type {Session} */
  let caller;
  try {
    caller = await get("session");
  } catch (error) {
    if (!isRefusal(error, "unauthorized")) return fill(document.body, h("main.sign-in", failed(error, start)));
    const refusal = storedToken() && reasonOf(error);
    return signIn(takeEnding() ?? refusal);
  }
  const role = caller.token?.role ?? "admin";
  if (role !== "admin" && role !== "monitor") {
    takeEnding();
    return signIn(`This token has the role \`${role}\`. The console takes \`admin\` or \`monitor\`.`);
  }
  session.isAdmin = role === "admin";
  session.valueChain = String(caller.value_chains[0] ?? 1);
  updateSidebar(caller, place().path);
  fill(document.body, h("div.frame", sidebar(caller), main), banner, toasts);
  startPolling();
  await startRouter((visit, isRefresh) => draw(caller, visit, isRefresh));
}

addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]") ?? document.querySelector("input[type=search]");
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  if (event.key === "/" && search instanceof HTMLElement && !isTyping) {
    event.preventDefault();
    search.focus();
  }
});
setTheme(localStorage.getItem("theme"));
start();
