// Notes and checkpoints, newest first.

import { api, link } from "./api.js";
import { empty, form, h, meta, projectLink, select, time, whose } from "./dom.js";
import { paged } from "./paging.js";
import { exactPattern, withRaw } from "./text.js";

export async function notes({ text, project }) {
  const add = (list, page) => list.append(...page.notes.map((note) => noteCard(note, text)));
  const [labels, [reply, list]] = await Promise.all([api("labels"), paged("page/notes", { text, project }, add)]);
  if (!reply.notes.length && !text && !project) {
    const how = "Write down what matters with `funes note save`, or ask an agent to remember it. Every agent's recall will find it.";
    return { title: "Notes", content: [h("header.title", h("h1", "Notes")), empty("No notes yet", how)] };
  }
  const filters = form(
    "form.filters",
    "notes",
    (fields) => fields,
    h("input.chip", { type: "search", name: "text", value: text, placeholder: "Find in notes", "aria-label": "Find in notes" }),
    select("project", "Project", labels.project, project),
  );
  const found = reply.notes.length ? list : empty("No such note", "Try other words, or all projects.");
  return { title: "Notes", content: [h("header.title", h("h1", "Notes"), filters), found] };
}

export function noteCard(note, text) {
  const [parts, raw] = withRaw([note], exactPattern(text));
  return h(
    "article.card.note",
    { tabindex: -1, "data-stop": true, "data-key": note.note_id },
    meta(
      h("span.agent", { "--hue": note.kind === "note" ? 180 : 290 }, note.kind),
      note.pin && h("span.tag", note.pin === "global" ? "pinned everywhere" : "pinned"),
      projectLink(note.project),
      note.host,
      whose(note),
      note.supersedes.length > 0 && h("span.flag", "Supersedes an earlier passage"),
      h("a.when", { href: link("session", { id: note.note_id }) }, time(note.ts)),
      raw,
    ),
    parts,
    note.is_cut && h("a", { href: link("session", { id: note.note_id, text }) }, "Read the whole note"),
  );
}
