/* The heap over time, as Massif writes it for ms_print and massif-visualizer. */
#include "formats/export/massif.h"

#include <inttypes.h>

#include "analysis/census/series_bands.h"
#include "analysis/sites/moments.h"
#include "analysis/sites/site_tree.h"
#include "formats/export/export.h"
#include "formats/valgrind/valgrind_findings.h"
#include "recording/verdict.h"
#include "report/text.h"

/* Massif's own defaults. */
enum {
    TREE_DEPTH = 30,
    LEAST_SHARE = 100,
    DETAILED_EVERY = 10
};

struct massif_writer {
    FILE *out;
    const struct recording *recording;
    struct roles roles;
    struct moments moments;
    unsigned snapshots;
};

/* Readers drop all that follows a number sign, so its full-width form stands in. */
void massif_write_line(FILE *out, const char *format, ...)
{
    AUTO(free) char *text = FORMAT_ARGUMENTS(format);
    SCOPED(buffer_deinit) struct buffer safe = {0};
    text_append_safe(&safe, text);
    VECTOR_EACH (character, &safe)
        if (*character == '#')
            fputs("＃", out);
        else
            putc(*character, out);
    putc('\n', out);
}

void massif_write_header(FILE *out, const struct recording *recording, const char *flags,
                         const char *unit)
{
    SCOPED(buffer_deinit) struct buffer command = {0};
    text_append_command(&command, recording);
    massif_write_line(out, "desc: %s", flags);
    SCOPED(strings_deinit) struct strings gaps = verdict_in_brief(recording);
    VECTOR_EACH (sentence, &gaps.texts)
        massif_write_line(out, "desc: %s", *sentence);
    massif_write_line(out, "cmd: %s", buffer_text(&command));
    fprintf(out, "time_unit: %s\n", unit);
}

void massif_write_totals(FILE *out, size_t number, const struct massif_moment *moment)
{
    static const char *const details[] = {"empty", "detailed", "peak"};
    fprintf(out,
            "#-----------\nsnapshot=%zu\n#-----------\ntime=%" PRIu64 "\nmem_heap_B=%" PRIu64
            "\nmem_heap_extra_B=%" PRIu64 "\nmem_stacks_B=%" PRIu64 "\nheap_tree=%s\n",
            number, moment->time, moment->heap_bytes, moment->extra_bytes, moment->stack_bytes,
            details[moment->detail]);
}

static void begin_snapshot(struct massif_writer *writer, uint64_t time_us, uint64_t bytes,
                           enum massif_detail detail)
{
    massif_write_totals(writer->out, writer->snapshots++,
                        &(struct massif_moment){time_us / 1000, bytes, .detail = detail});
}

/* How many nodes at @depth follow, from @first on, before a shallower one. */
static size_t count_children(const struct tree_node_vector *tree, size_t first, uint32_t depth)
{
    size_t count = 0;
    for (size_t i = first; i < tree->count && tree->items[i].depth >= depth; i++)
        count += tree->items[i].depth == depth;
    return count;
}

/* The tree of a moment is that of a recording whose sites end with what they had then. */
static uint64_t build_tree(struct massif_writer *writer, const struct moment *moment,
                           struct tree_node_vector *tree)
{
    SCOPED(site_vector_deinit) struct site_vector sites = {0};
    SCOPED(u32_vector_deinit) struct u32_vector indexes = {0};
    uint64_t listed_bytes = 0;
    for (size_t i = moment->shares.start; i < moment->shares.end; i++) {
        const struct site_share *share = &writer->moments.shares.items[i];
        struct site site = writer->recording->sites.items[share->site];
        listed_bytes += site.end.bytes = share->bytes;
        u32_vector_push(&indexes, site_vector_push(&sites, site));
    }
    struct recording then = *writer->recording;
    then.sites = sites;
    struct roles roles = writer->roles;
    roles.recording = &then;
    struct tree_options options = {{GRAIN_STACK, TREE_DEPTH, false},
                                   MEASURE_END,
                                   SIZE_MAX,
                                   SIZE_MAX,
                                   moment->bytes / LEAST_SHARE};
    site_tree_build(&roles, &indexes, &options, tree);
    return listed_bytes;
}

static void write_tree(struct massif_writer *writer, const struct moment *moment)
{
    const struct recording *recording = writer->recording;
    SCOPED(tree_node_vector_deinit) struct tree_node_vector tree = {0};
    uint64_t unlisted = moment->bytes - min_u64(build_tree(writer, moment, &tree), moment->bytes);
    fprintf(writer->out,
            "n%zu: %" PRIu64 " (heap allocation functions) malloc/new/new[], --alloc-fns, etc.\n",
            count_children(&tree, 0, 0) + (unlisted > 0), moment->bytes);
    for (size_t i = 0; i < tree.count; i++) {
        const struct tree_node *node = &tree.items[i];
        SCOPED(buffer_deinit) struct buffer text = {0};
        if (node->left_out)
            buffer_format(&text, "in %u place%s below massif's threshold (1.00%%)", node->left_out,
                          node->left_out == 1 ? "," : "s, all");
        else
            valgrind_append_frame(&text, recording, node->group.place);
        massif_write_line(writer->out, "%*sn%zu: %" PRIu64 " %s", (int)node->depth + 1, "",
                          count_children(&tree, i + 1, node->depth + 1), node->group.sum.end.bytes,
                          buffer_text(&text));
    }
    if (unlisted)
        fprintf(writer->out, " n0: %" PRIu64 " in places that were not recorded\n", unlisted);
}

static void write_profile(struct massif_writer *writer)
{
    const struct moment_vector *moments = &writer->moments.all;
    for (size_t i = 0; i < moments->count; i++) {
        const struct moment *moment = &moments->items[i];
        bool has_tree = moment->is_peak || (i + 1) % DETAILED_EVERY == 0 || i + 1 == moments->count;
        begin_snapshot(writer, moment->time_us, moment->bytes,
                       moment->is_peak ? MASSIF_PEAK
                       : has_tree      ? MASSIF_DETAILED
                                       : MASSIF_TOTALS_ONLY);
        if (has_tree)
            write_tree(writer, moment);
    }
}

static void write_bands(struct massif_writer *writer, const struct census *census)
{
    fprintf(writer->out, "n%zu: %" PRIu64 " (live objects, by %s)\n", census->rows.count,
            census->total.bytes, field_name(census->fields[0]));
    VECTOR_EACH (row, &census->rows)
        massif_write_line(writer->out, " n0: %" PRIu64 " %s", row->amount.bytes,
                          strings_get(&census->strings, row->keys[0].name));
}

static void write_series(struct massif_writer *writer)
{
    const struct series *series = &writer->recording->series;
    size_t largest = series_largest_census(series);
    enum field field = series_default_key(series);
    for (size_t i = 0; i < series->censuses.count; i++) {
        SCOPED(census_deinit) struct census census = {.fields = {field}, .key_count = 1};
        census_add_bands(&census, writer->recording, i, NULL);
        census_rank(&census);
        begin_snapshot(writer, series->censuses.items[i].time_us, census.total.bytes,
                       i == largest ? MASSIF_PEAK : MASSIF_DETAILED);
        write_bands(writer, &census);
    }
}

void massif_write(FILE *out, const struct recording *recording)
{
    massif_write_header(out, recording, "--time-unit=ms", "ms");
    struct massif_writer writer = {out, recording, roles_init(recording, true),
                                   moments_init(recording), 0};
    (recording->series.censuses.count ? write_series : write_profile)(&writer);
    roles_deinit(&writer.roles);
    moments_deinit(&writer.moments);
}
