#include "types/guess.h"

#include "types/parts.h"
#include "types/pointers.h"

enum {
    /* glibc hands out a free chunk whole if less than this would be left of it. */
    SMALLEST_CHUNK_BYTES = 32,
    SMALLEST_MAPPED_BYTES = 128 << 10,
    LARGEST_HEADER_BYTES = 64,
    /* An array this long is believed though a few stale words lie between its pointers. */
    LONG_ARRAY = 8,
    CHECKED_ELEMENTS = 2,
};

struct embedder {
    struct type *outer;
    uint64_t offset;
    bool is_open;
};

DEFINE_VECTOR(embedder_vector, struct embedder)

/* The structs that embed one type. */
struct embedders {
    bool are_listed;
    const struct embedder *items;
    size_t count;
};

static void find_within(struct embedder found, struct type *part, struct type *inner,
                        unsigned depth, struct embedder_vector *out)
{
    if (part->kind != TYPE_STRUCT || part->bytes < inner->bytes || depth == DEEPEST_NESTING)
        return;
    if (depth && type_equals(part, inner)) {
        embedder_vector_push(out, found);
        return;
    }
    VECTOR_EACH (member, type_members(part))
        if (!member->is_virtual)
            find_within(
                (struct embedder){found.outer, found.offset + member->offset, found.is_open},
                member->type, inner, depth + 1, out);
}

/* C has few structs, and any may be the one. Of C++'s, only those of the type's own unit count,
 * less the library's wrappers. */
void guess_list_neighbours(struct type *inner, struct type_vector *out)
{
    if (inner->dialect == DIALECT_C)
        module_find_c_definitions(inner->module);
    const struct type_definition_vector *definitions =
        inner->dialect == DIALECT_C ? &inner->module->definitions
                                    : &module_unit(inner->module, &inner->die)->definitions;
    for (size_t i = 0; i < definitions->count; i++) {
        Dwarf_Die die = definitions->items[i].die;
        if (die_dialect(&die, inner->dialect) != inner->dialect ||
            (uint64_t)dwarf_bytesize(&die) < inner->bytes)
            continue;
        struct type *outer = program_type(inner->program, inner->module, die);
        if (outer && !starts_with(type_name(outer), "std::") &&
            !starts_with(type_name(outer), "__gnu_cxx::"))
            type_vector_push(out, outer);
    }
}

static void list_embedders(struct type *inner, struct embedder_vector *out)
{
    SCOPED(type_vector_deinit) struct type_vector all = {0};
    guess_list_neighbours(inner, &all);
    VECTOR_EACH (outer, &all)
        find_within((struct embedder){*outer, 0, shape_is_open(*outer)}, *outer, inner, 0, out);
}

static const struct embedders *embedders_of(struct walk *walk, struct type *inner)
{
    struct embedders *known = walk_memo(walk, ASK_EMBEDDERS, (uintptr_t)inner, sizeof *known);
    if (!known->are_listed) {
        SCOPED(embedder_vector_deinit) struct embedder_vector all = {0};
        list_embedders(inner, &all);
        *known = (struct embedders){
            true, arena_copy(&walk->arena, all.items, all.count * sizeof *all.items), all.count};
    }
    return known;
}

/* Whether a program that asked for @bytes may have got @size. */
static bool may_fit(const struct walk *walk, uint64_t size, uint64_t bytes)
{
    if (!walk->usable_sizes || size < bytes)
        return size == bytes;
    return size - bytes < (size >= SMALLEST_MAPPED_BYTES ? PAGE_BYTES : 0) + SMALLEST_CHUNK_BYTES;
}

bool guess_may_hold(const struct walk *walk, uint64_t size, struct type *type)
{
    return shape_is_open(type) ? size + 8 > type->bytes : may_fit(walk, size, type->bytes);
}

unsigned guess_count_unsound(struct walk *walk, const struct edge_source *source,
                             const struct type_shape *shape, uint64_t at)
{
    unsigned count = 0;
    VECTOR_EACH (slot, &shape->slots) {
        struct spot spot = {source, at + slot->offset, 0};
        uint64_t value;
        if (slot->follow != pointers_follow_plain || !spot_word(walk, spot, 0, &value) || !value)
            continue;
        uint32_t edge = spot_edge(spot, 0);
        if (edge == NO_INDEX ? !target_find_mapping(walk->program.target, value)
                             : !(source->edges[edge] & EDGE_INTERIOR) &&
                                   !pointers_may_be(walk, slot, source, edge))
            count++;
    }
    return count;
}

static bool pointers_are_sound(struct walk *walk, const struct edge_source *source,
                               const struct type_shape *shape, uint64_t at)
{
    return !guess_count_unsound(walk, source, shape, at);
}

/* How many pointers to the start of a block lie where values of this shape have none, if they
 * follow each other from @start on. */
static uint32_t count_strays(const struct edge_source *source, const struct type_shape *shape,
                             uint64_t start, uint64_t stride)
{
    uint32_t strays = 0;
    for (uint32_t edge = 0; edge < source->count; edge++) {
        uint64_t at = source_edge_at(source, edge);
        strays += !(source->edges[edge] & EDGE_INTERIOR) &&
                  (at < start || !shape_covers(shape, (at - start) % stride));
    }
    return strays;
}

static bool repeats_vtable(const struct walk *walk, const struct edge_source *source,
                           uint64_t start, uint64_t stride)
{
    uint64_t first, second;
    return walk_read(walk, source, start, 8, &first) &&
           walk_read(walk, source, start + stride, 8, &second) && first == second;
}

/* An array may follow a header that holds no pointer, such as its length or an allocator's note. */
static bool may_be_array(struct walk *walk, const struct edge_source *source, struct type *type,
                         uint64_t start)
{
    uint64_t stride = type->bytes, count = (source->bytes - start) / stride;
    bool has_later_edges = source_edge_from(source, start + stride) < source->count;
    if (start && (start > LARGEST_HEADER_BYTES || source_edge_from(source, start) > 0 ||
                  !has_later_edges || count <= CHECKED_ELEMENTS || type_is_link(type)))
        return false;
    if (type->kind == TYPE_STRUCT && shape_is_open(type))
        return false;
    if (type->kind != TYPE_POINTER) {
        bool fits = may_fit(walk, source->bytes, start + count * stride);
        /* The size of a mapping is rounded up to pages, and so tells little. */
        if (parts_include(walk, source->object))
            fits = has_later_edges && (fits || source->bytes >= PAGE_BYTES);
        if (count < 2 || !fits ||
            (type_is_polymorphic(type) && !repeats_vtable(walk, source, start, stride)))
            return false;
        if (!has_later_edges && (may_fit(walk, source->bytes, stride) || type_is_link(type)))
            return false;
    }
    const struct type_shape *shape = shape_of(walk, type, TEXT_ELEMENT);
    if (count_strays(source, shape, start, stride) > (count >= LONG_ARRAY ? source->count / 4 : 0))
        return false;
    /* An array of pointers is often longer than its contents. */
    uint64_t checked = type->kind == TYPE_POINTER && !start ? 1 : CHECKED_ELEMENTS;
    for (uint64_t i = 0; i < checked; i++)
        if (!pointers_are_sound(walk, source, shape, start + i * stride))
            return false;
    return true;
}

bool guess_may_be_array(struct walk *walk, uint32_t object, struct type *type)
{
    struct edge_source source = walk_source(walk, object);
    return may_be_array(walk, &source, type, 0);
}

/* Counts the structs that could be the block, and leaves one of them in @out. */
static unsigned find_outers(struct walk *walk, const struct edge_source *source, struct type *inner,
                            uint64_t offset, struct embedder *out)
{
    unsigned count = 0;
    const struct embedders *embedders = embedders_of(walk, inner);
    for (size_t i = 0; i < embedders->count; i++) {
        struct embedder embedder = embedders->items[i];
        uint64_t bytes = embedder.outer->bytes;
        if (embedder.offset != offset ||
            !(embedder.is_open ? source->bytes + 8 > bytes : may_fit(walk, source->bytes, bytes)))
            continue;
        if (pointers_are_sound(walk, source, shape_of(walk, embedder.outer, TEXT_ARROW), 0)) {
            *out = embedder;
            count++;
        }
    }
    return count;
}

struct range guess_counted_array(const struct walk *walk, uint32_t object, const struct type *type,
                                 uint64_t offset)
{
    uint64_t size = walk_size(walk, object);
    if (offset < 8 || offset > LARGEST_HEADER_BYTES || offset & (offset - 1) || !type->bytes)
        return (struct range){0};
    uint64_t count =
        target_word(walk->program.target, walk->graph->addresses.items[object] + offset - 8);
    if (!count || count > size / type->bytes || !may_fit(walk, size, offset + count * type->bytes))
        return (struct range){0};
    return range_at(offset, count * type->bytes);
}

/* At the start of a block, the pointee may also just be followed by data of no type. */
static bool is_convincing(struct walk *walk, const struct edge_source *source, struct type *inner,
                          struct embedder embedder)
{
    return embedder.offset ||
           (!embedder.is_open && !may_fit(walk, source->bytes, inner->bytes) &&
            !count_strays(source, shape_of(walk, embedder.outer, TEXT_ARROW), 0, UINT64_MAX));
}

/* An allocator's note holds no pointer, and keeps what follows it aligned. */
static bool is_open_after_note(struct walk *walk, const struct edge_source *source,
                               struct type *type, uint64_t offset)
{
    return offset && offset <= LARGEST_HEADER_BYTES && offset % 16 == 0 &&
           type->kind == TYPE_STRUCT && shape_is_open(type) && !source_edge_from(source, offset) &&
           pointers_are_sound(walk, source, shape_of(walk, type, TEXT_ARROW), offset);
}

struct guess guess_block(struct walk *walk, uint32_t object, struct type *type, uint64_t offset)
{
    struct guess guess = {0};
    if (type->dialect == DIALECT_RUST) /* its pointers to arrays say so */
        return guess;
    if (type->dialect == DIALECT_CXX)
        guess.elements = guess_counted_array(walk, object, type, offset);
    if (guess.elements.end)
        return guess;
    struct edge_source source = walk_source(walk, object);
    if (is_open_after_note(walk, &source, type, offset)) {
        guess.runs_to_end = true;
        return guess;
    }
    bool is_array = may_be_array(walk, &source, type, offset);
    bool is_held = offset ? type_is_link(type) : !parts_include(walk, object);
    struct embedder embedder = {0};
    unsigned outers =
        (is_held || is_array) && type->kind == TYPE_STRUCT && !type_is_polymorphic(type)
            ? find_outers(walk, &source, type, offset, &embedder)
            : 0;
    if (is_array && !outers)
        guess.elements = (struct range){offset, source.bytes};
    else if (!is_array && outers == 1 && is_convincing(walk, &source, type, embedder))
        guess.outer = embedder.outer;
    return guess;
}

bool guess_is_sound(struct walk *walk, uint32_t object, struct type *type, uint64_t offset)
{
    struct edge_source source = walk_source(walk, object);
    return pointers_are_sound(walk, &source, shape_of(walk, type, TEXT_ARROW), offset);
}
