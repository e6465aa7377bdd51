/* dowse snapshot */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "capture/run/live.h"
#include "capture/snapshot/snapshot_recording.h"
#include "cli/cli.h"
#include "cli/recorder.h"
#include "recording/file.h"
#include "report/profile/resident_report.h"
#include "report/profile/summary.h"
#include "report/snapshot/snapshot_page.h"

enum {
    LARGEST_PID = 1 << 22,
};

struct snapshot_request {
    const char *operand, *output;
    bool quiet;
    struct snapshot_options options;
    struct debug_search search;
};

static struct error *open_source(const struct snapshot_request *request,
                                 struct snapshot_source *source)
{
    const char *operand = request->operand;
    if (!cli_is_number(operand))
        return snapshot_source_open_core(source, operand, request->search.sysroot);
    if (strlen(operand) > 7 || atoi(operand) > LARGEST_PID)
        return error_new("there is no process %s", operand);
    if (!request->quiet)
        progress_stage("Copying the process");
    return snapshot_source_copy(source, live_program(atoi(operand)),
                                &(struct source_options){.starts_era = true});
}

static void print_summary(const struct recording *recording, const struct snapshot_source *source,
                          const struct report_style *style)
{
    const struct snapshot *snapshot = recording->snapshots.items;
    uint64_t bytes = VECTOR_SUM(size, &snapshot->graph.sizes, *size);
    const char *program = basename(recording_text(recording, recording->process.executable));
    SCOPED(page_deinit) struct page page = page_init(recording, style);
    page_format(&page, INK_STRONG, "dowse: ");
    page_plain(&page, "%s (pid %u) holds %s in %s", page_safe(&page, program),
               recording->process.pid, text_size(bytes).text,
               text_counted(snapshot->graph.sizes.count, snapshot_noun(snapshot)).text);
    snapshot_page_mapped(&page, snapshot);
    if (source->is_held)
        page_plain(&page, "; it was paused throughout, for lack of memory to copy it");
    else if (!source->is_core)
        page_plain(&page, "; it was paused for %s", text_duration(source->pause_us).text);
    page_plain(&page, ".\n");
    page_warnings(&page);
    if (!snapshot->usable_sizes)
        page_plain(&page, "This ends era %zu. What it allocates from now on is of era %zu.\n",
                   snapshot->era_stamps.count, snapshot->era_stamps.count + 1);
    else if (!snapshot->runtime)
        page_plain(&page, "Sizes are as malloc rounds them. Under 'dowse run' they are "
                          "exact, and blocks have stacks and ages.\n");
    if (resident_is_worth_showing(&snapshot->resident)) {
        page_plain(&page, "\n");
        resident_report_snapshot(&page, snapshot);
    }
    page_next(&page, "Who holds it", "holders", "");
    page_write(&page, stderr);
}

/* A default name is claimed first, since another snapshot may be choosing its own just now. */
static struct error *save(const struct recording *recording, const char *pattern, char **path)
{
    for (;; free(TAKE(*path))) {
        struct error *error = snapshot_recording_path(recording, pattern, path);
        if (error || pattern)
            return error ?: recording_save(recording, *path);
        AUTO(close) int claim = open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (claim < 0 && errno == EEXIST && access(*path, F_OK) == 0)
            continue;
        error = recording_save(recording, *path);
        if (error && claim >= 0)
            unlink(*path);
        return error;
    }
}

static struct error *take(const struct snapshot_request *request)
{
    struct error *error = snapshot_recording_check_path(request->output);
    SCOPED(module_cache_deinit) struct module_cache cache = {0};
    SCOPED(snapshot_source_deinit) struct snapshot_source source = {0};
    AUTO(recording_destroy) struct recording *recording = NULL;
    if (error || (error = open_source(request, &source)) ||
        (error = snapshot_recording_create(&source, &request->options, &cache, &recording)))
        return error;
    target_destroy(TAKE(source.target));
    if (!request->quiet)
        progress_stage("Writing the file");
    AUTO(free) char *path = NULL;
    if ((error = save(recording, request->output, &path)))
        return error;
    progress_end();
    struct report_style style = {.colour = cli_wants_colour(stderr), .path = path};
    if (request->quiet)
        summary_print_warnings(stderr, recording, &style);
    else
        print_summary(recording, &source, &style);
    return NULL;
}

static int snapshot_main(int argc, char **argv)
{
    struct snapshot_request request = {0};
    SCOPED(text_vector_deinit) struct text_vector directories = {0};
    const struct cli_option options[] = {
        {"-o, --output FILE",
         "Where it goes (default: PROG.PID.dowse, or PROG.PID.N.dowse for a later or tracked one). "
         "%p is the process ID, %q{VAR} a variable",
         .text = &request.output},
        {"-q, --quiet", "Print only warnings", .flag = &request.quiet},
        {"--contents", "Save the objects' bytes too. They may hold secrets",
         .flag = &request.options.keeps_data},
        {"--no-mappings", "Make no objects of the program's own mappings, which is quicker",
         .flag = &request.options.skips_mappings},
        recorder_cast_option(&request.options.casts),
        {"--sysroot DIR", "Where a core's program and libraries are, under their own paths",
         .text = &request.search.sysroot},
        {"--debug-dir DIR", "Look for debug files here too", .list = &directories},
        {0}};
    options_parse(&snapshot_command, argc, argv, options);
    if (argc - optind != 1)
        cli_usage_error(&snapshot_command, "name one process ID or one core file");
    request.operand = argv[optind];
    request.search.directories = directories.items;
    request.search.directory_count = directories.count;
    request.options.search = &request.search;
    request.options.on_stage = request.quiet ? NULL : progress_stage;
    int status = cli_finish(take(&request));
    text_vector_deinit(&request.options.casts);
    return status;
}

const struct command snapshot_command = {
    .name = "snapshot",
    .summary = "Save the heap graph of a running process or a core file",
    .help =
        "Usage: dowse snapshot [OPTIONS] PID|CORE\n\n"
        "Pauses the process for one copy of its memory, and saves its live objects, the pointers\n"
        "between them and their names, for 'dowse holders', 'why', 'census', 'leaks' and 'diff'.\n"
        "The objects are malloc's blocks and the parts of the program's own mappings. It\n"
        "says where the resident memory is. A process under 'dowse run' also gives exact\n"
        "sizes, allocation stacks and ages, and each snapshot of it starts a new era. The ID\n"
        "of that dowse will do too. A snapshot waits for any other of the same process.\n",
    .examples = "  dowse snapshot -o server.dowse $(pidof server) && dowse holders server.dowse\n"
                "  dowse snapshot -o crash.dowse core.4711\n",
    .main = snapshot_main,
};
