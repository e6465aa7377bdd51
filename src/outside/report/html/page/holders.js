/* Who retains the heap: the dominator tree as a treemap, with the path from the root. */

/** @typedef {Holder & {id: number, children: HolderNode[]}} HolderNode */
/** @typedef {{x: number, y: number, width: number, height: number}} Rectangle */

const TILE_TITLE_PIXELS = 22;
const TILE_PADDING_PIXELS = 3;
const TILE_LEVELS = 6;
const TREEMAP_PIXELS = 440;

const holderNodes = remembered(() => {
  const { holders, total } = /** @type {Snapshot} */ (data.snapshot);
  const heap = { ...holders[0], retained: total };
  /** @type {HolderNode[]} */
  const nodes = [heap, ...holders].map((holder, id) => ({ ...holder, id, children: [] }));
  for (const node of nodes.slice(1)) nodes[node.parent].children.push(node);
  return nodes;
});

/** @param {HolderNode} node */
function holderObjects({ own, what }) {
  return what && (own.blocks > 1 ? `${textCount(own.blocks)} × ${what}` : what);
}

/** @param {HolderNode} node */
function holderTitle(node) {
  return [node.step, holderObjects(node)].filter(Boolean).join("  ");
}

/** @param {HolderNode} node */
function holderName(node) {
  return tag(
    "span.named",
    link({ view: "holders", at: node.id }, code(node.step || node.what)),
    faint(
      [
        node.step ? holderObjects(node) : node.own.blocks > 1 && `× ${textCount(node.own.blocks)}`,
        node.where,
      ]
        .filter(Boolean)
        .join("  "),
    ),
  );
}

/**
 * The children's rectangles. What is left of the area is the node's own bytes.
 * @param {HolderNode} parent
 * @param {Rectangle} area
 */
function holderLayout(parent, { x, y, width, height }) {
  const rest = parent.retained.bytes - sum(parent.children, child => child.retained.bytes);
  const own = { ...parent, retained: { bytes: rest, blocks: 0 } };
  const parts = largestFirst([...parent.children, own], part => part.retained.bytes);
  const root = d3
    .hierarchy(parent, node => (node === parent ? parts : []))
    .sum(node => (node === parent ? 0 : node.retained.bytes));
  return (d3.treemap().size([width, height])(root).children || [])
    .filter(part => part.data !== own)
    .map(({ data: node, x0, y0, x1, y1 }) => ({
      node,
      x: x + x0,
      y: y + y0,
      width: x1 - x0,
      height: y1 - y0,
    }));
}

/**
 * @param {HolderNode} parent
 * @param {Rectangle} area
 * @param {number} level
 * @param {string} [colour] of the branch, below its top
 * @returns {HTMLElement[]}
 */
function holderTiles(parent, area, level, colour) {
  const laid = holderLayout(parent, area).filter(({ width, height }) => width >= 3 && height >= 3);
  return laid.flatMap(({ node, x, y, width, height }, index) => {
    const tint = node.lost ? themeColour("bad") : colour || bandColour(index % COLOURED_BANDS);
    const tile = element(
      "a.tile",
      {
        href: addressWith({ at: node.id, rows: "" }),
        tabindex: -1,
        title: `${holderTitle(node)}: ${textSize(node.retained.bytes)}`,
        style:
          `left:${x}px;top:${y}px;width:${width}px;height:${height}px;` +
          `--tint:${tint};--depth:${level}`,
      },
      width > 68 &&
        height > 18 && [
          tag("strong", textSize(node.retained.bytes)),
          code(holderTitle(node)),
        ],
    );
    const inner = {
      x: x + TILE_PADDING_PIXELS,
      y: y + TILE_TITLE_PIXELS,
      width: width - 2 * TILE_PADDING_PIXELS,
      height: height - TILE_TITLE_PIXELS - TILE_PADDING_PIXELS,
    };
    if (level + 1 >= TILE_LEVELS || inner.width < 30 || inner.height < 14) return [tile];
    const isWhole = !colour && node.retained.bytes > 0.9 * parent.retained.bytes;
    return [tile, ...holderTiles(node, inner, level + 1, isWhole ? undefined : tint)];
  });
}

/** @param {HolderNode} node */
function holderTreemap(node) {
  const map = element("div.treemap", {
    "aria-hidden": "true",
    style: `height:${TREEMAP_PIXELS}px`,
  });
  whenShown.push(() => {
    const observer = new ResizeObserver(() =>
      fill(
        map,
        holderTiles(node, { x: 0, y: 0, width: map.clientWidth, height: TREEMAP_PIXELS }, 0),
      ),
    );
    observer.observe(map);
    return () => observer.disconnect();
  });
  return map;
}

/** @param {HolderNode} last @param {Snapshot} snapshot */
function holderPath(last, { noun, total }) {
  const nodes = holderNodes();
  const chain = [];
  for (let node = last; node.id; node = nodes[node.parent]) chain.unshift(node);
  const steps = chain.map(node => tag("li", holderName(node), size(node.retained.bytes)));
  return tag(
    "div.path",
    element(
      "ol",
      { "aria-label": "Path from the root" },
      tag("li", link({ view: "holders" }, "The whole heap"), size(total.bytes)),
      steps,
    ),
    last.id > 0 &&
      last.path &&
      tag("p", faint("Path "), element("code", { id: "path" }, last.path)),
    last.id > 0 &&
      hint(
        `Retains ${textAmount(last.retained, noun)}, ` +
          `${textPercent(last.retained.bytes, total.bytes)} of the heap` +
          (last.own.blocks ? `; its own size is ${textAmount(last.own, noun)}.` : "."),
      ),
  );
}

/** @param {Snapshot} snapshot */
function snapshotHint({ snapshot: { number, cause, time_us: us, runtime }, count, sizes }) {
  /** @type {Record<string, string>} */
  const moments = { exit: " the exit,", peak: " near the peak," };
  return [
    count > 1 ? `Snapshot ${number} of ${count}, ` : "The snapshot is ",
    cause === "core" ? "from a core file" : `from${moments[cause] || ""} ${textDuration(us)} in`,
    runtime ? ` (${runtime}).` : ".",
    sizes === "usable" ? " Blocks have the sizes that malloc rounds up to." : "",
  ].join("");
}

/** @param {Snapshot} snapshot @returns {Column<HolderNode>[]} */
function holderColumns({ noun, total }) {
  const help = "What would be lost without it";
  return [
    { key: "name", title: "Holder", text: holderTitle, cell: holderName },
    { key: "share", title: "Share", cell: node => share(node.retained.bytes, total.bytes) },
    figureColumn("retained", "Retained", node => node.retained.bytes, size, help),
    figureColumn("own", "Own", node => node.own.bytes),
    figureColumn("count", `${textCapital(noun)}s`, node => node.retained.blocks, textCount),
  ];
}

/** @param {Snapshot} snapshot */
function holdersView(snapshot) {
  const nodes = holderNodes();
  const node = nodes.find(({ id }) => String(id) === setting("at")) || nodes[0];
  return [
    hint(
      snapshotHint(snapshot),
      " A holder retains what only it leads to. Click one to look inside.",
    ),
    holderPath(node, snapshot),
    holderTreemap(node.id ? { ...node, children: [node] } : node),
    node.children.length > 0 && table(node.children, holderColumns(snapshot), "retained"),
  ];
}
