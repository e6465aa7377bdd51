/* The filter language, parsed. docs/filters.md describes it; matcher.h evaluates it. */
#pragma once

#include <regex.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/vector.h"

/** Of parentheses and `not`. Chains of `and` and `or` may be of any length. */
#define FILTER_MOST_NESTING 64

enum field {
    FIELD_SIZE,
    FIELD_ADDRESS,
    FIELD_RETAINED,
    FIELD_HOLDER,
    FIELD_OWNER,
    FIELD_BYTES,
    FIELD_BLOCKS,
    FIELD_LEAK,
    FIELD_SITE,
    FIELD_MODULE,
    FIELD_THREAD,
    FIELD_TYPE,
    FIELD_ERA,
    FIELD_AGE,
    FIELD_CONSTRUCTOR,
    FIELD_CLOSURE,
    FIELD_INFO,
    FIELD_SRC,
    FIELD_CC,
    FIELD_BIOGRAPHY,
    FIELD_IDLE,
    FIELD_TEXT,
    FIELD_COUNT
};

#define FIELD_BIT(field) (1U << (field))

/** The fields that an allocation stack answers. */
#define STACK_FIELDS (FIELD_BIT(FIELD_SITE) | FIELD_BIT(FIELD_MODULE) | FIELD_BIT(FIELD_THREAD))

const char *field_name(enum field field);

/** What it takes to answer @field, to follow "it needs ". */
const char *field_needs(enum field field);

/** One comparison. An ordering is a range, and `!=` is `=` followed by STEP_NOT. */
struct filter_test {
    enum field field;
    const char *text;     /* the value or pattern; NULL for a test of numbers */
    regex_t *pattern;     /* of `~`, or NULL */
    uint64_t least, most; /* both included; an age is in microseconds */
};

/** A filter is a list of steps that work on one truth value. */
struct filter_step {
    enum {
        STEP_SET,  /* to the operand */
        STEP_TEST, /* the operand is its index */
        STEP_NOT,
        STEP_JUMP_IF_FALSE, /* the operand is a later step, or the end */
        STEP_JUMP_IF_TRUE
    } action;
    uint32_t operand;
};

DEFINE_VECTOR(filter_test_vector, struct filter_test)
DEFINE_VECTOR(filter_step_vector, struct filter_step)

struct filter {
    struct filter_test_vector tests;
    struct filter_step_vector steps;
    uint32_t fields; /* the FIELD_BIT of each that it tests */
    struct arena arena;
};

/** The error has several lines: the fault, the filter with a mark under the place, and the valid
 *  fields. */
struct error *filter_parse(const char *text, struct filter **out);
void filter_destroy(struct filter *filter);
DEFINE_CLEANUP(filter_destroy, struct filter)
