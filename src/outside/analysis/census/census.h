/* Amounts grouped by one or two keys. The keys are text, so two censuses can be compared though
 * they come from different files or builds. */
#pragma once

#include "analysis/graph/inspection.h"
#include "analysis/sites/groups.h"

#define MOST_CENSUS_KEYS 2

/** Both are strings of the census. */
struct census_key {
    uint32_t name;
    uint32_t detail; /* where it is, which tells equal names apart; or NO_STRING */
};

struct census_row {
    struct census_key keys[MOST_CENSUS_KEYS];
    struct amount amount;
    uint64_t retained_bytes; /* if census_is_by_owner: those that the owner alone retains */
};

DEFINE_VECTOR(census_row_vector, struct census_row)

/** Fill in the first three members and leave the others zeroed. */
struct census {
    enum field fields[MOST_CENSUS_KEYS];
    size_t key_count;
    uint32_t site_depth; /* how many functions name a site; 0 is 1 */

    struct strings strings;
    struct census_row_vector rows;
    struct amount total;
    struct map keys, by_keys;
};

/** The FIELD_BITs of the keys. */
uint32_t census_fields(const struct census *census);

static inline bool census_is_by_owner(const struct census *census)
{
    return census->fields[0] == FIELD_OWNER;
}

/** Adds to the row that has these keys, and returns its index. */
uint32_t census_add(struct census *census, const struct census_key *keys, struct amount amount);

/** Counts the objects in the bit set @counted, or all for NULL. The keys' fields were prepared. */
void census_add_objects(struct census *census, const struct inspection *inspection,
                        const uint64_t *counted);

/** The first key of each of @objects, without counting them. The caller frees the array. */
struct census_key *census_name_objects(struct census *census, const struct inspection *inspection,
                                       const struct u32_vector *objects);

/** The keys that census_add_sites can answer. */
#define CENSUS_SITE_FIELDS (STACK_FIELDS | FIELD_BIT(FIELD_SRC))

/** Counts what each site that @matcher accepts had live at the end, at the peak, or allocated in
 *  all. @matcher may be NULL. */
void census_add_sites(struct census *census, struct recording *recording, enum measure measure,
                      const struct matcher *matcher);

/** By site: the index of its row, which is added empty if it is new. The caller frees the array. */
uint32_t *census_rows_of_sites(struct census *census, struct recording *recording);

/** Puts the largest rows first. Nothing can be added afterwards. */
void census_rank(struct census *census);
void census_deinit(struct census *census);
