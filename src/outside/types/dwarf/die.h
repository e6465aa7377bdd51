/* Short ways to read a DWARF entry, where what is missing has a plain default. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "base/macros.h"
#include "base/text.h"

/** Entries, types and wrappers that nest deeper than this are left out. */
enum {
    DEEPEST_NESTING = 128
};

#define DIE_EACH_CHILD(child, parent)                                                      \
    for (Dwarf_Die child, *more_ = dwarf_child(parent, &(child)) ? NULL : &(child); more_; \
         more_ = dwarf_siblingof(more_, more_) ? NULL : more_)

static inline uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? otherwise : value;
}

/** Also looks in the entries that @die completes. @out may be @die. */
static inline bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *out)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), out);
}

/** The entry that first declares what @die describes, and so stands in its true scope. */
static inline Dwarf_Die die_declaration(Dwarf_Die die)
{
    Dwarf_Attribute link;
    Dwarf_Die next;
    for (unsigned depth = 0; depth < DEEPEST_NESTING; depth++) {
        if ((!dwarf_attr(&die, DW_AT_abstract_origin, &link) &&
             !dwarf_attr(&die, DW_AT_specification, &link)) ||
            !dwarf_formref_die(&link, &next))
            break;
        die = next;
    }
    return die;
}

static inline bool tag_is_aggregate(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}
