/* The variants of a Rust enum. The state of an async function is such an enum too. */
#pragma once

#include "types/type.h"

struct enum_variant {
    bool has_tag; /* the one variant without a tag has its own data in the tag's place */
    uint64_t tag;
    struct member value; /* a struct as large as the enum, under the variant's name */
    Dwarf_Die die;
};

struct enum_variants {
    struct member tag; /* it has no type if there is only one variant */
    const struct enum_variant *items;
    size_t count;
};

/** None for any other type. They live as long as the program. */
const struct enum_variants *variants_of(struct type *type);

/** The variant that the enum at @address has, or NULL. */
const struct enum_variant *variants_read(struct type *type, uint64_t address);
