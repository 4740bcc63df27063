// Keeping selected text selected when its screen is drawn again.

import { keyed } from "./place.js";
import { textNodes } from "./text.js";

const main = document.querySelector("main");

// Each end as a count of characters into its item.
export function selected() {
  const selection = getSelection();
  if (selection.isCollapsed || !main.contains(selection.anchorNode) || !main.contains(selection.focusNode)) return null;
  const end = (node, offset) => {
    const item = (node.closest ? node : node.parentElement).closest("[data-key]");
    const before = new Range();
    before.setStart(item ?? main, 0);
    before.setEnd(node, offset);
    return { key: item?.dataset.key, chars: String(before).length };
  };
  const ends = [end(selection.anchorNode, selection.anchorOffset), end(selection.focusNode, selection.focusOffset)];
  return { ends, text: String(selection.getRangeAt(0)) };
}

// Only if the same text is still there.
export function selectAgain({ ends, text }) {
  const place = ({ key, chars }) => {
    const item = key ? keyed(key) : main;
    for (const node of item ? textNodes(item) : []) {
      if (chars <= node.length) return [node, chars];
      chars -= node.length;
    }
  };
  const [places, selection] = [ends.map(place), getSelection()];
  if (!places.every(Boolean)) return;
  selection.setBaseAndExtent(...places.flat());
  if (String(selection.getRangeAt(0)) !== text) selection.removeAllRanges();
}
