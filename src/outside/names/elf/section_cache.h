/* Decompressed debug sections, kept between runs in $XDG_CACHE_HOME/dowse/sections.
 *
 * An entry is named by a hash of the compressed bytes, since one build ID covers files with
 * different contents (before and after dwz, say). It holds the section and then its checksum.
 * Nothing here fails: a damaged entry is a miss, and an unwritable cache is left alone. */
#pragma once

#include "base/bytes.h"

/** Where the @count bytes that @compressed stands for belong, released with free(). NULL if they
 *  are not to be cached. */
char *section_cache_path(struct bytes compressed, size_t count);

/** A mapping that starts with the @count bytes of the entry, or none. */
struct bytes section_cache_find(const char *path, size_t count);

/** Stores atomically, and drops the entries used least recently to stay within the size limit. */
void section_cache_store(char *path, struct bytes contents);
