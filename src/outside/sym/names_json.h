/* The answers of `dowse sym` as JSON, each on one line. */
#pragma once

#include <stdio.h>

#include "names/answer.h"
#include "names/definitions.h"

void names_json_answer(FILE *out, struct answer *answer);

/** Stands in for the answer to @input, which could not be understood. */
void names_json_refusal(FILE *out, const char *input, const char *reason);

void names_json_definitions(FILE *out, const struct definitions *found, const char *name);
