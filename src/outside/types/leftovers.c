/* This reads the entries themselves and makes no `struct type`, which may search every unit for a
 * definition. The leak check of `dowse run` cannot afford that. */
#include "types/leftovers.h"

#include "base/ranges.h"
#include "types/dwarf/location.h"

static bool is_byte(Dwarf_Die type)
{
    int tag = dwarf_tag(&type);
    return (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type) &&
           dwarf_bytesize(&type) == 1;
}

static bool peeled_type_of(Dwarf_Die *die, Dwarf_Die *out)
{
    if (!die_follow(die, DW_AT_type, out) || dwarf_peel_type(out, out) != 0)
        return false;
    die_follow(out, DW_AT_signature, out);
    return true;
}

/* 0 if it is unknown. */
static uint64_t size_of_variable(Dwarf_Die *die)
{
    Dwarf_Die type;
    Dwarf_Word bytes;
    return peeled_type_of(die, &type) && dwarf_aggregate_size(&type, &bytes) == 0 ? bytes : 0;
}

static bool variable_has_bytes(Dwarf_Die *die, uint64_t offset, unsigned depth);

static bool type_has_bytes(Dwarf_Die *type, uint64_t offset, unsigned depth)
{
    int tag = dwarf_tag(type);
    Dwarf_Die element;
    if (tag == DW_TAG_array_type && peeled_type_of(type, &element)) {
        uint64_t stride = size_of_variable(type);
        return is_byte(element) || (stride && variable_has_bytes(type, offset % stride, depth + 1));
    }
    if (tag != DW_TAG_structure_type && tag != DW_TAG_class_type)
        return false;
    DIE_EACH_CHILD (member, type) {
        uint64_t start = die_number(&member, DW_AT_data_member_location, UINT64_MAX);
        if (start <= offset && variable_has_bytes(&member, offset - start, depth + 1))
            return true;
    }
    return false;
}

/* rustc gives everything an alignment, and has a union for memory that is not initialised. */
static bool variable_has_bytes(Dwarf_Die *die, uint64_t offset, unsigned depth)
{
    Dwarf_Die type, declaration = die_declaration(*die);
    if (depth > DEEPEST_NESTING || offset + 8 > size_of_variable(die) ||
        !peeled_type_of(die, &type))
        return false;
    bool is_aligned =
        dwarf_tag(&type) == DW_TAG_array_type && die_number(&declaration, DW_AT_alignment, 1) >= 8;
    return !is_aligned && type_has_bytes(&type, offset, depth);
}

bool leftovers_variable_has_bytes(Dwarf_Die *die, uint64_t offset)
{
    return variable_has_bytes(die, offset, 0);
}

/* @answers is by view and offset. */
static bool view_has_bytes(const struct view *view, uint64_t at, struct map *answers)
{
    struct type *type = view->element ?: view->type;
    if (!type || !type->bytes || at < view->offset)
        return false;
    uint64_t offset = at - view->offset;
    if (view->element && is_byte(type->die))
        return true;
    /* Where the elements of an array start is not kept. Those of a container start its block. */
    if (view->element && view->rank == RANK_STORAGE)
        offset %= type->bytes;
    else if (view->element || offset >= type->bytes)
        return false;
    uint32_t known = map_find(answers, offset, view->number);
    if (known != NO_INDEX)
        return known;
    return map_intern(answers, offset, view->number, type_has_bytes(&type->die, offset, 0));
}

void leftovers_mark_edges(struct walk *walk, const struct range_vector *borrowed)
{
    struct heap_graph *graph = walk->graph;
    SCOPED(map_deinit) struct map answers = {0};
    for (uint32_t object = 0; object < heap_graph_count(graph); object++) {
        for (uint32_t edge = graph->first_edges[object]; edge < graph->first_edges[object + 1];
             edge++) {
            uint64_t at = graph->edge_words.items[edge] * UINT64_C(8);
            if (!walk->edge_labels[edge] &&
                view_has_bytes(walk_view_of(walk, object), at, &answers) &&
                !ranges_find(borrowed, graph->addresses.items[object] + at))
                graph->edges.items[edge] |= EDGE_DOUBTFUL;
        }
    }
}

/* What the variables of one frame have to do with one word of it. */
struct coverage {
    struct location_context context;
    uint64_t address, object;
    bool is_in_live, is_in_bytes, is_in_ended;
    bool is_past_object; /* the nearest object below it is a variable that ends before it */
};

/* Outside its scope a variable may share its place with the compiler's temporaries, of which C has
 * next to none. C++ does not share that of a plain pointer. */
static bool keeps_its_place(Dwarf_Die *variable, uint64_t bytes)
{
    enum dialect dialect = die_dialect(variable, DIALECT_RUST);
    Dwarf_Die type;
    return dialect == DIALECT_C ||
           (dialect == DIALECT_CXX && bytes == 8 && peeled_type_of(variable, &type) &&
            dwarf_tag(&type) == DW_TAG_pointer_type);
}

static void cover_variable(struct coverage *coverage, Dwarf_Die *variable, bool is_in_scope)
{
    Dwarf_Attribute attribute;
    struct variable_location location;
    if (!dwarf_attr(variable, DW_AT_location, &attribute) ||
        !location_evaluate(&attribute, &coverage->context, &location))
        return;
    /* Of a class that is only declared here, or an array of variable length, any size is possible.
     */
    uint64_t bytes = size_of_variable(variable) ?: UINT32_MAX;
    for (const struct location_piece *piece = location.pieces;
         piece < location.pieces + location.count; piece++) {
        if (piece->kind != PIECE_MEMORY)
            continue;
        struct range place = {piece->where, piece->where + min_u64(piece->bytes, bytes)};
        uint64_t offset = piece->offset + (coverage->address - place.start);
        if (!range_contains(place, coverage->address))
            coverage->is_past_object |= is_in_scope && range_contains(place, coverage->object);
        else if (!is_in_scope)
            coverage->is_in_ended |= bytes != UINT32_MAX && keeps_its_place(variable, bytes);
        else if (leftovers_variable_has_bytes(variable, offset))
            coverage->is_in_bytes = true;
        else if (bytes != UINT32_MAX || range_contains(place, coverage->object))
            coverage->is_in_live = true;
    }
}

static void cover_scope(struct coverage *coverage, Dwarf_Die *scope, bool is_in_scope,
                        unsigned depth)
{
    DIE_EACH_CHILD (child, scope) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
            cover_variable(coverage, &child, is_in_scope);
        else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                 depth < DEEPEST_NESTING)
            cover_scope(coverage, &child,
                        is_in_scope && dwarf_haspc(&child, coverage->context.file_pc) == 1,
                        depth + 1);
    }
}

enum word_evidence leftovers_judge_frame_word(struct program *program,
                                              const struct frame_word *word, uint64_t address)
{
    const struct target_frame *frame = word->frame;
    Dwarf_Die function;
    if (!frame || frame->module == NO_INDEX ||
        !module_function(&program->modules[frame->module], frame->pc, &function))
        return word->evidence;
    struct coverage coverage = {.context = {.target = program->target,
                                            .bias = program->modules[frame->module].loaded->bias},
                                .address = address,
                                .object = word->object.start};
    location_enter_frame(&coverage.context, frame);
    location_enter_function(&coverage.context, &function);
    cover_scope(&coverage, &function, true, 0);
    if (coverage.is_in_live)
        return EVIDENCE_PLAIN;
    if (coverage.is_in_bytes || coverage.is_in_ended || coverage.is_past_object)
        return EVIDENCE_LEFTOVER;
    return word->evidence;
}
