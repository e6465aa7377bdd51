/* Memory over time: the chart, and its bands at a chosen moment. */

/** @typedef {Bands["bands"][number] & {index: number}} NumberedBand */

/** @param {number[]} values */
function highestAt(values) {
  return values.indexOf(Math.max(...values));
}

/** @param {number[]} times @param {NumberedBand} band */
function sparkline(times, { bytes, index }) {
  const [end, highest] = [times[times.length - 1] || 1, Math.max(1, ...bytes)];
  const points = bytes.map(
    (value, at) =>
      `${((100 * times[at]) / end).toFixed(1)}% ${(100 - (100 * value) / highest).toFixed(0)}%`,
  );
  return element("span.sparkline", {
    style: `background:${bandColour(index)};clip-path:polygon(0 100%,${points},100% 100%)`,
  });
}

/** @param {Bands} chart @param {number} at @returns {Column<NumberedBand>[]} */
function bandColumns({ key, times, totals }, at) {
  /** @param {NumberedBand} band */
  const name = ({ index, label, name: title }) =>
    element(
      "button.named",
      {
        id: `band-${index}`,
        title: "Chart this alone",
        "aria-pressed": String(setting("band") === String(index)),
        click: () => go({ band: setting("band") === String(index) ? "" : index }),
      },
      swatch(bandColour(index)),
      code(label, title),
    );
  return [
    { key: "name", title: textCapital(key), text: band => band.name, cell: name },
    { key: "shape", title: "Over time", cell: band => sparkline(times, band) },
    { key: "share", title: "Share", cell: band => share(band.bytes[at], totals[at]) },
    figureColumn("now", `At ${textDuration(times[at])}`, band => band.bytes[at]),
    figureColumn("highest", "Highest", band => Math.max(...band.bytes)),
    figureColumn("last", "Last", band => band.bytes[times.length - 1]),
  ];
}

/** @param {Bands} chart @param {number} at */
function unlistedHint({ totals, bands, rest_bands: others }, at) {
  const bytes = totals[at] - sum(bands, band => band.bytes[at]);
  const places = [
    others && textCounted(others, "lesser row"),
    data.profile && "sites that were too small to follow over time",
  ];
  return (
    bytes > 0 && hint(`Another ${textSize(bytes)} is in ${places.filter(Boolean).join(" and ")}.`)
  );
}

function timeView() {
  const chart = chosen("by", data.charts);
  const { times, totals } = chart;
  const bands = chart.bands.map((band, index) => ({ ...band, index }));
  const alone = bands.find(band => String(band.index) === setting("band"));
  const layers = alone ? [{ ...alone, colour: bandColour(alone.index) }] : chartLayers(chart);
  const asked = times.findIndex((_, at) => String(at) === setting("at"));
  const first = asked < 0 ? highestAt(totals) : asked;
  const beneath = element("div");
  /** @param {number} at */
  const list = at =>
    fill(
      beneath,
      hint(
        element(
          "strong",
          { id: "moment" },
          `${textSize(totals[at])} at ${textDuration(times[at])}. `,
        ),
        "Click the chart to choose a moment, or a name to chart it alone. ",
        alone && plainButton("all-bands", "Chart all", () => go({ band: "" })),
      ),
      table(bands, bandColumns(chart, at), "now"),
      unlistedHint(chart, at),
    );
  list(first);
  /** @type {Trace[]} */
  const lines = setting("resident") ? ["resident_bytes"] : [];
  if (setting("heap")) lines.push("heap_bytes");
  const hasResident = data.overview.timeline.some(sample => sample.resident_bytes);
  /** @param {number} at */
  const moved = at => {
    keep({ at });
    list(at);
  };
  return [
    tag(
      "div.toolbar",
      choiceControl("by", "Stack by", data.charts, { band: "" }),
      hasResident && switchControl("heap", "Whole heap, read more often"),
      hasResident && switchControl("resident", "Resident size (dashed)"),
    ),
    stackedChart(times, layers, { lines, at: first, moved }),
    beneath,
  ];
}
