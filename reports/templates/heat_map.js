"use strict";
// A map is drawn when it is opened: all of a large backend's would be some 60,000 squares.

// The first outcome that a pair has gives its colour.
const OUTCOMES = [
  { key: "failed", name: "failed", mark: "×" },
  { key: "known", name: "known", mark: "k" },
  { key: "passed", name: "passed", mark: "" },
  { key: "unsupported", name: "refused", mark: "–" },
];

function drawSquare(square, { traits, pairs }, row, column) {
  const seen = OUTCOMES
    .map((outcome) => ({ ...outcome, count: pairs[outcome.key]?.[row]?.[column] ?? 0 }))
    .filter(({ count }) => count > 0);
  const counts = seen.map(({ count, name }) => `${count.toLocaleString("en")} ${name}`);
  const pair = row === column ? traits[row] : `${traits[row]} + ${traits[column]}`;
  square.title = `${pair}: ${counts.join(", ") || "not reached"}`;
  square.className = seen[0]?.name ?? "unreached";
  if (!seen.length) return;
  const [{ name, mark, count }] = seen;
  const total = seen.reduce((sum, outcome) => sum + outcome.count, 0);
  const strength = name === "failed" ? count / total : Math.min(1, Math.log10(count) / 3);
  square.textContent = mark;
  square.style.setProperty("--strength", `${Math.round(30 + 55 * strength)}%`);
}

function heading(text) {
  const cell = document.createElement("th");
  cell.appendChild(document.createElement("span")).textContent = text;
  return cell;
}

function draw(section) {
  const map = section.querySelector(".map");
  if (map.firstChild) return;
  const data = JSON.parse(section.querySelector("script").textContent);
  const table = document.createElement("table");
  data.traits.forEach((trait, row) => {
    const squares = table.insertRow();
    squares.append(heading(trait));
    for (let column = 0; column <= row; column++) drawSquare(squares.insertCell(), data, row, column);
  });
  table.createTFoot().insertRow().append(...["", ...data.traits].map(heading));
  map.append(table);
}

const sections = [...document.querySelectorAll("details")];

function openLinked() {
  const id = location.hash.slice(1);
  const section = sections.find((candidate) => candidate.id === id) ?? sections[0];
  section.open = true;
  draw(section);
  if (section.id === id) section.scrollIntoView();
}

for (const section of sections) section.addEventListener("toggle", () => draw(section));
document.addEventListener("pointerover", ({ target }) => {
  if (target.matches(".map td")) document.getElementById("readout").textContent = target.title;
});
window.addEventListener("hashchange", openLinked);
openLinked();
