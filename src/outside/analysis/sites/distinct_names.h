/* One name for each function, for tools that add up whatever has the same name.
 *
 * Copies of one definition, inlined or not, share a name. Different functions that are called the
 * same get a suffix: `parse [reader.c:12]`. */
#pragma once

#include "analysis/sites/frames.h"

struct distinct_names {
    const struct recording *recording;
    struct strings strings;
    uint32_t *by_function; /* NO_STRING for code with no name and no known entry */
    bool is_generic;
};

struct distinct_names distinct_names_init(const struct recording *recording);

/** The same from each function_generic_name, as Valgrind's tools would have them. */
struct distinct_names distinct_names_init_generic(const struct recording *recording);
void distinct_names_deinit(struct distinct_names *names);

/** The frame's name in `strings`. Code with no name is `module+0xoffset`. */
uint32_t distinct_names_get(struct distinct_names *names, struct stack_place place);

/** The frame's function, or module+0xoffset. */
void place_append_name(const struct recording *recording, struct stack_place place,
                       struct buffer *out);

/** What stands for the missing callers of a stack that has this end; NULL if none are missing. */
const char *stack_end_name(uint32_t end);
