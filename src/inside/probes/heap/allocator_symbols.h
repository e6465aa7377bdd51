/* Which of the functions of functions/allocators.h a module defines. */
#pragma once

#include "functions/allocators.h"
#include "probes/common.h"

/** Of a module's `probe_words`. */
enum {
    LIBC_MODULE_WORD = PROBE_MODULE_WORD + 1, /* it is, or has, a C library */
    FOREIGN_MODULE_WORD,                      /* it has an allocator other than that library's */
};

/** False once one function is known to free the blocks of both malloc and new, as mimalloc's does.
 */
extern bool allocator_families_are_apart;

/** False once a release that states an alignment is known to share its code with one that does not.
 */
extern bool allocator_forms_are_apart;

/** The code of a function whose calls the program's own allocator must serve, or empty. tcmalloc's
 *  MallocExtension::instance allocates and frees until that has made tcmalloc start. */
extern struct range allocator_starter;

/** During `module_loaded`: calls @hook for each entry point, with a description that lasts.
 *  Returns whether the module has an allocator. */
bool allocator_symbols_hook(struct engine_module *module,
                            void (*hook)(uint64_t address,
                                         const struct allocator_function *function));

/** Blocks of one family must not be released as those of another. */
static inline enum allocator allocator_family(enum allocator allocator)
{
    return allocator == ALLOCATOR_NEW || allocator == ALLOCATOR_NEW_ARRAY ? allocator
                                                                          : ALLOCATOR_MALLOC;
}
