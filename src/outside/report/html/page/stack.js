/* Stacks, with the runtime's frames folded away until they are asked for. */

/**
 * Innermost first.
 * @param {number} stack
 */
function stackFrames(stack) {
  const frames = [];
  for (; stack; stack = data.callerOf[stack]) frames.push(data.frameOf[stack]);
  return frames;
}

/** @param {Frame} frame */
function isRuntime(frame) {
  return frame.role === "runtime" || frame.role === "startup";
}

/** @param {Frame} frame */
function isFolded(frame) {
  return isRuntime(frame) || frame.role === "dependency";
}

/**
 * The frames that `dowse top` would show. It folds less where none would be left.
 * @param {Frame[]} frames
 */
function foldRuntime(frames) {
  const startup = frames.findIndex(frame => frame.role === "startup");
  const below = frames.slice(0, startup < 0 ? frames.length : startup);
  const choices = [isFolded, isRuntime].map(folds => below.filter(frame => !folds(frame)));
  return choices.find(kept => kept.some(frame => frame.role !== "note")) || frames;
}

/**
 * What the frame that answers for a site has called.
 * @param {Site} site
 */
function siteCallee(site) {
  const { stack, owner, allocator } = site;
  let callee = allocator;
  for (let node = stack; node && node !== owner; node = data.callerOf[node])
    callee = data.frameOf[node].label;
  return callee;
}

/** @param {Frame} frame */
function framePlace(frame) {
  if (frame.file) return pathBase(frame.file) + (frame.line ? `:${frame.line}` : "");
  const module = pathBase(frame.module);
  return frame.role === "note" || frame.name.startsWith(`${module}+`) ? "" : module;
}

/** @param {Frame} frame */
function frameFullPlace(frame) {
  const file = frame.file && `${frame.file}${frame.line ? `:${frame.line}` : ""}  `;
  return frame.role === "note" ? "" : `${file}${frame.module}${frame.module && "+"}${frame.offset}`;
}

/** @param {Frame} frame @param {string} place */
function frameName(frame, place = framePlace(frame)) {
  return tag(
    "span.named",
    frame.role === "note" ? faint(frame.name) : code(frame.label, frame.name),
    element("span.faint", { title: frameFullPlace(frame) }, place),
  );
}

/** @param {Frame} frame @param {boolean} marked @param {boolean} inFull */
function frameItem(frame, marked, inFull) {
  return tag(
    `li.${frame.role}.${marked ? "marked" : ""}`,
    frame.role === "note" ? faint(frame.name) : code(inFull ? frame.name : frame.label, frame.name),
    element(
      "span.faint",
      { title: frameFullPlace(frame) },
      inFull ? frameFullPlace(frame) : framePlace(frame),
      frame.inlined && " · inlined",
    ),
    frame.source &&
      (marked || inFull) &&
      tag("pre", faint(`${frame.line}  `), frame.source),
  );
}

/**
 * The first of the program's own frames is marked and quoted.
 * @param {number} stack
 * @param {number} site the node at which it begins, until it is shown in full
 */
function stackList(stack, site = stack, mostFrames = 12) {
  const all = stackFrames(stack);
  const folded = foldRuntime(stackFrames(site));
  const marked = Math.max(
    0,
    folded.findIndex(frame => frame.role === "own"),
  );
  const markedInAll = all.indexOf(folded[marked]);
  const list = element("ol.stack");
  const toggle = element("button.plain", { click: () => draw(!inFull) });
  let inFull = false;
  /** @param {boolean} full */
  function draw(full) {
    inFull = full;
    const frames = full ? all : folded.slice(0, Math.max(mostFrames, marked + 1));
    fill(
      list,
      frames.map((frame, i) => frameItem(frame, i === (full ? markedInAll : marked), full)),
    );
    fill(toggle, full ? "Show less" : `Show ${textCounted(all.length, "frame")} in full`);
  }
  draw(false);
  return tag("div", list, toggle);
}

/**
 * By stack, whether the name, file or module of any of its frames passes the test.
 * @param {(text: string) => boolean} test
 */
function stacksMatching(test) {
  /** @type {Map<Frame, boolean>} */
  const verdicts = new Map();
  const matches = new Uint8Array(data.frameOf.length);
  for (let node = 1; node < matches.length; node++) {
    const frame = data.frameOf[node];
    if (!matches[data.callerOf[node]] && !verdicts.has(frame))
      verdicts.set(frame, test(`${frame.name} ${frame.file}:${frame.line} ${frame.module}`));
    matches[node] = matches[data.callerOf[node]] || Number(verdicts.get(frame));
  }
  return matches;
}

/** @template T @param {T[]} items @param {(item: T) => number[]} stacksOf */
function searchStacks(items, stacksOf) {
  const test = searchTest();
  const matches = test && stacksMatching(test);
  return matches ? items.filter(item => stacksOf(item).some(stack => matches[stack])) : items;
}
