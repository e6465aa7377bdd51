/* What a report says of an error that has a detail, and of the field and the threads of any. */
#pragma once

#include "report/json.h"
#include "report/page.h"

/** Such as "Smashed stack canary", or NULL if that of the kind will do. */
const char *detail_title(const struct memory_error *error);

/** Whether the error is about no address at all. */
bool detail_lacks_address(const struct memory_error *error);

/** Such as "is in read-only memory", or NULL. */
const char *detail_whereabouts(const struct memory_error *error);

/* These append safe text. */

/** The whole action. False if the detail has no words of its own for that. */
bool detail_append_action(struct buffer *out, const struct recording *recording,
                          const struct memory_error *error);

/** Sentences that name the field and the usual cause, each after a space. There may be none. */
void detail_append_notes(struct buffer *out, const struct recording *recording,
                         const struct memory_error *error);

enum thread_part {
    PART_USED, /* the thread that made the mistake */
    PART_FREED,
    PART_ALLOCATED
};

/** @before, and words such as `thread 2 "worker"`. Nothing if the main thread has every part. */
void detail_append_thread(struct buffer *out, const char *before, const struct recording *recording,
                          const struct memory_error *error, enum thread_part part);

void detail_write_json(struct json *json, const struct recording *recording,
                       const struct memory_error *error);
