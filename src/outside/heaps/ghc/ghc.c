#include "heaps/ghc/ghc.h"

#include "base/parallel.h"
#include "base/search.h"
#include "heaps/ghc/names.h"

enum {
    PART_CELLS = (8 << 20) / CELL_BYTES /* one job's share of the heap */
};

struct joiner {
    struct join join;
    struct ghc_memory memory;
    struct ghc_reader reader;
    struct ghc_roots roots;
    struct ghc_marks marks;
    uint32_t first_type;
    struct u32_vector *parts; /* the edges from each share */
};

static void joiner_deinit(struct joiner *joiner)
{
    ghc_marks_deinit(&joiner->marks);
    ghc_roots_deinit(&joiner->roots);
    ghc_reader_deinit(&joiner->reader);
    ghc_memory_deinit(&joiner->memory);
}

static inline void add_pointer(struct joiner *joiner, struct u32_vector *edges, uint32_t source,
                               uint64_t pointer)
{
    uint32_t number = ghc_number(&joiner->marks, &joiner->memory, pointer);
    if (number != NO_INDEX && number != source)
        u32_vector_push(edges, joiner->join.first + number);
}

static inline bool is_weak(const struct joiner *joiner, uint64_t pointer)
{
    return pointer % 8 == 0 && map_find(&joiner->roots.live_weaks, pointer, 0) != NO_INDEX;
}

/* The runtime does not clear a new byte array, and a buffer is seldom full. An array of one word
 * was made for one value, as `with` and `alloca` make it. */
static bool may_have_leftovers(const struct ghc_closure *closure)
{
    return closure->info->type == GHC_ARR_WORDS && closure->data.count > 1;
}

/* Unpacking removes Ptr and ForeignPtr, so any word that is no closure may be an address. */
static inline void add_edges(struct joiner *joiner, struct u32_vector *edges, uint32_t number,
                             const struct ghc_closure *closure)
{
    for (size_t i = 0; i < closure->pointers.count; i++)
        if (!is_weak(joiner, closure->pointers.words[i]))
            add_pointer(joiner, edges, number, closure->pointers.words[i]);
    for (size_t i = 0; i < closure->data.count; i++) {
        uint32_t edge = join_find_block(&joiner->join, closure->data.words[i]);
        if (unlikely(edge != NO_INDEX))
            u32_vector_push(edges, may_have_leftovers(closure) ? edge | EDGE_DOUBTFUL : edge);
    }
}

static void describe_part(void *context, size_t part)
{
    struct joiner *joiner = context;
    const struct ghc_marks *marks = &joiner->marks;
    const struct weak_edge_vector *extras = &marks->weak_edges;
    struct join *join = &joiner->join;
    SCOPED(ghc_reader_deinit) struct ghc_reader reader = {.memory = &joiner->memory};
    size_t cell = part * PART_CELLS, end = min_u64(cell + PART_CELLS, marks->cell_count);
    uint64_t start = marks->span.start + cell * CELL_BYTES;
    size_t extra = LOWER_BOUND(i, extras->count, extras->items[i].source < start);
    uint32_t number = marks->before[cell];
    struct u32_vector edges = {0};
    u32_vector_reserve(&edges, marks->before[end] - number);
    for (; cell < end; cell++) {
        for (uint64_t bits = marks->bits[cell]; bits; bits &= bits - 1, number++) {
            uint64_t address = marks->span.start + cell * CELL_BYTES + __builtin_ctzll(bits) * 8;
            struct ghc_closure closure = {0};
            bool is_read = ghc_read_object(&reader, &joiner->roots, address, &closure);
            size_t before = edges.count;
            if (likely(is_read))
                add_edges(joiner, &edges, number, &closure);
            for (; unlikely(extra < extras->count && extras->items[extra].source <= address);
                 extra++)
                if (extras->items[extra].source == address)
                    add_pointer(joiner, &edges, number, extras->items[extra].pointer);
            join->addresses[number] = address;
            /* As in GHC's own profiles, the profiling header does not count. */
            join->sizes[number] =
                is_read ? closure.bytes - (joiner->memory.layout->header_bytes - 8) : 0;
            join->types[number] = joiner->first_type + closure.info->type_number;
            join->edge_counts[number] = edges.count - before;
        }
    }
    joiner->parts[part] = edges;
}

static void add_roots(struct joiner *joiner, struct ghc_names *names)
{
    VECTOR_EACH (root, &joiner->roots.all) {
        uint32_t edge = root->is_data ? join_find_block(&joiner->join, root->value)
                                      : ghc_number(&joiner->marks, &joiner->memory, root->value);
        bool is_from_key = root->kind == GHC_ROOT_STATIC_KEY || root->kind == GHC_ROOT_FINALIZER;
        if (edge != NO_INDEX && (is_from_key || !is_weak(joiner, root->value)))
            join_add_root(
                &joiner->join,
                (struct heap_root){.address = root->place,
                                   .edge = edge + (root->is_data ? 0 : joiner->join.first),
                                   .kind = ROOT_MEMORY},
                names ? ghc_name_root(names, root) : (struct root_name){0});
    }
}

static void add_names(struct joiner *joiner, const struct ghc_naming *naming,
                      struct ghc_outcome *outcome)
{
    struct snapshot *snapshot = joiner->join.snapshot;
    const struct ghc_layout *layout = joiner->memory.layout;
    snapshot->runtime = strings_format(
        naming->strings, "GHC %s%s%s", joiner->memory.runtime->build.version,
        layout->is_threaded ? ", threaded" : "", layout->is_profiled ? ", profiled" : "");

    SCOPED(ghc_names_deinit) struct ghc_names names;
    ghc_names_init(&names, &joiner->memory, naming, &joiner->roots);
    outcome->has_compressed_provenance = names.provenance.has_compressed;
    VECTOR_EACH (info, &joiner->marks.infos)
        object_type_vector_push(&snapshot->types, ghc_name_type(&names, *info));
    add_roots(joiner, &names);
    if (layout->is_profiled)
        ghc_add_profile(&joiner->join, &joiner->memory, naming->strings);
    ghc_add_contents(&joiner->join, &joiner->marks, &joiner->reader, naming);
    range_vector_push_all(&snapshot->pinned_blocks, &joiner->memory.blocks.pinned);
}

struct error *ghc_join(struct snapshot *snapshot, const struct ghc_runtime *runtime,
                       const struct heap *heap, const struct ghc_naming *naming,
                       struct ghc_outcome *out)
{
    SCOPED(joiner_deinit) struct joiner joiner = {.first_type = snapshot->types.count};
    ghc_memory_init(&joiner.memory, heap->target, runtime);
    joiner.reader.memory = &joiner.memory;
    struct error *error = ghc_roots_find(&joiner.roots, &joiner.reader, &heap->threads);
    if (error)
        return error;
    ghc_mark(&joiner.marks, &joiner.reader, &joiner.roots);
    *out = (struct ghc_outcome){.is_approximate = !joiner.memory.is_settled,
                                .undecodable_count =
                                    joiner.marks.undecodable_count + joiner.roots.broken_count};
    if (!runtime->build.is_known && (out->undecodable_count || !joiner.roots.thread_count))
        return ghc_runtime_mismatch(runtime, "its closures");
    error = join_begin(&joiner.join, snapshot, runtime->heap.start, joiner.marks.count);
    if (error)
        return error;

    size_t part_count = (joiner.marks.cell_count + PART_CELLS - 1) / PART_CELLS;
    AUTO(free) struct u32_vector *parts = joiner.parts = NEW_ARRAY(struct u32_vector, part_count);
    joiner.memory.is_frozen = true;
    parallel_for(part_count, describe_part, &joiner);
    joiner.memory.is_frozen = false;
    if (naming)
        add_names(&joiner, naming, out);
    else
        add_roots(&joiner, NULL);
    return join_finish(&joiner.join, parts, part_count);
}
