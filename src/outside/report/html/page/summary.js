/* The first view: what matters most in this recording, with ways into the other views. */

const RANKED_ROWS = 6;

function summaryEnding() {
  const {
    pid,
    ending,
    exit_status: status,
    signal,
    duration_us: us,
    start_unix_us: start,
  } = data.overview.process;
  /** @type {Record<string, string>} */
  const endings = {
    exit: `exited with status ${status}`,
    signal: `was killed by ${data.signal_name ? `SIG${data.signal_name}` : `signal ${signal}`}`,
    exec: "became a program that dowse could not follow",
    running: "was still running",
    unknown: "was last seen",
  };
  if (data.processes)
    return element(
      "p.faint",
      { id: "ending" },
      `The sum of ${textCount(data.processes)} processes.`,
    );
  if (!pid) return null;
  const began = start && new Date(start / 1000).toISOString().slice(0, 16).replace("T", " ");
  return element(
    `p.${ending === "signal" ? "bad" : "faint"}`,
    { id: "ending" },
    `Process ${pid} ${endings[ending]}`,
    us > 0 && ` after ${textDuration(us)}`,
    ".",
    began ? ` It began on ${began} UTC.` : "",
  );
}

function lostCard() {
  const { leaks, why_unchecked: why } = data.overview;
  if (!leaks) return card("Lost", "Not checked", why || "");
  const bytes = leaks.definite.bytes + leaks.indirect.bytes;
  const blocks = leaks.definite.blocks + leaks.indirect.blocks;
  const possibly = leaks.possible.blocks ? `${textSize(leaks.possible.bytes)} possibly` : "";
  if (!blocks && possibly)
    return card(
      "Possibly lost",
      textSize(leaks.possible.bytes),
      data.is_complete ? "and nothing definitely" : "in the part that was checked",
      "doubtful",
    );
  if (!blocks) return allClearCard("Lost", "Nothing", "all was freed or is reachable");
  return card(
    "Lost",
    textSize(bytes),
    `in ${textCounted(blocks, "block")}${possibly && `, and ${possibly}`}`,
    "bad",
  );
}

function profileCards() {
  const { total, peak, end, peak_time_us: peakTime } = data.overview;
  return [
    card(
      "Peak",
      textSize(peak.bytes),
      data.processes ? "the sum of their peaks" : `after ${textDuration(peakTime)}`,
    ),
    card("Allocated", textSize(total.bytes), `in ${textCounted(total.blocks, "block")}`),
    card("At the end", textSize(end.bytes), `in ${textCounted(end.blocks, "block")}`),
  ];
}

/** @param {Bands} chart */
function seriesCards({ times, totals }) {
  const [highest, last] = [highestAt(totals), totals.length - 1];
  return [
    card("Largest census", textSize(totals[highest]), `at ${textDuration(times[highest])}`),
    card("Last census", textSize(totals[last]), `at ${textDuration(times[last])}`),
  ];
}

function summaryCards() {
  const { profile, snapshot, charts, overview } = data;
  return tag(
    "div.cards",
    errorsCard(),
    (profile || overview.leaks || (!data.is_complete && !data.costs)) && lostCard(),
    profile ? profileCards() : charts.length > 0 && seriesCards(charts[0]),
    snapshot &&
      card(
        "In the snapshot",
        textSize(snapshot.total.bytes),
        `in ${textCounted(snapshot.total.blocks, snapshot.noun)}`,
      ),
  );
}

function leaksPanel() {
  const leaks = largestLeaks(["definite", "indirect"]);
  return (
    leaks.length > 0 &&
    panel(
      "The largest leaks",
      link({ view: "leaks" }, leaks.length > 2 ? `All ${textCount(leaks.length)}` : "Leaks"),
      leaks.slice(0, 2).map(leak => leakRecord(leak, 4)),
    )
  );
}

function timePanel() {
  const chart = data.charts[0];
  if (!chart || chart.times.length < 5) return null;
  const layers = chartLayers(chart);
  return panel(
    `Memory over time, by ${chart.key}`,
    link({ view: "time" }, "Explore"),
    stackedChart(chart.times, layers),
    chartLegend(layers),
  );
}

function sitePanels() {
  const groups = groupSites(data.sites, "line");
  /**
   * @param {string} title
   * @param {"peak" | "allocations"} sort
   * @param {(value: number) => Child} write
   */
  const largest = (title, sort, write) => {
    const address = { view: "sites", by: "line", sort };
    /** @param {SiteGroup} group */
    const name = group => link({ ...address, open: group.id }, siteName(group, "line"));
    /** @param {SiteGroup} group */
    const value = group => group[sort];
    const rows = largestFirst(groups, value).slice(0, RANKED_ROWS).filter(value);
    return panel(
      title,
      link(address, "All sites"),
      ranking(rows, name, value, sum(groups, value), write),
    );
  };
  return groups.length
    ? [largest("At the peak", "peak", size), largest("Most allocations", "allocations", textCount)]
    : [];
}

/**
 * A holder, and the way from it to where most of its bytes are.
 * @param {HolderNode} holder
 */
function holderWithBulk(holder) {
  const steps = [];
  let node = holder;
  while (node.children.length && node.children[0].retained.bytes > node.retained.bytes / 2)
    steps.push(holderTitle((node = node.children[0])));
  const way = (steps.length > 2 ? ["…", ...steps.slice(-2)] : steps).map(step => `▸ ${step} `);
  return tag(
    "div",
    holderName(holder),
    steps.length > 0 && tag("div.callers", link({ view: "holders", at: node.id }, ...way)),
  );
}

/** @param {Snapshot} snapshot */
function snapshotPanels({ total, censuses }) {
  const holders = holderNodes()[0].children.slice(0, RANKED_ROWS);
  const rows = censuses[0].rows.slice(0, RANKED_ROWS);
  return [
    panel(
      "Who holds the heap",
      link({ view: "holders" }, "All holders"),
      ranking(holders, holderWithBulk, node => node.retained.bytes, total.bytes),
    ),
    panel(
      `Live, by ${censuses[0].key}`,
      link({ view: "census" }, "Census"),
      ranking(rows, keyedName, row => row.bytes, total.bytes),
    ),
  ];
}

/** @param {Bands} chart */
function seriesPanels({ bands, totals, times }) {
  const at = highestAt(totals);
  /** @typedef {Bands["bands"][number]} Band */
  /** @param {Band} band */
  const name = band =>
    link({ view: "time", band: bands.indexOf(band) }, code(band.label, band.name));
  /** @param {Band} band */
  const held = band => band.bytes[at];
  /** @param {Band} band */
  const grown = band => band.bytes[at] - band.bytes[0];
  /** @param {(band: Band) => number} value */
  const largest = value =>
    largestFirst(bands, value)
      .slice(0, RANKED_ROWS)
      .filter(band => value(band) > 0);
  return [
    panel("In the largest census", null, ranking(largest(held), name, held, totals[at])),
    largest(grown).length > 0 &&
      panel(
        `Growth from ${textDuration(times[0])} to ${textDuration(times[at])}`,
        null,
        ranking(largest(grown), name, grown, 0, textSigned),
      ),
  ];
}

/** @param {Comparison} comparison */
function comparisonPanel({ old, differences: [difference] }) {
  const rows = largestFirst(difference.rows, row => Math.abs(growth(row))).slice(0, RANKED_ROWS);
  return panel(
    `Against ${old}: ${textSigned(growth(difference))} (${difference.title})`,
    link({ view: "compare" }, "All changes"),
    ranking(rows, keyedName, growth, 0, signedSize),
  );
}

function residentPanel() {
  const { resident } = data.overview;
  if (!resident) return null;
  /** @type {Record<string, string>} */
  const names = {
    allocator_overhead: "the allocator's headers and padding",
    allocator_free: "free memory that the allocator keeps",
    mappings: "the program's own mappings",
    ghc_heap: "the GHC heap",
    files: "code and other files",
    dowse: "dowse's own tables",
    other: "static data and other memory",
  };
  /** @param {string} key */
  const bytes = key => resident.parts[key];
  const keys = largestFirst(Object.keys(resident.parts).filter(bytes), bytes);
  return panel(
    `Resident: ${resident.estimated ? "at least " : ""}${textSize(resident.bytes)}`,
    null,
    ranking(keys, key => names[key] || key.replace("_", " "), bytes, resident.bytes),
  );
}

/** @param {string} title @param {string[]} sentences */
function notesPanel(title, sentences) {
  const items = sentences.map(text => tag("li", text));
  return items.length > 0 && panel(title, null, tag("ul.notes", items));
}

function summaryView() {
  const { overview, profile, snapshot, charts, comparison } = data;
  const advice = overview.modules.flatMap(module => (module.advice ? [module.advice] : []));
  return [
    summaryEnding(),
    summaryCards(),
    comparison && comparisonPanel(comparison),
    ...findingsPanels(),
    data.costs && costsPanel(data.costs),
    data.costs && data.costs.events.length > 0 && eventsPanel(data.costs),
    leaksPanel(),
    timePanel(),
    tag(
      "div.columns",
      snapshot && snapshotPanels(snapshot),
      sitePanels(),
      !profile && charts.length > 0 && seriesPanels(charts[0]),
      residentPanel(),
    ),
    notesPanel("Left out of this page", data.left_out),
    notesPanel("Notes", [...overview.remarks, ...advice]),
  ];
}
