/* Shows what engine/linux/buffers.h says. It names each parameter through which the kernel uses an
 * unset byte of the arena that tests/programs/uninitialised_calls.c hands to `follow_arena`, and it
 * describes the calls that tests/programs/engine/described.c makes up. */
#include "engine/linux/buffers.h"

#include "engine/buffers/table.h"
#include "engine/message.h"
#include "probes.h"

static struct range arena;
static bool *is_set; /* for each byte of the arena */
static struct message description;

/* Returns whether any of the bytes was unset. */
static bool set_bytes(struct range bytes)
{
    bool was_unset = false;
    bytes = range_common(bytes, arena);
    for (uint64_t at = bytes.start; at < bytes.end; at++) {
        was_unset |= !is_set[at - arena.start];
        is_set[at - arena.start] = true;
    }
    return was_unset;
}

static void check_used(struct engine_thread *thread, const struct system_call_buffer *buffer)
{
    (void)thread;
    EXPECT(buffer->bytes.start < buffer->bytes.end && !buffer->is_written);
    if (set_bytes(buffer->bytes))
        message_warn(MESSAGE("unset %s %s", buffer->call, buffer->parameter));
}

static void before_system_call(struct engine_thread *thread, const struct system_call *call)
{
    buffers_each_used(thread, call, check_used);
}

static void memory_written(struct engine_thread *thread, struct range bytes, enum write_cause cause)
{
    (void)thread, (void)cause;
    set_bytes(bytes);
}

static void follow_arena(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    arena = range_at(thread->registers[RDI], thread->registers[RSI]);
    is_set = (bool *)thread->registers[RDX];
    thread_return(thread, true);
}

static void describe_argument(struct engine_thread *thread, const struct system_call_buffer *buffer)
{
    static const char *const names[REGISTER_COUNT] = {
        [RDI] = "0", [RSI] = "1", [RDX] = "2", [R10] = "3", [R8] = "4", [R9] = "5"};
    size_t reg = (buffer->bytes.start - (uintptr_t)thread->registers) / sizeof(uint64_t);
    EXPECT(reg < REGISTER_COUNT && names[reg]);
    message_format(&description, " %s:%s:%lu", names[reg], buffer->parameter,
                   range_size(buffer->bytes));
}

static void describe_call(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    const struct system_call *call = (const struct system_call *)thread->registers[RDI];
    struct call_rules rules;
    table_find(call, &rules);
    description = (struct message){0};
    message_add(&description, rules.name ? rules.name : "?");
    buffers_each_argument(thread, call, describe_argument);
    if (buffers_unknown_arguments(call))
        message_format(&description, " unknown:%x", buffers_unknown_arguments(call));
    thread_return(thread, (uintptr_t)description.text);
}

static void hook(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    test_hook(symbol, "follow_arena", follow_arena);
    test_hook(symbol, "describe_call", describe_call);
}

static void module_loaded(struct engine_module *module)
{
    module_each_symbol(module, hook);
}

const struct probe buffers_probe = {
    .module_loaded = module_loaded,
    .before_system_call = before_system_call,
    .memory_written = memory_written,
};
