/* What `dowse html` puts in the page, and its unpacking. The report/html_*.c files write it.
 * The scripts of this folder share one scope, in the order that meson.build lists them. */

/** @typedef {{bytes: number, blocks: number}} Amount */
/** @typedef {"definite" | "indirect" | "possible" | "reachable"} LeakKind */

/**
 * The output of `dowse report --json`.
 * @typedef {object} Overview
 * @property {{pid: number, executable: ?string, start_unix_us: number, duration_us: number,
 *             ending: string, exit_status: ?number, signal: ?number}} process
 * @property {string[]} warnings first one for each of `unchecked`
 * @property {{what: string, why: string}[]} unchecked
 * @property {string[]} remarks
 * @property {Amount} total
 * @property {Amount} peak
 * @property {Amount} end
 * @property {number} peak_time_us
 * @property {boolean} peak_shares_approximate
 * @property {?Record<LeakKind, Amount>} leaks
 * @property {?{bytes: number, estimated: boolean, parts: Record<string, number>}} resident
 * @property {?number} error_count
 * @property {boolean} uninitialised_checked
 * @property {?{timeline: Record<"instructions" | "lag" | "use" | "drag" | "void", number>[]}} usage
 * @property {?string} why_unchecked
 * @property {{advice: ?string}[]} modules
 * @property {{time_us: number, heap_bytes: number, resident_bytes: number}[]} timeline
 */

/**
 * @typedef {object} Frame
 * @property {number} id of its function: equal only for the same one
 * @property {string} name
 * @property {string} label the name, shortened
 * @property {string} file
 * @property {number} line
 * @property {string} module
 * @property {string} offset
 * @property {string} role own, library, runtime, startup, dependency, or note for words in a stack
 * @property {boolean} inlined
 * @property {string} source
 */

/**
 * @typedef {object} Site
 * @property {number} stack
 * @property {number} owner the stack from the frame that answers for it
 * @property {string} allocator
 * @property {number} thread 0 for several
 * @property {number} total
 * @property {number} allocations
 * @property {number} peak
 * @property {number} end
 * @property {number} lifetime in microseconds, summed over its blocks
 * @property {number} shortLived
 * @property {number} lost
 */

/** @typedef {{site: number, kind: LeakKind} & Amount} Leak */

/**
 * Live bytes over time, split by one key.
 * @typedef {object} Bands
 * @property {string} key
 * @property {number[]} times
 * @property {number[]} totals
 * @property {{name: string, label: string, bytes: number[]}[]} bands the largest
 * @property {number} rest_bands
 */

/**
 * A row of the dominator tree. Each comes after its parent. They count from 1: 0 is the heap.
 * @typedef {object} Holder
 * @property {number} parent
 * @property {string} step the root's name, or the pointer from the parent
 * @property {string} what
 * @property {string} where
 * @property {string} path
 * @property {Amount} retained
 * @property {Amount} own
 * @property {boolean} lost
 */

/** @typedef {{name: string, detail: ?string}} Keyed */
/** @typedef {{key: string, rows: (Keyed & Amount)[]}} Census */

/**
 * @typedef {object} Snapshot
 * @property {{number: number, cause: string, time_us: number, runtime: ?string}} snapshot
 * @property {number} count of the file's snapshots
 * @property {string} noun
 * @property {"usable" | "requested"} sizes
 * @property {Amount} total
 * @property {Holder[]} holders
 * @property {Census[]} censuses
 */

/** @typedef {Keyed & {old: Amount, new: Amount}} Change */
/** @typedef {{key: string, title: string, old: Amount, new: Amount, rows: Change[]}} Difference */
/**
 * @typedef {{old: string, old_gaps: string[], mixes_sizes: boolean, differences: Difference[]}}
 *   Comparison
 */

/**
 * An error, or a piece of advice.
 * @typedef {object} Finding
 * @property {string} title
 * @property {string} heading
 * @property {string} detail
 * @property {{caption: string, stack: number, site?: number}[]} parts
 */

/** @typedef {Record<string, number>} CountsByEvent */
/**
 * @typedef {object} FunctionCost
 * @property {number} stack
 * @property {number} self
 * @property {number} inclusive
 * @property {number} calls
 * @property {CountsByEvent} [events] with a simulation
 * @property {CountsByEvent} [inclusive_events]
 */
/** @typedef {{name: string, meaning: string, total: number, stacks?: Weighted[]}} SimulatedEvent */
/** @typedef {{name: string, events: CountsByEvent}} FieldMisses */
/** @typedef {{stack: number, events: CountsByEvent, fields: FieldMisses[]}} SiteMisses */
/**
 * @typedef {object} Costs
 * @property {number} total
 * @property {FunctionCost[]} functions
 * @property {Weighted[]} stacks
 * @property {SimulatedEvent[]} events
 * @property {SiteMisses[]} data
 */

/**
 * @typedef {object} Packed
 * @property {string} version
 * @property {string} command
 * @property {string} file
 * @property {?string} signal_name
 * @property {number} processes that were merged into it, or 0
 * @property {Overview} overview
 * @property {{texts: string[], frames: number[][], nodes: number[], callers: number[]}} stacks
 * @property {{allocators: string[], sites: number[][], leaks: Leak[],
 *             mappings: Weighted[], pools: Weighted[]}} [profile]
 * @property {boolean} has_crashed whether a process died of its own fault or abort
 * @property {Finding[]} crashes
 * @property {Finding[]} [errors]
 * @property {Finding[]} [advice]
 * @property {Costs} [costs]
 * @property {Bands[]} charts
 * @property {Snapshot} [snapshot]
 * @property {Comparison} [comparison]
 * @property {boolean} is_complete only then may the page say that all is well
 * @property {string[]} gaps what could not be checked, in a few sentences
 * @property {string[]} left_out
 */

/**
 * A stack is the number of a node. Node 0 ends every stack.
 * @typedef {Packed & {frameOf: Frame[], callerOf: Int32Array, sites: Site[], leaks: Leak[]}} Data
 */

/** @type {Data} */
let data;

/** @param {Packed["stacks"]} stacks @returns {Frame[]} */
function unpackFrames({ texts, frames }) {
  const roles = ["note", "own", "library", "runtime", "startup", "dependency"];
  return frames.map(([name, label, file, line, module, offset, role, inlined, source]) => ({
    id: name,
    name: texts[name],
    label: texts[label],
    file: texts[file],
    line,
    module: texts[module],
    offset: `0x${offset.toString(16)}`,
    role: roles[role],
    inlined: inlined === 1,
    source: texts[source],
  }));
}

/** @param {NonNullable<Packed["profile"]>} profile @returns {Site[]} */
function unpackSites({ allocators, sites, leaks }) {
  const all = sites.map(row => ({
    stack: row[0],
    owner: row[1],
    allocator: allocators[row[2]],
    thread: row[3],
    total: row[4],
    allocations: row[5],
    peak: row[6],
    end: row[7],
    lifetime: row[8],
    shortLived: row[9],
    lost: 0,
  }));
  for (const leak of leaks)
    if (leak.kind === "definite" || leak.kind === "indirect") all[leak.site].lost += leak.bytes;
  return all;
}

/** @param {string} base64 gzipped JSON */
async function loadData(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  /** @type {Packed} */
  const packed = await new Response(stream).json();
  const frames = unpackFrames(packed.stacks);
  data = {
    ...packed,
    frameOf: packed.stacks.nodes.map(frame => frames[frame]),
    callerOf: Int32Array.from(packed.stacks.callers).map((back, node) => node - back),
    sites: packed.profile ? unpackSites(packed.profile) : [],
    leaks: packed.profile ? packed.profile.leaks : [],
  };
}

/** @template T @param {readonly T[]} items @param {(item: T) => number} value */
function sum(items, value) {
  return items.reduce((total, item) => total + value(item), 0);
}

/** @template T @param {readonly T[]} items @param {(item: T) => number} value */
function largestFirst(items, value) {
  const valued = items.map(item => ({ item, value: value(item) }));
  return valued.sort((a, b) => b.value - a.value).map(entry => entry.item);
}

/**
 * Keeps the result for the last arguments, which are plain values.
 * @template {unknown[]} A
 * @template R
 * @param {(...args: A) => R} compute
 * @returns {(...args: A) => R}
 */
function remembered(compute) {
  /** @type {?{key: string, result: R}} */
  let last = null;
  return (...args) => {
    const key = JSON.stringify(args);
    if (!last || last.key !== key) last = { key, result: compute(...args) };
    return last.result;
  };
}
