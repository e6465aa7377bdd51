/* Where the hooks lead. A call that is not recorded goes on by a jump, and so leaves no frame of
 * the agent's: the program's unwinder has no tables for one, and dowse could not tell that it is
 * there. A call that is recorded never throws. */
#include "agent/agent.h"

#include <string.h>

#include "base/syscall.h"
#include "functions/allocators.h"
#include "tracker/fresh.h"

/* No function with a sixth argument has a hook, since that register is the agent's. */
#define PARAMETERS size_t first, size_t second, size_t third, size_t fourth, size_t fifth
#define ARGUMENTS first, second, third, fourth, fifth

enum {
    SMALL_BLOCK_BYTES = 512
};

typedef void *hooked_function(PARAMETERS);
typedef void *door_service(PARAMETERS, struct agent_thread *self);

static struct hook_meaning {
    door_service *serve;
    struct allocator_function function;
} meanings[AGENT_HOOKS_MAX];

/* Where a thread's `locals` have sampler_unmarked_bytes. They are all zeros until this is set. */
static _Atomic size_t unmarked_place;

static inline const struct hook_meaning *meaning_of(const struct agent_hook *hook)
{
    return &meanings[hook - agent_manifest->hooks];
}

static inline bool is_recording(void)
{
    return RELAXED_LOAD(tracker_page.phase) == TRACKER_RECORDING;
}

static inline bool has_dowse_died(void)
{
    return __atomic_load_n(&process.ledger.control->serving[0].__data.__lock, __ATOMIC_RELAXED) &
           FUTEX_OWNER_DIED;
}

static inline void leave(struct agent_thread *self)
{
    process_thread_leave(self->record);
    atomic_signal_fence(memory_order_seq_cst);
    self->is_inside = false;
}

/* NULL if the call is only to be passed on. So is one that the allocator makes of itself. */
__attribute__((noinline)) static struct agent_thread *admit(const struct agent_hook *hook)
{
    if (has_dowse_died())
        tracker_page.phase = TRACKER_OFF;
    struct agent_thread *self = is_recording() ? agent_thread_find() : NULL;
    if (!self || self->is_inside)
        return NULL;
    self->is_inside = true;
    atomic_signal_fence(memory_order_seq_cst);
    if (!process_thread_attend(true) || !agent_thread_prepare(self)) {
        self->is_inside = false;
        return NULL;
    }
    if (tracker.sample_bytes && !unmarked_place)
        unmarked_place = &sampler_unmarked_bytes - self->locals;
    ((struct process_thread *)self->record)->busy = true;
    self->hook = hook;
    return self;
}

__attribute__((noinline)) static void *door_to_any(PARAMETERS, const struct agent_hook *hook)
{
    struct agent_thread *self = admit(hook);
    if (!self)
        return ((hooked_function *)hook->original)(ARGUMENTS);
    return meaning_of(hook)->serve(ARGUMENTS, self);
}

/* The usual case of the above, without a stack frame. */
__attribute__((always_inline)) static inline void *enter(PARAMETERS, const struct agent_hook *hook,
                                                         door_service *serve)
{
    if (unlikely(!is_recording()))
        return ((hooked_function *)hook->original)(ARGUMENTS);
    uint64_t own = agent_thread_pointer();
    struct agent_thread *self = &agent_manifest->threads[agent_thread_place(own)];
    struct process_thread *record = self->record;
    if (unlikely(RELAXED_LOAD(self->thread_pointer) != own || self->is_inside || !record ||
                 RELAXED_LOAD(record->tid) != agent_thread_id(own) ||
                 RELAXED_LOAD(process.ledger.header->attention) || has_dowse_died()))
        return door_to_any(ARGUMENTS, hook);
    self->is_inside = true;
    atomic_signal_fence(memory_order_seq_cst);
    record->busy = true;
    self->hook = hook;
    return serve(ARGUMENTS, self);
}

/* Most blocks are small, and the agent's memset is slow to begin and to end. */
static inline void clear_new_block(char *block, size_t size)
{
    typedef uint64_t two_words __attribute__((vector_size(16), aligned(1), may_alias));
    size_t bytes = block && tracker.clears_leftovers ? usable_bytes(block, size) : 0;
    if (unlikely(bytes < sizeof(two_words) || bytes > SMALL_BLOCK_BYTES)) {
        clear_leftovers(block, 0, size);
        return;
    }
    volatile two_words *last = (two_words *)(block + bytes) - 1;
    for (volatile two_words *next = (two_words *)block; next < last; next++)
        *next = (two_words){0};
    *last = (two_words){0};
}

__attribute__((always_inline)) static inline uint32_t
find_site(struct agent_thread *self, size_t size, struct caller caller, enum allocator allocator)
{
    if (unlikely(tracker.sample_bytes) && sampler_passes(size))
        return 0;
    return record_site(self->record, size, caller, allocator);
}

/* The site comes first, so that the block's address is never spilled deep in the stack. */
__attribute__((always_inline)) static inline void *
allocate(PARAMETERS, struct agent_thread *self, struct caller caller, enum allocator allocator)
{
    uint32_t site = find_site(self, first, caller, allocator);
    void *block = ((hooked_function *)self->hook->attempt)(ARGUMENTS);
    clear_new_block(block, first);
    record_allocation(self->record, site, block, first);
    leave(self);
    return block;
}

__attribute__((noinline)) static void *serve_malloc(PARAMETERS, struct agent_thread *self)
{
    (void)third, (void)fourth, (void)fifth;
    return allocate(first, second, 0, 0, 0, self, CALLER(), ALLOCATOR_MALLOC);
}

/* If there is no memory, the operator itself finds that again, and throws. */
static void *serve_new(PARAMETERS, struct agent_thread *self)
{
    const struct agent_hook *hook = self->hook;
    void *block = allocate(ARGUMENTS, self, CALLER(), meaning_of(hook)->function.allocator);
    if (block || hook->attempt == hook->original)
        return block;
    return ((hooked_function *)hook->original)(ARGUMENTS);
}

__attribute__((noinline)) static void *serve_free(PARAMETERS, struct agent_thread *self)
{
    (void)fourth, (void)fifth;
    if (unlikely(range_contains(tracker.loader, (uintptr_t)__builtin_return_address(0))))
        agent_modules_loader_freed((void *)first);
    if (!sampler_has_passed((void *)first))
        record_free(self->record, (void *)first);
    ((hooked_function *)self->hook->original)(first, second, third, 0, 0);
    leave(self);
    return NULL;
}

/* Any function that gives a block, and perhaps takes one. An absent argument reads as 0. */
static void *serve_resize(PARAMETERS, struct agent_thread *self)
{
    const struct allocator_function *function = &meaning_of(self->hook)->function;
    const size_t words[] = {0, ARGUMENTS};
    void **place = (void **)words[function->result], *old = (void *)words[function->pointer];
    old = old && place ? *place : old;
    size_t size = allocator_function_bytes(function, words[function->size], words[function->count]);
    struct resize resize = {0};
    if (!(function->traits & TRAIT_TEXT))
        resize.site = find_site(self, size, CALLER(), function->allocator);
    resize.was_known = old && !sampler_has_passed(old) && record_take(old, &resize.before);
    size_t defined_bytes = old ? usable_bytes(old, SIZE_MAX) : 0;

    void *result = ((hooked_function *)self->hook->original)(ARGUMENTS);
    void *block = !place ? result : (int)(intptr_t)result == 0 ? *place : NULL;
    if (function->action == ACTION_STRETCH) {
        block = (size_t)result >= size ? old : NULL;
        size = min_u64((size_t)result, size + words[function->extra]);
    } else if (function->traits & TRAIT_TEXT) {
        size = block ? allocator_function_text_bytes(function, block) : 0;
        if (!words[function->buffer])
            resize.site = find_site(self, size, CALLER(), function->allocator);
    } else if (!(function->traits & TRAIT_ZEROES)) {
        clear_leftovers(block, defined_bytes, size);
    }
    /* A size of 0 says that the old block is gone. */
    record_resize_end(self->record, &resize, block,
                      !block && function->traits & TRAIT_FREES_FAILED ? 0 : size);
    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        ((volatile size_t *)words)[i] = 0;
    leave(self);
    return result;
}

static void *serve_heap_end(PARAMETERS, struct agent_thread *self)
{
    process_note_unchecked("the blocks of mimalloc's separate heaps",
                           "a heap was destroyed, and its blocks still count as live");
    void *result = ((hooked_function *)self->hook->original)(ARGUMENTS);
    leave(self);
    return result;
}

__attribute__((noinline)) static void *door_to_malloc(PARAMETERS, const struct agent_hook *hook)
{
    return enter(ARGUMENTS, hook, serve_malloc);
}

/* Under --sample most calls end here. glibc's malloc calls no other function that has a hook, so no
 * block has two chances to be chosen. */
static void *door_to_sampled_malloc(PARAMETERS, const struct agent_hook *hook)
{
    uint64_t own = agent_thread_pointer();
    struct agent_thread *self = &agent_manifest->threads[agent_thread_place(own)];
    uint64_t *unmarked_bytes = &self->locals[RELAXED_LOAD(unmarked_place)];
    if (unlikely(RELAXED_LOAD(self->thread_pointer) != own || self->is_inside ||
                 first >= *unmarked_bytes))
        return door_to_malloc(ARGUMENTS, hook);
    *unmarked_bytes -= first;
    return ((hooked_function *)hook->original)(ARGUMENTS);
}

static void *door_to_free(PARAMETERS, const struct agent_hook *hook)
{
    if (!first || sampler_has_passed((void *)first))
        return ((hooked_function *)hook->original)(ARGUMENTS);
    return enter(ARGUMENTS, hook, serve_free);
}

static void *door_to_other(PARAMETERS, const struct agent_hook *hook)
{
    return enter(ARGUMENTS, hook, meaning_of(hook)->serve);
}

__attribute__((noinline)) static void report_exit(int status)
{
    /* Otherwise it is the child of a vfork. */
    if (!is_recording() || RAW_SYSCALL(getpid, 0) != process.pid)
        return;
    uint64_t all = UINT64_MAX, mask = 0;
    RAW_SYSCALL(rt_sigprocmask, SIG_SETMASK, (long)&all, (long)&mask, sizeof mask);
    struct unwind_frame frame;
    unwind_frame_here(&frame);
    agent_modules_leave_agent(&frame);
    process_end((struct process_ending){&frame, .thread_pointer = agent_thread_pointer(),
                                        .code = status & 0xff});
    RAW_SYSCALL(rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask);
}

static void *door_to_exit(PARAMETERS, const struct agent_hook *hook)
{
    (void)second, (void)third, (void)fourth, (void)fifth;
    report_exit((int)first);
    return ((hooked_function *)hook->original)(first, 0, 0, 0, 0);
}

static door_service *choose_service(const struct agent_hook *hook,
                                    const struct allocator_function *function)
{
    if (function->action == ACTION_FREE)
        return serve_free;
    if (function->action == ACTION_FREE_HEAP)
        return serve_heap_end;
    if (hook->attempt != hook->original)
        return serve_new;
    bool is_plain = function->allocator == ALLOCATOR_MALLOC && function->size == 1 &&
                    !function->count && !function->pointer && !function->result;
    return is_plain ? serve_malloc : serve_resize;
}

bool doors_start(void)
{
    __typeof__(door_to_malloc) *plain_door =
        tracker.sample_bytes && tracker.is_glibc ? door_to_sampled_malloc : door_to_malloc;
    for (uint32_t i = 0; i < agent_manifest->hook_count; i++) {
        struct agent_hook *hook = &agent_manifest->hooks[i];
        hook->door = (uintptr_t)door_to_exit;
        if (strcmp(hook->name, "_exit") == 0)
            continue;
        if (!allocator_function_find(hook->name, &meanings[i].function))
            return false;
        door_service *serve = meanings[i].serve = choose_service(hook, &meanings[i].function);
        hook->door = (uintptr_t)(serve == serve_malloc ? plain_door
                                 : serve == serve_free ? door_to_free
                                                       : door_to_other);
    }
    return true;
}
