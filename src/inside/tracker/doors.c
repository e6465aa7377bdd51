#include "tracker/doors.h"

#include <unwind.h>

#include "base/syscall.h"
#include "process/private_heaps.h"
#include "process/stacks/generated.h"
#include "tracker/fresh.h"
#include "tracker/linked.h"
#include "tracker/modules.h"
#include "tracker/new.h"

THREAD_LOCAL enum door_state door_state;

static THREAD_LOCAL uint64_t usual_heap;

/* It holds the ID of the process, so the child of a fork finds it free. */
static _Atomic pid_t heaps_lock;

void private_heaps_lock(void)
{
    while (atomic_exchange(&heaps_lock, process.pid) == process.pid)
        RAW_SYSCALL(sched_yield, 0);
}

void private_heaps_unlock(void)
{
    heaps_lock = 0;
}

/* Many programs carry an allocator that they never call, and keep the quicker ways of glibc's. A
 * block that was entered in those ways is still found. */
__attribute__((noinline)) static void stop_assuming_glibc(void)
{
    if (!tracker_ready())
        return;
    process.blocks.finest_level = 0;
    process.ledger.header->layout.has_other_allocator = true;
    atomic_thread_fence(memory_order_release);
    tracker.is_glibc = false;
}

static inline void enter(void)
{
    if (unlikely(tracker.is_glibc))
        stop_assuming_glibc();
    door_state = DOOR_INSIDE;
}

/* Nearly all calls are of functions whose first argument is a size or a block, and that have at
 * most three. These two serve them without the general door's array of arguments. */

__attribute__((noinline)) static void *recorded_allocation(size_t size, size_t second, size_t third,
                                                           const struct door *door)
{
    enter();
    struct process_thread *thread = sampler_passes(size) ? NULL : thread_enter();
    struct new_request request = new_take_request(size, door->function.allocator);
    uint32_t site =
        thread ? record_site(thread, request.asked_bytes, CALLER(), request.allocator) : 0;
    void *block = door->original(size, second, third, 0, 0, 0);
    door_state = DOOR_OUTSIDE;
    return likely(thread) ? finish_allocation(thread, site, block, request.asked_bytes) : block;
}

static void *allocation_door(size_t size, size_t second, size_t third, const struct door *door)
{
    return unlikely(door_state) ? door->original(size, second, third, 0, 0, 0)
                                : recorded_allocation(size, second, third, door);
}

/* A new-handler frees blocks of the program's. Any other such block has been counted already. */
__attribute__((noinline)) static void note_inner_release(void *block)
{
    if (door_state == DOOR_IN_OPERATOR && block)
        record_free(thread_self, block);
}

static void release_door(void *block, size_t second, size_t third, const struct door *door)
{
    if (unlikely(door_state)) {
        note_inner_release(block);
        door->original((size_t)block, second, third, 0, 0, 0);
        return;
    }
    enter();
    struct process_thread *thread = block && !sampler_has_passed(block) ? thread_enter() : NULL;
    if (likely(thread)) {
        if (unlikely(range_contains(tracker.loader, (uintptr_t)__builtin_return_address(0))))
            modules_loader_freed(block);
        record_free(thread, block);
    }
    door->original((size_t)block, second, third, 0, 0, 0);
    door_state = DOOR_OUTSIDE;
    if (likely(thread))
        thread_leave(thread);
}

static bool is_operator(const struct allocator_function *function)
{
    return function->allocator == ALLOCATOR_NEW || function->allocator == ALLOCATOR_NEW_ARRAY;
}

static void *allocate(const struct foreign_call *call)
{
    const struct allocator_function *function = call->function;
    bool is_text = function->traits & TRAIT_TEXT;
    size_t size = foreign_bytes_of(call, NULL);
    struct process_thread *thread = !is_text && sampler_passes(size) ? NULL : thread_enter();
    struct new_request request = new_take_request(size, function->allocator);
    if (!thread)
        return foreign_make_call(call);
    uint32_t site =
        is_text ? 0 : record_site(thread, request.asked_bytes, call->caller, request.allocator);
    door_state = is_operator(function) ? DOOR_IN_OPERATOR : DOOR_INSIDE;
    void *result = foreign_make_call(call), *block = foreign_block_of(call, result);
    door_state = DOOR_INSIDE;
    if (is_text) {
        request.asked_bytes = foreign_bytes_of(call, block);
        site = record_site(thread, request.asked_bytes, call->caller, function->allocator);
    } else if (!(function->traits & TRAIT_ZEROES)) {
        clear_leftovers(block, 0, request.asked_bytes);
    }
    record_allocation(thread, site, block, request.asked_bytes);
    thread_leave(thread);
    return result;
}

static void end_listed_heap(uint64_t heap, bool frees_blocks)
{
    usual_heap = usual_heap == heap ? 0 : usual_heap;
    for (uint64_t block = private_heaps_take(heap); block; block = private_heaps_take(heap))
        if (frees_blocks)
            foreign_note_free((void *)block);
}

static void *serve_heap(const struct door *door, const struct foreign_call *call)
{
    uint64_t heap = foreign_argument(call, door->function.heap);
    if (door->function.action == ACTION_ENTER_HEAP)
        usual_heap = heap;
    else if (door->lists_heaps)
        end_listed_heap(heap, door->function.action == ACTION_FREE_HEAP);
    else if (door->function.action == ACTION_FREE_HEAP)
        foreign_free_heap(door->heap_visitor, heap);
    return foreign_make_call(call);
}

static void *serve_block(const struct door *door, const struct foreign_call *call)
{
    const struct allocator_function *function = &door->function;
    bool makes_block =
        function->action == ACTION_ALLOCATE && !foreign_argument(call, function->buffer);
    void *result = makes_block && !function->pointer ? allocate(call) : foreign_serve(call);
    if (likely(!door->lists_heaps) || !makes_block)
        return result;
    uint64_t block = (uintptr_t)foreign_block_of(call, result);
    uint64_t heap = foreign_argument(call, function->heap) ?: usual_heap;
    if (block && block != foreign_argument(call, function->pointer) &&
        (heap || private_heaps_exist))
        private_heaps_join(heap, block);
    return result;
}

__attribute__((used)) static void *serve(const struct door *door, size_t *arguments,
                                         struct caller caller)
{
    const struct allocator_function *function = &door->function;
    const struct foreign_call call = {door->original, function, arguments, caller};
    if (unlikely(door->table_action) && tracker_ready())
        generated_tables_change(door->table_action, arguments[0]);
    if (unlikely(door->table_action || door_state))
        return foreign_make_call(&call);
    if (unlikely(range_contains(tracker.loader, caller_pc(caller))))
        linked_notice_loading();
    enter();
    void *result =
        function->action >= ACTION_FREE_HEAP ? serve_heap(door, &call) : serve_block(door, &call);
    door_state = DOOR_OUTSIDE;
    /* The address may be used again, and the dead stack must not keep that block alive. */
    if (function->pointer)
        ((volatile size_t *)arguments)[function->pointer - 1] = 0;
    return result;
}

/* The unwinder calls this for the door's frame, as an exception such as bad_alloc passes. */
__attribute__((used)) static _Unwind_Reason_Code on_exception(int version, _Unwind_Action actions)
{
    (void)version;
    if (actions & _UA_CLEANUP_PHASE && door_state) {
        door_state = DOOR_OUTSIDE;
        if (thread_self && thread_self->busy)
            thread_leave(thread_self);
    }
    return _URC_CONTINUE_UNWIND;
}

/* It has the door in r11, and puts the arguments in an array. */
extern __attribute__((visibility("hidden"))) const char doors_general[];
// clang-format off
__asm__(".text\n"
        "doors_general: .cfi_startproc; .cfi_personality 0x1b, on_exception\n"
        "    push %rbp; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %rbp, 0\n"
        "    mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        "    push %r9; push %r8; push %rcx; push %rdx; push %rsi; push %rdi\n"
        "    mov %r11, %rdi; mov %rsp, %rsi; lea 16(%rbp), %rdx; mov (%rbp), %rcx\n"
        "    and $-16, %rsp; call serve\n"
        "    leave; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp\n"
        "    ret; .cfi_endproc");
// clang-format on

struct door_way doors_choose(const struct door *door)
{
    const struct allocator_function *function = &door->function;
    if (!door->table_action && function->action == ACTION_FREE)
        return (struct door_way){release_door, RCX};
    bool is_plain = !door->table_action && function->action == ACTION_ALLOCATE &&
                    function->size == 1 && !(function->traits & (TRAIT_ZEROES | TRAIT_PAGED)) &&
                    !is_operator(function) && !door->lists_heaps;
    return is_plain ? (struct door_way){allocation_door, RCX}
                    : (struct door_way){doors_general, R11};
}
