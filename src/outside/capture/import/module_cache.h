/* The files that the processes of a run have loaded, each opened once. A zeroed cache is empty. */
#pragma once

#include "base/vector.h"
#include "ledger/layout/layout.h"
#include "names/elf/traits.h"
#include "names/symbolizer.h"
#include "target/modules.h"
#include "types/origins/origins.h"
#include "types/outline/outline.h"

struct known_module {
    char *path;
    char *build_id;                /* hexadecimal, or NULL */
    uint64_t changed_ns;           /* tells files at one path apart if they have no build ID */
    struct symbolizer *symbolizer; /* NULL if the file could not be opened */
    char *failure;                 /* and then why; NULL for the vdso, which has no file */
    const struct debug_search *search;
    struct described_file *described; /* NULL until it is asked for */
    struct module_outline *outline;   /* the same */
    struct detour_plan *detours;      /* the same, and released with free() */
    bool was_asked[FILE_TRAIT_COUNT];
    const char *traits[FILE_TRAIT_COUNT];
};

DEFINE_VECTOR(known_module_vector, struct known_module *)

struct module_cache {
    const struct debug_search *search; /* or NULL */
    struct known_module_vector modules;
};

/** Opens the file now, while it is still the one that @pid loaded. Valid as long as the cache. */
struct known_module *module_cache_open(struct module_cache *cache,
                                       const struct ledger_module *module, uint32_t pid);

/** The same for a module of a target. @search may be NULL, and must outlive the cache. */
struct known_module *module_cache_open_loaded(struct module_cache *cache,
                                              const struct target_module *module,
                                              const struct debug_search *search);

void module_cache_deinit(struct module_cache *cache);

/** Valid as long as the module. NULL for one that is NULL or has no file. */
struct described_file *known_module_describe(struct known_module *module);
struct module_outline *known_module_outline(struct known_module *module);

/** As traits_find, which is asked once. NULL for a module that is NULL or has no file. */
const char *known_module_trait(struct known_module *module, enum file_trait trait);
