// The list of projects, a project's page, and the sessions that changed one file.

import { api, link } from "./api.js";
import { calendar, ZONE } from "./calendar.js";
import { agentBadge, counted, empty, fact, fileLink, h, meta, projectLink, section, time, whose } from "./dom.js";
import { noteCard } from "./notes.js";
import { paged } from "./paging.js";
import { sessionList } from "./results.js";
import { drawExcerpts } from "./text.js";

export async function projects() {
  const card = (it) =>
    h(
      "a.card",
      { href: link("project", { name: it.project }), "data-stop": true, "data-key": it.project },
      h("strong", it.project),
      meta(...it.agents.map(agentBadge), it.hosts.join(", "), counted(it.sessions, "session"), time(it.ended, it.age)),
    );
  const listed = await api("page/projects");
  const list = listed.length ? h("div.list", listed.map(card)) : empty("No projects yet", "Run `funes index`, and each project appears here.");
  return { title: "Projects", content: [h("header.title", h("h1", "Projects")), list] };
}

export async function project({ name }) {
  const scope = { project: name };
  const [it, counts, [sessions, list]] = await Promise.all([api("page/project", scope), api("calendar", { ...scope, zone: ZONE }), sessionList(scope)]);
  const file = ({ path, sessions, edits }) => h("li", fileLink(path, it.project), h("span.rest", `${counted(edits, "edit")} in ${counted(sessions, "session")}`));
  const error = ({ lines, session_id, seq, ts, times, sessions, fixed }) =>
    h(
      "li",
      h("a", { href: link("session", { id: session_id, turn: seq }), title: "Where it was last met" }, h("pre.snippet", lines)),
      meta(`${counted(times, "time")} in ${counted(sessions, "session")}`, time(ts), fixed && h("a", { href: link("search", { q: lines, ...scope }) }, "See the fix")),
    );
  const panel = (title, items, none) => section(title, null, items.length ? h("ul.card.ranked", items) : h("p.notice", none));
  const activity = sessions.total > 0 && calendar(counts, {}, (when) => link("journal", { ...when, ...scope }));
  const content = [
    h("header.title", h("h1", it.project), h("a.button", { href: link("search", scope) }, "Search this project")),
    activity?.element,
    it.pinned.length > 0 && section("Pinned notes", null, h("div.list", it.pinned.map((note) => noteCard(note)))),
    h("div.panels", panel("Most-changed files", it.files.map(file), "No edit is on record."), panel("Recurring errors", it.errors.map(error), "No error was met twice.")),
    section("Sessions", counted(sessions.total, "session"), list),
  ];
  return { title: it.project, content, shown: activity?.shown };
}

export async function blame({ path, project }) {
  const card = (it) =>
    h(
      "a.card.entry",
      { href: link("session", { id: it.session_id, turn: it.get.arguments.to }), "data-stop": true, "data-key": it.session_id },
      h("strong", it.title),
      meta(agentBadge(it.agent), it.host, whose(it), it.branch, counted(it.edits, "edit"), time(it.ts)),
      h(
        "dl.facts",
        it.request && fact("Asked", h("p", it.request)),
        it.reason && fact("Reason", h("p.markdown", it.reason)),
        it.commits.length > 0 && fact("Commits", h("div.files", it.commits.map((sha) => h("code", sha.slice(0, 10))))),
      ),
    );
  const add = (list, page) => {
    list.append(...page.sessions.map(card));
    return drawExcerpts(list);
  };
  const [reply, list] = await paged("blame", { path, project, max_chars: 1e6 }, add);
  const header = h("header.title", h("h1.path", path), project && meta(projectLink(project)));
  return { title: path, content: [header, section("Changed by", counted(reply.total, "session"), list)] };
}
