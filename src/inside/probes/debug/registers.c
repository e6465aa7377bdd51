#include "probes/debug/registers.h"

#include <string.h>

#include "engine/linux/mappings.h"
#include "engine/services/writes.h"
#include "engine/x86/switch.h"

enum {
    FLAGS_CHANGEABLE = FLAGS_ARITHMETIC | FLAG_DIRECTION | FLAG_ALIGNMENT_CHECK,
    PRESENT_SSE = 2,
    ARGUMENT_BYTES_MAX = 1 << 20,
};

void registers_save(const struct engine_thread *thread, struct debug_registers *out)
{
    bool is_own = thread == thread_current();
    if (is_own) {
        switch_save_vectors(out->vectors, DEBUG_VECTOR_FEATURES);
    } else {
        memcpy(out->vectors + DEBUG_XMM_OFFSET, thread->xmm, sizeof thread->xmm);
        out->vectors[DEBUG_PRESENT_OFFSET] = PRESENT_SSE;
    }
    memcpy(out->general, thread->registers, sizeof out->general);
    out->rip = thread->rip;
    out->rflags = thread->rflags;
    out->fs_base = is_own ? thread_fs_base() : thread->fs_base;
    out->gs_base = thread->gs_base;
}

void registers_change(struct debug_thread *own, const struct debug_registers *wanted)
{
    if (!own->is_changed)
        memcpy(&own->original, &own->shown, sizeof own->shown);
    own->is_changed = true;
    memcpy(&own->shown, wanted, sizeof own->shown);
}

/* gdb has a function return to a breakpoint on the stack, just above the arguments. Once it is
 * there, gdb puts the registers back, and may at once call the next. */
static void follow_calls(struct debug_thread *own)
{
    const struct debug_registers *before = &own->original;
    uint64_t sp = own->shown.general[RSP], address;
    if (own->call_count && own->calls[own->call_count - 1].return_address == before->rip)
        before = &own->calls[--own->call_count].before;
    while (own->call_count && own->calls[own->call_count - 1].return_address < sp)
        own->call_count--;
    if (own->shown.rip == own->original.rip || own->call_count == NESTED_CALLS_MAX ||
        !program_read(&address, sp, sizeof address) || address - sp > ARGUMENT_BYTES_MAX ||
        !steering_has_trap(address))
        return;
    struct forced_call *call = &own->calls[own->call_count++];
    memmove(&call->before, before, sizeof *before);
    call->return_address = address;
}

void registers_commit(struct debug_thread *own)
{
    if (!own->is_changed)
        return;
    follow_calls(own);
    memcpy(&own->original, &own->shown, sizeof own->shown);
    own->is_changed = false;
    own->must_load = true;
}

/* What a debugger writes is defined. A call loses track of the rest, so all counts as written when
 * rip is. */
static void take_on(struct engine_thread *thread, const struct debug_registers *wanted)
{
    bool has_moved = wanted->rip != thread->rip;
    struct register_write write = {WRITE_BY_ENGINE, .old_rsp = thread->registers[RSP]};
    write.has_vectors = write.has_flags =
        has_moved || wanted->rflags != thread->rflags ||
        memcmp(wanted->vectors + DEBUG_XMM_OFFSET, thread->xmm, sizeof thread->xmm) != 0;
    for (unsigned reg = 0; reg < REGISTER_COUNT; reg++)
        if (wanted->general[reg] != thread->registers[reg] || (has_moved && reg != RSP))
            write.general |= 1 << reg;
    memcpy(thread->registers, wanted->general, sizeof thread->registers);
    thread->rip = wanted->rip;
    thread->rflags = (thread->rflags & ~FLAGS_CHANGEABLE) | (wanted->rflags & FLAGS_CHANGEABLE);
    if (wanted->fs_base < USER_ADDRESSES_END && wanted->gs_base < USER_ADDRESSES_END) {
        thread_set_fs_base(wanted->fs_base);
        thread->gs_base = wanted->gs_base;
    }
    switch_load_vectors(wanted->vectors, DEBUG_VECTOR_FEATURES);
    writes_tell_registers(thread, write);
}

void registers_load(struct engine_thread *thread)
{
    struct debug_thread *own = thread->debug;
    if (own->must_load)
        take_on(thread, &own->original);
    own->must_load = own->is_changed = false;
}

bool registers_undo_call(struct engine_thread *thread)
{
    struct debug_thread *own = thread->debug;
    if (!own->call_count || own->calls[own->call_count - 1].return_address != thread->rip)
        return false;
    steering_set_trap(thread->rip, false);
    take_on(thread, &own->calls[--own->call_count].before);
    return true;
}
