// Showing stored text: the searched words marked, and a little Markdown. No link is live, no image loads, and HTML stays as typed.

import { h } from "./dom.js";

const COMMON = new Set(
  `a about an and are as at be by can did do does for from had has have how i in is it its of on or our that the this to
  was we were what when where which who why with you`.split(/\s+/),
);
const INLINE = /(`[^`\n]+`|\*\*[^*\n]+\*\*|(?<![\w\]!])\[[^[\]\n]{1,200}\]\([^\s()]{1,400}\))/;
const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

export const exactPattern = (text) => (text ? new RegExp(`(${escaped(text)})`, "iu") : null);

// The index stems words, so a word is marked in its other forms too.
export function wordsPattern(query = "") {
  const words = (query.toLowerCase().match(/[\p{L}\p{N}_]{2,}/gu) ?? []).filter((word) => !COMMON.has(word));
  const forms = words.map((word) => {
    const stem = word.replace(/(?<=.{4})(ing|ies|ed|es|s|e|y)$/, "");
    return /^\w+$/.test(word) ? `(?<![a-z])${stem}[a-z]{0,${stem.length < 4 ? 1 : 4}}(?![a-z])` : word;
  });
  return forms.length ? new RegExp(`(${forms.join("|")})`, "iu") : null;
}

export const marked = (text, pattern) =>
  pattern ? text.split(pattern).map((part, index) => (index % 2 ? h("mark", part) : part)) : text;

export const inline = (text, pattern) =>
  text.split(INLINE).map((part, index) => {
    if (index % 2 === 0) return marked(part, pattern);
    if (part[0] === "`") return h("code", marked(part.slice(1, -1), pattern));
    if (part[0] === "*") return h("strong", inline(part.slice(2, -2), pattern));
    const [label, target] = part.slice(1, -1).split("](");
    return h("span.reference", { title: target }, inline(label, pattern));
  });

// The stretch of a passage that holds the most marks.
export function excerpt(text, pattern, size = 420) {
  text = text.replace(/^#{1,6} |^```\w*$/gm, "").replace(/\n\s*\n/g, "\n").trim();
  const places = pattern ? [...text.matchAll(new RegExp(pattern, "giu"))].map((found) => found.index) : [];
  const marks = (start) => places.filter((at) => at >= start && at < start + size * 0.6).length;
  const best = text.length <= size ? 0 : places.reduce((leader, at) => (marks(at) > marks(leader) ? at : leader), 0);
  const lead = Math.max(0, best - 90);
  const line = text.slice(0, best).lastIndexOf("\n") + 1;
  const start = line >= lead ? line : lead + text.slice(lead, best).search(/ |$/);
  const shown = text.slice(start, start + size).trim();
  return (start ? "… " : "") + (start + size < text.length ? shown.replace(/\s\S{0,40}$|$/, " …") : shown);
}

export function prose(text, pattern) {
  const parts = text.split(/^ *```.*\n([^]*?)(?:^ *``` *$|(?![^]))/m);
  return h("div.prose", parts.map((part, index) => (index % 2 ? h("pre", marked(part, pattern)) : lines(part, pattern))));
}

function lines(text, pattern) {
  const parts = text.split(/(^#{1,6} .*$|(?:^\|.*\| *$\n?){3,}|^ *(?:[-*]|\d+\.) .*$|^---+$|\n\n)/m);
  return parts.map((part, index) => {
    if (!part.trim()) return null;
    if (index % 2 === 0) return h("p", inline(part.replace(/^\n+|\n+$/g, ""), pattern));
    if (part[0] === "#") return h("p.heading", inline(part.replace(/^#+ /, ""), pattern));
    if (part[0] === "|") return table(part, pattern);
    const [, indent, bullet, rest] = part.match(/^( *)([-*]|\d+\.) (.*)/) ?? [];
    if (!bullet) return h("hr");
    const item = { "--depth": Math.min(indent.length >> 1, 4) };
    return h("p.item", item, h("span.bullet", bullet.length > 1 ? bullet : "•"), h("span", inline(rest, pattern)));
  });
}

function table(text, pattern) {
  const rows = text.trim().split("\n").filter((row) => !/^[|:\- ]+$/.test(row));
  const cells = (row, tag) => row.trim().slice(1, -1).split(/(?<!\\)\|/).map((cell) => h(tag, inline(cell.trim(), pattern)));
  return h("div.scroll", h("table", rows.map((row, index) => h("tr", cells(row, index ? "td" : "th")))));
}
