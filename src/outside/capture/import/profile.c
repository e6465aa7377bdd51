#include "capture/import/profile.h"

#include <string.h>

#include "capture/import/wrappers.h"
#include "heaps/earlier.h"
#include "ledger/layout/counters.h"

void profile_describe_process(struct recording *recording, const struct ledger_header *header)
{
    struct process_info *process = &recording->process;
    if (header->has_ended) {
        process->ending = header->ending.by_signal ? ENDING_SIGNAL : ENDING_EXIT;
        process->ending_code = header->ending.code & 0xff;
    }
    process->pid = header->pid;
    process->own_address = header->layout.tracker.start;
    process->parent_pid = header->parent_pid;
    process->executable = strings_intern(&recording->strings, header->executable);
    for (const char *argument = header->arguments;
         argument < header->arguments + header->arguments_bytes; argument += strlen(argument) + 1)
        u32_vector_push(&process->arguments, strings_intern(&recording->strings, argument));
}

/* A signal handler that allocates counts in a record of its own, with its thread's ID. */
static void number_threads(struct import *import)
{
    const struct ledger_copy *ledger = import->ledger;
    SCOPED(map_deinit) struct map numbers_by_tid = {0};
    map_intern(&numbers_by_tid, ledger->header.pid, 0, 1);
    for (uint32_t i = 1; i < ledger->counts[LEDGER_THREADS]; i++) {
        const struct ledger_thread *thread = &ledger->threads[i];
        import->thread_numbers[i] = map_intern(&numbers_by_tid, thread->reused ? 0 : thread->tid,
                                               thread->reused ? i : 0, numbers_by_tid.count + 1);
    }
}

static uint32_t thread_of(struct import *import, const struct ledger_site *site)
{
    struct recording *recording = import->recording;
    uint32_t number = import->thread_numbers[site->thread];
    const struct ledger_thread *thread = &import->ledger->threads[site->thread];
    uint32_t index = map_find(&import->threads_by_index, number, 0);
    if (index != NO_INDEX)
        return index;
    struct thread named = {
        number, thread->reused ? 0 : thread->tid,
        strings_intern(&recording->strings, *thread->name ? thread->name : NULL)};
    return map_intern(&import->threads_by_index, number, 0,
                      thread_vector_push(&recording->threads, named));
}

/* The symbol at @node, if that is an operator new of a C++ runtime or of the allocator. */
static const char *runtime_operator_new(struct import *import, uint32_t node)
{
    uint64_t frame = import->ledger->nodes[node].frame;
    if (!ledger_frame_module(frame))
        return NULL;
    const char *path = import->ledger->modules[ledger_frame_module(frame)].path;
    if (!starts_with_any(path_base(path), (const char *[]){"libstdc++", "libc++", NULL}) &&
        strcmp(path, import->ledger->header.layout.allocator_path) != 0)
        return NULL;
    const char *symbol = namer_symbol(import->namer, namer_location(import->namer, frame));
    return starts_with_any(symbol, (const char *[]){"_Znwm", "_Znam", NULL}) ? symbol : NULL;
}

/* To the user, the allocator of a C++ object is `new`, not the malloc that it calls. */
static void name_site(struct import *import, const struct ledger_site *raw, struct site *site)
{
    const struct ledger_node *nodes = import->ledger->nodes;
    uint32_t node = raw->node;
    site->allocator = raw->allocator;
    for (const char *symbol;
         raw->allocator < ALLOCATOR_MMAP && !ledger_is_end(nodes[node].caller) &&
         (symbol = runtime_operator_new(import, node));
         node = nodes[node].caller)
        if (raw->allocator != ALLOCATOR_NEW_ARRAY)
            site->allocator = symbol[3] == 'a' ? ALLOCATOR_NEW_ARRAY : ALLOCATOR_NEW;
    site->stack = namer_stack(import->namer, node);
    site->thread = thread_of(import, raw);
    wrapper_finder_study(import->wrappers, site);
}

static struct site count_site(const struct ledger_header *header, const struct ledger_site *raw)
{
    struct amount live = {ledger_site_live_bytes(raw), ledger_site_live_blocks(raw)};
    int64_t lifetime_us =
        (int64_t)(raw->lifetime_us + raw->remote_lifetime_us + live.blocks * header->clock_us);
    return (struct site){
        .total = {raw->total_bytes, raw->total_blocks},
        .peak = raw->seen_peak == header->peak_bytes
                    ? (struct amount){raw->peak_bytes, raw->peak_blocks}
                    : live,
        .end = live,
        .maximum = {raw->maximum_bytes, raw->maximum_blocks},
        .lifetime_us = lifetime_us > 0 ? lifetime_us : 0,
        .short_lived = raw->short_lived,
    };
}

struct import import_init(struct recording *recording, const struct ledger_copy *ledger,
                          const struct known_module_vector *modules)
{
    struct import import = {recording, ledger, namer_create(recording, ledger, modules),
                            .thread_numbers = NEW_ARRAY(uint32_t, ledger->counts[LEDGER_THREADS])};
    import.wrappers = wrapper_finder_create(recording, import.namer);
    number_threads(&import);
    return import;
}

void import_deinit(struct import *import)
{
    wrapper_finder_destroy(import->wrappers);
    namer_destroy(import->namer);
    map_deinit(&import->threads_by_index);
    free(import->thread_numbers);
}

struct site import_site(struct import *import, uint32_t site)
{
    struct site named = {0};
    name_site(import, &import->ledger->sites[site], &named);
    return named;
}

/* Nobody knows the thread of those blocks, so they get one that has the number 0. */
static uint32_t add_earlier_site(struct import *import)
{
    struct recording *recording = import->recording;
    uint32_t name = strings_intern(&recording->strings, EARLIER_BLOCKS_NAME);
    return site_vector_push(
        &recording->sites,
        (struct site){namer_label(import->namer, EARLIER_BLOCKS_NAME),
                      thread_vector_push(&recording->threads, (struct thread){.name = name}),
                      .allocator = ALLOCATOR_MALLOC});
}

uint32_t *profile_import(struct import *import)
{
    struct recording *recording = import->recording;
    const struct ledger_copy *ledger = import->ledger;
    const struct ledger_header *header = &ledger->header;
    uint32_t *indexes = NEW_ARRAY(uint32_t, ledger->counts[LEDGER_SITES]);
    site_vector_reserve(&recording->sites, ledger->counts[LEDGER_SITES]);
    for (uint32_t i = 0; i < ledger->counts[LEDGER_SITES]; i++) {
        indexes[i] = NO_INDEX;
        if (!ledger->sites[i].total_blocks)
            continue;
        struct site site = count_site(header, &ledger->sites[i]);
        name_site(import, &ledger->sites[i], &site);
        if (site.allocator == ALLOCATOR_POOL) {
            site_vector_push(&recording->pool_sites, site);
            indexes[i] =
                site_vector_push(&recording->sites, (struct site){site.stack, site.thread,
                                                                  .allocator = site.allocator});
        } else if (site.allocator == ALLOCATOR_COPY) {
            site_vector_push(
                &recording->copy_sites,
                (struct site){site.stack, site.thread, site.allocator, .total = site.total});
        } else if (allocator_is_mapping(site.allocator)) {
            site_vector_push(&recording->mapping_sites, site);
        } else {
            recording->peak.blocks += site.peak.blocks;
            indexes[i] = site_vector_push(&recording->sites, site);
            recording->peak_shares_approximate |= site.thread != recording->sites.items[0].thread;
        }
    }
    if (earlier_blocks_exist(header))
        indexes[LEDGER_EARLIER_SITE] = add_earlier_site(import);
    recording->inherited = (struct amount){header->inherited_bytes, header->inherited_blocks};
    recording->peak.bytes = header->peak_bytes;
    recording->peak_time_us = max_u64(header->peak_time_us, header->start_us) - header->start_us;
    recording->sample_bytes = header->sample_bytes;
    return indexes;
}
