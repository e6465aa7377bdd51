/* The errors of `dowse check`, and the biography and advice of `dowse usage`. */

const PHASES = /** @type {const} */ ([
  ["use", "in use"],
  ["lag", "lag: not yet used"],
  ["drag", "drag: no longer used"],
  ["void", "void: never used"],
]);

/** @param {Finding} finding @param {string} tone */
function findingRecord({ title, heading, detail, parts }, tone, mostFrames = 8) {
  return element(
    "article.record",
    {},
    element("p", {}, element(`span.badge.${tone}`, {}, title), element("strong", {}, heading)),
    detail && element("p", {}, detail),
    parts.map(({ caption, stack }) =>
      element("div", {}, caption && element("p.faint", {}, caption), stackList(stack, mostFrames)),
    ),
  );
}

/** @param {Finding[]} findings @param {string} tone @param {string} none */
function findingsList(findings, tone, none) {
  return searchableView([], "Search the stacks", () => {
    const found = searchStacks(findings, finding => finding.parts.map(part => part.stack));
    const shown = found.slice(0, rowsWanted(20));
    return [
      ...shown.map(finding => findingRecord(finding, tone)),
      !found.length && hint(searchTest() ? "Nothing matches." : none),
      moreRows(shown.length, found.length, "finding"),
    ];
  });
}

/** @param {Finding[]} errors */
function errorsView(errors) {
  return findingsList(errors, "bad", "No memory errors were found.");
}

function biographyPanel() {
  const moments = data.overview.usage ? data.overview.usage.timeline : [];
  const layers = PHASES.map(([phase, label], index) => ({
    label,
    bytes: moments.map(moment => moment[phase]),
    colour: bandColour(index),
  }));
  const times = moments.map(moment => moment.instructions);
  return (
    moments.length > 1 &&
    panel(
      "The heap's biography, over the instructions run",
      null,
      stackedChart(times, layers, { inInstructions: true }),
      chartLegend(layers),
    )
  );
}

/** @param {Finding[]} advice */
function usageView(advice) {
  return [biographyPanel(), ...findingsList(advice, "doubtful", "No site wastes much.")];
}

function findingsPanels() {
  /**
   * @param {Finding[] | undefined} findings
   * @param {string} title
   * @param {string} view
   * @param {string} tone
   */
  const first = (findings, title, view, tone) =>
    findings &&
    findings.length > 0 &&
    panel(
      title,
      link({ view }, `All ${textCount(findings.length)}`),
      findings.slice(0, 2).map(finding => findingRecord(finding, tone, 3)),
    );
  return [
    first(data.errors, "The first errors", "errors", "bad"),
    first(data.advice, "The best advice", "usage", "doubtful"),
  ];
}

function errorsCard() {
  const count = data.overview.error_count;
  if (count === null) return null;
  return count
    ? card("Errors", textCount(count), "distinct mistakes", "bad")
    : card("Errors", "None", "every access was checked", "good");
}
