/* Turns a ledger's slots and tallies into the `usage` of a recording and of its sites. */
#include "capture/import/sections.h"

/* The tallies of one stack's blocks, whichever threads allocated and used them. */
struct stack_steps {
    uint32_t stack;
    uint64_t size_bytes; /* of each block, or 0 if they differ */
    bool is_requested;   /* so only some blocks are counted, for a part of their lives */
    uint64_t bytes[2];
    uint32_t (*steps)[2];
};

DEFINE_VECTOR(stack_steps_vector, struct stack_steps)

struct reader {
    struct import *import;
    const uint32_t *sites;
    struct usage_course course;
    struct stack_steps_vector stacks;
    struct map by_stack;
    struct arena arena;
};

static struct site *site_for(const struct reader *reader, uint32_t site)
{
    return site < reader->import->ledger->counts[LEDGER_SITES] && reader->sites[site] != NO_INDEX
               ? &reader->import->recording->sites.items[reader->sites[site]]
               : NULL;
}

static void add_tally(struct reader *reader, struct site *site, const struct usage_tally *tally)
{
    struct import *import = reader->import;
    struct usage usage = {.read_bytes = tally->bytes[0] + tally->moved_bytes,
                          .written_bytes = tally->bytes[1] + tally->moved_bytes,
                          .moved_bytes = tally->moved_bytes,
                          .small_growths = tally->small_growths,
                          .lifetime = tally->lifetime,
                          .unused_tail = (double)tally->unused_tail,
                          .worst_drag = (double)tally->worst_drag};
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        usage.phases[phase] = (double)tally->phases[phase];
    /* Names take time, and a site that hardly drags needs none. */
    if (usage.worst_drag > site->usage.worst_drag &&
        usage.phases[PHASE_DRAG] * 10 >= usage_whole(&usage)) {
        usage.last_use_plus_one = namer_lone_frame(import->namer, tally->last_frame) + 1;
        if (ledger_site_is_sound(import->ledger, tally->freed_site))
            usage.freed_plus_one = import_site(import, tally->freed_site).stack + 1;
    }
    usage_add(&site->usage, &usage);
}

static void list_stacks(struct reader *reader)
{
    const struct ledger_copy *ledger = reader->import->ledger;
    for (uint32_t i = 0; i < ledger->counts[LEDGER_SITES]; i++) {
        const struct site *site = site_for(reader, i);
        uint64_t bytes = ledger->sites[i].usage.first_bytes_plus_one - 1;
        if (!site)
            continue;
        if (bytes > usage_most_counted_bytes(&ledger->sites[i].usage) ||
            ledger->sites[i].usage.has_mixed_sizes)
            bytes = 0;
        struct stack_steps *sum =
            stack_steps_vector_intern(&reader->stacks, &reader->by_stack, site->stack, 0,
                                      (struct stack_steps){site->stack, .size_bytes = bytes});
        if (sum->size_bytes != bytes)
            sum->size_bytes = 0;
        sum->is_requested = bytes > USAGE_COUNTED_BYTES_MAX;
    }
}

static void add_steps(struct reader *reader, const struct site *site,
                      const struct usage_tally *tally)
{
    struct stack_steps *sum = &reader->stacks.items[map_find(&reader->by_stack, site->stack, 0)];
    size_t bytes = (sum->size_bytes + 1) * sizeof *sum->steps;
    if (!sum->size_bytes || sizeof *tally + bytes > (size_t)tally->units * USAGE_UNIT_BYTES)
        return;
    if (!sum->steps)
        sum->steps = arena_allocate(&reader->arena, bytes);
    for (unsigned side = 0; side < 2; side++) {
        sum->bytes[side] += tally->bytes[side];
        for (size_t offset = 0; offset <= sum->size_bytes; offset++)
            sum->steps[offset][side] += tally->steps[offset][side];
    }
}

static void add_course(struct usage_course *sum, struct usage_course *course)
{
    while (sum->shift < min_u64(course->shift, 63))
        usage_course_halve(sum);
    while (course->shift < sum->shift)
        usage_course_halve(course);
    for (size_t i = 0; i <= USAGE_MOMENTS; i++)
        for (size_t phase = 0; phase < PHASE_COUNT; phase++)
            sum->changes[i][phase] += course->changes[i][phase];
}

static void read_tallies(struct reader *reader, const struct ledger *ledger)
{
    uint32_t count;
    AUTO(free) char *units = ledger_read_array(ledger, LEDGER_TALLIES, &count);
    for (size_t at = 0, step; at < count; at += step) {
        struct usage_tally *tally = (struct usage_tally *)(units + at * USAGE_UNIT_BYTES);
        size_t bytes = (size_t)tally->units * USAGE_UNIT_BYTES;
        step = max_u64(tally->units, 1);
        if (step > count - at || bytes < sizeof *tally)
            continue;
        struct site *site = site_for(reader, tally->site);
        if (site) {
            add_tally(reader, site, tally);
            add_steps(reader, site, tally);
        } else if (!tally->site && bytes >= sizeof(struct usage_course)) {
            add_course(&reader->course, (struct usage_course *)tally);
        }
    }
}

/* Returns the time at which the last lives end. A killed thread has not told of its last ones. */
static uint64_t end_lives(struct reader *reader, const struct ledger *ledger)
{
    const struct ledger_copy *copy = reader->import->ledger;
    uint32_t count;
    AUTO(free) struct usage_slot *slots = ledger_read_array(ledger, LEDGER_SLOTS, &count);
    uint64_t now = copy->header.usage.instructions;
    for (const struct usage_slot *slot = slots; slot < slots + count; slot++)
        now = max_u64(now, max_u64(slot->born_time, slot->last_time));
    AUTO(free)
    struct usage_tally *tallies = memory_sparse_array(copy->counts[LEDGER_SITES], sizeof *tallies);
    for (const struct usage_slot *slot = slots; slot < slots + count; slot++) {
        if (site_for(reader, slot->site)) {
            tallies[slot->site].site = slot->site;
            usage_add_life(&tallies[slot->site], &reader->course, slot, now);
        }
    }
    for (uint32_t site = 1; site < copy->counts[LEDGER_SITES]; site++) {
        const struct usage_site *usage = &copy->sites[site].usage;
        if (!site_for(reader, site) || !(tallies[site].site || usage->dormant_blocks))
            continue;
        tallies[site].lifetime += usage->dormant_blocks * now;
        usage_course_reach(&reader->course, now);
        usage_add_phase(&tallies[site], &reader->course, PHASE_VOID, (struct range){0, now},
                        usage->dormant_bytes);
        add_tally(reader, site_for(reader, site), &tallies[site]);
    }
    return now;
}

static void write_course(const struct usage_course *course, struct heap_usage *usage)
{
    struct usage_moment moment = {0};
    for (uint64_t i = 0; i <= USAGE_MOMENTS && i << course->shift < usage->instructions; i++) {
        moment.time = i << course->shift;
        for (size_t phase = 0; phase < PHASE_COUNT; phase++)
            moment.bytes[phase] += course->changes[i][phase];
        usage_moment_vector_push(&usage->course, moment);
    }
}

/* A count that has passed 32 bits no longer adds up to the bytes, and then all are left out. */
static void write_offsets(const struct stack_steps *sum, struct offset_use_vector *out)
{
    size_t first = out->count;
    uint32_t counts[2] = {0};
    uint64_t bytes[2] = {0};
    for (uint32_t offset = 0; sum->steps && offset < sum->size_bytes; offset++) {
        for (unsigned side = 0; side < 2; side++)
            bytes[side] += counts[side] += sum->steps[offset][side];
        if (!offset || sum->steps[offset][0] || sum->steps[offset][1])
            offset_use_vector_push(out, (struct offset_use){sum->stack, offset, .reads = counts[0],
                                                            .writes = counts[1]});
        out->items[out->count - 1].bytes++;
    }
    bool adds_up = bytes[0] == sum->bytes[0] && bytes[1] == sum->bytes[1];
    if (!(adds_up || sum->is_requested) || !(bytes[0] | bytes[1]))
        out->count = first;
}

DEFINE_ORDER(compare_stacks, struct stack_steps, stack)

void usage_import(struct import *import, const struct ledger *ledger, const uint32_t *sites)
{
    struct heap_usage *usage = &import->recording->usage;
    struct reader reader = {import, sites, .course = {.shift = 0}};
    list_stacks(&reader);
    read_tallies(&reader, ledger);
    usage->is_counted = true;
    usage->instructions = end_lives(&reader, ledger);
    usage->peak_time = min_u64(import->ledger->header.usage.peak_instructions, usage->instructions);
    write_course(&reader.course, usage);
    VECTOR_SORT(&reader.stacks, compare_stacks);
    VECTOR_EACH (sum, &reader.stacks)
        write_offsets(sum, &usage->offsets);
    stack_steps_vector_deinit(&reader.stacks);
    map_deinit(&reader.by_stack);
    arena_deinit(&reader.arena);
}
