// The table, and moving through it. The address holds the view and the row, so that links and the back button work.

/** Rows are made this many at a time, as the table scrolls. */
const BATCH = 60;
const PAGE = 10;

const [table, scroller, search, detail, tabs, more] = ["table", "scroller", "search", "detail", "tabs", "more"].map(
  (id) => document.getElementById(id),
);
const body = table.tBodies[0];
let view = null;
let listed = [];

for (const [name, each] of Object.entries(views))
  Object.assign(each, { name, order: each.columns[0], isReversed: false });

function matches(item, words) {
  item.words ??= `${item.func.name} ${place(item.func.file, item.line)} ${view.words(item)}`.toLowerCase();
  return words.every((word) => item.words.includes(word));
}

function sortBy(column) {
  view.isReversed = column === view.order && !view.isReversed;
  view.order = column;
  list();
  choose(listed[0]);
}

function columnHead(column) {
  const direction = Boolean(column.isName) === view.isReversed ? "descending" : "ascending";
  const sort = () => {
    sortBy(column);
    table.querySelector("[aria-sort] button").focus();
  };
  return html(
    "th",
    { class: column.isName ? "name" : null, "aria-sort": column === view.order ? direction : null },
    column.key ? html("button", { type: "button", click: sort }, column.name) : column.name,
  );
}

function list() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const { key, isName } = view.order;
  const compare = isName ? (one, other) => key(one).localeCompare(key(other)) : (one, other) => key(other) - key(one);
  listed = view.items.filter((item) => words.length === 0 || matches(item, words));
  listed.sort((one, other) => (view.isReversed ? -1 : 1) * compare(one, other));
  table.tHead.replaceChildren(html("tr", {}, view.columns.map(columnHead)));
  body.replaceChildren();
  scroller.scrollTop = 0;
  more.textContent = view.items.length === 0 ? view.empty : listed.length === 0 ? "Nothing matches." : view.note || "";
  extend(BATCH);
}

function extend(length) {
  for (const item of listed.slice(body.childElementCount, length)) {
    const cells = view.columns.map((column) => html("td", { class: column.isName ? "name" : null }, column.cell(item)));
    body.append(html("tr", { tabindex: -1, click: () => choose(item, true) }, cells));
  }
}

function choose(item, takesFocus = false) {
  const index = listed.indexOf(item);
  extend(index + BATCH);
  const [before, row] = [body.querySelector("[aria-selected=true]"), body.children[index]];
  if (before) fill(before, { "aria-selected": "false", tabindex: -1 }, []);
  detail.replaceChildren(html("div", {}, item && view.detail(item)));
  detail.scrollTop = 0;
  if (!row) return;
  view.chosen = item;
  fill(row, { "aria-selected": "true", tabindex: 0 }, []).scrollIntoView({ block: "nearest" });
  if (takesFocus) row.focus({ preventScroll: true });
  history.replaceState(null, "", `#${view.name}/${item.id}`);
}

const keepChoice = () => (listed.includes(view.chosen) ? view.chosen : listed[0]);

function followAddress() {
  const [name, id] = location.hash.slice(1).split("/");
  view = Object.hasOwn(views, name) ? views[name] : data.loops.length > 0 ? views.loops : views.functions;
  const wanted = view.items[Number(id)];
  if (wanted) [view.chosen, search.value] = [wanted, ""];
  tabs.replaceChildren(
    ...Object.values(views).map((each) =>
      html(
        "a",
        { href: `#${each.name}`, "aria-current": each === view ? "page" : null },
        `${each.title} `,
        html("span", { class: "hint" }, exact(each.items.length)),
      ),
    ),
  );
  list();
  choose(keepChoice(), true);
}

function move(rows) {
  const index = Math.max(0, Math.min(listed.length - 1, listed.indexOf(view.chosen) + rows));
  choose(listed[index], document.activeElement !== search);
}

function sortByNext() {
  const columns = view.columns.filter((column) => column.key);
  sortBy(columns[(columns.indexOf(view.order) + 1) % columns.length]);
}

function filter() {
  list();
  choose(keepChoice());
}

function back() {
  if (document.activeElement === search) {
    search.value = "";
    filter();
  }
  body.querySelector("[aria-selected=true]")?.focus();
}

function command({ key, target }) {
  const arrows = {
    ArrowDown: () => move(1),
    ArrowUp: () => move(-1),
    PageDown: () => move(PAGE),
    PageUp: () => move(-PAGE),
  };
  if (key === "Escape") return back;
  if (target === search) return { ...arrows, Enter: () => choose(keepChoice(), true) }[key];
  const inList = { ...arrows, Home: () => move(-Infinity), End: () => move(Infinity) };
  if (!target.closest("a, button")) inList.Enter = () => detail.focus();
  const anywhere = { j: () => move(1), k: () => move(-1), "/": () => search.focus(), s: sortByNext, t: switchTheme };
  Object.keys(views).forEach((name, index) => (anywhere[index + 1] = () => (location.hash = name)));
  return anywhere[key] ?? (detail.contains(target) ? undefined : inList[key]);
}

onKeys(command);
scroller.addEventListener("scroll", () => {
  if (scroller.scrollTop + 2 * scroller.clientHeight > scroller.scrollHeight) extend(body.childElementCount + BATCH);
});
search.addEventListener("input", filter);
window.addEventListener("hashchange", followAddress);

document.title = `${data.title} · hopt profile`;
document.getElementById("title").textContent = data.title;
document.getElementById("summary").textContent =
  `${brief(data.whole)} instructions in ${counted(data.functions.length, "function")}, counted before optimization`;
followAddress();
