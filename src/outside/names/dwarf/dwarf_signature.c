#include "names/dwarf/dwarf_signature.h"

#include <string.h>

#include "base/text.h"

enum {
    LONGEST_CHAIN = 16 /* of origins, or of typedefs and qualifiers */
};

/* A type without its typedefs and qualifiers. */
struct bare_type {
    uint32_t tag; /* 0 for void, and DW_TAG_unspecified_type if it cannot be read */
    const char *name;
    struct dwarf_place place;
};

static struct bare_type type_of(struct dwarf_place place)
{
    struct dwarf_entry entry;
    for (int link = 0; link < LONGEST_CHAIN && dwarf_place_read(place, &entry); link++) {
        if (link && entry.tag != DW_TAG_typedef && entry.tag != DW_TAG_const_type &&
            entry.tag != DW_TAG_volatile_type && entry.tag != DW_TAG_restrict_type)
            return (struct bare_type){
                entry.tag, dwarf_unit_string(place.unit, dwarf_get(&entry, FIELD_NAME)) ?: "",
                place};
        if (!dwarf_has(&entry, FIELD_TYPE_ENTRY))
            return (struct bare_type){.name = ""};
        place = dwarf_unit_follow(place.unit, dwarf_get(&entry, FIELD_TYPE_ENTRY));
    }
    return (struct bare_type){.tag = DW_TAG_unspecified_type, .name = ""};
}

static bool is_name_of_size(const char *name)
{
    name += strspn(name, "_");
    for (const char *const *word = WORDS("siz", "sz", "len", "byte", "amount"); *word; word++)
        if (strcasestr(name, *word))
            return true;
    for (const char *const *word = WORDS("n", "s", "l", "nb", "cb"); *word; word++)
        if (strcmp(name, *word) == 0)
            return true;
    return false;
}

struct parameter_census {
    unsigned typed, numbers, sizes;
};

/* Parameters come before any child that has children of its own. */
static struct parameter_census count_parameters(struct dwarf_place function)
{
    struct parameter_census census = {0};
    struct cursor in = dwarf_unit_cursor(function.unit, function.offset);
    struct dwarf_entry entry;
    if (!dwarf_unit_next(function.unit, &in, 0, &entry) || !entry.has_children)
        return census;
    while (dwarf_unit_next(function.unit, &in, 0, &entry) && entry.tag && !entry.has_children) {
        if (entry.tag != DW_TAG_formal_parameter || !dwarf_has(&entry, FIELD_TYPE_ENTRY))
            continue;
        const char *name = dwarf_unit_string(function.unit, dwarf_get(&entry, FIELD_NAME));
        bool is_number =
            type_of((struct dwarf_place){function.unit, entry.offset}).tag == DW_TAG_base_type;
        census.typed++;
        census.numbers += is_number;
        census.sizes += is_number && name && is_name_of_size(name);
    }
    return census;
}

enum function_signature dwarf_signature_of(struct dwarf_place entry)
{
    struct bare_type result = {0};
    struct parameter_census parameters = {0};
    struct dwarf_entry fields;
    for (int link = 0; link < LONGEST_CHAIN && dwarf_place_read(entry, &fields); link++) {
        if (!result.tag)
            result = type_of(entry);
        if (!parameters.typed)
            parameters = count_parameters(entry);
        entry = dwarf_unit_follow(entry.unit, dwarf_get(&fields, FIELD_ORIGIN));
    }
    if (result.tag != DW_TAG_pointer_type)
        return result.tag ? SIGNATURE_TYPED : SIGNATURE_UNKNOWN;
    struct bare_type target = type_of(result.place);
    if (!target.tag)
        return parameters.sizes ? SIGNATURE_ALLOCATOR : SIGNATURE_BYTES;
    if (target.tag != DW_TAG_base_type ||
        (!strstr(target.name, "char") && strcmp(target.name, "u8") != 0))
        return SIGNATURE_TYPED;
    /* Characters that are made from anything but a size are rather a text. */
    return parameters.sizes && parameters.numbers == parameters.typed ? SIGNATURE_ALLOCATOR
                                                                      : SIGNATURE_BYTES;
}
