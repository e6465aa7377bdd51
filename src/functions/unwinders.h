/* The functions with which generated code tells libgcc or LLVM's libunwind of its unwind tables.
 * Freestanding. */
#pragma once

#include "base/text.h"

/** What a function does with its first argument. */
enum table_action {
    TABLE_NO_ACTION,
    TABLE_ADD,      /* it is the first entry of a table in the format of .eh_frame */
    TABLE_ADD_LIST, /* it is a list of those, which ends with NULL */
    TABLE_REMOVE,   /* it is what one of the others was given */
};

static inline enum table_action table_action_find(const char *name)
{
    /* A name with a dot is the compiler's, for a part of a function. */
    if (!starts_with(name, "__") || text_contains(name, "."))
        return TABLE_NO_ACTION;
    if (starts_with_any(name, WORDS("__register_frame", "__unw_add_dynamic_")))
        return text_contains(name, "_table") ? TABLE_ADD_LIST : TABLE_ADD;
    return starts_with_any(name, WORDS("__deregister_frame", "__unw_remove_dynamic_"))
               ? TABLE_REMOVE
               : TABLE_NO_ACTION;
}
