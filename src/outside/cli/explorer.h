/* The commands of `dowse explore`, apart from the prompt that reads them. */
#pragma once

#include "cli/inspecting.h"
#include "report/snapshot/snapshot_page.h"

/** Fill in the first two members. The inspection has its retained sizes. */
struct explorer {
    struct reading *reading;
    struct inspection *inspection;
    struct u32_vector trail;            /* the objects gone to; the last is the current one */
    struct listed_object_vector listed; /* the objects that the numbers stand for */
    size_t shown;                       /* of those */
    struct page *page;                  /* for the answer to the current line */
    const char *operand;                /* what follows that line's verb */
    bool has_ended;
};

/** Carries out one line, and prints the answer. */
struct error *explorer_run(struct explorer *explorer, const char *line);

/** Adds to @out the words that may follow the @length bytes of @line. They stay valid as long as
 *  the recording. */
void explorer_complete(const struct explorer *explorer, const char *line, size_t length,
                       struct text_vector *out);

void explorer_deinit(struct explorer *explorer);
