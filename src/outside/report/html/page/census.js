/* The live objects of a snapshot, grouped by one key. */

/** @template {Keyed} T @param {T[]} rows */
function searchKeyed(rows) {
  const test = searchTest();
  return test ? rows.filter(row => test(`${row.name} ${row.detail || ""}`)) : rows;
}

/** @param {Snapshot} snapshot */
function censusView(snapshot) {
  const { key, rows } = chosen("by", snapshot.censuses);
  /** @param {number} bytes */
  const roundedSize = bytes => size(Math.round(bytes));
  /** @type {Column<Keyed & Amount>[]} */
  const columns = [
    { key: "name", title: textCapital(key), text: row => row.name, cell: keyedName },
    { key: "share", title: "Share", cell: row => share(row.bytes, snapshot.total.bytes) },
    figureColumn("bytes", "Size", row => row.bytes),
    figureColumn("count", "Count", row => row.blocks, textCount),
    figureColumn("mean", "Mean size", row => row.bytes / row.blocks, roundedSize),
  ];
  const controls = [choiceControl("by", "Group by", snapshot.censuses, { rows: "" })];
  return searchableView(controls, "Search the names", () => [
    hint(snapshotHint(snapshot)),
    table(searchKeyed(rows), columns, "bytes"),
  ]);
}
