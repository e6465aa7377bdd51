/* The frame around the views: tabs, theme and keys. */

/** @typedef {{key: string, title: string, draw: () => Child[]}} View */

/**
 * Those that the recording has data for.
 * @returns {View[]}
 */
function availableViews() {
  const {
    charts,
    sites,
    profile,
    overview: { leaks },
    snapshot,
    comparison,
    errors,
    advice,
    costs,
  } = data;
  return [
    { key: "summary", title: "Summary", draw: summaryView },
    comparison && { key: "compare", title: "Comparison", draw: () => compareView(comparison) },
    errors && { key: "errors", title: "Errors", draw: () => errorsView(errors) },
    advice && { key: "usage", title: "Usage", draw: () => usageView(advice) },
    costs && { key: "costs", title: "Functions", draw: () => costsView(costs) },
    costs && costs.data.length > 0 && { key: "data", title: "Data", draw: () => dataView(costs) },
    charts.length > 0 && { key: "time", title: "Over time", draw: timeView },
    flameMeasures().length > 0 && { key: "flame", title: "Flame graph", draw: flameView },
    sites.length > 0 && { key: "sites", title: "Sites", draw: sitesView },
    profile && leaks && { key: "leaks", title: "Leaks", draw: () => leaksView(leaks) },
    snapshot && { key: "holders", title: "Holders", draw: () => holdersView(snapshot) },
    snapshot && { key: "census", title: "Census", draw: () => censusView(snapshot) },
  ].flatMap(view => view || []);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function isDark() {
  return setting("theme") ? setting("theme") === "dark" : prefersDark.matches;
}

/** @param {View[]} views @param {View} current */
function pageHeader(views, current) {
  const other = isDark() ? "light" : "dark";
  const tabs = views.map((view, index) =>
    element(
      "a",
      {
        id: `tab-${view.key}`,
        href: addressWith({ view: view.key }),
        title: `Key ${index + 1}`,
        "aria-current": view === current && "page",
      },
      view.title,
    ),
  );
  return tag(
    "header.top",
    tag(
      "div",
      tag("span.brand", "dowse"),
      tag("h1", code(data.command)),
      plainButton("theme", isDark() ? "Light theme" : "Dark theme", () => go({ theme: other })),
    ),
    element("nav", { "aria-label": "Views" }, tabs),
  );
}

/**
 * In full on the summary, and elsewhere as one line that opens.
 * @param {View} view
 */
function pageWarnings(view) {
  const { overview, comparison } = data;
  const oldGaps = comparison ? comparison.old_gaps.map(text => `${comparison.old}: ${text}`) : [];
  const gaps = [...data.gaps, ...oldGaps];
  const warnings = [...gaps, ...overview.warnings.slice(overview.unchecked.length)];
  const all = warnings.map(text => tag("p", text));
  if (!warnings.length) return null;
  if (view.key === "summary") return tag("div.warning", all);
  const count = textCounted(warnings.length, "warning");
  const title = gaps.length
    ? `dowse could not check everything: ${count}`
    : `${count} about this recording`;
  return tag("details.warning", tag("summary", title), all);
}

/** @param {View} view */
function pageFooter(view) {
  const elsewhere = view.key !== "summary" && data.left_out.length > 0;
  return tag(
    "footer.hint",
    `Made from ${data.file} by dowse ${data.version}. `,
    "The number keys choose a view. ",
    elsewhere && link({ view: "summary" }, "The summary says what this page leaves out."),
  );
}

/** @type {(() => void)[]} */
let undoView = [];

/** @param {View[]} views */
function drawPage(views) {
  const view = chosen("view", views);
  const focused = document.activeElement && document.activeElement.id;
  const isNewView = document.body.dataset.view !== view.key;
  const scrolled = scrollY;
  for (const undo of undoView) undo();
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  const program = pathBase(data.overview.process.executable || data.file);
  document.title = textVisible(`${program} · ${view.title} · dowse`);
  const main = element("main", { tabindex: -1 }, pageWarnings(view), view.draw());
  fill(document.body, pageHeader(views, view), main, pageFooter(view));
  undoView = whenShown.splice(0).flatMap(show => show() || []);
  document.body.dataset.view = view.key;
  if (focused !== null) (document.getElementById(focused) || main).focus({ preventScroll: true });
  scrollTo(0, isNewView ? 0 : scrolled);
}

/** @param {View[]} views @param {KeyboardEvent} event */
function serveKey(views, event) {
  const search = document.getElementById("search");
  if (event.target === search || event.ctrlKey || event.altKey || event.metaKey) return;
  const view = views[Number(event.key) - 1];
  if (view) go({ view: view.key });
  if (event.key === "/" && search) {
    event.preventDefault();
    search.focus();
  }
}

/** @param {HTMLElement} packed */
async function start(packed) {
  await loadData(packed.textContent || "");
  const views = availableViews();
  addEventListener("hashchange", () => drawPage(views));
  addEventListener("keydown", event => serveKey(views, event));
  prefersDark.addEventListener("change", () => drawPage(views));
  drawPage(views);
}

start(/** @type {HTMLElement} */ (document.getElementById("data"))).catch(error =>
  fill(document.body, tag("p.warning", `This page cannot be shown: ${error}`)),
);
