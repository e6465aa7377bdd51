#include "types/origins/fields.h"

#include <inttypes.h>

#include "types/languages/rust.h"

void named_byte_deinit(struct named_byte *byte)
{
    buffer_deinit(&byte->object);
    buffer_deinit(&byte->path);
}

static bool is_standard(struct type *type)
{
    static const char *const cxx[] = {"std::", "__gnu_cxx::", NULL};
    if (type->dialect == DIALECT_RUST)
        return !rust_member_name(type, "field");
    return type->dialect == DIALECT_CXX && starts_with_any(type_name(type), cxx);
}

/* The nodes of libstdc++'s containers keep their value in an array of bytes. */
static struct type *see_through(struct type *type)
{
    bool is_storage = type->kind == TYPE_STRUCT && type->dialect == DIALECT_CXX &&
                      starts_with(type_name(type), "__gnu_cxx::__aligned_");
    return (is_storage ? type_argument(type, 0) : NULL) ?: type;
}

/* Whether bytes that none of the members has may be in use all the same. */
static bool has_hidden_parts(struct type *type)
{
    if (dwarf_hasattr(&type->die, DW_AT_declaration))
        return true;
    DIE_EACH_CHILD (child, &type->die)
        if (dwarf_tag(&child) == DW_TAG_variant_part)
            return true;
    return VECTOR_ANY(member, type_members(type), member->is_virtual);
}

/* DWARF 2 counts from the most significant bit of a storage unit, and DWARF 4 from the start. */
static struct range bits_of(Dwarf_Die *member)
{
    uint64_t count = die_number(member, DW_AT_bit_size, 0);
    uint64_t first = die_number(member, DW_AT_data_bit_offset, 0);
    if (dwarf_hasattr(member, DW_AT_bit_offset)) {
        uint64_t unit_end = die_number(member, DW_AT_data_member_location, 0) +
                            die_number(member, DW_AT_byte_size, 0);
        first = unit_end * 8 - die_number(member, DW_AT_bit_offset, 0) - count;
    }
    return range_at(first, count);
}

/* Appends ".a|b" for the bit fields that share the byte, unless @path is NULL. */
static bool find_bit_fields(struct typed_byte byte, struct buffer *path)
{
    bool is_found = false;
    DIE_EACH_CHILD (child, &byte.type->die) {
        if (dwarf_tag(&child) != DW_TAG_member || !dwarf_diename(&child))
            continue;
        struct range common = range_common(bits_of(&child), range_at(byte.offset * 8, 8));
        if (common.start >= common.end)
            continue;
        if (path)
            buffer_format(path, "%c%s", is_found ? '|' : '.', dwarf_diename(&child));
        is_found = true;
    }
    return is_found;
}

static bool is_in_array(struct typed_byte byte)
{
    return type_target(byte.type)->bytes &&
           (byte.offset < byte.type->bytes || (byte.runs_on && byte.type->count <= 1));
}

static struct typed_byte in_element(struct typed_byte byte)
{
    struct type *element = type_target(byte.type);
    return (struct typed_byte){see_through(element), byte.offset % element->bytes, false};
}

static bool is_before(const struct member *member, struct typed_byte byte)
{
    return !member->is_virtual && member->offset <= byte.offset;
}

static struct typed_byte in_member(struct typed_byte byte, const struct member *member)
{
    const struct member_vector *members = type_members(byte.type);
    return (struct typed_byte){see_through(member->type), byte.offset - member->offset,
                               byte.runs_on && member == members->items + members->count - 1};
}

static bool has_data(struct typed_byte byte, unsigned depth)
{
    struct type *type = byte.type;
    if (type->is_opaque || depth == DEEPEST_NESTING)
        return true;
    if (type->kind == TYPE_ARRAY)
        return is_in_array(byte) && has_data(in_element(byte), depth + 1);
    if (!type_is_aggregate(type))
        return byte.offset < type->bytes;
    if (byte.offset >= type->bytes && !byte.runs_on)
        return false;
    VECTOR_EACH (member, type_members(type))
        if (is_before(member, byte) && has_data(in_member(byte, member), depth + 1))
            return true;
    return find_bit_fields(byte, NULL) || has_hidden_parts(type);
}

/* C++ puts members into the padding of earlier ones, so of those the last is meant. Of a union's,
 * there is no telling. For padding, this gives the member that it is a part of. */
static const struct member *choose_member(struct typed_byte byte)
{
    const struct member *chosen = NULL, *around = NULL;
    VECTOR_EACH (member, type_members(byte.type)) {
        if (!is_before(member, byte))
            continue;
        if (byte.offset - member->offset < member->type->bytes && member->type->bytes > 1)
            around = member;
        if (!has_data(in_member(byte, member), 0))
            continue;
        if (chosen && byte.type->kind == TYPE_UNION)
            return NULL;
        if (!chosen || member->offset >= chosen->offset)
            chosen = member;
    }
    return chosen ?: around;
}

/* NULL for what a user never writes. */
static const char *name_in_path(struct type *owner, const struct member *member)
{
    if (!member->name)
        return NULL;
    if (owner->dialect == DIALECT_RUST)
        return rust_member_name(owner, member->name);
    return !is_standard(owner) || starts_with(type_name(owner), "std::pair<") ||
                   starts_with(type_name(owner), "std::__1::pair<")
               ? member->name
               : NULL;
}

/* False if @byte can go no further inwards. */
static bool step_inwards(struct typed_byte *byte, struct buffer *path)
{
    if (byte->type->kind == TYPE_ARRAY && is_in_array(*byte)) {
        buffer_format(path, "[%" PRIu64 "]", byte->offset / type_target(byte->type)->bytes);
        *byte = in_element(*byte);
        return true;
    }
    if (!type_is_aggregate(byte->type))
        return false;
    const struct member *member = choose_member(*byte);
    bool is_in_member = member && has_data(in_member(*byte, member), 0);
    if (is_in_member && byte->type->kind == TYPE_UNION && find_bit_fields(*byte, NULL))
        return false;
    if ((!is_in_member && find_bit_fields(*byte, is_standard(byte->type) ? NULL : path)) || !member)
        return false;
    const char *name = name_in_path(byte->type, member);
    if (name)
        buffer_format(path, ".%s", name);
    *byte = in_member(*byte, member);
    return true;
}

bool fields_find_own_type(struct typed_byte *byte)
{
    SCOPED(buffer_deinit) struct buffer path = {0};
    for (unsigned depth = 0; depth < DEEPEST_NESTING; depth++) {
        if (type_is_aggregate(byte->type) && !is_standard(byte->type))
            return !byte->type->is_opaque;
        if (!step_inwards(byte, &path))
            break;
    }
    return false;
}

void fields_describe(struct typed_byte byte, struct named_byte *out)
{
    out->offset = byte.offset;
    out->is_padding = !has_data(byte, 0);
    for (unsigned depth = 0; !out->is_padding && depth < DEEPEST_NESTING; depth++)
        if (!step_inwards(&byte, &out->path))
            break;
}

struct type *fields_find_pointer(struct type *type, uint64_t offset, bool is_indexed)
{
    if (!type)
        return NULL;
    SCOPED(buffer_deinit) struct buffer path = {0};
    struct typed_byte byte = {type, offset, true};
    for (unsigned depth = 0; depth < DEEPEST_NESTING; depth++) {
        is_indexed &= byte.type->kind != TYPE_ARRAY;
        if (!step_inwards(&byte, &path))
            break;
    }
    return byte.type->kind == TYPE_POINTER && !byte.offset && !is_indexed ? byte.type : NULL;
}
