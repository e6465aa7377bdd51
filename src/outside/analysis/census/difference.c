#include "analysis/census/difference.h"

#include <string.h>

struct census_comparison {
    struct strings texts; /* of both censuses */
    struct map ambiguous; /* a name and the number of its key */
    struct map keys, rows;
};

static uint32_t common(struct census_comparison *comparison, const struct census *census,
                       uint32_t string)
{
    return strings_intern(&comparison->texts, strings_get(&census->strings, string));
}

static void find_ambiguous(struct census_comparison *comparison, const struct census *census)
{
    SCOPED(map_deinit) struct map details = {0};
    VECTOR_EACH (row, &census->rows) {
        for (uint32_t i = 0; i < census->key_count; i++) {
            struct census_key key = row->keys[i];
            if (map_intern(&details, key.name, i, key.detail) != key.detail)
                map_intern(&comparison->ambiguous, common(comparison, census, key.name), i, 0);
        }
    }
}

static struct change *change_of(struct census_comparison *comparison, const struct census *census,
                                const struct census_row *row, struct change_vector *changes)
{
    uint32_t numbers[MOST_CENSUS_KEYS] = {0};
    for (uint32_t i = 0; i < census->key_count; i++) {
        uint32_t name = common(comparison, census, row->keys[i].name);
        bool is_ambiguous = map_find(&comparison->ambiguous, name, i) != NO_INDEX;
        uint32_t detail = is_ambiguous ? common(comparison, census, row->keys[i].detail) : 0;
        numbers[i] = map_intern(&comparison->keys, name, detail, comparison->keys.count);
    }
    struct change *change = change_vector_intern(changes, &comparison->rows, numbers[0], numbers[1],
                                                 (struct change){0});
    change->census = census;
    memcpy(change->keys, row->keys, sizeof change->keys);
    return change;
}

static int compare_changes(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    if (change_bytes(a) != change_bytes(b))
        return change_bytes(a) > change_bytes(b) ? -1 : 1;
    return strverscmp(strings_get(&a->census->strings, a->keys[0].name),
                      strings_get(&b->census->strings, b->keys[0].name));
}

void census_compare(const struct census *old, const struct census *new, struct change_vector *out)
{
    struct census_comparison comparison = {0};
    find_ambiguous(&comparison, old);
    find_ambiguous(&comparison, new);
    VECTOR_EACH (row, &old->rows)
        amount_add(&change_of(&comparison, old, row, out)->old, row->amount);
    VECTOR_EACH (row, &new->rows) {
        struct change *change = change_of(&comparison, new, row, out);
        amount_add(&change->new, row->amount);
        change->retained_bytes += row->retained_bytes;
    }
    VECTOR_KEEP(change, out, change_bytes(change) || change_blocks(change));
    VECTOR_SORT(out, compare_changes);
    strings_deinit(&comparison.texts);
    map_deinit(&comparison.ambiguous);
    map_deinit(&comparison.keys);
    map_deinit(&comparison.rows);
}
