#include "probes/check/check_requests.h"

#include <string.h>

#include "base/message.h"
#include "engine/cache/cache.h"
#include "engine/code/ops.h"
#include "engine/engine.h"
#include "probes/check/check.h"
#include "probes/check/check_errors.h"
#include "probes/check/check_pools.h"
#include "probes/check/shadow.h"
#include "probes/requests/core.h"
#include "probes/undefined/requests.h"
#include "probes/undefined/undefined.h"

enum memcheck_request {
    RUNNING_ON_VALGRIND = 0x1001,
    COUNT_ERRORS = 0x1201,
    MALLOCLIKE_BLOCK = 0x1301,
    FREELIKE_BLOCK,
    CREATE_MEMPOOL,
    DESTROY_MEMPOOL,
    MEMPOOL_ALLOC,
    MEMPOOL_FREE,
    MEMPOOL_TRIM,
    MOVE_MEMPOOL,
    MEMPOOL_CHANGE,
    MEMPOOL_EXISTS,
    RESIZEINPLACE_BLOCK,
    STACK_REGISTER = 0x1501,
    CHANGE_ERR_DISABLEMENT = 0x1801,
    MAKE_MEM_NOACCESS = 'M' << 24 | 'C' << 16,
    MAKE_MEM_UNDEFINED,
    MAKE_MEM_DEFINED,
    CHECK_MEM_IS_ADDRESSABLE = MAKE_MEM_NOACCESS + 4,
    CHECK_MEM_IS_DEFINED,
    GET_VBITS = MAKE_MEM_NOACCESS + 8,
    SET_VBITS,
    MAKE_MEM_DEFINED_IF_ADDRESSABLE = MAKE_MEM_NOACCESS + 11,
    ENABLE_ADDR_ERROR_REPORTING_IN_RANGE = MAKE_MEM_NOACCESS + 13,
    DISABLE_ADDR_ERROR_REPORTING_IN_RANGE,
};

enum {
    MUTED_RANGES = 64
};

/* Forbidding memory costs an eighth of its size. A larger range is a mere reservation. */
#define LARGEST_FORBIDDEN_BYTES (UINT64_C(4) << 30)

static struct range muted[MUTED_RANGES];

bool check_requests_mute(uint64_t address)
{
    for (size_t i = 0; i < MUTED_RANGES; i++)
        if (range_contains(muted[i], address))
            return true;
    return false;
}

static void mute(struct range bytes, bool is_muted)
{
    for (struct range *range = muted; range < muted + MUTED_RANGES; range++) {
        if (is_muted && !range->end) {
            *range = bytes;
            return;
        }
        if (!is_muted && range->start < bytes.end && bytes.start < range->end)
            *range = (struct range){0};
    }
}

/* Nothing would allow a part of the stack again when its function returns. */
void check_requests_mark(struct engine_thread *thread, struct range bytes, bool is_forbidden)
{
    struct range stack = {thread->registers[RSP] - PAGE_BYTES, heap_thread(thread)->stack_top};
    bool is_on_stack = range_size(stack) < UINT32_MAX && range_contains(stack, bytes.start);
    if (is_forbidden && (range_size(bytes) - 1 >= LARGEST_FORBIDDEN_BYTES || is_on_stack)) {
        if (bytes.start < bytes.end)
            process_note_unchecked("some memory that a client request forbids",
                                   "it lies on the stack, or is larger than 4 GiB");
        return;
    }
    if (is_forbidden && !slots_contain(bytes.start) && !shadow_covers_all) {
        shadow_covers_all = true;
        cache_invalidate_all();
    }
    if (shadow_covers_all || slots_contain(bytes.start))
        shadow_mark(bytes, is_forbidden);
    if (is_forbidden && mirror_is_on)
        mirror_freshen(bytes);
}

/* Of the requests to Valgrind's core and to Memcheck, only those that merely describe the program
 * can be ignored without loss. Memcheck too ignores those to other tools. */
static void note_unserved(uint64_t request)
{
    static const struct {
        uint32_t number;
        const char *name; /* NULL if it may be ignored */
    } known[] = {
        {0x1002, NULL}, /* DISCARD_TRANSLATIONS */
        {0x1202, "VALGRIND_MONITOR_COMMAND"},
        {0x1403, "VALGRIND_PRINTF"},
        {0x1404, "VALGRIND_PRINTF_BACKTRACE"},
        {STACK_REGISTER + 1, NULL},
        {STACK_REGISTER + 2, NULL},
        {0x1601, NULL},                /* LOAD_PDB_DEBUGINFO */
        {MAKE_MEM_NOACCESS + 3, NULL}, /* DISCARD */
        {MAKE_MEM_NOACCESS + 6, "VALGRIND_DO_LEAK_CHECK"},
        {MAKE_MEM_NOACCESS + 7, "VALGRIND_COUNT_LEAKS"},
        {MAKE_MEM_NOACCESS + 10, NULL}, /* CREATE_BLOCK */
        {MAKE_MEM_NOACCESS + 12, "VALGRIND_COUNT_LEAK_BLOCKS"},
    };
    size_t i = 0;
    while (i < ARRAY_COUNT(known) && known[i].number != request)
        i++;
    bool is_known = i < ARRAY_COUNT(known);
    if (is_known ? !known[i].name : request >> 16 && request >> 16 != MAKE_MEM_NOACCESS >> 16)
        return;
    const char *name = is_known ? known[i].name : MESSAGE("0x%lx", request)->text;
    process_note_unchecked(MESSAGE("what the client request %s asks for", name)->text,
                           "dowse does not serve that request");
}

static void allocate_piece(struct engine_thread *thread, uint64_t pool, struct range bytes,
                           uint64_t red_zone_bytes, bool is_zeroed)
{
    check_pools_allocate(thread, pool, bytes, red_zone_bytes);
    if (is_zeroed)
        requests_define(bytes);
    else
        requests_undefine(thread, bytes, ORIGIN_HEAP);
}

static void resize_piece(struct engine_thread *thread, struct range old, uint64_t bytes,
                         uint64_t red_zone_bytes)
{
    struct range resized = range_at(old.start, bytes);
    check_requests_mark(thread, (struct range){resized.end, max_u64(old.end, resized.end)}, true);
    check_pools_allocate(thread, 0, resized, red_zone_bytes);
    requests_undefine(thread, (struct range){old.end, resized.end}, ORIGIN_HEAP);
}

/* Returns the answer, and may describe a mistake. */
static uint64_t serve(struct engine_thread *thread, const uint64_t *words, struct mistake *mistake)
{
    static uint64_t stack_count;
    uint64_t request = words[0];
    bool has_pool = request == MEMPOOL_FREE || request == MEMPOOL_CHANGE;
    switch (request) {
    case RUNNING_ON_VALGRIND:
        return 1;
    case COUNT_ERRORS:
        return check_errors_count();
    case STACK_REGISTER: /* a change of stack needs no notice */
        return ++stack_count;
    case CHANGE_ERR_DISABLEMENT:
        check_thread(thread)->muted += (int64_t)words[1];
        break;
    case MALLOCLIKE_BLOCK:
        if (words[1])
            allocate_piece(thread, 0, range_at(words[1], words[2]), words[3], (int)words[4]);
        break;
    case MEMPOOL_ALLOC:
        allocate_piece(thread, words[1], range_at(words[2], words[3]), 0,
                       check_pools_zeroes(words[1]));
        break;
    case FREELIKE_BLOCK:
    case MEMPOOL_FREE:
    case RESIZEINPLACE_BLOCK:
    case MEMPOOL_CHANGE:
        if (words[1] && !check_pools_free(thread, has_pool ? words[1] : 0, words[1 + has_pool],
                                          request == FREELIKE_BLOCK || request == MEMPOOL_FREE))
            *mistake = (struct mistake){MEMORY_INVALID_FREE, .address = words[1 + has_pool]};
        else if (request == MEMPOOL_CHANGE)
            check_pools_allocate(thread, words[1], range_at(words[3], words[4]), 0);
        else if (request == RESIZEINPLACE_BLOCK)
            resize_piece(thread, range_at(words[1], words[2]), words[3], words[4]);
        break;
    case CREATE_MEMPOOL:
        check_pools_create(words[1], words[2], (int)words[3]);
        break;
    case DESTROY_MEMPOOL:
    case MEMPOOL_TRIM:
        check_pools_trim(thread, words[1],
                         request == MEMPOOL_TRIM ? range_at(words[2], words[3])
                                                 : (struct range){0});
        break;
    case MOVE_MEMPOOL:
        check_pools_rename(words[1], words[2]);
        break;
    case MEMPOOL_EXISTS:
        return check_pools_exists(words[1]);
    case MAKE_MEM_NOACCESS:
    case MAKE_MEM_UNDEFINED:
    case MAKE_MEM_DEFINED:
        check_requests_mark(thread, range_at(words[1], words[2]), request == MAKE_MEM_NOACCESS);
        if (request == MAKE_MEM_UNDEFINED)
            requests_undefine(thread, range_at(words[1], words[2]), ORIGIN_REQUEST);
        if (request == MAKE_MEM_DEFINED)
            requests_define(range_at(words[1], words[2]));
        return UINT64_MAX;
    case MAKE_MEM_DEFINED_IF_ADDRESSABLE:
        requests_define(range_at(words[1], words[2]));
        return UINT64_MAX;
    case GET_VBITS:
        return requests_get_bits(thread, range_at(words[1], words[3]), words[2]);
    case SET_VBITS:
        return requests_set_bits(thread, range_at(words[1], words[3]), words[2]);
    case CHECK_MEM_IS_ADDRESSABLE:
    case CHECK_MEM_IS_DEFINED: {
        struct range bytes = range_at(words[1], words[2]);
        uint64_t address = shadow_find(bytes);
        if (address < bytes.end)
            *mistake = (struct mistake){MEMORY_WILD, MEMORY_READ, address,
                                        .size_bytes = bytes.end - address};
        return mistake->address;
    }
    case ENABLE_ADDR_ERROR_REPORTING_IN_RANGE:
    case DISABLE_ADDR_ERROR_REPORTING_IN_RANGE:
        mute(range_at(words[1], words[2]), request == DISABLE_ADDR_ERROR_REPORTING_IN_RANGE);
        return 1;
    default:
        note_unserved(request);
        break;
    }
    return thread->registers[RDX];
}

void check_requests_serve(struct engine_thread *thread, struct client_request *request)
{
    struct mistake mistake = {0};
    const uint64_t *words = (const uint64_t *)request;
    if (words[0] < MAKE_MEM_NOACCESS && words[0] >> 8 != MALLOCLIKE_BLOCK >> 8 &&
        words[0] != COUNT_ERRORS && words[0] != CHANGE_ERR_DISABLEMENT) {
        core_requests_serve(thread, request);
        return;
    }
    engine_lock();
    request->answer = serve(thread, words, &mistake);
    engine_unlock();
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    if (mistake.address)
        check_errors_report(thread, frame, mistake);
    else if (words[0] == CHECK_MEM_IS_DEFINED)
        request->answer = requests_check(thread, range_at(words[1], words[2]));
}
