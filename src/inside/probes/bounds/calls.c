#include "probes/bounds/calls.h"

#include "base/text.h"
#include "engine/cache/cache.h"
#include "engine/engine.h"
#include "probes/bounds/accesses.h"
#include "probes/bounds/areas.h"
#include "probes/bounds/bounds.h"
#include "probes/bounds/dead.h"
#include "probes/bounds/judge.h"
#include "probes/bounds/text.h"

enum {
    MISS_COST = 16, /* of a call whose buffers lie in no area */
    NEAR_STACK_BYTES = 1 << 20,
    LONGEST_TEXT = 1 << 24,
    MOST_CONVERSIONS = 32,
};

#define UNLIMITED (UINT64_C(1) << 44)

struct call_buffer {
    struct located_pointer pointer;
    bool has_area, is_below_sp;
};

struct call_check {
    struct engine_thread *thread;
    const struct known_fact *known;
    const struct outline_call *call;
    struct call_buffer to, from;
    uint64_t count;
    bool has_met_area;
};

/* The return address is not yet on the stack, unless the call is a jump. */
static uint64_t argument(const struct call_check *check, unsigned number)
{
    const uint64_t *registers = check->thread->registers;
    size_t in_registers = ARRAY_COUNT(function_argument_registers);
    if (number < in_registers)
        return registers[function_argument_registers[number]];
    uint64_t value = 0;
    program_read(&value,
                 registers[RSP] + 8 * (number - in_registers + !check->known->fact.is_flagged),
                 sizeof value);
    return value;
}

static bool is_worth_a_look(const struct call_buffer *buffer)
{
    return buffer->has_area || buffer->is_below_sp;
}

static void locate(struct call_check *check, int number, const struct outline_anchor *anchor,
                   struct call_buffer *out)
{
    out->pointer.address = number < 0 ? 0 : argument(check, number);
    out->has_area =
        out->pointer.address && accesses_locate(check->thread, check->known, anchor, &out->pointer);
    out->is_below_sp =
        dead_may_be(check->thread, out->pointer.address, check->thread->registers[RSP]);
    check->has_met_area |= is_worth_a_look(out);
}

/* Programs call the fortified forms without knowing it. */
static struct mistake mistake_of(const struct outline_call *call, enum memory_access access)
{
    if (call->shape == CALL_ENTERS_KERNEL)
        return (struct mistake){.access = access, .system_call = call->name, .parameter = "buf"};
    return (struct mistake){.access = access,
                            .routine = after_prefix(call->name, "__isoc99_")
                                           ?: after_prefix(call->name, "__isoc23_")
                                           ?: starts_with(call->name, "_Z") ? "operator<<"
                                                                            : call->name};
}

static void need(struct call_check *check, struct call_buffer *buffer, uint64_t bytes,
                 enum memory_access access)
{
    enum call_shape shape = check->call->shape;
    struct range range = range_at(buffer->pointer.address, min_u64(bytes, UNLIMITED));
    struct mistake mistake = mistake_of(check->call, access);
    bool is_raw = shape == CALL_MOVES || shape >= CALL_GIVES_ITEMS;
    struct bounds_thread *own = bounds_thread(check->thread);
    uint64_t sp = check->thread->registers[RSP];
    /* A pointer to just before a frame's lowest variable lies below rsp too, so that comes first.
     */
    bool is_wrong = (buffer->has_area && judge_run(check->thread, &buffer->pointer, bytes,
                                                   is_raw ? RUN_OF_BYTES : RUN_OF_TEXT, mistake)) ||
                    (bytes && buffer->is_below_sp && dead_check(check->thread, range, sp, mistake));
    if (is_wrong && buffer->is_below_sp)
        own->claimed_dead =
            (struct range){min_u64(range.start, own->claimed_dead.start ?: range.start),
                           max_u64(min_u64(range.end, sp), own->claimed_dead.end)};
    if (is_wrong && (access == MEMORY_WRITE || shape == CALL_ENTERS_KERNEL))
        own->claimed = range;
}

static uint64_t find(uint64_t address, uint32_t element_bytes, uint32_t a, uint32_t b,
                     uint64_t most)
{
    struct text_reader reader;
    text_reader_begin(&reader, address, element_bytes);
    return text_reader_find(&reader, a, b, min_u64(most, LONGEST_TEXT));
}

/* Returns how many characters come before the end. */
static uint64_t read_text(struct call_check *check, struct call_buffer *buffer,
                          uint32_t element_bytes, uint64_t most)
{
    uint64_t length = find(buffer->pointer.address, element_bytes, 0, 0, most);
    need(check, buffer, (length + (length < most)) * element_bytes, MEMORY_READ);
    return length;
}

static void check_search(struct call_check *check)
{
    uint32_t unit = check->call->element_bytes;
    uint32_t wanted = unit == 1 ? (uint8_t)argument(check, 1) : argument(check, 1);
    uint64_t before = find(check->from.pointer.address, unit, wanted,
                           check->call->shape == CALL_FINDS ? wanted : 0, check->count);
    need(check, &check->from, (before + (before < check->count)) * unit, MEMORY_READ);
}

static void check_comparison(struct call_check *check)
{
    uint32_t unit = check->call->element_bytes;
    struct text_reader left, right;
    text_reader_begin(&left, check->to.pointer.address, unit);
    text_reader_begin(&right, check->from.pointer.address, unit);
    uint64_t count = 0;
    while (count < min_u64(check->count, LONGEST_TEXT)) {
        int64_t next = text_reader_next(&left);
        count++;
        if (next < 0 || next != text_reader_next(&right) ||
            (!next && check->call->shape == CALL_COMPARES_TEXT))
            break;
    }
    need(check, &check->to, count * unit, MEMORY_READ);
    need(check, &check->from, count * unit, MEMORY_READ);
}

static void check_copy_of_text(struct call_check *check)
{
    uint32_t unit = check->call->element_bytes;
    bool appends = check->call->shape == CALL_APPENDS;
    uint64_t count = read_text(check, &check->from, unit, check->count) + 1;
    if (appends)
        count += find(check->to.pointer.address, unit, 0, 0, UNLIMITED);
    else if (check->call->count >= 0)
        count = check->count;
    need(check, &check->to, count * unit, MEMORY_WRITE);
}

/* The write may destroy the frames, so all that needs them is done beforehand. */
static void await(struct call_check *check, struct call_buffer *buffer, struct awaited_write write)
{
    struct engine_thread *thread = check->thread;
    struct bounds_thread *own = bounds_thread(thread);
    struct awaited_call *awaited = &own->awaited;
    /* A write that begins below its array may well destroy the routine's own return address. */
    if (buffer->has_area && write.count && buffer->pointer.address < buffer->pointer.anchor &&
        judge_may_object(&buffer->pointer, write.element_bytes)) {
        need(check, buffer, write.element_bytes, MEMORY_WRITE);
        return;
    }
    if (!buffer->has_area || !check->known->fact.is_flagged ||
        awaited->write_count == AWAITED_WRITES_MAX ||
        !judge_may_object(&buffer->pointer, write.count * write.element_bytes) ||
        !areas_confirm(thread, &buffer->pointer.area))
        return;
    if (!awaited->write_count) {
        struct unwind_frame frame;
        thread_unwind_frame(thread, &frame);
        struct heap_thread *heap = heap_thread(thread);
        awaited->site = heap_enter(heap) ? heap_site_of_frame(heap, &frame, ALLOCATOR_PLACE) : 0;
        heap_leave(heap);
        awaited->call = check->call;
        awaited->sp = thread->registers[RSP];
        awaited->pc = thread->rip;
        own->claimed = range_at(buffer->pointer.address, LONGEST_TEXT);
    }
    write.to = buffer->pointer;
    awaited->writes[awaited->write_count++] = write;
}

static void check_conversions(struct call_check *check)
{
    struct format_reader format = {.scans = check->call->shape == CALL_SCANS};
    text_reader_begin(&format.text, check->from.pointer.address, check->call->element_bytes);
    struct text_conversion conversion;
    for (unsigned i = 0; i < MOST_CONVERSIONS && format_reader_next(&format, &conversion); i++) {
        int number = check->call->from + (int)conversion.argument;
        struct call_buffer text;
        locate(check, number, &(struct outline_anchor){0}, &text);
        if (conversion.has_given_precision)
            conversion.precision = (int)argument(check, number - 1);
        if (format.scans)
            await(check, &text,
                  (struct awaited_write){.count = UNLIMITED,
                                         .element_bytes = conversion.element_bytes,
                                         .earlier_items = conversion.earlier_items});
        /* Between narrow and wide characters, a precision says little about how many are read. */
        else if (is_worth_a_look(&text) && (conversion.precision < 0 ||
                                            conversion.element_bytes == check->call->element_bytes))
            read_text(check, &text, conversion.element_bytes,
                      conversion.precision < 0 ? UNLIMITED : (uint64_t)conversion.precision);
    }
}

static void check_buffers(struct call_check *check)
{
    uint32_t unit = check->call->element_bytes;
    switch (check->call->shape) {
    case CALL_MOVES:
    case CALL_ENTERS_KERNEL:
        need(check, &check->from, check->count * unit, MEMORY_READ);
        need(check, &check->to, check->count * unit, MEMORY_WRITE);
        break;
    case CALL_READS_TEXT:
        read_text(check, &check->from, unit, check->count);
        break;
    case CALL_FINDS:
    case CALL_FINDS_IN_TEXT:
        check_search(check);
        break;
    case CALL_COMPARES:
    case CALL_COMPARES_TEXT:
        check_comparison(check);
        break;
    case CALL_COPIES_TEXT:
    case CALL_APPENDS:
        check_copy_of_text(check);
        break;
    case CALL_TAKES_ITEMS:
        need(check, &check->from, check->count * argument(check, 1), MEMORY_READ);
        break;
    default:
        await(check, &check->to,
              (struct awaited_write){.count = check->count,
                                     .element_bytes = check->call->shape == CALL_GIVES_ITEMS
                                                          ? argument(check, 1)
                                                          : unit});
    }
}

/* A call that has used up its budget is still checked if an inline test finds that a buffer may lie
 * in a variable. It has a second budget for the times when that test is wrong. */
static void account(struct known_fact *known, bool has_met_area)
{
    if (has_met_area) {
        if (known->spent % FACT_BUDGET)
            known->spent = outlines_is_retired(known) ? FACT_BUDGET : 0;
    } else if (!outlines_is_retired(known)) {
        outlines_spend(known, MISS_COST);
    } else if (known->spent < 2 * FACT_BUDGET && ++known->spent == 2 * FACT_BUDGET) {
        engine_lock();
        cache_invalidate(range_at(outlines_runtime(known, known->fact.address), 1));
        engine_unlock();
    }
}

static void on_call(struct engine_thread *thread, const void *data)
{
    struct known_fact *known = *(struct known_fact *const *)data;
    const struct outline_call *call = &outline_calls[known->fact.number];
    struct bounds_thread *own = bounds_thread(thread);
    own->claimed = own->claimed_dead = (struct range){0};
    own->awaited.call = NULL;
    own->awaited.write_count = 0;

    /* The buffers are large, and need no zeros. */
    struct call_check check;
    check.thread = thread;
    check.known = known;
    check.call = call;
    check.has_met_area = false;
    check.count = call->count < 0 ? UNLIMITED : min_u64(argument(&check, call->count), UNLIMITED);
    locate(&check, call->to, &known->fact.anchors[0], &check.to);
    locate(&check, call->from, &known->fact.anchors[1], &check.from);
    if (check.has_met_area)
        check_buffers(&check);
    if (call->shape == CALL_PRINTS || call->shape == CALL_SCANS)
        check_conversions(&check);
    account(known, check.has_met_area);
}

static bool may_be_buffer(const struct outline_call *call, int number)
{
    return number == call->to || number == call->from ||
           (number > call->from && (call->shape == CALL_PRINTS || call->shape == CALL_SCANS));
}

static void add_filter(struct ops *ops, const struct known_fact *known, struct op_label check)
{
    struct range globals = known->page->module->globals.extent;
    struct op_value distance = ops_register(ops);
    for (int i = 0; i < (int)ARRAY_COUNT(function_argument_registers); i++) {
        if (!may_be_buffer(&outline_calls[known->fact.number], i))
            continue;
        struct op_value pointer = op_program_register(function_argument_registers[i]);
        ops_put(ops, OPS_ADDRESS, distance, op_at(pointer, NEAR_STACK_BYTES));
        ops_put(ops, OPS_SUBTRACT, distance, op_program_register(RSP));
        ops_branch(ops, distance, IS_BELOW, op_constant(2 * NEAR_STACK_BYTES), check);
        ops_put(ops, OPS_MOVE, distance, op_constant((int64_t)-globals.start));
        ops_put(ops, OPS_ADD, distance, pointer);
        ops_branch(ops, distance, IS_BELOW,
                   op_constant((int64_t)min_u64(range_size(globals), INT32_MAX)), check);
    }
}

void calls_add_fact(struct ops *ops, struct known_fact *known)
{
    if (!outlines_is_retired(known)) {
        ops_call(ops, on_call, &known, sizeof(struct known_fact *));
    } else if (known->spent < 2 * FACT_BUDGET) {
        struct op_label check = ops_label(ops), done = ops_label(ops);
        add_filter(ops, known, check);
        ops_land(ops, done);
        ops_begin_cold(ops);
        ops_land(ops, check);
        ops_call(ops, on_call, &known, sizeof(struct known_fact *));
        ops_jump(ops, done);
        ops_end_cold(ops);
    }
}

/* In elements. swprintf fails if its text does not fit, and has then filled the buffer. */
static uint64_t count_written(const struct outline_call *call, const struct awaited_write *write,
                              uint64_t result)
{
    bool prints = call->shape == CALL_PRINTS || call->shape == CALL_PRINTS_LIST;
    if (prints && (int)result >= 0)
        return min_u64((uint64_t)(int)result + 1, write->count);
    if (call->shape == CALL_GIVES_ITEMS)
        return min_u64(result, write->count);
    bool has_written = prints                      ? call->element_bytes > 1
                       : call->shape == CALL_SCANS ? (int)result > (int)write->earlier_items
                                                   : result != 0;
    return has_written
               ? min_u64(find(write->to.address, write->element_bytes, 0, 0, write->count) + 1,
                         write->count)
               : 0;
}

void calls_on_return(struct engine_thread *thread, const void *data)
{
    (void)data;
    struct bounds_thread *own = bounds_thread(thread);
    struct awaited_call *awaited = &own->awaited;
    const struct outline_call *call = TAKE(awaited->call);
    own->claimed = (struct range){0};
    if (!call || awaited->sp != thread->registers[RSP] ||
        thread->rip - awaited->pc > INSTRUCTION_BYTES_MAX)
        return;
    struct mistake mistake = mistake_of(call, MEMORY_WRITE);
    mistake.site = awaited->site;
    for (struct awaited_write *write = awaited->writes;
         write < awaited->writes + awaited->write_count; write++)
        judge_run(thread, &write->to,
                  count_written(call, write, thread->registers[RAX]) * write->element_bytes,
                  RUN_OF_TEXT, mistake);
}
