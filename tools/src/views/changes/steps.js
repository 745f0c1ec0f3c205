// Steps through the passes of one function. The address holds the choice, as `#function/step`.

/** The unchanged lines on each side of an edit. */
const CONTEXT = 4;
const TOKEN = /"(?:[^"\\]|\\.)*"|[%^@]?[\w.$-]+|\s+|./gu;
const TYPE = /^(?:[if]\d+|ptr)$/;

const byId = (id) => document.getElementById(id);
const [subjects, list, scroller, whole] = ["subjects", "steps", "scroller", "whole"].map(byId);
const body = document.querySelector("tbody");
let [subject, step] = [null, 0];

/** The lines that the step at `index` gets. A text that is null is the same as the one before. */
const input = (index) => subject.texts.findLast((text, at) => text && at <= index).map((line) => data.lines[line]);
const changes = ({ steps }) => steps.filter(({ edits }) => edits.length > 0).length;

function tally({ edits, remarks }) {
  const sum = (start) => edits.reduce((total, edit) => total + edit[start + 1] - edit[start], 0);
  const [removed, added] = [sum(0), sum(2)];
  if (edits.length === 0) return remarks.length > 0 && html("span", { class: "said" }, counted(remarks.length, "remark"));
  return [added && html("span", { class: "more" }, `+${added}`), removed && html("span", { class: "less" }, `−${removed}`)];
}

function kindOf(token, before) {
  if (token[0] === "^") return "name label";
  if (token[0] === "%" || token[0] === "@") return "name";
  if (/^-?\d|^"/.test(token)) return "literal";
  if (TYPE.test(token)) return "comment";
  return /^[a-z]/.test(token) && /^\s*$|^\s*%[^=]*= $/.test(before) ? "keyword" : "";
}

/** The pieces of `line`. If it is much like its `counterpart`, those that differ are marked. */
function code(line, counterpart) {
  const words = (text) => text.match(TOKEN)?.filter((token) => /\w/.test(token)) ?? [];
  const [own, others] = [words(line), new Set(words(counterpart ?? ""))];
  const isAlike = 2 * own.filter((word) => others.has(word)).length >= own.length;
  return Array.from(line.matchAll(TOKEN), ({ 0: token, index }) => {
    const differs = isAlike && /\w/.test(token) && !others.has(token);
    const classes = `${kindOf(token, line.slice(0, index))}${differs ? " differs" : ""}`;
    return classes ? html("span", { class: classes.trim() }, token) : token;
  });
}

function cells(lines, index, kind = "", counterpart = undefined) {
  if (index === null) return [html("td", { class: "absent" }), html("td", { class: "absent" })];
  const sign = { removed: "−", added: "+" }[kind] ?? " ";
  return [
    html("td", { class: `number ${kind}` }, `${index + 1} ${sign}`),
    html("td", { class: `code ${kind}` }, code(lines[index], counterpart)),
  ];
}

const each = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const together = (nodes) => fill(document.createDocumentFragment(), {}, nodes);

/** The rows for `count` lines that stayed, folded but for `head` at their start and `tail` at their end. */
function unchanged([old, now], [oldStart, newStart], count, [head, tail]) {
  const rows = (first, length) =>
    each(length, (index) => html("tr", {}, cells(old, oldStart + first + index), cells(now, newStart + first + index)));
  const hidden = count - head - tail;
  if (whole.checked || hidden < 3) return rows(0, count);
  const unfold = () => {
    fold.replaceWith(together(rows(head, hidden)));
    scroller.focus({ preventScroll: true });
  };
  const button = html("button", { type: "button", click: unfold }, counted(hidden, "unchanged line"));
  const fold = html("tr", {}, html("td", { class: "fold", colspan: 4 }, button));
  return [rows(0, head), fold, rows(count - tail, tail)];
}

function edited([old, now], [oldStart, oldEnd, newStart, newEnd]) {
  return each(Math.max(oldEnd - oldStart, newEnd - newStart), (index) => {
    const left = oldStart + index < oldEnd ? oldStart + index : null;
    const right = newStart + index < newEnd ? newStart + index : null;
    const sides = [cells(old, left, "removed", now[right]), cells(now, right, "added", old[left])];
    return html("tr", { class: index === 0 ? "edit" : null }, sides);
  });
}

function drawChange() {
  const [{ edits }, texts, rows] = [subject.steps[step], [input(step), input(step + 1)], []];
  let done = [0, 0];
  for (const edit of edits) {
    rows.push(unchanged(texts, done, edit[0] - done[0], [rows.length > 0 ? CONTEXT : 0, CONTEXT]), edited(texts, edit));
    done = [edit[1], edit[3]];
  }
  rows.push(unchanged(texts, done, texts[0].length - done[0], [edits.length > 0 ? CONTEXT : 10 * CONTEXT, 0]));
  body.replaceChildren(together(rows));
  scroller.scrollTop = 0;
  const first = body.querySelector(".edit");
  if (first?.offsetTop > scroller.clientHeight / 2) first.scrollIntoView();
}

function drawStep() {
  const { pass, edits, remarks } = subject.steps[step];
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  list.children[step].setAttribute("aria-current", "step");
  list.children[step].scrollIntoView({ block: "nearest" });

  const [old, now] = [input(step).length, input(step + 1).length];
  let outcome = old === now ? counted(now, "line") : `${exact(old)} → ${counted(now, "line")}`;
  if (edits.length === 0) outcome = "no change";
  else if (old === 0 || now === 0) outcome = old === 0 ? "created" : "removed";
  const hint = html("span", { class: "hint" }, `${step + 1} of ${subject.steps.length} · ${outcome}`);
  document.querySelector("h2").replaceChildren(pass, hint);
  byId("before").textContent = `Before ${pass}`;
  byId("after").textContent = `After ${pass}`;
  const item = ({ kind, place, message }) =>
    html("li", { class: kind }, html("span", { class: "kind" }, kind), message, place && html("span", { class: "where" }, place));
  byId("remarks").replaceChildren(together(remarks.map(item)));
  drawChange();
}

const within = (index, { length }) => Math.max(0, Math.min(index || 0, length - 1));

function followAddress() {
  const [wantedSubject, wantedStep] = location.hash.slice(1).split("/").map((text) => parseInt(text, 10));
  const index = (subjects.selectedIndex = within(wantedSubject, data.subjects));
  if (subject !== data.subjects[index]) {
    subject = data.subjects[index];
    const link = (it, at) =>
      html("a", { href: `#${index}/${at}`, class: it.edits.length > 0 ? null : "idle" }, html("span", { class: "pass" }, it.pass), tally(it));
    list.replaceChildren(together(subject.steps.map(link)));
  }
  step = within(wantedStep, subject.steps);
  drawStep();
}

/** Replaces the address, so that the way back does not lead through every pass. */
function go(subjectIndex, stepIndex) {
  const index = within(subjectIndex, data.subjects);
  history.replaceState(null, "", `#${index}/${within(stepIndex, data.subjects[index].steps)}`);
  followAddress();
}

function scrollToEdit(direction) {
  const margin = parseFloat(getComputedStyle(body.firstElementChild).scrollMarginTop);
  const edits = [...body.querySelectorAll(".edit")];
  const isBeyond = (row) => direction * (row.offsetTop - margin - scroller.scrollTop) > 2;
  (direction > 0 ? edits.find(isBeyond) : edits.findLast(isBeyond))?.scrollIntoView();
}

/** Marks a name wherever it stands on the same side. Its number may be another on the other side. */
function follow({ target }) {
  const name = target.matches(".name:not(.followed)") && target.textContent;
  body.querySelectorAll(".followed").forEach((it) => it.classList.remove("followed"));
  if (!name) return;
  const side = /\d$/.test(name) ? `td:nth-child(${target.closest("td").cellIndex + 1})` : "";
  body.querySelectorAll(`${side} .name`).forEach((it) => it.classList.toggle("followed", it.textContent === name));
}

function command({ key, target }) {
  if (target === subjects) return { Escape: () => scroller.focus() }[key];
  const index = subjects.selectedIndex;
  const [next, previous] = [1, -1].map((distance) => () => go(index, step + distance));
  return {
    ArrowRight: next,
    j: next,
    ArrowLeft: previous,
    k: previous,
    Home: () => go(index, 0),
    End: () => go(index, Infinity),
    "]": () => index + 1 < data.subjects.length && go(index + 1, 0),
    "[": () => index > 0 && go(index - 1, 0),
    n: () => scrollToEdit(1),
    p: () => scrollToEdit(-1),
    ArrowDown: () => scroller.scrollBy(0, 57),
    ArrowUp: () => scroller.scrollBy(0, -57),
    w: () => whole.click(),
    t: switchTheme,
  }[key];
}

document.title = `${data.title} · hopt passes`;
byId("title").textContent = data.title;
if (data.subjects.length === 0) {
  document.querySelector("main").replaceChildren(html("p", { id: "empty" }, "No pass changed anything."));
} else {
  const total = data.subjects.reduce((sum, it) => sum + changes(it), 0);
  const functions = data.subjects.filter((it) => it.name[0] === "@").length;
  byId("summary").textContent = `${counted(total, "change")} in ${counted(functions, "function")}`;
  subjects.append(together(data.subjects.map((it) => html("option", {}, `${it.name} (${changes(it)})`))));
  subjects.addEventListener("change", () => go(subjects.selectedIndex, 0));
  whole.addEventListener("change", drawChange);
  body.addEventListener("click", follow);
  window.addEventListener("hashchange", followAddress);
  onKeys(command);
  followAddress();
  scroller.focus({ preventScroll: true });
}
