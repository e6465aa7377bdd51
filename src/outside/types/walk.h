/* The walk from typed variables through the heap graph.
 *
 * A *view* says what an object is. An object has one at a time, and a better claim replaces it.
 * A *shape* lists the *slots* of a type that may lead to other objects: pointers, containers, and
 * the arrays and variants that hold them. Following a slot labels its edges, and claims the objects
 * behind them, which are then visited in their turn. */
#pragma once

#include "recording/snapshot.h"
#include "types/type.h"

struct walk;
struct slot;

/** Texts that every walk has, at these numbers. */
enum {
    TEXT_NOTHING = 1, /* "" */
    TEXT_ARROW,       /* "->", to which a member's name is added */
    TEXT_ELEMENT,     /* "[i]" */
    TEXT_VALUE,       /* "[key]" */
    TEXT_MOVED,       /* no label: marks the word of a variable whose value has moved on */
};

enum {
    LARGEST_SCATTERED_BYTES = 256
};

/** The value of a variable that is in registers, or in several places. */
struct scattered {
    uint8_t bytes[LARGEST_SCATTERED_BYTES];
    bool is_known[LARGEST_SCATTERED_BYTES];
};

/** An object or a variable, with its edges in the order of their words. */
struct edge_source {
    uint64_t address, bytes;
    const struct scattered *value; /* or NULL, if it is at the address */
    uint32_t object;               /* NO_INDEX for a variable */
    bool is_local;                 /* it may not have been given a value yet */
    uint32_t count;
    const uint32_t *words;
    uint32_t *edges, *labels;
};

/** Where a slot is in a source, and the first edge within it. */
struct spot {
    const struct edge_source *source;
    uint64_t at;
    uint32_t edge;
};

typedef void follow_function(struct walk *walk, struct slot *slot, struct spot spot);
typedef struct view *view_function(struct walk *walk, struct type *container);

struct slot {
    follow_function *follow;
    uint64_t offset, bytes;
    uint32_t text;     /* the label of what is here */
    struct type *type; /* the rest is for `follow` to interpret */
    uint64_t fields[4];
    view_function *find_view;
    struct view *view;
    struct type_shape *inner;
    const void *details;
};

DEFINE_VECTOR(slot_vector, struct slot)

struct type_shape {
    struct slot_vector slots;
    struct member key, value; /* of a container's node: its element, or its entry */
};

enum rank {
    RANK_NONE,
    RANK_NAME,    /* bytes or numbers, as a `char *` sees anything */
    RANK_PART,    /* a part of the block is known */
    RANK_LIKELY,  /* the contents agree with the only explanation of its size */
    RANK_EXACT,   /* a value that fills it, or that its owner vouches for */
    RANK_STORAGE, /* a container's own */
};

/** What is visited of an object depends on the view: for elements, the range of their offsets. */
typedef void visit_function(struct walk *walk, const struct edge_source *source,
                            const struct view *view, struct range extent);

/** A value within an object, or an array of `count` of them. */
struct held_value {
    const char *name; /* or NULL */
    struct type *type;
    uint64_t offset, count;
};

DEFINE_VECTOR(held_value_vector, struct held_value)

typedef void list_function(struct walk *walk, const struct edge_source *source,
                           const struct view *view, struct range extent,
                           struct held_value_vector *out);

struct view {
    uint32_t number;
    enum rank rank;
    uint32_t name;        /* a text, or NO_STRING */
    struct type *type;    /* of the one value at `offset`; NULL for elements and storage */
    struct type *element; /* of an array, or NULL */
    uint64_t offset, stride;
    struct type_shape *shape;
    visit_function *visit; /* NULL for one shape at `offset` */

    /* What a snapshot with values shows, where the members above do not say. */
    list_function *list_values;
    struct type *scalar;
    bool is_text;
};

/** The ways to see a type. With it and an offset, one identifies a view. */
enum view_role {
    ROLE_VALUE, /* plus the rank */
    ROLE_REFERENT = ROLE_VALUE + RANK_STORAGE,
    ROLE_ARRAY = ROLE_REFERENT + RANK_STORAGE,
    ROLE_BUFFER,
    ROLE_NAME,
    ROLE_NAMES,
    ROLE_NODE,
    ROLE_INDEX,
    ROLE_HEADER,
    ROLE_WHOLE_HEADER,
};

struct visit {
    uint32_t object, view;
    struct range extent;
};

enum pointer_hold {
    HOLD_PLAIN,
    HOLD_OWNER,
    HOLD_WEAK,
    HOLD_LENT, /* a plain pointer that yields to any other, as a weak one does */
};

struct pointer {
    struct type *type; /* of what it points to */
    uint64_t offset;   /* of that within its block */
    uint32_t *edge, *label;
    uint32_t text;
    uint32_t source, source_view; /* the pointer is void if its own block gets another view */
    enum pointer_hold hold : 8;
    bool has_arrow; /* members follow "->", not "." */
    bool is_local;
};

/** What is worked out once for each subject, and kept. */
enum question {
    ASK_CLASS,
    ASK_IMPLEMENTOR,
    ASK_FUNCTION,
    ASK_EMBEDDERS,
    ASK_FAMILY,
    ASK_PYTHON_CLASS,
    ASK_TASK,
    ASK_AWAIT_POINT,
};

DEFINE_VECTOR(pointer_vector, struct pointer)
DEFINE_VECTOR(memo_vector, void *)
DEFINE_VECTOR(view_vector, struct view *)
DEFINE_VECTOR(type_shape_vector, struct type_shape *)
DEFINE_VECTOR(visit_vector, struct visit)

struct walk {
    struct program program;
    struct heap_graph *graph;
    const struct range_vector *mappings; /* the snapshot's */
    bool usable_sizes;
    struct arena arena;

    struct strings texts;
    struct view_vector views; /* the first has no rank, and stands for none */
    struct type_shape_vector shapes;
    struct memo_vector memos;
    struct map view_by_role, shape_by_text, memo_by_question;

    uint32_t *object_views, *edge_labels;
    uint32_t spare_label; /* for a pointer that has a type and no name */
    /* A bit for each object. */
    uint64_t *owned;        /* an owner has been found */
    uint64_t *owned_inside; /* an edge without EDGE_INTERIOR may lead to its middle */

    /* Objects are visited by address as far as possible, which spares the caches. Those beyond
     * `swept` wait in the bitmap, and the others on the stack. */
    uint32_t swept;
    uint64_t *waiting;
    struct visit_vector stack;

    struct pointer_vector unsure, weak; /* the pointers that wait; see pointers.h */
    size_t weak_followed;

    /* The set of the `void *` that were followed, by the name of their view and by their text. */
    struct map void_pointers;

    struct embedding_vector embeddings; /* in the numbers of `texts` */
    struct map embedding_places;
    struct kinship *kinship;

    /* Of tokio's tasks, once one has been seen. */
    struct type *task_header;
    struct member task_vtable;

    bool keeps_claims;
    struct visit_vector claims; /* those that were replaced too */
};

void walk_init(struct walk *walk, const struct types_input *input, struct snapshot *snapshot);
void walk_deinit(struct walk *walk);

/** The @bytes that are kept for a question on @subject. They start as zeros. */
void *walk_memo(struct walk *walk, enum question question, uint64_t subject, size_t bytes);

/** Notes that a value of @type, if it is a struct, has the @text, or else is a base of @heir. */
void walk_note_embedding(struct walk *walk, struct type *type, uint32_t text, struct type *heir);

/** A new view has no rank, and the caller fills it in. */
struct view *walk_view(struct walk *walk, const void *subject, unsigned role, uint64_t offset);

static inline struct view *walk_view_of(const struct walk *walk, uint32_t object)
{
    return walk->views.items[walk->object_views[object]];
}

static inline uint64_t walk_size(const struct walk *walk, uint32_t object)
{
    return walk->graph->sizes.items[object];
}

/** Whether a block of @size is what a program gets that asks for @bytes. */
static inline bool walk_fits(const struct walk *walk, uint64_t size, uint64_t bytes)
{
    if (!walk->usable_sizes)
        return size >= bytes && size <= align_up(bytes, 8);
    return size >= bytes && size <= max_u64(align_up(bytes + 8, 16), 32) - 8;
}

/** Gives @object the view, unless it has one as good. A doubtful claim replaces only a guess.
 *  Returns whether the object now has that view, or the same from another unit. */
bool walk_claim(struct walk *walk, uint32_t object, const struct view *view, struct range extent,
                bool is_doubtful);

/** Adds a second extent to an object that has the @view. */
void walk_extend(struct walk *walk, uint32_t object, const struct view *view, struct range extent);

/** Visits the objects that were claimed, and those that they lead to. */
void walk_finish_visits(struct walk *walk);

struct edge_source walk_source(const struct walk *walk, uint32_t object);

/** Follows the slots of a value at @at. */
void walk_shape(struct walk *walk, const struct edge_source *source, const struct type_shape *shape,
                uint64_t at);

/** The same for each value of @stride bytes within @extent. */
void walk_elements(struct walk *walk, const struct edge_source *source,
                   const struct type_shape *shape, uint64_t stride, struct range extent);

/** Reads a number of up to 8 bytes. False if it is not known. */
bool walk_read(const struct walk *walk, const struct edge_source *source, uint64_t at,
               unsigned bytes, uint64_t *out);

/** How far into its object @edge points. */
uint64_t walk_edge_offset(const struct walk *walk, const struct edge_source *source, uint32_t edge);

/** Labels an edge that owns its object. */
void walk_label_owner(struct walk *walk, uint32_t *edge, uint32_t *label, uint32_t text);

/** For the pointer of a sole owner, @field bytes into a slot. A move in Rust leaves the old bytes
 *  behind, so a local variable whose block has an owner already is marked as moved from. */
bool walk_mark_if_moved(struct walk *walk, struct spot spot, uint64_t field);

/** The first edge at or after @at, or the count. */
static inline uint32_t source_edge_from(const struct edge_source *source, uint64_t at)
{
    return LOWER_BOUND(i, source->count, source->words[i] * UINT64_C(8) < at);
}

static inline uint64_t source_edge_at(const struct edge_source *source, uint32_t edge)
{
    return edge < source->count ? source->words[edge] * UINT64_C(8) : UINT64_MAX;
}

/** The edge that the word @field bytes into a slot makes, or NO_INDEX. */
static inline uint32_t spot_edge(struct spot spot, uint64_t field)
{
    uint32_t edge = source_edge_from(spot.source, spot.at + field);
    return source_edge_at(spot.source, edge) == spot.at + field ? edge : NO_INDEX;
}

static inline bool spot_word(const struct walk *walk, struct spot spot, uint64_t field,
                             uint64_t *out)
{
    return walk_read(walk, spot.source, spot.at + field, 8, out);
}
