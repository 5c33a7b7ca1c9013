// The list, its filters and the keys. Only one page of the list is ever in the document.
const PAGE = 25;
const FILTERS = ["search", "column", "state", "least", "most", "order"];
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const plain = (words) => words.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const say = (words) => (byId("said").textContent = words);
const list = byId("list");
// An entry that gets a verdict stays in `shown` until the filter changes, so nothing jumps.
let view = "suggestions";
let shown = [];
let at = 0;
let first = 0;

function filter() {
  for (const part of all("[data-in]")) part.hidden = !part.dataset.in.includes(view);
  for (const tab of all("[data-view]")) tab.setAttribute("aria-pressed", tab.dataset.view === view);
  if (byId("state").selectedOptions[0]?.hidden) byId("state").value = "";
  const value = (id) => (byId(id).parentElement.hidden ? "" : byId(id).value);
  const [search, column, state, least, most, order] = FILTERS.map(value);
  const words = plain(search).split(/\s+/).filter(Boolean);
  shown = views[view].filter(
    (entry) =>
      (!column || entry.column === +column) &&
      (!least || entry.percent >= +least) &&
      (!most || entry.percent <= +most) &&
      (!state || entry.state === state) &&
      words.every((word) => (entry.plain ??= plain(entry.words)).includes(word)),
  );
  if (+order) shown.sort((one, other) => order * (one.percent - other.percent));
  if (order === "open") shown.sort((one, other) => one.written - other.written || other.percent - one.percent);
  at = 0;
  draw();
}

function draw() {
  const hadFocus = list.contains(document.activeElement);
  first = at - (at % PAGE);
  const cards = shown.slice(first, first + PAGE);
  const card = (entry) => element("article", { class: "card", "aria-label": entry.label }, ...entry.parts());
  list.replaceChildren(...cards.map(card));
  byId("pages").hidden = shown.length <= PAGE;
  byId("page").textContent = `Page ${first / PAGE + 1} of ${Math.ceil(shown.length / PAGE).toLocaleString("en")}`;
  byId("back").disabled = !first;
  byId("on").disabled = first + PAGE >= shown.length;
  mark();
  tally();
  if (hadFocus) list.children[at - first]?.focus({ preventScroll: true });
}

// Tab stops only at the current card, so that the footer is in reach.
function mark() {
  [...list.children].forEach((card, place) => {
    for (const part of [card, ...all("button", card)]) part.tabIndex = first + place === at ? 0 : -1;
  });
}

const undecided = () => shown.filter((entry) => entry.chosen?.length && entry.state !== "decided");

function tally() {
  const decided = shown.filter((entry) => entry.state === "decided").length;
  const total = count(views[view].length, view.slice(0, -1));
  const part = shown.length < views[view].length ? `${shown.length.toLocaleString("en")} of ` : "";
  byId("count").textContent = part + total + (decided ? `, ${decided.toLocaleString("en")} decided` : "");
  const left = undecided().length;
  byId("bulk").replaceChildren(`Accept all ${left.toLocaleString("en")} undecided`);
  byId("bulk").disabled = !left;
  byId("undo").disabled = !verdicts.steps.length;
  byId("total").textContent = count(verdicts.size, "verdict");
  byId("unsaved").hidden = !(verdicts.isStorageOff || verdicts.unsaved.size);
}

function go(place) {
  at = Math.max(0, Math.min(place, shown.length - 1));
  if (at < first || at >= first + PAGE) draw();
  else mark();
  list.children[at - first]?.focus({ preventScroll: true });
  list.children[at - first]?.scrollIntoView({ block: "nearest" });
}

function decide(changes, movesOn) {
  if (!changes?.length) return;
  const entry = shown[at];
  verdicts.add(changes);
  list.children[at - first].replaceChildren(...entry.parts());
  tally();
  say(`${entry.label}: ${entry.outcome}.`);
  go(movesOn ? at + 1 : at);
}

function acceptShown() {
  const entries = undecided();
  if (!entries.length) return;
  verdicts.add(entries.flatMap((entry) => entry.accept()));
  draw();
  go(at);
  say(`Accepted ${count(entries.length, "suggestion")}. Undo takes them all back.`);
}

function undo() {
  if (!verdicts.steps.length) return;
  const step = verdicts.undo();
  const [[column, , , row]] = step;
  const cells = new Set(step.flatMap(([own, , , ...rows]) => rows.map((each) => `${each} ${own}`)));
  const place = shown.findIndex((entry) => entry.row === row && entry.column === column);
  draw();
  go(cells.size === 1 && place >= 0 ? place : at);
  say(`Undone: ${cells.size > 1 ? count(cells.size, "cell") : `${data.columns[column].name} of ${nameOf(row)}`}.`);
}

function download() {
  const href = URL.createObjectURL(new Blob([verdicts.csv()], { type: "text/csv" }));
  const name = `${data.title.replace(/\.\w{2,7}$/, "")}.verdicts.csv`;
  element("a", { href, download: name }).click();
  say(`Downloaded ${count(verdicts.size, "verdict")}.`);
}

function show(name) {
  view = name;
  filter();
}

// What was typed, with known values as the sheet spells them.
function typedValues() {
  const { separator, values } = data.columns[shown[at].column];
  const known = [...shown[at].options, ...values];
  const spelt = (own) => (known.includes(own) ? own : known.find((v) => v.toLowerCase() === own.toLowerCase()));
  const typed = byId("typed").value.trim();
  const parts = separator && !spelt(typed) ? typed.split(separator.trim() || separator) : [typed];
  return parts.map((part) => spelt(part.trim()) ?? part.trim()).filter(Boolean);
}

function offer() {
  const { values } = data.columns[shown[at].column];
  const typed = plain(byId("typed").value.trim());
  const offered = values.filter((value) => plain(value).includes(typed)).slice(0, 50);
  byId("known").replaceChildren(...offered.map((value) => element("option", { value })));
  const fresh = typedValues().filter((value) => !values.includes(value));
  byId("typed-note").textContent = fresh.length ? `New to this column: ${fresh.join(", ")}` : "A known value, or a new one.";
}

function type() {
  if (!(shown[at] instanceof Suggestion)) return;
  byId("typing-title").textContent = shown[at].label;
  byId("typed").value = "";
  offer();
  byId("typing").showModal();
}

const DECIDING = {
  a: () => decide(shown[at]?.accept?.(), true),
  r: () => decide(shown[at]?.reject?.(), true),
  c: () => decide(shown[at]?.clear?.(), false),
  t: type,
  A: acceptShown,
  u: undo,
  d: download,
};
const MOVING = {
  j: () => go(at + 1),
  k: () => go(at - 1),
  ArrowDown: () => go(at + 1),
  ArrowUp: () => go(at - 1),
  ArrowRight: () => go(first + PAGE),
  ArrowLeft: () => go(first - PAGE),
  v: () => {
    const names = Object.keys(views);
    show(names[(names.indexOf(view) + 1) % names.length]);
    go(0);
  },
  "/": () => byId("search").select(),
  "?": () => byId("keys").showModal(),
};

function actionOf(key) {
  const value = shown[at]?.options?.[key - 1];
  if (value === undefined) return DECIDING[key] ?? MOVING[key];
  return () => decide(shown[at].choose(value), !shown[at].isSet);
}

document.addEventListener("keydown", (event) => {
  if (event.isComposing || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input, select")) {
    if (!["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    return go(at);
  }
  // Caps Lock must not turn "accept" into "accept all".
  let key = event.key;
  if (key.length === 1) key = event.shiftKey ? key.toUpperCase() : key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) key = key === "z" && !event.altKey ? "u" : "";
  const action = actionOf(key);
  if (!action || (key.startsWith("Arrow") && event.target.matches(".wide"))) return;
  event.preventDefault();
  if (!event.repeat || key in MOVING) action();
});

list.addEventListener("click", (event) => {
  const card = event.target.closest(".card");
  if (!card) return;
  at = first + [...list.children].indexOf(card);
  mark();
  // The second click of a double click may land on a card that has moved up.
  if (event.detail < 2) actionOf(event.target.closest("[data-key]")?.dataset.key)?.();
});

byId("typing").addEventListener("submit", (event) => {
  event.preventDefault();
  const [entry, typed] = [shown[at], typedValues()];
  byId("typing").close();
  if (typed.length) decide(entry.pick(entry.isSet ? [...entry.picked, ...typed] : typed), !entry.isSet);
});
byId("typed").addEventListener("input", offer);
byId("filters").addEventListener("input", filter);
// After a choice by mouse, the keys work on the list again.
let byPointer = false;
for (const kind of ["pointerdown", "keydown"]) addEventListener(kind, () => (byPointer = kind !== "keydown"));
byId("filters").addEventListener("change", ({ target }) => byPointer && target.matches("select") && target.blur());
for (const tab of all("[data-view]")) tab.addEventListener("click", () => show(tab.dataset.view));
for (const own of all("[data-close]")) own.addEventListener("click", () => own.closest("dialog").close());
const BUTTONS = { bulk: "A", undo: "u", download: "d", help: "?", back: "ArrowLeft", on: "ArrowRight" };
for (const [id, key] of Object.entries(BUTTONS)) byId(id).addEventListener("click", () => actionOf(key)());

addEventListener("storage", () => {
  verdicts.load();
  draw();
});
addEventListener("beforeunload", (event) => {
  const filters = FILTERS.map((id) => byId(id).value);
  history.replaceState({ key: data.key, view, filters, entry: views[view].indexOf(shown[at]) }, "");
  if (verdicts.unsaved.size) event.preventDefault();
});

// A reload comes back to the same place.
const before = history.state?.key === data.key ? history.state : null;
before?.filters.forEach((value, place) => (byId(FILTERS[place]).value = value));
show(before?.view ?? view);
if (before) go(shown.indexOf(views[view][before.entry]));
say("j and k move, a accepts, r rejects, a digit chooses, t types a value.");
