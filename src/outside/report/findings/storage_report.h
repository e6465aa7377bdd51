/* What a report says of the variable, or other part of a stack, that an error is about. */
#pragma once

#include "report/json.h"
#include "report/page.h"

/** Whether it is what the program meant to use, and so has a start that the address is near. */
static inline bool storage_is_object(const struct error_storage *storage)
{
    return storage->kind >= STORAGE_GLOBAL && storage->kind <= STORAGE_UNNAMED;
}

/** Such as "Global overflow". NULL unless the error is an overflow or underflow outside the heap.
 */
const char *storage_title(const struct memory_error *error);

/** For an error that has storage, appends safe text such as "is 4 bytes after `name`, ...". */
void storage_append_whereabouts(struct buffer *out, const struct recording *recording,
                                const struct memory_error *error);

/** The member `object`, of any error. */
void storage_write_json(struct json *json, const struct recording *recording,
                        const struct memory_error *error);
