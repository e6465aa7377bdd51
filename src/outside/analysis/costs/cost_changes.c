#include "analysis/costs/cost_changes.h"

#include <inttypes.h>
#include <string.h>

#include "base/buffer.h"

/* The program itself may have been renamed, and a library may have a new version. */
static uint32_t key_of(const struct recording *recording, const struct cost_row *row,
                       struct strings *keys)
{
    const struct function *function = place_function(recording, row->place);
    const char *name = recording_text(recording, function->name);
    const char *file = recording_text(recording, function->file);
    const char *module = module_path(recording, function->module);
    SCOPED(buffer_deinit) struct buffer key = {0};
    if (module &&
        recording->modules.items[function->module].path != recording->process.executable) {
        const char *base = path_base(module), *version = strstr(base, ".so.");
        buffer_append(&key, base, version ? (size_t)(version - base) : strlen(base));
    }
    if (name)
        buffer_format(&key, "\n%s\n%s", name, file ? path_base(file) : "");
    else
        buffer_format(&key, "\n%" PRIx64, function->start);
    return strings_intern(keys, buffer_text(&key));
}

/* How many times @key has come before. */
static uint32_t take_rank(struct u32_vector *seen, uint32_t key)
{
    while (seen->count <= key)
        u32_vector_push(seen, 0);
    return seen->items[key]++;
}

static int compare_changes(const void *first, const void *second)
{
    const struct cost_change *a = first, *b = second;
    return compare_u64(llabs(cost_change_self(b)), llabs(cost_change_self(a)))
               ?: compare_u64((uintptr_t)a->new, (uintptr_t)b->new)
               ?: compare_u64((uintptr_t)a->old, (uintptr_t)b->old);
}

void cost_changes_find(const struct cost_side *old, const struct cost_side *new,
                       struct cost_change_vector *out)
{
    SCOPED(strings_deinit) struct strings keys = {0};
    SCOPED(map_deinit) struct map pairs = {0};
    const struct cost_side *sides[] = {old, new};
    for (size_t i = 0; i < ARRAY_COUNT(sides); i++) {
        SCOPED(u32_vector_deinit) struct u32_vector seen = {0};
        VECTOR_EACH (row, &sides[i]->rows) {
            uint32_t key = key_of(sides[i]->recording, row, &keys);
            struct cost_change *change = cost_change_vector_intern(
                out, &pairs, key, take_rank(&seen, key), (struct cost_change){0});
            *(i ? &change->new : &change->old) = row;
        }
    }
    VECTOR_KEEP(change, out,
                cost_change_self(change) || !change->old || !change->new ||
                    change->old->calls != change->new->calls);
    VECTOR_SORT(out, compare_changes);
}
