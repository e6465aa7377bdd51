/* The censuses of a recording that the page shows, or compares with another's. */
#pragma once

#include "analysis/census/census.h"
#include "report/html/html_writer.h"

struct html_table {
    const char *key; /* in the URL; two recordings' tables with one key can be compared */
    const char *title;
    bool is_of_snapshot;
    struct census census; /* ranked */
};

DEFINE_VECTOR(html_table_vector, struct html_table)

struct html_tables {
    struct html_table_vector all;
    bool has_usable_sizes;
};

/** Adds one for each telling key that the snapshot can answer. */
struct error *html_tables_add_snapshot(struct html_tables *tables, struct inspection *inspection);

/** Adds those of the recording's sites and of its series, which serve only for comparing. */
void html_tables_add_recording(struct html_tables *tables, struct recording *recording);

void html_tables_deinit(struct html_tables *tables);

bool html_tables_can_compare(const struct html_tables *old, const struct html_tables *new);

/** The member "censuses". */
void html_write_censuses(struct html_writer *writer, const struct html_tables *tables);

/** The member "differences". */
void html_write_differences(struct html_writer *writer, const struct html_tables *old,
                            const struct html_tables *new);
