/* Objects as their types have them, in a snapshot with --contents. All that these functions write
 * is safe for a terminal: the program's data is escaped as in a string literal. */
#pragma once

#include "analysis/values/values.h"
#include "report/page.h"

/** Appends a value of some 60 characters, without the pointers. Returns whether there was one,
 * which there is not if the snapshot has no data. */
bool value_text_append_short(struct buffer *out, const struct values *values, uint32_t object);

/** The same at the end of a line that describes the object, after " = ". */
void value_text_print_short(struct page *page, const struct values *values, uint32_t object);

/** Writes the value in indented lines. Long arrays and strings are cut, unless the style has
 *  all_frames. False if the object has neither a type nor a text. */
bool value_text_print(struct page *page, const struct values *values, uint32_t object);
