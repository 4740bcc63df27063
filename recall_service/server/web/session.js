// The session reader: what the session is, an outline beside its rows, and a search within it.

import { api, link } from "./api.js";
import { agentBadge, counted, form, h, hue, meta, projectLink, subagentFlag, time, whose } from "./dom.js";
import { handoff, resumeButton } from "./handoff.js";
import { memo } from "./place.js";
import { readRows, subagentLink, turns } from "./rows.js";
import { exactPattern, marked, placeIn, wordsPattern } from "./text.js";

const MAX_MATCHES = 500;
const WORK_WAIT_MS = 400;
let lastView = null;

export async function session({ id, turn, at, subagent, q, text }) {
  const unfold = id === lastView?.id && lastView?.memo.unfold; // A jump is a new entry of the history, with a new memo.
  const view = { id, pattern: exactPattern(text) ?? wordsPattern(q), memo: Object.assign(memo, { open: {}, raw: {}, unfold, ...memo }) };
  lastView = view;
  // A note has no handoff. And after an erasure the tables behind it are rebuilt, which the rows do not wait for.
  const working = api("page/work", { session_id: id }).catch(() => null);
  const describing = api("page/session", { session_id: id }).then((reply) => ({ ...reply.session, ...reply }));
  const finding = text && api("scan", { session_id: id, text, ignore_case: true, ignore_spacing: true, limit: MAX_MATCHES, max_chars: 1e6 });
  const reading = async () => {
    if (finding && !at && !turn) at = inTurns(await finding)[0]?.at;
    return readRows(view, { at: view.memo.anchor?.key ?? at, turn, subagent });
  };
  const [about, found, page] = await Promise.all([describing, finding, reading()]);
  view.id = about.session_id;
  if (!view.memo.anchor && page.target) {
    view.memo.target = page.target;
    if (!subagent && at !== about.end.at) view.memo.open[page.target] = true;
  }
  const target = page.rows.find((it) => it.key === view.memo.target);
  const [list, landmarks, summary] = [await turns(view, page), h("div"), h("div.summary")];
  const fill = async (work) => {
    landmarks.replaceChildren(outline(about, work?.commits ?? [], target?.seq));
    if (work) summary.replaceChildren(await handoff(work.handoff, view.memo));
  };
  fill(null);
  await Promise.race([working.then(fill), new Promise((resolve) => setTimeout(resolve, WORK_WAIT_MS))]);
  const side = h("aside.side", { id: "outline", popover: true, "aria-label": "Outline" }, found && matches(about, found, text, at), landmarks);
  side.addEventListener("scroll", () => (view.memo.sideTop = side.scrollTop));
  const shown = (isFresh) => {
    const current = side.querySelector("[aria-current]");
    side.scrollTop = view.memo.sideTop ?? (current ? current.offsetTop - side.clientHeight / 2 : 0);
    if (isFresh && target) reveal(list.querySelector(".target"), target, at);
  };
  const title = about.title || about.project;
  const reader = h("div.reader", { "--hue": hue(about.agent) }, heading(about, title), summary, tools(view.memo, text, found, at), list);
  return { title, content: [side, reader], shown };
}

const inTurns = (found) => found.matches.filter((match) => match.block_type !== "title");

function heading(about, title) {
  const { session_id: id, parent_session_id: parent } = about;
  const [label, subagent] = about.subagent ? ["↑ The call that started it", id] : ["↑ Parent session"];
  const back = about.has_parent ? h("a", { href: link("session", { id: parent, subagent }) }, label) : parent && "Its parent is not in this memory";
  const facts = [about.branch && h("code", { title: "Branch" }, about.branch), whose(about), about.host, time(about.started)];
  return h(
    "header.about",
    h("h1", title),
    meta(agentBadge(about.agent), about.subagent && subagentFlag(), projectLink(about.project), ...facts, h("code", id), back),
    about.agent !== "note" && resumeButton(id),
  );
}

// Enter in the search box goes to the first match, and then to each next one.
function tools(memo, text, found, at) {
  const places = found ? inTurns(found).map((match) => match.at) : [];
  const box = { type: "search", name: "text", value: text, maxlength: 4000, placeholder: "Find in this session", "aria-label": "Find in this session" };
  const next = places[(places.indexOf(at) + 1) % places.length];
  const address = (fields, params) => {
    const { dataset } = document.querySelector(".tools .count");
    return { id: params.id, text: fields.text, at: fields.text === params.text ? dataset.next : null };
  };
  const count = found && (places.includes(at) ? `${places.indexOf(at) + 1} of ${found.total}` : counted(found.total, "match", "matches"));
  const unfold = ({ target }) => {
    Object.assign(memo, { unfold: target.checked, open: {} });
    dispatchEvent(new CustomEvent("redraw", { detail: { inPlace: true } }));
  };
  return h(
    "div.tools",
    h("button.contents", { popovertarget: "outline" }, "Outline"),
    form("form.row", "session", address, h("input.chip", box), h("span.count", { role: "status", "data-next": next }, count)),
    h("label.toggle", h("input", { type: "checkbox", name: "unfold", checked: Boolean(memo.unfold), onchange: unfold }), "Unfold all"),
  );
}

function outline({ session_id: id, title, outline, end, unplaced }, commits, seq) {
  const landmarks = [...outline, ...commits].sort((one, other) => one.seq - other.seq);
  const current = landmarks.findLast((it) => it.seq <= seq);
  const to = (it) => link("session", { id, turn: it.seq, at: it.at });
  const item = (it) =>
    h("a.landmark", { href: to(it), title: it.text, "aria-current": it === current && "location" }, it.kind !== "prompt" && h("span.tag", it.kind), it.text || "…");
  const ends = [h("a", { href: link("session", { id }), "data-shortcut": "Home" }, "Start"), h("a", { href: to(end), "data-shortcut": "End" }, "End")];
  return h("div", h("header", h("h2", { title }, title || "Outline"), ends), landmarks.map(item), unplaced.map(subagentLink));
}

function matches({ session_id: id }, found, text, at) {
  const item = (match) => {
    const address = { href: link("session", { id, turn: match.seq, at: match.at, text }), "aria-current": match.at === at && "location" };
    return marked(h("a.landmark", address, `…${match.before.slice(-20)}${match.found}${match.after}`), exactPattern(text));
  };
  return h("div.matches", h("header", h("h2", counted(found.total, "match", "matches"))), inTurns(found).map(item));
}

// The row goes to the top of the window, unless that leaves the passage out of sight.
function reveal(element, { parts }, at) {
  element.scrollIntoView();
  const [block, offset] = at?.split(":") ?? [];
  const index = parts.findLastIndex((part) => block?.startsWith(part.key.split(":")[0]) && part.start <= offset);
  const drawn = element.querySelector(".parts")?.children[index];
  const passage = drawn ? placeIn(drawn, [...parts[index].text].slice(0, offset - parts[index].start).join("")) : element.querySelector("mark");
  const top = passage?.getBoundingClientRect().top;
  if (top > innerHeight * 0.7) scrollBy(0, top - innerHeight / 3);
}
