/* What a snapshot with --contents keeps, beside the bytes of its objects, so that they can be shown
 * as values without the program's debug information. */
#pragma once

#include "base/vector.h"

/** How a value is read. The file holds these numbers, so add only at the end. */
enum data_form {
    DATA_BYTES, /* nothing is known */
    DATA_SIGNED,
    DATA_UNSIGNED,
    DATA_FLOAT,
    DATA_BOOL,
    DATA_CHARACTER,
    DATA_ENUM,     /* each field is a name for its `value` */
    DATA_POINTER,  /* at `address_at` */
    DATA_C_STRING, /* a pointer to characters that end with a NUL */
    DATA_ARRAY,    /* `count` of `target`; if that is 0, as many as there is room for */
    DATA_STRUCT,   /* one that has a single field without a name only wraps it */
    DATA_UNION,
    /* The field whose `value` is the tag of `count` bytes at `length_at`, or else the one that has
     * no value. */
    DATA_VARIANTS,
    DATA_TEXT,        /* characters, as many as there is room for */
    DATA_STRING,      /* the characters start `count` bytes after where it points */
    DATA_LLVM_STRING, /* the std::string of libc++ */
    /* Containers. Their items are of the type `target`, and are shown if there is an `address_at`.
     */
    DATA_COUNTED, /* the number at `length_at` counts them */
    DATA_SPAN,    /* the address at `length_at` ends them */
    DATA_DEQUE,   /* libstdc++'s two iterators are at `length_at` */
    DATA_FORM_COUNT
};

struct data_type {
    uint32_t form;
    uint32_t target; /* a type, or NO_INDEX */
    uint32_t first_field, field_count;
    uint32_t address_at, length_at; /* offsets within the value, or NO_INDEX */
    uint64_t bytes, count;
    bool has_text; /* it is or includes a string or an array of bytes */
};

struct data_field {
    uint32_t name; /* a string, or NO_STRING */
    uint32_t type; /* or NO_INDEX */
    uint64_t offset;
    uint32_t bit_offset, bit_count; /* of a bit field; else 0 */
    uint64_t value;
    bool has_value;
};

/** A value within an object. Most objects have one, and a map's node has a key and a value. */
struct data_part {
    uint64_t address, bytes;
    uint32_t name; /* a string, or NO_STRING */
    uint32_t type;
};

/** Characters outside the heap that an object points to, such as a literal. */
struct outside_text {
    uint64_t address;
    uint32_t text; /* a string */
};

DEFINE_VECTOR(data_type_vector, struct data_type)
DEFINE_VECTOR(data_field_vector, struct data_field)
DEFINE_VECTOR(data_part_vector, struct data_part)
DEFINE_VECTOR(outside_text_vector, struct outside_text)
