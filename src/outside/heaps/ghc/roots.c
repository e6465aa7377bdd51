#include "heaps/ghc/roots.h"

#include "heaps/ghc/safe_point.h"

enum {
    MOST_GENERATIONS = 64,
    THREAD_KILLED = 3,
    THREAD_COMPLETE = 4,
    /* How far up a system thread's stack to look for the Haskell stack pointer that C has saved. */
    SAVED_SP_BYTES = 64 << 10,
};

struct finder {
    struct ghc_roots *roots;
    struct ghc_reader *reader;
    struct ghc_memory *memory;
    const struct ghc_layout *layout;
    const struct root_thread_vector *threads;
    struct map seen_weaks;
};

static void add(struct finder *finder, struct ghc_root root, uint64_t value)
{
    root.value = value;
    ghc_root_vector_push(&finder->roots->all, root);
}

static bool is_in_heap_as(struct finder *finder, uint64_t pointer, uint32_t type)
{
    return range_contains(finder->memory->span, pointer) &&
           ghc_type_of(finder->memory, pointer) == type;
}

/* Returns the next chunk of the stack, or 0. */
static uint64_t add_frames(struct finder *finder, uint64_t thread, struct range frames)
{
    struct ghc_reader *reader = finder->reader;
    while (frames.start < frames.end) {
        struct ghc_root root = {.place = frames.start, .thread = thread, .kind = GHC_ROOT_FRAME};
        reader->pointers.count = reader->data.count = 0;
        const struct ghc_info *info = ghc_read_frame(reader, &frames);
        if (!info) {
            finder->roots->broken_count++;
            return 0;
        }
        root.code = info->address;
        VECTOR_EACH (pointer, &reader->pointers)
            add(finder, root, *pointer);
        root.is_data = true;
        VECTOR_EACH (word, &reader->data)
            if (target_find_mapping(finder->memory->target, *word))
                add(finder, root, *word);
        if (info->type == GHC_UNDERFLOW_FRAME)
            return ghc_resolve(finder->memory, ghc_word(finder->memory, root.place + 8));
    }
    return 0;
}

static void add_guess(struct finder *finder, uint64_t thread, uint64_t place, uint64_t value)
{
    struct ghc_root root = {.place = place,
                            .thread = thread,
                            .kind = GHC_ROOT_FRAME,
                            .is_data = !range_contains(finder->memory->span, value),
                            .is_guess = true};
    add(finder, root, value);
}

static bool is_all_frames(struct finder *finder, struct range frames)
{
    const struct ghc_info *info = NULL;
    while (frames.start < frames.end && (info = ghc_read_frame(finder->reader, &frames)))
        finder->reader->pointers.count = finder->reader->data.count = 0;
    return info && (info->type == GHC_STOP_FRAME || info->type == GHC_UNDERFLOW_FRAME);
}

/* The system thread that owns a capability. */
static const struct root_thread *find_owner(const struct finder *finder, uint64_t capability)
{
    const struct target *target = finder->memory->target;
    uint64_t task =
        target_word(target, capability + finder->layout->capability.number + CAPABILITY_TASK);
    return VECTOR_FIND(thread, finder->threads,
                       finder->layout->is_threaded
                           ? thread->thread_pointer == target_word(target, task)
                           : thread->tid == (uint32_t)target->pid);
}

/* Haskell code keeps its stack pointer in rbp, which a C function that it calls may have saved. */
static uint64_t find_running_sp(const struct finder *finder, const struct root_thread *owner,
                                struct range room, uint64_t saved_sp)
{
    if (range_contains(room, owner->registers[CFI_RBP]))
        return owner->registers[CFI_RBP];
    for (uint64_t offset = 0; offset < SAVED_SP_BYTES; offset += 8) {
        uint64_t word = target_word(finder->memory->target, owner->sp + offset);
        if (range_contains(room, word) && word % 8 == 0)
            return word;
    }
    return saved_sp;
}

/* The top frame of running code may be half rewritten, so its words and the registers are guesses.
 * Returns where whole frames begin. */
static uint64_t add_running_top(struct finder *finder, uint64_t thread, uint64_t capability,
                                struct range room, uint64_t sp)
{
    const struct root_thread *owner = find_owner(finder, capability);
    if (owner) {
        sp = find_running_sp(finder, owner, room, sp);
        for (size_t i = 0; i < CFI_RIP; i++)
            if (i != CFI_RBP && i != CFI_R12) /* the stack and heap pointers */
                add_guess(finder, thread, sp, owner->registers[i]);
    }
    for (uint64_t top = sp; sp < room.end; sp += 8) {
        if (sp > top && is_all_frames(finder, (struct range){sp, room.end}))
            break;
        uint64_t word = ghc_word(finder->memory, sp);
        const struct ghc_info *info = ghc_info_at(finder->memory, word);
        if (info && info->srt)
            add(finder, (struct ghc_root){.place = sp, .thread = thread, .kind = GHC_ROOT_FRAME},
                info->srt);
        add_guess(finder, thread, sp, word);
        if (info && info->type == GHC_UNDERFLOW_FRAME && sp + 16 == room.end)
            break;
    }
    return sp;
}

static uint64_t find_running_capability(const struct finder *finder, uint64_t thread)
{
    const struct ghc_memory *memory = finder->memory;
    VECTOR_EACH (capability, &memory->runtime->capabilities)
        if (target_word(memory->target, *capability + finder->layout->capability.thread) ==
                thread &&
            ghc_is_in_haskell(memory->runtime, memory->target, *capability))
            return *capability;
    return 0;
}

static void add_stack(struct finder *finder, uint64_t thread)
{
    struct ghc_memory *memory = finder->memory;
    uint64_t capability = memory->is_settled ? 0 : find_running_capability(finder, thread);
    uint64_t stack = ghc_resolve(memory, ghc_word(memory, thread + finder->layout->thread.stack));
    for (; stack; capability = 0) {
        uint64_t sp = 0;
        struct range room = is_in_heap_as(finder, stack, GHC_STACK)
                                ? ghc_stack_room(memory, stack, &sp)
                                : (struct range){0};
        if (!range_contains(room, sp) || sp % 8 != 0 ||
            !map_add(&finder->roots->opened, stack, 0)) {
            finder->roots->broken_count++;
            return;
        }
        if (capability)
            sp = add_running_top(finder, thread, capability, room, sp);
        stack = add_frames(finder, thread, (struct range){sp, room.end});
    }
}

/* Follows the link at @link. A thread that is blocked for ever counts too: a collection would not
 * free it, but wake it with an exception. */
static void add_threads(struct finder *finder, uint64_t thread, unsigned link)
{
    struct ghc_memory *memory = finder->memory;
    for (; is_in_heap_as(finder, thread = ghc_resolve(memory, thread), GHC_TSO) &&
           map_add(&finder->roots->opened, thread, 0);
         thread = ghc_word(memory, thread + link)) {
        uint16_t state = ghc_word(memory, thread + finder->layout->thread.what_next);
        if (state == THREAD_KILLED || state == THREAD_COMPLETE)
            continue;
        finder->roots->thread_count++;
        add(finder, (struct ghc_root){.place = thread, .thread = thread, .kind = GHC_ROOT_THREAD},
            thread);
        add_stack(finder, thread);
    }
}

static bool is_dead_weak(struct finder *finder, uint64_t pointer)
{
    const struct ghc_info *info =
        range_contains(finder->memory->span, pointer) ? ghc_info_of(finder->memory, pointer) : NULL;
    char name[sizeof "DEAD_WEAK"];
    return info && info->type == GHC_CONSTR && info->layout == UINT64_C(5) << 32 &&
           ghc_constructor_name(finder->memory, info, name, sizeof name) &&
           __builtin_strcmp(name, "DEAD_WEAK") == 0;
}

/* A dead one in the list of those just @collected has C finalizers that have yet to run. */
static void add_weaks(struct finder *finder, uint64_t weak, bool collected)
{
    struct ghc_memory *memory = finder->memory;
    for (; weak && map_add(&finder->seen_weaks, weak = ghc_resolve(memory, weak), 0);
         weak = ghc_payload(memory, weak, WEAK_LINK)) {
        if (is_in_heap_as(finder, weak, GHC_WEAK)) {
            u64_vector_push(&finder->roots->weaks, weak);
            map_intern(&finder->roots->live_weaks, weak, 0, 0);
        } else if (!is_dead_weak(finder, weak)) {
            finder->roots->broken_count++;
            return;
        } else if (collected) {
            add(finder, (struct ghc_root){.place = weak, .kind = GHC_ROOT_FINALIZER},
                ghc_payload(memory, weak, WEAK_C_FINALIZERS));
        }
    }
}

static bool add_generations(struct finder *finder)
{
    const struct target *target = finder->memory->target;
    const struct ghc_layout *layout = finder->layout;
    uint64_t generation = finder->memory->blocks.generations;
    for (uint32_t number = 0; generation && number < MOST_GENERATIONS; number++) {
        if ((uint32_t)target_word(target, generation) != number)
            return false;
        add_threads(finder, target_word(target, generation + layout->generation.threads),
                    layout->thread.next);
        add_weaks(finder, target_word(target, generation + layout->generation.weaks), false);
        if (!finder->memory->is_settled) {
            add_threads(finder, target_word(target, generation + layout->generation.old_threads),
                        layout->thread.next);
            add_weaks(finder, target_word(target, generation + layout->generation.old_weaks),
                      false);
        }
        uint64_t older = target_word(target, generation + layout->generation.older);
        if (older == generation)
            return true;
        generation = older;
    }
    return false;
}

static void add_stable_pointers(struct finder *finder)
{
    struct range table = finder->memory->runtime->stable_pointers;
    SCOPED(u64_vector_deinit)
    struct u64_vector entries = target_read_words(finder->memory->target, table);
    for (size_t i = 0; i < entries.count; i++)
        if (entries.items[i] && !range_contains(table, entries.items[i]))
            add(finder,
                (struct ghc_root){.place = table.start + i * 8, .kind = GHC_ROOT_STABLE_POINTER},
                entries.items[i]);
}

/* The runtime has more lists in its variables: finalizers that are due, and the threads and weak
 * pointers of the non-moving collector. */
static void add_variable(struct finder *finder, uint64_t place, uint64_t value)
{
    struct ghc_runtime const *runtime = finder->memory->runtime;
    uint64_t first = runtime->capabilities.items[0];
    struct range registers = range_at(first, finder->layout->capability.number);
    if (!range_contains(runtime->build.module, place) || range_contains(registers, place) ||
        value % 8 != 0)
        return;
    if (is_in_heap_as(finder, value, GHC_TSO))
        add_threads(finder, value, finder->layout->thread.next);
    else if (is_in_heap_as(finder, value, GHC_WEAK) || is_dead_weak(finder, value))
        add_weaks(finder, value, true);
}

/* Most CAFs live only while code that uses them does, but GHCi and -fkeep-cafs keep them all. */
static void add_static_data(struct finder *finder, const struct data_segment *data)
{
    size_t header = finder->layout->header_bytes / 8;
    for (size_t i = 0; i < data->count; i++) {
        if (!range_contains(finder->memory->span, data->words[i]))
            continue;
        uint64_t place = data->address + i * 8, closure = place - header * 8;
        if (ghc_type_of(finder->memory, closure) != GHC_IND_STATIC)
            add_variable(finder, place, data->words[i]);
        else if (ghc_link_is_fixed(ghc_payload(finder->memory, closure, CAF_LINK)))
            add(finder, (struct ghc_root){.place = place, .code = closure, .kind = GHC_ROOT_CAF},
                data->words[i]);
    }
}

struct error *ghc_roots_find(struct ghc_roots *roots, struct ghc_reader *reader,
                             const struct root_thread_vector *threads)
{
    struct ghc_memory *memory = reader->memory;
    const struct ghc_runtime *runtime = memory->runtime;
    struct finder finder = {roots, reader, memory, memory->layout, threads, {0}};
    bool has_generations = add_generations(&finder);
    VECTOR_EACH (capability, &runtime->capabilities)
        add_weaks(&finder,
                  target_word(memory->target, *capability + memory->layout->capability.weaks),
                  false);
    add_stable_pointers(&finder);
    SCOPED(ghc_data_deinit) struct data_segment_vector data = {0};
    VECTOR_EACH (module, &runtime->modules)
        ghc_read_data(memory->target, module->range, false, &data);
    VECTOR_EACH (segment, &data)
        add_static_data(&finder, segment);
    map_deinit(&finder.seen_weaks);
    return has_generations ? NULL : ghc_runtime_mismatch(runtime, "its generations");
}

void ghc_roots_deinit(struct ghc_roots *roots)
{
    ghc_root_vector_deinit(&roots->all);
    u64_vector_deinit(&roots->weaks);
    map_deinit(&roots->live_weaks);
    map_deinit(&roots->opened);
}
