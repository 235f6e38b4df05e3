// The item browser. Text only ever enters the page as text nodes, so a reply cannot become markup.
const PAGE = 30;
const data = JSON.parse(document.getElementById("data").textContent);
const tasks = new Map(data.tasks);
const form = document.querySelector(".filters");
const { task, category, verdict, order, search } = form.elements;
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

function categoryName(key) {
  return tasks.get(task.value).names[key][root.lang];
}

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
  const image = Object.assign(new Image(), { src: data.pictures[digest], alt: say("The item's picture") });
  return Object.assign(element("button", "picture", image), { type: "button", title: say("Enlarge") });
}

// As in `loss 2.130`, or in a comparison `loss 2.130 → 3.400 (+1.270)`.
function grade(item) {
  if (item.value === undefined) return "";
  const { metric, percent } = tasks.get(task.value);
  const shown = (value) => (percent ? `${(value * 100).toFixed(1)}%` : value.toFixed(3));
  if (!item.values) return `${metric} ${shown(item.value)}`;
  return `${metric} ${item.values.map(shown).join(" → ")} (${item.value > 0 ? "+" : ""}${shown(item.value).replace("%", "")})`;
}

function card(item) {
  const read = item.read && (item.step ? `${item.read} (${say(item.step)})` : item.read);
  const answers = item.choices?.map((pair, index) => choice(item, pair, index)) ?? [
    reply(item), line("Before", item.before), line("After", item.after), line("Read as", read),
    line("Not read", item.unread && say(item.unread)), line("Reference", item.references.join(" | ") || undefined),
    line("In the picture", item.present?.[root.lang]),
  ];
  const tokens = item.tokens && say("{count} tokens", { count: item.tokens });
  const about = [item.id, ...item.categories.map(categoryName), grade(item), tokens, item.cut_off && say("cut off")];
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
  if (item.values) found.push(item.value > 0 ? "rose" : "fell");
  return [...new Set(found)];
}

function plain(text) {
  return text.toLowerCase().replaceAll("_", " ");
}

function hasWords(item, wanted) {
  const categories = () => item.categories.map((key) => Object.values(tasks.get(task.value).names[key]));
  const texts = [item.id, item.question, item.reply, item.before, item.after, item.references];
  item.text ??= plain([...texts, categories(), item.choices?.map((pair) => pair[0])].join("\n"));
  return wanted.every((word) => item.text.includes(word));
}

// Each option counts the items that choosing it would show.
function fill(select, chosen, all, shown, valuesOf, name) {
  const counts = new Map(all.flatMap(valuesOf).map((value) => [value, 0]));
  for (const value of shown.flatMap(valuesOf)) counts.set(value, counts.get(value) + 1);
  const values = [...counts.keys()].sort((one, other) => one.localeCompare(other, undefined, { numeric: true }));
  const options = values.map((value) => new Option(`${name(value)} (${counts.get(value)})`, value));
  select.replaceChildren(new Option(`${say("All")} (${shown.length})`, ""), ...options);
  select.value = chosen;
}

function fillOrder(chosen, { items, metric }) {
  const names = items.some((item) => item.values)
    ? ["Largest move first", "Largest rise first", "Largest fall first"]
    : ["As listed", "Highest {metric} first", "Lowest {metric} first"];
  order.replaceChildren(...["", "highest", "lowest"].map((value, at) => new Option(say(names[at], { metric }), value)));
  order.value = metric ? chosen : "";
  order.parentNode.hidden = !metric;
}

// Items with no value come last either way.
function sorted(items) {
  if (!order.value) return items;
  const sign = order.value === "highest" ? -1 : 1;
  const valued = items.filter((item) => item.value !== undefined).sort((one, other) => sign * (one.value - other.value));
  return [...valued, ...items.filter((item) => item.value === undefined)];
}

function filter(choices) {
  const chosen = { ...Object.fromEntries(new FormData(form)), ...choices };
  task.value = tasks.has(chosen.task) ? chosen.task : data.tasks[0][0];
  if (search.value !== chosen.search) search.value = chosen.search; // Setting it would interrupt a Chinese input method.
  const { items, note } = tasks.get(task.value);
  if (!items.some((item) => item.categories.includes(chosen.category))) chosen.category = "";
  if (!items.some((item) => results(item).includes(chosen.verdict))) chosen.verdict = "";
  const wanted = plain(search.value).split(/\s+/).filter(Boolean);
  const found = items.filter((item) => hasWords(item, wanted));
  const inCategory = (item) => !chosen.category || item.categories.includes(chosen.category);
  const hasResult = (item) => !chosen.verdict || results(item).includes(chosen.verdict);
  fill(category, chosen.category, items, found.filter(hasResult), (item) => item.categories, categoryName);
  fill(verdict, chosen.verdict, items, found.filter(inCategory), results, (value) => value.split(": ").map((part) => say(part)).join(": "));
  fillOrder(chosen.order ?? "", tasks.get(task.value));
  remember("filters", Object.fromEntries(new FormData(form)));
  matching = sorted(found.filter(inCategory).filter(hasResult));
  document.getElementById("held").textContent = note?.[root.lang] ?? "";
  search.placeholder = say("Question, reply, category or id");
  document.getElementById("found").textContent = say("{count} of {total} items", { count: matching.length, total: items.length });
  list.replaceChildren();
  showMore();
}

// Saving

// As in scores.csv: a byte-order mark keeps Chinese intact, and a quote mark keeps a text from being a formula.
function save() {
  const quoted = (text) => `"${text.replace(/^\s*[=+\-@＝＋－＠]/, "'$&").replaceAll('"', '""')}"`;
  const cell = (value) => (typeof value === "number" ? value : quoted(value ?? ""));
  const { items, metric, percent } = tasks.get(task.value);
  const scaled = (value) => (value === undefined ? value : Number((value * (percent ? 100 : 1)).toPrecision(6)));
  const likeliest = (choices) => choices?.reduce((best, pair) => (pair[1] > best[1] ? pair : best))[0];
  const graded = (suffix) => `${metric}${suffix}${percent ? "_percent" : ""}`;
  const columns = [
    ["id", (item) => item.id], ["result", (item) => item.verdict],
    [graded("_before"), (item) => scaled(item.values?.[0])], [graded("_after"), (item) => scaled(item.values?.[1])],
    [graded(items.some((item) => item.values) ? "_difference" : ""), (item) => scaled(item.value)],
    ["tokens", (item) => item.tokens], ["categories", (item) => item.categories.join("; ")],
    ["question", (item) => item.question], ["reply", (item) => item.reply ?? likeliest(item.choices)],
    ["read", (item) => item.read], ["before", (item) => item.before], ["after", (item) => item.after],
    ["reference", (item) => item.references.join(" | ")], ["error", (item) => item.error],
  ];
  const used = columns.filter(([, of]) => items.some((item) => of(item) !== undefined));
  const rows = [used.map(([name]) => cell(name)), ...matching.map((item) => used.map(([, of]) => cell(of(item))))];
  const file = new Blob(["\ufeff", rows.map((row) => `${row.join(",")}\r\n`).join("")], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${task.value}.csv` }).click();
}

task.replaceChildren(...data.tasks.map(([name, { items }]) => new Option(`${name} (${items.length})`, name)));
form.addEventListener("input", () => filter());
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", showMore);
document.getElementById("save").addEventListener("click", save);
for (const link of document.querySelectorAll("a[data-task]")) {
  const choices = { task: link.dataset.task, verdict: link.dataset.verdict ?? "", category: "", order: "", search: "" };
  link.addEventListener("click", () => filter(choices));
}
addEventListener("language", () => filter());
// After Back, a browser may put its own memory into the fields once the page has loaded.
addEventListener("pageshow", () => setTimeout(() => filter(recall("filters"))));
filter(recall("filters"));
