/* dowse merge */
#include "analysis/merge/merge.h"

#include "analysis/merge/outliers.h"
#include "cli/options.h"
#include "formats/load.h"
#include "recording/container.h"
#include "recording/file.h"
#include "report/profile/summary.h"

/* Where a process can be read again. */
struct share_source {
    const char *path;
    uint32_t share; /* NO_INDEX if the file has only that process */
};

DEFINE_VECTOR(share_source_vector, struct share_source)

struct merge_job {
    struct merge *merge;
    struct container_writer *writer;
    struct share_source_vector sources; /* by share */
};

static void job_deinit(struct merge_job *job)
{
    merge_destroy(job->merge);
    container_writer_destroy_cleanup(&job->writer);
    share_source_vector_deinit(&job->sources);
}

static struct error *load_source(struct share_source source, struct recording **out)
{
    return source.share == NO_INDEX ? load_recording_or_profile(source.path, out)
                                    : recording_load_share(source.path, source.share, out);
}

static struct error *add_process(struct merge_job *job, struct recording *process,
                                 struct share_source source, const char *name)
{
    struct error *error = merge_add(job->merge, process, name);
    if (error)
        return error;
    return recording_write_share(job->writer, share_source_vector_push(&job->sources, source),
                                 process);
}

static struct error *add_file(struct merge_job *job, const char *path)
{
    AUTO(recording_destroy) struct recording *recording = NULL;
    struct share_source source = {path, NO_INDEX};
    struct error *error = load_source(source, &recording);
    if (error)
        return error;
    if (!recording->sites.count && (recording->snapshots.count || recording->series.censuses.count))
        return error_new("%s has only snapshots or censuses, which cannot be added up; 'dowse "
                         "diff' compares two",
                         path);
    if (!recording->shares.count)
        return add_process(job, recording, source, path);
    for (source.share = 0; source.share < recording->shares.count; source.share++) {
        AUTO(recording_destroy) struct recording *process = NULL;
        const char *name = recording_text(recording, recording->shares.items[source.share].file);
        if ((error = load_source(source, &process)) ||
            (error = add_process(job, process, source, name)))
            return error;
    }
    return NULL;
}

/* Only now is it known which processes stand out, so those few are read a second time. */
static struct error *locate_outliers(struct merge_job *job, struct recording *sum)
{
    VECTOR_EACH (outlier, &sum->outliers) {
        AUTO(recording_destroy) struct recording *process = NULL;
        struct error *error = load_source(job->sources.items[outlier->share], &process);
        if (error)
            return error;
        merge_renumber(job->merge, process);
        outlier_locate(outlier, sum, process);
    }
    return NULL;
}

/* The header is written before the parts are read, and their gaps are known only then. What cannot
 * be opened here is complained of later. */
static enum container_version version_for_sum(char *const *paths)
{
    enum container_version version = CONTAINER_WITH_UNCHECKED;
    for (; *paths; paths++) {
        AUTO(container_destroy) struct container *file = NULL;
        error_destroy(container_open(*paths, &file));
        if (file && file->version > version)
            version = file->version;
    }
    return version;
}

static struct error *merge_files(char *const *paths, const char *output, bool quiet)
{
    SCOPED(job_deinit) struct merge_job job = {.merge = merge_create()};
    struct error *error = container_writer_create(output, version_for_sum(paths), &job.writer);
    for (; !error && *paths; paths++)
        error = add_file(&job, *paths);
    if (error)
        return error;
    struct recording *sum = merge_finish(job.merge);
    if ((error = locate_outliers(&job, sum)) || (error = recording_write(job.writer, sum)))
        return error;
    struct report_style style = {.colour = cli_wants_colour(stderr), .path = output};
    (quiet ? summary_print_warnings : summary_print)(stderr, sum, &style);
    return NULL;
}

static int merge_main(int argc, char **argv)
{
    const char *output = NULL;
    bool quiet = false;
    const struct cli_option options[] = {
        {"-o, --output OUT", "Where the merged recording goes", .text = &output},
        {"-q, --quiet", "Print only warnings, and no summary", .flag = &quiet},
        {0}};
    options_parse(&merge_command, argc, argv, options);
    if (!output)
        cli_usage_error(&merge_command, "name the new recording with -o");
    if (optind == argc)
        cli_usage_error(&merge_command, "name the recordings to merge");
    return cli_finish(merge_files(argv + optind, output, quiet));
}

const struct command merge_command = {
    .name = "merge",
    .summary = "Add up the recordings of many processes, and find those that stand out",
    .help = "Usage: dowse merge -o OUT [OPTIONS] FILE...\n\n"
            "Joins sites by build ID and offset. Reading commands then show the sum, or with\n"
            "--process one process's share. A FILE may be a merged recording, and may be OUT.\n",
    .examples = "  mpirun -n 4 dowse run -q -o 'job.%q{OMPI_COMM_WORLD_RANK}.dowse' -- ./app\n"
                "  dowse merge -o job.dowse job.*.dowse\n"
                "  dowse leaks job.dowse --process 2\n",
    .main = merge_main,
};
