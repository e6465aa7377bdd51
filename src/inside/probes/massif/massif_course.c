#include "probes/massif/massif_course.h"

#include <string.h>

#include "base/message.h"
#include "engine/engine.h"
#include "ledger/writer/private_memory.h"

enum {
    SITES_MAX = 1 << LEDGER_SITE_BITS,
    /* With time in milliseconds, a thread whose stack is followed looks at the time this often. */
    INSTRUCTIONS_PER_LOOK = 1 << 16,
};

/** Room for the bytes of each account at one moment. */
struct account_copy {
    uint64_t *bytes;
    size_t capacity;
};

struct kept_moment {
    struct massif_moment totals;
    struct account_copy copy; /* it outlasts the moment, and serves a later one */
};

static struct {
    _Atomic uint32_t lock;
    uint64_t time, start_us;
    uint64_t heap_bytes, extra_bytes, stack_bytes;
    uint64_t counted_bytes; /* of the heap and the extra, when the time last moved for them */

    uint32_t *accounts_by_site; /* plus two, so that 0 is for a new site and 1 for an ignored one */
    uint64_t *sites, *bytes;    /* by account */
    uint32_t account_count;
    struct map roles_by_frame;

    struct kept_moment moments[MASSIF_MOMENTS_MAX];
    uint32_t moment_count, since_detailed;
    uint64_t least_step, next_time;
    uint64_t bytes_to_beat; /* for a new peak */
} course;

void massif_course_start(void)
{
    course.accounts_by_site = engine_allocate(SITES_MAX * sizeof *course.accounts_by_site);
    course.sites = engine_allocate(SITES_MAX * sizeof *course.sites);
    course.bytes = engine_allocate(SITES_MAX * sizeof *course.bytes);
    course.start_us = process.ledger.control->clock_us;
}

void massif_course_lock(void)
{
    engine_take_word(&course.lock);
}

void massif_course_unlock(void)
{
    engine_release_word(&course.lock);
}

static uint64_t total_bytes(void)
{
    return course.heap_bytes + course.extra_bytes + course.stack_bytes;
}

void massif_course_catch_up(struct massif_thread *own, uint64_t clock, uint64_t sp)
{
    if (massif_options.unit != MASSIF_MILLISECONDS)
        course.time += clock - own->told_clock;
    else if (process.has_ledger)
        course.time =
            max_u64(course.time, (process.ledger.control->clock_us - course.start_us) / 1000);
    own->told_clock = clock;
    if (massif_options.counts_stacks) {
        uint64_t bytes = own->stack_base - min_u64(sp, own->stack_base);
        course.stack_bytes += bytes - own->told_stack_bytes;
        own->told_stack_bytes = bytes;
    }
}

void massif_course_enter(struct engine_thread *thread)
{
    massif_course_lock();
    massif_course_catch_up(massif_thread(thread), massif_thread(thread)->clock,
                           thread->registers[RSP]);
}

void massif_course_leave(struct engine_thread *thread)
{
    struct massif_thread *own = massif_thread(thread);
    uint64_t wait = course.next_time - min_u64(course.time, course.next_time);
    if (wait && massif_options.unit == MASSIF_MILLISECONDS)
        wait = INSTRUCTIONS_PER_LOOK;
    own->due_clock = own->clock + wait;
    uint64_t others_bytes = total_bytes() - own->told_stack_bytes;
    own->peak_sp = own->stack_base + others_bytes -
                   min_u64(course.bytes_to_beat, own->stack_base + others_bytes);
    massif_course_unlock();
}

static enum massif_role role_of(uint64_t frame)
{
    uint32_t role = map_find(&course.roles_by_frame, frame, 0);
    if (role != NO_INDEX)
        return role;
    process.ledger.header->massif.role = MASSIF_COUNTED;
    letters_ask(&process.ledger, LETTER_FRAME, 0, MESSAGE("%lu", frame)->text);
    role = min_u64(process.ledger.header->massif.role, MASSIF_COUNTED);
    engine_map_set(&course.roles_by_frame, frame, 0, role);
    return role;
}

/* The first frame that has a name and is no allocator's decides. A caller is an earlier node. */
static bool is_ignored(uint32_t site)
{
    const struct ledger_writer *ledger = &process.ledger;
    for (uint32_t node = ledger->sites[site].node, last = ledger->claimed[LEDGER_NODES];
         node < last; last = node, node = ledger->nodes[node].caller) {
        enum massif_role role = role_of(ledger->nodes[node].frame);
        if (role >= MASSIF_IGNORED)
            return role == MASSIF_IGNORED;
    }
    return false;
}

uint32_t massif_course_account(uint32_t site)
{
    if (!site || !massif_options.counts_heap)
        return MASSIF_NO_ACCOUNT;
    uint32_t *known = &course.accounts_by_site[site];
    if (unlikely(!*known) && massif_options.ignores_some && is_ignored(site)) {
        *known = 1;
    } else if (unlikely(!*known)) {
        course.sites[course.account_count] = site;
        *known = 2 + course.account_count++;
    }
    return *known == 1 ? MASSIF_NO_ACCOUNT : *known - 2;
}

void massif_course_change(uint32_t account, int64_t bytes, int64_t extra_bytes)
{
    course.bytes[account] += bytes;
    course.heap_bytes += bytes;
    course.extra_bytes += extra_bytes;
}

static void copy_accounts(struct kept_moment *moment)
{
    struct account_copy *copy = &moment->copy;
    if (copy->capacity < course.account_count) {
        if (copy->bytes)
            private_discard(copy->bytes, copy->capacity * sizeof *copy->bytes);
        copy->capacity =
            align_up(2 * (size_t)course.account_count, PAGE_BYTES / sizeof *copy->bytes);
        copy->bytes = engine_allocate(copy->capacity * sizeof *copy->bytes);
    }
    moment->totals.site_count = course.account_count;
    if (course.account_count)
        memcpy(copy->bytes, course.bytes, course.account_count * sizeof *copy->bytes);
}

static bool must_stay(uint32_t index)
{
    return index == 0 || index + 1 == course.moment_count ||
           course.moments[index].totals.detail == MASSIF_PEAK;
}

static uint64_t time_between(uint32_t earlier, uint32_t later)
{
    return course.moments[later].totals.time - course.moments[earlier].totals.time;
}

/* The moment that goes is the one whose neighbours are closest in time. */
static void drop_one(void)
{
    uint32_t worst = 0;
    for (uint32_t i = 1; i < course.moment_count; i++)
        if (!must_stay(i) &&
            (!worst || time_between(i - 1, i + 1) < time_between(worst - 1, worst + 1)))
            worst = i;
    struct account_copy spare = course.moments[worst].copy;
    course.moment_count--;
    memmove(&course.moments[worst], &course.moments[worst + 1],
            (course.moment_count - worst) * sizeof *course.moments);
    course.moments[course.moment_count].copy = spare;
}

/* Later moments are no closer than the closest of those that are left. Two that must both stay may
 * be side by side for ever, and so do not count. */
static void thin_out(void)
{
    for (uint32_t left = massif_options.most_moments / 2; left; left--)
        drop_one();
    course.least_step = UINT64_MAX;
    for (uint32_t i = 1; i < course.moment_count; i++)
        if (!must_stay(i - 1) || !must_stay(i))
            course.least_step = min_u64(course.least_step, time_between(i - 1, i));
}

static void keep(enum massif_detail detail)
{
    struct kept_moment *moment = &course.moments[course.moment_count++];
    moment->totals = (struct massif_moment){
        course.time, course.heap_bytes, course.extra_bytes, course.stack_bytes, detail, 0};
    course.since_detailed = detail == MASSIF_TOTALS_ONLY ? course.since_detailed + 1 : 0;
    if (detail != MASSIF_TOTALS_ONLY)
        copy_accounts(moment);
    if (course.moment_count == massif_options.most_moments)
        thin_out();
    course.next_time = course.time + course.least_step;
}

void massif_course_note_peak(void)
{
    uint64_t bytes = total_bytes();
    if (likely(bytes <= course.bytes_to_beat))
        return;
    course.bytes_to_beat =
        bytes + (uint64_t)((double)bytes * massif_options.peak_margin_percent / 100);
    for (uint32_t i = 0; i < course.moment_count; i++)
        if (course.moments[i].totals.detail == MASSIF_PEAK)
            course.moments[i].totals.detail = MASSIF_DETAILED;
    keep(MASSIF_PEAK);
}

void massif_course_note(void)
{
    uint64_t bytes = course.heap_bytes + course.extra_bytes;
    if (massif_options.unit == MASSIF_BYTES)
        course.time += max_u64(bytes, course.counted_bytes) - min_u64(bytes, course.counted_bytes);
    course.counted_bytes = bytes;
    if (course.time >= course.next_time)
        keep(course.since_detailed + 1 == massif_options.detailed_every ? MASSIF_DETAILED
                                                                        : MASSIF_TOTALS_ONLY);
}

static char *append(char *to, const void *from, size_t bytes)
{
    if (bytes)
        memcpy(to, from, bytes);
    return to + bytes;
}

void massif_course_publish(void)
{
    if (!process.has_ledger || process.ledger.claimed[LEDGER_TALLIES] > 1)
        return;
    const struct kept_moment *end = course.moments + course.moment_count;
    const uint64_t counts[] = {course.account_count, course.moment_count};
    uint64_t bytes = sizeof counts + course.account_count * sizeof *course.sites;
    for (const struct kept_moment *moment = course.moments; moment < end; moment++)
        bytes += sizeof moment->totals + moment->totals.site_count * sizeof *course.bytes;
    uint64_t units = align_up(bytes, USAGE_UNIT_BYTES) / USAGE_UNIT_BYTES;
    if (!ledger_writer_claim(&process.ledger, LEDGER_TALLIES, min_u64(units, INT32_MAX)))
        return;
    char *next =
        append(ledger_writer_item(&process.ledger, LEDGER_TALLIES, 1), counts, sizeof counts);
    next = append(next, course.sites, course.account_count * sizeof *course.sites);
    for (const struct kept_moment *moment = course.moments; moment < end; moment++) {
        next = append(next, &moment->totals, sizeof moment->totals);
        next = append(next, moment->copy.bytes, moment->totals.site_count * sizeof *course.bytes);
    }
}
