#include "types/type.h"

#include "types/casts.h"

void program_init(struct program *program, const struct types_input *input)
{
    static const struct debug_search standard_places;
    *program = (struct program){input->target, input->modules,
                                .modules = NEW_ARRAY(struct typed_module, input->modules->count)};
    for (size_t i = 0; i < input->modules->count; i++)
        program->modules[i] = (struct typed_module){.loaded = &input->modules->items[i],
                                                    .symbolizer = input->symbolizers[i],
                                                    .search = input->search ?: &standard_places,
                                                    .failures = input->failures};
}

void program_deinit(struct program *program)
{
    VECTOR_EACH (type, &program->types)
        member_vector_deinit(&(*type)->members);
    for (size_t i = 0; i < program->loaded->count; i++)
        module_deinit(&program->modules[i]);
    free(program->modules);
    type_vector_deinit(&program->types);
    map_deinit(&program->type_by_die);
    arena_deinit(&program->arena);
}

struct typed_module *program_module(const struct program *program, uint64_t address)
{
    uint32_t index = target_module_find(program->loaded, address);
    return index == NO_INDEX ? NULL : &program->modules[index];
}

/* Makes the type of @die, unless it is known. Returns whether it is new. */
static bool intern(struct program *program, struct typed_module *module, Dwarf_Die *die,
                   struct type **out)
{
    uint32_t index =
        map_intern(&program->type_by_die, (uintptr_t)die->addr, 0, program->types.count);
    bool is_new = index == program->types.count;
    if (is_new) {
        struct type *type = arena_allocate(&program->arena, sizeof *type);
        *type = (struct type){program, module, *die, .dialect = die_dialect(die, module->dialect),
                              .bytes = die_number(die, DW_AT_byte_size, 0)};
        type_vector_push(&program->types, type);
    }
    *out = program->types.items[index];
    return is_new;
}

/* Each further dimension is a type too, known by its subrange. */
static void read_array(struct type *array, Dwarf_Die *range, struct type *element, unsigned depth)
{
    Dwarf_Die next;
    if (depth < DEEPEST_NESTING && !dwarf_siblingof(range, &next)) {
        struct type *row;
        intern(array->program, array->module, &next, &row);
        read_array(row, &next, element, depth + 1);
        element = row;
    }
    array->count = die_number(range, DW_AT_count, die_number(range, DW_AT_upper_bound, -1) + 1);
    if (!element || __builtin_mul_overflow(array->count, element->bytes, &array->bytes))
        return;
    array->kind = TYPE_ARRAY;
    array->has_target = true;
    array->target = element;
}

static bool points_to_function(Dwarf_Die *pointer)
{
    Dwarf_Die target;
    return die_follow(pointer, DW_AT_type, &target) && dwarf_peel_type(&target, &target) == 0 &&
           dwarf_tag(&target) == DW_TAG_subroutine_type;
}

/* clang leaves std::string to the library's own debug information, but its size is no secret. */
static uint64_t known_size(const char *name)
{
    if (starts_with(name, "std::__cxx11::basic_string<"))
        return 32;
    return starts_with(name, "std::__1::basic_string<") ? 24 : 0;
}

static void find_definition(struct type *type)
{
    type->bytes = known_size(type_name(type));
    type->is_opaque = !type->bytes;
    if (!type->is_opaque || !dwarf_diename(&type->die))
        return;
    type->definition = program_find_type(type->program, type->module, type_name(type));
    if (type->definition && type->definition->module != type->module && type->dialect == DIALECT_C)
        type->definition->is_borrowed = true;
}

static void read_type(struct type *type)
{
    Dwarf_Die range;
    int tag = dwarf_tag(&type->die);
    if (tag_is_aggregate(tag)) {
        type->kind = tag == DW_TAG_union_type ? TYPE_UNION : TYPE_STRUCT;
        if (dwarf_hasattr(&type->die, DW_AT_declaration))
            find_definition(type);
    } else if (tag == DW_TAG_array_type && !dwarf_child(&type->die, &range)) {
        read_array(type, &range, program_type_of(type->program, type->module, &type->die), 0);
    } else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
               tag == DW_TAG_rvalue_reference_type) {
        type->kind = points_to_function(&type->die) ? TYPE_SCALAR : TYPE_POINTER;
        type->is_reference = tag != DW_TAG_pointer_type;
        type->bytes = 8;
    } else if (tag == DW_TAG_ptr_to_member_type) {
        type->bytes = points_to_function(&type->die) ? 16 : 8;
    } else if (tag == DW_TAG_unspecified_type) {
        type->bytes = 8;
    }
}

struct type *program_type(struct program *program, struct typed_module *module, Dwarf_Die die)
{
    const char *alias = NULL;
    for (unsigned depth = 0; depth < DEEPEST_NESTING; depth++) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_typedef)
            alias = dwarf_diename(&die);
        if (tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
            tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type) {
            if (!die_follow(&die, DW_AT_type, &die))
                return NULL;
        } else if (!die_follow(&die, DW_AT_signature, &die)) {
            break;
        }
    }
    struct type *type;
    bool is_new = intern(program, module, &die, &type);
    if (!type->alias && !dwarf_diename(&die) && tag_is_aggregate(dwarf_tag(&die)))
        type->alias = alias;
    if (is_new)
        read_type(type);
    return type->definition ?: type;
}

struct type *program_type_of(struct program *program, struct typed_module *module, Dwarf_Die *die)
{
    Dwarf_Die type;
    return die_follow(die, DW_AT_type, &type) ? program_type(program, module, type) : NULL;
}

struct type *program_find_type(struct program *program, struct typed_module *first,
                               const char *name)
{
    uint64_t key = name_key(0, name);
    bool is_unique = first->dialect == DIALECT_CXX && !strstr(name, "(anonymous");
    struct typed_module *module = first;
    const struct type_definition *found = module_definition(first, key, is_unique);
    for (size_t i = 0; !found && i < program->loaded->count; i++)
        found = module_definition(module = &program->modules[i], key, is_unique);
    return found && found->key ? program_type(program, module, found->die) : NULL;
}

struct type *type_target(struct type *type)
{
    if (!type->has_target)
        type->target = program_type_of(type->program, type->module, &type->die);
    type->has_target = true;
    return type->target;
}

/* For a virtual base, compilers write `dup, deref, CONSTANT, minus, deref, plus`. */
static bool read_offset(Dwarf_Attribute *location, struct member *member)
{
    Dwarf_Op *ops;
    size_t count;
    if (!member->is_virtual && dwarf_formudata(location, &member->offset) == 0)
        return true;
    if (dwarf_getlocation(location, &ops, &count) || count != (member->is_virtual ? 6 : 1))
        return false;
    const Dwarf_Op *op = member->is_virtual ? &ops[2] : ops;
    bool is_literal = op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31;
    member->offset = is_literal ? (uint64_t)op->atom - DW_OP_lit0 : op->number;
    return member->is_virtual ? ops[3].atom == DW_OP_minus : op->atom == DW_OP_plus_uconst;
}

bool type_read_member(struct type *owner, Dwarf_Die *die, struct member *out)
{
    int tag = dwarf_tag(die);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
        dwarf_hasattr(die, DW_AT_declaration) || dwarf_hasattr(die, DW_AT_bit_size))
        return false;
    *out = (struct member){dwarf_diename(die), program_type_of(owner->program, owner->module, die),
                           .is_base = tag == DW_TAG_inheritance,
                           .is_virtual = die_number(die, DW_AT_virtuality, 0)};
    Dwarf_Attribute location;
    if (!out->type || out->type == owner)
        return false;
    casts_apply(owner, out);
    if (!dwarf_attr(die, DW_AT_data_member_location, &location))
        return true;
    return read_offset(&location, out) && (out->is_virtual || out->offset <= owner->bytes);
}

const struct member_vector *type_members(struct type *type)
{
    struct member member;
    if (type->has_members || (type->kind != TYPE_STRUCT && type->kind != TYPE_UNION))
        return &type->members;
    type->has_members = true;
    DIE_EACH_CHILD (child, &type->die)
        if (type_read_member(type, &child, &member))
            member_vector_push(&type->members, member);
    return &type->members;
}

static struct member find_field(struct type *type, const char *name, unsigned depth)
{
    if (!type || depth == DEEPEST_NESTING)
        return (struct member){0};
    VECTOR_EACH (member, type_members(type))
        if (member->name && strcmp(member->name, name) == 0)
            return *member;
    VECTOR_EACH (member, &type->members) {
        struct member found = find_field(member->is_virtual ? NULL : member->type, name, depth + 1);
        found.offset += member->offset;
        if (found.type)
            return found;
    }
    return (struct member){0};
}

struct member type_field(struct type *type, const char *name)
{
    return find_field(type, name, 0);
}

struct type *type_argument(struct type *type, unsigned index)
{
    if (!type)
        return NULL;
    DIE_EACH_CHILD (child, &type->die)
        if (dwarf_tag(&child) == DW_TAG_template_type_parameter && index-- == 0)
            return program_type_of(type->program, type->module, &child);
    return NULL;
}

const char *type_name(struct type *type)
{
    if (type->name)
        return type->name;
    SCOPED(buffer_deinit) struct buffer name = {0};
    if (type->alias)
        buffer_format(&name, "%s", type->alias);
    else if (type->dialect == DIALECT_C || dwarf_tag(&type->die) == DW_TAG_base_type)
        buffer_format(&name, "%s", dwarf_diename(&type->die) ?: "(anonymous)");
    else
        module_qualified_name(type->module, &type->die, &name);
    return type->name = arena_string(&type->program->arena, buffer_text(&name), name.count);
}

uint64_t type_alignment(struct type *type)
{
    if (type->alignment)
        return type->alignment;
    type->alignment = 1; /* damaged DWARF may have a type contain itself */
    uint64_t alignment = max_u64(die_number(&type->die, DW_AT_alignment, 1), 1);
    if (type->kind == TYPE_ARRAY)
        alignment = max_u64(alignment, type_alignment(type->target));
    else if (type->kind == TYPE_SCALAR && dwarf_tag(&type->die) == DW_TAG_base_type)
        alignment = max_u64(alignment, min_u64(type->bytes, 16));
    else if (!type_members(type)->count && type->bytes > 1)
        alignment = max_u64(alignment, min_u64(type->bytes & -type->bytes, 8));
    VECTOR_EACH (member, &type->members)
        alignment = max_u64(alignment, type_alignment(member->type));
    return type->alignment = alignment & -alignment;
}

bool type_is_polymorphic(struct type *type)
{
    if (type->has_vtable || type->dialect != DIALECT_CXX)
        return type->is_polymorphic;
    type->has_vtable = true;
    VECTOR_EACH (member, type_members(type))
        type->is_polymorphic |= member->is_base
                                    ? member->is_virtual || type_is_polymorphic(member->type)
                                    : member->name && starts_with(member->name, "_vptr");
    return type->is_polymorphic;
}

bool type_is_function_pointer(struct type *type)
{
    return type->kind == TYPE_SCALAR && dwarf_tag(&type->die) == DW_TAG_pointer_type;
}

bool type_is_link(struct type *type)
{
    if (!type->has_is_link)
        type->is_link = VECTOR_ANY(member, type_members(type),
                                   member->type->kind == TYPE_POINTER &&
                                       type_equals(type_target(member->type), type));
    type->has_is_link = true;
    return type->is_link;
}

static uint64_t key_of(struct type *type)
{
    if (!type->key)
        type->key = name_key(0, type_name(type));
    return type->key;
}

bool type_equals(struct type *a, struct type *b)
{
    for (unsigned depth = 0; a != b; depth++) {
        if (!a || !b || a->kind != b->kind || depth == DEEPEST_NESTING ||
            (a->bytes != b->bytes && !a->is_opaque && !b->is_opaque))
            return false;
        if (a->kind != TYPE_POINTER && a->kind != TYPE_ARRAY)
            return key_of(a) == key_of(b);
        a = type_target(a);
        b = type_target(b);
    }
    return true;
}

static bool holds(struct type *outer, uint64_t offset, struct type *inner, unsigned depth)
{
    if (offset == 0 && type_equals(outer, inner))
        return true;
    if (depth == DEEPEST_NESTING)
        return false;
    if (outer->kind == TYPE_ARRAY)
        return outer->target->bytes &&
               holds(outer->target, offset % outer->target->bytes, inner, depth + 1);
    VECTOR_EACH (member, type_members(outer)) {
        uint64_t inside = offset - member->offset;
        bool is_open = member->type->kind == TYPE_ARRAY && !member->type->count;
        if (!member->is_virtual && offset >= member->offset &&
            (inside < member->type->bytes || is_open) &&
            holds(member->type, inside, inner, depth + 1))
            return true;
    }
    return false;
}

bool type_holds(struct type *outer, uint64_t offset, struct type *inner)
{
    return holds(outer, offset, inner, 0);
}

static bool derives(struct type *type, struct type *base, bool if_unknown, unsigned depth)
{
    if (type_equals(type, base))
        return true;
    VECTOR_EACH (member, type_members(type))
        if (member->is_base && depth < DEEPEST_NESTING &&
            derives(member->type, base, if_unknown, depth + 1))
            return true;
    return type->is_opaque && if_unknown;
}

bool type_derives(struct type *type, struct type *base, bool if_unknown)
{
    return derives(type, base, if_unknown, 0);
}
