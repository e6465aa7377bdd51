#include "process/mappings.h"

#include <string.h>

#include "base/search.h"
#include "base/syscall.h"
#include "ledger/writer/count.h"
#include "ledger/writer/private_memory.h"
#include "process/pools.h"

struct direct_mapping_table process_mappings;

/* The kernel takes one lock for these calls too. */
static atomic_flag is_locked;

/* The index of the highest mapping that starts below @address. */
static size_t first_below(uint64_t address)
{
    return LOWER_BOUND(i, process_mappings.count, process_mappings.items[i].range.start >= address);
}

static bool grow(struct direct_mapping_table *table)
{
    size_t bytes = table->capacity * sizeof *table->items;
    size_t capacity = max_u64(table->capacity * 2, PAGE_BYTES);
    struct direct_mapping *items = private_allocate(capacity * sizeof *items), *old = table->items;
    if (!items)
        return false;
    table->items = old ? memcpy(items, old, bytes) : items;
    table->capacity = capacity;
    private_discard(old, bytes);
    return true;
}

static void insert(struct direct_mapping mapping)
{
    struct direct_mapping_table *table = &process_mappings;
    if (table->count == table->capacity && !grow(table))
        return;
    struct direct_mapping *place = &table->items[first_below(mapping.range.start)];
    memmove(place + 1, place, (table->items + table->count - place) * sizeof *place);
    *place = mapping;
    table->count++;
}

static void count(uint32_t thread, enum ledger_change_kind kind, struct direct_mapping mapping)
{
    if (thread && mapping.site)
        ledger_count_apart(&process.ledger, thread, mapping.site, kind, range_size(mapping.range),
                           mapping.is_counted);
}

static void cut_out(uint32_t thread, struct range range)
{
    struct direct_mapping_table *table = &process_mappings;
    for (size_t at; (at = first_below(range.end)) < table->count &&
                    table->items[at].range.end > range.start;) {
        struct direct_mapping old = table->items[at];
        memmove(&table->items[at], &table->items[at + 1], (--table->count - at) * sizeof old);
        struct range sides[] = {{old.range.start, range.start}, {range.end, old.range.end}};
        for (size_t i = 0; i < ARRAY_COUNT(sides); i++) {
            if (sides[i].start < sides[i].end) {
                insert((struct direct_mapping){sides[i], old.site, old.is_counted});
                old.is_counted = false;
            }
        }
        old.range = range_common(old.range, range);
        count(thread, LEDGER_FREED, old);
    }
}

static void replace(uint32_t thread, struct direct_mapping fresh)
{
    if (fresh.range.start >= fresh.range.end)
        return;
    while (atomic_flag_test_and_set(&is_locked))
        RAW_SYSCALL(sched_yield, 0);
    cut_out(thread, fresh.range);
    if (fresh.is_counted) {
        insert(fresh);
        count(thread, LEDGER_ALLOCATED, fresh);
    }
    atomic_flag_clear(&is_locked);
}

void process_mappings_add(const struct process_thread *thread, struct range range, uint32_t site)
{
    replace(thread ? thread->index : 0, (struct direct_mapping){range, site, .is_counted = true});
}

void process_mappings_remove(const struct process_thread *thread, struct range range)
{
    if (thread)
        process_pools_forget(thread, range);
    replace(thread ? thread->index : 0, (struct direct_mapping){.range = range});
}

void process_mappings_after_fork(void)
{
    atomic_flag_clear(&is_locked);
    for (size_t i = 0; i < process_mappings.count; i++) {
        const struct direct_mapping *mapping = &process_mappings.items[i];
        if (mapping->site)
            count(process.ledger.sites[mapping->site].thread, LEDGER_ALLOCATED, *mapping);
    }
}
