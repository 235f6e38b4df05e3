// What every page does: choose its language, enlarge pictures, mark wide tables, and unfold for printing.
"use strict";
const words = JSON.parse(document.getElementById("words").textContent);
const root = document.documentElement;
const enlarged = document.getElementById("enlarged");

function say(text, values = {}) {
  return (words[root.lang][text] ?? text).replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

// What the reader chose outlives a reload. A browser may forbid storage, and the page then only forgets.
function remember(name, value) {
  try { sessionStorage.setItem(`${location.pathname} ${name}`, JSON.stringify(value)); } catch {}
}

function recall(name) {
  try { return JSON.parse(sessionStorage.getItem(`${location.pathname} ${name}`)); } catch { return null; }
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

document.getElementById("language").addEventListener("click", () => {
  speak(root.lang === "zh" ? "en" : "zh");
  remember("language", root.lang);
});
// A picture is a button, in the page and enlarged, so Enter and Space click it too.
document.addEventListener("click", (event) => {
  if (enlarged.open) return enlarged.close();
  const picture = event.target.closest("main .picture");
  if (!picture) return;
  Object.assign(enlarged.querySelector("img"), { src: picture.firstChild.src, alt: say("Close") });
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
// English is also what a page is made in when no language was asked for, so the browser's then decides.
speak(recall("language") ?? (navigator.language.toLowerCase().startsWith("zh") ? "zh" : root.lang));
