/* Turns the program's types into the `struct data_type` that a snapshot keeps of each. */
#pragma once

#include "recording/snapshot.h"
#include "types/type.h"

struct describer {
    struct snapshot *snapshot;
    struct strings *strings;
    struct map numbers; /* by type */
    unsigned depth;
};

/** A description that is being made. Its fields are put in the snapshot when it is complete. */
struct data_draft {
    struct describer *describer;
    struct type *type;
    struct data_type made;
    struct data_field_vector fields;
};

/** The index of the description of @type. */
uint32_t describer_type(struct describer *describer, struct type *type);

/** The index of an array of @element with no fixed length. */
uint32_t describer_array(struct describer *describer, struct type *element);

/** The index of a description that has only a @form: DATA_TEXT or DATA_BYTES. */
uint32_t describer_form(struct describer *describer, enum data_form form);

/** Adds a field. Valid until the next is added. */
struct data_field *draft_add_field(struct data_draft *draft, struct member member);

/** Describes a class or struct of a standard library as its users see it. False for any other. */
bool standard_values_describe(struct data_draft *draft);
