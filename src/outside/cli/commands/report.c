/* dowse report */
#include "capture/run/live.h"
#include "cli/cli.h"
#include "cli/inspecting.h"
#include "report/profile/summary.h"
#include "report/snapshot/series_report.h"
#include "report/snapshot/snapshot_report.h"

static struct error *report_snapshot(struct reading *reading)
{
    struct inspection *inspection = &reading->inspection;
    struct error *error = inspecting_open(reading, 0);
    if (error || (error = inspection_adopt_leaks(inspection)) ||
        (error = inspection_prepare(inspection, 0, FIELD_BIT(FIELD_OWNER))) ||
        (reading->json && (error = inspection_prepare_dominators(inspection))))
        return error;
    progress_end();
    inspection_adopt_resident(inspection);
    inspection->announce = NULL;
    if (reading->json)
        snapshot_report_json(inspecting_json(reading), inspection);
    else
        snapshot_report_print(reading_page(reading), inspection);
    return NULL;
}

static int report_main(int argc, char **argv)
{
    SCOPED(reading_deinit)
    struct reading reading = {&report_command, .takes_ghc_profiles = true, .takes_processes = true};
    const struct cli_option options[] = {
        reading_snapshot_option(&reading), reading_ignore_option(&reading.ignored_edges), {0}};
    reading_parse(&reading, argc, argv, options);
    struct error *error = reading_open(&reading, argc, argv);
    if (!error && reading.live && !(error = live_record(reading.live, true, &reading.recording)))
        reading_apply_choices(&reading);
    if (error)
        return cli_finish(error);
    if (inspecting_is_about_snapshot(&reading))
        error = report_snapshot(&reading);
    else if (reading.recording->series.censuses.count && reading.json)
        series_report_json(reading_json(&reading), reading.recording, reading.snapshot);
    else if (reading.recording->series.censuses.count)
        series_report_print(stdout, reading.recording, reading.snapshot, &reading.style);
    else if (reading.json)
        recording_json_report(reading_json(&reading), reading.recording);
    else
        summary_print(stdout, reading.recording, &reading.style);
    return reading_finish(&reading, error);
}

const struct command report_command = {
    .name = "report",
    .summary = "Summarise a recording: totals, the largest leaks and the peak",
    .help =
        "Usage: dowse report FILE|PID [OPTIONS]\n\n"
        "Says how the process ended, what it allocated, what it lost and where the memory\n"
        "was at its peak. This is the summary that 'dowse run' prints. For a snapshot, it says\n"
        "what is lost, who holds the rest and what that is made of.\n",
    .examples = "  dowse report server.4711.dowse\n"
                "  dowse report server.4711.dowse --json | jq .peak.bytes\n",
    .main = report_main,
};
