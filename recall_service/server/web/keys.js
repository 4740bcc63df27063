// The keys that work on every screen.

import { go } from "./api.js";
import { belowBars, searchBox } from "./place.js";

const main = document.querySelector("main");
const tabs = [...document.querySelectorAll(".bar nav a")];

// From the item that has the focus, or from the top of the window if that has been scrolled away.
function step(by) {
  const stops = [...main.querySelectorAll("[data-stop], .more")];
  const at = stops.indexOf(document.activeElement);
  const { top, bottom } = document.activeElement.getBoundingClientRect();
  const edge = belowBars();
  const inView = () => stops.find((stop) => stop.getBoundingClientRect().top >= edge);
  (at < 0 || bottom < 0 || top > innerHeight ? inView() : stops[at + by])?.focus();
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const { key, target } = event;
  const isTyping = target.matches("input:not([type=checkbox]), select, textarea");
  const box = searchBox();
  const link = tabs[key - 1] ?? main.querySelector(`a[data-shortcut="${CSS.escape(key)}"]`);
  if (key === "Escape" && isTyping) main.focus({ preventScroll: true });
  else if (key === "ArrowDown" && target === box && !box.value.includes("\n", box.selectionEnd)) step(1);
  else if (key === "Enter" && target === box && !event.shiftKey) box.form.requestSubmit();
  else if (isTyping) return;
  else if (key === "/" && box) box.focus(), box.select();
  else if (key === "/") go("search");
  else if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else if (link) link.click();
  else return;
  event.preventDefault();
});
