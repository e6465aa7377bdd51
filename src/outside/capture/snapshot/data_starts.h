/* Where the variables of a stripped module begin, as far as its code shows. The words of one array
 * then have one owner, whichever of them are in use. */
#pragma once

#include "names/elf/elf_file.h"

/** Fills @out with the file addresses of the writable words that the code refers to, ascending. */
void data_starts_find(const struct elf_file *file, struct u64_vector *out);

/** From the last of @starts that is at or before @address, up to the next. Only the word itself if
 *  none in its section is. */
struct range data_starts_around(const struct elf_file *file, const struct u64_vector *starts,
                                uint64_t address);
