/* Decoded names of functions and types, made shorter for reading and for matching. */
#pragma once

#include "base/buffer.h"

/** Appends @name in at most @most_bytes, which is at least 16. A name that is too long loses its
 *  template arguments and parameters, the innermost first, then its outer scopes, and only then its
 * middle. */
void name_shorten(struct buffer *out, const char *name, size_t most_bytes);

/** Appends only the path of @name: `a::B::f` for `<a::B<T> as Trait>::f::<U>` and for
 *  `a::B<T>::f(int) const [clone .cold]`. */
void name_append_path(struct buffer *out, const char *name);

/** Whether @wanted is @name or its last components, with or without the template arguments and
 *  parameters: `grow` and `Table::grow` both name `db::Table<int>::grow(unsigned long)`. */
bool name_matches(const char *name, const char *wanted);

/** As name_matches; but with a * or a ?, @wanted is a pattern for all of @name. */
bool name_is_chosen(const char *name, const char *wanted);

/** Whether @wanted is FILE+0xOFFSET for the module at @path, which may be NULL. */
bool name_is_offset_in(const char *wanted, const char *path, uint64_t *offset);
