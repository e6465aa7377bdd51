/* One summary of the processes that a program started. A zeroed tree is empty. */
#pragma once

#include <stdio.h>

#include "recording/recording.h"
#include "report/page.h"

struct process_row {
    uint32_t pid, parent_pid;
    uint32_t program; /* a string of the tree's */
    uint64_t peak_bytes, lost_bytes, instructions;
    char *line;        /* from summary_print_line */
    bool needs_a_look; /* it has a gap, a warning or an error */
};

DEFINE_VECTOR(process_row_vector, struct process_row)

struct process_tree {
    struct process_row_vector rows;
    struct strings programs;
    bool has_costs;
};

void process_tree_add(struct process_tree *tree, const struct recording *recording,
                      const struct report_style *style);

/** A few processes each get a line, below their parent's. Many are summed by program, and only
 *  the worst get a line. Reorders the rows. */
void process_tree_print(FILE *out, struct process_tree *tree);

void process_tree_deinit(struct process_tree *tree);
