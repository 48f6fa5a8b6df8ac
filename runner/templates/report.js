"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function offerThemes() {
  const [button, root] = [document.getElementById("theme"), document.documentElement];
  let isDark = matchMedia("(prefers-color-scheme: dark)").matches;
  button.hidden = false;
  button.addEventListener("click", () => {
    isDark = !isDark;
    root.style.colorScheme = isDark ? "dark" : "light";
  });
}

function markWhatTheOtherLacks(side, other) {
  const left = new Map();
  for (const { dataset } of all("details", other)) left.set(dataset.key, (left.get(dataset.key) ?? 0) + 1);
  for (const decision of all("details", side)) {
    const count = left.get(decision.dataset.key) ?? 0;
    decision.classList.toggle("only", count <= 0);
    left.set(decision.dataset.key, count - 1);
  }
}

// Without this script the page lists every sample, one below the other.
function offerPairs(rows) {
  const [panels, choosers, sides] = [all("#panels article"), all("#pair select"), all("#pair .side")];
  const chooserOf = (row) => choosers[row.dataset.arm === "control" ? 0 : 1];
  const show = () => {
    sides.forEach((side, index) => side.replaceChildren(panels[choosers[index].value].cloneNode(true)));
    sides.forEach((side, index) => markWhatTheOtherLacks(side, sides[1 - index]));
    for (const row of rows) row.ariaPressed = choosers.some((chooser) => chooser.value === row.dataset.panel);
  };
  for (const chooser of choosers) {
    chooser.append(...panels.map((panel, index) => new Option(panel.dataset.name, index)));
    chooser.addEventListener("change", show);
  }
  rows.forEach((row, index) => {
    if ("typical" in row.dataset) chooserOf(row).value = index;
    row.addEventListener("click", () => {
      chooserOf(row).value = index;
      show();
    });
    row.addEventListener("keydown", (event) => {
      const next = rows[index + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
      if (next) event.preventDefault();
      next?.focus();
    });
  });
  document.getElementById("panels").hidden = true;
  document.getElementById("pair").hidden = false;
  show();
}

offerThemes();
if (all(".sample").length > 0) offerPairs(all(".sample"));
