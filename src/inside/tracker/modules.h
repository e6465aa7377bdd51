/* Lists in the ledger the modules that stacks pass through. Lock-free, and safe in a signal
 * handler and inside dl_iterate_phdr. */
#pragma once

#include "unwind/cfi.h"

struct code_module {
    struct cfi_module tables;
    uint64_t bias;
    const struct link_map *link_map;
};

/** The loaded module that holds @pc. False for other code, such as a JIT's. */
bool modules_find(uint64_t pc, struct code_module *out);

/** The module's index in the ledger, or 0 if there is no room. */
uint32_t modules_index(const struct code_module *module);

/** The same, also for a module that the loader has only just mapped. */
uint32_t modules_index_of(const struct link_map *link_map);

/** To be called for each block that the loader frees. One of them is the link map of a module
 *  that it has unloaded, whoever asked for that. */
void modules_loader_freed(const void *block);

void modules_executable_path(char *out, size_t capacity);
