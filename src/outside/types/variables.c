#include "types/variables.h"

#include "base/ranges.h"
#include "heaps/address_index.h"
#include "target/frames.h"
#include "target/thread_locals.h"
#include "types/dwarf/location.h"
#include "types/leftovers.h"
#include "types/shape.h"
#include "types/spelling.h"

enum {
    DEEPEST_SCOPE = 1024,
};

/* A word outside the heap, or in a block of thread-local storage, that points into the heap. */
struct root_word {
    uint64_t address;
    uint32_t edge;
    uint32_t root; /* NO_INDEX if it is in a block */
};

/* A variable that holds roots, one for each edge of its source. */
struct rooted_variable {
    struct edge_source source;
    const struct root_word *roots;
    uint32_t name, tid;
    uint64_t frame; /* as a `struct root_name` has it */
    Dwarf_Die die;
};

DEFINE_VECTOR(root_word_vector, struct root_word)
DEFINE_VECTOR(rooted_variable_vector, struct rooted_variable *)

struct variables {
    struct walk *walk;
    struct thread_locals_vector thread_blocks;
    struct root_word_vector words; /* by address */
    struct map root_by_register;
    struct rooted_variable_vector found;

    /* The variable that is being read. */
    struct root_word_vector roots;
    struct u32_vector root_words;
};

/* Where the variables that are being read belong. */
struct home {
    struct typed_module *module;
    struct location_context context;
    const struct target_frame *frame; /* or NULL */
    uint32_t tid;
    bool is_rust;
};

DEFINE_ORDER(compare_words, struct root_word, address)

/* A library that dlopen loaded has its thread-local variables in a block. */
static void add_block_words(struct variables *variables, struct range block)
{
    const struct heap_graph *graph = variables->walk->graph;
    uint32_t object = address_index_next(&(struct address_index){.graph = graph}, block.start);
    if (object == heap_graph_count(graph) || graph->addresses.items[object] > block.start)
        return;
    struct edge_source source = walk_source(variables->walk, object);
    for (uint32_t edge = 0; edge < source.count; edge++) {
        uint64_t address = source.address + source_edge_at(&source, edge);
        if (range_contains(block, address))
            root_word_vector_push(&variables->words,
                                  (struct root_word){address, source.edges[edge], NO_INDEX});
    }
}

struct variables *variables_create(struct walk *walk)
{
    struct variables *variables = NEW(struct variables);
    variables->walk = walk;
    target_list_thread_locals(walk->program.target, walk->program.loaded,
                              &variables->thread_blocks);
    const struct heap_root_vector *roots = &walk->graph->roots;
    for (uint32_t i = 0; i < roots->count; i++) {
        const struct heap_root *root = &roots->items[i];
        if (root->kind == ROOT_REGISTER)
            map_intern(&variables->root_by_register, root->tid, root->address, i);
        else if (root->kind == ROOT_STACK || program_module(&walk->program, root->address) ||
                 VECTOR_FIND_RANGE(&variables->thread_blocks, range, root->address))
            root_word_vector_push(&variables->words,
                                  (struct root_word){root->address, root->edge, i});
    }
    VECTOR_EACH (block, &variables->thread_blocks)
        add_block_words(variables, block->range);
    VECTOR_SORT(&variables->words, compare_words);
    return variables;
}

void variables_destroy(struct variables *variables)
{
    thread_locals_vector_deinit(&variables->thread_blocks);
    root_word_vector_deinit(&variables->words);
    root_word_vector_deinit(&variables->roots);
    u32_vector_deinit(&variables->root_words);
    map_deinit(&variables->root_by_register);
    rooted_variable_vector_deinit(&variables->found);
    free(variables);
}

static size_t first_word_from(const struct variables *variables, uint64_t address)
{
    return LOWER_BOUND(i, variables->words.count, variables->words.items[i].address < address);
}

static bool holds_words(const struct variables *variables, struct range range)
{
    return first_word_from(variables, range.start) < first_word_from(variables, range.end);
}

static void take_root(struct variables *variables, struct root_word word, uint64_t offset)
{
    if (offset % 8 != 0)
        return;
    root_word_vector_push(&variables->roots, word);
    u32_vector_push(&variables->root_words, offset / 8);
}

static void take_memory(struct variables *variables, uint64_t address,
                        const struct location_piece *piece)
{
    size_t end = first_word_from(variables, address + align_down(piece->bytes, 8));
    for (size_t i = first_word_from(variables, address); i < end; i++) {
        struct root_word word = variables->words.items[i];
        take_root(variables, word, piece->offset + word.address - address);
    }
}

static void take_piece(struct variables *variables, const struct home *home,
                       const struct location_piece *piece)
{
    if (piece->kind == PIECE_MEMORY)
        take_memory(variables, piece->where, piece);
    if (piece->kind != PIECE_REGISTER || piece->bytes != 8)
        return;
    uint32_t root = map_find(&variables->root_by_register, home->tid, piece->where);
    if (home->frame->saved_at[piece->where])
        take_memory(variables, home->frame->saved_at[piece->where], piece);
    else if (root != NO_INDEX)
        take_root(variables,
                  (struct root_word){0, variables->walk->graph->roots.items[root].edge, root},
                  piece->offset);
}

static const struct scattered *gather_value(struct walk *walk, const struct home *home,
                                            const struct variable_location *location)
{
    struct scattered *value = arena_allocate(&walk->arena, sizeof *value);
    for (unsigned i = 0; i < location->count; i++) {
        const struct location_piece *piece = &location->pieces[i];
        uint64_t bytes = piece->bytes;
        uint64_t word =
            piece->kind == PIECE_REGISTER ? home->frame->registers[piece->where] : piece->where;
        if (piece->kind == PIECE_MEMORY)
            bytes = target_read(walk->program.target, piece->where, value->bytes + piece->offset,
                                bytes);
        else
            memcpy(value->bytes + piece->offset, &word, bytes = min_u64(bytes, 8));
        memset(value->is_known + piece->offset, true, bytes);
    }
    return value;
}

/* Of `app::CACHE::{constant#0}::{closure#0}::VAL`, which thread_local! makes, the user wrote the
 * first part. */
static uint32_t variable_name(struct walk *walk, struct typed_module *module, Dwarf_Die *die,
                              Dwarf_Die *function)
{
    SCOPED(buffer_deinit) struct buffer name = {0};
    enum dialect dialect = die_dialect(die, module->dialect);
    module_qualified_name(module, function ?: die, &name);
    if (function)
        buffer_format(&name, "::%s", dwarf_diename(die));
    char *macro = function ? NULL : strstr(buffer_text(&name), "::{constant#") ?: strstr(name.items, "::__getit::");
    if (macro)
        name.count = macro - name.items;
    return spell_name(buffer_text(&name), dialect, &walk->texts);
}

static struct rooted_variable *keep_variable(struct variables *variables, struct edge_source source)
{
    struct arena *arena = &variables->walk->arena;
    size_t count = variables->roots.count;
    source.object = NO_INDEX;
    source.count = count;
    source.words = arena_copy(arena, variables->root_words.items, count * sizeof *source.words);
    source.edges = arena_allocate(arena, count * sizeof *source.edges);
    source.labels = arena_allocate(arena, count * sizeof *source.labels);
    for (size_t i = 0; i < count; i++)
        source.edges[i] = variables->roots.items[i].edge;
    struct rooted_variable *variable = arena_allocate(arena, sizeof *variable);
    variable->source = source;
    variable->roots = arena_copy(arena, variables->roots.items, count * sizeof *variable->roots);
    rooted_variable_vector_push(&variables->found, variable);
    return variable;
}

/* @function is the one whose local variable it is, or NULL. */
static void follow_variable(struct variables *variables, const struct home *home, Dwarf_Die *die,
                            Dwarf_Die *function)
{
    struct walk *walk = variables->walk;
    Dwarf_Attribute attribute;
    struct variable_location location;
    if (!dwarf_attr(die, DW_AT_location, &attribute) || !dwarf_diename(die) ||
        !location_evaluate(&attribute, &home->context, &location))
        return;
    struct type *type = program_type_of(&walk->program, home->module, die);
    struct location_piece *first = location.pieces;
    bool is_whole = first->kind == PIECE_MEMORY && first->bytes == UINT32_MAX && !first->offset;
    if (!type || type->kind == TYPE_SCALAR ||
        (!is_whole && type->bytes > LARGEST_SCATTERED_BYTES) ||
        (function && is_whole &&
         (location.is_thread_local || program_module(&walk->program, first->where))))
        return;
    variables->roots.count = variables->root_words.count = 0;
    for (struct location_piece *piece = first; piece < first + location.count; piece++) {
        piece->offset = min_u64(piece->offset, type->bytes);
        piece->bytes = min_u64(piece->bytes, type->bytes - piece->offset);
        take_piece(variables, home, piece);
    }
    if (!variables->roots.count)
        return;
    struct rooted_variable *variable = keep_variable(
        variables,
        (struct edge_source){.address = is_whole ? first->where : 0,
                             .bytes = type->bytes,
                             .value = is_whole ? NULL : gather_value(walk, home, &location),
                             .is_local = function});
    variable->name = variable_name(walk, home->module, die, function);
    variable->tid = home->tid;
    variable->frame = function && !home->is_rust ? home->frame->stack.end : 0;
    variable->die = *die;
    walk_note_embedding(walk, type, variable->name, type);
    walk_shape(walk, &variable->source, shape_of(walk, type, variable->name), 0);
}

static struct home home_in(struct variables *variables, struct typed_module *module)
{
    return (struct home){
        module, .context = {variables->walk->program.target, .bias = module->loaded->bias}};
}

/* Only the variable that starts last before a root can hold it. */
static void follow_globals(struct variables *variables)
{
    SCOPED(map_deinit) struct map seen = {0};
    VECTOR_EACH (word, &variables->words) {
        struct typed_module *module = program_module(&variables->walk->program, word->address);
        Dwarf_Die die;
        if (!module || !module_variable_before(module, word->address, &die))
            continue;
        struct home home = home_in(variables, module);
        uint32_t index = word - variables->words.items;
        if (map_intern(&seen, (uintptr_t)die.addr, 0, index) == index)
            follow_variable(variables, &home, &die, NULL);
    }
}

static void follow_thread_block(struct variables *variables, const struct thread_locals *block)
{
    struct program *program = &variables->walk->program;
    struct home home = home_in(variables, &program->modules[block->module]);
    home.context.thread_block = block->range.start;
    home.context.bias = 0; /* clang gives the offset as if it were an address */
    home.tid = program->target->threads.items[block->thread].tid;
    module_find_thread_locals(home.module);
    for (size_t i = 0; i < home.module->thread_locals.count; i++) {
        Dwarf_Die die = home.module->thread_locals.items[i].die;
        follow_variable(variables, &home, &die, NULL);
    }
}

void variables_follow_static(struct variables *variables)
{
    follow_globals(variables);
    VECTOR_EACH (block, &variables->thread_blocks)
        if (holds_words(variables, block->range))
            follow_thread_block(variables, block);
}

/* A later declaration is in a scope within the earlier ones. It goes first, as values move into it.
 * So does an inlined call in Rust; see variables_follow_local. */
static void follow_scope(struct variables *variables, const struct home *home, Dwarf_Die *scope,
                         Dwarf_Die *function, unsigned depth)
{
    static const int tags[] = {DW_TAG_inlined_subroutine, DW_TAG_lexical_block, DW_TAG_variable,
                               DW_TAG_formal_parameter, DW_TAG_inlined_subroutine};
    const int *order = home->is_rust ? tags : tags + 1;
    for (size_t i = 0; i < ARRAY_COUNT(tags) - 1 && depth < DEEPEST_SCOPE; i++) {
        DIE_EACH_CHILD (child, scope) {
            if (dwarf_tag(&child) != order[i])
                continue;
            if (order[i] == DW_TAG_variable || order[i] == DW_TAG_formal_parameter)
                follow_variable(variables, home, &child, function);
            else if (dwarf_haspc(&child, home->context.file_pc) == 1)
                follow_scope(variables, home, &child,
                             order[i] == DW_TAG_lexical_block ? function : &child, depth + 1);
            walk_finish_visits(variables->walk);
        }
    }
}

static bool may_hold_roots(const struct variables *variables, const struct home *home)
{
    const struct target_frame *frame = home->frame;
    for (unsigned i = 0; i < CFI_RIP; i++) {
        struct range saved = range_at(frame->saved_at[i], 8);
        if (home->context.known_registers >> i & 1 &&
            (saved.start ? holds_words(variables, saved)
                         : map_find(&variables->root_by_register, home->tid, i) != NO_INDEX))
            return true;
    }
    return holds_words(variables,
                       (struct range){frame->stack.start - RED_ZONE_BYTES, frame->stack.end});
}

/* Does nothing unless the frame is of a function @in_rust, or else of another language. */
static void follow_frame(struct variables *variables, const struct target_frame *frame,
                         bool in_rust)
{
    if (frame->module == NO_INDEX)
        return;
    struct program *program = &variables->walk->program;
    struct home home = home_in(variables, &program->modules[frame->module]);
    struct location_context *context = &home.context;
    home.frame = frame;
    home.is_rust = in_rust;
    home.tid = program->target->threads.items[frame->thread].tid;
    location_enter_frame(context, frame);
    Dwarf_Die function;
    if (!may_hold_roots(variables, &home) || !module_function(home.module, frame->pc, &function) ||
        (die_dialect(&function, DIALECT_C) == DIALECT_RUST) != in_rust)
        return;
    location_enter_function(context, &function);
    follow_scope(variables, &home, &function, &function, 0);
}

/* In C and C++ outer frames go first: what inner ones have is mostly lent. In Rust a loan has a
 * type of its own, and values move inwards and into newer threads, leaving their bytes behind. */
void variables_follow_local(struct variables *variables)
{
    SCOPED(target_frame_vector_deinit) struct target_frame_vector frames = {0};
    target_list_frames(variables->walk->program.target, variables->walk->program.loaded, &frames);
    for (size_t end = frames.count, start = end; end > 0; end = start) {
        while (start > 0 && frames.items[start - 1].thread == frames.items[end - 1].thread)
            start--;
        for (size_t i = start; i < end; i++)
            follow_frame(variables, &frames.items[i], true);
        for (size_t i = end; i > start; i--)
            follow_frame(variables, &frames.items[i - 1], false);
    }
}

static void name_root(const struct rooted_variable *variable, uint32_t edge, struct root_name name,
                      struct snapshot *snapshot)
{
    uint32_t root = variable->roots[edge].root;
    if (root == NO_INDEX) {
        struct heap_root added = {variable->roots[edge].address, 0, ROOT_MEMORY, variable->tid};
        root = heap_root_vector_push(&snapshot->graph.roots, added);
        root_name_vector_push(&snapshot->root_names, (struct root_name){0});
    }
    struct root_name *old = &snapshot->root_names.items[root];
    if (old->is_typed)
        return;
    if (variable->source.labels[edge] == TEXT_MOVED) {
        old->is_weak = true;
        return;
    }
    name.frame = name.frame ?: old->frame;
    *old = name;
    snapshot->graph.roots.items[root].edge = variable->source.edges[edge];
}

void variables_name_roots(struct variables *variables, struct snapshot *snapshot,
                          struct strings *strings)
{
    const struct strings *texts = &variables->walk->texts;
    VECTOR_EACH (found, &variables->found) {
        const struct rooted_variable *variable = *found;
        struct root_name name = {.is_typed = true, .frame = variable->frame};
        name.holder = strings_intern(strings, strings_get(texts, variable->name));
        for (uint32_t edge = 0; edge < variable->source.count; edge++) {
            name.text = strings_intern(strings, strings_get(texts, variable->source.labels[edge]));
            if (name.text)
                name_root(variable, edge, name, snapshot);
        }
    }
}

void variables_mark_leftovers(const struct variables *variables, struct snapshot *snapshot,
                              const struct range_vector *borrowed)
{
    VECTOR_EACH (found, &variables->found) {
        struct rooted_variable *variable = *found;
        for (uint32_t edge = 0; !variable->source.is_local && edge < variable->source.count;
             edge++) {
            const struct root_word *word = &variable->roots[edge];
            if (word->root == NO_INDEX || snapshot->root_names.items[word->root].is_typed ||
                ranges_find(borrowed, word->address))
                continue;
            if (leftovers_variable_has_bytes(&variable->die,
                                             source_edge_at(&variable->source, edge)))
                snapshot->graph.roots.items[word->root].edge |= EDGE_DOUBTFUL;
        }
    }
}
