/* The map that a linker writes with -Map: GNU ld's, gold's or lld's.
 *
 * lld lists every symbol with its size. The other two list only global symbols, without sizes, so
 * the bytes after a symbol may belong to a static function or variable that the map leaves out. */
#pragma once

#include "base/strings.h"
#include "names/elf/elf_file.h"
#include "names/range_index.h"

/** A section of the output, the part of it that one object file gave, or a symbol. */
struct link_item {
    struct range range;
    const char *name;   /* a symbol's is decoded */
    const char *object; /* NULL for a section of the output */
    bool exact;         /* of a symbol: its end is known, not just where the next one starts */
};

DEFINE_VECTOR(link_item_vector, struct link_item)

struct link_items {
    struct link_item_vector list;
    struct range_index by_address;
};

struct link_map {
    char *path;
    const char *output; /* the file that was linked, or NULL if the map does not say */
    struct range extent;
    struct link_items sections, parts, symbols;
    struct strings text;
};

struct error *link_map_open(const char *path, struct link_map **out);
void link_map_destroy(struct link_map *map);
DEFINE_CLEANUP(link_map_destroy, struct link_map)

/** The item that holds @address, or NULL. */
const struct link_item *link_items_find(const struct link_items *items, uint64_t address);

/** Whether the code and data of @file lie exactly where the map says. */
bool link_map_describes(const struct link_map *map, const struct elf_file *file);

/** Whether a section of this name holds code. A map does not record the flags. */
bool link_map_is_code(const char *section);
