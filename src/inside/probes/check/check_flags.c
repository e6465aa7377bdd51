#include "probes/check/check_flags.h"

#include <sys/resource.h>

#include "engine/load/modules.h"
#include "probes/check/check.h"

bool check_flags_excuse(const struct mistake *mistake, const struct unwind_frame *frame)
{
    if (check_options.ignores_memory ||
        (check_options.allows_mismatches && mistake->kind == MEMORY_MISMATCH && !mistake->detail))
        return true;
    if (!mistake->access || mistake->system_call)
        return false;
    for (size_t i = 0; i < ARRAY_COUNT(check_options.ignored) && check_options.ignored[i].end; i++)
        if (range_contains(check_options.ignored[i], mistake->address))
            return true;
    return range_contains(check_options.ignored_below_sp,
                          frame->registers[CFI_RSP] - mistake->address);
}

static uint32_t count_frames_to(uint64_t address, struct unwind_frame frame)
{
    for (uint32_t count = 1; count <= process.depth_limit; count++) {
        const struct engine_module *module = modules_find(unwind_frame_pc(&frame));
        struct cfi_row row;
        if (!module || !cfi_find_row(&module->tables, unwind_frame_pc(&frame), &row) ||
            unwind_step(&frame, &row) != UNWIND_STEPPED)
            break;
        if (address < frame.registers[CFI_RSP])
            return count;
    }
    return 0;
}

/* Another thread's stack pointer is as it was when that last left translated code. */
void check_flags_find_holder(struct ledger_error *error, struct unwind_frame frame)
{
    error->holding_thread = NO_INDEX;
    THREADS_EACH (thread) {
        bool is_own = thread == thread_current();
        uint64_t sp = is_own ? frame.registers[CFI_RSP] : thread->registers[RSP];
        const struct heap_thread *own = heap_thread(thread);
        if (thread->is_free || !own->record || slots_contain(sp) ||
            !range_contains((struct range){sp - RED_ZONE_BYTES, own->stack_top}, error->address))
            continue;
        /* A coroutine's stack may lie far below that of its thread. */
        uint32_t frames = is_own ? count_frames_to(error->address, frame) : 0;
        if (frames || own->stack_top - sp < ledger_writer_limit(RLIMIT_STACK)) {
            error->holding_thread = own->record->index;
            error->holding_frame_plus_one = frames;
        }
    }
}
