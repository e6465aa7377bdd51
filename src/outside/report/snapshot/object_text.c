/* Single objects, for `dowse explore`. The inspection has its details, retained sizes, holders and
 * owners.
 */
#include "report/snapshot/snapshot_page.h"

#include <inttypes.h>

#include "analysis/graph/path_text.h"
#include "report/snapshot/value_text.h"
#include "report/stack_text.h"

enum {
    STEP_BYTES = 60,
    MOST_FRAMES = 6,
    DUMP_BYTES = 256,
    LINE_BYTES = 16
};

void object_text_list(struct page *page, const struct inspection *inspection,
                      const struct listed_object *items, struct range range)
{
    const struct heap_graph *graph = &inspection->snapshot->graph;
    if (range.start < range.end)
        page_format(page, INK_FAINT, "%4s  %14s %9s %9s\n", "", "Address", "Size", "Retains");
    SCOPED(buffer_deinit) struct buffer step = {0};
    for (size_t i = range.start; i < range.end; i++, step.count = 0) {
        uint32_t object = items[i].object;
        page_format(page, INK_STRONG, "%4zu", i + 1);
        page_plain(page, "  %#14" PRIx64 " %9s %9s  ", graph->addresses.items[object],
                   text_size(graph->sizes.items[object]).text,
                   text_size(inspection_value(inspection, object, FIELD_RETAINED)).text);
        if (items[i].step < STEP_FROM_CLOSURE)
            step_append_pointer(page->recording, &step, items[i].step);
        text_append_clipped(&page->text, buffer_text(&step), STEP_BYTES);
        page_plain(page, "%s", step.count ? "  " : "");
        page_object(page, inspection, object, false);
        value_text_print_short(page, &inspection->values, object);
        page_plain(page, "\n");
    }
}

static void print_origin(struct page *page, const struct inspection *inspection, uint32_t object)
{
    uint64_t era = inspection_value(inspection, object, FIELD_ERA);
    uint64_t age = inspection_value(inspection, object, FIELD_AGE);
    uint64_t costs = inspection_value(inspection, object, FIELD_CC);
    if (era != SUBJECT_UNKNOWN)
        page_plain(page, "Made in era %" PRIu64 "%s%s%s\n", era, age == SUBJECT_UNKNOWN ? "" : ", ",
                   age == SUBJECT_UNKNOWN ? "" : text_duration(age).text,
                   age == SUBJECT_UNKNOWN ? "" : " before the snapshot");
    for (size_t depth = 0; costs < NO_INDEX && depth < MOST_FRAMES; depth++) {
        const struct cost_centre *centre = &inspection->snapshot->cost_centres.items[costs];
        page_plain(page, "    %s\n", page_string(page, centre->name));
        costs = centre->caller;
    }
    uint32_t site = snapshot_site(inspection->snapshot, object);
    if (site != NO_INDEX)
        stack_text_print_site(page, page->recording->sites.items[site].stack, MOST_FRAMES);
}

void object_text_describe(struct page *page, const struct inspection *inspection, uint32_t object)
{
    const struct snapshot *snapshot = inspection->snapshot;
    uint32_t position = inspection->dominators.positions[object];
    page_format(page, INK_STRONG, "%#" PRIx64, snapshot->graph.addresses.items[object]);
    page_plain(page, "  %s  ", text_size(snapshot->graph.sizes.items[object]).text);
    page_object(page, inspection, object, false);
    page_plain(
        page, "\nIt retains %s. Its holder is %s. Its owner is %s.\n",
        snapshot_amount(snapshot, inspection->retained[position]).text,
        page_string(page, inspection->dominators.holders.items[inspection->holders[position]].name),
        page_string(page,
                    inspection->owners->all.items[owners_of(inspection->owners, object)].name));
    print_origin(page, inspection, object);
}

void object_text_dump(struct page *page, struct bytes data)
{
    const uint8_t *bytes = data.start;
    uint64_t size = data.count;
    size_t shown = page->style->all_frames ? size : min_u64(size, DUMP_BYTES);
    for (size_t line = 0; line < shown; line += LINE_BYTES) {
        char letters[LINE_BYTES + 1] = {0};
        page_format(page, INK_FAINT, "%+6zd ", (ssize_t)line);
        for (size_t i = 0; i < LINE_BYTES; i++) {
            page_plain(page, "%s", i % 8 ? " " : "  ");
            if (line + i >= shown) {
                page_plain(page, "  ");
                continue;
            }
            uint8_t byte = bytes[line + i];
            page_plain(page, "%02x", byte);
            letters[i] = (char)(byte >= ' ' && byte <= '~' ? byte : '.');
        }
        page_plain(page, "  %s\n", letters);
    }
    if (shown < size)
        page_format(page, INK_FAINT, "... and %s\n", text_counted(size - shown, "more byte").text);
}
