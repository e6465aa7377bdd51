/* The instruction counts of `dowse calls`, and the events of its simulation. */

/** @param {{stack: number}} cost */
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
function eventsPanel({ total, events }) {
  /** @type {Column<SimulatedEvent>[]} */
  const columns = [
    { key: "event", title: "Event", cell: event => event.name },
    { key: "meaning", title: "Counts", cell: event => event.meaning },
    { key: "count", title: "Total", cell: event => textCount(event.total) },
  ];
  const all = [{ name: "Ir", meaning: "instructions", total }, ...events];
  return panel("The simulated processor", "", plainTable(all, columns));
}

/** @template T @param {T[]} rows @param {Column<T>[]} columns */
function plainTable(rows, columns) {
  const headings = columns.map(column => element("th", { scope: "col" }, column.title));
  const lines = rows.flatMap(row => tableRows(row, columns));
  return tag("table", tag("thead", tag("tr", headings)), tag("tbody", lines));
}

/** @param {SimulatedEvent} event @returns {FlameMeasure[]} */
function eventMeasure({ name, total, stacks }) {
  const write = (/** @type {number} */ count) => `${textCount(count)} ${name}`;
  return stacks && total ? [{ key: name, title: name, write, stacks: () => stacks }] : [];
}

/**
 * @template T
 * @param {SimulatedEvent[]} events
 * @param {(row: T) => CountsByEvent | undefined} counts
 * @returns {Column<T>[]}
 */
function eventColumns(events, counts) {
  return events.map(({ name, meaning }) =>
    figureColumn(name, name, row => counts(row)?.[name] ?? 0, textCount, meaning),
  );
}

/** @param {Costs} costs */
function dataView({ events, data: sites }) {
  const misses = events.filter(event => event.name in sites[0].events);
  /** @type {Column<SiteMisses>[]} */
  const columns = [
    { key: "name", title: "Site", text: site => data.frameOf[site.stack].name, cell: siteLine },
    ...eventColumns(misses, (/** @type {SiteMisses} */ site) => site.events),
  ];
  /** @type {Column<FieldMisses>[]} */
  const fieldColumns = [
    { key: "field", title: "Field", cell: field => field.name },
    ...eventColumns(misses, (/** @type {FieldMisses} */ field) => field.events),
  ];
  /** @type {Opener<SiteMisses>} */
  const opener = {
    id: site => String(site.stack),
    details: site => plainTable(site.fields, fieldColumns),
  };
  return searchableView([], "Search the sites", () => [
    table(
      searchStacks(sites, site => [site.stack]),
      columns,
      "D1mr",
      opener,
    ),
  ]);
}

/** @param {SiteMisses} site */
function siteLine({ stack }) {
  return frameName(data.frameOf[stack]);
}

/** @param {Costs} costs */
function costsView({ total, functions, events }) {
  const shown = events.filter(event => event.stacks || setting("every_event"));
  const counts = (/** @type {FunctionCost} */ cost) =>
    setting("with_callees") ? cost.inclusive_events : cost.events;
  const controls = [
    events.length > 0 && switchControl("with_callees", "Events with callees"),
    events.length > 0 && switchControl("every_event", "All events"),
  ];
  /** @type {Column<FunctionCost>[]} */
  const columns = [
    { key: "name", title: "Function", text: c => data.frameOf[c.stack].name, cell: costName },
    { key: "share", title: "Share", cell: cost => share(cost.self, total) },
    figureColumn("self", "Own", cost => cost.self, textCount),
    figureColumn("inclusive", "With callees", cost => cost.inclusive, textCount),
    figureColumn("calls", "Calls", cost => cost.calls, textCount),
    ...eventColumns(shown, counts),
  ];
  return searchableView(controls, "Search the functions", () => [
    table(
      searchStacks(functions, cost => [cost.stack]),
      columns,
      "self",
    ),
  ]);
}
