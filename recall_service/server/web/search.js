// Search by meaning or for exact text. With nothing typed, the latest sessions.

import { api, link } from "./api.js";
import { authorSelect, counted, empty, form, h, notice, section, select } from "./dom.js";
import { exactMatches, passages, sessionList } from "./results.js";

const ROLES = [["user", "User"], ["assistant", "Agent"], ["tool", "Tools"], ["note", "Notes"]];
const TYPES = [["text", "Messages"], ["thinking", "Thinking"], ["tool_use", "Tool calls"], ["tool_result", "Tool output"]];

export async function search(params) {
  const { q = "", exact, k, timeline, ...chosen } = params;
  const filters = { ...chosen, since: instant(chosen.since, "00:00:00"), until: instant(chosen.until, "23:59:59.999") };
  const results = !q.trim() ? latest(filters) : exact ? exactMatches(q, filters) : passages(params, filters);
  const refused = (error) => ([400, 404].includes(error.status) ? notice(error.message) : Promise.reject(error));
  const [labels, found] = await Promise.all([api("labels"), results.catch(refused)]);
  return { title: q || "Search", content: [h("h1.unseen", "Search"), searchForm(params, labels), found] };
}

// Times are shown in the browser's zone, which may not be the server's.
function instant(day, time) {
  const moment = new Date(`${day}T${time}`);
  return /^[1-8]\d{3}-\d\d-\d\d$/.test(day) && !isNaN(moment) ? moment.toISOString() : day;
}

function searchForm(params, labels) {
  const { q = "", exact, k, timeline, ...filters } = params;
  // An `input` would join the lines of a pasted error.
  const box = { name: "q", rows: 1, maxlength: 4000, spellcheck: "false", enterkeyhint: "search", "data-focus": !q };
  const day = (name, label) =>
    h("label.chip", { "data-set": Boolean(params[name]) }, label, h("input", { type: "date", name, value: params[name] }));
  const fields = form(
    "form.search",
    "search",
    (fields, { timeline, branch }) => ({ ...fields, timeline, branch }),
    h(
      "div.box",
      h("textarea", { ...box, "aria-label": "Search", placeholder: "Ask about earlier work, or paste an error" }, q),
      h("label.toggle", h("input", { type: "checkbox", name: "exact", value: 1, checked: Boolean(exact) }), "Exact"),
      h("button.primary", "Search"),
    ),
    h(
      "div.filters",
      select("agent", "Agent", labels.agent, params.agent),
      select("project", "Project", labels.project, params.project),
      select("host", "Machine", labels.host, params.host),
      authorSelect(labels, params.author),
      select("role", "Speaker", ROLES, params.role),
      select("type", "Kind", TYPES, params.type),
      day("since", "From"),
      day("until", "To"),
      Object.keys(filters).length > 0 && h("a.clear", { href: link("search", { q, exact }) }, "Clear"),
    ),
  );
  return h("search", fields);
}

async function latest(filters) {
  const [reply, list] = await sessionList(filters);
  if (reply.memory_is_empty) {
    const how = "Run `funes index` to read this machine's agent history, or `funes bind` and `funes pull` to fetch it from another.";
    return empty("The memory is empty", how);
  }
  if (!reply.total) return empty("No sessions here", "None passes these filters. Clear one of them.");
  const hidden = reply.subagents_hidden ? `, and ${counted(reply.subagents_hidden, "subagent")} within them` : "";
  return section("Latest sessions", counted(reply.total, "session") + hidden, list);
}
