// Fills the page from the report. Whatever comes from the model goes into text nodes only.

const ROWS_AT_ONCE = 500;
const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const COLOUR_NAMES = {
  accelerator: "accelerator",
  host: "host",
  blocked: "kept on the host",
  none: "cannot run",
  folded: "folded away",
};

function element(name, className, ...children) {
  const made = document.createElement(name);
  made.className = className;
  made.append(...children);
  return made;
}

function withCode(text) {
  return text.split("`").map((part, i) => (i % 2 ? element("code", "", part) : part));
}

function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

function operations(amount) {
  const power = Math.min(Math.floor(Math.log10(Math.max(amount, 1)) / 3), 5);
  return `${Number((amount / 1000 ** power).toPrecision(3))} ${["", ..."kMGTP"][power]}FLOP`;
}

function shareOfCompute(amount) {
  const percent = (100 * amount) / (report.compute || 1);
  if (percent > 0 && percent < 0.05) return "<0.1%";
  return percent >= 99.95 && amount < report.compute ? ">99.9%" : `${Number(percent.toFixed(1))}%`;
}

// ---- The nodes, with those of subgraphs after their owner ----

function flatten(nodes, owner, all = []) {
  for (const node of nodes) {
    node.owner = owner;
    node.number = owner ? `${owner.number}.${node.index}` : `${node.index}`;
    node.colour = node.folded ? "folded" : node.blocked_by === null ? node.placement : "blocked";
    node.words = [node.name, node.op, node.part, node.reason, node.cause].join("\n").toLowerCase();
    all.push(node);
    flatten(node.nodes ?? [], node, all);
  }
  return all;
}

const allNodes = flatten(report.nodes, null);
const running = report.nodes.filter((node) => !node.folded);
const byIndex = new Map(report.nodes.map((node) => [node.index, node]));
for (const node of report.nodes) node.inputs = [...new Set(node.sources)].map((i) => byIndex.get(i));

// ---- The summary ----

function places() {
  if (report.parts) {
    return Object.entries(report.parts).map(([part, totals]) => {
      const colour = part === "core" ? "accelerator" : "host";
      return { ...totals, colour, label: `${part}, on the ${colour}` };
    });
  }
  return ["accelerator", "host", "none"].map((colour) => ({
    colour,
    label: COLOUR_NAMES[colour],
    nodes: running.filter((node) => node.placement === colour).length,
    compute: allNodes.reduce((sum, node) => sum + (node.placement === colour ? node.compute : 0), 0),
  }));
}

function shareRow({ colour, label, nodes, compute }) {
  const bar = element("div", "bar");
  bar.style.width = `${(100 * compute) / (report.compute || 1)}%`;
  const cells = [element("span", "key", label), nodes, operations(compute), shareOfCompute(compute), bar];
  return element("tr", colour, ...cells.map((cell) => element("td", "", cell)));
}

function problemItem(problem) {
  let stake = `${counted(problem.count, "node")}, ${shareOfCompute(problem.compute)} of the compute`;
  if (problem.blocked_nodes) {
    stake += `; keeps ${problem.blocked_nodes} more on the host, ${shareOfCompute(problem.blocked_compute)}`;
  }
  const item = element("li", "", element("div", "", ...withCode(problem.cause)),
    element("div", "faint", `${stake}. `, ...withCode(problem.fix ? `Fix: ${problem.fix}.` : "")));
  item.addEventListener("click", () => {
    setFilters(problem.cause);
    if (view.matches.length > 0) choose(view.matches[0]);
  });
  return item;
}

function showSummary() {
  document.title = `${report.model} on ${report.label}`;
  byId("subject").textContent = `${document.title}, opset ${report.opset}. ${report.basis}`;
  byId("answer").textContent = report.answer + (report.fits && !report.passed ? ", but misses a gate" : "");
  byId("answer").classList.toggle("failed", !report.passed);
  byId("shares").tBodies[0].append(...places().filter((each) => each.nodes || each.compute).map(shareRow));
  const rewritten = running.filter((node) => node.verdict === "rewritten").length;
  byId("counts").textContent = `${counted(report.total_nodes, "node")} in all: ${rewritten} rewritten, ` +
    `${report.total_nodes - running.length} folded away, ${report.unsupported_nodes} unsupported. ` +
    "Compute counts operations, not time.";
  byId("warnings").append(...report.warnings.map((text) => element("li", "", "Warning: ", ...withCode(text))));
  for (const { cause, detail, fix } of report.model_problems) {
    byId("problems").append(element("li", "", element("div", "", ...withCode(detail ? `${cause}: ${detail}` : cause)),
      element("div", "faint", ...withCode(`The model as a whole. Fix: ${fix}.`))));
  }
  for (const problem of report.problems) byId("problems").append(problemItem(problem));
  if (!byId("problems").hasChildNodes()) byId("problems-title").textContent = "No problems";
  byId("notes").append(...withCode([...report.notes, report.source && `Source: ${report.source}`].join(" ")));
}

// ---- The table, the graph and the strip, which share a filter and a chosen node ----

const view = { matches: [], rows: new Map(), graph: null, zoom: 1 };
const isShown = (node) => byId("folded").checked || !node.folded;

function nodeRow(node) {
  const verdict = element("b", "", node.verdict);
  const partition = node.partition && report.partitions > 1 ? `partition ${node.partition}` : "";
  const advice = [node.warning && `Warning: ${node.warning}.`, node.fix && `Fix: ${node.fix}.`];
  const row = element("tr", "", ...[
    [node.number],
    [element("b", "", node.op), element("div", "faint", node.name)],
    [element("span", `key ${node.colour}`, node.placement), element("div", "faint", node.part ?? partition)],
    [verdict, ...withCode(node.reason && `: ${node.reason}`),
      element("div", "faint", ...withCode(advice.filter(Boolean).join(" ")))],
    [node.folded ? "" : operations(node.compute)],
  ].map((content) => element("td", "", ...content)));
  row.addEventListener("click", () => choose(node));
  return row;
}

function showRows(count) {
  for (const node of view.matches.slice(view.rows.size, count)) {
    view.rows.set(node, byId("nodes").tBodies[0].appendChild(nodeRow(node)));
  }
  byId("more").hidden = view.rows.size === view.matches.length;
}

function applyFilters() {
  const wanted = byId("search").value.trim().toLowerCase();
  const [placement, verdict] = [byId("placement").value, byId("verdict").value];
  view.matches = allNodes.filter((node) => isShown(node) && node.words.includes(wanted) &&
    (!placement || node.placement === placement) &&
    (!verdict || node.verdict === verdict || (verdict === "uncertain" && node.uncertain)));
  byId("matches").value = `${view.matches.length} of ${counted(allNodes.filter(isShown).length, "node")}`;
  byId("nodes").tBodies[0].replaceChildren();
  view.rows.clear();
  showRows(ROWS_AT_ONCE);
  const matching = new Set(view.matches);
  for (const [node, drawn] of view.graph.elements) drawn.classList.toggle("dimmed", !matching.has(node));
}

function setFilters(text) {
  byId("search").value = text;
  byId("placement").value = byId("verdict").value = "";
  applyFilters();
}

// Scrolls the pane alone, and only if the child is out of its sight.
function reveal(pane, child) {
  if (!child) return;
  const [outer, inner] = [pane.getBoundingClientRect(), child.getBoundingClientRect()];
  if (inner.top < outer.top + 30 || inner.bottom > outer.bottom) {
    pane.scrollTop += inner.top - outer.top - outer.height / 2;
  }
  if (inner.left < outer.left || inner.right > outer.right) {
    pane.scrollLeft += inner.left - outer.left - outer.width / 2;
  }
}

function choose(node) {
  for (const each of document.querySelectorAll(".chosen")) each.classList.remove("chosen");
  if (!view.matches.includes(node)) setFilters("");
  showRows(view.matches.indexOf(node) + ROWS_AT_ONCE / 10);
  let outermost = node;
  while (outermost.owner) outermost = outermost.owner;
  for (const [pane, child] of [["rows", view.rows.get(node)], ["graph", view.graph.elements.get(outermost)]]) {
    child?.classList.add("chosen");
    reveal(byId(pane), child);
  }
}

function zoomBy(factor) {
  const pane = byId("graph");
  const middle = (pane.scrollTop + pane.clientHeight / 2) / view.zoom;
  view.zoom = Math.min(Math.max(view.zoom * factor, 0.05), 2);
  view.graph.svg.setAttribute("width", view.graph.width * view.zoom);
  view.graph.svg.setAttribute("height", view.graph.height * view.zoom);
  pane.scrollTo((pane.scrollWidth - pane.clientWidth) / 2, middle * view.zoom - pane.clientHeight / 2);
}

function drawStrip(nodes) {
  const strip = byId("strip");
  const style = getComputedStyle(document.documentElement);
  const context = strip.getContext("2d");
  [strip.width, strip.height] = [3000, 1];
  // What is not accelerated is drawn last, so that one such node among thousands still shows.
  for (const colour of ["folded", "accelerator", "blocked", "host", "none"]) {
    context.fillStyle = style.getPropertyValue(`--${colour}`);
    const step = strip.width / nodes.length;
    nodes.forEach((node, i) => node.colour === colour && context.fillRect(Math.floor(i * step), 0, Math.ceil(step) + 1, 1));
  }
  strip.onclick = (event) => {
    const node = nodes[Math.floor((event.offsetX / strip.clientWidth) * nodes.length)];
    if (node) choose(node);
  };
}

function showNodes() {
  const shown = report.nodes.filter(isShown);
  const colours = new Set(shown.map((node) => node.colour));
  view.graph = drawGraph(report.nodes, isShown, choose);
  byId("graph").replaceChildren(view.graph.svg);
  byId("legend").replaceChildren(...Object.entries(COLOUR_NAMES).filter(([colour]) => colours.has(colour))
    .map(([colour, name]) => element("span", `key ${colour}`, name)));
  zoomBy(1);
  drawStrip(shown);
  applyFilters();
}

function addChoices(id, values) {
  for (const value of new Set(values)) byId(id).append(new Option(value));
  byId(id).addEventListener("change", applyFilters);
}

addChoices("placement", allNodes.map((node) => node.placement));
addChoices("verdict", allNodes.flatMap((node) => [node.verdict, ...(node.uncertain ? ["uncertain"] : [])]));
byId("search").addEventListener("input", applyFilters);
byId("folded").addEventListener("change", showNodes);
byId("more").addEventListener("click", () => showRows(view.rows.size + ROWS_AT_ONCE));
byId("zoom-in").addEventListener("click", () => zoomBy(1.5));
byId("zoom-out").addEventListener("click", () => zoomBy(1 / 1.5));
showSummary();
showNodes();

// The page opens at the first node of the problem that costs most.
const worst = view.matches.find((node) => node.cause && node.cause === report.problems[0]?.cause);
if (worst) choose(worst);
