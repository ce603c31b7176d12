// The pass tree: its rows, filters, selection and keys.
const MOST_ROWS_UNFOLDED = 300;
const SLOW_SHARE = 0.1;
const [tree, filter, onlyChanged] = ["tree", "filter", "only-changed"].map((id) => document.getElementById(id));
const passes = data.passes;
let visible = [];
let selected;

passes.forEach((pass, index) => {
  const parent = passes[pass.parent];
  Object.assign(pass, { index, parent, children: [], depth: parent ? parent.depth + 1 : 0 });
  parent?.children.push(pass);
});

// How long the failing pass ran is not known, so its bar fades out in room that is kept for it.
const FINISHED_WIDTH = data.failed === null ? 100 : 70;
const failing = new Set();
for (let pass = passes[data.failed]; pass; pass = pass.parent) failing.add(pass);

// Constant folding runs whole pipelines on functions of its own making, which would bury the rest.
function changedInside(pass) {
  const names = pass.children.flatMap((child) => [...(child.functions ?? []).map(([name]) => name), ...changedInside(child)]);
  const own = new Set((pass.functions ?? []).map(([name]) => name));
  const known = pass.status === "ok" && (!pass.changed || own.size === pass.functionCount);
  pass.aside = known && pass.depth > 0 && names.length > 0 && !names.some((name) => own.has(name));
  return pass.aside ? [] : [...new Set(names)];
}
const roots = passes.filter((pass) => !pass.parent);
roots.forEach(changedInside);

// Unfolds level by level, while the tree stays short enough to take in.
for (let level = roots, rows = 0; level.length; ) {
  const holders = level.filter((pass) => !pass.aside);
  level = holders.flatMap((pass) => pass.children);
  rows += level.length;
  for (const pass of holders) pass.open = !pass.depth || rows <= MOST_ROWS_UNFOLDED;
}

function pillsOf(pass) {
  const pills = [];
  if (pass.index === data.failed) pills.push(["bad", document.getElementById("state").textContent.toLowerCase()]);
  if (pass.status === "skipped") pills.push(["", pass.reason === "disabled" ? "disabled" : "above opt_level"]);
  else if (pass.status === "vetoed") pills.push(["", "vetoed"]);
  else if (pass.where !== "server") pills.push([pass.where, pass.where]);
  if (pass.messages) pills.push(["log", "log"]);
  return pills.map(([kind, text]) => element("span", `pill ${kind}`, text));
}

function rowOf(pass) {
  const [start, total, own] = pass.times;
  const whole = data.seconds || 1;
  const name = element("span", "name", pass.name);
  name.title = pass.name;
  const label = element("span", "label", element("span", "twist"), element("i", "dot"), name, ...pillsOf(pass));
  label.style.setProperty("--depth", pass.depth);
  const bar = element("span", "bar");
  const left = (FINISHED_WIDTH * start) / whole;
  bar.style.left = `${left}%`;
  bar.style.width = `${failing.has(pass) ? 100 - left : (FINISHED_WIDTH * total) / whole}%`;
  const time = (seconds, slow) => element("span", slow ? "time slow" : "time", pass.status === "ok" && duration(seconds));
  const track = element("span", "track", ["ok", "failed"].includes(pass.status) && bar);
  const state = `row ${pass.status}${pass.changed ? " changed" : ""}`;
  const row = element("div", state, label, time(own, own > whole * SLOW_SHARE), time(total), track);
  row.id = `pass-${pass.index}`;
  row.setAttribute("role", "treeitem");
  row.setAttribute("aria-level", pass.depth + 1);
  row.setAttribute("aria-description", pass.changed ? "changed the IR" : pass.status);
  row.addEventListener("click", (event) => (event.target.matches(".twist") ? fold(pass, !pass.open) : select(pass)));
  return row;
}

function matches(pass) {
  const notable = pass.changed || pass.status === "failed";
  return (notable || !onlyChanged.checked) && pass.name.toLowerCase().includes(filter.value.trim().toLowerCase());
}

function drawTree() {
  const kept = new Set();
  for (const pass of passes.filter(matches)) {
    for (let each = pass; each && !kept.has(each); each = each.parent) kept.add(each);
  }
  const unfolded = (pass) => !pass || (pass.open && unfolded(pass.parent));
  visible = passes.filter((pass) => kept.has(pass) && unfolded(pass.parent));
  for (const pass of visible) {
    pass.row ??= rowOf(pass);
    if (pass.children.length) pass.row.setAttribute("aria-expanded", Boolean(pass.open));
  }
  tree.replaceChildren(...visible.map((pass) => pass.row));
  if (passes.length && !visible.length) tree.append(element("p", "dim", "No pass matches."));
}

function fold(pass, open) {
  pass.open = open;
  drawTree();
  if (!visible.includes(selected)) select(pass);
}

function reveal(pass) {
  for (let each = pass.parent; each; each = each.parent) each.open = true;
}

function select(pass) {
  if (!pass) return;
  if (!visible.includes(pass)) {
    reveal(pass);
    drawTree();
  }
  selected?.row.removeAttribute("aria-selected");
  selected = pass;
  pass.row.setAttribute("aria-selected", "true");
  tree.setAttribute("aria-activedescendant", pass.row.id);
  // scrollIntoView would also scroll the notebook that holds this page.
  const scroller = tree.parentElement;
  const [frame, row] = [scroller, pass.row].map((each) => each.getBoundingClientRect());
  scroller.scrollTop += Math.min(0, row.top - row.height - frame.top) + Math.max(0, row.bottom - frame.bottom);
  showDetail(pass);
}

function refilter() {
  if (filter.value.trim()) passes.filter(matches).forEach(reveal);
  drawTree();
  if (!selected || !visible.includes(selected) || !matches(selected)) select(visible.find(matches));
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
}

const setAside = (pass) => pass && ((pass.aside && !pass.open) || setAside(pass.parent));
const isChange = (pass) =>
  pass.changed && (pass.aside || !pass.children.some((child) => child.changed)) && !setAside(pass.parent) && matches(pass);
const step = (by) => select(visible[visible.indexOf(selected) + by]);
const PAGE_KEYS = {
  j: () => step(1),
  k: () => step(-1),
  n: () => select(passes.find((pass) => pass.index > selected.index && isChange(pass))),
  p: () => select(passes.findLast((pass) => pass.index < selected.index && isChange(pass))),
  t: switchTheme,
  "/": () => filter.focus(),
  Escape: () => tree.focus(),
};
const TREE_KEYS = {
  ArrowDown: PAGE_KEYS.j,
  ArrowUp: PAGE_KEYS.k,
  ArrowLeft: () => (selected.children.length && selected.open ? fold(selected, false) : select(selected.parent)),
  ArrowRight: () => (selected.open ? select(visible.find((pass) => pass.parent === selected)) : fold(selected, true)),
  Home: () => select(visible[0]),
  End: () => select(visible.at(-1)),
  Enter: () => document.getElementById("detail").focus(),
};
const FILTER_KEYS = { Enter: PAGE_KEYS.Escape, ArrowDown: PAGE_KEYS.Escape };

document.addEventListener("keydown", (event) => {
  const inTree = event.target === tree || event.target === document.body;
  const keys = event.target === filter ? FILTER_KEYS : { ...PAGE_KEYS, ...(inTree && TREE_KEYS) };
  if (!selected || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
});
filter.addEventListener("input", refilter);
onlyChanged.addEventListener("change", refilter);
document.getElementById("theme").addEventListener("click", switchTheme);
document.getElementById("seconds").textContent = duration(data.seconds);

drawTree();
if (passes.length) select(passes[data.failed] ?? passes.find(isChange) ?? passes[0]);
else showDetail();
if (window === top) tree.focus({ preventScroll: true });
