/* The modules that addresses may belong to, with where each was loaded if that is known. */
#pragma once

#include "names/link_map.h"
#include "names/perf_map.h"
#include "names/symbolizer.h"

struct space_module {
    char *path;
    struct symbolizer *symbolizer; /* NULL if there is only a map, or the file cannot be read */
    char *failure;                 /* why it cannot be read, or NULL */
    struct link_map *map;          /* or NULL; the module owns it */
    struct range extent;           /* of the file's own addresses */
    const char *bias_source;       /* "--base" and the like; NULL if the bias is not known */
    uint64_t bias;
    bool impossible_base; /* a base was given and refused, so no runtime address can be placed */
    bool asked;           /* some answer rested on its file, so advice on that is due */
};

/** Memory that belongs to no module. */
struct space_region {
    struct range range;
    const char *name; /* "[heap]", a path, or "" if anonymous */
};

DEFINE_VECTOR(space_module_vector, struct space_module *)
DEFINE_VECTOR(space_region_vector, struct space_region)

/** Set `search`, and leave the rest zeroed. */
struct address_space {
    const struct debug_search *search;
    struct space_module_vector modules;
    struct space_region_vector regions;
    bool is_process; /* every module has a bias, and the regions are all the other memory */
    struct perf_map jit;
};

/** Adds a module, which has a `failure` if its file cannot be opened. It lives as long as @space.
 */
struct space_module *address_space_add(struct address_space *space,
                                       const struct module_identity *identity);

/** Takes @map and gives it to the module that it describes. With no modules yet it makes one, with
 *  the linked file if that is still beside the map. */
struct error *address_space_add_map(struct address_space *space, struct link_map *map);

/** The module with the path @name, or else the only one whose path ends as that does; or NULL. */
struct space_module *address_space_find(const struct address_space *space, const char *name);

void address_space_deinit(struct address_space *space);

/** Whether the module is linked to be loaded at any address. */
static inline bool space_module_is_movable(const struct space_module *module)
{
    return module->extent.start < PAGE_BYTES;
}

/** Sets the bias, unless the module cannot have been loaded so. @source must outlive the module. */
struct error *space_module_place(struct space_module *module, uint64_t bias, const char *source);
