/* The flame graph. It hangs from the top, so that the page scrolls towards the details. */

/**
 * @typedef {object} FlameMeasure
 * @property {string} key
 * @property {string} title
 * @property {() => Weighted[]} stacks
 * @property {(weight: number) => string} write
 */

/**
 * `left` and `width` are shares of the graph's.
 * @typedef {{node: FlameNode, left: number,  width: number}} FlameBox
 */

const FLAME_ROW_PIXELS = 20;
const MOST_FLAME_BOXES = 3000;

/** @returns {FlameMeasure[]} */
function flameMeasures() {
  const { costs, profile } = data;
  const write = (/** @type {number} */ count) => textCounted(count, "instruction");
  if (costs) {
    const own = { key: "costs", title: "instructions", write, stacks: () => costs.stacks };
    return [own, ...costs.events.flatMap(eventMeasure)];
  }
  /** @param {"peak" | "total" | "end" | "lost" | "allocations"} key @param {string} title */
  const ofSites = (key, title, write = textSize) => {
    const start = setting("runtime") ? "stack" : "owner";
    const stacks = () => data.sites.map(site => ({ stack: site[start], weight: site[key] }));
    return data.sites.some(site => site[key]) ? [{ key, title, write, stacks }] : [];
  };
  /** @param {"mappings" | "pools"} key @param {string} title */
  const ofOthers = (key, title) => {
    const stacks = profile ? profile[key] : [];
    return stacks.length ? [{ key, title, write: textSize, stacks: () => stacks }] : [];
  };
  return [
    ...ofSites("peak", "at the peak"),
    ...ofSites("total", "allocated"),
    ...ofSites("allocations", "blocks", count => textCounted(count, "block")),
    ...ofSites("end", "at the end"),
    ...ofSites("lost", "lost"),
    ...ofOthers("mappings", "left mapped"),
    ...ofOthers("pools", "left in pools"),
  ];
}

const flameTree = remembered(
  (
    /** @type {string} */ key,
    /** @type {boolean} */ inverted,
    /** @type {boolean} */ allFrames,
  ) => {
    const stacks = flameMeasures()
      .filter(measure => measure.key === key)[0]
      .stacks();
    const paths = flamePaths(
      stacks.filter(({ weight }) => weight),
      inverted,
      allFrames,
    );
    return { paths, top: flameTop(paths) };
  },
);

/**
 * The zoomed node's callers, and the widest of what is beneath it; each after its parent.
 * @param {Paths} paths
 * @param {FlameNode} zoomed
 */
function flameBoxes(paths, zoomed) {
  /** @type {FlameBox[]} */
  const above = [];
  for (let node = zoomed.parent; node; node = node.parent)
    above.unshift({ node, left: 0, width: 1 });
  const boxes = [{ node: zoomed, left: 0, width: 1 }];
  for (const box of boxes) {
    let { left } = box;
    for (const node of flameChildren(paths, box.node)) {
      const width = node.weight / zoomed.weight;
      if (width * innerWidth < 3) break;
      boxes.push({ node, left, width });
      left += width;
    }
  }
  return above.concat(largestFirst(boxes, box => box.width).slice(0, MOST_FLAME_BOXES));
}

/** @param {FlameBox} box @param {FlameNode} zoomed @param {?(text: string) => boolean} test */
function flameBoxElement({ node, left, width }, zoomed, test) {
  const { frame } = node;
  const box = document.createElement("div");
  const state = test ? (frame && test(frame.name) ? "match" : "other") : "";
  box.className =
    `${frame ? `${frame.role} shade${frame.id % 3}` : "note"} ${state} ` +
    (node.depth < zoomed.depth ? "above" : "");
  const top = node.depth * FLAME_ROW_PIXELS;
  box.style.cssText = `left:${100 * left}%;width:${100 * width}%;top:${top}px`;
  if (width * innerWidth > 36) fill(box, frame ? frame.label : "all");
  return box;
}

/** @param {FlameNode} node @param {FlameMeasure} measure @param {ReturnType<flameTree>} tree */
function flameReadout(node, measure, { paths, top }) {
  const own = node.weight - sum(flameChildren(paths, node), child => child.weight);
  const { frame } = node;
  return [
    tag("strong", measure.write(node.weight)),
    faint(
      textPercent(node.weight, top.weight) +
        (own && own < node.weight ? `, ${measure.write(own)} of it here` : ""),
    ),
    frame ? code(frame.name) : code("all"),
    frame && faint(pathBase(frame.file || frame.module)),
  ];
}

/**
 * The box that an arrow key leads to.
 * @param {FlameBox[]} boxes
 * @param {FlameBox} from
 * @param {string} key
 */
function flameNeighbour(boxes, from, key) {
  if (key === "ArrowUp") return boxes.find(box => box.node === from.node.parent);
  if (key === "ArrowDown") return boxes.find(box => box.node.parent === from.node);
  const row = largestFirst(
    boxes.filter(box => box.node.depth === from.node.depth),
    box => box.left,
  );
  return row[row.indexOf(from) + (key === "ArrowLeft" ? 1 : -1)];
}

/** @param {FlameMeasure} measure @param {ReturnType<flameTree>} tree */
function flameGraph(measure, tree) {
  const zoomed = flameFind(tree.paths, tree.top, setting("zoom"));
  const boxes = flameBoxes(tree.paths, zoomed);
  const test = searchTest();
  const elements = boxes.map(box => flameBoxElement(box, zoomed, test));
  const readout = element("div.readout", { "aria-live": "polite" });
  let current = zoomed.depth;
  /** @param {number} index */
  function point(index) {
    if (index < 0) return;
    elements[current].classList.remove("current");
    elements[(current = index)].classList.add("current");
    fill(readout, flameReadout(boxes[index].node, measure, tree));
  }
  /** @param {KeyboardEvent} event */
  function keydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") go({ zoom: flameAddress(boxes[current].node) });
    if (event.key === "Escape") go({ zoom: "" });
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    point(boxes.indexOf(flameNeighbour(boxes, boxes[current], event.key) || boxes[current]));
    elements[current].scrollIntoView({ block: "nearest" });
  }
  point(current);
  const rows = 1 + boxes.reduce((deepest, box) => Math.max(deepest, box.node.depth), 0);
  return [
    readout,
    element(
      "div.flame",
      {
        id: "flame",
        tabindex: 0,
        role: "application",
        "aria-label": "Flame graph. Arrow keys move, Enter zooms in and Escape zooms out.",
        style: `height:${rows * FLAME_ROW_PIXELS}px`,
        keydown,
        mousemove: event =>
          elements[current] === event.target || point(elements.indexOf(event.target)),
        click: event => {
          const box = boxes[elements.indexOf(event.target)];
          if (box) go({ zoom: flameAddress(box.node) });
        },
      },
      elements,
    ),
  ];
}

/** @param {FlameMeasure} measure @param {ReturnType<flameTree>} tree */
function flameLegend(measure, tree) {
  const test = searchTest();
  const matched = test ? flameMatchedWeight(tree.paths, test) : 0;
  /** @param {string} role @param {string} text */
  const key = (role, text) => tag("span.key", element(`i.${role}`), text);
  return tag(
    "p.hint.legend",
    test &&
      element(
        "strong",
        { id: "matched" },
        `Matches: ${measure.write(matched)}, ${textPercent(matched, tree.top.weight)}`,
      ),
    key("own", "the program"),
    key("library", "libraries"),
    key("runtime", "runtime"),
    tag(
      "span",
      setting("inverted") ? "Callers" : "Callees",
      " hang beneath each function. Click one to zoom.",
      measure.key === "peak" && peakCaveat(),
    ),
    setting("zoom") && plainButton("unzoom", "Zoom out", () => go({ zoom: "" })),
  );
}

function flameView() {
  const measures = flameMeasures();
  const measure = chosen("measure", measures);
  const allFrames = Boolean(setting("runtime") || data.costs);
  const tree = flameTree(measure.key, Boolean(setting("inverted")), allFrames);
  return searchableView(
    [
      choiceControl("measure", "Width", measures),
      switchControl("inverted", "Inverted", { zoom: "" }),
      !data.costs && switchControl("runtime", "Runtime frames", { zoom: "" }),
    ],
    "Search the functions",
    () => [
      flameLegend(measure, tree),
      data.costs && hint("A function's callees are shared out among its callers in proportion."),
      ...flameGraph(measure, tree),
    ],
  );
}
