/* Source text with the cost of each line. */
#include "report/costs/costs_report.h"

#include <string.h>

#include "report/source.h"

enum {
    CONTEXT_LINES = 2,
    MOST_CHARACTERS = 160,
    COST_COLUMNS = 15,
};

struct costly_line {
    uint32_t file, line;
    const struct cost_row *row;
};

DEFINE_VECTOR(costly_line_vector, struct costly_line)

/** A source file that is being printed from its start towards its end. */
struct source_printer {
    struct page *page;
    struct buffer text;
    char *rest; /* NULL at the end, or if there is no file */
    uint32_t next_line;
};

static int compare_lines(const void *first, const void *second)
{
    const struct costly_line *a = first, *b = second;
    return compare_u64(a->file, b->file) ?: compare_u64(a->line, b->line);
}

static char *take_line(struct source_printer *printer)
{
    printer->next_line++;
    char *line = strsep(&printer->rest, "\n");
    if (line)
        line[strcspn(line, "\r")] = '\0';
    return line;
}

static void print_line(struct source_printer *printer, const struct cost_row *row)
{
    struct page *page = printer->page;
    uint64_t called = row ? row->inclusive - min_u64(row->self, row->inclusive) : 0;
    page_plain(page, "%*s %*s ", COST_COLUMNS, row ? text_count(row->self).text : "", COST_COLUMNS,
               called ? text_count(called).text : "");
    page_format(page, INK_FAINT, "%6u | ", printer->next_line);
    SCOPED(buffer_deinit) struct buffer expanded = {0};
    for (const char *c = take_line(printer); c && *c; c++)
        do
            buffer_push(&expanded, *c == '\t' ? ' ' : *c);
        while (*c == '\t' && expanded.count % 8);
    text_append_clipped(&page->text, buffer_text(&expanded), MOST_CHARACTERS);
    page_plain(page, "\n");
}

static void open_file(struct source_printer *printer, uint32_t file)
{
    const struct recording *recording = printer->page->recording;
    uint64_t changed_unix_us = 0;
    printer->text.count = 0;
    printer->next_line = 1;
    bool is_there = source_read(&printer->text, recording_text(recording, file), &changed_unix_us);
    printer->rest = is_there ? buffer_text(&printer->text) : NULL;
    page_format(printer->page, INK_FAINT, "%*s %*s        ", COST_COLUMNS, "self", COST_COLUMNS,
                "in calls");
    page_plain(printer->page, "%s", page_string(printer->page, file));
    if (!is_there)
        page_format(printer->page, INK_DOUBTFUL, "  (the file is not here)");
    else if (changed_unix_us > recording->process.start_unix_us)
        page_format(printer->page, INK_DOUBTFUL, "  (the file has changed since the run)");
    page_plain(printer->page, "\n");
}

/* Prints the lines up to @line that lie near the last costly one, or near @line. */
static void advance(struct source_printer *printer, uint32_t line, bool is_first)
{
    for (unsigned i = 0;
         !is_first && i < CONTEXT_LINES && printer->rest && printer->next_line < line; i++)
        print_line(printer, NULL);
    if (!is_first && printer->rest && printer->next_line + CONTEXT_LINES < line &&
        line != UINT32_MAX)
        page_format(printer->page, INK_FAINT, "%*s\n", 2 * COST_COLUMNS + 8, "...");
    while (line != UINT32_MAX && printer->rest && printer->next_line < line) {
        if (printer->next_line + CONTEXT_LINES < line)
            take_line(printer);
        else
            print_line(printer, NULL);
    }
    printer->next_line = line;
}

static void print_lines(struct page *page, const struct costly_line_vector *lines)
{
    struct source_printer printer = {.page = page};
    VECTOR_EACH (line, lines) {
        bool is_first = line == lines->items || line[-1].file != line->file;
        if (is_first)
            open_file(&printer, line->file);
        advance(&printer, line->line, is_first);
        print_line(&printer, line->row);
        if (line + 1 == lines->items + lines->count || line[1].file != line->file)
            advance(&printer, UINT32_MAX, false);
    }
    buffer_deinit(&printer.text);
}

static void print_function(struct page *page, const struct cost_row *function,
                           const struct cost_row_vector *rows)
{
    const struct recording *recording = page->recording;
    SCOPED(costly_line_vector_deinit) struct costly_line_vector lines = {0};
    uint64_t unplaced = 0;
    VECTOR_EACH (row, rows) {
        const struct frame *frame = place_frame(recording, row->place);
        if (frame->function != place_frame(recording, function->place)->function ||
            row->thread != function->thread)
            continue;
        if (frame->file && frame->line)
            costly_line_vector_push(&lines, (struct costly_line){frame->file, frame->line, row});
        else
            unplaced += row->self;
    }
    VECTOR_SORT(&lines, compare_lines);
    page_plain(page, "\n");
    page_frame(page, function->place, GRAIN_FUNCTION, INK_STRONG);
    if (function->thread != NO_INDEX)
        page_plain(page, " in thread %u", recording->threads.items[function->thread].number);
    page_plain(page, ": %s self, %s inclusive\n", text_count(function->self).text,
               text_count(function->inclusive).text);
    print_lines(page, &lines);
    if (unplaced)
        page_plain(page, "%*s %*s        with no source line\n", COST_COLUMNS,
                   text_count(unplaced).text, COST_COLUMNS, "");
}

void costs_page_source(struct page *page, const struct cost_listing *functions,
                       const struct cost_row_vector *lines)
{
    for (size_t i = 0; i < functions->shown; i++)
        print_function(page, &functions->rows.items[i], lines);
}
