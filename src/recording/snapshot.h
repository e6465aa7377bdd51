/* The heap of a process at one moment, with its names: what `why`, `holders` and `census` read.
 * Text is numbered in the strings of the recording that the snapshot belongs to. */
#pragma once

#include "recording/heap_graph.h"

enum snapshot_cause {
    SNAPSHOT_ASKED, /* by `dowse snapshot`, of a process */
    SNAPSHOT_CORE,
    SNAPSHOT_EXIT,
    SNAPSHOT_PEAK,
    SNAPSHOT_INTERVAL,
    SNAPSHOT_CAUSE_COUNT
};

/** What an object is. Any text may be NO_STRING. */
struct object_type {
    uint32_t name; /* as a user would write it: "struct entry", "Tile[]", "Main.Session" */

    /* For a Haskell closure only. */
    uint32_t closure;     /* "THUNK_1_0" */
    uint32_t constructor; /* qualified */
    uint32_t info_name;
    uint64_t info_address;
    uint32_t src; /* "FILE:LINE" */
};

/** What a root is called. */
struct root_name {
    uint32_t holder; /* the variable, frame, register or mapping: "g_registry" */
    uint32_t text;   /* the start of a path through this word: "g_registry.archive" */
    bool is_typed;   /* it is known to be a pointer, and does not merely look like one */
};

DEFINE_VECTOR(object_type_vector, struct object_type)
DEFINE_VECTOR(root_name_vector, struct root_name)

struct snapshot {
    uint32_t cause;
    uint64_t time_us;  /* since the start of the process, where known */
    bool usable_sizes; /* the process was not tracked: the graph has no sites and no stamps */
    struct u32_vector era_stamps; /* the first stamp of each era after era 0 */

    /* An object's site is one of the recording's, or NO_INDEX. */
    struct heap_graph graph;
    struct root_name_vector root_names; /* one for each root */

    /* One for each object, an index into `types` or NO_INDEX. Empty if no type is known. */
    struct u32_vector object_types;
    struct object_type_vector types;

    /* One for each edge: what a path's text gains by following it, such as "->body", "[i]" or
     * "->tiles". It is "" within a container's own structure, and NO_STRING for a word that only
     * looks like a pointer. Empty if no edge has a label. */
    struct u32_vector edge_labels;
};

void snapshot_deinit(struct snapshot *snapshot);
