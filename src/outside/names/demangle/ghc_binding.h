/* From a symbol of GHC's making to the function that the programmer wrote. */
#pragma once

#include "base/strings.h"
#include "names/elf/symbol_table.h"

/** The source's name for the code of @entry, whose symbol is GHC's. That is `f` for the
 *  worker `$wf`, and for `f1` if `f` is nothing but a jump to it: GHC numbers the parts of a
 *  function so, but a programmer may have too. It is kept in @texts. */
const char *ghc_binding_name(const struct symbol_table *table, const struct elf_file *file,
                             const struct indexed_range *entry, struct strings *texts);
