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
    ranking(
      rows.map(cost => ({ name: costName(cost), value: cost.self })),
      total,
      textCount,
    ),
  );
}

/** @param {Costs} costs */
function costsView({ total, functions }) {
  /**
   * @param {"self" | "inclusive" | "calls"} key
   * @param {string} title
   * @returns {Column<FunctionCost>}
   */
  const count = (key, title) => ({ key, title, value: c => c[key], cell: c => textCount(c[key]) });
  /** @type {Column<FunctionCost>[]} */
  const columns = [
    { key: "name", title: "Function", text: c => data.frameOf[c.stack].name, cell: costName },
    { key: "share", title: "Share", cell: cost => share(cost.self, total) },
    count("self", "Own"),
    count("inclusive", "With callees"),
    count("calls", "Calls"),
  ];
  return searchableView([], "Search the functions", () => [
    table(
      searchStacks(functions, cost => [cost.stack]),
      columns,
      "self",
    ),
  ]);
}
