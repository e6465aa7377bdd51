#include "report/profile/resident_report.h"

#include "report/profile/recording_json.h"
#include "report/stack_json.h"

enum {
    LEAST_SHOWN_BYTES = 16 << 20,
    LEAST_SHOWN_SHARE = 100, /* one part in this many */
    LEAST_CAUSE_SHARE = 4,
    LEAST_CHANGE_BYTES = 1 << 20,
};

static const struct {
    const char *key, *words;
} part_names[RESIDENT_PART_COUNT] = {
    {"live_blocks", "live blocks"},
    {"allocator_overhead", "the allocator's headers and padding"},
    {"allocator_free", "free memory that the allocator keeps"},
    {"mappings", "the program's own mappings"},
    {"ghc_heap", "the GHC heap"},
    {"stacks", "stacks"},
    {"files", "code and other files"},
    {"dowse", "dowse's own tables"},
    {"other", "static data and other memory"},
};

/* The program's own, without what dowse added. */
static bool is_a_cause(const struct resident *resident, uint64_t bytes)
{
    uint64_t own_bytes = resident->kernel_bytes - resident->parts[RESIDENT_DOWSE];
    return bytes >= LEAST_SHOWN_BYTES / LEAST_CAUSE_SHARE && bytes >= own_bytes / LEAST_CAUSE_SHARE;
}

/* With nothing left alive, what the allocator keeps is no fault of any block's. */
static bool is_fragmented(const struct resident *resident)
{
    return is_a_cause(resident, resident->trapped_bytes) &&
           resident->trapped_bytes >= resident->parts[RESIDENT_FREE] / 2;
}

static bool is_ghc_fragmented(const struct resident *resident)
{
    return is_a_cause(resident, resident->ghc_trapped_bytes);
}

static void print_owner(struct page *page, const char *words, const struct site *site)
{
    page_plain(page, "%s", words);
    page_frame(page, roles_site(&page->roles, site->stack), GRAIN_LINE, INK_PLAIN);
    page_plain(page, "\n");
}

static void print_trapper(struct page *page, const struct resident *resident)
{
    if (resident->trapping_site != NO_INDEX)
        print_owner(page, " Most is held in by blocks from ",
                    &page->recording->sites.items[resident->trapping_site]);
    else if (resident->trapping_size)
        page_plain(page, " Most is held in by blocks of %s.\n",
                   text_counted(resident->trapping_size, "byte").text);
    else
        page_plain(page, "\n");
}

static void print_fragmentation(struct page *page, const struct resident *resident)
{
    if (is_fragmented(resident)) {
        page_format(page, INK_DOUBTFUL, "The cause is fragmentation:");
        page_plain(page,
                   " %s of freed memory lies between live blocks, where the\n"
                   "allocator cannot give it back.",
                   text_size(resident->trapped_bytes).text);
        print_trapper(page, resident);
    }
    if (is_ghc_fragmented(resident)) {
        page_format(page, INK_DOUBTFUL, "The cause is fragmentation:");
        page_plain(page,
                   " %s of the GHC heap is free space beside pinned\n"
                   "objects, which the collector cannot move.\n",
                   text_size(resident->ghc_trapped_bytes).text);
    }
}

static void print_mapping_site(struct page *page)
{
    const struct recording *recording = page->recording;
    const struct resident *resident = &recording->resident;
    const struct u64_vector *mapped = &recording->mapping_resident_bytes;
    size_t largest = 0;
    for (size_t i = 1; i < mapped->count; i++)
        largest = mapped->items[i] > mapped->items[largest] ? i : largest;
    if (mapped->count && is_a_cause(resident, resident->parts[RESIDENT_MAPPINGS])) {
        print_owner(page, "The largest part of the mappings is from ",
                    &recording->mapping_sites.items[largest]);
        page_next(page, "The mappings in full", "top", "--mappings");
    }
}

static void print_pools(struct page *page)
{
    struct amount total = {0}, end = {0};
    VECTOR_EACH (site, &page->recording->pool_sites) {
        amount_add(&total, site->total);
        amount_add(&end, site->end);
    }
    if (!total.blocks)
        return;
    page_plain(page, "\nThe program's pools handed out %s, and %s were left.\n",
               text_amount(total).text, text_amount(end).text);
    page_next(page, "The pools in full", "top", "--pools");
}

static void print_parts(struct page *page, const struct resident *resident)
{
    for (size_t part = 0; part < RESIDENT_PART_COUNT; part++) {
        if (resident->parts[part] < resident->kernel_bytes / LEAST_SHOWN_SHARE &&
            part != RESIDENT_LIVE)
            continue;
        page_plain(page, "%11s %4s  %s", text_size(resident->parts[part]).text,
                   text_percent(resident->parts[part], resident->kernel_bytes).text,
                   part_names[part].words);
        if (part == RESIDENT_GHC && resident->ghc_live_bytes)
            page_plain(page, ", with %s of live closures",
                       text_size(resident->ghc_live_bytes).text);
        page_plain(page, "\n");
    }
    print_fragmentation(page, resident);
}

bool resident_is_worth_showing(const struct resident *resident)
{
    return resident->kernel_bytes >= LEAST_SHOWN_BYTES + resident->parts[RESIDENT_DOWSE];
}

void resident_report_text(struct page *page)
{
    print_pools(page);
    const struct resident *resident = &page->recording->resident;
    if (!resident_is_worth_showing(resident))
        return;
    page_plain(page, "\nResident %s: %s\n",
               page->recording->process.ending == ENDING_RUNNING ? "now" : "at the end",
               text_size(resident->kernel_bytes).text);
    print_parts(page, resident);
    print_mapping_site(page);
}

void resident_report_snapshot(struct page *page, const struct snapshot *snapshot)
{
    const struct resident *resident = &snapshot->resident;
    page_plain(page, "Resident: %s%s", resident->is_estimate ? "at least " : "",
               text_size(resident->kernel_bytes).text);
    uint64_t trapped = (is_fragmented(resident) ? resident->trapped_bytes : 0) +
                       (is_ghc_fragmented(resident) ? resident->ghc_trapped_bytes : 0);
    if (trapped)
        page_plain(page, ", of which fragmentation takes %s", text_size(trapped).text);
    if (resident->is_estimate)
        page_format(page, INK_FAINT, " (a core shows no code, and no pages of zeros)");
    page_plain(page, "\n");
    print_parts(page, resident);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return max_u64(a, b) - min_u64(a, b);
}

void resident_report_change(struct page *page, const struct resident *old,
                            const struct resident *new)
{
    if (!old->kernel_bytes || !new->kernel_bytes || old->is_estimate != new->is_estimate)
        return;
    uint64_t least = max_u64(LEAST_CHANGE_BYTES,
                             max_u64(old->kernel_bytes, new->kernel_bytes) / LEAST_SHOWN_SHARE);
    bool has_heading = false;
    for (size_t part = 0; part < RESIDENT_PART_COUNT; part++) {
        uint64_t before = old->parts[part], after = new->parts[part];
        if (distance(before, after) < least)
            continue;
        if (!has_heading)
            page_plain(page, "\nResident: from %s to %s\n", text_size(old->kernel_bytes).text,
                       text_size(new->kernel_bytes).text);
        has_heading = true;
        page_plain(
            page, "%12s  %s\n",
            text_phrase("%c%s", after > before ? '+' : '-', text_size(distance(before, after)).text)
                .text,
            part_names[part].words);
    }
    if (has_heading)
        print_fragmentation(page, new);
}

/* Leaves the object open, and returns true, unless it is null. */
static bool begin_json(struct json *json, const struct resident *resident)
{
    if (!resident->kernel_bytes) {
        json_null(json, "resident");
        return false;
    }
    json_begin_object(json, "resident");
    json_number(json, "bytes", resident->kernel_bytes);
    json_bool(json, "estimated", resident->is_estimate);
    json_begin_object(json, "parts");
    for (size_t part = 0; part < RESIDENT_PART_COUNT; part++)
        json_number(json, part_names[part].key, resident->parts[part]);
    json_end_object(json);
    return true;
}

void resident_report_json_parts(struct json *json, const struct resident *resident)
{
    if (begin_json(json, resident))
        json_end_object(json);
}

/* If both heaps are fragmented, it is the worse. */
static void write_fragmentation(struct json *json, const struct recording *recording,
                                struct stack_json *stacks)
{
    const struct resident *resident = &recording->resident;
    uint64_t in_malloc = is_fragmented(resident) ? resident->trapped_bytes : 0;
    uint64_t in_ghc = is_ghc_fragmented(resident) ? resident->ghc_trapped_bytes : 0;
    if (!in_malloc && !in_ghc) {
        json_null(json, "fragmentation");
        return;
    }
    bool is_malloc = in_malloc >= in_ghc;
    json_begin_object(json, "fragmentation");
    json_number(json, "bytes", max_u64(in_malloc, in_ghc));
    json_string(json, "heap", is_malloc ? "malloc" : "ghc");
    json_number_if(json, "block_size", is_malloc && resident->trapping_size,
                   resident->trapping_size);
    if (is_malloc && resident->trapping_site != NO_INDEX)
        stack_json_members(
            stacks, json,
            (struct stack_place){recording->sites.items[resident->trapping_site].stack, 0});
    else
        json_raw(json, "stack", "[]");
    json_end_object(json);
}

void resident_report_json(struct json *json, const struct recording *recording)
{
    const struct resident *resident = &recording->resident;
    if (!begin_json(json, resident))
        return;
    SCOPED(stack_json_deinit)
    struct stack_json stacks = {recording, .grouping = WHOLE_STACKS};
    json_number_if(json, "ghc_live_bytes", resident->ghc_live_bytes, resident->ghc_live_bytes);
    write_fragmentation(json, recording, &stacks);
    json_begin_array(json, "mappings");
    for (size_t i = 0; i < recording->mapping_resident_bytes.count; i++) {
        const struct site *site = &recording->mapping_sites.items[i];
        if (!site->end.bytes)
            continue;
        json_begin_object(json, NULL);
        json_amount(json, "mapped", site->end);
        json_number(json, "resident_bytes", recording->mapping_resident_bytes.items[i]);
        stack_json_members(&stacks, json, (struct stack_place){site->stack, 0});
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}
