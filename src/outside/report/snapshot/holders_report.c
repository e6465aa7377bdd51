#include "report/snapshot/holders_report.h"

#include <string.h>

enum {
    NAME_BYTES = 70,
    /* After so many holders, text stops at one that is this much smaller than its least row. */
    LEAST_HOLDERS = 5,
    SMALL_HOLDER_SHARE = 10
};

struct holder_printer {
    struct page *page;
    struct json *json;
    const struct holder_tree *tree;
    struct holders_cut cut;
    struct path_writer *paths;
    int bytes_columns, count_columns;
};

/* In a tree of owners, @retained stands beside the figures. It is NULL below an owner. */
static void print_figures(struct holder_printer *printer, struct amount amount, uint32_t level,
                          const struct amount *retained)
{
    page_format(printer->page, level ? INK_PLAIN : INK_STRONG, "%*s", printer->bytes_columns,
                text_count(amount.bytes).text);
    page_format(printer->page, INK_FAINT, " %4s",
                text_percent(amount.bytes, printer->tree->total.bytes).text);
    page_plain(printer->page, "  %*s  ", printer->count_columns, text_count(amount.blocks).text);
    if (printer->tree->retained)
        page_format(printer->page, INK_FAINT, "%*s  ", printer->bytes_columns,
                    retained ? text_count(retained->bytes).text : "");
    page_plain(printer->page, "%*s", (int)level * 2, "");
}

/* NULL unless @holder is an owner and a root. */
static const struct amount *retained_by(const struct holder_tree *tree, const struct holder *holder)
{
    return tree->retained && holder->rank != RANK_LOST
               ? &tree->retained[holder - tree->holders->items]
               : NULL;
}

static void print_objects(struct holder_printer *printer, const struct holder_row *row)
{
    struct page *page = printer->page;
    if (row->own.blocks > 1)
        page_plain(page, "%s × ", text_count(row->own.blocks).text);
    page_object(page, printer->tree->shapes.inspection,
                holder_row_shape(printer->tree, row)->example, true);
    if (row->own.blocks && row->least_bytes == row->most_bytes)
        page_format(page, INK_FAINT, ", %s", text_size(row->most_bytes).text);
    else if (row->own.blocks)
        page_format(page, INK_FAINT, ", %s to %s", text_size(row->least_bytes).text,
                    text_size(row->most_bytes).text);
    page_plain(page, "\n");
}

static void print_step(struct holder_printer *printer, const struct holder_row *row)
{
    const struct path_shape *shape = holder_row_shape(printer->tree, row);
    const char *text = holder_row_has_step(printer->tree, row)
                           ? path_text(printer->paths, row->shape, shape->depth)
                           : "";
    if (*text)
        page_plain(printer->page, "%s  ", page_name(printer->page, text, NAME_BYTES));
}

static void print_children(struct holder_printer *printer, const struct holder_row *row,
                           uint32_t level)
{
    struct amount rest = {0};
    uint32_t hidden = 0;
    for (uint32_t i = 0; i < row->child_count; i++) {
        const struct holder_row *child = holder_row_at(printer->tree, row->first_child + i);
        if (holder_row_shape(printer->tree, child)->depth > printer->cut.depth)
            return;
        if (i >= printer->cut.children || child->whole.bytes < printer->cut.least_bytes) {
            amount_add(&rest, child->whole);
            hidden++;
            continue;
        }
        print_figures(printer, child->whole, level, NULL);
        print_step(printer, child);
        print_objects(printer, child);
        print_children(printer, child, level + 1);
    }
    if (hidden && hidden < row->child_count && rest.bytes >= printer->cut.least_bytes) {
        print_figures(printer, rest, level, NULL);
        page_format(printer->page, INK_FAINT, "and %s\n", text_counted(hidden, "smaller row").text);
    }
}

/* A holder with one pointer shares a line with what that points to. */
static void print_holder(struct holder_printer *printer, const struct holder_row *row)
{
    struct page *page = printer->page;
    const struct holder *holder = holder_of_row(printer->tree, row);
    const struct holder_row *only = holder_row_joined(printer->paths, printer->tree, row);
    const char *name = holder_name(printer->tree, holder);
    bool is_joined = only && printer->cut.depth;
    print_figures(printer, row->whole, 0, retained_by(printer->tree, holder));
    page_plain(page, "%s", holder->sharer_count ? "shared by " : "");
    page_format(page, holder->rank == RANK_LOST ? INK_BAD : INK_STRONG, "%s",
                page_name(page, is_joined ? path_text(printer->paths, only->shape, 1) : name,
                          holder->sharer_count ? 2 * NAME_BYTES : NAME_BYTES));
    page_plain(page, "%s%s", holder->rank == RANK_WEAK ? " (weak)" : "", is_joined ? "  " : "\n");
    if (is_joined)
        print_objects(printer, only);
    print_children(printer, is_joined ? only : row, 1);
}

struct holders_cut holders_cut_for_text(const struct holder_tree *tree)
{
    return (struct holders_cut){
        .holders = 10, .children = 5, .depth = 10, .least_bytes = tree->total.bytes / 50};
}

void holders_text(struct page *page, const struct holder_tree *tree, struct holders_cut cut)
{
    const struct inspection *inspection = tree->shapes.inspection;
    if (!tree->holder_count) {
        page_plain(page, "There is no %s to show.\n", snapshot_noun(inspection->snapshot));
        return;
    }
    SCOPED(path_writer_deinit) struct path_writer paths = {.shapes = &tree->shapes};
    struct holder_printer printer = {
        .page = page,
        .tree = tree,
        .cut = cut,
        .paths = &paths,
        .bytes_columns = max_u64(strlen(text_count(tree->total.bytes).text), strlen("Retained")),
        .count_columns = max_u64(strlen(text_count(tree->total.blocks).text), strlen("Objects"))};
    page_format(page, INK_FAINT, "%*s       %*s  ", printer.bytes_columns,
                tree->retained ? "Owned" : "Retained", printer.count_columns,
                inspection->snapshot->runtime ? "Objects" : "Blocks");
    if (tree->retained)
        page_line(page, INK_FAINT, "%*s  Owner", printer.bytes_columns, "Retained");
    else
        page_line(page, INK_FAINT, "Holder");
    struct amount rest = tree->total;
    size_t shown = 0;
    for (; shown < min_u64(tree->holder_count, cut.holders); shown++) {
        const struct holder_row *row = holder_row_at(tree, shown);
        if (shown >= LEAST_HOLDERS && row->whole.bytes < cut.least_bytes / SMALL_HOLDER_SHARE)
            break;
        print_holder(&printer, row);
        rest = (struct amount){rest.bytes - row->whole.bytes, rest.blocks - row->whole.blocks};
    }
    if (rest.blocks) {
        print_figures(&printer, rest, 0, NULL);
        page_format(page, INK_FAINT, "and %s\n",
                    text_counted(tree->holder_count - shown,
                                 tree->retained ? "smaller owner" : "smaller holder")
                        .text);
    }
}

static void write_children(struct holder_printer *printer, const struct holder_row *row)
{
    struct json *json = printer->json;
    json_begin_array(json, "children");
    for (uint32_t i = 0; i < row->child_count && i < printer->cut.children; i++) {
        const struct holder_row *child = holder_row_at(printer->tree, row->first_child + i);
        const struct path_shape *shape = holder_row_shape(printer->tree, child);
        if (shape->depth > printer->cut.depth || child->whole.bytes < printer->cut.least_bytes)
            break;
        json_begin_object(json, NULL);
        json_string(json, "name", path_text(printer->paths, child->shape, 1));
        json_amount(json, printer->tree->retained ? "owned" : "retained", child->whole);
        json_amount(json, "own", child->own);
        json_begin_object(json, "example");
        snapshot_json_object(json, printer->tree->shapes.inspection, shape->example);
        json_end_object(json);
        write_children(printer, child);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_holder(struct holder_printer *printer, const struct holder_row *row)
{
    static const char *const ranks[] = {"root", "root", "weak", "lost"};
    struct json *json = printer->json;
    const struct holder_tree *tree = printer->tree;
    const struct holder *holder = holder_of_row(tree, row);
    json_string(json, "kind", holder->sharer_count ? "shared" : ranks[holder->rank]);
    json_begin_array(json, "shared_by");
    for (uint32_t i = 0; i < holder->sharer_count && i < MOST_SHARERS; i++)
        json_string(json, NULL, holder_name(tree, &tree->holders->items[holder->sharers[i]]));
    json_end_array(json);
    json_amount(json, "retained", row->whole);
}

void holders_json(struct json *json, const struct holder_tree *tree, struct holders_cut cut)
{
    SCOPED(path_writer_deinit) struct path_writer paths = {.shapes = &tree->shapes};
    struct holder_printer printer = {NULL, json, tree, cut, .paths = &paths};
    json_begin_array(json, tree->retained ? "owners" : "holders");
    for (size_t i = 0, written = 0; i < tree->holder_count && written < cut.holders; i++) {
        const struct holder_row *row = holder_row_at(tree, i);
        const struct holder *holder = holder_of_row(tree, row);
        size_t index = holder - tree->holders->items;
        if (tree->retained && index == owners_lost(tree->shapes.inspection->owners))
            continue;
        json_begin_object(json, NULL);
        json_string(json, "name", holder_name(tree, holder));
        if (tree->retained) {
            json_amount(json, "owned", row->whole);
            json_amount(json, "retained", tree->retained[index]);
        } else {
            write_holder(&printer, row);
        }
        write_children(&printer, row);
        json_end_object(json);
        written++;
    }
    json_end_array(json);
}

void holders_page_next(struct page *page, const struct holder_tree *tree)
{
    for (uint32_t i = 0; i < tree->holder_count; i++) {
        const struct holder *holder = holder_of_row(tree, holder_row_at(tree, i));
        if (holder->rank != RANK_LOST) {
            SCOPED(buffer_deinit) struct buffer filter = {0};
            filter_append_quoted(&filter, tree->retained ? FIELD_OWNER : FIELD_HOLDER,
                                 holder_name(tree, holder));
            page_next(page, "The paths in full", "why", buffer_text(&filter));
            return;
        }
    }
}
