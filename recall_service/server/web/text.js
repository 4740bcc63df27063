// Showing stored text: as typed or as the server's tree of elements, with the searched words marked.

import { api } from "./api.js";
import { h, withoutColours } from "./dom.js";

const COMMON = new Set(
  `a about an and are as at be by can did do does for from had has have how i in is it its of on or our that the this to
  was we were what when where which who why with you`.split(/\s+/),
);
const LETTERS = /[\p{L}\p{N}]/gu;
const NEAR_LETTERS = 400;
const MAX_MARKS = 2000;
const EXCERPTS_AT_ONCE = 10;
const INDENTED = /^(\t| {2,}\S|@@ )/m;
const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const letters = (text) => text.match(LETTERS)?.length ?? 0;

export function exactPattern(text = "") {
  const words = withoutColours(text).match(/\S+/g);
  return words && new RegExp(words.map(escaped).join("\\s+"), "giu");
}

// The index stems words, so a word is marked in its other forms too.
export function wordsPattern(query = "") {
  const words = (query.toLowerCase().match(/[\p{L}\p{N}_]{2,}/gu) ?? []).filter((word) => !COMMON.has(word));
  const forms = words.map((word) => {
    const stem = word.replace(/(?<=.{4})(ing|ies|ed|es|s|e|y)$/, "");
    return /^\w+$/.test(word) ? `(?<![a-z])${stem}[a-z]{0,${stem.length < 4 ? 1 : 4}}(?![a-z])` : word;
  });
  return forms.length ? new RegExp(forms.join("|"), "giu") : null;
}

export function* textNodes(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) yield walker.currentNode;
}

// A match may run across elements, as it does in highlighted code.
export function marked(element, pattern) {
  if (!pattern) return element;
  const spans = [...element.textContent.matchAll(pattern)].slice(0, MAX_MARKS).map((it) => [it.index, it.index + it[0].length]);
  let end = 0;
  for (const node of [...textNodes(element)]) {
    const start = end;
    end += node.length;
    for (const [from, to] of spans.filter(([from, to]) => from < end && to > start).reverse()) {
      const found = node.splitText(Math.max(from - start, 0));
      found.splitText(Math.min(to - Math.max(from, start), found.length));
      found.replaceWith(h("mark", found.data));
    }
  }
  return element;
}

// The names in a tree are the server's own. Stored text is only ever its strings.
const built = (node) => (Array.isArray(node) ? h(node[0], ...node.slice(1).map(built)) : node);

export function drawn({ text, tree }, pattern) {
  const element = tree ? built(tree) : h(INDENTED.test(text) ? "pre.aligned" : "pre", text);
  for (const block of element.querySelectorAll("ul, ol, blockquote, table")) block.dir = "auto";
  // Code that is wider than the screen wraps, but a table scrolls.
  for (const scroller of element.querySelectorAll(".scroll")) scroller.tabIndex = 0;
  return marked(element, pattern);
}

// Draws the Markdown in each `.markdown` excerpt below `root`. One that fails stays as it was written.
export async function drawExcerpts(root, pattern) {
  const waiting = [...root.querySelectorAll(".markdown")];
  const batches = Map.groupBy(waiting, (_, index) => Math.floor(index / EXCERPTS_AT_ONCE)).values();
  const draw = async (batch) => {
    const texts = batch.map((element) => element.textContent.replaceAll("\f", " ")).join("\f");
    const trees = await api("page/excerpts", { texts }).catch(() => []);
    for (const [index, tree] of trees.entries()) batch[index].replaceChildren(marked(built(tree), pattern));
  };
  for (const element of waiting) element.classList.remove("markdown");
  await Promise.all([...batches].map(draw));
}

// The parts of a message or a call, and a button that shows them exactly as they are stored. With `isRaw` as
// "if needed", they start so where drawing would hide every match.
export function withRaw(parts, pattern, isRaw = false, onToggle = () => {}) {
  const holder = h("div.parts");
  const raw = (part) => marked(h("pre.raw", part.text.replaceAll("\x1b", "␛")), pattern);
  const button = h("button.switch", { title: "Show the text as it is stored" }, "Raw");
  const show = () => {
    button.ariaPressed = isRaw;
    holder.replaceChildren(...parts.map((part) => (isRaw ? raw(part) : drawn(part, pattern))));
  };
  button.addEventListener("click", () => {
    onToggle((isRaw = !isRaw));
    show();
  });
  if (isRaw === "if needed") {
    const isMarked = (draw) => parts.some((part) => draw(part, pattern).querySelector("mark"));
    isRaw = Boolean(pattern) && !isMarked(drawn) && isMarked(raw);
  }
  show();
  return [holder, (isRaw || holder.textContent !== parts.map((part) => part.text).join("")) && button];
}

// Where a drawn text shows what follows `before`: the nearest mark, or else that very place. Drawing changes
// punctuation and spacing, so places are counted in letters.
export function placeIn(element, before) {
  const wanted = letters(withoutColours(before));
  const range = new Range();
  const marks = [];
  let seen = 0;
  range.selectNode(element);
  for (const node of textNodes(element)) {
    if (node.parentNode.matches("mark")) marks.push([Math.abs(seen - wanted), node.parentNode]);
    const own = [...node.data.matchAll(LETTERS)];
    const letter = own[wanted - seen];
    if (letter) range.setStart(node, letter.index), range.setEnd(node, letter.index + letter[0].length);
    seen += own.length;
  }
  const [distance, nearest] = marks.sort(([one], [other]) => one - other)[0] ?? [];
  const isRearranged = element.querySelector(".diff") || wanted >= seen;
  return distance < NEAR_LETTERS || (nearest && isRearranged) ? nearest : range;
}

// The stretch of a passage that holds the most marks, or else the one at `focus`, and where its subject starts.
export function excerpt(text, pattern, focus = 0, size = 420) {
  const places = pattern ? [...text.matchAll(pattern)].map((found) => found.index) : [];
  const marks = (start) => places.filter((at) => at >= start && at < start + size * 0.6).length;
  const best = places.reduce((leader, at) => (marks(at) > marks(leader) ? at : leader), places[0] ?? focus);
  const lead = text.length <= size ? 0 : Math.max(0, best - 90);
  const line = lead && text.slice(0, best).lastIndexOf("\n") + 1;
  const start = line >= lead ? line : lead + text.slice(lead, best).search(/ |$/);
  const shown = withoutColours(text.slice(start)).slice(0, size).replace(/\n\s*\n/g, "\n").trim();
  const cut = (start ? "… " : "") + (start + size < text.length ? shown.replace(/\s\S{0,40}$|$/, " …") : shown);
  return { text: cut, offset: [...text.slice(0, best)].length };
}

// An output's last lines, which say how it went.
export function ending(text, lines = 4) {
  const shown = text.trimEnd().split("\n").slice(-lines).join("\n").trimStart();
  const before = text.slice(0, text.trimEnd().length - shown.length);
  return { text: (before && "… ") + shown, offset: [...before].length };
}
