/* Where each thread of a glibc program keeps each module's thread-local variables. */
#pragma once

#include "target/modules.h"

/** A variable lies at the start of the range plus its symbol's value. The block of a module that
 *  dlopen loaded is usually within a block from malloc. */
struct thread_locals {
    struct range range;
    uint32_t thread, module; /* indexes */
};

DEFINE_VECTOR(thread_locals_vector, struct thread_locals)

/** Appends the blocks that exist, in the order of their addresses. */
void target_list_thread_locals(const struct target *target,
                               const struct target_module_vector *modules,
                               struct thread_locals_vector *out);

/** The same for the threads that have @thread_pointers, which the target need not list. */
void target_list_thread_locals_at(const struct target *target,
                                  const struct target_module_vector *modules,
                                  const struct u64_vector *thread_pointers,
                                  struct thread_locals_vector *out);

/** Appends the ranges of the engine's executable, which holds @engine_address, and of the loader
 * and libraries that it has for itself. Their variables are none of the program's. */
void target_list_engine_modules(const struct target *target,
                                const struct target_module_vector *modules, uint64_t engine_address,
                                struct range_vector *out);
