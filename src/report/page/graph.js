// Lays the nodes out in layers, from the inputs down, and draws them as SVG.

const BOX = { width: 104, height: 22, across: 116, down: 38, margin: 60 };

function svgElement(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

// Producers first, whatever the order in the file.
function sortedByFlow(nodes) {
  const waiting = new Map(nodes.map((node) => [node, node.inputs.length]));
  const readers = new Map(nodes.map((node) => [node, []]));
  for (const node of nodes) for (const input of node.inputs) readers.get(input).push(node);
  const sorted = nodes.filter((node) => node.inputs.length === 0);
  for (const node of sorted) {
    for (const reader of readers.get(node)) {
      waiting.set(reader, waiting.get(reader) - 1);
      if (waiting.get(reader) === 0) sorted.push(reader);
    }
  }
  return sorted;
}

// Edges pass through the nodes that are not shown.
function arrangeInLayers(nodes, isShown) {
  const boxes = new Map();
  const reaches = new Map();
  const layers = [];
  for (const node of sortedByFlow(nodes)) {
    const above = [...new Set(node.inputs.flatMap((input) => reaches.get(input)))];
    if (!isShown(node)) {
      reaches.set(node, node.constant ? [] : above);
      continue;
    }
    const layer = above.reduce((deepest, box) => Math.max(deepest, box.layer + 1), 0);
    const box = { node, above, layer, x: 0 };
    (layers[layer] ??= []).push(box);
    boxes.set(node, box);
    reaches.set(node, [box]);
  }
  return { boxes, layers };
}

// Each box goes under its inputs, and a crowded layer spreads out evenly.
function spreadLayer(layer) {
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / (values.length || 1);
  for (const box of layer) box.wish = mean(box.above.map((input) => input.x));
  layer.sort((a, b) => a.wish - b.wish);
  let least = -Infinity;
  for (const box of layer) least = (box.x = Math.max(box.wish, least)) + 1;
  const drift = mean(layer.map((box) => box.x));
  for (const box of layer) box.x -= drift;
}

// An edge that skips layers bows out, so that it does not hide behind the boxes between.
function edgePath(from, to) {
  const [top, bottom] = [from.top + BOX.height, to.top];
  const skips = to.layer - from.layer - 1;
  const bow = skips > 0 ? BOX.width * (0.75 + Math.min(skips, 12) / 24) : 0;
  const pull = Math.min((bottom - top) / 2, 30);
  return `M${from.centre} ${top}C${from.centre + bow} ${top + pull} ` +
    `${to.centre + bow} ${bottom - pull} ${to.centre} ${bottom}`;
}

function drawBox(box, onChoose) {
  const { node } = box;
  const group = svgElement("g", { class: node.colour, transform: `translate(${box.centre} ${box.top})` });
  const label = node.op.length > 16 ? `${node.op.slice(0, 15)}…` : node.op;
  group.append(
    svgElement("rect", { x: -BOX.width / 2, width: BOX.width, height: BOX.height, rx: 4 }),
    svgElement("text", { y: 15 }, label),
    svgElement("title", {}, [node.name, node.result, node.reason].filter(Boolean).join("\n")),
  );
  group.addEventListener("click", () => onChoose(node));
  return group;
}

// Gives the drawing, its natural size and the element of each node.
function drawGraph(nodes, isShown, onChoose) {
  const { boxes, layers } = arrangeInLayers(nodes, isShown);
  layers.forEach(spreadLayer);
  const reach = [...boxes.values()].reduce((most, box) => Math.max(most, Math.abs(box.x)), 0);
  const width = (2 * reach + 1) * BOX.across + 2 * BOX.margin;
  const height = layers.length * BOX.down + BOX.margin;
  const svg = svgElement("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The graph" });
  for (const box of boxes.values()) {
    box.centre = width / 2 + box.x * BOX.across;
    box.top = BOX.margin / 2 + box.layer * BOX.down;
  }
  const edges = [...boxes.values()].flatMap((box) => box.above.map((input) => edgePath(input, box)));
  svg.append(svgElement("path", { d: edges.join("") }));
  const elements = new Map();
  for (const [node, box] of boxes) elements.set(node, svg.appendChild(drawBox(box, onChoose)));
  return { svg, width, height, elements };
}
