#include "types/allocated.h"

struct allocated_types {
    struct program program;
    struct map by_call; /* a place in `found` */
    struct type_vector found;
};

struct allocation_search {
    struct program *program;
    struct typed_module *module;
    uint64_t file_pc, bytes;
    struct type *type;
    bool is_ambiguous;
};

struct allocated_types *allocated_types_create(const struct types_input *input)
{
    struct allocated_types *types = NEW(struct allocated_types);
    program_init(&types->program, input);
    return types;
}

void allocated_types_destroy(struct allocated_types *types)
{
    program_deinit(&types->program);
    map_deinit(&types->by_call);
    type_vector_deinit(&types->found);
    free(types);
}

static void consider(struct allocation_search *search, Dwarf_Die *die, bool is_pointer)
{
    struct type *type = program_type_of(search->program, search->module, die);
    if (type && is_pointer)
        type = type->kind == TYPE_POINTER ? type_target(type) : NULL;
    if (!type || type->kind != TYPE_STRUCT || type->bytes != search->bytes)
        return;
    search->is_ambiguous |= search->type && !type_equals(search->type, type);
    search->type = type;
}

/* The innermost scope that has a candidate decides. Parameters were there before the call, so they
 * tell nothing. */
static void search_scope(struct allocation_search *search, Dwarf_Die *scope, unsigned depth)
{
    DIE_EACH_CHILD (child, scope) {
        int tag = dwarf_tag(&child);
        if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
            depth < DEEPEST_NESTING && dwarf_haspc(&child, search->file_pc) == 1)
            search_scope(search, &child, depth + 1);
    }
    if (search->type)
        return;
    consider(search, scope, true);
    DIE_EACH_CHILD (child, scope)
        if (dwarf_tag(&child) == DW_TAG_variable)
            consider(search, &child, true);
    Dwarf_Die declaration = die_declaration(*scope);
    DIE_EACH_CHILD (child, &declaration)
        if (dwarf_tag(&child) == DW_TAG_template_type_parameter)
            consider(search, &child, false);
}

struct type *allocated_type(struct allocated_types *types, uint32_t module, uint64_t file_pc,
                            uint64_t bytes)
{
    uint32_t index = map_intern(&types->by_call, file_pc << 16 | bytes, module, types->found.count);
    if (index == types->found.count) {
        struct allocation_search search = {&types->program, &types->program.modules[module],
                                           file_pc, bytes, .type = NULL};
        Dwarf_Die function;
        if (module_function(search.module, file_pc, &function))
            search_scope(&search, &function, 0);
        type_vector_push(&types->found, search.is_ambiguous ? NULL : search.type);
    }
    return types->found.items[index];
}

static const struct member *member_at(struct type *type, uint64_t offset, uint64_t *end)
{
    const struct member *found = NULL;
    VECTOR_EACH (member, type_members(type)) {
        if (!member->type || member->is_virtual)
            continue;
        if (member->offset > offset)
            *end = min_u64(*end, member->offset);
        else if (offset - member->offset < member->type->bytes)
            found = member;
    }
    return found;
}

/* The insides of a library's class, such as a string, are of no interest. */
uint64_t allocated_append_field(struct type *type, uint64_t offset, struct buffer *out)
{
    uint64_t base = 0, end = type->bytes;
    size_t first = out->count;
    for (unsigned depth = 0; depth < DEEPEST_NESTING && type->kind == TYPE_STRUCT; depth++) {
        if (out->count > first &&
            (type->dialect == DIALECT_RUST || starts_with(type_name(type) ?: "", "std::")))
            break;
        uint64_t next = type->bytes;
        const struct member *member = member_at(type, offset - base, &next);
        if (!member) {
            out->count = first;
            return base + next;
        }
        if (member->name)
            buffer_format(out, "%s%s", out->count > first ? "." : "", member->name);
        base += member->offset;
        type = member->type;
        end = base + type->bytes;
    }
    return end;
}
