// The journal for a day or a month, under a calendar of activity. Days are the browser's local days.

import { api, link } from "./api.js";
import { calendar, longDay, longMonth, plus, ZONE } from "./calendar.js";
import { agentBadge, authorSelect, counted, empty, fact, fileLink, form, h, meta, projectLink, select, whose } from "./dom.js";
import { paged } from "./paging.js";
import { drawExcerpts } from "./text.js";

export async function journal({ day, month, ...scope }) {
  if (month && !/^[1-8]\d{3}-(0[1-9]|1[0-2])$/.test(month)) throw new Error(`“${month}” is not a month. Write it like 2026-10.`);
  const read = (since) => {
    const until = month ? plus(`${plus(since, 31).slice(0, 7)}-01`, -1) : since;
    return paged("journal", { since, until, zone: ZONE, max_chars: 1e6, ...scope }, adding(Boolean(month)));
  };
  const chosen = month ? `${month}-01` : day;
  const [early, labels, counts] = await Promise.all([chosen && read(chosen), api("labels"), api("calendar", { zone: ZONE, ...scope })]);
  const days = Object.keys(counts);
  if (!labels.agent.length) {
    return { title: "Journal", content: [h("header.title", h("h1", "Journal")), empty("No work recorded", "Run `funes index`, and each day's work appears here.")] };
  }
  const [reply, list] = early || (await read(days.at(-1)));
  const { since, until } = reply;
  // A month stays open until another date is chosen.
  const address = ({ day, ...fields }, { month }) => ({ ...(month && day === `${month}-01` ? { month } : { day }), ...fields });
  const filters = form(
    "form.filters",
    "journal",
    address,
    h("label.chip", "Date", h("input", { type: "date", name: "day", value: since })),
    select("agent", "Agent", labels.agent, scope.agent),
    select("project", "Project", labels.project, scope.project),
    select("host", "Machine", labels.host, scope.host),
    authorSelect(labels, scope.author),
  );
  const header = h("header.title", h("h1", "Journal"), filters);
  if (!days.length) return { title: "Journal", content: [header, empty("No work recorded", "No session passes these filters.")] };
  const to = (when) => link("journal", { ...when, ...scope });
  const neighbour = (label, other) => other && h("a.button", { href: to(month ? { month: other.slice(0, 7) } : { day: other }) }, label);
  const title = month ? longMonth(since) : longDay(since);
  const steps = h("div.row", neighbour("← Earlier", days.findLast((it) => it < since)), neighbour("Later →", days.find((it) => it > until)));
  const { element, shown } = calendar(counts, reply, to);
  const entries = reply.total ? list : empty("A quiet time", "No session was active then.");
  return { title, content: [header, element, h("header.title", h("h2", title), steps), entries], shown };
}

function adding(byDay) {
  let last;
  return (list, page) => {
    for (const it of page.entries) {
      if (byDay && it.day !== last) list.append(h("h3", longDay(it.day)));
      list.append(entry(it));
      last = it.day;
    }
    return drawExcerpts(list);
  };
}

function entry(it) {
  const files = [it.files.map((file) => fileLink(file, it.project)), it.files_left > 0 && h("span.rest", `and ${it.files_left} more`)];
  const hours = `${it.started.slice(11, 16)}–${it.ended.slice(11, 16)}`;
  const asked = it.asked.filter((ask) => ask !== it.title);
  const address = { href: link("session", { id: it.session_id, turn: it.get.arguments.from || undefined }), "data-stop": true };
  return h(
    "article.card.entry",
    { "data-key": `${it.day} ${it.project} ${it.session_id}` },
    h("a.cover", address, it.title || "A session with no prompt"),
    meta(agentBadge(it.agent), projectLink(it.project), it.host, whose(it), counted(it.prompts, "prompt"), h("time", hours)),
    h(
      "dl.facts",
      asked.length > 0 && fact("Asked", asked.map((ask) => h(ask === it.asked[0] ? "p" : "p.later", ask))),
      it.ending && fact("Ended", h("p.ending.markdown", it.ending)),
      it.files.length > 0 && fact("Files", h("div.files", files)),
    ),
  );
}
