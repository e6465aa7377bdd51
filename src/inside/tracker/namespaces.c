#include "tracker/namespaces.h"

#include "tracker/ending.h"
#include "tracker/exports.h"
#include "tracker/tracker.h"

/* From version 2 on, the loader's record for debuggers leads to those of the other namespaces. */
static const struct r_debug_extended *second_namespace(void)
{
    const struct r_debug_extended *volatile first = (const void *)&_r_debug;
    return first->base.r_version >= 2 ? first->r_next : NULL;
}

static void each_unwatched_libc(void (*visit)(const struct link_map *libc))
{
    for (const struct r_debug_extended *space = second_namespace(); space; space = space->r_next) {
        for (const struct link_map *module = space->base.r_map; module; module = module->l_next) {
            if (exports_find_in(module, "gnu_get_libc_version").address &&
                !range_contains(process.ledger.header->layout.tracker,
                                (uintptr_t)exports_find_in(module, "malloc").address))
                visit(module);
        }
    }
}

static void note_missed(const struct link_map *libc)
{
    (void)libc;
    process_note_unchecked("the heap of a second C library",
                           "dlmopen or LD_AUDIT set it up before the tracker could step in. "
                           "'dowse check' sees it");
}

/* Once it is bound, it may have blocks of its own, which our free could not take back. */
static void take_over(const struct link_map *libc)
{
    const uint64_t *standard_output = exports_find_in(libc, "stdout").address;
    bool is_bound = *standard_output >= libc->l_addr;
    if (is_bound) {
        note_missed(libc);
        return;
    }
    exports_redirect_allocator(libc);
    ending_catch_exit(libc);
}

void namespaces_take_over(void)
{
    if (!tracker.malloc_is_preempted)
        each_unwatched_libc(take_over);
}

void namespaces_check(void)
{
    each_unwatched_libc(note_missed);
}
