/* What only errors of the kind MEMORY_UNINITIALISED have: a use and an origin. */
#pragma once

#include "report/page.h"
#include "report/stack_json.h"

/** For a recording that has `errors_checked`, and not `uninitialised_checked`. */
#define UNINITIALISED_LEFT_OUT "Uninitialised values were not looked for."

/** Where the origin's stack starts: for a local variable, at its own function. */
struct stack_place uninitialised_origin_place(const struct recording *recording,
                                              const struct value_origin *origin);

/** Such as "Allocated": a heading for that stack. NULL if the origin is unknown, or there is none.
 */
const char *uninitialised_origin_caption(const struct value_origin *origin);

/* These append safe text. */

/** Such as "decides a branch". */
void uninitialised_append_use(struct buffer *out, const struct recording *recording,
                              const struct memory_error *error);

/** A sentence without its stop, which begins "It comes from" if the origin is known. */
void uninitialised_append_origin(struct buffer *out, const struct recording *recording,
                                 const struct value_origin *origin);

/** That sentence, and the origin's stack with at most @most_frames. */
void uninitialised_print_origin(struct page *page, const struct value_origin *origin,
                                size_t most_frames);

/** The members "use" and "origin" of any error. */
void uninitialised_write_json(struct json *json, struct stack_json *stacks,
                              const struct memory_error *error);
