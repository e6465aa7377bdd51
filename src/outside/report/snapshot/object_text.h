/* Single objects, for `dowse explore`. The inspection has its details, retained sizes and holders.
 */
#pragma once

#include "report/snapshot/snapshot_page.h"

struct listed_object {
    uint32_t object;
    uint32_t step; /* the pointer that it is listed for; see shapes.h */
};

DEFINE_VECTOR(listed_object_vector, struct listed_object)

/** A line for each item in @range, numbered from 1. */
void object_text_list(struct page *page, const struct inspection *inspection,
                      const struct listed_object *items, struct range range);

/** All that is known of the object itself. */
void object_text_describe(struct page *page, const struct inspection *inspection, uint32_t object);

/** Its first bytes. The snapshot has its data. */
void object_text_dump(struct page *page, const struct snapshot *snapshot, uint32_t object);
