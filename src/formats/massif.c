#include "formats/massif.h"

#include <inttypes.h>

#include "analysis/site_tree.h"
#include "analysis/totals.h"
#include "formats/valgrind_text.h"

/* Massif's own defaults. */
enum {
    TREE_DEPTH = 30,
    LEAST_SHARE = 100
};

struct writer {
    FILE *out;
    const struct recording *recording;
    struct roles roles;
    unsigned snapshots;
};

/* Readers drop all that follows a number sign, so its full-width form stands in. */
static void write_line_end(FILE *out, struct buffer *text)
{
    VECTOR_EACH (character, text)
        if (*character == '#')
            fputs("＃", out);
        else
            putc(*character, out);
    putc('\n', out);
}

static void begin_snapshot(struct writer *writer, uint64_t time_us, uint64_t bytes,
                           const char *tree)
{
    fprintf(writer->out,
            "#-----------\nsnapshot=%u\n#-----------\ntime=%" PRIu64 "\nmem_heap_B=%" PRIu64
            "\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=%s\n",
            writer->snapshots++, time_us / 1000, bytes, tree);
}

/* How many nodes at @depth follow, from @first on, before a shallower one. */
static size_t count_children(const struct tree_node_vector *tree, size_t first, uint32_t depth)
{
    size_t count = 0;
    for (size_t i = first; i < tree->count && tree->items[i].depth >= depth; i++)
        count += tree->items[i].depth == depth;
    return count;
}

static void write_tree(struct writer *writer, enum measure measure, uint64_t bytes)
{
    const struct recording *recording = writer->recording;
    SCOPED(u32_vector_deinit) struct u32_vector sites = {0};
    VECTOR_EACH (site, &recording->sites)
        if (measure_of(site, measure))
            u32_vector_push(&sites, site - recording->sites.items);
    struct tree_options options = {
        {GRAIN_STACK, TREE_DEPTH, false}, measure, SIZE_MAX, SIZE_MAX, bytes / LEAST_SHARE};
    SCOPED(tree_node_vector_deinit) struct tree_node_vector tree = {0};
    site_tree_build(&writer->roles, &sites, &options, &tree);
    fprintf(writer->out,
            "n%zu: %" PRIu64 " (heap allocation functions) malloc/new/new[], --alloc-fns, etc.\n",
            count_children(&tree, 0, 0), bytes);
    for (size_t i = 0; i < tree.count; i++) {
        const struct tree_node *node = &tree.items[i];
        SCOPED(buffer_deinit) struct buffer text = {0};
        if (node->left_out)
            buffer_format(&text, "in %u place%s below massif's threshold (1.00%%)", node->left_out,
                          node->left_out == 1 ? "," : "s, all");
        else
            valgrind_append_frame(&text, recording, node->group.place);
        fprintf(writer->out, "%*sn%zu: %" PRIu64 " ", (int)node->depth + 1, "",
                count_children(&tree, i + 1, node->depth + 1),
                measure_of(&node->group.sum, measure));
        write_line_end(writer->out, &text);
    }
}

static void write_profile(struct writer *writer)
{
    const struct recording *recording = writer->recording;
    const struct sample_vector *timeline = &recording->timeline;
    begin_snapshot(writer, 0, recording->inherited.bytes, "empty");
    size_t next = 0;
    for (; next < timeline->count && timeline->items[next].time_us < recording->peak_time_us;
         next++)
        begin_snapshot(writer, timeline->items[next].time_us, timeline->items[next].heap_bytes,
                       "empty");
    begin_snapshot(writer, recording->peak_time_us, recording->peak.bytes, "peak");
    write_tree(writer, MEASURE_PEAK, recording->peak.bytes);
    /* The sample that covers the peak would only repeat it, and the last gives way to the end. */
    for (next++; next + 1 < timeline->count; next++)
        begin_snapshot(writer, timeline->items[next].time_us, timeline->items[next].heap_bytes,
                       "empty");
    uint64_t end_bytes = totals_of(recording).end.bytes;
    begin_snapshot(writer, recording->process.duration_us, end_bytes, "detailed");
    write_tree(writer, MEASURE_END, end_bytes);
}

void massif_write(FILE *out, const struct recording *recording)
{
    SCOPED(buffer_deinit) struct buffer command = {0};
    valgrind_append_command(&command, recording);
    fputs("desc: --time-unit=ms\ncmd: ", out);
    write_line_end(out, &command);
    fputs("time_unit: ms\n", out);
    struct writer writer = {out, recording, roles_init(recording, true), 0};
    write_profile(&writer);
    roles_deinit(&writer.roles);
}
