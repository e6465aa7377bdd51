/* The stacked chart of memory over time. */

/** @typedef {{label: string, colour: string, bytes: number[]}} Layer */
/** @typedef {"heap_bytes" | "resident_bytes"} Trace */

const COLOURED_BANDS = 9;

/** @param {number} index */
function bandColour(index) {
  return themeColour(index < COLOURED_BANDS ? `band${index}` : "rest");
}

/**
 * The largest bands, and above them the rest of the heap.
 * @param {Bands} chart
 * @returns {Layer[]}
 */
function chartLayers({ bands, totals }) {
  const layers = bands
    .slice(0, COLOURED_BANDS)
    .map(({ label, bytes }, index) => ({ label, bytes, colour: bandColour(index) }));
  const rest = totals.map((total, at) => total - sum(layers, layer => layer.bytes[at]));
  if (rest.some(bytes => bytes > 0))
    layers.push({ label: "everything else", bytes: rest, colour: bandColour(COLOURED_BANDS) });
  return layers;
}

/** @param {number} highest @param {number[]} units @param {string[]} names */
function chartAxis(highest, units, names, mostTicks = 6) {
  const index = Math.max(0, units.filter(unit => unit * 2 <= highest).length - 1);
  const rough = Math.max(highest, 1) / units[index] / mostTicks;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].filter(factor => factor * power >= rough)[0];
  return {
    type: "linear",
    min: 0,
    grid: { color: themeColour("line"), drawBorder: false, drawTicks: false },
    max: highest,
    afterBuildTicks: (/** @type {{ticks: object[]}} */ axis) => {
      const spacing = Math.max(1, step * units[index]);
      axis.ticks = Array.from({ length: highest / spacing + 1 }, (_, i) => ({
        value: i * spacing,
      }));
    },
    ticks: {
      maxRotation: 0,
      padding: 8,
      color: themeColour("faint"),
      callback: (/** @type {number} */ value) =>
        value ? `${Number((value / units[index]).toFixed(2))} ${names[index]}` : "0",
    },
  };
}

/** @param {number[]} times @param {Layer[]} layers @param {Trace[]} lines */
function chartConfiguration(times, layers, lines, inInstructions = false) {
  const stacked = layers.map((layer, index) => ({
    data: layer.bytes.map((y, at) => ({ x: times[at], y })),
    backgroundColor: layer.colour,
    borderWidth: 0,
    pointRadius: times.length > 1 ? 0 : 4,
    fill: index ? "-1" : "origin",
    stack: "heap",
  }));
  const traces = lines.map(key => ({
    data: data.overview.timeline
      .filter(sample => sample[key])
      .map(sample => ({ x: sample.time_us, y: sample[key] })),
    borderColor: themeColour("faint"),
    borderWidth: 1,
    borderDash: key === "resident_bytes" ? [4, 3] : [],
    pointRadius: 0,
    stack: key,
    order: -1,
  }));
  const highest = Math.max(
    ...times.map((_, at) => sum(layers, layer => layer.bytes[at])),
    ...traces.flatMap(trace => trace.data.map(point => point.y)),
  );
  const end = times[times.length - 1];
  const x = inInstructions
    ? chartAxis(end, [1, 1e3, 1e6, 1e9], ["", "thousand", "million", "billion"])
    : chartAxis(end, [1, 1e3, 1e6, 60e6, 3600e6], ["µs", "ms", "s", "min", "h"], 10);
  const y = chartAxis(
    1.05 * highest,
    [0, 10, 20, 30, 40].map(bits => 2 ** bits),
    ["B", "KiB", "MiB", "GiB", "TiB"],
  );
  return {
    type: "line",
    data: { datasets: [...stacked, ...traces] },
    options: {
      animation: false,
      maintainAspectRatio: false,
      events: [],
      scales: { x: { ...x, grid: { display: false } }, y: { ...y, stacked: true } },
      plugins: { legend: { display: false }, tooltip: { enabled: false } },
    },
  };
}

/** @param {Chart} chart @param {number} time */
function drawCursor({ ctx, chartArea, scales }, time) {
  ctx.fillStyle = themeColour("ink");
  ctx.fillRect(
    Math.round(scales.x.getPixelForValue(time)),
    chartArea.top,
    1,
    chartArea.bottom - chartArea.top,
  );
}

/**
 * With `moved`, it has a cursor that a click or the arrow keys put on a moment.
 * @param {number[]} times
 * @param {Layer[]} layers
 * @param {{lines?: Trace[], at?: number, moved?: (at: number) => void,
 *          inInstructions?: boolean}} options
 */
function stackedChart(times, layers, { lines = [], at = 0, moved, inInstructions } = {}) {
  const canvas = element("canvas", { role: "img", "aria-label": "Memory over time" });
  const box = tag("div.chart", canvas);
  /** @type {Chart} */
  let chart;
  whenShown.push(() => {
    const plugins = moved
      ? [{ afterDraw: (/** @type {Chart} */ c) => drawCursor(c, times[at]) }]
      : [];
    const configuration = chartConfiguration(times, layers, lines, inInstructions);
    chart = new Chart(canvas, { ...configuration, plugins });
    return () => chart.destroy();
  });
  if (!moved) return box;
  /** @param {number} to */
  const move = to => {
    at = Math.max(0, Math.min(times.length - 1, to));
    chart.draw();
    moved(at);
  };
  /** @param {MouseEvent} event */
  const point = event => {
    const time = chart.scales.x.getValueForPixel(event.offsetX);
    const distances = times.map(other => Math.abs(other - time));
    if (event.buttons) move(distances.indexOf(Math.min(...distances)));
  };
  /** @param {KeyboardEvent} event */
  const keydown = event => {
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: times.length }[event.key];
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    move(to);
  };
  return element(
    "div.cursor",
    {
      id: "chart",
      tabindex: 0,
      role: "application",
      "aria-label": "Chart. The left and right arrow keys choose a moment.",
      mousedown: point,
      mousemove: point,
      keydown,
    },
    box,
  );
}

/** @param {Layer[]} layers */
function chartLegend(layers) {
  return tag(
    "p.hint.legend",
    layers.map(layer => tag("span.key", swatch(layer.colour), layer.label)),
  );
}

/** @param {string} colour */
function swatch(colour) {
  return element("i.swatch", { style: `background:${colour}` });
}
