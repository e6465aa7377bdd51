/* The chunks that hold a recording's snapshots.
 * Layouts are frozen: add columns and arrays only at the end. */
#include "recording/file.h"

#include <string.h>

#include "base/parallel.h"
#include "recording/packed.h"

enum {
    /* A long array is cut into pieces, each a chunk, so that every core can work on it. */
    PIECE_NUMBERS = 1 << 18,
    PIECE_BITS = 14,
    BATCH_PIECES = 32,
    MOST_SNAPSHOTS = 1 << (32 - PIECE_BITS),
    MAY_BE_ABSENT = SNAPSHOT_WHOLE + 1, /* among a table's flags: older files lack it */
};

static const struct column snapshot_columns[] = {
    COLUMN(struct snapshot, cause),
    COLUMN(struct snapshot, time_us),
    COLUMN(struct snapshot, clock_us),
    COLUMN(struct snapshot, usable_sizes),
    COLUMN(struct snapshot, runtime),
    COLUMN(struct snapshot, total_bytes),
    COLUMN(struct snapshot, total_objects),
    COLUMN(struct snapshot, mapped_bytes),
    COLUMN(struct snapshot, mapped_objects),
    COLUMN(struct snapshot, resident.kernel_bytes),
    COLUMN(struct snapshot, resident.trapped_bytes),
    COLUMN(struct snapshot, resident.trapping_site),
    COLUMN(struct snapshot, resident.trapping_size),
    COLUMN(struct snapshot, resident.ghc_live_bytes),
    COLUMN(struct snapshot, resident.ghc_trapped_bytes),
    COLUMN(struct snapshot, resident.is_estimate),
    COLUMN(struct snapshot, resident.parts[RESIDENT_LIVE]),
    COLUMN(struct snapshot, resident.parts[RESIDENT_OVERHEAD]),
    COLUMN(struct snapshot, resident.parts[RESIDENT_FREE]),
    COLUMN(struct snapshot, resident.parts[RESIDENT_MAPPINGS]),
    COLUMN(struct snapshot, resident.parts[RESIDENT_GHC]),
    COLUMN(struct snapshot, resident.parts[RESIDENT_STACKS]),
    COLUMN(struct snapshot, resident.parts[RESIDENT_FILES]),
    COLUMN(struct snapshot, resident.parts[RESIDENT_DOWSE]),
    COLUMN(struct snapshot, resident.parts[RESIDENT_OTHER]),
};

static const struct column number_columns[] = {{.width_bytes = 4}};

static const struct column root_columns[] = {
    COLUMN(struct heap_root, address, .coding = CODING_DELTA),
    COLUMN(struct heap_root, edge),
    COLUMN(struct heap_root, kind),
    COLUMN(struct heap_root, tid),
};

static const struct column root_name_columns[] = {
    COLUMN(struct root_name, holder, TO_STRING, CODING_DELTA),
    COLUMN(struct root_name, text, TO_STRING, CODING_DELTA),
    COLUMN(struct root_name, is_typed),
    COLUMN(struct root_name, is_weak),
    COLUMN(struct root_name, frame, .coding = CODING_DELTA),
};

static const struct column void_pointer_columns[] = {
    COLUMN(struct void_pointer, type, TO_STRING),
    COLUMN(struct void_pointer, label, TO_TEXT),
};

static const struct column embedding_columns[] = {
    COLUMN(struct embedding, type, TO_TEXT),
    COLUMN(struct embedding, label, TO_STRING),
    COLUMN(struct embedding, heir, TO_STRING),
};

static const struct column type_columns[] = {
    COLUMN(struct object_type, name, TO_STRING),
    COLUMN(struct object_type, closure, TO_STRING),
    COLUMN(struct object_type, constructor, TO_STRING),
    COLUMN(struct object_type, info_name, TO_STRING),
    COLUMN(struct object_type, info_address, .coding = CODING_DELTA),
    COLUMN(struct object_type, src, TO_STRING),
};

static const struct column data_type_columns[] = {
    COLUMN(struct data_type, form, .value_count = DATA_FORM_COUNT),
    COLUMN(struct data_type, target, .coding = CODING_INDEX),
    COLUMN(struct data_type, first_field),
    COLUMN(struct data_type, field_count),
    COLUMN(struct data_type, address_at, .coding = CODING_INDEX),
    COLUMN(struct data_type, length_at, .coding = CODING_INDEX),
    COLUMN(struct data_type, bytes),
    COLUMN(struct data_type, count),
    COLUMN(struct data_type, has_text),
};

static const struct column data_field_columns[] = {
    COLUMN(struct data_field, name, TO_STRING),
    COLUMN(struct data_field, type, .coding = CODING_INDEX),
    COLUMN(struct data_field, offset),
    COLUMN(struct data_field, bit_offset, .value_count = 8),
    COLUMN(struct data_field, bit_count, .value_count = 65),
    COLUMN(struct data_field, value),
    COLUMN(struct data_field, has_value),
};

static const struct column data_part_columns[] = {
    COLUMN(struct data_part, address, .coding = CODING_DELTA),
    COLUMN(struct data_part, bytes),
    COLUMN(struct data_part, name, TO_STRING),
    COLUMN(struct data_part, type),
};

static const struct column outside_text_columns[] = {
    COLUMN(struct outside_text, address, .coding = CODING_DELTA),
    COLUMN(struct outside_text, text, TO_TEXT),
};

static const struct column cost_centre_columns[] = {
    COLUMN(struct cost_centre, name, TO_STRING),
    COLUMN(struct cost_centre, src, TO_STRING),
    COLUMN(struct cost_centre, caller, .coding = CODING_INDEX),
};

static const struct column content_columns[] = {
    COLUMN(struct content, object, .coding = CODING_DELTA),
    COLUMN(struct content, text, TO_STRING),
    COLUMN(struct content, hash),
    COLUMN(struct content, bytes),
};

static const struct column range_columns[] = {
    COLUMN(struct range, start, .coding = CODING_DELTA),
    COLUMN(struct range, end, .coding = CODING_DELTA),
};

static const struct table_layout list_layout = TABLE_LAYOUT(struct snapshot, snapshot_columns),
                                 lengths_layout = TABLE_LAYOUT(uint32_t, number_columns);
static const struct chunk_name list_chunk = {"SNAP", 0};

const struct table snapshot_tables[] = {
    TABLE(struct snapshot, "ERAS", era_stamps, number_columns, SNAPSHOT_OBJECTS, NULL),
    TABLE(struct snapshot, "TYPE", types, type_columns, SNAPSHOT_OBJECTS, "a type"),
    TABLE(struct snapshot, "CCST", cost_centres, cost_centre_columns, SNAPSHOT_OBJECTS,
          "a cost centre"),
    TABLE(struct snapshot, "ROOT", graph.roots, root_columns, SNAPSHOT_POINTERS, NULL),
    TABLE(struct snapshot, "RNAM", root_names, root_name_columns, SNAPSHOT_POINTERS, "a root"),
    TABLE(struct snapshot, "VOID", void_pointers, void_pointer_columns,
          SNAPSHOT_POINTERS | MAY_BE_ABSENT, "a void pointer"),
    TABLE(struct snapshot, "EMBD", embeddings, embedding_columns, SNAPSHOT_POINTERS | MAY_BE_ABSENT,
          "an embedded struct"),
    TABLE(struct snapshot, "DTYP", data_types, data_type_columns, SNAPSHOT_DATA | MAY_BE_ABSENT,
          "a value's type"),
    TABLE(struct snapshot, "DFLD", data_fields, data_field_columns, SNAPSHOT_DATA | MAY_BE_ABSENT,
          "a field"),
    TABLE(struct snapshot, "DVAL", data_parts, data_part_columns, SNAPSHOT_DATA | MAY_BE_ABSENT,
          "a value"),
    TABLE(struct snapshot, "DTXT", outside_texts, outside_text_columns,
          SNAPSHOT_DATA | MAY_BE_ABSENT, "a literal"),
    TABLE(struct snapshot, "HASH", contents, content_columns, SNAPSHOT_DETAILS, "a content hash"),
    TABLE(struct snapshot, "PINS", pinned_blocks, range_columns, SNAPSHOT_DETAILS, NULL),
    TABLE(struct snapshot, "MAPD", mappings, range_columns, SNAPSHOT_OBJECTS | MAY_BE_ABSENT, NULL),
    {0},
};

/* What the numbers of an array stay below. */
enum bound {
    BOUND_NONE,
    BOUND_OBJECTS,
    BOUND_EDGES,
    BOUND_SITES,
    BOUND_TYPES,
    BOUND_STRINGS,
    BOUND_COST_CENTRES,
    BOUND_USES
};

enum {
    FIRST_EDGES = 2, /* the one array that is no vector */
    EDGES,
    IS_REQUIRED_UP_TO = EDGES
};

#define ARRAY(tag, member, packing, bound, part)                                        \
    {                                                                                   \
        tag, offsetof(struct snapshot, member), sizeof *((struct snapshot *)0)->member, \
            PACKING_##packing, BOUND_##bound, SNAPSHOT_##part                           \
    }

static const struct array {
    const char *tag;
    size_t offset;
    uint8_t width_bytes, packing, bound, part;
} arrays[] = {
    ARRAY("OADR", graph.addresses.items, ASCENDING, NONE, OBJECTS),
    ARRAY("OSIZ", graph.sizes.items, PLAIN, NONE, OBJECTS),
    [FIRST_EDGES] = ARRAY("OEDG", graph.first_edges, ASCENDING, EDGES, POINTERS),
    [EDGES] = ARRAY("EDGE", graph.edges.items, EDGE, OBJECTS, POINTERS),
    ARRAY("EWRD", graph.edge_words.items, PLAIN, NONE, LABELS),
    ARRAY("ELAB", edge_labels.items, PLAIN, STRINGS, LABELS),
    ARRAY("OSIT", graph.sites.items, INDEX, SITES, OBJECTS),
    ARRAY("OTYP", object_types.items, INDEX, TYPES, OBJECTS),
    ARRAY("OSTA", graph.stamps.items, PLAIN, NONE, DETAILS),
    ARRAY("OCCS", object_costs.items, INDEX, COST_CENTRES, DETAILS),
    ARRAY("OERA", object_eras.items, INDEX, NONE, DETAILS),
    ARRAY("OUSE", object_uses.items, PLAIN, USES, DETAILS),
};

static struct chunk_name name_of(const char *tag, size_t snapshot, size_t piece)
{
    return chunk_name(tag, snapshot << PIECE_BITS | piece);
}

static struct table_rows array_rows(const struct snapshot *snapshot, size_t array)
{
    if (array != FIRST_EDGES)
        return table_rows_at(snapshot, arrays[array].offset);
    const struct heap_graph *graph = &snapshot->graph;
    return (struct table_rows){.items = graph->first_edges,
                               .count = graph->first_edges ? graph->addresses.count + 1 : 0};
}

static void release_vector(struct snapshot *snapshot, size_t offset)
{
    free(table_rows_at(snapshot, offset).items);
    memset((char *)snapshot + offset, 0, sizeof(struct table_rows));
}

void snapshot_deinit(struct snapshot *snapshot)
{
    heap_graph_deinit(&snapshot->graph);
    for (const struct table *table = snapshot_tables; table->tag; table++)
        release_vector(snapshot, table->offset);
    for (size_t i = 0; i < ARRAY_COUNT(arrays); i++)
        if (i != FIRST_EDGES)
            release_vector(snapshot, arrays[i].offset);
    u32_vector_deinit(&snapshot->object_last_uses);
    buffer_deinit(&snapshot->data);
    snapshot->parts_read = 0;
}

struct array_piece {
    struct chunk_name name;
    struct numbers numbers;
    uint64_t limit;
    struct sealed_chunk sealed;
    struct error *error;
};

DEFINE_VECTOR(array_piece_vector, struct array_piece)

static void add_pieces(struct array_piece_vector *pieces, const struct snapshot *snapshot,
                       size_t index, size_t array, uint64_t limit)
{
    struct table_rows rows = array_rows(snapshot, array);
    const struct array *kind = &arrays[array];
    for (size_t first = 0; first < rows.count; first += PIECE_NUMBERS) {
        struct numbers numbers = {(char *)rows.items + first * kind->width_bytes,
                                  min_u64(PIECE_NUMBERS, rows.count - first), kind->width_bytes,
                                  kind->packing};
        array_piece_vector_push(
            pieces, (struct array_piece){.name = name_of(kind->tag, index, first / PIECE_NUMBERS),
                                         .numbers = numbers,
                                         .limit = limit});
    }
}

/* Keeps the first of several errors. */
static struct error *first_error(struct error *first, struct error *next)
{
    if (first && next)
        error_destroy(next);
    return first ?: next;
}

static void seal_piece(void *pieces, size_t index)
{
    struct array_piece *piece = (struct array_piece *)pieces + index;
    SCOPED(buffer_deinit) struct buffer payload = {0};
    packed_encode(piece->numbers, &payload);
    piece->error = container_seal(payload.items, payload.count, &piece->sealed);
}

static struct error *write_pieces(struct container_writer *writer,
                                  struct array_piece_vector *pieces)
{
    struct error *error = NULL;
    for (size_t first = 0; first < pieces->count && !error; first += BATCH_PIECES) {
        size_t count = min_u64(BATCH_PIECES, pieces->count - first);
        parallel_for(count, seal_piece, pieces->items + first);
        for (size_t i = first; i < first + count; i++) {
            struct array_piece *piece = &pieces->items[i];
            error = first_error(error, piece->error);
            if (!error)
                error = container_write_sealed(writer, piece->name, &piece->sealed);
            buffer_deinit(&piece->sealed.stored);
        }
    }
    return error;
}

static struct error *write_snapshot(struct container_writer *writer,
                                    const struct snapshot *snapshot, size_t index)
{
    uint32_t lengths[ARRAY_COUNT(arrays)];
    SCOPED(array_piece_vector_deinit) struct array_piece_vector pieces = {0};
    for (size_t i = 0; i < ARRAY_COUNT(arrays); i++) {
        lengths[i] = array_rows(snapshot, i).count;
        add_pieces(&pieces, snapshot, index, i, 0);
    }
    struct table_rows rows = {.items = lengths, .count = ARRAY_COUNT(lengths)};
    struct error *error = table_write(writer, name_of("LENS", index, 0), &lengths_layout, rows);
    for (const struct table *table = snapshot_tables; !error && table->tag; table++)
        error = table_write(writer, name_of(table->tag, index, 0), &table->layout,
                            table_rows_at(snapshot, table->offset));
    if (!error && snapshot->data.count)
        error = container_write(writer, name_of("DATA", index, 0), snapshot->data.items,
                                snapshot->data.count);
    return error ?: write_pieces(writer, &pieces);
}

struct error *snapshot_file_write(struct container_writer *writer,
                                  const struct recording *recording)
{
    if (recording->snapshots.count > MOST_SNAPSHOTS)
        return error_new("a recording holds at most 262,144 snapshots");
    SCOPED(snapshot_vector_deinit) struct snapshot_vector list = {0};
    VECTOR_EACH (snapshot, &recording->snapshots) {
        struct snapshot entry = *snapshot;
        entry.total_objects = heap_graph_count(&snapshot->graph);
        entry.total_bytes = VECTOR_SUM(size, &snapshot->graph.sizes, *size);
        struct error *error = write_snapshot(writer, snapshot, snapshot_vector_push(&list, entry));
        if (error)
            return error;
    }
    struct table_rows rows = {.items = list.items, .count = list.count};
    return list.count ? table_write(writer, list_chunk, &list_layout, rows) : NULL;
}

struct error *snapshot_file_list(struct recording *recording)
{
    struct table_rows rows = {0};
    if (!container_find(recording->file, list_chunk))
        return NULL;
    struct error *error = table_read(recording->file, list_chunk, &list_layout, &rows);
    recording->snapshots = (struct snapshot_vector){rows.items, rows.count, rows.capacity};
    if (!error && rows.count > MOST_SNAPSHOTS)
        return container_damaged(recording->file, "it lists %zu snapshots", rows.count);
    return error;
}

struct snapshot_reader {
    const struct recording *recording;
    struct snapshot *snapshot;
    size_t index;
    uint32_t lengths[ARRAY_COUNT(arrays)];
    struct array_piece_vector pieces;
};

static bool has_fitting_length(const struct snapshot_reader *reader, size_t array)
{
    uint64_t objects = reader->snapshot->total_objects, length = reader->lengths[array];
    if (array == EDGES)
        return objects || !length;
    if (array == FIRST_EDGES)
        return length == objects + 1 || (!length && !objects);
    if (!length && array > IS_REQUIRED_UP_TO)
        return true;
    return length == (arrays[array].part == SNAPSHOT_LABELS ? reader->lengths[EDGES] : objects);
}

static struct error *read_lengths(struct snapshot_reader *reader)
{
    const struct container *file = reader->recording->file;
    struct table_rows rows = {0};
    struct error *error =
        table_read(file, name_of("LENS", reader->index, 0), &lengths_layout, &rows);
    if (error)
        return error;
    memcpy(reader->lengths, rows.items,
           min_u64(rows.count, ARRAY_COUNT(arrays)) * sizeof(uint32_t));
    free(rows.items);
    uint64_t plain_bytes = VECTOR_SUM(chunk, &file->chunks, chunk->plain_bytes);
    for (size_t i = 0; i < ARRAY_COUNT(arrays); i++)
        if (!has_fitting_length(reader, i) || reader->lengths[0] >= EDGE_INTERIOR - 1 ||
            reader->lengths[i] / PACKED_MOST_PER_BYTE > plain_bytes)
            return container_damaged(file, "its %s array has the wrong length", arrays[i].tag);
    return NULL;
}

static uint64_t limit_of(const struct snapshot_reader *reader, const struct array *array)
{
    const uint64_t limits[] = {
        [BOUND_NONE] = array->width_bytes == 8 ? UINT64_MAX : UINT64_C(1) << 32,
        [BOUND_OBJECTS] = reader->snapshot->total_objects,
        [BOUND_EDGES] = reader->lengths[EDGES] + UINT64_C(1),
        [BOUND_SITES] = reader->recording->sites.count,
        [BOUND_TYPES] = reader->snapshot->types.count,
        [BOUND_STRINGS] = reader->recording->strings.texts.count + 1,
        [BOUND_COST_CENTRES] = reader->snapshot->cost_centres.count,
        [BOUND_USES] = OBJECT_USE_COUNT,
    };
    return limits[array->bound];
}

static void read_piece(void *context, size_t index)
{
    const struct snapshot_reader *reader = context;
    const struct container *file = reader->recording->file;
    struct array_piece *piece = &reader->pieces.items[index];
    SCOPED(buffer_deinit) struct buffer payload = {0};
    piece->error = container_read(file, piece->name, &payload);
    if (!piece->error && !packed_decode(&payload, piece->numbers, piece->limit))
        piece->error = container_damaged(file, "its %.4s array is malformed", piece->name.tag);
}

static bool follows_in_order(const struct array_piece *piece)
{
    const struct numbers *numbers = &piece->numbers;
    if (numbers->packing != PACKING_ASCENDING || piece->name.instance % (1 << PIECE_BITS) == 0)
        return true;
    const uint64_t *wide = numbers->items;
    const uint32_t *narrow = numbers->items;
    return numbers->width_bytes == 8 ? wide[-1] <= wide[0] : narrow[-1] <= narrow[0];
}

static struct error *read_arrays(struct snapshot_reader *reader, unsigned parts)
{
    for (size_t i = 0; i < ARRAY_COUNT(arrays); i++) {
        if (!(arrays[i].part & parts))
            continue;
        size_t length = i == FIRST_EDGES ? max_u64(reader->lengths[i], 1) : reader->lengths[i];
        struct table_rows rows = {memory_array(length, arrays[i].width_bytes), length, length};
        memcpy((char *)reader->snapshot + arrays[i].offset, &rows,
               i == FIRST_EDGES ? sizeof rows.items : sizeof rows);
        if (reader->lengths[i])
            add_pieces(&reader->pieces, reader->snapshot, reader->index, i,
                       limit_of(reader, &arrays[i]));
    }
    parallel_for(reader->pieces.count, read_piece, reader);
    struct error *error = NULL;
    VECTOR_EACH (piece, &reader->pieces) {
        error = first_error(error, piece->error);
        if (!error && !follows_in_order(piece))
            error = container_damaged(reader->recording->file, "its %.4s array is out of order",
                                      piece->name.tag);
    }
    array_piece_vector_deinit(&reader->pieces);
    return error;
}

static struct error *read_data(const struct snapshot_reader *reader)
{
    const struct container *file = reader->recording->file;
    struct snapshot *snapshot = reader->snapshot;
    struct chunk_name name = name_of("DATA", reader->index, 0);
    if (!container_find(file, name))
        return NULL;
    struct error *error = container_read(file, name, &snapshot->data);
    uint64_t left = snapshot->data.count;
    VECTOR_EACH (size, &snapshot->graph.sizes)
        if (!error && __builtin_sub_overflow(left, *size, &left))
            error = container_damaged(file, "its DATA chunk is too short");
    return error;
}

struct error *recording_read_snapshot(struct recording *recording, size_t index, unsigned parts)
{
    if (!recording->file)
        return NULL;
    struct snapshot *snapshot = &recording->snapshots.items[index];
    parts |= SNAPSHOT_OBJECTS | (parts & SNAPSHOT_LABELS ? SNAPSHOT_POINTERS : 0);
    parts &= ~snapshot->parts_read;
    if (!parts)
        return NULL;
    snapshot->parts_read |= parts;
    struct snapshot_reader reader = {.recording = recording, .snapshot = snapshot, .index = index};
    struct error *error = read_lengths(&reader);
    for (const struct table *table = snapshot_tables; !error && table->tag; table++) {
        struct table_rows rows = {0};
        struct chunk_name name = name_of(table->tag, index, 0);
        if (!(table->flags & parts) ||
            (table->flags & MAY_BE_ABSENT && !container_find(recording->file, name)))
            continue;
        error = table_read(recording->file, name, &table->layout, &rows);
        memcpy((char *)snapshot + table->offset, &rows, sizeof rows);
    }
    if (!error)
        error = read_arrays(&reader, parts);
    if (!error && parts & SNAPSHOT_DATA)
        error = read_data(&reader);
    const char *invalid = error ? NULL : snapshot_find_invalid(recording, snapshot);
    if (invalid)
        error =
            container_damaged(recording->file, "%s refers to something that is not there", invalid);
    if (error)
        snapshot_deinit(snapshot);
    INVARIANT(heap_graph_is_valid(&snapshot->graph));
    return error;
}
