// The three views: what their tables list, and what they say about the chosen row.

/** These passes only bring a loop into form, so they get no badge. */
const ROUTINE = new Set(["copy-header", "iv-canon", "iv-opts", "licm", "inline", "raise-loops", "reassociate", "sink"]);
const STARTS = { entry: "the function's entry", loop: "the top of a loop", call: "the return from a call" };
const ENDS = { return: "the function's end", loop: "a back edge", call: "a call" };
const RANKING = /(?:^|; )cycles for each entry: /;
const MAX_LINKS = 6;

for (const items of [data.loops, data.paths, data.functions]) {
  items.sort((one, other) => other.cost - one.cost);
  items.forEach((item, rank) => (item.id = rank));
}
for (const func of data.functions) Object.assign(func, { func, loops: [], paths: [], textOf: new Map() });
for (const loop of data.loops) {
  loop.func = data.functions[loop.function];
  loop.func.loops.push(loop);
  loop.mean = loop.iterations / loop.entries;
  loop.remarks = loop.func.remarks.filter((remark) => remark.line === loop.line);
  const shaping = loop.remarks.filter((remark) => remark.kind === "applied" && !ROUTINE.has(remark.pass));
  loop.badges = [...new Set(shaping.map((remark) => remark.pass))];
}
for (const path of data.paths) {
  path.func = data.functions[path.function];
  path.func.paths.push(path);
  path.line = path.lines[0] ?? 0;
}

function lineText(func, number) {
  if (func.textOf.size === 0) func.lines.forEach(([number, , text]) => func.textOf.set(number, text.trim()));
  return func.textOf.get(number) ?? "";
}

const place = (file, line) => (line ? `${file}:${line}` : file);
const shortPlace = ({ func, line }) => place(func.file.split("/").at(-1), line);
const link = (view, item, text) => html("a", { href: `#${view}/${item.id}` }, text);

/** The lines of a path, as in `lines 4–6, 9, 4`. */
function route({ lines, number }) {
  if (lines.length === 0) return `path ${number}`;
  const runs = [];
  for (const line of lines) {
    if (runs.at(-1)?.[1] === line - 1) runs.at(-1)[1] = line;
    else runs.push([line, line]);
  }
  return `${lines.length > 1 ? "lines" : "line"} ${runs.map((run) => range(run, String)).join(", ")}`;
}

function heading(item, ...words) {
  return html("h2", {}, words, html("span", { class: "where", title: item.func.file }, shortPlace(item)));
}

function figures(...pairs) {
  return html(
    "dl",
    { class: "figures" },
    pairs.map(([value, name]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );
}

function rows(kind, pairs) {
  return html(
    "dl",
    { class: `rows ${kind}` },
    pairs.map(([name, ...text]) => [html("dt", {}, name), html("dd", {}, text)]),
  );
}

function section(title, kind, pairs) {
  return pairs.length > 0 && [html("h3", {}, title), rows(kind, pairs)];
}

function links(title, items, describe) {
  const open = ({ currentTarget }) => currentTarget.replaceWith(rows("", items.slice(MAX_LINKS).map(describe)));
  const rest = html("button", { class: "rest", type: "button", click: open }, `and ${items.length - MAX_LINKS} more`);
  return [section(title, "", items.slice(0, MAX_LINKS).map(describe)), items.length > MAX_LINKS && rest];
}

/** The shapes that the cost model weighed, given as `peel 8 = 16.5, leave it = 22.1`. */
function shapes(ranking) {
  const shape = ([name, cycles]) => html("span", { class: "shape" }, `${name} `, html("b", {}, cycles));
  return html(
    "div",
    { class: "shapes" },
    "cycles per entry",
    ranking.split(", ").map((each) => shape(each.split(" = "))),
  );
}

/** Remarks that say the same become one, which names the callers whose inlined copies it is about. */
function remarkRows(func, remarks) {
  return [...Map.groupBy(remarks, ({ line, pass, text }) => `${line} ${pass} ${text}`).values()].map((alike) => {
    const hosts = alike.map((remark) => remark.in);
    const copy = hosts[0] && !hosts.includes(func.name) && ` (in ${hosts.join(", ")})`;
    const [text, ranking] = alike[0].text.split(RANKING);
    const where = copy && html("span", { class: "where" }, copy);
    return { ...alike[0], words: [text || "the cost model prefers another shape", where, ranking && shapes(ranking)] };
  });
}

function decisions(loop) {
  if (!data.hasRemarks) {
    return html(
      "p",
      { class: "hint" },
      "To see what the optimizer did here, build with ",
      html("code", {}, "-fsave-optimization-record=FILE"),
      " and give hprof report ",
      html("code", {}, "--remarks=FILE"),
      ".",
    );
  }
  const all = remarkRows(loop.func, loop.remarks);
  if (all.length === 0) return html("p", { class: "hint" }, "The optimizer made no remark on this loop.");
  const ofKind = (isApplied) =>
    all.filter(({ kind }) => (kind === "applied") === isApplied).map((it) => [it.pass, it.words]);
  const refusals = ofKind(true).length > 0 ? "Why it declined the rest" : "Why the optimizer left it alone";
  return [section("What the optimizer did", "applied", ofKind(true)), section(refusals, "declined", ofKind(false))];
}

function otherRemarks(func, isWanted) {
  const all = remarkRows(
    func,
    func.remarks.filter(({ line }) => isWanted(line)),
  );
  const show = ({ target }) =>
    target.append(
      rows(
        "",
        all.map((it) => [`${it.line} ${it.pass}`, `${it.kind}: `, it.words]),
      ),
    );
  if (all.length === 0) return null;
  const details = html("details", {}, html("summary", {}, `${counted(all.length, "remark")} on lines within`));
  details.addEventListener("toggle", show, { once: true });
  return details;
}

const pathRow = (path) => [percent(path.cost), link("paths", path, route(path))];

function loopDetail(loop) {
  const isInside = (line) => loop.line > 0 && line >= loop.line && line <= loop.lastLine;
  const listing = [html("h3", {}, "Source, with how often each line ran"), source(loop.func, { isLit: isInside })];
  const isShort = loop.lastLine - loop.line < MAX_UNFOLDED;
  return [
    heading(loop, "Loop in ", link("functions", loop.func, loop.func.name)),
    figures(
      [percent(loop.cost), "of all instructions"],
      ...(loop.total > loop.cost ? [[percent(loop.total), "with inner loops"]] : []),
      [brief(loop.entries), "entries"],
      [brief(loop.iterations), "iterations"],
      [average(loop.mean), "mean count"],
    ),
    html("h3", {}, "Entries, by the iterations that they ran"),
    loop.bins.length > 0 ? histogram(loop) : html("p", { class: "hint" }, "No histogram was recorded."),
    isShort ? [listing, decisions(loop)] : [decisions(loop), listing],
    otherRemarks(loop.func, (line) => line !== loop.line && isInside(line)),
    links(
      "Hot paths within",
      loop.func.paths.filter((path) => path.start !== "entry" && path.lines.every(isInside)),
      pathRow,
    ),
  ];
}

function pathDetail(path) {
  const steps = new Map([...new Set(path.lines)].map((line, index) => [line, index + 1]));
  return [
    heading(path, `Path ${path.number} in `, link("functions", path.func, path.func.name)),
    figures(
      [percent(path.cost), "of all instructions"],
      [percent(path.cost, path.func.cost), "of its function's"],
      [brief(path.runs), "runs"],
      [exact(path.length), "instructions long"],
    ),
    html("h3", {}, `From ${STARTS[path.start]} to ${ENDS[path.end]}, numbered in order`),
    source(path.func, { isLit: (line) => steps.has(line), steps }),
    links(
      "Other paths of this function",
      path.func.paths.filter((other) => other !== path),
      pathRow,
    ),
  ];
}

function functionDetail(func) {
  const arc = ({ function: index, calls, cost }) => {
    const other = data.functions[index];
    return [
      cost === null ? "recursive" : percent(cost),
      link("functions", other, other.name),
      html("span", { class: "where" }, ` ${counted(calls, "call")}`),
    ];
  };
  return [
    heading(func, func.name),
    figures(
      [percent(func.cost), "of all instructions"],
      [percent(func.total), "with callees"],
      [brief(func.calls), "calls"],
    ),
    links("Called by", func.callers, arc),
    links("Calls", func.callees, arc),
    links("Loops", func.loops, (loop) => [
      percent(loop.cost),
      link("loops", loop, `line ${loop.line}, mean ${average(loop.mean)}`),
    ]),
    links("Hot paths", func.paths, pathRow),
    html("h3", {}, "Source, with how often each line ran"),
    source(func, { isOpen: (_, count) => count > 0 }),
    otherRemarks(func, () => true),
  ];
}

const shareColumn = (name, key) => ({
  name,
  key,
  cell: (item) => [
    percent(key(item)),
    html("div", { class: "meter", style: `--share: ${(100 * key(item)) / data.whole}%` }),
  ],
});
const numberColumn = (name, key, format = brief) => ({ name, key, cell: (item) => format(key(item)) });
const nameColumn = (name, below) => ({
  name,
  isName: true,
  key: (item) => item.func.name,
  cell: (item) => [
    html("div", {}, item.func.name),
    html(
      "div",
      { class: "where" },
      below(item),
      item.badges?.map((pass) => html("span", { class: "badge" }, pass)),
    ),
  ],
});

const views = {
  loops: {
    title: "Loops",
    items: data.loops,
    detail: loopDetail,
    empty: "No loop ran.",
    words: (loop) => `${lineText(loop.func, loop.line)} ${loop.badges.join(" ")}`,
    columns: [
      shareColumn("Share", (loop) => loop.cost),
      nameColumn("Loop", shortPlace),
      numberColumn("Entries", (loop) => loop.entries),
      numberColumn("Mean", (loop) => loop.mean, average),
      { name: "Counts", cell: sparkline },
    ],
  },
  paths: {
    title: "Paths",
    items: data.paths,
    detail: pathDetail,
    empty: "No paths were recorded. Build with -fprofile-generate -fprofile-paths to get them.",
    note: data.allPaths > data.paths.length && `These are the hottest of ${exact(data.allPaths)} paths.`,
    words: (path) => path.lines.map((line) => lineText(path.func, line)).join(" "),
    columns: [
      shareColumn("Share", (path) => path.cost),
      nameColumn("Path", route),
      numberColumn("Runs", (path) => path.runs),
      numberColumn("Length", (path) => path.length),
    ],
  },
  functions: {
    title: "Functions",
    items: data.functions,
    detail: functionDetail,
    empty: "No function ran.",
    words: () => "",
    columns: [
      shareColumn("Share", (func) => func.cost),
      nameColumn("Function", shortPlace),
      numberColumn("Calls", (func) => func.calls),
      shareColumn("With callees", (func) => func.total),
    ],
  },
};
