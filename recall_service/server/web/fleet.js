// Every machine's agents: what they write, whether they ever recall, and what needs attention.

import { api } from "./api.js";
import { agentBadge, empty, h, meta, notice, number } from "./dom.js";

const sum = (members, field) => members.reduce((total, member) => total + (member[field] ?? 0), 0);

// This machine's backlog is slow to work out in a large memory. The last one known stands in until the next comes.
let backlog = { vectors_pending: null, flags: {}, warnings: [] };
let reading = null;

export async function fleet() {
  const reply = await api("fleet");
  const holder = h("section", overview(reply));
  const shown = async () => {
    reading ??= api("fleet/backlog").finally(() => (reading = null));
    backlog = await reading.catch((error) => ({ ...backlog, warnings: [error.message] }));
    holder.replaceChildren(...h("div", overview(reply)).childNodes);
    holder.dataset.complete = "";
  };
  return { title: "Fleet", content: holder, shown };
}

function overview(reply) {
  const withBacklog = (it) =>
    it.host === reply.host && Object.hasOwn(backlog.flags, it.agent) ? { ...it, flags: [...it.flags, ...backlog.flags[it.agent]] } : it;
  const members = reply.members.map(withBacklog);
  const warnings = [...reply.warnings, ...backlog.warnings].map((warning) => notice(warning));
  const header = h("header.title", h("h1", "Fleet"), meta(reply.model ?? "Words only, no model yet"));
  const top = [header, h("div.list", warnings, reply.remotes.map((it) => remote(it, reply.remotes.length > 1)))];
  if (!members.length) return [top, empty("No agents yet", "Run `funes add claude`, or name another agent, on each of your machines.")];
  const tile = (label, value) => h("div.card.tile", h("strong", value === null ? "…" : number(value)), label);
  const tiles = h(
    "div.tiles",
    tile("Sessions", sum(members, "sessions")),
    tile("Subagent sessions", reply.subagents),
    tile("Recalls", sum(members, "calls")),
    tile("Passages", reply.chunks),
    tile("Waiting for vectors", backlog.vectors_pending),
  );
  const most = (field) => Math.max(1, ...members.map((member) => member[field] ?? 0));
  const hosts = [...Map.groupBy(members, (member) => member.host)].map(([host, agents]) =>
    h("section.card.host", meta(h("h2", host), host === reply.host && "this machine"), table(agents, most, reply.remotes.length > 0)),
  );
  return [top, tiles, hosts];
}

function remote(it, isOneOfMany) {
  const takes = it.projects.length ? `takes ${it.projects.join(", ")}` : isOneOfMany && "takes the other projects";
  const facts = [it.read_only ? "read-only" : takes, it.pulled ? `last pulled ${it.pulled}` : "never pulled"];
  const hosts = it.hosts.length > 0 && `pushed to by ${it.hosts.join(", ")}`;
  return h("div.card.remote", meta(h("h2", "Remote"), h("code", it.remote), ...facts, hosts), it.problems.map((problem) => notice(problem)));
}

function table(members, most, isShared) {
  const share = (value, field) => (value === null ? "–" : h("div.share", { "--share": value / most(field) }, number(value)));
  const row = (member) =>
    h(
      "tr",
      h("td", agentBadge(member.agent)),
      h("td", share(member.sessions, "sessions")),
      h("td.recalls", share(member.calls, "calls")),
      h("td.reminders", member.reminders ? `${number(member.reminders_opened)} of ${number(member.reminders)} opened` : member.reminders === 0 ? "none" : "–"),
      h("td.when", member.active ?? "–"),
      isShared && h("td.when", member.published ?? "–"),
      h("td.flags", member.flags.map((flag) => h("span.flag", flag))),
    );
  const names = ["Agent", "Sessions", "Recalls", "Reminders", "Last active", isShared && "Last push", "Attention"];
  return h("table", h("tr", names.map((name) => name && h(name.startsWith("Last") ? "th.when" : "th", name))), members.map(row));
}
