// What a search finds: sessions, passages and exact matches under their sessions, and the fix for an error.

import { api, link } from "./api.js";
import { action, agentBadge, counted, empty, h, meta, notice, projectLink, section, speaker, subagentFlag, time, whose } from "./dom.js";
import { paged } from "./paging.js";
import { drawExcerpts, ending, exactPattern, excerpt, marked, wordsPattern } from "./text.js";

const FEW_HITS = 8;
const MANY_HITS = 40;
const PAGE = { max_chars: 1e6 }; // The limit on items is the only one that a page needs.
const PARTS = { explanation: "Why", edit: "Edit", command: "Command", evidence: "Afterwards" };

export function sessionList(filters) {
  const row = (it) =>
    h(
      "a.card.session",
      { href: link("session", { id: it.session_id }), "data-stop": true, "data-key": it.session_id },
      h("div.opening", it.title || "A session with no prompt"),
      meta(agentBadge(it.agent), it.subagent && subagentFlag(), h("strong", it.project), it.host, whose(it), it.branch, counted(it.prompts, "prompt"), time(it.ended, it.age)),
    );
  return paged("sessions", { ...filters, ...PAGE }, (list, page) => list.append(...page.sessions.map(row)));
}

export async function passages(params, filters) {
  const { q, k = FEW_HITS, timeline } = params;
  const [reply, fix] = await Promise.all([
    api("recall", { q, k, neighbors: 0, timeline, ...filters }),
    api("page/remedy", { error: q, project: filters.project }).catch(() => null),
  ]);
  const above = [reply.remarks.map((remark) => notice(remark, "info")), fix && remedy(fix, q)];
  if (!reply.hits.length) return [above, empty("Nothing found", "Try other words, or fewer filters.")];
  const list = h(timeline ? "div.list.timeline" : "div.list");
  const cards = new Map(reply.hits.map((hit) => [hit, passage(hit, q, states(hit))]));
  await Promise.all([
    drawExcerpts(h("div", [...cards.values()]), wordsPattern(q)),
    fix && drawExcerpts(above[1], wordsPattern(q)),
    grouping({ inOrder: Boolean(timeline) })(list, reply.hits, (hit) => cards.get(hit)),
  ]);
  const order = (label, value) =>
    h("a", { href: link("search", { ...params, timeline: value }), "aria-current": Boolean(value) === Boolean(timeline) && "true" }, label);
  return [
    above,
    reply.confidence === "weak" && !fix && notice("Nothing here looks like an answer. These are only the nearest passages."),
    section(counted(reply.hits.length, "passage"), h("span.orders", order("Best first"), order("Timeline", 1)), list),
    reply.hits.length === FEW_HITS && !params.k && h("a.more", { href: link("search", { ...params, k: MANY_HITS }) }, "Show more"),
  ];
}

export async function exactMatches(text, filters) {
  const asked = { text, ignore_case: true, ignore_spacing: true };
  const [add, pattern] = [grouping(), exactPattern(text)];
  const one = (match) => {
    const [before, after] = [match.before.replace(/^(?=[^]{120})\S{0,20}/, "…"), match.after.replace(/\S{0,20}$(?<=[^]{120})/, "…")];
    return hit(match, { text, at: match.at }, `${before}${match.found}${after}`.replace(/\s*\n\s*/g, " "), pattern);
  };
  const [reply, list] = await paged("page/exact", { ...asked, ...filters, ...PAGE }, (list, page) => add(list, page.matches, one));
  // Counting a common string means reading most of the memory.
  const count = action("button.counting", "Count all", async (button) => {
    button.parentNode.replaceChildren(counted((await api("scan", { ...asked, ...filters, limit: 1 })).total, "block"));
  });
  const blocks = (found) => `${found.is_counted ? "" : "at least "}${counted(found.total, "block")}`;
  if (reply.total) return section("Exact matches", [blocks(reply), !reply.is_counted && count], list);
  const hidden = Object.values(filters).some(Boolean) && (await api("page/exact", { ...asked, limit: 1 }));
  if (!hidden.total) return empty("No exact match", "No session holds that text. Turn Exact off to search by meaning.");
  const all = h("a.button", { href: link("search", { q: text, exact: 1 }) }, "Clear the filters");
  return empty("Hidden by the filters", `That text is in ${blocks(hidden)}, and none of them passes these filters.`, all);
}

// Adds hits to a list, each under its session. `inOrder` starts a session again rather than move a hit up.
function grouping({ inOrder = false } = {}) {
  const groups = new Map();
  return async (list, hits, draw) => {
    const ids = [...new Set(hits.map((it) => it.session_id))].filter((id) => !groups.has(id));
    const { sessions } = ids.length ? await api("page/headings", { ids: ids.join("\n") }) : {};
    for (const it of hits) {
      const id = it.session_id;
      if (!groups.has(id) || (inOrder && groups.get(id) !== list.lastChild)) {
        const session = Object.hasOwn(sessions, id) ? sessions[id] : { author: it.author };
        const title = h("h3", h("a", { href: link("session", { id }) }, session.title || (it.agent === "note" ? "A note" : it.project)));
        const about = meta(agentBadge(it.agent), session.subagent && subagentFlag(), projectLink(it.project), it.host, whose(session), time(it.ts, inOrder ? null : it.age));
        groups.set(id, list.appendChild(h("div.card.group", h("header", title, about))));
      }
      groups.get(id).append(draw(it));
    }
  };
}

const states = (it) => [it.earlier && h("span.flag", { title: "A later passage speaks of the same subject" }, "earlier"), it.current && h("span.flag.good", "current")];

function passage(it, q, flags, label) {
  const pattern = wordsPattern(q);
  const { text, offset } = label === PARTS.evidence ? ending(it.text) : label ? excerpt(it.text, null) : excerpt(it.text, pattern, it.focus);
  const superseded = it.superseded_by.map((note) => h("p.notice.warn", h("strong", "Superseded by "), note));
  const card = hit(it, { q, at: `${it.block_id.slice(0, 12)}:${it.start + offset}` }, text, pattern, { label, flags, below: superseded });
  if (["assistant", "note"].includes(it.role)) card.querySelector("p.snippet")?.classList.add("markdown");
  return card;
}

function hit(it, sought, text, pattern, { label = speaker(it), flags, below } = {}) {
  const href = link("session", { id: it.session_id, ...(it.block_type !== "title" && { turn: it.seq, ...sought }) });
  const snippet = marked(h(it.block_type.startsWith("tool") ? "pre.snippet" : "p.snippet", text), pattern);
  const who = h("div.who", h("span", it.block_type === "title" ? "Title" : label), flags);
  return h("a.hit", { href, "data-stop": true, "data-key": sought.at }, who, h("div", snippet, below));
}

function remedy({ remedies: [found], hits }, q) {
  const [first] = hits;
  const title = found.confirmed ? "What fixed this error" : "What was tried for this error, with nothing to show that it worked";
  const heading = h("header", h("h2", title), meta(agentBadge(first.agent), projectLink(first.project), first.host, whose(first), time(first.ts, first.age)));
  return h("section.card.group.remedy", heading, hits.map((it, index) => passage(it, q, [], PARTS[found.parts[index]])));
}
