/* The instruction counts of `dowse calls`. */

/** @param {FunctionCost} cost */
function costName({ stack }) {
  const frame = data.frameOf[stack];
  return frameName(frame, frame.file ? pathBase(frame.file) : undefined);
}

/** @param {Costs} costs */
function costsPanel({ total, functions }) {
  const rows = largestFirst(functions, cost => cost.self).slice(0, RANKED_ROWS);
  return panel(
    `${textCounted(total, "instruction")}, by the function's own`,
    link({ view: "costs" }, "All functions"),
    ranking(rows, costName, cost => cost.self, total, textCount),
  );
}

/** @param {Costs} costs */
function costsView({ total, functions }) {
  /** @type {Column<FunctionCost>[]} */
  const columns = [
    { key: "name", title: "Function", text: c => data.frameOf[c.stack].name, cell: costName },
    { key: "share", title: "Share", cell: cost => share(cost.self, total) },
    figureColumn("self", "Own", cost => cost.self, textCount),
    figureColumn("inclusive", "With callees", cost => cost.inclusive, textCount),
    figureColumn("calls", "Calls", cost => cost.calls, textCount),
  ];
  return searchableView([], "Search the functions", () => [
    table(
      searchStacks(functions, cost => [cost.stack]),
      columns,
      "self",
    ),
  ]);
}
