/* A snapshot opened for questions. What takes long to read or to work out is done when it is first
 * needed, and kept. */
#pragma once

#include "analysis/filter/matcher.h"
#include "analysis/graph/classes.h"
#include "analysis/graph/owners.h"
#include "analysis/values/values.h"

/** The fields that only a Haskell closure has. */
#define CLOSURE_FIELDS                                                                 \
    (FIELD_BIT(FIELD_CONSTRUCTOR) | FIELD_BIT(FIELD_CLOSURE) | FIELD_BIT(FIELD_INFO) | \
     FIELD_BIT(FIELD_CC) | FIELD_BIT(FIELD_BIOGRAPHY))

struct inspection {
    struct recording *recording; /* gains the strings that name what is found */
    struct snapshot *snapshot;
    size_t index;
    void (*announce)(const char *work); /* called before each long step; may be NULL */
    struct classes classes;

    /* Empty until prepared. */
    struct values values;         /* with SNAPSHOT_DATA, or for FIELD_TEXT */
    uint8_t *leak_kinds;          /* by object, for FIELD_LEAK */
    struct dominators dominators; /* for the next two */
    struct amount *retained;      /* by position among the dominators, for FIELD_RETAINED */
    uint32_t *holders;            /* likewise, for FIELD_HOLDER */
    struct owners *owners;        /* for FIELD_OWNER; see inspection_owners */
    uint64_t *behind_ignored;     /* see owners_find */
};

/** Reads the objects of snapshot @index. Call inspection_deinit even after an error. */
struct error *inspection_init(struct inspection *inspection, struct recording *recording,
                              size_t index, void (*announce)(const char *work));
void inspection_deinit(struct inspection *inspection);

static inline void inspection_announce(const struct inspection *inspection, const char *work)
{
    if (inspection->announce)
        inspection->announce(work);
}

/** Makes ready the snapshot's @parts, and the values of the @fields, which are FIELD_BITs. */
struct error *inspection_prepare(struct inspection *inspection, unsigned parts, uint32_t fields);
struct error *inspection_prepare_dominators(struct inspection *inspection);

/** Finds the dominators and the owners side by side. */
struct error *inspection_prepare_both_trees(struct inspection *inspection);

/** Finds them at the first call. The snapshot has its labels. Not thread-safe. */
const struct owners *inspection_owners(const struct inspection *inspection);

/** The same, with what they share. */
const struct owners *inspection_sharing_owners(const struct inspection *inspection);

/** If the snapshot cannot answer one of the prepared @fields, an error that says what it would
 *  take. It follows "cannot filter by" or the like. */
struct error *inspection_check(const struct inspection *inspection, uint32_t fields);

/** The value of a prepared field, as `struct subject` holds it. FIELD_SITE, FIELD_MODULE and
 *  FIELD_THREAD give the site. Threads may call this at the same time. */
uint64_t inspection_value(const struct inspection *inspection, uint32_t object, enum field field);

/** The key that says most about the objects. */
enum field inspection_default_key(const struct inspection *inspection);

/** Sums the malloc blocks in the bit set @counted, or all for NULL, by site and verdict. The site
 * of an untracked block is NO_INDEX. FIELD_LEAK was prepared. */
void inspection_list_leaks(const struct inspection *inspection, const uint64_t *counted,
                           struct leak_vector *out);

/** Puts that list for the whole snapshot in place of the recording's own leak check. */
struct error *inspection_adopt_leaks(struct inspection *inspection);

/** Puts the snapshot's split of the resident memory, if it has one, in place of the recording's. */
void inspection_adopt_resident(struct inspection *inspection);

struct selection {
    uint64_t *objects; /* a bit set */
    struct amount amount;
};

/** The objects that @filter accepts. Its fields were prepared and checked. */
struct selection inspection_select(const struct inspection *inspection,
                                   const struct filter *filter);

struct selection selection_of_object(const struct snapshot *snapshot, uint32_t object);

static inline void selection_deinit(struct selection *selection)
{
    free(TAKE(selection->objects));
}
