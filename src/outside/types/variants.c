#include "types/variants.h"

DEFINE_VECTOR(enum_variant_vector, struct enum_variant)

static bool read_variant(struct type *owner, Dwarf_Die *die, uint64_t tag_bytes,
                         struct enum_variant *out)
{
    Dwarf_Attribute attribute;
    Dwarf_Block wide;
    if (dwarf_tag(die) != DW_TAG_variant || dwarf_child(die, &out->die) ||
        !type_read_member(owner, &out->die, &out->value))
        return false;
    out->has_tag = dwarf_attr(die, DW_AT_discr_value, &attribute);
    out->tag = die_number(die, DW_AT_discr_value, 0);
    if (out->has_tag && dwarf_formblock(&attribute, &wide) == 0)
        memcpy(&out->tag, wide.data, min_u64(wide.length, 8));
    if (tag_bytes < 8)
        out->tag &= (UINT64_C(1) << 8 * tag_bytes) - 1;
    out->value.name = dwarf_diename(&out->value.type->die) ?: "";
    return true;
}

static void read_part(struct type *type, Dwarf_Die *part, struct enum_variants *out)
{
    Dwarf_Die tag;
    if (die_follow(part, DW_AT_discr, &tag) && !type_read_member(type, &tag, &out->tag))
        return;
    SCOPED(enum_variant_vector_deinit) struct enum_variant_vector all = {0};
    DIE_EACH_CHILD (child, part) {
        struct enum_variant variant;
        if (read_variant(type, &child, out->tag.type ? out->tag.type->bytes : 0, &variant))
            enum_variant_vector_push(&all, variant);
    }
    out->items = arena_copy(&type->program->arena, all.items, all.count * sizeof *all.items);
    out->count = all.count;
}

const struct enum_variants *variants_of(struct type *type)
{
    if (type->variants)
        return type->variants;
    type->variants = arena_allocate(&type->program->arena, sizeof *type->variants);
    if (type->dialect == DIALECT_RUST && type->kind == TYPE_STRUCT)
        DIE_EACH_CHILD (child, &type->die)
            if (dwarf_tag(&child) == DW_TAG_variant_part)
                read_part(type, &child, type->variants);
    return type->variants;
}

const struct enum_variant *variants_read(struct type *type, uint64_t address)
{
    const struct enum_variants *all = variants_of(type);
    uint64_t tag = 0, bytes = all->tag.type ? min_u64(all->tag.type->bytes, 8) : 0;
    if (bytes && target_read(type->program->target, address + all->tag.offset, &tag, bytes) < bytes)
        return NULL;
    const struct enum_variant *chosen = NULL;
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].has_tag ? all->items[i].tag == tag : !chosen)
            chosen = &all->items[i];
    return chosen;
}
