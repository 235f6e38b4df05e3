// The item browser. Text only ever enters the page as text nodes, so a reply cannot become markup.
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

// Drawing an item

function line(label, ...content) {
  if (content[0] === undefined) return "";
  const shown = content.some(Boolean) ? content : [say("(empty)")];
  return element("p", "line", element("span", "label", say(label)), element("span", "text", ...shown));
}

function reply(item) {
  if (!item.marked) return line("Reply", item.reply);
  const title = item.made_up ? say("made up") : say(item.step);
  const mark = (text) => Object.assign(element("mark", item.made_up ? "made-up" : "", text), { title });
  return line("Reply", ...item.marked.map((text, index) => (index % 2 ? mark(text) : text)));
}

function choice(item, [text, probability], index) {
  const bar = element("span", "bar", element("i", "fill"));
  bar.firstChild.style.width = `${probability * 100}%`;
  const name = element("span", "text", index === item.gold ? "✓ " : "", text);
  const share = element("span", "share", `${(probability * 100).toFixed(1)}%`);
  return element("div", index === item.gold ? "choice gold" : "choice", name, bar, share);
}

function picture(digest) {
  if (!data.pictures[digest]) return element("p", "muted", say("This page does not hold this item's picture."));
  return Object.assign(new Image(), { src: data.pictures[digest], alt: say("The item's picture") });
}

function card(item) {
  const read = item.read && (item.step ? `${item.read} (${say(item.step)})` : item.read);
  const answers = item.choices?.map((pair, index) => choice(item, pair, index)) ?? [
    reply(item), line("Before", item.before), line("After", item.after), line("Read as", read),
    line("Not read", item.unread && say(item.unread)), line("Reference", item.references.join(" | ") || undefined),
    line("In the picture", item.present?.[root.lang]),
  ];
  const about = [item.id, ...item.categories, item.score && say(item.score), item.cut_off && say("cut off")];
  const tag = element("span", `tag ${item.verdict.split(" ")[0]}`, say(item.verdict));
  const body = element("div", "body",
    element("p", "muted", tag, " ", about.filter(Boolean).join(" · ")),
    element("p", "question text", item.question),
    ...answers, ...(item.controls ?? []).map(([label, text]) => line(label, text)),
    line("Caption taken instead", item.caption_taken),
    item.picture_taken ? line("Picture taken instead", element("span", "pictures", picture(item.picture_taken))) : "",
    line("Review", item.review), line("Error", item.error));
  const pictures = item.pictures?.length ? element("div", "pictures", ...item.pictures.map(picture)) : "";
  return element("article", "item", pictures, body);
}

function showMore() {
  list.append(...matching.slice(list.children.length, list.children.length + PAGE).map(card));
  more.hidden = list.children.length >= matching.length;
}

// Filtering

// An unparsed or failed item counts as wrong, so "wrong" finds it too.
function results(item) {
  const found = [item.verdict];
  if (item.verdict === "unparsed" || item.verdict === "error") found.push("wrong");
  if (item.unread) found.push(`unparsed: ${item.unread}`);
  return found;
}

function plain(text) {
  return text.toLowerCase().replaceAll("_", " ");
}

function hasWords(item, wanted) {
  const texts = [item.id, item.question, item.reply, item.before, item.after, item.references, item.categories];
  item.text ??= plain([...texts, item.choices?.map((pair) => pair[0])].join("\n"));
  return wanted.every((word) => item.text.includes(word));
}

// Each option counts the items that choosing it would show.
function fill(select, all, shown, valuesOf, name) {
  const counts = new Map(all.flatMap(valuesOf).map((value) => [value, 0]));
  for (const value of shown.flatMap(valuesOf)) counts.set(value, counts.get(value) + 1);
  const values = [...counts.keys()].sort((one, other) => one.localeCompare(other, undefined, { numeric: true }));
  const chosen = select.value;
  const options = values.map((value) => new Option(`${name(value)} (${counts.get(value)})`, value));
  select.replaceChildren(new Option(`${say("All")} (${shown.length})`, ""), ...options);
  select.value = counts.has(chosen) ? chosen : "";
}

function filter() {
  const items = tasks.get(task.value);
  for (const [select, valuesOf] of [[category, (item) => item.categories], [verdict, results]]) {
    if (!items.some((item) => valuesOf(item).includes(select.value))) select.value = "";
  }
  const wanted = plain(search.value).split(/\s+/).filter(Boolean);
  const found = items.filter((item) => hasWords(item, wanted));
  const inCategory = (item) => !category.value || item.categories.includes(category.value);
  const hasResult = (item) => !verdict.value || results(item).includes(verdict.value);
  fill(category, items, found.filter(hasResult), (item) => item.categories, (value) => value);
  fill(verdict, items, found.filter(inCategory), results, (value) => value.split(": ").map((part) => say(part)).join(": "));
  matching = found.filter(inCategory).filter(hasResult);
  search.placeholder = say("Question, reply, category or id");
  document.getElementById("found").textContent = say("{count} of {total} items", { count: matching.length, total: items.length });
  list.replaceChildren();
  showMore();
}

// Saving

// As in scores.csv: a byte-order mark keeps Chinese intact, and a quote mark keeps a text from being a formula.
function save() {
  const cell = (value) => `"${String(value ?? "").replace(/^\s*[=+\-@＝＋－＠]/, "'$&").replaceAll('"', '""')}"`;
  const likeliest = (choices) => choices?.reduce((best, pair) => (pair[1] > best[1] ? pair : best))[0];
  const columns = {
    id: (item) => item.id, result: (item) => item.verdict, categories: (item) => item.categories.join("; "),
    question: (item) => item.question, reply: (item) => item.reply ?? likeliest(item.choices), read: (item) => item.read,
    before: (item) => item.before, after: (item) => item.after, reference: (item) => item.references.join(" | "),
    error: (item) => item.error,
  };
  const used = Object.entries(columns).filter(([, of]) => tasks.get(task.value).some((item) => of(item) !== undefined));
  const rows = [used.map(([name]) => name), ...matching.map((item) => used.map(([, of]) => cell(of(item))))];
  const file = new Blob(["\ufeff", rows.map((row) => `${row.join(",")}\r\n`).join("")], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${task.value}.csv` }).click();
}

task.replaceChildren(...data.tasks.map(([name, items]) => new Option(`${name} (${items.length})`, name)));
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", showMore);
document.getElementById("save").addEventListener("click", save);
for (const link of document.querySelectorAll("a[data-task]")) {
  link.addEventListener("click", () => { task.value = link.dataset.task; filter(); });
}
addEventListener("language", filter);
// After Back, a browser may put its own memory into the fields once the page has loaded.
addEventListener("pageshow", () => setTimeout(filter));
filter();
