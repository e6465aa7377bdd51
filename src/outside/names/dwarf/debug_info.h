/* The DWARF of one module, indexed by address. A unit is indexed when an address first falls in it.
 * .debug_aranges is ignored, since many compilers leave it out or leave units out of it. */
#pragma once

#include "names/elf/debug_files.h"

struct debug_info;

DEFINE_VECTOR(source_frame_vector, struct source_frame)

/** @file holds the DWARF. It and @finder must outlive the result. */
struct debug_info *debug_info_create(struct elf_file *file, struct debug_finder *finder);
void debug_info_destroy(struct debug_info *info);

/** Appends the frames at @address, innermost first; none if no unit covers it. The last has no name
 *  if there are lines but no function. Returns that function's entry, or 0. The answer
 *  holds up to *@same_until, which is 0 if that is unknown. */
uint64_t debug_info_lookup(struct debug_info *info, uint64_t address,
                           struct source_frame_vector *out, uint64_t *same_until);

/** Appends "; " and a sentence for each thing that lookups so far found missing or damaged. */
void debug_info_complain(const struct debug_info *info, struct buffer *out);

/** As symbolizer_signature, for an address that has been looked up before. */
enum function_signature debug_info_signature(struct debug_info *info, uint64_t address,
                                             size_t position);
