#include "types/values/describer.h"

#include <ctype.h>

#include "types/languages/cxx.h"
#include "types/languages/rust_async.h"
#include "types/variants.h"

enum describer_key {
    KEY_TYPE,
    KEY_ARRAY,
    KEY_FORM
};

static const struct data_type undescribed = {
    .target = NO_INDEX, .address_at = NO_INDEX, .length_at = NO_INDEX};

/* Returns whether the description is new, and still to be filled in. */
static bool reserve(struct describer *describer, uint64_t key, enum describer_key kind,
                    uint32_t *out)
{
    struct data_type_vector *types = &describer->snapshot->data_types;
    *out = map_intern(&describer->numbers, key, kind, types->count);
    if (*out < types->count)
        return false;
    data_type_vector_push(types, undescribed);
    return true;
}

struct data_field *draft_add_field(struct data_draft *draft, struct member member)
{
    struct data_field field = {strings_intern(draft->describer->strings, member.name),
                               member.type ? describer_type(draft->describer, member.type)
                                           : NO_INDEX,
                               .offset = member.offset};
    size_t index = data_field_vector_push(&draft->fields, field);
    return &draft->fields.items[index];
}

static bool is_plain_char(struct type *type)
{
    return type && type->bytes == 1 && strcmp(dwarf_diename(&type->die) ?: "", "char") == 0;
}

static enum data_form form_of_number(struct type *type)
{
    switch (die_number(&type->die, DW_AT_encoding, 0)) {
    case DW_ATE_boolean:
        return DATA_BOOL;
    case DW_ATE_float:
        return DATA_FLOAT;
    case DW_ATE_UTF:
        return DATA_CHARACTER;
    case DW_ATE_signed:
    case DW_ATE_signed_char:
        return is_plain_char(type) ? DATA_CHARACTER : DATA_SIGNED;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
        return is_plain_char(type) ? DATA_CHARACTER : DATA_UNSIGNED;
    default:
        return DATA_BYTES;
    }
}

static void describe_scalar(struct data_draft *draft)
{
    struct type *type = draft->type;
    if (type_is_function_pointer(type)) {
        draft->made.form = DATA_POINTER;
        draft->made.address_at = 0;
    } else if (dwarf_tag(&type->die) == DW_TAG_enumeration_type) {
        draft->made.form = DATA_ENUM;
        DIE_EACH_CHILD (child, &type->die) {
            if (dwarf_tag(&child) != DW_TAG_enumerator)
                continue;
            struct data_field *field =
                draft_add_field(draft, (struct member){.name = dwarf_diename(&child)});
            field->value = die_number(&child, DW_AT_const_value, 0);
            field->has_value = true;
        }
    } else {
        draft->made.form = form_of_number(type);
    }
}

/* DWARF 4 counts the bits from the highest one of a unit of storage. */
static void add_bit_field(struct data_draft *draft, struct type *owner, Dwarf_Die *die,
                          uint64_t start)
{
    struct member member = {.name = dwarf_diename(die),
                            .type = program_type_of(owner->program, owner->module, die)};
    uint64_t count = die_number(die, DW_AT_bit_size, 0);
    if (!member.name || !member.type || !count || count > 64)
        return;
    uint64_t first = die_number(die, DW_AT_data_bit_offset, 0);
    if (dwarf_hasattr(die, DW_AT_bit_offset))
        first = 8 * (die_number(die, DW_AT_data_member_location, 0) +
                     die_number(die, DW_AT_byte_size, member.type->bytes)) -
                die_number(die, DW_AT_bit_offset, 0) - count;
    member.offset = start + first / 8;
    struct data_field *field = draft_add_field(draft, member);
    field->bit_offset = first % 8;
    field->bit_count = count;
    for (; field > draft->fields.items && field[-1].offset > field->offset; field--) {
        struct data_field later = field[-1];
        field[-1] = *field;
        *field = later;
    }
}

/* The members of a base class or an anonymous struct count as those of the whole. */
static void add_members(struct data_draft *draft, struct type *owner, uint64_t start,
                        unsigned depth)
{
    bool is_rust = owner->dialect == DIALECT_RUST;
    VECTOR_EACH (each, type_members(owner)) {
        struct member member = *each;
        member.offset += start;
        if (member.is_virtual || (member.name && starts_with(member.name, "_vptr")) ||
            (is_rust && (!member.type->bytes || rust_async_is_spent(owner, each))))
            continue;
        if (!member.name && member.type->kind == TYPE_STRUCT && owner->kind == TYPE_STRUCT &&
            (!cxx_standard_name(member.type) || cxx_standard_name(owner)) &&
            depth < DEEPEST_NESTING) {
            add_members(draft, member.type, member.offset, depth + 1);
            continue;
        }
        if (is_rust && member.name && starts_with(member.name, "__"))
            member.name = isdigit((uint8_t)member.name[2]) ? NULL : member.name + 2;
        draft_add_field(draft, member);
    }
    DIE_EACH_CHILD (child, &owner->die)
        if (dwarf_tag(&child) == DW_TAG_member && dwarf_hasattr(&child, DW_AT_bit_size))
            add_bit_field(draft, owner, &child, start);
}

/* Older C says `items[1]` where it means `items[]`. */
static void open_last_array(struct data_draft *draft)
{
    const struct member_vector *members = type_members(draft->type);
    if (!members->count || !draft->fields.count || draft->type->dialect == DIALECT_RUST)
        return;
    const struct member *last = &members->items[members->count - 1];
    struct data_field *field = &draft->fields.items[draft->fields.count - 1];
    if (last->type->kind == TYPE_ARRAY && last->type->count == 1 && field->offset == last->offset)
        field->type = describer_array(draft->describer, type_target(last->type));
}

static void describe_variants(struct data_draft *draft, const struct enum_variants *variants)
{
    draft->made.form = DATA_VARIANTS;
    draft->made.length_at = variants->tag.offset;
    draft->made.count = variants->tag.type ? min_u64(variants->tag.type->bytes, 8) : 0;
    for (size_t i = 0; i < variants->count; i++) {
        struct member variant = variants->items[i].value;
        if (rust_async_is_future(draft->type) && starts_with(variant.name, "Suspend"))
            variant.name = NULL;
        struct data_field *field = draft_add_field(draft, variant);
        field->value = variants->items[i].tag;
        field->has_value = variants->items[i].has_tag;
    }
}

static void describe(struct data_draft *draft)
{
    struct type *type = draft->type;
    if (type->kind == TYPE_SCALAR) {
        describe_scalar(draft);
    } else if (type->kind == TYPE_POINTER) {
        bool is_string = is_plain_char(type_target(type)) && !type->is_reference;
        draft->made.form = is_string ? DATA_C_STRING : DATA_POINTER;
        draft->made.address_at = 0;
    } else if (type->kind == TYPE_ARRAY) {
        draft->made.form = type->count || type->dialect != DIALECT_RUST ? DATA_ARRAY : DATA_STRUCT;
        draft->made.count = type->count;
        draft->made.target = describer_type(draft->describer, type_target(type));
    } else if (variants_of(type)->count) {
        describe_variants(draft, variants_of(type));
    } else if (!standard_values_describe(draft) && !type->is_opaque &&
               (type->kind == TYPE_STRUCT || type->dialect != DIALECT_RUST)) {
        draft->made.form = type->kind == TYPE_UNION ? DATA_UNION : DATA_STRUCT;
        add_members(draft, type, 0, 0);
        if (type->kind == TYPE_STRUCT)
            open_last_array(draft);
    }
}

static bool has_text(const struct data_type *types, const struct data_draft *draft)
{
    const struct data_type *type = &draft->made;
    if (type->form == DATA_ARRAY)
        return types[type->target].bytes == 1 || types[type->target].has_text;
    return type->form == DATA_C_STRING || type->form == DATA_STRING ||
           type->form == DATA_LLVM_STRING ||
           VECTOR_ANY(field, &draft->fields,
                      field->type != NO_INDEX && types[field->type].has_text);
}

static void finish(struct data_draft *draft, uint32_t index)
{
    struct snapshot *snapshot = draft->describer->snapshot;
    draft->made.has_text = has_text(snapshot->data_types.items, draft);
    draft->made.first_field = snapshot->data_fields.count;
    draft->made.field_count = draft->fields.count;
    data_field_vector_push_all(&snapshot->data_fields, &draft->fields);
    data_field_vector_deinit(&draft->fields);
    snapshot->data_types.items[index] = draft->made;
}

/* A type may have a container of itself, so its index is known before its parts are described. */
uint32_t describer_type(struct describer *describer, struct type *type)
{
    uint32_t index;
    if (describer->depth == DEEPEST_NESTING)
        return describer_form(describer, DATA_BYTES);
    if (!reserve(describer, (uintptr_t)type, KEY_TYPE, &index))
        return index;
    struct data_draft draft = {describer, type, undescribed, {0}};
    draft.made.bytes = describer->snapshot->data_types.items[index].bytes = type->bytes;
    describer->snapshot->data_types.items[index].has_text = true;
    describer->depth++;
    describe(&draft);
    describer->depth--;
    finish(&draft, index);
    return index;
}

uint32_t describer_array(struct describer *describer, struct type *element)
{
    uint32_t index;
    if (reserve(describer, (uintptr_t)element, KEY_ARRAY, &index)) {
        struct data_draft draft = {describer, NULL, undescribed, {0}};
        draft.made.form = DATA_ARRAY;
        draft.made.target = describer_type(describer, element);
        finish(&draft, index);
    }
    return index;
}

uint32_t describer_form(struct describer *describer, enum data_form form)
{
    uint32_t index;
    if (reserve(describer, form, KEY_FORM, &index)) {
        describer->snapshot->data_types.items[index].form = form;
        describer->snapshot->data_types.items[index].has_text = true;
    }
    return index;
}
