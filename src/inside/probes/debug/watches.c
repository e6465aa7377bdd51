#include "probes/debug/watches.h"

#include <string.h>

#include "engine/cache/cache.h"
#include "engine/code/ops.h"
#include "engine/engine.h"
#include "engine/x86/access.h"

enum {
    INLINE_TESTS_MAX = 6 /* with more watches than this, every access is tested in C */
};

struct watch_list {
    unsigned count;
    struct watched_bytes {
        struct range bytes;
        unsigned access;
    } items[DEBUG_WATCHES_MAX];
};

static struct watch_list wanted, translated;

static const struct watched_bytes *find(const struct watch_list *list, struct range bytes,
                                        unsigned access)
{
    for (const struct watched_bytes *item = list->items; item < list->items + list->count; item++)
        if (item->bytes.start == bytes.start && item->bytes.end == bytes.end &&
            item->access == access)
            return item;
    return NULL;
}

bool watches_add(struct range bytes, unsigned access)
{
    if (wanted.count == DEBUG_WATCHES_MAX || !bytes.start || bytes.start >= bytes.end ||
        range_size(bytes) > DEBUG_WATCH_BYTES_MAX)
        return false;
    wanted.items[wanted.count++] = (struct watched_bytes){bytes, access};
    return true;
}

bool watches_remove(struct range bytes, unsigned access)
{
    const struct watched_bytes *item = find(&wanted, bytes, access);
    if (item)
        wanted.items[item - wanted.items] = wanted.items[--wanted.count];
    return item;
}

static bool includes(const struct watch_list *list, const struct watch_list *other)
{
    for (unsigned i = 0; i < other->count; i++)
        if (!find(list, other->items[i].bytes, other->items[i].access))
            return false;
    return true;
}

void watches_commit(void)
{
    if (includes(&translated, &wanted) && includes(&wanted, &translated))
        return;
    engine_lock();
    memcpy(&translated, &wanted, sizeof wanted);
    cache_invalidate_all();
    engine_unlock();
}

void watches_clear(void)
{
    wanted.count = 0;
    watches_commit();
}

bool watches_note(struct debug_thread *own, struct range bytes, unsigned access)
{
    for (unsigned i = 0; i < translated.count; i++) {
        struct range common = range_common(bytes, translated.items[i].bytes);
        if (common.start >= common.end || !(translated.items[i].access & access))
            continue;
        if (!own->hit.address)
            own->hit = (struct watch_hit){common.start, translated.items[i].access, false};
        return true;
    }
    return false;
}

bool watches_want(const struct watch_hit *hit)
{
    for (unsigned i = 0; i < translated.count; i++)
        if (range_contains(translated.items[i].bytes, hit->address) &&
            translated.items[i].access == hit->access)
            return true;
    return false;
}

static unsigned kind_of(const struct access *access)
{
    return (access->reads ? DEBUG_READS : 0) | (access->writes ? DEBUG_WRITES : 0);
}

/* A debugger hears of an access after it was made, so the instruction has to run alone. */
static void test_range(struct engine_thread *thread, const struct access *access,
                       struct range bytes)
{
    if (watches_note(thread->debug, bytes, kind_of(access)) && !thread->debug->runs_alone)
        steering_abandon();
}

static void on_access(struct engine_thread *thread, const void *access)
{
    if (!thread->is_guest)
        access_each_range(thread, access, test_range);
}

static void add_tests(struct ops *ops, const struct access *access)
{
    struct op_value distance = ops_register(ops), start = ops_register(ops);
    struct op_label near = ops_label(ops), done = ops_label(ops);
    for (unsigned i = 0; i < translated.count; i++) {
        const struct watched_bytes *item = &translated.items[i];
        if (!(item->access & kind_of(access)))
            continue;
        ops_put(ops, OPS_ADDRESS, distance, op_place(access->place));
        ops_put(ops, OPS_MOVE, start, op_constant((int64_t)(item->bytes.start - access->bytes)));
        ops_put(ops, OPS_SUBTRACT, distance, start);
        ops_branch(ops, distance, IS_BELOW,
                   op_constant((int64_t)(range_size(item->bytes) + access->bytes)), near);
    }
    ops_land(ops, done);
    ops_begin_cold(ops);
    ops_land(ops, near);
    ops_call(ops, on_access, access, sizeof *access);
    ops_jump(ops, done);
    ops_end_cold(ops);
}

void watches_before_instruction(struct ops *ops, const struct instruction *instruction)
{
    unsigned watched = 0;
    for (unsigned i = 0; i < translated.count; i++)
        watched |= translated.items[i].access;
    for (unsigned i = 0; i < instruction->access_count; i++) {
        const struct access *access = &instruction->accesses[i];
        if (!(watched & kind_of(access)))
            continue;
        if (access->shape == ACCESS_PLAIN && !access->place.segment &&
            translated.count <= INLINE_TESTS_MAX)
            add_tests(ops, access);
        else
            ops_call(ops, on_access, access, sizeof *access);
        ops_finish(ops);
    }
}
