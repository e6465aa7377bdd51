/* The report of each process of a run, in text or in XML, written as things happen. */
#pragma once

#include "cli/valgrind/tool.h"
#include "formats/valgrind/valgrind_xml.h"

/** What has been told of one process. Counts have the errors as bytes and their contexts as blocks.
 */
struct reported_process {
    bool is_silent;  /* by --child-silent-after-fork */
    bool has_closed; /* its report is whole */
    bool is_past_asking;
    uint32_t last_thread;
    struct u32_vector error_numbers; /* in the XML, or NO_INDEX, for each error that was shown */
    struct amount other_errors, other_suppressed; /* that its recording does not list */
    bool has_own_style;                           /* since a client request has changed a flag */
    struct valgrind_style style;
    /* Of the XML document, if the process has its own. */
    bool has_document;
    struct u64_vector counts;
};

DEFINE_VECTOR(reported_process_vector, struct reported_process *)

struct valgrind_reports {
    struct valgrind_options options;
    struct valgrind_sink log, xml;
    int input_fd;
    struct reported_process_vector processes;
    struct map by_pid;
    uint32_t first_pid;
    struct run_orders orders;
    bool has_failed; /* to write */

    /* For the first process's report and status. */
    struct gaps untold;
    size_t failed_elsewhere;
    bool has_errors, has_gaps, first_has_errors, first_has_ended;
};

/** The streams of one process, for as long as one event takes. Of a process that is to be silent,
 *  neither has an `out`. The XML has one only if findings are to go there. */
struct valgrind_report {
    struct valgrind_reports *reports;
    struct reported_process *process;
    struct valgrind_log log;
    struct valgrind_xml xml;
};

/** Opens the outputs that @reports->options name. */
struct error *valgrind_reports_open(struct valgrind_reports *reports);

/** Prints and destroys @error, which may be NULL. Only the first is printed. */
void valgrind_reports_fail(struct valgrind_reports *reports, struct error *error);

/** For `on_start`: the greeting, and the start of the XML. */
void valgrind_reports_start(void *reports, const struct recording *recording, bool is_fork);

/** For `on_error`. */
void valgrind_reports_error(void *reports, const struct recording *recording);

/** @recording describes the process, and has the stacks of what is to be written. */
struct valgrind_report valgrind_report_begin(struct valgrind_reports *reports,
                                             const struct recording *recording);
void valgrind_report_end(struct valgrind_report *report);

static inline bool valgrind_report_is_first(const struct valgrind_report *report)
{
    return report->log.recording->process.pid == report->reports->first_pid;
}

/** Writes @finding, with a suppression if one is wanted, and releases it. Returns its number in the
 *  XML, or NO_INDEX. */
uint32_t valgrind_report_finding(struct valgrind_report *report, struct valgrind_finding finding);

/** The loss records of the recording that the style shows. */
void valgrind_report_leaks(struct valgrind_report *report);

/** Counts @count errors that no recording will list, once they have been written. With
 *  --exit-on-first-error, it also closes the report and has the process exit. */
void valgrind_report_count(struct valgrind_report *report, uint64_t count);

/** Ends the XML, if the process has a document of its own. */
void valgrind_report_close_xml(struct valgrind_report *report);
