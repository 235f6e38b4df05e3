// What every page does: choose its language, enlarge pictures, mark wide tables, and unfold for printing.
"use strict";
const words = JSON.parse(document.getElementById("words").textContent);
const root = document.documentElement;
const enlarged = document.getElementById("enlarged");

function say(text, values = {}) {
  return (words[root.lang][text] ?? text).replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

function markWideTables() {
  for (const table of document.querySelectorAll(".scroll")) {
    table.previousElementSibling.textContent = table.scrollWidth > table.clientWidth + 1 ? say("Scroll sideways for more →") : "";
  }
}

function speak(language) {
  root.lang = language;
  for (const one of document.querySelectorAll("[data-say]")) one.textContent = say(one.dataset.say);
  markWideTables();
  dispatchEvent(new Event("language"));
}

document.getElementById("language").addEventListener("click", () => speak(root.lang === "zh" ? "en" : "zh"));
document.addEventListener("click", (event) => {
  if (enlarged.open) return enlarged.close();
  if (!event.target.matches("main img")) return;
  enlarged.firstChild.src = event.target.src;
  enlarged.showModal();
});
document.addEventListener("toggle", markWideTables, true);
addEventListener("resize", markWideTables);

let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details.printed:not([open])")];
  for (const one of folded) one.open = true;
});
addEventListener("afterprint", () => folded.forEach((one) => { one.open = false; }));
speak(navigator.language.toLowerCase().startsWith("zh") ? "zh" : "en");
