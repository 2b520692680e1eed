// The files that rules read: tables, jq modules, templates and the like.

import { change, dryRun, getBytes, isRefusal, list } from "../api.js";
import { decode, markedEncoding } from "../bytes.js";
import { action, ask, field, form, input, tell } from "../controls.js";
import { diff, lineChanges } from "../diff.js";
import { h } from "../dom.js";
import { editor } from "../editor.js";
import { count, number } from "../format.js";
import { watched } from "../freshness.js";
import {
  badge,
  byline,
  card,
  empty,
  entry,
  heading,
  link,
  linkTo,
  notice,
  resourcePath,
  table,
  time,
} from "../parts.js";
import { payload } from "../payload.js";
import { previewer } from "../preview.js";
import { address, guardDraft } from "../router.js";
import { tableView } from "../table-view.js";

/** @param {Visit} visit */
export async function resourcesPage(visit) {
  if (visit.query.has("new")) return [heading("New resource", "Type it, or upload a file."), resourceEditor(visit)];
  /** @type {Resource[]} */
  const history = await watched(() => list("resources", { history: true }));
  const newest = [...new Map(history.map((file) => [file.name, file])).values()];
  const rows = newest
    .sort((one, other) => one.name.localeCompare(other.name))
    .map((file) => [
      [link(resourcePath(file.name), file.name), " ", !file.sha256 && badge("removed")],
      file.revision,
      number(file.size),
      [file.actor && `by ${file.actor}, `, time(file.at)],
    ]);
  const add = linkTo(".button.primary", "resources", { new: 1 }, "New resource");
  return [
    heading("Resources", "Tables and other files that rules read. A change applies at once.", add),
    rows.length
      ? table(["Name", ">Revision", ">Bytes", ">Changed"], rows)
      : empty("No resources yet", "A rule's Config names a resource, such as a table of articles."),
  ];
}

/** @type {(before: Bytes, after: Bytes) => Child} */
function differences(before, after) {
  const [old, fresh] = [before, after].map((bytes) => decode(bytes, markedEncoding(bytes)));
  if (old?.isExact && fresh?.isExact) return diff(lineChanges(old.text, fresh.text));
  return h("p.muted", `From ${count(before.length, "byte")} to ${number(after.length)}. It is not UTF-8 text.`);
}

/**
 * @param {Visit} visit
 * @param {{name: string, revision: number, content: Bytes}} [current] Its revision is 0 if it has been removed.
 * @param {Child} [more]
 */
function resourceEditor(visit, current, more) {
  const nameField = /** @type {HTMLInputElement} */ (input("name", "", { required: true, placeholder: "items.csv" }));
  const name = () => current?.name ?? nameField.value.trim();
  /** @param {string} uploaded */
  const onupload = (uploaded) => {
    nameField.value ||= uploaded;
  };
  const file = editor("Content", current?.content ?? new Uint8Array(), { name: current?.name, onupload });
  /** @param {number} revision */
  const store = async (revision) => {
    try {
      /** @type {{resources: Resource[]}} */
      const { resources } = await change("PUT", resourcePath(name()), { revision }, file.bytes());
      tell(resources.length ? `${name()} is saved.` : `${name()} already has this content.`);
      visit.finish(address(resourcePath(name())));
    } catch (error) {
      if (!isRefusal(error, "changed")) throw error;
      /** @type {Resource[]} */
      const all = await list("resources");
      const theirs = all.find((it) => it.name === name());
      if (!theirs && !revision) throw new Error(`\`${name()}\` is a folder of resources.`);
      const bytes = theirs ? await getBytes(resourcePath(name()), { revision: theirs.revision }) : new Uint8Array();
      const content = [
        h("p", "Nothing was saved, and your typing is kept. Saving would change what is there now like this:"),
        differences(bytes, file.bytes()),
      ];
      const title = `${name()} ${current ? "was changed meanwhile" : "already exists"}`;
      ask(title, content, "Save mine over it", () => store(theirs?.revision ?? 0));
    }
  };
  const buttons = h("div.row", h("button.primary", "Save resource"));
  const fields = card("Edit", !current && field("Name", nameField), file.element);
  const controls = form(() => store(current?.revision ?? 0), fields, buttons);
  controls.classList.add("long");
  guardDraft(file.isChanged);
  const preview = previewer(controls, async (selection) => {
    if (!name()) throw new Error("Give the resource a name first.");
    return dryRun(`${resourcePath(name())}/preview`, selection, file.bytes());
  });
  buttons.append(preview.button);
  return h("div.columns", controls, h("div.page", preview.element, more));
}

/** @type {(visit: Visit, history: Resource[], latest: Resource, shown: Resource) => Promise<Child>} */
async function revisionPage(visit, history, latest, shown) {
  const { name, revision } = shown;
  /** @type {(file?: Resource) => Promise<Bytes> | Bytes} */
  const read = (file) => (file?.sha256 ? getBytes(resourcePath(name), { revision: file.revision }) : new Uint8Array());
  const earlier = history[history.indexOf(shown) - 1];
  const [before, content, now] = await Promise.all([read(earlier), read(shown), read(latest)]);
  const restore = () =>
    ask(`Restore revision ${revision} of ${name}?`, differences(now, content), "Restore", async () => {
      await change("PUT", resourcePath(name), { revision: latest.sha256 ? latest.revision : 0 }, content);
      tell(`${name} is restored.`);
      visit.finish(address(resourcePath(name)));
    });
  const isPast = shown !== latest;
  return [
    heading(`${name}, as of revision ${revision}`, byline(shown), isPast && action("Restore…", restore)),
    notice(
      isPast ? "warn" : "accent",
      isPast ? "It has changed since. " : "It is in force. ",
      link(resourcePath(name), "See today's."),
    ),
    h(
      "div.columns",
      card("Content", payload(content, { name })),
      earlier && card("What this revision changed", differences(before, content)),
    ),
  ];
}

/** @param {Visit} visit */
export async function resourcePage(visit) {
  const name = visit.id;
  /** @type {Resource[]} */
  const history = await watched(async () => {
    /** @type {Resource[]} */
    const all = await list("resources", { history: true });
    return all.filter((file) => file.name === name);
  });
  const latest = history.at(-1);
  const wanted = visit.query.get("revision");
  const shown = wanted ? history.find((file) => file.revision === Number(wanted)) : latest;
  if (!latest || !shown) return heading("Not found", `${wanted ? `Revision ${wanted} of ` : ""}${name} is not kept.`);
  if (wanted) return revisionPage(visit, history, latest, shown);

  const content = latest.sha256 ? await getBytes(resourcePath(name), { revision: latest.revision }) : new Uint8Array();
  const entries = history.toReversed().map((file) => {
    const title = `Revision ${file.revision}`;
    const head = file.sha256 ? linkTo("", resourcePath(name), { revision: file.revision }, title) : badge("removed");
    return entry(file.sha256 ? "accent" : "bad", [head, byline(file)]);
  });
  const remove = () =>
    ask(`Delete ${name}?`, h("p", "It is refused if that would stop a rule."), "Delete", async () => {
      await change("DELETE", resourcePath(name), { revision: latest.revision });
      tell(`${name} is deleted.`);
      visit.finish(address("resources"));
    });
  const current = { name, revision: latest.sha256 ? latest.revision : 0, content };
  const past = card(["History", h("span.muted", "the last 10 are kept")], h("ol.timeline", entries));
  return [
    latest.sha256
      ? heading(name, `Revision ${latest.revision}. A change applies at once.`, action("Delete…", remove, ".danger"))
      : heading([name, " ", badge("removed")], "Restore a revision, or save new content."),
    resourceEditor(visit, current, past),
    /\.[ct]sv$/i.test(name) && tableView(content),
  ];
}
