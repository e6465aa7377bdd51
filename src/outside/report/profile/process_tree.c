#include "report/profile/process_tree.h"

#include "analysis/sites/totals.h"
#include "recording/verdict.h"
#include "report/profile/summary.h"
#include "report/text.h"

enum {
    MOST_IN_TREE = 20,
    MOST_PROGRAMS = 10,
    MOST_WORST = 5,
    PROGRAM_CHARACTERS = 40,
};

void process_tree_add(struct process_tree *tree, const struct recording *recording,
                      const struct report_style *style)
{
    const struct process_info *process = &recording->process;
    struct totals totals = totals_of(recording);
    struct process_row row = {
        .pid = process->pid,
        .parent_pid = process->parent_pid,
        .program = strings_intern(&tree->programs,
                                  path_base(recording_text(recording, process->executable))),
        .peak_bytes = recording->peak.bytes,
        .lost_bytes = totals.leaks[LEAK_DEFINITE].bytes + totals.leaks[LEAK_INDIRECT].bytes,
        .instructions = costs_total(&recording->costs),
        .needs_a_look = recording->errors.count ||
                        recording->warnings.count > (recording->sample_bytes != 0) ||
                        (!verdict_is_complete(recording) && !recording->sample_bytes),
    };
    tree->has_costs |= recording->costs.are_counted;
    size_t line_bytes;
    FILE *line = open_memstream(&row.line, &line_bytes);
    summary_print_line(line, recording, style);
    fclose(line);
    process_row_vector_push(&tree->rows, row);
}

DEFINE_ORDER(compare_pids, struct process_row, pid)

static size_t parent_of(const struct process_row_vector *rows, size_t child)
{
    for (size_t i = 0; i < child; i++)
        if (rows->items[i].pid == rows->items[child].parent_pid)
            return i;
    return SIZE_MAX;
}

static void print_below(FILE *out, const struct process_row_vector *rows, size_t parent, int depth)
{
    for (size_t i = 0; i < rows->count; i++) {
        if (parent_of(rows, i) == parent) {
            fprintf(out, "%*s%s", 2 * depth, "", rows->items[i].line);
            print_below(out, rows, i, depth + 1);
        }
    }
}

static int compare_worst_first(const void *left, const void *right)
{
    const struct process_row *a = left, *b = right;
    return compare_u64(b->needs_a_look, a->needs_a_look)
               ?: compare_u64(b->instructions, a->instructions)
               ?: compare_u64(b->lost_bytes, a->lost_bytes)
               ?: compare_u64(b->peak_bytes, a->peak_bytes);
}

static void print_program(FILE *out, const struct process_tree *tree, uint32_t program)
{
    uint64_t count = 0, peak_bytes = 0, lost_bytes = 0, instructions = 0;
    VECTOR_EACH (row, &tree->rows) {
        if (row->program == program) {
            count++;
            peak_bytes = max_u64(peak_bytes, row->peak_bytes);
            lost_bytes += row->lost_bytes;
            instructions += row->instructions;
        }
    }
    SCOPED(buffer_deinit) struct buffer name = {0};
    text_append_clipped(&name, strings_get(&tree->programs, program), PROGRAM_CHARACTERS);
    if (tree->has_costs)
        fprintf(out, "%11s %17s  %s\n", text_count(count).text, text_count(instructions).text,
                buffer_text(&name));
    else
        fprintf(out, "%11s %13s %11s  %s\n", text_count(count).text, text_size(peak_bytes).text,
                text_size(lost_bytes).text, buffer_text(&name));
}

static void print_by_program(FILE *out, const struct process_tree *tree)
{
    size_t program_count = tree->programs.texts.count, shown = 0;
    AUTO(free) bool *is_shown = NEW_ARRAY(bool, program_count + 1);
    if (tree->has_costs)
        fprintf(out, "%11s %17s  program\n", "processes", "instructions");
    else
        fprintf(out, "%11s %13s %11s  program\n", "processes", "highest peak", "lost");
    VECTOR_EACH (row, &tree->rows) {
        if (!is_shown[row->program] && shown++ < MOST_PROGRAMS)
            print_program(out, tree, row->program);
        is_shown[row->program] = true;
    }
    if (shown > MOST_PROGRAMS)
        fprintf(out, "  ... and %s\n", text_counted(shown - MOST_PROGRAMS, "more program").text);
    fputs("\nThe first to look at:\n", out);
    for (size_t i = 0; i < MOST_WORST; i++)
        fputs(tree->rows.items[i].line, out);
}

void process_tree_print(FILE *out, struct process_tree *tree)
{
    if (!tree->rows.count)
        return;
    fprintf(out, "\nOther processes (%s), each with a recording of its own:\n",
            text_count(tree->rows.count).text);
    if (tree->rows.count <= MOST_IN_TREE) {
        VECTOR_SORT(&tree->rows, compare_pids);
        print_below(out, &tree->rows, SIZE_MAX, 0);
    } else {
        VECTOR_SORT(&tree->rows, compare_worst_first);
        print_by_program(out, tree);
    }
}

void process_tree_deinit(struct process_tree *tree)
{
    VECTOR_EACH (row, &tree->rows)
        free(row->line);
    process_row_vector_deinit(&tree->rows);
    strings_deinit(&tree->programs);
}
