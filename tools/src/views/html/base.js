// The data, elements, keys and the theme. Strings only ever become text nodes and attribute values.

const data = JSON.parse(document.getElementById("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const counted = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;

function switchTheme() {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
}

/** `command` gives the action for the event of a key, if it has one. */
function onKeys(command) {
  document.addEventListener("keydown", (event) => {
    const action = !(event.ctrlKey || event.metaKey || event.altKey) && command(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

document.getElementById("theme").addEventListener("click", switchTheme);
