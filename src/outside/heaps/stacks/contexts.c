#include "heaps/stacks/contexts.h"

#include "base/ranges.h"
#include "heaps/glibc/glibc_threads.h"
#include "heaps/roots.h"
#include "heaps/window.h"

bool contexts_read(const struct target *target, uint64_t mark, struct saved_ucontext *out)
{
    ucontext_t context;
    size_t bytes = offsetof(ucontext_t, uc_mcontext.fpregs);
    if (target_read(target, mark - bytes, &context, bytes) != bytes)
        return false;
    uint64_t start = (uintptr_t)context.uc_stack.ss_sp;
    *out = (struct saved_ucontext){mark - bytes,
                                   {start, start + context.uc_stack.ss_size},
                                   context.uc_mcontext.gregs[REG_RSP],
                                   context.uc_mcontext.gregs[REG_RIP]};
    const struct target_mapping *code = target_find_mapping(target, out->pc);
    return code && code->executable && target_find_mapping(target, out->sp);
}

void contexts_list_scratch(const struct saved_ucontext *context, struct range_vector *out)
{
    for (enum reg reg = RAX; reg < REGISTER_COUNT; reg++) {
        uint64_t slot = context->address + offsetof(ucontext_t, uc_mcontext.gregs) +
                        register_facts[reg].context_index * sizeof(greg_t);
        if (!(CFI_CALLEE_SAVED >> register_facts[reg].dwarf_number & 1))
            range_vector_push(out, range_at(slot, 8));
    }
}

static uint64_t pointer_guard(const struct heap *heap)
{
    return heap->threads.count
               ? glibc_pointer_guard(heap->target, heap->threads.items[0].thread_pointer)
               : 0;
}

struct reference_search {
    const struct heap *heap;
    const struct range_vector *stacks;
    struct range span;
    uint64_t guard;
    struct window *window;
    struct stack_reference_vector *out;
};

static uint64_t read_mangled(const struct reference_search *search, uint64_t address)
{
    return glibc_demangle(target_word(search->heap->target, address), search->guard);
}

static void judge_word(struct reference_search *search, uint64_t address, uint64_t word)
{
    if (ranges_find(search->stacks, word))
        stack_reference_vector_push(search->out,
                                    (struct stack_reference){address, word, .is_jmp_buf = false});
    uint64_t sp = glibc_demangle(word, search->guard), jump = address - GLIBC_JMP_BUF_SP_OFFSET;
    if (!ranges_find(search->stacks, sp) ||
        !code_is_return_address(&search->heap->stacks->code,
                                read_mangled(search, jump + GLIBC_JMP_BUF_PC_OFFSET)))
        return;
    uint64_t rbp_at = jump + GLIBC_JMP_BUF_RBP_OFFSET;
    stack_reference_vector_push(
        search->out,
        (struct stack_reference){address, sp, true, {rbp_at, read_mangled(search, rbp_at)}});
}

static void search_range(struct reference_search *search, struct range range)
{
    struct window *window = search->window;
    for (uint64_t address = align_up(range.start, 8); address + 8 <= range.end;) {
        if (!range_contains(window->held, address) &&
            !window_fill(window, address, align_up(range.end, PAGE_BYTES))) {
            address = align_up(address + 1, PAGE_BYTES);
            continue;
        }
        for (uint64_t end = min_u64(range.end, window->held.end); address + 8 <= end;
             address += 8) {
            uint64_t word = *window_at(window, address);
            if (range_contains(search->span, word) ||
                range_contains(search->span, glibc_demangle(word, search->guard)))
                judge_word(search, address, word);
        }
    }
}

void contexts_find_references(const struct heap *heap, const struct range_vector *stacks,
                              struct stack_reference_vector *out)
{
    AUTO(free) struct window *window = window_create(heap->target);
    struct range span = {stacks->items[0].start, stacks->items[stacks->count - 1].end};
    struct reference_search search = {heap, stacks, span, pointer_guard(heap), window, out};
    SCOPED(range_vector_deinit) struct range_vector ranges = {0};
    roots_find_ranges(heap, &ranges);
    for (uint32_t object = 0; object < heap_graph_count(heap->graph); object++) {
        struct range block = heap_block_range(heap, object);
        if (range_size(block) < LARGE_OBJECT_BYTES)
            search_range(&search, block);
        else
            target_used_ranges(heap->target, block, &ranges);
    }
    VECTOR_EACH (range, &ranges)
        search_range(&search, *range);
}
