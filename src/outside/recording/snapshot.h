/* The heap of a process at one moment, with its names: what `why`, `holders` and `census` read.
 * Text is numbered in the strings of the recording that the snapshot belongs to.
 *
 * Every array that is said to have one item for each object or edge may also be empty. */
#pragma once

#include "base/buffer.h"
#include "base/ranges.h"
#include "recording/data_types.h"
#include "recording/heap_graph.h"
#include "recording/resident.h"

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

    /* For a Haskell closure only, which always has the first. */
    uint32_t closure;     /* "THUNK_1_0" */
    uint32_t constructor; /* qualified, without its package: "Data.Map.Internal.Bin" */
    uint32_t info_name;
    uint64_t info_address;
    uint32_t src; /* "FILE:LINE" */
};

/** The holder of the words in memory that has no name, and of the mappings that nothing holds. */
#define ANONYMOUS_MAPPINGS "<anonymous mappings>"

/** What a root is called. Roots with one `holder` are one owner. */
struct root_name {
    uint32_t holder; /* the variable, frame, register or mapping: "g_registry" */
    uint32_t text;   /* the start of a path through this word: "g_registry.archive" */
    bool is_typed;   /* it is known to be a pointer, and does not merely look like one */
    bool is_weak;    /* bookkeeping, such as a runtime's list of finalizers: it is given as the
                      * reason only for what nothing else holds */
    /* For a local variable that callers may have lent its value: where its frame ends, so that an
     * outer frame has a higher number. 1 in a Haskell thread or the C library's data, else 0. */
    uint64_t frame;
};

/** A member or a variable that is declared as a `void *`. Its edges have a name, but nothing says
 *  that they were ever set. */
struct void_pointer {
    uint32_t type;  /* the name of its object's type; NO_STRING for a root */
    uint32_t label; /* of its edges, or the text of its roots */
};

/** Where a struct is part of something else, so that its members can be told in any label. */
struct embedding {
    uint32_t type;
    uint32_t label; /* how the labels or roots of its members begin: "->header"; or NO_STRING */
    uint32_t heir;  /* without a label: the type that has its members as its own */
};

/** One entry of a Haskell cost-centre stack. A stack is the index of its innermost entry. */
struct cost_centre {
    uint32_t name;   /* qualified: "Main.loadImage" */
    uint32_t src;    /* or NO_STRING */
    uint32_t caller; /* an earlier entry, or NO_INDEX */
};

enum object_use {
    USE_UNKNOWN,
    USE_UNUSED,
    USE_USED,
    OBJECT_USE_COUNT
};

/** The data of a byte array, or of a whole String by its first cell. */
struct content {
    uint32_t object;
    uint32_t text; /* how it begins, if the user asked for contents; else NO_STRING */
    uint64_t hash;
    uint64_t bytes; /* of heap that this copy takes */
};

DEFINE_VECTOR(object_type_vector, struct object_type)
DEFINE_VECTOR(root_name_vector, struct root_name)
DEFINE_VECTOR(void_pointer_vector, struct void_pointer)
DEFINE_VECTOR(embedding_vector, struct embedding)
DEFINE_VECTOR(cost_centre_vector, struct cost_centre)
DEFINE_VECTOR(content_vector, struct content)

/** What can be read from a file separately. */
enum snapshot_parts {
    SNAPSHOT_OBJECTS = 1,  /* addresses, sizes, sites and types; read with any other part */
    SNAPSHOT_POINTERS = 2, /* edges, roots and their names */
    SNAPSHOT_LABELS = 4,   /* edge_words and edge_labels; read with the pointers */
    SNAPSHOT_DATA = 8,
    SNAPSHOT_DETAILS = 16, /* the rest */
    SNAPSHOT_WHOLE = 31
};

struct snapshot {
    /* This group is all that recording_load reads. See recording_read_snapshot. */
    uint32_t cause;
    uint64_t time_us;  /* since the start of the process, where known */
    uint64_t clock_us; /* the same moment, by the clock that the stamps count from */
    bool usable_sizes; /* the process was not tracked: the graph has no sites and no stamps */
    uint32_t runtime;  /* if closures were read, whose: "GHC 9.0.2, threaded"; else NO_STRING */
    uint64_t total_bytes, total_objects;   /* set by recording_load; recording_save counts anew */
    uint64_t mapped_bytes, mapped_objects; /* of those, the parts of `mappings` */
    struct resident resident;

    unsigned parts_read;          /* from the file: some of `enum snapshot_parts` */
    struct u32_vector era_stamps; /* the first stamp of each era after era 0, ascending */

    /* An object's site is one of the recording's, or NO_INDEX, and then its stamp means nothing. */
    struct heap_graph graph;
    struct root_name_vector root_names; /* one for each root */

    /* The pages of the program's own mappings that hold something, in order. Neighbours may touch.
     * Each is filled by objects, its *parts*, which have no site and are never lost. */
    struct range_vector mappings;

    /* One for each object, an index into `types` or NO_INDEX. */
    struct u32_vector object_types;
    struct object_type_vector types;

    /* One for each edge: what a path's text gains by following it, such as "->body", "[i]" or
     * "->tiles". It is "" within a container's own structure, and NO_STRING for a word that only
     * looks like a pointer. An edge from a closure is a true pointer, with or without a label. */
    struct u32_vector edge_labels;
    struct void_pointer_vector void_pointers; /* read with the pointers */
    struct embedding_vector embeddings;       /* likewise */

    /* From a profiled Haskell program, one for each object. */
    struct u32_vector object_costs; /* an index into `cost_centres`, or NO_INDEX */
    struct u32_vector object_eras;  /* under -he: GHC's era, or NO_INDEX */
    struct u32_vector object_uses;  /* under -hb: an `enum object_use` */
    struct cost_centre_vector cost_centres;

    /* Under -hb, and not kept in the file. GHC numbers the periods between its censuses from 1. */
    struct u32_vector object_last_uses; /* the period of each object's last use, or NO_INDEX */
    uint32_t ldv_census;                /* the latest period that any closure has seen */

    /* With --contents. */
    struct buffer data; /* the bytes of every object, back to back */
    struct data_type_vector data_types;
    struct data_field_vector data_fields;
    struct data_part_vector data_parts;       /* by address */
    struct outside_text_vector outside_texts; /* by address */

    struct content_vector contents;    /* in any order */
    struct range_vector pinned_blocks; /* GHC's blocks of small pinned objects, in any order */
};

DEFINE_VECTOR(snapshot_vector, struct snapshot)

/** Releases the arrays. What recording_load reads stays, so that the rest can be read again. */
void snapshot_deinit(struct snapshot *snapshot);

/** The object's item in one of the arrays that may be empty, or NO_INDEX. */
static inline uint32_t object_item(const struct u32_vector *array, uint32_t object)
{
    return array->count ? array->items[object] : NO_INDEX;
}

/** NULL if the object has no known type. */
static inline const struct object_type *snapshot_type(const struct snapshot *snapshot,
                                                      uint32_t object)
{
    uint32_t type = object_item(&snapshot->object_types, object);
    return type == NO_INDEX ? NULL : &snapshot->types.items[type];
}

/** Whether the object is a part of one of the program's own mappings. */
static inline bool snapshot_is_mapped(const struct snapshot *snapshot, uint32_t object)
{
    return snapshot->mappings.count &&
           ranges_find(&snapshot->mappings, snapshot->graph.addresses.items[object]);
}

/** NO_INDEX if the object has no known allocation site. */
static inline uint32_t snapshot_site(const struct snapshot *snapshot, uint32_t object)
{
    return object_item(&snapshot->graph.sites, object);
}
