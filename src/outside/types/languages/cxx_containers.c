/* Strings, sequences, trees and hash tables. Their layouts are fixed by each library's ABI, so only
 * the first field of each is looked up. */
#include "types/languages/cxx.h"
#include "types/languages/storage.h"

enum {
    OLD_STRING_HEADER_BYTES = 24,
    TREE_NODE_HEADER_BYTES = 32,
    LLVM_DEQUE_CHUNK_BYTES = 4096,
    LLVM_DEQUE_LEAST_ELEMENTS = 16,
};

/* Where the field of one library or the other is, or UINT64_MAX. */
static uint64_t field_offset(struct type *type, const char *gnu, const char *llvm)
{
    struct member field = cxx_field(type, gnu, llvm);
    return field.type ? field.offset : UINT64_MAX;
}

static void add_container(struct value_place place, follow_function *follow, uint64_t field)
{
    if (field != UINT64_MAX && type_argument(place.type, 0))
        shape_add_slot(place, follow)->fields[0] = field;
}

static void follow_string(struct walk *walk, struct slot *slot, struct spot spot)
{
    if (!slot->view)
        slot->view = storage_text_view(walk, slot->type);
    uint64_t field = slot->fields[0], length = 0, capacity = 1;
    uint32_t edge = spot_edge(spot, field);
    bool is_old = slot->bytes == 8;
    if (edge == NO_INDEX ||
        walk_edge_offset(walk, spot.source, edge) != (is_old ? OLD_STRING_HEADER_BYTES : 0))
        return;
    if (!is_old)
        spot_word(walk, spot, slot->bytes - (slot->fields[1] ? 16 : 24), &length);
    /* libc++ keeps a short string in the pointer's place, and marks a long one in the low bit. */
    if (slot->fields[1] && (!spot_word(walk, spot, 0, &capacity) || !(capacity & 1)))
        return;
    storage_own(walk, slot, spot, field, slot->view, (struct range){0, length});
}

static void add_string(struct value_place place)
{
    struct slot *slot = shape_add_slot(place, follow_string);
    slot->fields[1] = cxx_is_llvm(place.type);
    slot->fields[0] = slot->fields[1] ? 16 : type_field(place.type, "_M_p").offset;
}

static void follow_vector(struct walk *walk, struct slot *slot, struct spot spot)
{
    uint64_t field = slot->fields[0], begin, end;
    struct view *view = storage_buffer_view(walk, slot);
    if (!spot_word(walk, spot, field, &begin) || !spot_word(walk, spot, field + 8, &end))
        end = begin;
    if (view->stride && (end - begin) % view->stride == 0)
        storage_own(walk, slot, spot, field, view, (struct range){0, end - begin});
}

static void follow_bits(struct walk *walk, struct slot *slot, struct spot spot)
{
    if (!slot->view) {
        slot->view = storage_view(walk, slot->type, ROLE_BUFFER, "bits");
        slot->view->name = storage_array_name(walk, type_argument(slot->type, 0));
    }
    storage_own(walk, slot, spot, slot->fields[0], slot->view, (struct range){0});
}

static void add_vector(struct value_place place)
{
    bool is_bits = starts_with(cxx_standard_name(place.type), "vector<bool,");
    add_container(place, is_bits ? follow_bits : follow_vector,
                  field_offset(place.type, "_M_start", "__begin_"));
}

/* Where a deque's elements are: a run of entries of its map, each the address of a chunk. */
struct chunks {
    uint64_t first_entry;
    uint64_t chunk_bytes;
    struct range used; /* in bytes, as if the chunks lay end to end */
};

static void own_chunks(struct walk *walk, struct slot *slot, struct spot spot, struct chunks chunks)
{
    struct view *map_view = storage_view(walk, slot->type, ROLE_NODE, "map");
    uint32_t object = storage_own(walk, slot, spot, slot->fields[0], map_view, (struct range){0});
    if (object == NO_INDEX)
        return;
    struct edge_source map = walk_source(walk, object);
    struct slot entry = {.bytes = 8, .text = TEXT_NOTHING};
    uint64_t at = chunks.first_entry - map.address;
    for (uint64_t start = 0; start <= chunks.used.end && at < map.bytes;
         start += chunks.chunk_bytes, at += 8) {
        struct range extent = {max_u64(chunks.used.start, start) - start,
                               min_u64(chunks.used.end - start, chunks.chunk_bytes)};
        extent.start = min_u64(extent.start, extent.end);
        if (start < chunks.used.end || !cxx_is_llvm(slot->type))
            storage_own(walk, &entry, (struct spot){&map, at, source_edge_from(&map, at)}, 0,
                        slot->view, extent);
    }
    /* libstdc++'s iterators point straight into the first chunk and the last. */
    for (uint32_t edge = spot.edge; source_edge_at(spot.source, edge) < spot.at + slot->bytes;
         edge++)
        if (walk_view_of(walk, edge_object(spot.source->edges[edge])) == slot->view)
            walk_label_owner(walk, &spot.source->edges[edge], &spot.source->labels[edge],
                             slot->text);
}

static bool read_words(struct walk *walk, struct spot spot, uint64_t field, unsigned count,
                       uint64_t *out)
{
    for (unsigned i = 0; i < count; i++)
        if (!spot_word(walk, spot, field + 8 * i, &out[i]))
            return false;
    return true;
}

static void follow_gnu_deque(struct walk *walk, struct slot *slot, struct spot spot)
{
    enum {
        CURRENT,
        FIRST,
        LAST,
        ENTRY,
        ITERATOR_WORDS
    };
    uint64_t begin[ITERATOR_WORDS], end[ITERATOR_WORDS];
    storage_buffer_view(walk, slot);
    if (!read_words(walk, spot, slot->fields[0] + 16, ITERATOR_WORDS, begin) ||
        !read_words(walk, spot, slot->fields[0] + 16 + sizeof begin, ITERATOR_WORDS, end))
        return;
    uint64_t chunk_bytes = begin[LAST] - begin[FIRST];
    struct range used = {begin[CURRENT] - begin[FIRST],
                         (end[ENTRY] - begin[ENTRY]) / 8 * chunk_bytes + end[CURRENT] - end[FIRST]};
    own_chunks(walk, slot, spot, (struct chunks){begin[ENTRY], chunk_bytes, used});
}

static void follow_llvm_deque(struct walk *walk, struct slot *slot, struct spot spot)
{
    enum {
        FIRST_ENTRY = 1,
        START = 4,
        SIZE,
        WORDS
    };
    uint64_t words[WORDS], stride = storage_buffer_view(walk, slot)->stride;
    if (!stride || !read_words(walk, spot, slot->fields[0], WORDS, words))
        return;
    uint64_t per_chunk = max_u64(LLVM_DEQUE_CHUNK_BYTES / stride, LLVM_DEQUE_LEAST_ELEMENTS);
    struct range used = {words[START] * stride, (words[START] + words[SIZE]) * stride};
    own_chunks(walk, slot, spot, (struct chunks){words[FIRST_ENTRY], per_chunk * stride, used});
}

static void add_deque(struct value_place place)
{
    add_container(place, cxx_is_llvm(place.type) ? follow_llvm_deque : follow_gnu_deque,
                  field_offset(place.type, "_M_map", "__map_"));
}

/* A node has a header, with `count` links from `field` on, and then the element. */
struct node_layout {
    uint64_t header_bytes, field;
    unsigned count;
};

/* libc++ keeps a hash before the element. In a tree, libstdc++ puts the colour before the three
 * links, and libc++ after them. */
static struct node_layout node_layout_of(struct type *container)
{
    const char *name = cxx_standard_name(container);
    if (starts_with(name, "list<"))
        return (struct node_layout){16, 0, 2};
    if (starts_with(name, "forward_list<"))
        return (struct node_layout){8, 0, 1};
    if (starts_with(name, "unordered_"))
        return (struct node_layout){cxx_is_llvm(container) ? 16 : 8, 0, 1};
    return (struct node_layout){TREE_NODE_HEADER_BYTES, cxx_is_llvm(container) ? 0 : 8, 3};
}

static struct view *node_view(struct walk *walk, struct type *container)
{
    struct view *view = storage_view(walk, container, ROLE_NODE, "node");
    if (view->shape)
        return view;
    struct value_place node = shape_start(walk);
    node.type = container;
    view->shape = node.shape;
    struct node_layout layout = node_layout_of(container);
    storage_add_links(node, layout.field, layout.count, node_view);
    const char *name = cxx_standard_name(container);
    bool is_map = starts_with(name + strcspn(name, "<") - strlen("map"), "map");
    struct member key = {.type = type_argument(container, 0)};
    struct member value = {.type = is_map ? type_argument(container, 1) : NULL};
    view->stride = 8 * layout.count;
    if (!key.type || key.type->is_opaque || (is_map && !value.type))
        return view;
    uint64_t value_alignment = value.type ? type_alignment(value.type) : 1;
    key.offset = align_up(layout.header_bytes, max_u64(type_alignment(key.type), value_alignment));
    value.offset = align_up(key.offset + key.type->bytes, value_alignment);
    storage_add_entry(node, key, value);
    if (node.shape->slots.count > layout.count)
        view->stride = value.offset + (value.type ? value.type->bytes : 0);
    return view;
}

static void add_links(struct value_place place, uint64_t field, unsigned count)
{
    if (field != UINT64_MAX)
        storage_add_links(place, field, count, node_view);
}

static void add_list(struct value_place place)
{
    add_links(place, field_offset(place.type, "_M_next", "__prev_"), 2);
}

static void add_forward_list(struct value_place place)
{
    add_links(place, field_offset(place.type, "_M_next", "__next_"), 1);
}

static void add_tree(struct value_place place)
{
    add_links(place, field_offset(place.type, "_M_parent", "__begin_node_"),
              cxx_is_llvm(place.type) ? 2 : 3);
}

/* The address of the buckets is followed by their count. */
static void follow_buckets(struct walk *walk, struct slot *slot, struct spot spot)
{
    struct view *view = storage_view(walk, slot->type, ROLE_INDEX, "buckets");
    if (!view->shape) {
        struct value_place bucket = shape_start(walk);
        bucket.type = slot->type;
        storage_add_links(bucket, 0, 1, node_view);
        view->shape = bucket.shape;
        view->stride = 8;
    }
    uint64_t count;
    if (spot_word(walk, spot, slot->fields[0] + 8, &count))
        storage_own_elements(walk, slot, spot, slot->fields[0], view, count);
}

static void add_hash_table(struct value_place place)
{
    uint64_t buckets = field_offset(place.type, "_M_buckets", "__bucket_list_");
    add_container(place, follow_buckets, buckets);
    if (buckets != UINT64_MAX)
        add_links(place, buckets + 16, 1);
    add_links(place, field_offset(place.type, "_M_single_bucket", ""), 1);
}

const struct cxx_class cxx_containers[] = {
    {"basic_string<", .add = add_string},
    {"vector<", .add = add_vector},
    {"deque<", .add = add_deque},
    {"list<", .add = add_list},
    {"forward_list<", .add = add_forward_list},
    {"map<", .add = add_tree},
    {"multimap<", .add = add_tree},
    {"set<", .add = add_tree},
    {"multiset<", .add = add_tree},
    {"unordered_map<", .add = add_hash_table},
    {"unordered_multimap<", .add = add_hash_table},
    {"unordered_set<", .add = add_hash_table},
    {"unordered_multiset<", .add = add_hash_table},
    {0},
};
