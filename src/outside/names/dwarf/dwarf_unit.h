/* The units of DWARF 2 to 5 and their entries, read in place and only as far as they are asked for.
 * Damage ends the unit or list that holds it and sets the file's `damaged`. */
#pragma once

#include <dwarf.h>

#include "base/arena.h"
#include "base/map.h"
#include "names/elf/elf_file.h"

enum dwarf_section {
    DWARF_INFO,
    DWARF_ABBREV,
    DWARF_STR,
    DWARF_STR_OFFSETS,
    DWARF_LINE,
    DWARF_LINE_STR,
    DWARF_ADDR,
    DWARF_RANGES,
    DWARF_RNGLISTS,
    DWARF_SECTION_COUNT
};

/** The attributes that naming needs. The others are stepped over. */
enum dwarf_field {
    FIELD_NAME,
    FIELD_LINKAGE_NAME,
    FIELD_ORIGIN, /* abstract origin or specification */
    FIELD_LOW_PC,
    FIELD_HIGH_PC,
    FIELD_RANGES,
    FIELD_CALL_FILE,
    FIELD_CALL_LINE,
    FIELD_DECL_FILE,
    FIELD_DECL_LINE,
    FIELD_LANGUAGE,
    FIELD_STMT_LIST,
    FIELD_COMP_DIR,
    FIELD_STR_OFFSETS_BASE,
    FIELD_ADDR_BASE,
    FIELD_RNGLISTS_BASE,
    FIELD_RANGES_BASE,
    FIELD_DWO_NAME,
    FIELD_DWO_ID,
    FIELD_TYPE_ENTRY,
    FIELD_COUNT
};

struct dwarf_value {
    uint64_t number; /* for an inline string, its offset in the section */
    uint32_t form;
};

struct dwarf_entry {
    uint64_t offset;
    uint32_t tag;     /* 0 ends a list of children */
    uint32_t present; /* a bit for each field */
    bool has_children;
    struct dwarf_value values[FIELD_COUNT];
};

/** How wide the values of a unit or a line table are. */
struct dwarf_format {
    uint8_t version, offset_bytes, address_bytes;
};

struct dwarf_unit {
    struct dwarf_file *file;
    uint64_t start, root, end; /* offsets of its header, first entry and end */
    uint64_t abbrev_offset;
    struct dwarf_format format;
    struct abbreviations *abbreviations; /* set by dwarf_unit_root, as is all below */
    uint64_t base_address, str_offsets_base, addr_base, rnglists_base, ranges_base;
    uint64_t line_offset; /* or UINT64_MAX */
    uint64_t dwo_id;
    uint32_t language;
    struct dwarf_value comp_dir;
    struct dwarf_unit *skeleton; /* of a split unit: it has the addresses and lines */
    /* What others build from the unit at first use, in the file's arena. */
    struct line_table *lines;
    struct range_index *containers;
};

DEFINE_VECTOR(dwarf_unit_vector, struct dwarf_unit)
DEFINE_VECTOR(abbreviations_vector, struct abbreviations *)

struct dwarf_file {
    struct elf_file *owned; /* or NULL: it is destroyed with this */
    struct bytes sections[DWARF_SECTION_COUNT];
    struct dwarf_unit_vector units; /* in order, without type units; they never move */
    struct dwarf_file *supplement;  /* the file of what dwz found in common, or NULL */
    struct abbreviations_vector tables;
    struct map table_by_offset;
    struct arena arena;
    bool damaged;
};

/** Finds and decompresses the sections whose names end in @suffix, "" or ".dwo". */
void dwarf_file_find_sections(struct dwarf_file *file, struct elf_file *elf, const char *suffix);

/** Lists the units, once the sections are set. */
void dwarf_file_list_units(struct dwarf_file *file);
void dwarf_file_deinit(struct dwarf_file *file);

/** Reads the unit's first entry and what it says of the unit. Must precede other use of it. */
bool dwarf_unit_root(struct dwarf_unit *unit, struct dwarf_entry *root);

/** A cursor at the entry at @offset that ends with the unit. */
struct cursor dwarf_unit_cursor(const struct dwarf_unit *unit, uint64_t offset);

/** Reads the entry at the cursor; false at the end. If @wanted_fields is not 0, an entry that has
 *  none of those bits is stepped over faster, and gives its tag but no fields. */
bool dwarf_unit_next(struct dwarf_unit *unit, struct cursor *in, uint32_t wanted_fields,
                     struct dwarf_entry *entry);

static inline bool dwarf_has(const struct dwarf_entry *entry, enum dwarf_field field)
{
    return entry->present >> field & 1;
}

/** An absent field has form 0 and number 0. */
static inline struct dwarf_value dwarf_get(const struct dwarf_entry *entry, enum dwarf_field field)
{
    return dwarf_has(entry, field) ? entry->values[field] : (struct dwarf_value){0};
}

static inline uint64_t dwarf_number(const struct dwarf_entry *entry, enum dwarf_field field,
                                    uint64_t otherwise)
{
    return dwarf_has(entry, field) ? entry->values[field].number : otherwise;
}

/** The address that the value holds or indexes; 0 if it is absent or damaged. */
uint64_t dwarf_unit_address(const struct dwarf_unit *unit, struct dwarf_value value);

/** NULL if the value is no string, or lies in a file that is missing. */
const char *dwarf_unit_string(const struct dwarf_unit *unit, struct dwarf_value value);

/** An entry, in any unit of any file. */
struct dwarf_place {
    struct dwarf_unit *unit; /* NULL for none */
    uint64_t offset;
};

struct dwarf_place dwarf_unit_follow(struct dwarf_unit *unit, struct dwarf_value reference);
bool dwarf_place_read(struct dwarf_place place, struct dwarf_entry *entry);

/** Reads the length that starts a unit or table, ends the cursor there, and returns the size of
 *  the offsets within. */
unsigned dwarf_read_length(struct cursor *in);

struct dwarf_value dwarf_read_value(struct cursor *in, uint32_t form, struct dwarf_format format);

#define ADDRESS_FIELDS (1U << FIELD_HIGH_PC | 1U << FIELD_RANGES)

/** Replaces the contents of @out with the entry's ranges, in the order that it lists them. Those
 *  that start outside the code of @module are left out: the linker discarded what they describe. */
void dwarf_ranges_read(const struct dwarf_unit *unit, const struct dwarf_entry *entry,
                       const struct elf_file *module, struct range_vector *out);
