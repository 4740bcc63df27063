// Draws the screen that the address names, keeps it up to date, and handles the theme.

import { api, here } from "./api.js";
import { empty, h } from "./dom.js";
import { fleet } from "./fleet.js";
import { journal } from "./journal.js";
import "./keys.js";
import { notes } from "./notes.js";
import { anchor, arrive, leave, memo, replaceScreen, restore, unfinished } from "./place.js";
import { blame, project, projects } from "./projects.js";
import { search } from "./search.js";
import { selectAgain, selected } from "./selection.js";
import { session } from "./session.js";

const SCREENS = new Map(Object.entries({ search, session, journal, notes, fleet, projects, project, blame }));
const TABS = new Map(Object.entries({ project: "projects", blame: "projects" }));
const POLL_MS = 2000;
const main = document.querySelector("main");
const tabs = [...document.querySelectorAll(".bar nav a")];
let drawings = 0;
let version = {};

// `inPlace` draws the same screen again under the reader.
async function draw({ inPlace = false, isTyping = inPlace } = {}) {
  const drawing = ++drawings;
  leave(main.ariaBusy === "false");
  if (!inPlace) {
    arrive();
    main.ariaBusy = "true";
  }
  const { screen, params } = here();
  const { title, content, shown } = await (SCREENS.get(screen) ?? search)(params).catch(failure);
  if (drawing !== drawings) return; // The person has moved on.
  const anchors = [main.ariaBusy === "false" && anchor(), memo.anchor].filter(Boolean);
  const [selection, resume] = inPlace ? [selected(), unfinished()] : [];
  const field = replaceScreen(h("div", content), isTyping);
  resume?.();
  main.dataset.screen = screen;
  document.title = `${title} · funes`;
  for (const tab of tabs) tab.ariaCurrent = tab.hash === `#/${TABS.get(screen) ?? screen}` ? "page" : null;
  const isKept = field === document.activeElement; // Focusing a date again would move its cursor to the month.
  if (!inPlace && !isKept) (main.querySelector("[data-focus]") ?? main).focus({ preventScroll: true });
  if (anchors.length) restore(...anchors);
  else scrollTo(0, 0);
  shown?.(!anchors.length);
  if (!isKept) field?.focus({ preventScroll: true });
  if (selection) selectAgain(selection);
  main.ariaBusy = "false";
}

function failure(error) {
  if (error.status !== 401) {
    const title = error.status === 404 ? "Not in this memory" : "That did not work";
    return { title, content: [h("h1.unseen", title), empty(title, error.message, h("a.button", { href: "#/search" }, "Back to search"))] };
  }
  const input = h("input", { type: "password", "aria-label": "Token", "data-focus": true });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", input.value.trim().replace(/[^ -~]/g, "?"));
    start();
  };
  const why = sessionStorage.getItem("token") ? "That token was refused." : "This server needs its token.";
  const text = `${why} It is the value of \`FUNES_SERVE_TOKEN\` or, if that is not set, the file \`serve.token\` in the owner's funes home. It is kept until you close this tab.`;
  return { title: "Locked", content: empty("Locked", text, h("form.row", { onsubmit }, input, h("button.primary", "Unlock"))) };
}

function readVersion() {
  const { screen, params } = here();
  return api("page/version", { session_id: screen === "session" ? params.id : null }).catch(() => version);
}

// The version is read first, so that nothing can change unnoticed while the screen loads.
async function start() {
  version = await readVersion();
  await draw();
}

async function catchUp() {
  if (document.hidden || main.ariaBusy === "true") return;
  const [before, drawing] = [version, drawings];
  const now = await readVersion();
  if (drawing !== drawings) return;
  version = now;
  const isSameSession = now.session && now.session === before.session;
  if (now.memory !== before.memory && !isSameSession) await draw({ inPlace: true });
}

const root = document.documentElement;
root.style.colorScheme = localStorage.getItem("theme") ?? "";
document.querySelector("#theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (root.style.colorScheme || system) === "dark" ? "light" : "dark";
  root.style.colorScheme = other === system ? "" : other;
  localStorage.setItem("theme", root.style.colorScheme);
});

// A link to the open screen changes no address, and would do nothing.
addEventListener("click", (event) => {
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (!isPlain || event.target.closest("a")?.href !== location.href) return;
  event.preventDefault();
  history.replaceState(null, "");
  draw();
});
history.scrollRestoration = "manual";
addEventListener("popstate", () => draw());
addEventListener("redraw", (event) => draw(event.detail));
addEventListener("pagehide", () => leave(main.ariaBusy === "false"));
document.addEventListener("visibilitychange", catchUp);
start().then(async () => {
  for (;;) await new Promise((resolve) => setTimeout(resolve, POLL_MS)).then(catchUp);
});
