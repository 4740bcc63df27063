// Keeping the reader's place. Each entry of the history has a memo: where it was scrolled to, how much was loaded and
// what was unfolded. A memo holds no stored text, so going back reads the memory again.

const main = document.querySelector("main");
const KEPT_MEMOS = 200;
export const keyed = (key) => key && main.querySelector(`[data-key="${CSS.escape(key)}"]`);
export const searchBox = () => main.querySelector("[type=search], textarea");
let entry = null;
export let memo = {};

export const belowBars = () => parseFloat(getComputedStyle(main).getPropertyValue("--bars"));

// The first item that shows below the bars, and how far down it is.
export function anchor() {
  const edge = belowBars();
  const item = [...main.querySelectorAll("[data-key]")].find((it) => it.getBoundingClientRect().bottom > edge);
  const focus = document.activeElement?.closest("[data-key]")?.dataset.key;
  return { key: scrollY > 0 ? item?.dataset.key : undefined, top: item?.getBoundingClientRect().top, y: scrollY, focus };
}

// Call it while the screen that is being left still shows.
export function leave(isDrawn) {
  if (entry === null) return;
  if (isDrawn) memo.anchor = anchor();
  const memos = Object.entries({ ...JSON.parse(sessionStorage.getItem("memos")), [entry]: memo });
  sessionStorage.setItem("memos", JSON.stringify(Object.fromEntries(memos.slice(-KEPT_MEMOS))));
}

export function arrive() {
  if (!history.state) history.replaceState(`entry ${Math.random()}`, "");
  entry = history.state;
  memo = JSON.parse(sessionStorage.getItem("memos"))?.[entry] ?? {};
}

// To the first of these anchors whose item is still there.
export function restore(...anchors) {
  const found = anchors.find((it) => !it.key || keyed(it.key)) ?? anchors[0];
  const item = keyed(found.key);
  scrollTo(0, item ? scrollY + item.getBoundingClientRect().top - found.top : found.y);
  const focused = keyed(found.focus);
  (focused?.matches("[data-stop]") ? focused : focused?.querySelector("[data-stop]"))?.focus({ preventScroll: true });
}

// What the reader has begun: a search that is not sent yet, or an open outline. Gives a function that puts it back.
export function unfinished() {
  const [typed, popover] = [searchBox()?.value, main.querySelector(":popover-open")?.id];
  return () => {
    if (typed !== undefined && searchBox() && searchBox().value !== typed) searchBox().value = typed;
    if (popover) document.getElementById(popover)?.togglePopover(true);
  };
}

// Puts a screen in. A field that is being typed in never leaves the document, or it would lose its cursor.
export function replaceScreen(screen, isTyping) {
  const field = main.contains(document.activeElement) && document.activeElement.name ? document.activeElement : null;
  const twin = field && screen.querySelector(`[name="${field.name}"]`);
  const path = (node, top) => (node === top ? [] : [...path(node.parentNode, top), node]);
  const [kept, fresh] = twin ? [path(field, main), [screen, ...path(twin, screen)]] : [];
  if (!isTyping || !twin || field.type === "select-one" || kept.length !== fresh.length) {
    main.replaceChildren(screen);
    return twin;
  }
  for (const [depth, node] of kept.entries()) {
    if (!depth) continue;
    const siblings = [...fresh[depth].parentNode.childNodes];
    for (const old of [...node.parentNode.childNodes]) if (old !== node) old.remove();
    node.before(...siblings.slice(0, siblings.indexOf(fresh[depth])));
    node.after(...siblings.slice(siblings.indexOf(fresh[depth]) + 1));
    node.toggleAttribute("data-set", fresh[depth].hasAttribute("data-set"));
  }
  return field;
}
