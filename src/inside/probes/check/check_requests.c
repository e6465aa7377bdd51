#include "probes/check/check_requests.h"

#include <errno.h>
#include <string.h>

#include "engine/engine.h"
#include "probes/bounds/dead.h"
#include "probes/check/check.h"
#include "probes/check/check_errors.h"
#include "probes/check/check_pools.h"
#include "probes/check/marks.h"
#include "probes/debug/orders.h"
#include "probes/requests/core.h"
#include "probes/requests/questions.h"
#include "probes/undefined/requests.h"

enum memcheck_request {
    REQUEST_MAKE_MEM_NOACCESS = TOOL_REQUESTS('M', 'C'),
    REQUEST_MAKE_MEM_UNDEFINED,
    REQUEST_MAKE_MEM_DEFINED,
    REQUEST_DISCARD,
    REQUEST_CHECK_MEM_IS_ADDRESSABLE,
    REQUEST_CHECK_MEM_IS_DEFINED,
    REQUEST_DO_LEAK_CHECK,
    REQUEST_COUNT_LEAKS,
    REQUEST_GET_VBITS,
    REQUEST_SET_VBITS,
    REQUEST_CREATE_BLOCK,
    REQUEST_MAKE_MEM_DEFINED_IF_ADDRESSABLE,
    REQUEST_COUNT_LEAK_BLOCKS,
    REQUEST_ENABLE_ADDR_ERROR_REPORTING_IN_RANGE,
    REQUEST_DISABLE_ADDR_ERROR_REPORTING_IN_RANGE,
};

static struct range bytes_from(uint64_t start, uint64_t count)
{
    return range_at(start, min_u64(count, UINT64_MAX - start));
}

static void mark(struct engine_thread *thread, enum memcheck_request number, struct range bytes)
{
    engine_lock();
    if (number != REQUEST_MAKE_MEM_DEFINED_IF_ADDRESSABLE)
        marks_set(thread, bytes, number == REQUEST_MAKE_MEM_NOACCESS);
    if (number == REQUEST_MAKE_MEM_UNDEFINED)
        requests_undefine(thread, bytes);
    else if (number != REQUEST_MAKE_MEM_NOACCESS)
        requests_define(bytes);
    engine_unlock();
}

/* Returns the first byte that is at fault, or 0. */
static uint64_t check_bytes(struct engine_thread *thread, struct range bytes, bool must_be_defined)
{
    uint64_t bad = marks_find_unaddressable(thread, bytes);
    uint64_t undefined =
        must_be_defined ? requests_check(thread, (struct range){bytes.start, bad}) : 0;
    if (bad == bytes.end)
        return undefined;
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    struct mistake mistake = {MEMORY_WILD, MEMORY_READ, bad, bytes.end - bad,
                              .detail = DETAIL_CLIENT_CHECK};
    if (dead_may_be(thread, bad, thread->registers[RSP]))
        mistake.storage = (struct ledger_storage){thread->registers[RSP], .kind = STORAGE_DEAD};
    check_errors_report(thread, frame, mistake);
    return undefined ?: bad;
}

static uint64_t copy_bits(struct engine_thread *thread, const struct client_request *request)
{
    const uint64_t *words = request->arguments;
    struct range bytes = bytes_from(words[0], words[2]), bits = bytes_from(words[1], words[2]);
    if (marks_find_unaddressable(thread, bytes) < bytes.end ||
        marks_find_unaddressable(thread, bits) < bits.end)
        return BITS_OUT_OF_REACH;
    return request->number == REQUEST_GET_VBITS ? requests_get_bits(thread, bytes, bits.start)
                                                : requests_set_bits(thread, bytes, bits.start);
}

static uint64_t name_block(struct engine_thread *thread, struct range bytes, uint64_t name)
{
    if (!bytes.start || bytes.start == bytes.end)
        return UINT64_MAX;
    struct heap_thread *own = heap_thread(thread);
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    uint32_t site = heap_enter(own) ? heap_site_of_frame(own, &frame, ALLOCATOR_POOL) : 0;
    heap_leave(own);
    engine_lock();
    uint64_t handle = marks_name(bytes, name, site);
    engine_unlock();
    return handle;
}

static void check_leaks(struct engine_thread *thread, const struct client_request *request)
{
    struct request_section *section = questions_begin(thread);
    if (section) {
        section->is_quick = request->arguments[0] == 1;
        section->delta = request->arguments[1] < LEAK_DELTA_COUNT ? request->arguments[1] : 0;
    }
    if (section && !questions_ask(QUESTION_LEAKS))
        process_note_unchecked("the leaks at a moment when the program asked for a check",
                               section->text[0] ? section->text : "dowse did not answer");
    questions_end();
}

/* The other threads run on, so only the orders about memory can be carried out. */
static bool take_order(void)
{
    static union desk_data data;
    struct request_section *section = &process.ledger.header->request;
    if (!section->has_order)
        return true;
    struct debug_order order = section->order;
    bool is_about_memory =
        order.verb == ORDER_READ || (order.verb >= ORDER_LOCATE && order.verb <= ORDER_MARK);
    section->order_answer =
        is_about_memory ? orders_carry_out(thread_current(), order, &data) : -EINVAL;
    memcpy(section->text, data.bytes, sizeof section->text);
    section->has_order = false;
    return true;
}

/* For a request that may change an option. */
static void pass_on(struct engine_thread *thread, struct client_request *request)
{
    engine_lock();
    struct ledger_header *header = process.has_ledger ? process.ledger.header : NULL;
    if (header) {
        header->request.has_new_options = false;
        header->check.options = check_options;
    }
    questions_monitor_chore = take_order;
    core_requests_serve(thread, request);
    if (header && header->request.has_new_options)
        check_take_options(&header->check.options);
    engine_unlock();
}

static uint64_t count_errors(void)
{
    engine_lock();
    uint64_t count = check_errors_count() +
                     (process.has_ledger ? process.ledger.header->request.leak_errors : 0);
    engine_unlock();
    return count;
}

static void tell_counts(const struct client_request *request)
{
    if (!process.has_ledger)
        return;
    engine_lock();
    struct leak_counts last = process.ledger.header->request.leaks;
    engine_unlock();
    const uint64_t *counts = request->number == REQUEST_COUNT_LEAKS ? last.bytes : last.blocks;
    for (size_t i = 0; i < ARRAY_COUNT(last.bytes); i++)
        program_write(request->arguments[i], &counts[i], sizeof *counts);
}

void check_requests_serve(struct engine_thread *thread, struct client_request *request)
{
    const uint64_t *words = request->arguments;
    struct range bytes = bytes_from(words[0], words[1]);
    int64_t *muted = &check_thread(thread)->muted;
    switch (request->number) {
    case REQUEST_MALLOCLIKE_BLOCK ... REQUEST_RESIZEINPLACE_BLOCK:
        check_pools_serve(thread, request);
        break;
    case REQUEST_MAKE_MEM_NOACCESS ... REQUEST_MAKE_MEM_DEFINED:
    case REQUEST_MAKE_MEM_DEFINED_IF_ADDRESSABLE:
        mark(thread, request->number, bytes);
        request->answer = UINT64_MAX;
        break;
    case REQUEST_CHECK_MEM_IS_ADDRESSABLE:
    case REQUEST_CHECK_MEM_IS_DEFINED:
        request->answer =
            check_bytes(thread, bytes, request->number == REQUEST_CHECK_MEM_IS_DEFINED);
        break;
    case REQUEST_GET_VBITS:
    case REQUEST_SET_VBITS:
        request->answer = copy_bits(thread, request);
        break;
    case REQUEST_CREATE_BLOCK:
        request->answer = name_block(thread, bytes, words[2]);
        break;
    case REQUEST_DISCARD:
        engine_lock();
        request->answer = !marks_discard_name(words[1]);
        engine_unlock();
        break;
    case REQUEST_ENABLE_ADDR_ERROR_REPORTING_IN_RANGE:
    case REQUEST_DISABLE_ADDR_ERROR_REPORTING_IN_RANGE:
        engine_lock();
        marks_mute(bytes, request->number == REQUEST_DISABLE_ADDR_ERROR_REPORTING_IN_RANGE);
        engine_unlock();
        request->answer = 1;
        break;
    case REQUEST_CHANGE_ERR_DISABLEMENT:
        *muted += (int64_t)words[0] > 0 ? 1 : *muted ? -1 : 0;
        break;
    case REQUEST_COUNT_ERRORS:
        request->answer = count_errors();
        break;
    case REQUEST_DO_LEAK_CHECK:
        check_leaks(thread, request);
        break;
    case REQUEST_COUNT_LEAKS:
    case REQUEST_COUNT_LEAK_BLOCKS:
        tell_counts(request);
        break;
    case REQUEST_GDB_MONITOR_COMMAND:
    case REQUEST_CLO_CHANGE:
        pass_on(thread, request);
        break;
    default:
        if (request->number >> 16 == REQUEST_MAKE_MEM_NOACCESS >> 16)
            core_requests_note_unserved(request, NULL);
        else
            core_requests_serve(thread, request);
    }
}
