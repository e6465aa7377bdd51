/* Finds the files that hold a module's debug information, and refuses those of another build. */
#pragma once

#include "base/buffer.h"
#include "base/strings.h"
#include "names/elf/elf_file.h"
#include "names/symbolizer.h"

/** The search for the files of one module. */
struct debug_finder {
    const struct debug_search *search;
    const char *module_path; /* as the process saw it, without the sysroot */
    struct buffer refusals;  /* sentences on the files that were found and not used */
};

/** The separate debug file, or NULL. It is looked for by @build_id, by the .gnu_debuglink of
 *  @module, which may be NULL, and last through debuginfod. */
struct elf_file *debug_files_find(struct debug_finder *finder, struct bytes build_id,
                                  const struct elf_file *module);

/** The path under which @file names the file that dwz made, or NULL if it needs none. */
const char *debug_files_supplement_name(struct elf_file *file);

/** That file, or NULL. */
struct elf_file *debug_files_find_supplement(struct debug_finder *finder, struct elf_file *file);

/** Fills @out with the places where the .dwo or .dwp file @name may be. A relative name starts
 *  from @directory, which may be NULL. */
void debug_files_list_split(const struct debug_finder *finder, const char *directory,
                            const char *name, struct strings *out);
