// Notes and checkpoints, newest first.

import { api, go, link } from "./api.js";
import { empty, form, h, meta, paged, select, time } from "./dom.js";
import { exactPattern, prose } from "./text.js";

export async function notes({ text, project }) {
  const [labels, reply] = await Promise.all([api("labels"), api("notes", { text, project })]);
  if (!reply.notes.length && !text && !project) {
    const how = "Write down what matters with `funes note save`, or ask an agent to remember it. Every agent's recall will find it.";
    return { title: "Notes", content: [h("header.title", h("h1", "Notes")), empty("No notes yet", how)] };
  }
  const filters = form(
    "form.filters",
    (fields) => go("notes", fields),
    h("input.chip", { type: "search", name: "text", value: text, placeholder: "Find in notes", "aria-label": "Find in notes" }),
    select("project", "Project", labels.project, project),
  );
  const card = (note, isCut) =>
    h(
      "article.card.note",
      { tabindex: -1, "data-stop": true },
      meta(
        h("span.agent", { "--hue": note.kind === "note" ? 180 : 290 }, note.kind),
        h("strong", note.project),
        note.host,
        note.supersedes.length > 0 && h("span.flag", "Supersedes an earlier passage"),
        h("a.when", { href: link("session", { id: note.note_id }) }, time(note.ts)),
      ),
      prose(note.text, exactPattern(text)),
      isCut && h("a", { href: link("session", { id: note.note_id, text }) }, "Read the whole note"),
    );
  const cards = (page) => page.notes.map((note) => card(note, page.cut.includes(note.note_id)));
  const list = reply.notes.length ? h("div.list", paged(reply, cards)) : empty("No such note", "Try other words, or all projects.");
  return { title: "Notes", content: [h("header.title", h("h1", "Notes"), filters), list] };
}
