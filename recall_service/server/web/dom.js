// The parts that screens share. Strings only ever become text nodes: nothing here parses HTML.

import { go, here, link } from "./api.js";

const AGENT_HUES = { claude: 45, codex: 255, pi: 310, omp: 345, hermes: 90, amp: 20, opencode: 150, gemini: 215 };
const COLOUR_CODES = /\x1b\[[0-9;:?]*[A-Za-z]/g;

export const withoutColours = (text) => text.replace(COLOUR_CODES, "");

// h("a.card", {href}, ...children). A child that is false, null or "" is left out.
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(children.shift())) {
      if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
      else if (key.startsWith("--")) element.style.setProperty(key, value);
      else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
    }
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(typeof child === "string" ? withoutColours(child) : child);
  return element;
}

export const number = (value) => value.toLocaleString("en");
export const counted = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
export const moment = (ts) => (isNaN(new Date(ts)) ? "" : MOMENT.format(new Date(ts)));
export const time = (ts, label) => h("time", { datetime: ts, title: moment(ts) }, label ?? moment(ts));

export const hue = (agent) => (Object.hasOwn(AGENT_HUES, agent) ? AGENT_HUES[agent] : 180);
export const agentBadge = (agent) => h("span.agent", { "--hue": hue(agent) }, agent);
export const meta = (...parts) => h("div.meta", parts.map((part) => (typeof part === "string" && part ? h("span", part) : part)));

export function speaker({ role, block_type, tool_name }) {
  if (block_type === "thinking") return "Thinking";
  if (block_type === "tool_use") return tool_name ?? "Tool call";
  if (block_type === "tool_result") return tool_name ? `${tool_name} output` : "Output";
  return new Map([["user", "User"], ["assistant", "Agent"], ["note", "Note"]]).get(role) ?? role;
}

// The server's messages put commands in backticks.
export const message = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
export const notice = (text, kind = "warn") => h(`p.notice.${kind}`, { role: "status" }, message(text));
export const empty = (title, text, ...more) => h("section.empty", h("h2", title), h("p", message(text)), more);

export const section = (title, count, ...content) => h("section", h("header.title", h("h2", title), count && h("span", count)), content);
export const fact = (name, ...content) => [h("dt", name), h("dd", content)];
export const subagentFlag = () => h("span.tag", "subagent");
// Only a team sets authors, and only what was pulled has a remote.
export const whose = ({ author, remote }) => [author && h("span", `by ${author}`), remote && h("span.origin", { title: `Pulled from ${remote}` }, remote)];
export const projectLink = (project) => h("a", { href: link("project", { name: project }) }, h("strong", project));
export const fileLink = (path, project) =>
  h("a", { href: link("blame", { path, project }), title: `Who changed ${path}` }, h("code", path.replace(/^\/.*(?=(\/[^/]*){3}$)/, "…")));

// A button that shows the failure of its work in its own place, and stays to be tried again.
export function action(name, label, work) {
  const button = h(name, label);
  button.addEventListener("click", async () => {
    button.disabled = true;
    await work(button).catch((error) => button.replaceChildren(...message(error.message), " Try again"));
    button.disabled = false;
  });
  return button;
}

export function select(name, label, options, chosen = "") {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  if (chosen && !pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen]);
  const items = [["", label], ...pairs].map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { name, "aria-label": label, "data-set": Boolean(chosen) }, items);
}

export const authorSelect = (labels, chosen) => (labels.author.length > 1 || chosen) && select("author", "Author", labels.author, chosen);

// Sent by Enter, and by a change to anything but its search box. `address` turns its fields into the screen's parameters.
export function form(name, screen, address, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    go(screen, address(Object.fromEntries(new FormData(event.currentTarget)), here().params), { fromForm: true });
  };
  // A date field reports a change at each digit of its year.
  const isUnfinished = ({ type, value, validity }) =>
    type === "search" || type === "textarea" || (type === "date" && (value.startsWith("0") || validity.badInput));
  const onchange = ({ target }) => isUnfinished(target) || target.form.requestSubmit();
  return h(name, { onsubmit, onchange }, children);
}
