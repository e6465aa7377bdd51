/* The dominator tree of the page. */
#include "report/html/html.h"

#include "report/profile/recording_json.h"
#include "report/text.h"

enum {
    MOST_ROWS = 10000,
    MOST_DEPTH = 100,
    NAME_BYTES = 120,
    PATH_CHARACTERS = 600
};

/* A row of the page is the same as one of the tree, or joins a holder and its only pointer. */
struct shown_row {
    const struct holder_row *row, *holder; /* the second is NULL below the top */
    uint32_t parent;
};

DEFINE_VECTOR(shown_row_vector, struct shown_row)

struct lister {
    struct html_writer *writer;
    const struct holder_tree *tree;
    struct path_writer paths;
    struct shown_row_vector shown; /* the page numbers them from 1 */
    size_t joined;
};

static void lister_deinit(struct lister *lister)
{
    path_writer_deinit(&lister->paths);
    shown_row_vector_deinit(&lister->shown);
}

/* What a row must retain to be among the @most largest. */
static uint64_t least_bytes(const struct holder_tree *tree, size_t most)
{
    SCOPED(u64_vector_deinit) struct u64_vector sizes = {0};
    VECTOR_EACH (row, &tree->rows)
        u64_vector_push(&sizes, row->whole.bytes);
    VECTOR_SORT(&sizes, order_u64_falling);
    return sizes.count > most ? sizes.items[most - 1] : 0;
}

/* Rows that tie with the least can fill the page, so they only take room that is left. */
static void choose_rows(struct lister *lister)
{
    const struct holder_tree *tree = lister->tree;
    size_t most = html_limit(lister->writer, MOST_ROWS), ties = 0;
    uint64_t least = least_bytes(tree, most);
    struct holder_row top = {.child_count = tree->holder_count};
    for (size_t parent = 0; parent <= lister->shown.count; parent++) {
        const struct holder_row *above = parent ? lister->shown.items[parent - 1].row : &top;
        if (parent && holder_row_shape(tree, above)->depth >= MOST_DEPTH)
            continue;
        for (uint32_t i = 0; i < above->child_count; i++) {
            const struct holder_row *row = holder_row_at(tree, above->first_child + i);
            if (row->whole.bytes < least || (least && row->whole.bytes == least && ++ties > most))
                break;
            const struct holder_row *only =
                parent ? NULL : holder_row_joined(&lister->paths, tree, row);
            lister->joined += only != NULL;
            shown_row_vector_push(
                &lister->shown, (struct shown_row){only ? only : row, parent ? NULL : row, parent});
        }
    }
}

static void write_step(struct lister *lister, const struct shown_row *shown)
{
    const struct holder_tree *tree = lister->tree;
    const struct holder *holder = shown->holder ? holder_of_row(tree, shown->holder) : NULL;
    SCOPED(buffer_deinit) struct buffer step = {0}, clipped = {0};
    if (shown->row == shown->holder)
        buffer_format(&step, "%s%s", holder->sharer_count ? "shared by " : "",
                      holder_name(tree, holder));
    else if (holder || holder_row_has_step(tree, shown->row))
        path_append(&lister->paths, &step, shown->row->shape,
                    holder_row_shape(tree, shown->row)->depth);
    if (holder && holder->rank == RANK_WEAK)
        buffer_format(&step, " (weak)");
    text_append_clipped(&clipped, buffer_text(&step), NAME_BYTES);
    json_string(&lister->writer->json, "step", buffer_text(&clipped));
    json_bool(&lister->writer->json, "lost", holder && holder->rank == RANK_LOST);
}

static void write_objects(struct lister *lister, const struct holder_row *row)
{
    const struct inspection *inspection = lister->tree->shapes.inspection;
    SCOPED(buffer_deinit) struct buffer name = {0}, path = {0};
    const char *where = NULL;
    if (row->parent != NO_INDEX) {
        uint32_t example = holder_row_shape(lister->tree, row)->example;
        const struct object_type *type = snapshot_type(inspection->snapshot, example);
        uint64_t src = inspection_value(inspection, example, FIELD_SRC);
        /* Objects of one type may come from any line. */
        if (src != SUBJECT_UNKNOWN &&
            (!type || row->own.blocks == 1 || (type->src && !type->constructor)))
            where = recording_text(inspection->recording, src);
        object_append_name(inspection, &name, example);
        text_append_clipped(&path, path_text(&lister->paths, row->shape, 1), PATH_CHARACTERS);
    }
    html_name(lister->writer, "what", buffer_text(&name), NAME_BYTES);
    html_name(lister->writer, "where", where ? path_base(where) : "", NAME_BYTES);
    json_string(&lister->writer->json, "path", buffer_text(&path));
}

void html_write_holders(struct html_writer *writer, const struct holder_tree *tree)
{
    SCOPED(lister_deinit) struct lister lister = {writer, tree, .paths.shapes = &tree->shapes};
    choose_rows(&lister);
    struct json *json = &writer->json;
    JSON_EACH (json, "holders", shown, &lister.shown) {
        json_number(json, "parent", shown->parent);
        write_step(&lister, shown);
        write_objects(&lister, shown->row);
        json_amount(json, "retained", shown->row->whole);
        json_amount(json, "own", shown->row->own);
    }
    size_t hidden = tree->rows.count - lister.shown.count - lister.joined;
    if (hidden)
        html_left_out(writer,
                      "The %s smallest or deepest of the %s rows of holders. The rows above them "
                      "include their sizes; 'dowse holders --limit all' lists them.",
                      text_count(hidden).text, text_count(tree->rows.count).text);
}
