/* Weighted stacks as a tree of functions. A node finds its children when it is first asked. */

/** @typedef {{stack: number, weight: number}} Weighted */

/**
 * Each path is a range of `steps`, which holds stack nodes in the order of descent.
 * @typedef {{steps: Int32Array, starts: Int32Array, weights: number[], ids: Int32Array}} Paths
 */

/**
 * @typedef {object} FlameNode
 * @property {?Frame} frame null at the top
 * @property {?FlameNode} parent
 * @property {number} depth
 * @property {number} weight
 * @property {number[]} members paths
 * @property {FlameNode[]} [children]
 */

/** By node: the first from there outwards that foldRuntime would keep, or 0. */
const keptNodes = remembered(() => {
  const kept = new Int32Array(data.frameOf.length);
  for (let node = 1; node < kept.length; node++) {
    const frame = data.frameOf[node];
    if (frame.role !== "startup") kept[node] = isFolded(frame) ? kept[data.callerOf[node]] : node;
  }
  return kept;
});

/**
 * @param {Weighted[]} stacks
 * @param {boolean} inverted
 * @param {boolean} allFrames
 * @returns {Paths}
 */
function flamePaths(stacks, inverted, allFrames) {
  const { callerOf, frameOf } = data;
  const depths = new Int32Array(callerOf.length);
  for (let node = 1; node < depths.length; node++) depths[node] = depths[callerOf[node]] + 1;
  const steps = new Int32Array(sum(stacks, ({ stack }) => depths[stack]));
  const starts = new Int32Array(stacks.length + 1);
  const kept = keptNodes();
  let end = 0;
  stacks.forEach(({ stack }, path) => {
    if (allFrames || !kept[stack] || frameOf[kept[stack]].role === "note")
      for (let node = stack; node; node = callerOf[node]) steps[end++] = node;
    else for (let node = kept[stack]; node; node = kept[callerOf[node]]) steps[end++] = node;
    if (!inverted) steps.subarray(starts[path], end).reverse();
    starts[path + 1] = end;
  });
  const ids = new Int32Array(frameOf.length).map((_, node) => frameOf[node].id);
  return { steps, starts, weights: stacks.map(({ weight }) => weight), ids };
}

/** @param {Paths} paths @returns {FlameNode} */
function flameTop({ weights }) {
  const members = weights.map((_, path) => path);
  return { frame: null, parent: null, depth: 0, weight: sum(weights, w => w), members };
}

/**
 * The largest first.
 * @param {Paths} paths
 * @param {FlameNode} parent
 */
function flameChildren({ steps, starts, weights, ids }, parent) {
  if (parent.children) return parent.children;
  /** @type {Map<number, FlameNode>} */
  const children = new Map();
  for (const path of parent.members) {
    const step = starts[path] + parent.depth;
    if (step >= starts[path + 1]) continue;
    let child = children.get(ids[steps[step]]);
    if (!child) {
      child = {
        frame: data.frameOf[steps[step]],
        parent,
        depth: parent.depth + 1,
        weight: 0,
        members: [],
      };
      children.set(ids[steps[step]], child);
    }
    child.weight += weights[path];
    child.members.push(path);
  }
  parent.members = [];
  parent.children = [...children.values()].sort((a, b) => b.weight - a.weight);
  return parent.children;
}

/**
 * The functions on the way down to the node, as the URL keeps them.
 * @param {FlameNode} node
 */
function flameAddress(node) {
  const ids = [];
  for (; node.frame && node.parent; node = node.parent) ids.unshift(node.frame.id.toString(36));
  return ids.join(".");
}

/**
 * As far down as the address leads.
 * @param {Paths} paths
 * @param {FlameNode} node
 * @param {string} address
 */
function flameFind(paths, node, address) {
  for (const id of address.split(".").map(digits => parseInt(digits, 36))) {
    const child = flameChildren(paths, node).find(({ frame }) => frame && frame.id === id);
    if (!child) break;
    node = child;
  }
  return node;
}

/**
 * The weight of the paths that pass a function whose name passes the test.
 * @param {Paths} paths
 * @param {(text: string) => boolean} test
 */
function flameMatchedWeight({ steps, starts, weights, ids }, test) {
  const matching = data.stacks.texts.map(test);
  return weights.reduce(
    (total, weight, path) =>
      steps.subarray(starts[path], starts[path + 1]).some(node => matching[ids[node]])
        ? total + weight
        : total,
    0,
  );
}
