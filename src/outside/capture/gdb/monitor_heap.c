/* `monitor why` and `monitor leaks`, which both take a snapshot of the stopped process. */
#include <inttypes.h>
#include <string.h>

#include "base/ranges.h"
#include "base/units.h"
#include "capture/gdb/monitor.h"
#include "capture/snapshot/snapshot_recording.h"
#include "formats/suppress/suppressor.h"
#include "heaps/tracked.h"
#include "report/findings/leaks_text.h"
#include "report/snapshot/why_report.h"

enum {
    LISTED_POINTERS = 50,
    LEAK_FRAMES = 12,
    SCAN_PIECE_BYTES = 1 << 20,
    LOST_KINDS = 1 << LEAK_DEFINITE | 1 << LEAK_INDIRECT | 1 << LEAK_POSSIBLE,
};

struct heap_look {
    struct snapshot_source source;
    struct recording *recording;
    struct inspection inspection;
};

static void heap_look_deinit(struct heap_look *look)
{
    inspection_deinit(&look->inspection);
    if (look->recording)
        recording_destroy(look->recording);
    snapshot_source_deinit(&look->source);
}

/* No thread runs, so the process is read in place. */
static struct error *look_at_heap(struct debuggee *debuggee, struct heap_look *look)
{
    struct snapshot_source *source = &look->source;
    struct error *error = debuggee_open_target(debuggee, &source->target);
    if (error || (error = ledger_copy_create(debuggee->live->watched->ledger, &source->counters)))
        return error;
    const struct ledger_layout *layout = &source->counters->header.layout;
    if (!layout->has_allocator_hooks)
        return error_new("no allocator has been found in the program yet");
    undefined_words_read(&source->undefined, source->target, layout);
    error = snapshot_recording_create(
        source, &(struct snapshot_options){.skips_mappings = true, .search = debuggee->search},
        &debuggee->live->cache, &look->recording);
    return error ?: inspection_init(&look->inspection, look->recording, 0, NULL);
}

struct pointer_search {
    struct monitor *monitor;
    struct heap_look *look;
    struct target_module_vector modules;
    struct range wanted;
    struct page *page;
    uint64_t count;
};

/* The object that holds @address, or NO_INDEX. */
static uint32_t object_at(const struct heap_graph *graph, uint64_t address)
{
    uint32_t next = heap_graph_first_from(graph, address + 1);
    bool is_inside = next && address - graph->addresses.items[next - 1] <
                                 max_u64(graph->sizes.items[next - 1], 1);
    return is_inside ? next - 1 : NO_INDEX;
}

static void list_word(struct pointer_search *search, uint64_t address, uint64_t word)
{
    const struct inspection *inspection = &search->look->inspection;
    const struct heap_graph *graph = &inspection->snapshot->graph;
    struct page *page = search->page;
    page_plain(page, "  0x%" PRIx64 " is in the word at 0x%" PRIx64 ", ", word, address);
    uint32_t object = object_at(graph, address);
    if (object == NO_INDEX) {
        monitor_append_place(search->monitor, search->look->source.target, &search->modules,
                             address, &page->text);
    } else {
        page_plain(page, "%s inside a block of %s: ",
                   text_counted(address - graph->addresses.items[object], "byte").text,
                   text_counted(graph->sizes.items[object], "byte").text);
        page_object(page, inspection, object, false);
    }
    page_plain(page, "\n");
}

/* Only the words that lie in the set @live count. */
static void scan(struct pointer_search *search, struct range bytes, const struct range_vector *live)
{
    const struct snapshot_source *source = &search->look->source;
    size_t hint = 0;
    for (; bytes.start < bytes.end; bytes.start += SCAN_PIECE_BYTES) {
        SCOPED(u64_vector_deinit)
        struct u64_vector words = target_read_words(
            source->target, range_at(bytes.start, min_u64(range_size(bytes), SCAN_PIECE_BYTES)));
        for (size_t i = 0; i < words.count; i++) {
            uint64_t address = bytes.start + 8 * i;
            if (range_contains(search->wanted, words.items[i]) && ranges_find(live, address) &&
                !undefined_words_contain(&source->undefined, address, &hint) &&
                search->count++ < LISTED_POINTERS)
                list_word(search, address, words.items[i]);
        }
    }
}

/* The graph has no edges to what is freed, so this looks at the program's memory itself: all but
 * dowse's own, what lies between the blocks, and what lies below a stack pointer. */
static struct error *find_live_memory(struct heap_look *look, struct range_vector *out)
{
    struct target *target = look->source.target;
    SCOPED(heap_graph_deinit) struct heap_graph blocks = {0};
    SCOPED(heap_deinit) struct heap heap = {.target = target, .graph = &blocks};
    SCOPED(tracked_places_deinit) struct tracked_places places = {0};
    struct error *error = tracked_heap_read(&heap, look->source.counters, &places);
    if (error)
        return error;
    VECTOR_EACH (mapping, &target->mappings) {
        uint64_t start = mapping->range.end;
        VECTOR_EACH (thread, &target->threads)
            if (range_contains(mapping->range, thread->registers.rsp))
                start = min_u64(start, thread->registers.rsp - RED_ZONE_BYTES);
        if (target_mapping_is_data(mapping))
            ranges_append(out, range_common(mapping->range,
                                            (struct range){start < mapping->range.end ? start : 0,
                                                           UINT64_MAX}));
    }
    ranges_normalise(&heap.not_roots);
    ranges_subtract(out, &heap.not_roots);
    for (uint32_t i = 0; i < heap_graph_count(&blocks); i++)
        range_vector_push(out, range_at(blocks.addresses.items[i], blocks.sizes.items[i]));
    ranges_normalise(out);
    return NULL;
}

static struct error *list_pointers(struct pointer_search *search)
{
    struct target *target = search->look->source.target;
    SCOPED(range_vector_deinit) struct range_vector live = {0}, used = {0};
    struct error *error = find_live_memory(search->look, &live);
    if (error)
        return error;
    VECTOR_EACH (mapping, &target->mappings)
        if (ranges_meet(&live, mapping->range))
            target_used_ranges(target, mapping->range, &used);
    VECTOR_EACH (part, &used)
        if (ranges_meet(&live, *part))
            scan(search, *part, &live);
    VECTOR_EACH (thread, &target->threads) {
        for (enum reg reg = RAX; reg < REGISTER_COUNT; reg++) {
            uint64_t word = *ptrace_register(&thread->registers, reg);
            if (range_contains(search->wanted, word) && search->count++ < LISTED_POINTERS)
                page_plain(search->page, "  0x%" PRIx64 " is in register %s of thread %d\n", word,
                           dwarf_register_names[register_facts[reg].dwarf_number], thread->tid);
        }
    }
    if (!search->count)
        page_plain(search->page, "  There are none.\n");
    else if (search->count > LISTED_POINTERS)
        page_plain(search->page, "  ... and %s more\n",
                   text_count(search->count - LISTED_POINTERS).text);
    return NULL;
}

/* The live or freed block, or else the one byte. */
static struct range block_around(struct debuggee *debuggee, uint64_t address)
{
    int64_t answer =
        debuggee_order(debuggee, (struct debug_order){ORDER_LOCATE, .address = address});
    const struct ledger_error *place = &debuggee->data.place;
    struct range block = range_at(place->block_address, place->block_bytes);
    return answer == 0 && range_contains(block, address) ? block : range_at(address, 1);
}

struct error *monitor_find_holders(struct monitor *monitor, char *const *words, struct buffer *out)
{
    SCOPED(heap_look_deinit) struct heap_look look = {0};
    struct range wanted;
    struct error *error = monitor_read_range(words, &wanted);
    if (error || (error = look_at_heap(monitor->debuggee, &look)))
        return error;
    const struct heap_graph *graph = &look.inspection.snapshot->graph;
    uint32_t object = object_at(graph, wanted.start);
    if (range_size(wanted) == 1)
        wanted = block_around(monitor->debuggee, wanted.start);
    const struct report_style style = {0};
    SCOPED(page_deinit) struct page page = page_init(look.recording, &style);
    page_warnings(&page);
    page_plain(&page, "Pointers to 0x%" PRIx64, wanted.start);
    if (range_size(wanted) > 1)
        page_plain(&page, " and the rest of its %s", text_counted(range_size(wanted), "byte").text);
    page_plain(&page, ":\n");
    struct pointer_search search = {monitor, &look, .wanted = wanted, .page = &page};
    target_list_modules(look.source.target, &search.modules);
    error = list_pointers(&search);
    target_module_vector_deinit(&search.modules);
    if (!error && object != NO_INDEX) {
        SCOPED(selection_deinit)
        struct selection selection = selection_of_object(look.inspection.snapshot, object);
        SCOPED(retainers_deinit) struct retainers retainers;
        retainers_init(&retainers, &look.inspection, &selection, (struct path_ends){0});
        why_text(&page, &retainers, (struct why_detail){.limit = 1});
    }
    monitor_append_page(&page, out);
    return error;
}

static struct error *read_kinds(char *list, unsigned *out)
{
    static const char *const names[] = {"definite", "indirect", "possible", "reachable",
                                        "all",      "none",     NULL};
    *out = 0;
    do {
        uint32_t kind = monitor_choose(strsep(&list, ","), names);
        if (kind == NO_INDEX)
            return error_new("'kinds' takes all, none, or a list of definite, indirect, possible "
                             "and reachable");
        *out |= kind == LEAK_KIND_COUNT ? ~0U : 1U << kind;
    } while (list);
    return NULL;
}

struct error *monitor_read_leak_question(char *const *words, struct leak_question *out)
{
    static const char *const names[] = {
        "any",       "increased",    "changed",      "new",       "full",    "summary", "kinds",
        "reachable", "possibleleak", "definiteleak", "unlimited", "limited", NULL};
    for (; *words; words++) {
        uint32_t word = monitor_choose(*words, names);
        struct error *error = NULL;
        if (word <= WORD_NEW)
            out->change = word;
        else if (word == WORD_FULL || word == WORD_SUMMARY)
            out->is_summary = word == WORD_SUMMARY;
        else if (word == WORD_KINDS)
            error = read_kinds(*++words, &out->kinds);
        else if (word == WORD_REACHABLE || word == WORD_POSSIBLE)
            out->kinds = word == WORD_REACHABLE ? ~0U : LOST_KINDS;
        else if (word == WORD_DEFINITE)
            out->kinds = 1U << LEAK_DEFINITE;
        else if (word == WORD_UNLIMITED)
            out->limit = SIZE_MAX;
        else if (word != WORD_LIMITED)
            error = error_new("a leak check knows no '%s'; see 'monitor help'", *words);
        else if (!*++words || !units_read_count(*words, &out->limit))
            error = error_new("'limited' takes a number");
        if (error)
            return error;
    }
    return NULL;
}

/* Each snapshot numbers its sites anew. */
static uint64_t hash_site(const struct recording *recording, const struct site *site)
{
    uint64_t hash = recording->threads.items[site->thread].number;
    for (uint32_t stack = site->stack; !stack_is_end(stack);
         stack = recording->stacks.items[stack].caller)
        hash = hash_u64(hash + 1) ^
               recording->locations.items[recording->stacks.items[stack].location].offset;
    return hash;
}

static bool has_changed(enum leak_word how, struct amount before, struct amount now)
{
    if (how == WORD_INCREASED)
        return now.bytes > before.bytes || now.blocks > before.blocks;
    if (how == WORD_CHANGED)
        return now.bytes != before.bytes || now.blocks != before.blocks;
    return how == WORD_ANY || !before.blocks;
}

/* Also keeps all the leaks for the next check to compare with. */
static void choose_leaks(struct monitor *monitor, const struct recording *recording,
                         const struct leak_question *question, struct grouper *out)
{
    struct map by_stack = {0};
    struct amount_vector amounts = {0};
    VECTOR_EACH (leak, &recording->leaks) {
        if (leak->site == NO_INDEX)
            continue;
        uint64_t hash = hash_site(recording, &recording->sites.items[leak->site]);
        uint32_t known = map_find(&monitor->leaks_by_stack, hash, leak->kind);
        struct amount before = known == NO_INDEX ? (struct amount){0} : monitor->leaks.items[known];
        amount_vector_intern(&amounts, &by_stack, hash, leak->kind, leak->amount);
        if (question->kinds >> leak->kind & 1 &&
            has_changed(question->change, before, leak->amount))
            grouper_add(out, group_of_leak(recording, leak));
    }
    monitor_deinit(monitor);
    monitor->leaks_by_stack = by_stack;
    monitor->leaks = amounts;
}

struct error *monitor_check_leaks(struct monitor *monitor, char *const *words, struct buffer *out)
{
    SCOPED(heap_look_deinit) struct heap_look look = {0};
    struct leak_question question = {LOST_KINDS, .limit = SIZE_MAX};
    struct error *error = monitor_read_leak_question(words, &question);
    if (error || (error = look_at_heap(monitor->debuggee, &look)) ||
        (error = inspection_adopt_leaks(&look.inspection)))
        return error;
    suppressor_hide_leaks(monitor->suppressions, look.recording);
    const struct report_style style = {0};
    SCOPED(page_deinit) struct page page = page_init(look.recording, &style);
    struct totals totals = totals_of(look.recording);
    page_warnings(&page);
    leaks_text_totals(&page, &totals);
    SCOPED(grouper_deinit)
    struct grouper grouper = {.roles = &page.roles, .grouping = {GRAIN_STACK, WHOLE_STACK, true}};
    choose_leaks(monitor, look.recording, &question, &grouper);
    struct listing listing = listing_rank(&grouper, MEASURE_END, question.limit);
    if (!question.is_summary)
        leaks_text_records(&page, &listing, LEAK_FRAMES);
    monitor_append_page(&page, out);
    return NULL;
}
