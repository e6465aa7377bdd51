/* Finds the variable that has a byte of a frame. */
#include "types/origins/described_file.h"
#include "types/origins/fields.h"

struct local_variable {
    Dwarf_Die die;
    struct type *type; /* NULL if none has been found */
    uint64_t offset;   /* of the byte, within the variable */
    uint64_t pc;
    uint32_t depth;
};

struct local_search {
    struct described_file *file;
    struct location_context context;
    uint64_t pc, address;
    uint64_t lower_address; /* the same by rsp, for a frame that realigns that; or 0 */
    struct local_variable in_scope, elsewhere;
    bool is_shared; /* several variables have the byte elsewhere */
};

/* The function, real or inlined, that a scope belongs to. */
struct local_scope {
    uint64_t pc; /* within that function; 0 if it has no code */
    uint32_t depth, nesting;
    bool is_current;
};

/* Whether the location that holds at @pc has the byte. If so, completes @variable. */
static bool has_byte_at(struct local_search *search, Dwarf_Attribute *attribute, uint64_t pc,
                        struct local_variable *variable)
{
    struct variable_location location;
    search->context.file_pc = pc;
    if (!location_evaluate(attribute, &search->context, &location))
        return false;
    for (const struct location_piece *piece = location.pieces;
         piece < location.pieces + location.count; piece++) {
        uint64_t address =
            area_of(piece->where) == AREA_LOWER_FRAME ? search->lower_address : search->address;
        if (piece->kind != PIECE_MEMORY || address - piece->where >= piece->bytes)
            continue;
        variable->type = described_file_type_of(search->file, &variable->die);
        variable->offset = piece->offset + (address - piece->where);
        return variable->type && variable->offset < variable->type->bytes;
    }
    return false;
}

/* A variable that was never set often has a location only from its first assignment on. */
static bool has_byte_anywhere(struct local_search *search, Dwarf_Attribute *attribute,
                              struct local_variable *variable)
{
    Dwarf_Addr base, start, end;
    Dwarf_Op *ops;
    size_t count;
    for (ptrdiff_t next = 0;
         (next = dwarf_getlocations(attribute, next, &base, &start, &end, &ops, &count)) > 0;)
        if (start < end && has_byte_at(search, attribute, start, variable))
            return true;
    return false;
}

/* A function that is inlined twice has two entries for each of its variables. */
static bool is_same(const struct local_variable *a, const struct local_variable *b)
{
    return die_declaration(a->die).addr == die_declaration(b->die).addr && a->offset == b->offset;
}

/* Variables in scope that share a byte are names for one object, and the outermost is its own. */
static void search_variable(struct local_search *search, Dwarf_Die *die, struct local_scope scope)
{
    struct local_variable found = {*die, .pc = scope.pc, .depth = scope.depth};
    Dwarf_Attribute attribute;
    if (!dwarf_attr(die, DW_AT_location, &attribute) || !dwarf_diename(die))
        return;
    if (scope.is_current && has_byte_at(search, &attribute, search->pc, &found)) {
        if (!search->in_scope.type || found.depth < search->in_scope.depth)
            search->in_scope = found;
    } else if (!search->in_scope.type && has_byte_anywhere(search, &attribute, &found)) {
        if (!search->elsewhere.type)
            search->elsewhere = found;
        search->is_shared |= !is_same(&search->elsewhere, &found);
    }
}

static uint64_t first_address(Dwarf_Die *scope)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(scope, next, &base, &start, &end)) > 0;)
        if (start < end)
            return start;
    return 0;
}

static void search_scope(struct local_search *search, Dwarf_Die *die, struct local_scope scope)
{
    DIE_EACH_CHILD (child, die) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
            search_variable(search, &child, scope);
        if ((tag != DW_TAG_lexical_block && tag != DW_TAG_inlined_subroutine) ||
            scope.nesting == DEEPEST_NESTING)
            continue;
        struct local_scope inner = scope;
        inner.nesting++;
        inner.is_current = scope.is_current && dwarf_haspc(&child, search->pc) == 1;
        if (tag == DW_TAG_inlined_subroutine) {
            inner.depth++;
            inner.pc = inner.is_current ? search->pc : first_address(&child);
        }
        search_scope(search, &child, inner);
    }
}

bool origin_name_in_frame(struct described_file *file, uint64_t pc, int64_t offset,
                          uint32_t frame_bytes, struct named_byte *out)
{
    Dwarf_Die function;
    if (!described_file_function(file, pc, &function))
        return false;
    uint64_t registers[CFI_REGISTER_COUNT] = {0};
    struct local_search search = {file, described_file_enter(file, pc, &function, registers), pc,
                                  .address = area_origin(AREA_FRAME) + offset};
    /* Locations that go by the stack pointer are for when no arguments are pushed. */
    if (search.context.frame_base != search.context.cfa && !registers[CFI_RBP] &&
        area_of(search.context.frame_base) == AREA_FRAME)
        registers[CFI_RSP] = search.context.frame_base;
    if (frame_bytes && !described_file_has_pushed(file, pc))
        search.lower_address = area_origin(AREA_LOWER_FRAME) + frame_bytes + offset;
    search_scope(&search, &function, (struct local_scope){.pc = pc, .is_current = true});
    struct local_variable *found = search.in_scope.type ? &search.in_scope : &search.elsewhere;
    if (!found->type || !found->pc || (found == &search.elsewhere && search.is_shared))
        return false;
    buffer_format(&out->object, "%s", dwarf_diename(&found->die));
    fields_describe((struct typed_byte){found->type, found->offset, false}, out);
    int line;
    out->line = dwarf_decl_line(&found->die, &line) == 0 ? line : 0;
    out->depth = found->depth;
    out->pc = found->pc;
    return true;
}
