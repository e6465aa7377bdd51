/* The table of allocation sites. */

/**
 * The sum of some sites; `stack` and `owner` are the first one's.
 * @typedef {Site & {id: string, members: Site[]}} SiteGroup
 */

/** @type {{key: string, of: (frame: Frame, site: Site) => string | number}[]} */
const SITE_GROUPINGS = [
  { key: "stack", of: (_, site) => site.stack },
  { key: "function", of: frame => frame.id },
  { key: "line", of: frame => `${frame.id}.${frame.line || frame.offset}` },
  { key: "module", of: frame => frame.module },
];

const SUMMED = /** @type {const} */ ([
  "total",
  "allocations",
  "peak",
  "end",
  "lifetime",
  "shortLived",
  "lost",
]);

/** @param {Site[]} sites @param {string} by */
function groupSites(sites, by) {
  const keyOf = SITE_GROUPINGS.filter(({ key }) => key === by)[0].of;
  /** @type {Map<string | number, SiteGroup>} */
  const groups = new Map();
  for (const site of sites) {
    const key = keyOf(data.frameOf[site.owner], site);
    const group = groups.get(key);
    if (group) {
      for (const figure of SUMMED) group[figure] += site[figure];
      group.members.push(site);
    } else {
      groups.set(key, { id: String(key) || "none", members: [site], ...site });
    }
  }
  return [...groups.values()];
}

/** @param {Site} site @param {string} by */
function siteName(site, by) {
  const owner = data.frameOf[site.owner];
  if (by === "module" && owner.role !== "note") return code(owner.module || "(no module)");
  const name = frameName(owner, by === "function" && owner.file ? pathBase(owner.file) : undefined);
  if (by !== "stack") return name;
  const callers = foldRuntime(stackFrames(site.owner)).slice(1, 7);
  const labels = callers.map(frame => `← ${frame.label} `);
  return tag("div", name, tag("div.callers", labels));
}

/** @param {Site} site */
function siteCaption(site) {
  return (
    [
      textAmount({ bytes: site.total, blocks: site.allocations }),
      site.allocator && `from ${siteCallee(site)}`,
      site.thread && `in thread ${site.thread}`,
    ]
      .filter(Boolean)
      .join(" ") + `; ${textSize(site.peak)} at the peak`
  );
}

/** @param {SiteGroup} group */
function siteDetails(group) {
  const sort = SUMMED.find(figure => figure === setting("sort")) || "peak";
  const largest = largestFirst(group.members, site => site[sort]).slice(0, 3);
  const others = group.members.length - largest.length;
  return tag(
    "div",
    largest.map(site =>
      tag("div.record", tag("p", siteCaption(site)), stackList(site.stack, site.owner)),
    ),
    others > 0 && hint(`And ${textCounted(others, "smaller stack")}.`),
  );
}

/** @param {string} by @returns {Column<SiteGroup>[]} */
function siteColumns(by) {
  /**
   * @param {(typeof SUMMED)[number]} key
   * @param {string} title
   * @param {string} help
   * @param {(value: number) => Child} write
   * @returns {Column<SiteGroup>}
   */
  const summed = (key, title, help, write = size) =>
    figureColumn(key, title, site => site[key], write, help);
  const sort = SUMMED.find(key => key === setting("sort") && key !== "lifetime") || "peak";
  const whole = sum(data.sites, site => site[sort]);
  return [
    {
      key: "name",
      title: "Allocated by",
      cell: site => siteName(site, by),
      text: site => data.frameOf[site.owner][by === "module" ? "module" : "name"],
    },
    {
      key: "share",
      title: "Share",
      help: "Of the column that is sorted by",
      cell: site => share(site[sort], whole),
    },
    summed("peak", "At the peak", "Live when the whole heap was largest"),
    summed("total", "Allocated", "Over the whole run"),
    summed("end", "At the end", "Live when the recording ended"),
    ...(data.overview.leaks ? [summed("lost", "Lost", "Definitely or indirectly")] : []),
    summed("allocations", "Blocks", "Allocated over the whole run", textCount),
    summed("shortLived", "Short-lived", "Freed before the thread allocated another", textCount),
    {
      key: "lifetime",
      title: "Mean life",
      help: "By a clock that ticks every 1 to 10 ms",
      value: site => site.lifetime / site.allocations,
      cell: site => textDuration(site.lifetime / site.allocations),
    },
  ];
}

function peakCaveat() {
  return (
    data.overview.peak_shares_approximate &&
    " Shares of the peak are approximate, since several threads allocated."
  );
}

function sitesView() {
  const by = chosen("by", SITE_GROUPINGS).key;
  const controls = [choiceControl("by", "Group by", SITE_GROUPINGS, { open: "", rows: "" })];
  return searchableView(controls, "Search the stacks", () => {
    const sites = searchStacks(data.sites, site => [site.stack]);
    const total = { bytes: sum(sites, s => s.total), blocks: sum(sites, s => s.allocations) };
    return [
      hint(
        searchTest() ? "The matching stacks" : "All stacks",
        ` allocated ${textAmount(total)}.`,
        peakCaveat(),
      ),
      table(groupSites(sites, by), siteColumns(by), "peak", {
        id: group => group.id,
        details: siteDetails,
      }),
    ];
  });
}
