// The item browser. Text only ever enters the page as text nodes, so a reply cannot become markup.
"use strict";
const PAGE = 30;
const data = JSON.parse(document.getElementById("data").textContent);
const tasks = new Map(data.tasks);
const form = document.querySelector(".filters");
const { task, category, verdict, search } = form.elements;
const list = document.getElementById("list");
const more = document.getElementById("more");
let matching = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function fill(select, values, all) {
  const options = [...new Set(values)].map((value) => new Option(value, value));
  select.replaceChildren(...(all ? [new Option(all, "")] : []), ...options);
}

function line(label, text) {
  return text === undefined ? "" : element("p", "line", element("span", "label", label), element("span", "text", text || "(empty)"));
}

function reply(item) {
  if (!item.marked) return line("Reply", item.reply);
  const [before, read, after] = item.marked;
  const mark = Object.assign(element("mark", "", read), { title: `Read as the answer: ${item.step}` });
  return element("p", "line", element("span", "label", "Reply"), element("span", "text", before, mark, after));
}

function choice(item, [text, probability], index) {
  const bar = element("span", "bar", element("i", "fill"));
  bar.firstChild.style.width = `${probability * 100}%`;
  const name = element("span", "text", index === item.gold ? "✓ " : "", text);
  return element("div", index === item.gold ? "choice gold" : "choice", name, bar, `${(probability * 100).toFixed(1)}%`);
}

function card(item) {
  const pictures = (item.pictures || []).filter((digest) => data.pictures[digest]).map((digest) =>
    Object.assign(new Image(), { src: data.pictures[digest], alt: "The item's picture" }));
  const answers = item.choices
    ? item.choices.map((pair, index) => choice(item, pair, index))
    : [reply(item), line("Read as", item.read && [item.read, item.step && `(${item.step})`].filter(Boolean).join(" ")),
      line("Not read", item.unread), line("Reference", item.references.join(" | ") || undefined)];
  const about = [item.id, ...item.categories, item.score, item.cut_off && "cut off"].filter(Boolean).join(" · ");
  const body = element("div", "body",
    element("p", "muted", element("span", `tag ${item.verdict.split(" ")[0]}`, item.verdict), " ", about),
    element("p", "question text", item.question),
    ...answers, ...(item.controls || []).map(([label, text]) => line(label, text)), line("Review", item.review), line("Error", item.error));
  return element("article", "item", pictures.length ? element("div", "pictures", ...pictures) : "", body);
}

function showMore() {
  list.append(...matching.slice(list.children.length, list.children.length + PAGE).map(card));
  more.hidden = list.children.length >= matching.length;
}

function filter() {
  const items = tasks.get(task.value);
  const words = search.value.toLowerCase();
  const text = (item) => item.text ??= [item.id, item.question, item.reply, item.references, item.choices?.map((pair) => pair[0])].join("\n").toLowerCase();
  matching = items.filter((item) =>
    (!category.value || item.categories.includes(category.value))
    && (!verdict.value || [item.verdict, `unparsed: ${item.unread}`].includes(verdict.value))
    && (!words || text(item).includes(words)));
  document.getElementById("found").textContent = `${matching.length} of ${items.length} items`;
  list.replaceChildren();
  showMore();
}

function openTask() {
  const items = tasks.get(task.value);
  fill(category, items.flatMap((item) => item.categories).sort(), "All");
  const causes = items.filter((item) => item.unread).map((item) => `unparsed: ${item.unread}`);
  fill(verdict, ["right", "wrong", "unparsed", ...causes.sort(), ...items.map((item) => item.verdict)], "All");
  filter();
}

form.addEventListener("input", (event) => (event.target === task ? openTask() : filter()));
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", showMore);
for (const link of document.querySelectorAll("a[data-task]")) {
  link.addEventListener("click", () => { task.value = link.dataset.task; openTask(); });
}
fill(task, tasks.keys());
openTask();
