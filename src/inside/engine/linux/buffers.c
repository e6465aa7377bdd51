#include "engine/linux/buffers.h"

#include <sys/syscall.h>

#include "engine/buffers/ring_requests.h"
#include "engine/buffers/rings.h"
#include "engine/buffers/table.h"

static const struct range everything = {0, UINT64_MAX};

/* Most passes find nothing to do for most calls, so the walk is not cleared first. */
static inline void run_pass(struct engine_thread *thread, const struct system_call *call,
                            buffer_visitor *visit, enum buffer_pass pass, struct range window)
{
    struct buffer_walk walk;
    walk.thread = thread;
    walk.visit = visit;
    walk.pass = pass;
    walk.window = window;
    walk.is_ahead = false;
    walk.call_name = NULL;
    walk_call(&walk, call);
}

static struct range moved_by(const struct system_call *call)
{
    return (struct range){0, call->result < 0 ? 0 : call->result};
}

void buffers_each_offered(struct engine_thread *thread, const struct system_call *call,
                          buffer_visitor *visit)
{
    run_pass(thread, call, visit, PASS_OFFERED, everything);
}

void buffers_each_used(struct engine_thread *thread, const struct system_call *call,
                       buffer_visitor *visit)
{
    run_pass(thread, call, visit, PASS_USED, everything);
}

void buffers_each_argument(struct engine_thread *thread, const struct system_call *call,
                           buffer_visitor *visit)
{
    static const uint8_t registers[] = {RDI, RSI, RDX, R10, R8, R9};
    struct call_rules rules;
    table_find(call, &rules);
    for (unsigned i = 0; i < rules.count; i++) {
        const struct argument_rule *rule = rules.arguments[i];
        struct range bytes = range_at((uintptr_t)&thread->registers[registers[i]], rule->width);
        if (rule->width && argument_rule_applies(rule, call))
            visit(thread, &(struct system_call_buffer){rules.name, rule->name, bytes, false});
    }
}

unsigned buffers_unknown_arguments(const struct system_call *call)
{
    struct call_rules rules;
    table_find(call, &rules);
    unsigned bits = rules.name ? 0 : (1U << ARRAY_COUNT(call->arguments)) - 1;
    for (unsigned i = 0; i < rules.count; i++)
        if (rules.arguments[i]->use & UNDESCRIBED)
            bits |= 1U << i;
    return bits;
}

void buffers_each_read(struct engine_thread *thread, const struct system_call *call,
                       buffer_visitor *visit)
{
    if (call->result >= 0)
        run_pass(thread, call, visit, PASS_READ, moved_by(call));
}

void buffers_each_unreached(struct engine_thread *thread, const struct system_call *call,
                            buffer_visitor *visit)
{
    if (call->result >= 0)
        run_pass(thread, call, visit, PASS_UNREACHED, range_at(call->result, PAGE_BYTES));
}

void buffers_each_completed(struct engine_thread *thread, const struct system_call *call,
                            buffer_visitor *visit)
{
    if (unlikely(call->number == SYS_io_uring_enter))
        ring_requests_each_completed(thread, call, visit);
}

void buffers_begin_call(struct engine_thread *thread, const struct system_call *call,
                        buffer_visitor *visit)
{
    run_pass(thread, call, visit, PASS_NOTED, everything);
}

void buffers_end_call(struct engine_thread *thread, const struct system_call *call,
                      buffer_visitor *visit)
{
    run_pass(thread, call, visit, PASS_WRITTEN, moved_by(call));
    rings_follow(thread, call);
}
