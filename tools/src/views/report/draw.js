// Numbers, histograms and source.

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const average = (mean) => brief(mean < 1 ? Number(mean.toFixed(2)) : mean);

function percent(part, whole = data.whole) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

/** Where `count` lies among the bins, in bar widths. The middle of a bar stands for a single count. */
function position(bins, count) {
  const index = Math.max(
    0,
    bins.findLastIndex(([low]) => low <= count),
  );
  const [low, high] = bins[index];
  const next = bins[index + 1]?.[0] ?? Infinity;
  if (high === low) return index + 0.5 + Math.max(0, (count - low) / (next - low));
  return index + (high === null ? 0.5 : Math.min(1, (count - low) / (high + 1 - low)));
}

function range([low, high], format) {
  if (high === null) return `${format(low)}+`;
  return high === low ? format(low) : `${format(low)}–${format(high)}`;
}

const tallest = (bins) => Math.max(...bins.map((bin) => bin[2]));

function sparkline({ bins, mean }) {
  if (bins.length === 0) return null;
  const [step, most] = [84 / Math.max(bins.length, 9), tallest(bins)];
  const bar = ([, , entries], index) => {
    const height = Math.max(1, (22 * entries) / most);
    return entries && svg("rect", { class: "bar", x: index * step, y: 24 - height, width: step * 0.8, height });
  };
  const x = (position(bins, mean) - 0.1) * step;
  const marker = svg("line", { class: "mean", x1: x, x2: x, y1: 0, y2: 24 });
  return svg("svg", { class: "spark", viewBox: "0 0 84 24", "aria-hidden": "true" }, bins.map(bar), marker);
}

function histogram({ bins, mean }) {
  const [width, top, base] = [660, 34, 128];
  const [step, most] = [Math.min(60, width / bins.length), tallest(bins)];
  const all = bins.reduce((sum, bin) => sum + bin[2], 0);
  const short = (count) => (count >= 1024 && count % 1024 === 0 ? `${count / 1024}k` : `${count}`);
  const column = (bin, index) => {
    const [low, high, entries] = bin;
    const [x, height] = [(index + 0.5) * step, entries && Math.max(1.5, ((base - top) * entries) / most)];
    const share = (100 * entries) / all;
    const isLabelled = index % Math.ceil((low < 100 ? 20 : 32) / step) === 0;
    const hasValue = entries > 0 && step >= (share < 1 ? 28 : 20);
    return svg(
      "g",
      {},
      svg("title", {}, `${range(bin, exact)}: ${exact(entries)} of the entries (${percent(entries, all)})`),
      entries && svg("rect", { class: "bar", x: x - step * 0.4, y: base - height, width: step * 0.8, height, rx: 1.5 }),
      hasValue && svg("text", { class: "value", x, y: base - height - 4 }, `${share < 1 ? "<1" : Math.round(share)}%`),
      isLabelled && svg("text", { x, y: base + 14 }, short(low)),
      isLabelled &&
        high !== low &&
        svg("text", { x, y: base + 25 }, high === null ? "+" : high < 100 && step >= 26 ? `–${high}` : "…"),
    );
  };
  const x = position(bins, mean) * step;
  const described = bins.filter((bin) => bin[2]).map((bin) => `${range(bin, exact)}: ${percent(bin[2], all)}`);
  return svg(
    "svg",
    { class: "histogram", viewBox: `0 0 ${width} 156`, role: "img", "aria-label": described.join(", ") },
    svg("line", { class: "axis", x1: 0, x2: width, y1: base, y2: base }),
    svg("line", { class: "mean", x1: x, x2: x, y1: 15, y2: base + 3 }),
    bins.map(column),
    svg("text", { class: "mean", x: Math.min(Math.max(x, 36), width - 36), y: 10 }, `mean ${average(mean)}`),
  );
}

const TOKEN = new RegExp(
  [
    /(\/\/.*|\/\*.*?(?:\*\/|$)|^\s*\*(?:[*/]|\s|$).*)/,
    /("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\b\d[\w.]*)/,
    /\b(if|else|for|while|do|switch|case|default|break|continue|return|goto|sizeof|static|const|struct|func|yield)\b/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);
const MAX_COLOURED = 400;

function coloured(text) {
  const parts = [];
  let done = 0;
  for (const match of text.length > MAX_COLOURED ? [] : text.matchAll(TOKEN)) {
    const kind = match[1] ? "comment" : match[2] ? "literal" : "keyword";
    parts.push(text.slice(done, match.index), html("span", { class: kind }, match[0]));
    done = match.index + match[0].length;
  }
  return html("code", {}, parts, text.slice(done));
}

const CONTEXT = 2;
const MAX_UNFOLDED = 16;
const MAX_OPEN = 400;

/** The lines of `func`. `isLit` picks those that light up, `steps` numbers them, and all far from `isOpen` fold away. */
function source(func, { isLit = () => false, isOpen = isLit, steps = null }) {
  // What was inlined from earlier in the file comes last.
  const lines = [
    ...func.lines.filter(([number]) => number >= func.line),
    ...func.lines.filter(([number]) => number < func.line),
  ];
  const numbers = new Set(lines.map(([number]) => number));
  if (lines.length === 0) return html("p", { class: "hint" }, "The profile has no source lines for this function.");
  const most = lines.reduce((most, [, count]) => Math.max(most, count), 1);
  const row = ([number, count, text]) => {
    const lit = isLit(number, count);
    const isAfterGap = number !== lines[0][0] && !numbers.has(number - 1);
    const classes = ["line", lit && "lit", count === 0 && "cold", !count && "idle", isAfterGap && "after-gap"];
    return html(
      "div",
      { class: classes.filter(Boolean).join(" ") },
      html(
        "span",
        { class: "count", style: `--share: ${(100 * count) / most}%`, title: count && exact(count) },
        count !== null && brief(count),
      ),
      html("span", { class: "number" }, `${number}`),
      steps && html("span", { class: "step" }, lit && `${steps.get(number)}`),
      coloured(text),
    );
  };
  const fold = (hidden) => {
    const open = ({ currentTarget }) => currentTarget.replaceWith(html("div", {}, hidden.map(row)));
    return html("button", { class: "fold", type: "button", click: open }, `⋯ ${counted(hidden.length, "line")}`);
  };
  // In a huge function, the lines that ran most stay open.
  const open = lines.map((line, index) => ({ line, index })).filter(({ line }) => isOpen(line[0], line[1]));
  if (!steps) open.sort((one, other) => other.line[1] - one.line[1]).splice(MAX_OPEN);
  const shown = new Set(
    open.flatMap(({ index }) => Array.from({ length: 2 * CONTEXT + 1 }, (_, k) => index - CONTEXT + k)),
  );
  const [parts, hidden] = [[], []];
  const flush = () => parts.push(hidden.length > 2 ? fold(hidden.splice(0)) : hidden.splice(0).map(row));
  lines.forEach((line, index) => {
    if (lines.length > MAX_UNFOLDED && index > 0 && !shown.has(index)) return hidden.push(line);
    flush();
    parts.push(row(line));
  });
  flush();
  return [
    !func.hasSource &&
      html("p", { class: "hint" }, `${func.file} could not be read. hprof report --sources=DIR says where it is.`),
    html("div", { class: "source", style: `--digits: ${`${func.lines.at(-1)[0]}`.length}` }, html("div", {}, parts)),
  ];
}
