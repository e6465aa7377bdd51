/* The leak check. */

/** @type {{key: LeakKind, title: string, tone: string, meaning: string}[]} */
const LEAK_KINDS = [
  { key: "definite", title: "Definitely lost", tone: "bad", meaning: "nothing points to them" },
  {
    key: "indirect",
    title: "Indirectly lost",
    tone: "bad",
    meaning: "only lost blocks point to them",
  },
  {
    key: "possible",
    title: "Possibly lost",
    tone: "doubtful",
    meaning: "only pointers into their middle, or words that may be left over, lead to them",
  },
  {
    key: "reachable",
    title: "Still reachable",
    tone: "",
    meaning: "the program could still free them",
  },
];

/** @param {Leak} leak */
function leakRecord(leak, mostFrames = 8) {
  const site = data.sites[leak.site];
  const kind = LEAK_KINDS.filter(({ key }) => key === leak.kind)[0];
  return tag(
    "article.record",
    tag(
      "p",
      tag(`span.badge.${kind.tone}`, kind.title),
      tag("strong", textCounted(leak.bytes, "byte")),
      ` in ${textCounted(leak.blocks, "block")}`,
      site.allocator && faint(`, from ${siteCallee(site)}`),
    ),
    stackList(site.stack, site.owner, mostFrames),
  );
}

/** @param {string[]} kinds */
function largestLeaks(kinds) {
  return largestFirst(
    data.leaks.filter(leak => kinds.includes(leak.kind)),
    leak => leak.bytes,
  );
}

/** @param {Record<LeakKind, Amount>} totals */
function leakCards(totals) {
  return tag(
    "div.cards",
    LEAK_KINDS.map(({ key, title, tone, meaning }) =>
      card(
        title,
        textSize(totals[key].bytes),
        textCounted(totals[key].blocks, "block") + (totals[key].blocks > 1 ? `: ${meaning}` : ""),
        totals[key].blocks ? tone : "",
      ),
    ),
  );
}

/** @param {Record<LeakKind, Amount>} totals */
function leaksView(totals) {
  const choices = [
    { key: "lost", title: "all lost", kinds: ["definite", "indirect", "possible"] },
    ...LEAK_KINDS.map(({ key }) => ({ key, kinds: [key] })),
  ];
  const controls = [choiceControl("kind", "Show", choices, { rows: "" })];
  const none = allClear("There are no such blocks.", "such block");
  const results = () => {
    const leaks = largestLeaks(chosen("kind", choices).kinds);
    const found = searchStacks(leaks, leak => [data.sites[leak.site].stack]);
    return recordList(found, leakRecord, "record", none);
  };
  return [leakCards(totals), ...searchableView(controls, "Search the stacks", results)];
}
