/* What all reports on a snapshot share, in text and in JSON. */
#pragma once

#include "analysis/graph/inspection.h"
#include "report/page.h"
#include "report/profile/recording_json.h"

/** "block", or "object" if the snapshot has closures or parts of mappings. */
const char *snapshot_noun(const struct snapshot *snapshot);

/** "250 blocks, 1,024,000 bytes" */
struct phrase snapshot_amount(const struct snapshot *snapshot, struct amount amount);

/** All its objects, whether or not they have been read. */
struct amount snapshot_total(const struct snapshot *snapshot);

/** If the snapshot has parts of mappings, a clause with their size, to follow its own. */
void snapshot_page_mapped(struct page *page, const struct snapshot *snapshot);

/** A line that says which process and moment this is. */
void snapshot_page_title(struct page *page, size_t index);

/** The title, the warnings and a blank line. */
void snapshot_page_begin(struct page *page, const struct inspection *inspection);

/** A line for each of the recording's snapshots; of many, the first and the last few. */
void snapshot_page_list(struct page *page);

/** What the object is: its type, and the line that made it. With @is_typical it stands for others
 *  of its class, so only what they must share is written. */
void page_object(struct page *page, const struct inspection *inspection, uint32_t object,
                 bool is_typical);

/** Appends the filter FIELD = VALUE as one word for a shell. */
void filter_append_quoted(struct buffer *out, enum field field, const char *value);

/** The members "snapshot" and "sizes". */
void snapshot_json_members(struct json *json, const struct recording *recording, size_t index);

/** The member "snapshots". */
void snapshot_json_list(struct json *json, const struct recording *recording);

/** The members "label", "address", "size", "type", "closure", "site", "src" and "value". */
void snapshot_json_object(struct json *json, const struct inspection *inspection, uint32_t object);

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

/** The first bytes of an object's @data. */
void object_text_dump(struct page *page, struct bytes data);
