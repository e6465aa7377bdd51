/* The ELF files that a target has loaded, as their headers in its memory describe them. */
#pragma once

#include <elf.h>

#include "base/bytes.h"
#include "target/target.h"

struct target_module {
    const char *path; /* as the target knows it; "[vdso]" for the kernel's */
    /** Where dowse can read the very file that is mapped, even if it was deleted or lies in another
     *  mount namespace. NULL for a core. */
    const char *live_path;
    struct range range; /* of its runtime addresses, .bss included */
    uint64_t bias;      /* a runtime address less the file's own */
    struct bytes build_id;
    const Elf64_Phdr *segments;
    size_t segment_count;
};

DEFINE_VECTOR(target_module_vector, struct target_module)

/** Appends the modules in the order of their addresses. A file that is merely mapped, as a linker
 *  maps its input, is none. Their text and build IDs live as long as the target. */
void target_list_modules(struct target *target, struct target_module_vector *out);

/** The same without `live_path`, which takes a system call for each. */
void target_list_module_images(struct target *target, struct target_module_vector *out);

/** The first program header of @type, or NULL. */
const Elf64_Phdr *target_module_segment(const struct target_module *module, uint32_t type);

/** The index of the module that holds @address, or NO_INDEX. */
uint32_t target_module_find(const struct target_module_vector *modules, uint64_t address);

/** The runtime addresses of a section, which only the module's file has. Empty if there is none, or
 *  if no file can be found that has the same segments. */
struct range target_module_find_section(const struct target *target,
                                        const struct target_module *module, const char *name);
