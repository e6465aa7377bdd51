/* Crashes, the errors of `dowse check`, and the biography and advice of `dowse usage`. */

const PHASES = /** @type {const} */ ([
  ["use", "in use"],
  ["lag", "lag: not yet used"],
  ["drag", "drag: no longer used"],
  ["void", "void: never used"],
]);

/**
 * The words for a check that found nothing.
 * @param {string} sentence if everything was checked
 * @param {string} finding such as "leak"
 */
function allClear(sentence, finding) {
  return data.is_complete
    ? sentence
    : `dowse saw no ${finding} in what it could check, which is not the whole run.`;
}

/**
 * The card for such a check.
 * @param {string} title
 * @param {string} word
 * @param {string} meaning
 */
function allClearCard(title, word, meaning) {
  return data.is_complete
    ? card(title, word, meaning, "good")
    : card(title, "Unknown", "none in the part that was checked", "doubtful");
}

/** @param {Finding} finding @param {string} tone */
function findingRecord({ title, heading, detail, parts }, tone, mostFrames = 8) {
  return tag(
    "article.record",
    tag("p", tag(`span.badge.${tone}`, title), tag("strong", heading)),
    detail && tag("p", detail),
    parts.map(({ caption, stack, site }) =>
      tag("div", caption && tag("p.faint", caption), stackList(stack, site, mostFrames)),
    ),
  );
}

/** @param {Finding[]} findings @param {string} tone @param {string} none */
function findingsList(findings, tone, none) {
  return searchableView([], "Search the stacks", () => {
    const found = searchStacks(findings, finding => finding.parts.map(part => part.stack));
    return recordList(found, finding => findingRecord(finding, tone), "finding", none);
  });
}

/** @param {Finding[]} errors */
function errorsView(errors) {
  const none = data.has_crashed
    ? "dowse saw no invalid access or release before the crash."
    : allClear("No memory errors were found.", "invalid access or release");
  const limit = data.overview.uninitialised_checked
    ? ""
    : " Uninitialised values were not looked for.";
  return findingsList(errors, "bad", none + limit);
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
  const none = allClear("No site wastes much.", "site that wastes much");
  return [biographyPanel(), ...findingsList(advice, "doubtful", none)];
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
    data.crashes.length > 0 &&
      panel(
        "The fatal signal",
        null,
        data.crashes.map(crash => findingRecord(crash, "bad")),
      ),
    first(data.errors, "The first errors", "errors", "bad"),
    first(data.advice, "The best advice", "usage", "doubtful"),
  ];
}

function errorsCard() {
  const count = data.overview.error_count;
  if (count === null) return null;
  if (!count && data.has_crashed)
    return card("Errors", "Unknown", "none was seen before the crash", "doubtful");
  const limit = data.overview.uninitialised_checked ? "" : ", but not for uninitialised values";
  return count
    ? card("Errors", textCount(count), "distinct mistakes", "bad")
    : allClearCard("Errors", "None", `every access was checked${limit}`);
}
