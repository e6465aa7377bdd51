/* The live objects of a snapshot, grouped by one key. */

/** @template {Keyed} T @param {T[]} rows */
function searchKeyed(rows) {
  const test = searchTest();
  return test ? rows.filter(row => test(`${row.name} ${row.detail || ""}`)) : rows;
}

/** @param {Snapshot} snapshot */
function censusView(snapshot) {
  const { key, rows } = chosen("by", snapshot.censuses);
  /** @type {Column<Keyed & Amount>[]} */
  const columns = [
    {
      key: "name",
      title: key[0].toUpperCase() + key.slice(1),
      text: row => row.name,
      cell: keyedName,
    },
    { key: "share", title: "Share", cell: row => share(row.bytes, snapshot.total.bytes) },
    { key: "bytes", title: "Size", value: row => row.bytes, cell: row => size(row.bytes) },
    { key: "count", title: "Count", value: row => row.blocks, cell: row => textCount(row.blocks) },
    {
      key: "mean",
      title: "Mean size",
      value: row => row.bytes / row.blocks,
      cell: row => size(Math.round(row.bytes / row.blocks)),
    },
  ];
  const controls = [choiceControl("by", "Group by", snapshot.censuses, { rows: "" })];
  return searchableView(controls, "Search the names", () => [
    hint(snapshotHint(snapshot)),
    table(searchKeyed(rows), columns, "bytes"),
  ]);
}
