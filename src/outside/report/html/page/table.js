/* A table that sorts by any column, opens a row for its details, and shows more rows on demand. */

/**
 * @template T
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {(row: T) => Child} cell
 * @property {(row: T) => number} [value] to sort by, the largest first
 * @property {(row: T) => string} [text] to sort by; this is the wide column
 * @property {string} [help]
 */

/** @template T @typedef {{id: (row: T) => string, details: (row: T) => Child}} Opener */

const ROWS_AT_ONCE = 50;

/**
 * A column that shows a figure and sorts by it.
 * @template T
 * @param {string} key
 * @param {string} title
 * @param {(row: T) => number} value
 * @param {(value: number) => Child} write
 * @returns {Column<T>}
 */
function figureColumn(key, title, value, write = size, help = "") {
  return { key, title, help, value, cell: row => write(value(row)) };
}

/** @template T @param {readonly T[]} rows @param {Column<T>} column */
function sortRows(rows, { value, text }) {
  let sorted = value ? largestFirst(rows, value) : rows.slice();
  if (text) {
    const named = rows.map(row => ({ row, name: text(row).toLowerCase() }));
    sorted = named.sort((a, b) => +(a.name > b.name) - +(a.name < b.name)).map(({ row }) => row);
  }
  return setting("reversed") ? sorted.reverse() : sorted;
}

/** @template T @param {Column<T>} column @param {Column<T>} sorted */
function tableHeading(column, sorted) {
  const reversed = Boolean(setting("reversed"));
  const order = Boolean(column.text) === reversed ? "descending" : "ascending";
  const click = () => go({ sort: column.key, reversed: column === sorted && !reversed ? 1 : "" });
  return element(
    column.text ? "th.wide" : "th",
    { scope: "col", "aria-sort": column === sorted && order, title: column.help || false },
    column.value || column.text
      ? element("button", { id: `sort-${column.key}`, click }, column.title)
      : column.title,
  );
}

/** @template T @param {T} row @param {Column<T>[]} columns @param {Opener<T>} [opener] */
function tableRows(row, columns, opener) {
  const cells = columns.map(column => tag(column.text ? "td.wide" : "td", column.cell(row)));
  if (!opener) return [tag("tr", cells)];
  const id = opener.id(row);
  const isOpen = setting("open") === id;
  const arrow = element("button.arrow", {
    id: `open-${id}`,
    "aria-expanded": String(isOpen),
    "aria-label": "Details",
  });
  const click = () => String(getSelection()) || go({ open: isOpen ? "" : id });
  const line = element("tr.opens", { click }, tag("td", arrow), cells);
  if (!isOpen) return [line];
  const details = opener.details(row);
  return [line, tag("tr.details", element("td", { colspan: columns.length + 1 }, details))];
}

/** @param {number} least */
function rowsWanted(least) {
  return Math.max(least, Number(setting("rows")) || 0);
}

/** @param {number} shown @param {number} count @param {string} noun */
function moreRows(shown, count, noun) {
  return (
    shown < count &&
    hint(
      `${textCount(shown)} of ${textCounted(count, noun)}. `,
      plainButton("more", "Show more", () => go({ rows: shown * 3 })),
    )
  );
}

/**
 * @template T
 * @param {readonly T[]} rows
 * @param {Column<T>[]} columns
 * @param {string} firstSort
 * @param {Opener<T>} [opener]
 */
function table(rows, columns, firstSort, opener) {
  if (!rows.length) return hint(searchTest() ? "Nothing matches." : "There is nothing to list.");
  const sorted = chosen("sort", [...columns.filter(({ key }) => key === firstSort), ...columns]);
  const shown = sortRows(rows, sorted).slice(0, rowsWanted(ROWS_AT_ONCE));
  const headings = columns.map(column => tableHeading(column, sorted));
  const head = tag("thead", tag("tr", opener && tag("td"), headings));
  const lines = shown.flatMap(row => tableRows(row, columns, opener));
  return tag(
    "div",
    tag("div.scrolls", tag("table", head, tag("tbody", lines))),
    moreRows(shown.length, rows.length, "row"),
  );
}

/**
 * A view of controls and a search field above results.
 * @param {Child[]} controls
 * @param {string} searchTitle
 * @param {() => Child[]} results
 */
function searchableView(controls, searchTitle, results) {
  const body = tag("div", results());
  const search = searchControl(searchTitle, () => fill(body, results()));
  return [tag("div.toolbar", controls, search), body];
}

/**
 * The first of some records, or why there are none.
 * @template T
 * @param {T[]} found
 * @param {(item: T) => Child} record
 * @param {string} noun
 * @param {string} none if nothing is searched for
 */
function recordList(found, record, noun, none) {
  const shown = found.slice(0, rowsWanted(20));
  return [
    ...shown.map(item => record(item)),
    !found.length && hint(searchTest() ? "Nothing matches." : none),
    moreRows(shown.length, found.length, noun),
  ];
}

/**
 * A short list of the largest, for the summary.
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => Child} name
 * @param {(row: T) => number} value
 * @param {number} whole
 * @param {(value: number) => Child} write
 */
function ranking(rows, name, value, whole, write = size) {
  const lines = rows.map(row =>
    tag(
      "tr",
      tag("td.wide", name(row)),
      tag("td", write(value(row))),
      whole > 0 && tag("td", share(value(row), whole)),
    ),
  );
  return tag("table.ranking", lines);
}
