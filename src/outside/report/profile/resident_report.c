/* Where the resident memory went, and the memory outside malloc: mappings and pools. */
#include "report/profile/summary.h"

#include "report/profile/recording_json.h"
#include "report/stack_json.h"

enum {
    LEAST_SHOWN_BYTES = 16 << 20,
    LEAST_SHOWN_SHARE = 100, /* one part in this many */
    LEAST_CAUSE_SHARE = 4,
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

static void print_owner(struct page *page, const char *words, const struct site *site)
{
    page_plain(page, "%s", words);
    page_frame(page, roles_owner(&page->roles, site->stack), GRAIN_LINE, INK_PLAIN);
    page_plain(page, "\n");
}

static void print_causes(struct page *page)
{
    const struct recording *recording = page->recording;
    const struct resident *resident = &recording->resident;
    if (is_fragmented(resident)) {
        page_format(page, INK_DOUBTFUL, "The cause is fragmentation:");
        page_plain(page,
                   " %s of freed memory lies between live blocks, where the\n"
                   "allocator cannot give it back.",
                   text_size(resident->trapped_bytes).text);
        print_owner(page, " Most is held in by blocks from ",
                    &recording->sites.items[resident->trapping_site]);
    }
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

void resident_report_text(struct page *page)
{
    print_pools(page);
    const struct resident *resident = &page->recording->resident;
    if (resident->kernel_bytes < LEAST_SHOWN_BYTES + resident->parts[RESIDENT_DOWSE])
        return;
    page_plain(page, "\nResident %s: %s\n",
               page->recording->process.ending == ENDING_RUNNING ? "now" : "at the end",
               text_size(resident->kernel_bytes).text);
    for (size_t part = 0; part < RESIDENT_PART_COUNT; part++)
        if (resident->parts[part] >= resident->kernel_bytes / LEAST_SHOWN_SHARE ||
            part == RESIDENT_LIVE)
            page_plain(page, "%11s %4s  %s\n", text_size(resident->parts[part]).text,
                       text_percent(resident->parts[part], resident->kernel_bytes).text,
                       part_names[part].words);
    print_causes(page);
}

void resident_report_json(struct json *json, const struct recording *recording)
{
    const struct resident *resident = &recording->resident;
    if (!resident->kernel_bytes) {
        json_null(json, "resident");
        return;
    }
    SCOPED(stack_json_deinit)
    struct stack_json stacks = {recording, .grouping = WHOLE_STACKS};
    json_begin_object(json, "resident");
    json_number(json, "bytes", resident->kernel_bytes);
    json_begin_object(json, "parts");
    for (size_t part = 0; part < RESIDENT_PART_COUNT; part++)
        json_number(json, part_names[part].key, resident->parts[part]);
    json_end_object(json);
    if (is_fragmented(resident)) {
        json_begin_object(json, "fragmentation");
        json_number(json, "bytes", resident->trapped_bytes);
        stack_json_members(
            &stacks, json,
            (struct stack_place){recording->sites.items[resident->trapping_site].stack, 0});
        json_end_object(json);
    } else {
        json_null(json, "fragmentation");
    }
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
