/* What closures and their roots are called: from the info tables themselves, from
 * -finfo-table-map, and else from symbols and DWARF. */
#pragma once

#include "base/strings.h"
#include "heaps/ghc/ghc.h"
#include "heaps/ghc/mark.h"
#include "heaps/ghc/memory.h"
#include "heaps/ghc/provenance.h"
#include "heaps/ghc/roots.h"
#include "heaps/join.h"

struct ghc_names {
    struct ghc_memory *memory;
    const struct ghc_naming *naming;
    struct ghc_provenance provenance;
    bool has_many_threads; /* so they go by one name, and their paths are grouped */
    struct map roots_by_code;
};

/** After marking, and before @memory is frozen. */
void ghc_names_init(struct ghc_names *names, struct ghc_memory *memory,
                    const struct ghc_naming *naming, const struct ghc_roots *roots);
void ghc_names_deinit(struct ghc_names *names);

struct object_type ghc_name_type(struct ghc_names *names, const struct ghc_info *info);
struct root_name ghc_name_root(struct ghc_names *names, const struct ghc_root *root);

/** Fills the snapshot's `contents`. Its types are named. */
void ghc_add_contents(const struct join *join, const struct ghc_marks *marks,
                      struct ghc_reader *reader, const struct ghc_naming *naming);

/** Gives the joined closures their cost centres, and their eras or uses if the run records those.
 */
void ghc_add_profile(const struct join *join, struct ghc_memory *memory, struct strings *strings);
