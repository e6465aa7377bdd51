/* What changed between two recordings. */

/** @param {{old: Amount, new: Amount}} change */
function growth(change) {
  return change.new.bytes - change.old.bytes;
}

/** @param {number} bytes */
function signedSize(bytes) {
  return element(
    `span.${bytes > 0 ? "bad" : bytes < 0 ? "good" : "faint"}`,
    { title: `${textSigned(bytes, textCount)} bytes` },
    textSigned(bytes),
  );
}

/**
 * Falls go left from the middle, and growth goes right.
 * @param {number} bytes
 * @param {number} largest
 */
function divergingBar(bytes, largest) {
  return tag(
    "span.diverging",
    bar(Math.max(0, -bytes), largest, "good"),
    bar(Math.max(0, bytes), largest, "bad"),
  );
}

/** @param {Change[]} rows @returns {Column<Change>[]} */
function changeColumns(rows) {
  const largest = Math.max(...rows.map(row => Math.abs(growth(row))));
  /** @param {number} count */
  const signedCount = count => textSigned(count, textCount);
  return [
    { key: "name", title: "What changed", text: row => row.name, cell: keyedName },
    {
      key: "size",
      title: "Size of change",
      value: row => Math.abs(growth(row)),
      cell: row => divergingBar(growth(row), largest),
    },
    figureColumn("growth", "Change", growth, signedSize),
    figureColumn("old", "Before", row => row.old.bytes),
    figureColumn("new", "After", row => row.new.bytes),
    figureColumn("count", "Count", row => row.new.blocks - row.old.blocks, signedCount),
  ];
}

/** @param {Comparison} comparison */
function compareView(comparison) {
  const difference = chosen("by", comparison.differences);
  const grown = growth(difference);
  const controls = [choiceControl("by", "Compare", comparison.differences, { rows: "" })];
  const [tools, results] = searchableView(controls, "Search the names", () => [
    table(searchKeyed(difference.rows), changeColumns(difference.rows), "size"),
  ]);
  return [
    tools,
    tag(
      "div.cards",
      card("Before", textSize(difference.old.bytes), comparison.old),
      card("After", textSize(difference.new.bytes), data.file),
      card(
        "Change",
        textSigned(grown),
        difference.old.bytes
          ? `${textPercent(Math.abs(grown), difference.old.bytes)} ${grown < 0 ? "less" : "more"}`
          : "",
        grown > 0 ? "bad" : grown < 0 ? "good" : "",
      ),
    ),
    comparison.mixes_sizes &&
      tag(
        "p.warning",
        "One side has the sizes that were asked for, " +
          "and the other has them as malloc rounds them up.",
      ),
    results,
  ];
}
