/* Where one version and way of GHC's runtime keeps things. Offsets and sizes are in bytes. */
#pragma once

#include "base/macros.h"

struct ghc_layout {
    uint16_t version; /* 910 for 9.10 */
    bool is_threaded, is_profiled;
    uint16_t header_bytes, info_bytes;
    uint16_t trec_entry_bytes, trec_chunk_bytes;
    struct {
        uint16_t bytes, link, next, stack, what_next, why_blocked, block_info, id;
        uint16_t trec, exceptions, queues;
        uint16_t label; /* 0 if there is none */
    } thread;
    struct {
        uint16_t threads, weaks, older;
        uint16_t old_threads, old_weaks; /* during a collection */
    } generation;
    struct {
        uint16_t thread, nursery, number, weaks;
    } capability;
    /* What -finfo-table-map makes: a node for each module, and an entry for each info table. */
    struct {
        uint16_t node_bytes; /* 0 if dowse cannot read this version's */
        uint16_t count, strings, entries;
        uint16_t tables; /* 0 if the entries follow the node, and each starts with its table */
        uint16_t node_module, entry_module; /* one of them is 0 */
        uint16_t entry_bytes, name, label, file, span;
    } ipe;
};

/** Fields of a capability that no installed header describes, from its number. */
enum {
    CAPABILITY_TASK = 8,
    CAPABILITY_IN_HASKELL = 16,
};

/** The layout of the known version that is nearest to @version. */
const struct ghc_layout *ghc_layout_nearest(unsigned version, bool is_threaded, bool is_profiled);
