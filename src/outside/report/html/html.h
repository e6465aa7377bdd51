/* The HTML report: one file with its data, its scripts and their libraries. */
#pragma once

#include "analysis/graph/holder_tree.h"
#include "report/html/html_tables.h"
#include "report/html/html_writer.h"

struct html_content {
    struct recording *recording;
    const char *file; /* its name, for the reader */
    bool quotes_source;
    const struct holder_tree *holders; /* of the snapshot to show, or NULL */
    const struct html_tables *tables;

    /* What to compare with, or NULL. */
    const struct html_tables *old_tables;
    const struct recording *old_recording;
    const char *old_file;
};

/** Writes under 10 MB, whatever the recording's size. The page says what it leaves out. */
void html_write(FILE *out, const struct html_content *content);

/** The member "holders": the rows that retain most. */
void html_write_holders(struct html_writer *writer, const struct holder_tree *tree);
