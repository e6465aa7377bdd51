/* First the stacks are found, and then every place at which each may be resumed. Some of those are
 * out of date, but the true one is among them, so a stack is alive from the lowest up.
 *
 * The memory of a stack may have been put to another use since, while an old context still
 * describes it. So nothing counts as dead below the deepest frame that has left its return address
 * there. */
#include "heaps/stacks/coroutines.h"

#include "base/ranges.h"
#include "base/search.h"
#include "heaps/glibc/glibc_threads.h"
#include "heaps/roots.h"
#include "heaps/stacks/contexts.h"
#include "heaps/stacks/stacks.h"
#include "heaps/window.h"

enum {
    TOP_BYTES = 1024,             /* within which a stack has its outermost return address */
    LONGEST_GAP_BYTES = 64 << 10, /* between the frames of a stack whose bottom is unknown */
    /* Below the last return address, a function has pushed registers and kept its variables. */
    SAVED_REGISTER_BYTES = 256,
    LAST_FRAME_BYTES = 4096,
    UNTOUCHED_WORDS = 32, /* so many equal words are memory that no frame has reached */
    MOST_STACK_ARGUMENTS = 16,
};

#define NOWHERE UINT64_MAX

enum stack_source {
    STACK_DECLARED, /* to makecontext or pthread_create */
    STACK_OF_THREAD,
    STACK_GUESSED, /* a block or a mapping that ends in frames, and may start with other things */
};

struct parked_stack {
    struct range range;
    enum stack_source source;
    bool is_finished; /* its function has returned */
    bool is_mixed;    /* several declarations overlap here */
    uint64_t deepest; /* the lowest return address in it */
    /* The lowest of each kind of place. */
    uint64_t running, in_ucontext, resumable, pointed_at;
    uint64_t old_ucontext;              /* one that has been resumed since, or may have been */
    const struct stack_reference *jump; /* the jmp_buf that gave `resumable`, or NULL */
};

DEFINE_VECTOR(parked_stack_vector, struct parked_stack)
DEFINE_VECTOR(saved_ucontext_vector, struct saved_ucontext)

struct coroutine_search {
    const struct heap *heap;
    struct stacks *stacks;
    struct target_code *code;
    struct window *window;
    struct saved_ucontext_vector contexts;
    struct range_vector in_contexts; /* the set of their registers */
    /* Each by address. One of the former may lie within one of the latter. */
    struct parked_stack_vector coroutines, threads;
};

static struct parked_stack new_stack(struct range range, enum stack_source source)
{
    return (struct parked_stack){range,
                                 source,
                                 .deepest = NOWHERE,
                                 .running = NOWHERE,
                                 .in_ucontext = NOWHERE,
                                 .resumable = NOWHERE,
                                 .pointed_at = NOWHERE,
                                 .old_ucontext = NOWHERE};
}

static struct parked_stack *find_overlap(const struct parked_stack_vector *stacks,
                                         struct range range)
{
    size_t at = LOWER_BOUND(i, stacks->count, stacks->items[i].range.end <= range.start);
    return at < stacks->count && stacks->items[at].range.start < range.end ? &stacks->items[at]
                                                                           : NULL;
}

static struct parked_stack *stack_at(const struct coroutine_search *search, uint64_t address)
{
    struct range word = range_at(address, 1);
    return find_overlap(&search->coroutines, word) ?: find_overlap(&search->threads, word);
}

/* makecontext puts the mark below the link to the next context and any arguments after the sixth.
 */
static enum coroutine_mark mark_on_top(struct coroutine_search *search, struct range stack)
{
    uint64_t usual = align_down(stack.end - 8, 16) - 8;
    for (uint64_t slot = usual; usual - slot <= MOST_STACK_ARGUMENTS * 8; slot -= 16) {
        enum coroutine_mark mark =
            code_coroutine_mark(search->code, window_word(search->window, slot));
        if (mark != COROUTINE_UNMARKED)
            return mark;
    }
    return COROUTINE_UNMARKED;
}

/* Whether @range is still one piece of the program's memory, and has not been freed. */
static bool is_in_one_piece(const struct heap *heap, struct range range)
{
    uint32_t block = heap_block_at(heap, range.start);
    if (block != NO_INDEX)
        return range.end <= heap_block_range(heap, block).end;
    return heap_graph_first_from(heap->graph, range.start) ==
               heap_graph_first_from(heap->graph, range.end) &&
           !ranges_meet(&heap->not_roots, range) && !ranges_meet(&heap->stacks->dead, range) &&
           target_find_mapping(heap->target, range.start);
}

DEFINE_ORDER(compare_stacks, struct parked_stack, range.start)

static void merge_overlaps(struct parked_stack_vector *stacks)
{
    VECTOR_SORT(stacks, compare_stacks);
    size_t kept = 0;
    VECTOR_EACH (stack, stacks) {
        struct parked_stack *last = kept ? &stacks->items[kept - 1] : NULL;
        if (!last || last->range.end <= stack->range.start) {
            stacks->items[kept++] = *stack;
        } else if (last->range.start != stack->range.start || last->range.end != stack->range.end) {
            last->range.end = max_u64(last->range.end, stack->range.end);
            last->is_mixed = true;
            last->is_finished = false;
        }
    }
    stacks->count = kept;
}

/* glibc forgets a stack that the program gave to a thread, once that has ended and been joined. */
static void add_released_threads(struct coroutine_search *search, const struct u64_vector *blocks)
{
    VECTOR_EACH (self, blocks) {
        struct glibc_thread thread;
        if (!glibc_thread_read(search->heap->target, *self, &thread) || !thread.is_released ||
            !is_in_one_piece(search->heap, thread.stack))
            continue;
        struct parked_stack stack = new_stack(thread.stack, STACK_DECLARED);
        stack.is_finished = true;
        parked_stack_vector_push(&search->coroutines, stack);
    }
}

static void add_declared(struct coroutine_search *search, const struct stack_marks *marks)
{
    add_released_threads(search, &marks->threads);
    VECTOR_EACH (mark, &marks->ucontexts) {
        struct saved_ucontext context;
        if (!contexts_read(search->heap->target, *mark, &context))
            continue;
        saved_ucontext_vector_push(&search->contexts, context);
        range_vector_push(&search->in_contexts, (struct range){context.address, *mark});
        if (context.stack.start >= context.stack.end ||
            !is_in_one_piece(search->heap, context.stack))
            continue;
        enum coroutine_mark top = mark_on_top(search, context.stack);
        struct parked_stack stack = new_stack(context.stack, STACK_DECLARED);
        stack.is_finished = top == COROUTINE_FINISHED;
        if (top != COROUTINE_UNMARKED)
            parked_stack_vector_push(&search->coroutines, stack);
    }
    merge_overlaps(&search->coroutines);
}

static uint64_t lowest_return_address(struct coroutine_search *search, struct range range)
{
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    target_used_ranges(search->heap->target, range, &used);
    VECTOR_EACH (part, &used)
        for (uint64_t slot = align_up(part->start, 8); slot + 8 <= part->end; slot += 8)
            if (code_is_return_address(search->code, window_word(search->window, slot)))
                return slot;
    return NOWHERE;
}

/* What lies before a stack may hold a return address too, so only whole frames count here. */
static uint64_t lowest_frame(struct coroutine_search *search, struct range range)
{
    uint64_t lowest = NOWHERE;
    for (uint64_t slot = align_down(range.end, 8) - 8;
         slot >= range.start && min_u64(lowest, range.end) - slot < LONGEST_GAP_BYTES; slot -= 8) {
        uint64_t word = window_word(search->window, slot);
        uint64_t next = code_next_return_slot(search->code, slot, word);
        if (next && code_contains(search->code, target_word(search->heap->target, next)))
            lowest = slot;
    }
    return lowest;
}

static bool has_code_on_top(const struct coroutine_search *search, struct range range)
{
    uint64_t words[TOP_BYTES / 8];
    size_t bytes = target_read(search->heap->target, align_down(range.end, 8) - sizeof words, words,
                               sizeof words);
    for (size_t i = 0; i < bytes / 8; i++)
        if (code_contains(search->code, words[i]))
            return true;
    return false;
}

/* The usable size of a block may be a page more than was asked for. */
static struct range without_slack(struct coroutine_search *search, struct range block)
{
    uint64_t least = block.end - PAGE_BYTES;
    while (search->heap->has_usable_sizes && block.end > least &&
           !window_word(search->window, block.end - 8))
        block.end -= 8;
    return block;
}

/* The kernel may have joined other memory to the top of a stack, but not below its guard. So the
 * frames are sought from there. */
static uint64_t lowest_frame_above_guard(struct coroutine_search *search, struct range range)
{
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    target_used_ranges(search->heap->target, range, &used);
    if (!used.count || used.items[0].start == range.start)
        return NOWHERE;
    uint64_t start = used.items[0].start;
    return lowest_frame(search,
                        (struct range){start, min_u64(start + LONGEST_GAP_BYTES, range.end)});
}

static void try_guess(struct coroutine_search *search, struct range range, bool has_guard,
                      struct parked_stack_vector *out)
{
    if (range_size(range) < SMALLEST_STACK_BYTES || find_overlap(&search->coroutines, range) ||
        find_overlap(&search->threads, range) || ranges_meet(&search->stacks->dead, range))
        return;
    struct parked_stack stack = new_stack(range, STACK_GUESSED);
    if (has_guard)
        stack.deepest = lowest_frame_above_guard(search, range);
    if (stack.deepest == NOWHERE && has_code_on_top(search, range))
        stack.deepest = lowest_frame(search, range);
    if (stack.deepest != NOWHERE)
        parked_stack_vector_push(out, stack);
}

static bool has_roots(const struct heap_graph *graph, struct range range)
{
    const struct heap_root *roots = graph->roots.items;
    size_t at = LOWER_BOUND(i, graph->roots.count,
                            roots[i].kind != ROOT_REGISTER && roots[i].address < range.start);
    return at < graph->roots.count && range_contains(range, roots[at].address);
}

/* Only memory that points to some block is worth a look. */
static void add_guessed(struct coroutine_search *search, const struct u64_vector *blocks)
{
    const struct heap *heap = search->heap;
    const struct heap_graph *graph = heap->graph;
    SCOPED(parked_stack_vector_deinit) struct parked_stack_vector guessed = {0};
    VECTOR_EACH (block, blocks)
        if (graph->first_edges[*block] < graph->first_edges[*block + 1])
            try_guess(search, without_slack(search, heap_block_range(heap, *block)), false,
                      &guessed);
    VECTOR_EACH (mapping, &heap->target->mappings)
        if (mapping->writable && !mapping->path[0] && has_roots(graph, mapping->range) &&
            target_module_find(&search->code->modules, mapping->range.start) == NO_INDEX &&
            is_in_one_piece(heap, mapping->range))
            try_guess(search, mapping->range, roots_has_guard(heap->target, mapping), &guessed);
    parked_stack_vector_push_all(&search->coroutines, &guessed);
    merge_overlaps(&search->coroutines);
}

static void lower(uint64_t *lowest, uint64_t address)
{
    *lowest = min_u64(*lowest, address);
}

/* A frame that ends in a stack keeps it alive as far down as the frame goes. That also covers a
 * local array that has been a stack, and over which the thread's own frames lie by now. */
static void note_running(struct coroutine_search *search)
{
    VECTOR_EACH (frame, &search->stacks->frames) {
        struct parked_stack *home = stack_at(search, frame->stack.start);
        struct parked_stack *upper =
            stack_at(search, max_u64(frame->stack.start, frame->stack.end - 8));
        bool is_around =
            home && frame->stack.start == home->range.start && frame->stack.end > home->range.end;
        if (home && !is_around)
            lower(&home->running, stacks_floor_of(frame));
        if (upper && upper != home && upper->source != STACK_OF_THREAD)
            lower(&upper->running, upper->range.start);
    }
}

/* While a coroutine waits, the return address of its call to swapcontext stays on its stack. The
 * registers of one that has yet to start are its arguments. */
static void note_ucontexts(struct coroutine_search *search)
{
    const struct target *target = search->heap->target;
    VECTOR_EACH (context, &search->contexts) {
        struct parked_stack *stack = stack_at(search, context->sp);
        bool is_new = code_coroutine_mark(search->code, target_word(target, context->sp)) !=
                      COROUTINE_UNMARKED;
        if (!is_new && code_is_return_address(search->code, context->pc))
            contexts_list_scratch(context, &search->stacks->dead);
        if (!stack || stack->is_finished)
            continue;
        if (!is_new && target_word(target, context->sp - 8) == context->pc)
            lower(&stack->in_ucontext, context->sp);
        else
            lower(&stack->old_ucontext, context->sp);
    }
}

/* Whether saved registers lie at @sp, and then frames all the way up. */
static bool is_resumable(struct coroutine_search *search, const struct parked_stack *stack,
                         uint64_t sp)
{
    const struct target *target = search->heap->target;
    uint64_t slot = sp;
    while (!code_is_return_address(search->code, window_word(search->window, slot))) {
        slot += 8;
        if (slot - sp > SAVED_REGISTER_BYTES / 2)
            return false;
    }
    uint64_t first = slot, word = target_word(target, slot);
    for (uint64_t next = code_next_return_slot(search->code, slot, word);
         next && next < stack->range.end; next = code_next_return_slot(search->code, slot, word)) {
        slot = next;
        word = target_word(target, slot);
    }
    if (stack->is_finished && (!code_contains(search->code, word) ||
                               code_coroutine_mark(search->code, word) == COROUTINE_FINISHED))
        return false;
    /* A coroutine's function returns to code that never called it, or that has no caller itself. */
    return slot > first &&
           (stack->range.end - slot <= TOP_BYTES || code_contains(search->code, word));
}

/* Frames are full of pointers to each other, dead or alive. But a guessed stack may have its
 * coroutine's own record on top. */
static bool is_among_frames(const struct parked_stack *stack, uint64_t address)
{
    uint64_t top = stack->range.end - (stack->source == STACK_GUESSED ? TOP_BYTES : 0);
    return address < top &&
           address >= max_u64(stack->range.start, stack->deepest - SAVED_REGISTER_BYTES);
}

static void note_reference(struct coroutine_search *search, const struct stack_reference *reference)
{
    uint64_t sp = reference->value;
    struct parked_stack *stack = stack_at(search, sp);
    if (sp % 8 != 0 || sp + SAVED_REGISTER_BYTES < stack->deepest ||
        ranges_find(&search->in_contexts, reference->address))
        return;
    bool is_own =
        stack_at(search, reference->address) == stack && is_among_frames(stack, reference->address);
    if (is_own && (stack->is_finished || reference->address < sp ||
                   (stack->in_ucontext != NOWHERE && !reference->is_jmp_buf)))
        return;
    if (sp < stack->resumable && (reference->is_jmp_buf || is_resumable(search, stack, sp))) {
        stack->resumable = sp;
        stack->jump = reference->is_jmp_buf ? reference : NULL;
    } else if (!is_own) {
        lower(&stack->pointed_at, sp);
    }
}

/* Where the deepest frame ends, or 0 if the memory below it is not plainly untouched. */
static uint64_t find_untouched(struct coroutine_search *search, const struct parked_stack *stack)
{
    unsigned equal = 0;
    for (uint64_t slot = stack->deepest - 8;
         slot >= stack->range.start && stack->deepest - slot < LAST_FRAME_BYTES; slot -= 8) {
        uint64_t word = window_word(search->window, slot);
        equal = word == window_word(search->window, slot + 8) ? equal + 1 : 0;
        if (equal == UNTOUCHED_WORDS)
            return slot;
    }
    return 0;
}

static void add_part(struct range_vector *parts, uint64_t start, uint64_t end)
{
    if (start < end)
        range_vector_push(parts, (struct range){start, end});
}

/* A ucontext_t that waits, or a thread that runs, is the one true place. Any other may be out of
 * date, if the stack was left in some way that is unknown here. Then any pointer into it may be. */
static void settle(struct coroutine_search *search, const struct parked_stack *stack)
{
    struct stacks *stacks = search->stacks;
    uint64_t alive = min_u64(min_u64(stack->running, stack->in_ucontext), stack->resumable);
    if (stack->running != NOWHERE && stack->source == STACK_DECLARED && !stack->is_mixed)
        alive = stack->running;
    bool is_known = alive != NOWHERE;
    if (!is_known)
        alive = stack->old_ucontext;
    if (stack->jump && alive == stack->resumable)
        disguised_pointer_vector_push(&stacks->disguised, stack->jump->rbp);
    if (stack->source != STACK_OF_THREAD && alive != NOWHERE) {
        add_part(&stacks->borrowed, alive, stack->range.end);
        map_intern(&stacks->owners, alive, 0, 0);
    }
    if (alive == NOWHERE && stack->is_finished)
        alive = stack->range.end;
    if (alive == NOWHERE || stack->deepest == NOWHERE)
        return;
    bool is_sure = stack->is_finished || alive == stack->in_ucontext ||
                   (alive == stack->running && stack->source != STACK_OF_THREAD);
    uint64_t maybe_alive = is_sure ? alive : min_u64(alive, stack->pointed_at);
    uint64_t bottom = stack->range.start;
    if (stack->source != STACK_OF_THREAD)
        bottom = find_untouched(search, stack);
    if (!bottom) {
        bottom = stack->deepest;
        add_part(&stacks->doubtful, max_u64(stack->range.start, bottom - SAVED_REGISTER_BYTES),
                 min_u64(bottom, alive));
    }
    /* A thread that runs in an array of its own has frames below that, wherever they may end. And
     * an old context alone does not say how far its coroutine has come since. */
    if ((stack->source == STACK_OF_THREAD && alive == stack->running) ||
        (!is_known && !stack->is_finished))
        maybe_alive = bottom;
    add_part(&stacks->dead, bottom, maybe_alive);
    add_part(&stacks->doubtful, maybe_alive, alive);
}

static void note_references(struct coroutine_search *search,
                            struct stack_reference_vector *references)
{
    SCOPED(range_vector_deinit) struct range_vector ranges = {0};
    struct parked_stack_vector *both[] = {&search->coroutines, &search->threads};
    for (size_t i = 0; i < ARRAY_COUNT(both); i++) {
        VECTOR_EACH (stack, both[i]) {
            range_vector_push(&ranges, stack->range);
            if (stack->source != STACK_GUESSED)
                stack->deepest = lowest_return_address(search, stack->range);
        }
    }
    ranges_normalise(&ranges);
    ranges_normalise(&search->in_contexts);
    if (ranges.count)
        contexts_find_references(search->heap, &ranges, references);
    VECTOR_EACH (reference, references)
        note_reference(search, reference);
}

bool coroutines_find(const struct heap *heap, const struct stack_marks *marks)
{
    struct stacks *stacks = heap->stacks;
    AUTO(free) struct window *window = window_create(heap->target);
    struct coroutine_search search = {heap, stacks, &stacks->code, .window = window};
    uint64_t dead_bytes = ranges_size(&stacks->dead);
    VECTOR_EACH (stack, &stacks->threads)
        if (stack->is_left)
            parked_stack_vector_push(&search.threads, new_stack(stack->range, STACK_OF_THREAD));
    merge_overlaps(&search.threads);
    add_declared(&search, marks);
    add_guessed(&search, &marks->blocks);
    note_running(&search);
    note_ucontexts(&search);
    SCOPED(stack_reference_vector_deinit) struct stack_reference_vector references = {0};
    note_references(&search, &references);
    VECTOR_EACH (stack, &search.coroutines)
        settle(&search, stack);
    VECTOR_EACH (stack, &search.threads)
        settle(&search, stack);
    saved_ucontext_vector_deinit(&search.contexts);
    range_vector_deinit(&search.in_contexts);
    parked_stack_vector_deinit(&search.coroutines);
    parked_stack_vector_deinit(&search.threads);

    ranges_normalise(&stacks->dead);
    ranges_normalise(&stacks->doubtful);
    ranges_normalise(&stacks->borrowed);
    return ranges_size(&stacks->dead) != dead_bytes || stacks->doubtful.count ||
           stacks->disguised.count;
}
