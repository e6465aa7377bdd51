/* A function reaches a word of its frame either by naming it, or through the address of an object
 * that starts below it. A word that it cannot reach is left over. So, most likely, is one within an
 * object if the return addresses of dead frames still lie around it: that part was never written.
 */
#include "heaps/stacks/frame_words.h"

#include "base/ranges.h"
#include "base/search.h"

enum {
    LARGEST_DEAD_FRAME_BYTES = 64 << 10,
    NEAR_BYTES = 256,
    CONVINCING_RETURN_ADDRESSES = 2,
};

/* The frames of one thread go up through its stack, apart from those on another stack. */
static const struct target_frame *find_frame(const struct heap *heap, const struct heap_root *root)
{
    const struct target_frame_vector *frames = &heap->stacks->frames;
    const struct thread_stack_vector *stacks = &heap->stacks->threads;
    size_t above = LOWER_BOUND(i, stacks->count, stacks->items[i].range.start <= root->address);
    if (!above || stacks->items[above - 1].is_left)
        return NULL;
    uint32_t thread = stacks->items[above - 1].thread;
    const struct target_frame *all = frames->items;
    size_t at = LOWER_BOUND(i, frames->count,
                            all[i].thread < thread ||
                                (all[i].thread == thread && all[i].stack.end <= root->address));
    bool is_found = at < frames->count && all[at].thread == thread &&
                    all[at].stack.start < all[at].stack.end &&
                    root->address >= stacks_floor_of(&all[at]);
    return is_found ? &all[at] : NULL;
}

/* What a function's code says about one word of one of its frames. */
struct word_uses {
    bool is_named;
    struct range object; /* from the nearest address taken, or 0, to the next one or the base */
};

static struct word_uses find_uses(struct target_code *code, const struct target_frame *frame,
                                  uint64_t address)
{
    struct word_uses found = {.object.end = frame->stack.end};
    VECTOR_EACH (use, &code_frame_layout(code, frame->pc)->uses) {
        uint64_t start = (use->is_from_sp ? frame->stack.start : frame->stack.end) + use->offset;
        if (use->bytes)
            found.is_named |= start < address + 8 && address < start + use->bytes;
        else if (start <= address)
            found.object.start = max_u64(found.object.start, start);
        else
            found.object.end = min_u64(found.object.end, start);
    }
    struct cfi_row row;
    bool has_row = target_unwinder_row(code->unwinder, frame->pc, &row);
    for (unsigned i = 0; has_row && i < CFI_REGISTER_COUNT; i++) {
        const struct cfi_rule *rule = &row.registers[i];
        found.is_named |= rule->how == CFI_AT_OFFSET && frame->stack.end + rule->offset == address;
    }
    return found;
}

/* The upper end of a dead frame is a return address, unless the live function has written there. */
static bool is_in_dead_frame(struct target_code *code, const struct frame_word *word,
                             uint64_t address)
{
    uint64_t start = max_u64(align_up(word->object.start, 8), address - LARGEST_DEAD_FRAME_BYTES);
    SCOPED(u64_vector_deinit)
    struct u64_vector below = target_read_words(code->target, (struct range){start, address});
    for (size_t i = 0; i < below.count; i++) {
        uint64_t top = code_next_return_slot(code, start + i * 8, below.items[i]);
        if (top > address && top < word->frame->stack.end &&
            (code_is_return_address(code, target_word(code->target, top)) ||
             find_uses(code, word->frame, top).is_named))
            return true;
    }
    return false;
}

/* Dead frames of different ages cut into each other, and the last of each has no lower end. */
static bool is_among_dead_frames(struct target_code *code, struct range object, uint64_t address)
{
    struct range near = {max_u64(align_up(object.start, 8), address - NEAR_BYTES),
                         min_u64(object.end - 8, address + NEAR_BYTES)};
    if (near.start >= near.end)
        return false;
    SCOPED(u64_vector_deinit) struct u64_vector words = target_read_words(code->target, near);
    unsigned count = 0;
    VECTOR_EACH (word, &words)
        if (code_is_return_address(code, *word))
            count++;
    return count >= CONVINCING_RETURN_ADDRESSES;
}

/* An array of pointers is filled from its start, and the last of them lie next to whatever was
 * there.
 */
static bool starts_with_pointer(const struct heap *heap, uint64_t object)
{
    return heap_block_at(heap, target_word(heap->target, object)) != NO_INDEX;
}

struct frame_word frame_word_judge(const struct heap *heap, const struct heap_root *root)
{
    struct target_code *code = &heap->stacks->code;
    struct frame_word word = {.evidence = EVIDENCE_PLAIN};
    if (!ranges_find(&heap->stacks->borrowed, root->address))
        word.frame = find_frame(heap, root);
    if (!word.frame || !code_frame_layout(code, word.frame->pc)->is_known)
        return word;
    struct word_uses uses = find_uses(code, word.frame, root->address);
    if (uses.is_named)
        return word;
    word.object = uses.object;
    if (!word.object.start)
        word.evidence = root->address < word.frame->stack.start ? EVIDENCE_NONE : EVIDENCE_LEFTOVER;
    else if (is_in_dead_frame(code, &word, root->address) ||
             (is_among_dead_frames(code, uses.object, root->address) &&
              !starts_with_pointer(heap, word.object.start)))
        word.evidence = EVIDENCE_LEFTOVER;
    return word;
}
