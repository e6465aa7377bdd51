/* The live objects of a process at one moment, and the pointers to them.
 * Objects are numbered densely, in order of address, and never overlap. A zeroed graph is empty. */
#pragma once

#include "base/invariant.h"
#include "base/vector.h"

/** An edge is the number of the object that it leads to, perhaps with this bit: the pointer is to
 *  the object's inside, in no way that a known owner would hold it. */
#define EDGE_INTERIOR (UINT32_C(1) << 31)

/** The same bit also marks a word that is probably left over. That is added once the types are
 * known. For either reason, what only such edges lead to is possibly lost. */
#define EDGE_DOUBTFUL EDGE_INTERIOR

/** How much it means that a word has the address of a block, where no type says that it is a
 * pointer.
 */
enum word_evidence {
    EVIDENCE_PLAIN,    /* its type is unknown, so it may well be one */
    EVIDENCE_LEFTOVER, /* it is in an array of bytes, or in a part of a frame that is not in use */
    EVIDENCE_NONE,     /* it is below a stack pointer */
};

/** The address in a word. Some programs keep a tag or a counter in the bits that no address uses.
 */
static inline uint64_t word_untagged(uint64_t word)
{
    return word & ((UINT64_C(1) << 47) - 1);
}

/** Below 4 GB, where the heap of a program without PIE lies, two small numbers can pass for a tag
 *  and an address. */
static inline bool word_has_chance_tag(uint64_t word)
{
    return word != word_untagged(word) && word_untagged(word) <= UINT32_MAX;
}

/** In `edge_words`: no word makes the edge, which leads on to later pages of the same mapping. */
#define EDGE_WITHOUT_WORD UINT32_MAX

static inline uint32_t edge_object(uint32_t edge)
{
    return edge & ~EDGE_INTERIOR;
}

enum root_kind {
    ROOT_REGISTER, /* `address` is its DWARF number; 17 and up are the xmm registers */
    ROOT_STACK,
    ROOT_MEMORY, /* a module's data, thread-local storage, or another mapping */
};

/** One word outside the heap that points into it. */
struct heap_root {
    uint64_t address;
    uint32_t edge;
    uint32_t kind;
    uint32_t tid; /* for a register or a stack */
};

DEFINE_VECTOR(heap_root_vector, struct heap_root)

struct heap_graph {
    /* One item for each object. */
    struct u64_vector addresses, sizes;
    struct u32_vector sites;  /* of the ledger, until capture renumbers them */
    struct u32_vector stamps; /* see ledger_stamp_at; empty unless the graph is detailed */

    /* The edges of object N are those from first_edges[N] up to first_edges[N + 1]. */
    uint32_t *first_edges;
    struct u32_vector edges;
    struct u32_vector edge_words; /* which word of its source holds each edge; only if detailed */
    /* Objects that an edge without EDGE_INTERIOR points into the middle of; only during a detailed
     * capture. */
    struct u32_vector owned_inside;

    struct heap_root_vector roots;
};

static inline uint32_t heap_graph_count(const struct heap_graph *graph)
{
    return graph->addresses.count;
}

/** The first object that starts at @address or later; the count if there is none. */
uint32_t heap_graph_first_from(const struct heap_graph *graph, uint64_t address);

/** For INVARIANT: the arrays agree in length, addresses and offsets of edges never fall, and every
 *  edge and root leads to an object. */
bool heap_graph_is_valid(const struct heap_graph *graph);

void heap_graph_deinit(struct heap_graph *graph);
