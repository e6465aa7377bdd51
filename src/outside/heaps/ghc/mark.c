#include "heaps/ghc/mark.h"

enum {
    /* Marking is bound by cache misses. A queue, unlike a stack, says what will be needed next. */
    PREFETCH_STEP = 8,
};

struct marker {
    struct ghc_marks *marks;
    struct ghc_reader *reader;
    struct ghc_memory *memory;
    struct ghc_roots *roots;
    struct u64_vector waiting, statics;
    struct map seen_statics;
    /* The weak pointers whose keys are not marked yet: from a key to the first of them, and from
     * each to another with the same key. */
    struct map first_by_key;
    uint32_t *same_key;
};

static inline void flip(struct ghc_marks *marks, uint64_t address)
{
    uint64_t word = (address - marks->span.start) / 8;
    marks->bits[word / 64] ^= UINT64_C(1) << (word % 64);
}

static void visit_static(struct marker *marker, uint64_t address)
{
    if (map_add(&marker->seen_statics, address, 0))
        u64_vector_push(&marker->statics, address);
}

static inline void visit(struct marker *marker, uint64_t pointer)
{
    if (ghc_is_marked(marker->marks, pointer))
        return;
    uint64_t address = ghc_resolve(marker->memory, pointer);
    if (!range_contains(marker->marks->span, address)) {
        visit_static(marker, address);
    } else if (!ghc_is_marked(marker->marks, address)) {
        flip(marker->marks, address);
        u64_vector_push(&marker->waiting, address);
    }
}

static void add_root(struct marker *marker, struct ghc_root root)
{
    ghc_root_vector_push(&marker->roots->all, root);
    visit(marker, root.value);
}

/* A static closure is no object. All that matters is which evaluated CAFs it leads to. */
static void trace_static(struct marker *marker, uint64_t address)
{
    struct ghc_memory *memory = marker->memory;
    const struct ghc_info *info = ghc_info_of(memory, address);
    if (!info) {
        marker->marks->undecodable_count++;
        return;
    }
    if (info->type == GHC_IND_STATIC) {
        if (!ghc_link_is_fixed(ghc_payload(memory, address, CAF_LINK)))
            add_root(marker, (struct ghc_root){.value = ghc_payload(memory, address, CAF_VALUE),
                                               .place = address + memory->layout->header_bytes,
                                               .code = address,
                                               .kind = GHC_ROOT_CAF});
        return;
    }
    bool has_pointers = info->pointers_end > info->header_end;
    if (info->type == GHC_CONSTR_NOCAF ||
        (has_pointers && ghc_link_is_fixed(ghc_word(memory, address + info->end * 8))))
        return;
    if (info->srt)
        visit(marker, info->srt);
    for (uint64_t word = info->header_end; word < info->pointers_end; word++)
        visit(marker, ghc_word(memory, address + word * 8));
}

static void add_edge(struct marker *marker, uint64_t from, uint64_t pointer)
{
    weak_edge_vector_push(&marker->marks->weak_edges, (struct weak_edge){from, pointer});
    visit(marker, pointer);
}

static void keep_through_key(struct marker *marker, uint64_t weak, uint64_t key)
{
    if (range_contains(marker->marks->span, key))
        add_edge(marker, key, weak);
    else
        add_root(marker, (struct ghc_root){weak, weak, .kind = GHC_ROOT_STATIC_KEY});
    add_edge(marker, weak, ghc_payload(marker->memory, weak, WEAK_VALUE));
    add_edge(marker, weak, ghc_payload(marker->memory, weak, WEAK_FINALIZER));
}

static void release_weaks(struct marker *marker, uint64_t key)
{
    for (uint32_t i = map_find(&marker->first_by_key, key, 0); i != NO_INDEX;
         i = marker->same_key[i])
        keep_through_key(marker, marker->roots->weaks.items[i], key);
}

static inline void trace(struct marker *marker, uint64_t address)
{
    struct ghc_closure closure;
    if (unlikely(!ghc_read_object(marker->reader, marker->roots, address, &closure))) {
        flip(marker->marks, address);
        marker->marks->undecodable_count++;
        return;
    }
    if (unlikely(closure.info->type_number == NO_INDEX)) {
        closure.info->type_number = ghc_info_vector_push(&marker->marks->infos, closure.info);
        if (closure.info->srt)
            visit(marker, closure.info->srt);
    }
    for (size_t i = 0; i < closure.pointers.count; i++)
        visit(marker, closure.pointers.words[i]);
    if (unlikely(marker->first_by_key.count))
        release_weaks(marker, address);
}

static void spread(struct marker *marker)
{
    SCOPED(u64_vector_deinit) struct u64_vector level = {0};
    while (marker->waiting.count || marker->statics.count) {
        while (marker->statics.count)
            trace_static(marker, marker->statics.items[--marker->statics.count]);
        struct u64_vector spent = {level.items, 0, level.capacity};
        level = marker->waiting;
        marker->waiting = spent;
        for (size_t i = 0; i < level.count; i++) {
            if (i + PREFETCH_STEP < level.count)
                prefetch(ghc_words(marker->memory, level.items[i + PREFETCH_STEP]));
            trace(marker, level.items[i]);
        }
    }
}

static uint64_t key_of(struct marker *marker, uint64_t weak)
{
    return ghc_resolve(marker->memory, ghc_payload(marker->memory, weak, WEAK_KEY));
}

static bool is_alive(const struct marker *marker, uint64_t key)
{
    return !range_contains(marker->marks->span, key) || ghc_is_marked(marker->marks, key);
}

static void mark_live_weaks(struct marker *marker)
{
    const struct u64_vector *weaks = &marker->roots->weaks;
    AUTO(free) uint32_t *same_key = marker->same_key = NEW_ARRAY(uint32_t, weaks->count);
    SCOPED(u64_vector_deinit) struct u64_vector alive = {0};
    for (size_t i = 0; i < weaks->count; i++) {
        uint64_t key = key_of(marker, weaks->items[i]);
        if (is_alive(marker, key)) {
            u64_vector_push(&alive, weaks->items[i]);
            continue;
        }
        uint32_t first = map_intern(&marker->first_by_key, key, 0, i);
        same_key[i] = first == i ? NO_INDEX : same_key[first];
        same_key[first] = first == i ? NO_INDEX : i;
    }
    VECTOR_EACH (weak, &alive)
        keep_through_key(marker, *weak, key_of(marker, *weak));
    spread(marker);
    map_deinit(&marker->first_by_key);
}

/* A finalizer is kept until it has run. */
static void mark_finalizers(struct marker *marker)
{
    SCOPED(u64_vector_deinit) struct u64_vector dead = {0};
    VECTOR_EACH (weak, &marker->roots->weaks)
        if (!is_alive(marker, key_of(marker, *weak)))
            u64_vector_push(&dead, *weak);
    VECTOR_EACH (weak, &dead) {
        add_root(marker, (struct ghc_root){*weak, *weak, .kind = GHC_ROOT_FINALIZER});
        add_edge(marker, *weak, ghc_payload(marker->memory, *weak, WEAK_FINALIZER));
    }
    spread(marker);
}

/* A wrong guess, or damage, can lead into the middle of a closure. */
static void drop_overlaps(struct marker *marker)
{
    struct ghc_marks *marks = marker->marks;
    uint64_t end = 0;
    for (size_t cell = 0; cell < marks->cell_count; cell++) {
        for (uint64_t bits = marks->bits[cell]; bits; bits &= bits - 1) {
            uint64_t address = marks->span.start + cell * CELL_BYTES + __builtin_ctzll(bits) * 8;
            struct ghc_closure closure;
            if (address < end || !ghc_read_object(marker->reader, marker->roots, address, &closure))
                flip(marks, address);
            else if (closure.info->type != GHC_COMPACT_NFDATA)
                end = address + closure.bytes;
        }
    }
}

DEFINE_ORDER(compare_sources, struct weak_edge, source)

static void number_closures(struct ghc_marks *marks)
{
    marks->before = NEW_ARRAY(uint32_t, marks->cell_count + 1);
    for (size_t cell = 0; cell < marks->cell_count; cell++) {
        marks->count += __builtin_popcountll(marks->bits[cell]);
        marks->before[cell + 1] = marks->count;
    }
    VECTOR_SORT(&marks->weak_edges, compare_sources);
}

static void mark_from_roots(struct marker *marker, bool guesses)
{
    VECTOR_EACH (root, &marker->roots->all)
        if (!root->is_data && root->is_guess == guesses)
            visit(marker, root->value);
    spread(marker);
}

void ghc_mark(struct ghc_marks *marks, struct ghc_reader *reader, struct ghc_roots *roots)
{
    struct range span = reader->memory->span;
    *marks = (struct ghc_marks){.span = span, .cell_count = range_size(span) / CELL_BYTES};
    marks->bits = NEW_ARRAY(uint64_t, marks->cell_count);
    struct marker marker = {
        .marks = marks, .reader = reader, .memory = reader->memory, .roots = roots};
    VECTOR_EACH (weak, &roots->weaks)
        visit(&marker, *weak);
    mark_from_roots(&marker, false);
    uint64_t undecodable_count = marks->undecodable_count;
    mark_from_roots(&marker, true);
    marks->undecodable_count = undecodable_count;
    mark_live_weaks(&marker);
    mark_finalizers(&marker);
    if (!reader->memory->is_settled || marks->undecodable_count)
        drop_overlaps(&marker);
    number_closures(marks);
    u64_vector_deinit(&marker.waiting);
    u64_vector_deinit(&marker.statics);
    map_deinit(&marker.seen_statics);
}

void ghc_marks_deinit(struct ghc_marks *marks)
{
    free(marks->bits);
    free(marks->before);
    ghc_info_vector_deinit(&marks->infos);
    weak_edge_vector_deinit(&marks->weak_edges);
}
