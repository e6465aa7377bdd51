/* A snapshot as the Memory panel of Chromium's DevTools reads it. */
#include "formats/export/export.h"

#include <inttypes.h>

#include "analysis/graph/path_text.h"
#include "report/json.h"

/* The values of the "type" fields are places in the lists below. */
enum {
    NODE_OBJECT = 3,
    NODE_SYNTHETIC = 9,
    NODE_FIELDS = 6,
    EDGE_ELEMENT = 1,
    EDGE_PROPERTY = 2,
    EDGE_WEAK = 6
};

static const char meta[] =
    "{\"node_fields\":[\"type\",\"name\",\"id\",\"self_size\",\"edge_count\",\"detachedness\"],"
    "\"node_types\":[[\"hidden\",\"array\",\"string\",\"object\",\"code\",\"closure\",\"regexp\","
    "\"number\",\"native\",\"synthetic\",\"concatenated string\",\"sliced string\",\"symbol\","
    "\"bigint\",\"object shape\"],\"string\",\"number\",\"number\",\"number\",\"number\"],"
    "\"edge_fields\":[\"type\",\"name_or_index\",\"to_node\"],"
    "\"edge_types\":[[\"context\",\"element\",\"property\",\"internal\",\"hidden\",\"shortcut\","
    "\"weak\"],\"string_or_number\",\"node\"],"
    "\"trace_function_info_fields\":[],\"trace_node_fields\":[],\"sample_fields\":[],"
    "\"location_fields\":[\"object_index\",\"script_id\",\"line\",\"column\"]}";

/* A pointer from a holder's node. */
struct holder_pointer {
    uint32_t holder, name, object;
    bool is_weak;
};

DEFINE_VECTOR(holder_pointer_vector, struct holder_pointer)

/* The nodes are the root, the holders and the objects, in that order. */
struct heapsnapshot_writer {
    struct json json;
    const struct inspection *inspection;
    const struct snapshot *snapshot;
    struct strings strings; /* the file's string 0 is empty */
    struct strings holders;
    struct holder_pointer_vector holds; /* by holder */
    struct map object_names, step_names;
};

static void writer_deinit(struct heapsnapshot_writer *writer)
{
    strings_deinit(&writer->strings);
    strings_deinit(&writer->holders);
    holder_pointer_vector_deinit(&writer->holds);
    map_deinit(&writer->object_names);
    map_deinit(&writer->step_names);
}

static int compare_holds(const void *left, const void *right)
{
    const struct holder_pointer *a = left, *b = right;
    return compare_u64(a->holder, b->holder) ?: compare_u64(a->object, b->object);
}

static void list_holds(struct heapsnapshot_writer *writer)
{
    const struct recording *recording = writer->inspection->recording;
    const struct snapshot *snapshot = writer->snapshot;
    for (size_t i = 0; i < snapshot->graph.roots.count; i++) {
        const struct root_name *name = &snapshot->root_names.items[i];
        holder_pointer_vector_push(
            &writer->holds,
            (struct holder_pointer){
                strings_intern(&writer->holders, recording_text(recording, name->holder) ?: "?"),
                strings_intern(&writer->strings, recording_text(recording, name->text)),
                edge_object(snapshot->graph.roots.items[i].edge), name->is_weak});
    }
    for (uint32_t object = 0; object < heap_graph_count(&snapshot->graph); object++)
        if (writer->inspection->leak_kinds[object] == LEAK_DEFINITE)
            holder_pointer_vector_push(
                &writer->holds,
                (struct holder_pointer){strings_intern(&writer->holders, "(lost)"),
                                        strings_intern(&writer->strings, "lost"), object, false});
    VECTOR_SORT(&writer->holds, compare_holds);
}

/* DevTools groups objects by name, so a block of which nothing is known goes by its size. */
static uint32_t object_name(struct heapsnapshot_writer *writer, uint32_t object)
{
    const struct snapshot *snapshot = writer->snapshot;
    const struct object_type *type = snapshot_type(snapshot, object);
    uint32_t site = snapshot_site(snapshot, object);
    bool is_unknown = !type && site == NO_INDEX;
    uint64_t key = is_unknown ? snapshot->graph.sizes.items[object] : (uintptr_t)type;
    uint32_t name = map_find(&writer->object_names, key, is_unknown ? NO_INDEX - 1 : site);
    if (name != NO_INDEX)
        return name;
    SCOPED(buffer_deinit) struct buffer text = {0};
    object_append_name(writer->inspection, &text, object);
    if (is_unknown)
        buffer_format(&text, " of %" PRIu64 " bytes", key);
    return map_intern(&writer->object_names, key, is_unknown ? NO_INDEX - 1 : site,
                      strings_intern(&writer->strings, buffer_text(&text)));
}

static void write_node(struct heapsnapshot_writer *writer, size_t index, uint32_t name,
                       uint64_t bytes, size_t edge_count)
{
    const uint64_t fields[NODE_FIELDS] = {index ? NODE_OBJECT : NODE_SYNTHETIC, name, 2 * index + 1,
                                          bytes, edge_count};
    for (size_t i = 0; i < NODE_FIELDS; i++)
        json_number(&writer->json, NULL, fields[i]);
}

static void write_nodes(struct heapsnapshot_writer *writer)
{
    const struct heap_graph *graph = &writer->snapshot->graph;
    size_t holder_count = writer->holders.texts.count;
    json_begin_array(&writer->json, "nodes");
    write_node(writer, 0, 0, 0, holder_count);
    for (size_t holder = 1, next = 0; holder <= holder_count; holder++) {
        size_t first = next;
        while (next < writer->holds.count && writer->holds.items[next].holder == holder)
            next++;
        write_node(writer, holder,
                   strings_intern(&writer->strings, strings_get(&writer->holders, holder)), 0,
                   next - first);
    }
    for (uint32_t object = 0; object < heap_graph_count(graph); object++)
        write_node(writer, 1 + holder_count + object, object_name(writer, object),
                   graph->sizes.items[object],
                   graph->first_edges[object + 1] - graph->first_edges[object]);
    json_end_array(&writer->json);
}

/* The target is given by the place of its first field in "nodes". */
static void write_edge(struct heapsnapshot_writer *writer, unsigned type, uint32_t name_or_index,
                       size_t node)
{
    json_number(&writer->json, NULL, type);
    json_number(&writer->json, NULL, name_or_index);
    json_number(&writer->json, NULL, node * NODE_FIELDS);
}

static uint32_t step_name(struct heapsnapshot_writer *writer, uint32_t step)
{
    uint32_t name = map_find(&writer->step_names, step, 0);
    if (name != NO_INDEX)
        return name;
    SCOPED(buffer_deinit) struct buffer text = {0};
    step_append_pointer(writer->inspection->recording, &text, step);
    return map_intern(
        &writer->step_names, step, 0,
        strings_intern(&writer->strings, text.count ? buffer_text(&text) : "(storage)"));
}

static void write_edges(struct heapsnapshot_writer *writer)
{
    const struct heap_graph *graph = &writer->snapshot->graph;
    size_t first_object = 1 + writer->holders.texts.count;
    json_begin_array(&writer->json, "edges");
    for (size_t holder = 1; holder < first_object; holder++)
        write_edge(writer, EDGE_ELEMENT, holder, holder);
    VECTOR_EACH (hold, &writer->holds)
        write_edge(writer, hold->is_weak ? EDGE_WEAK : EDGE_PROPERTY, hold->name,
                   first_object + hold->object);
    for (uint32_t object = 0; object < heap_graph_count(graph); object++) {
        for (uint32_t i = graph->first_edges[object]; i < graph->first_edges[object + 1]; i++) {
            uint32_t step = step_of_edge(writer->snapshot, object, i);
            size_t target = first_object + edge_object(graph->edges.items[i]);
            if (step == STEP_FROM_CLOSURE)
                write_edge(writer, EDGE_ELEMENT, i - graph->first_edges[object], target);
            else
                write_edge(writer, EDGE_PROPERTY, step_name(writer, step), target);
        }
    }
    json_end_array(&writer->json);
}

void heapsnapshot_write(FILE *out, const struct inspection *inspection)
{
    SCOPED(writer_deinit)
    struct heapsnapshot_writer writer = {
        {.out = out}, inspection, .snapshot = inspection->snapshot};
    list_holds(&writer);
    const struct heap_graph *graph = &inspection->snapshot->graph;
    size_t holder_count = writer.holders.texts.count;
    struct json *json = &writer.json;
    /* DevTools reads the members as a stream, and needs them in this order. */
    json_begin_object(json, NULL);
    json_begin_object(json, "snapshot");
    json_raw(json, "meta", meta);
    json_number(json, "node_count", 1 + holder_count + heap_graph_count(graph));
    json_number(json, "edge_count", holder_count + writer.holds.count + graph->edges.count);
    json_number(json, "trace_function_count", 0);
    json_end_object(json);
    write_nodes(&writer);
    write_edges(&writer);
    static const char *const empty[] = {"trace_function_infos", "trace_tree", "samples",
                                        "locations"};
    for (size_t i = 0; i < ARRAY_COUNT(empty); i++)
        json_raw(json, empty[i], "[]");
    json_begin_array(json, "strings");
    json_string(json, NULL, "");
    VECTOR_EACH (text, &writer.strings.texts)
        json_string(json, NULL, *text);
    json_end_array(json);
    json_end_object(json);
}
