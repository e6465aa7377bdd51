/* dowse html */
#include "report/html/html.h"

#include <string.h>

#include "cli/cli.h"
#include "cli/inspecting.h"
#include "recording/output.h"

/* A recording, with the censuses of it. */
struct html_side {
    struct reading reading;
    struct html_tables tables;
};

static void side_deinit(struct html_side *side)
{
    html_tables_deinit(&side->tables);
    reading_deinit(&side->reading);
}

static struct error *count_side(struct html_side *side, bool is_compared)
{
    struct recording *recording = side->reading.recording;
    struct error *error = NULL;
    if (recording->snapshots.count && !(error = inspecting_open(&side->reading, 0)))
        error = html_tables_add_snapshot(&side->tables, &side->reading.inspection);
    if (is_compared)
        html_tables_add_recording(&side->tables, recording);
    return error;
}

static struct error *count_old(struct html_side *old, const char *operand, const char *path)
{
    struct error *error = reading_load(&old->reading, operand);
    if (!error)
        error = reading_check_output(&old->reading, path) ?: count_side(old, true);
    inspecting_close(&old->reading);
    return error;
}

static struct error *write_page(struct html_side *new, struct html_content content,
                                const char *path)
{
    SCOPED(holder_tree_deinit) struct holder_tree holders = {0};
    struct error *error = NULL;
    if (new->reading.inspection.snapshot) {
        if ((error = inspection_prepare_both_trees(&new->reading.inspection)) ||
            (inspecting_is_about_snapshot(&new->reading) &&
             (error = inspection_adopt_leaks(&new->reading.inspection))))
            return error;
        if (inspecting_is_about_snapshot(&new->reading))
            inspection_adopt_resident(&new->reading.inspection);
        holder_tree_init(&holders, &new->reading.inspection, NULL);
        content.holders = &holders;
    }
    AUTO(output_destroy) struct output *output = NULL;
    if ((error = output_open(path, &output)))
        return error;
    progress_stage("Writing the page");
    html_write(output_stream(output), &content);
    return output_commit(output);
}

/* In the current folder: server.4711.dowse gives server.4711.html. */
static char *default_path(const char *file)
{
    const char *name = path_base(file), *extension = strrchr(name, '.');
    size_t length =
        extension && strcmp(extension, ".dowse") == 0 ? (size_t)(extension - name) : strlen(name);
    return memory_format("%.*s.html", (int)length, name);
}

static struct error *make_page(const struct reading *options, char **operands, int count,
                               const char *chosen_path, bool quotes_source)
{
    SCOPED(side_deinit) struct html_side old = {.reading = reading_copy_options(options)};
    SCOPED(side_deinit) struct html_side new = {.reading = reading_copy_options(options)};
    struct error *error = reading_load(&new.reading, operands[count - 1]);
    if (error)
        return error;
    AUTO(free)
    char *path = chosen_path ? memory_string(chosen_path) : default_path(new.reading.file);
    if ((error = reading_check_output(&new.reading, path)) ||
        (count == 2 && (error = count_old(&old, operands[0], path))) ||
        (error = count_side(&new, count == 2)))
        return error;
    struct html_content content = {new.reading.recording, path_base(new.reading.operand),
                                   quotes_source, .tables = &new.tables};
    if (count == 2) {
        if (!html_tables_can_compare(&old.tables, &new.tables))
            return error_new("%s and %s have nothing in common to compare: name two runs, two "
                             "snapshots or two heap profiles of one kind",
                             operands[0], operands[1]);
        content.old_tables = &old.tables;
        content.old_recording = old.reading.recording;
        content.old_file = path_base(old.reading.operand);
        if (strcmp(content.old_file, content.file) == 0) {
            content.old_file = old.reading.operand;
            content.file = new.reading.operand;
        }
    }
    if ((error = write_page(&new, content, path)))
        return error;
    progress_end();
    if (!chosen_path)
        printf("Wrote %s\n", path);
    return NULL;
}

static int html_main(int argc, char **argv)
{
    const char *path = NULL;
    bool omits_source = false;
    SCOPED(reading_deinit) struct reading reading = {&html_command, .takes_ghc_profiles = true};
    const struct cli_option options[] = {
        {"-o, --output PAGE", "Where to write; by default FILE's name with .html, here",
         .text = &path},
        {"--no-source", "Quote no lines of the program's source files", .flag = &omits_source},
        reading_allocator_option(&reading),
        reading_mine_option(&reading),
        {0}};
    options_parse(&html_command, argc, argv, options);
    if (argc - optind != 1 && argc - optind != 2)
        cli_usage_error(&html_command, "name a recording, or an old one and a new one");
    return cli_finish(make_page(&reading, argv + optind, argc - optind, path, !omits_source));
}

const struct command html_command = {
    .name = "html",
    .summary = "Write a report as one page that opens offline",
    .help = "Usage: dowse html FILE [-o PAGE] [OPTIONS]\n"
            "       dowse html OLD NEW [-o PAGE] [OPTIONS]\n\n"
            "Writes one HTML file with every view that the recording has data for: memory over\n"
            "time, a flame graph, sites, leaks, holders and censuses. FILE may also be a .hp file\n"
            "or an eventlog of GHC's; FILE@2 is a file's second snapshot. With two files, the\n"
            "page is of the new one, and compares it with the old.\n",
    .examples = "  dowse html server.dowse -o report.html\n"
                "  dowse html monday.dowse tuesday.dowse\n"
                "  dowse html server.eventlog\n",
    .main = html_main,
};
