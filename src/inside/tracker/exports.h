/* Finds the definitions that the tracker's own symbols hide. dlsym would do it, but it allocates,
 * takes the loader's lock and overwrites the program's dlerror. */
#pragma once

#include <link.h>

#include "base/macros.h"

/** Marks a function that takes the place of the program's. All else in the tracker is hidden. */
#define EXPORTED __attribute__((visibility("default")))

struct definition {
    void *address; /* NULL if there is none */
    uint64_t size_bytes;
    const struct link_map *module;
};

/** The first definition of @name in the modules after the tracker. Only valid before the program
 *  first calls dlopen: until then the loader's list is the order of search. */
struct definition exports_find_next(const char *name);

struct definition exports_find_in(const struct link_map *module, const char *name);

/** Visits the functions that @module defines. */
void exports_each(const struct link_map *module,
                  void (*visit)(const struct link_map *module, const char *name));

/** A bit for each of @prefixes, which end with NULL, that starts a name which @module imports. */
uint32_t exports_find_imports(const struct link_map *module, const char *const *prefixes);

/** Whether a module before the tracker defines @name, so that calls never reach ours. */
bool exports_is_preempted(const char *name);

/** Removes the tracker's own definitions of these @names from all later searches. */
void exports_withdraw(const char *const *names, size_t count);

/** Makes a later search that finds one of malloc and its kin in @libc, as one under RTLD_DEEPBIND
 *  does, give the tracker's instead. */
void exports_redirect_allocator(const struct link_map *libc);

/** The same for the function @name, if the next definition is the C library's. */
void exports_redirect_if_libcs(const char *name);

struct rebinding {
    const char *name;
    void *original, *replacement;
};

/** Makes each reference to one of these functions of @definer, in other modules loaded now or
 *  later, lead to its replacement. */
void exports_rebind(const struct link_map *definer, const struct rebinding *rebindings,
                    size_t count);

const struct link_map *exports_libc(void);
const struct link_map *exports_own_module(void);

/** All the segments of the module that holds @address, or an empty range. */
struct range exports_module_range(const void *address);
