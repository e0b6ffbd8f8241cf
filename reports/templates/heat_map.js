"use strict";
// A map is drawn when it is opened: all of a large backend's would be some 60,000 squares.

// The first outcome that a pair has gives its colour.
const OUTCOMES = [
  { key: "failed", name: "failed", mark: "×" },
  { key: "known", name: "known", mark: "k" },
  { key: "passed", name: "passed", mark: "" },
  { key: "fell_back", name: "fallback", mark: "f" },
  { key: "unsupported", name: "refused", mark: "–" },
  { key: "over_limit", name: "not judged", mark: "–" },
];
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const readout = document.getElementById("readout");

function drawSquare(square, { traits, pairs, findings }, row, column) {
  const seen = OUTCOMES
    .map((outcome) => ({ ...outcome, count: pairs[outcome.key]?.[row]?.[column] ?? 0 }))
    .filter(({ count }) => count > 0);
  const counts = seen.map(({ count, name }) => `${count.toLocaleString("en")} ${name}`);
  const pair = row === column ? traits[row] : `${traits[row]} + ${traits[column]}`;
  square.title = `${pair}: ${counts.join(", ") || "not reached"}`;
  square.className = seen[0]?.name ?? "unreached";
  square.tabIndex = row ? -1 : 0; // A map is one stop for Tab.
  square.ariaLabel = square.title;
  if (!seen.length) return;
  const [{ name, mark, count }] = seen;
  const total = seen.reduce((sum, outcome) => sum + outcome.count, 0);
  const strength = name === "failed" ? count / total : Math.min(1, Math.log10(count) / 3);
  square.textContent = mark;
  square.style.setProperty("--strength", `${Math.round(30 + 55 * strength)}%`);
  if (name !== "failed") return;
  const fitting = findings.filter((finding) => finding.traits.includes(row) && finding.traits.includes(column));
  square.dataset.findings = (fitting.length ? fitting : findings).map((finding) => finding.number).join();
}

function linksOf(square) {
  const { certificate } = square.closest(".map").dataset;
  const link = (text, id) =>
    Object.assign(document.createElement("a"), { textContent: text, href: `${certificate}#${id}` });
  if (square.className === "known") return [link("known deviations", "deviations")];
  const numbers = square.dataset.findings?.split(",").filter(Boolean) ?? [];
  return numbers.map((number) => link(`finding ${number}`, `finding-${number}`));
}

function describe(square) {
  readout.replaceChildren(square.title, ...linksOf(square).flatMap((link) => [" · ", link]));
}

// Where several findings have both traits, the reader picks one in the readout.
function follow(square) {
  describe(square);
  const links = readout.querySelectorAll("a");
  if (links.length === 1) links[0].click();
  else links[0]?.focus({ preventScroll: true });
}

function onKey(event) {
  const square = event.target;
  if (!square.matches(".map td")) return;
  if (event.key === "Enter") {
    event.preventDefault(); // or it would also press the link that gets the focus
    follow(square);
  } else if (event.key in STEPS) {
    event.preventDefault();
    const [down, right] = STEPS[event.key];
    const row = square.closest("tbody").rows[square.parentNode.sectionRowIndex + down];
    const next = row?.cells[Math.min(square.cellIndex + right, row.cells.length - 1)];
    if (!next?.matches("td")) return;
    [square.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  }
}

function heading(name) {
  const cell = document.createElement("th");
  cell.append(name?.cloneNode(true) ?? "");
  cell.querySelector("a")?.setAttribute("tabindex", "-1");
  return cell;
}

function draw(section) {
  const map = section.querySelector(".map");
  if (map.firstChild) return;
  const data = JSON.parse(section.querySelector("script").textContent);
  const table = document.createElement("table");
  const names = [...section.querySelector("template").content.children];
  names.forEach((name, row) => {
    const squares = table.insertRow();
    squares.append(heading(name));
    for (let column = 0; column <= row; column++) drawSquare(squares.insertCell(), data, row, column);
  });
  table.createTFoot().insertRow().append(...[null, ...names].map(heading));
  map.append(table);
}

const sections = [...document.querySelectorAll("details")];

function openLinked() {
  const id = location.hash.slice(1);
  if (id.startsWith("word-") && sections.some((section) => section.open)) return;
  const having = (verdict) => sections.find((section) => section.dataset.verdict === verdict);
  const linked = sections.find((section) => section.id === id);
  const section = linked ?? having("failed") ?? having("known") ?? sections[0];
  section.open = true;
  draw(section);
  if (linked || section.getBoundingClientRect().top > innerHeight * 0.75) section.scrollIntoView();
}

for (const section of sections) section.addEventListener("toggle", () => draw(section));
document.addEventListener("pointerover", ({ target }) => {
  // On its way to the readout's links, the pointer crosses other squares.
  if (target.matches(".map td") && !readout.contains(document.activeElement)) describe(target);
});
document.addEventListener("focusin", ({ target }) => target.matches(".map td") && describe(target));
document.addEventListener("click", ({ target }) => target.matches(".map td") && follow(target));
document.addEventListener("keydown", onKey);
window.addEventListener("hashchange", openLinked);
openLinked();
