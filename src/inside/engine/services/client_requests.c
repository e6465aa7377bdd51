#include "engine/services/client_requests.h"

#include <string.h>

#include "arch/x86_64/sizes.h"
#include "engine/code/ops.h"
#include "engine/services/wrappers.h"
#include "engine/services/writes.h"

/* By the last byte of the exchange. */
enum sequence {
    SEQUENCE_NONE,
    SEQUENCE_REQUEST = 0xdb,       /* rbx: rax points at the words, and the answer goes in rdx */
    SEQUENCE_GET_ORIGINAL = 0xc9,  /* rcx: rax is to be the function that was wrapped */
    SEQUENCE_CALL_ORIGINAL = 0xd2, /* rdx: calls rax, and not its wrapper */
};

enum {
    EXCHANGE_BYTES = 3
};

static const uint8_t call_exchange[EXCHANGE_BYTES] = {0x48, 0x87, SEQUENCE_CALL_ORIGINAL};
static const uint8_t call_rax[EXCHANGE_BYTES] = {0x48, 0xff, 0xd0};

static enum sequence sequence_of(const struct instruction *instruction)
{
    static const uint8_t lead[] = {0x48, 0xc1, 0xc7, 3,    0x48, 0xc1, 0xc7, 13,   0x48,
                                   0xc1, 0xc7, 61,   0x48, 0xc1, 0xc7, 51,   0x48, 0x87};
    uint8_t found[sizeof lead + 1];
    const uint8_t *bytes = instruction->bytes;
    if (likely(instruction->length != EXCHANGE_BYTES ||
               (bytes[1] != call_exchange[1] && bytes[1] != call_rax[1])) ||
        bytes[0] != call_rax[0] || !engine.probe->client_request ||
        !program_read(found, instruction->address + EXCHANGE_BYTES - sizeof found, sizeof found) ||
        memcmp(found, lead, sizeof lead) != 0)
        return SEQUENCE_NONE;
    return found[sizeof lead];
}

void client_requests_decode(struct instruction *instruction)
{
    if (likely(sequence_of(instruction) != SEQUENCE_CALL_ORIGINAL))
        return;
    memcpy(instruction->bytes, call_rax, sizeof call_rax);
    decode(instruction, sizeof call_rax);
}

const uint8_t *client_requests_source(const struct instruction *instruction)
{
    return sequence_of(instruction) == SEQUENCE_CALL_ORIGINAL ? call_exchange : instruction->bytes;
}

bool client_requests_stand_alone(const struct instruction *instruction)
{
    enum sequence sequence = sequence_of(instruction);
    return sequence == SEQUENCE_REQUEST || sequence == SEQUENCE_GET_ORIGINAL;
}

static void answer_in(struct engine_thread *thread, enum reg reg, uint64_t value)
{
    thread->registers[reg] = value;
    thread->rip += EXCHANGE_BYTES;
    writes_tell_registers(thread, (struct register_write){WRITE_BY_ENGINE, .general = 1 << reg});
}

/* A request changes no register but rdx, so they wait on the program's stack during a call. */
struct call_record {
    uint64_t return_address;
    uint64_t registers[REGISTER_COUNT];
    uint8_t xmm[16][16];
};

static void tell_all_registers(struct engine_thread *thread, uint64_t old_rsp)
{
    writes_tell_registers(thread,
                          (struct register_write){WRITE_BY_ENGINE, UINT16_MAX, .old_rsp = old_rsp});
}

/* The callee returns to the request itself, which is then known by its stack pointer. */
static bool begin_call(struct engine_thread *thread, const struct client_request *request)
{
    struct call_record record = {.return_address = thread->rip};
    memcpy(record.registers, thread->registers, sizeof record.registers);
    memcpy(record.xmm, thread->xmm, sizeof record.xmm);
    uint64_t sp = align_down(record.registers[RSP] - RED_ZONE_BYTES - sizeof record, 16) - 8;
    if (!program_write(sp, &record, sizeof record))
        return false;
    for (unsigned i = 0; i < 4; i++)
        thread->registers[function_argument_registers[i]] = request->arguments[i];
    thread->registers[RSP] = thread->requests.callee_sp = sp;
    thread->rip = request->callee;
    tell_all_registers(thread, record.registers[RSP]);
    return true;
}

static void end_call(struct engine_thread *thread)
{
    uint64_t result = thread->registers[RAX], sp = thread->registers[RSP];
    struct call_record record;
    if (program_read(&record, thread->requests.callee_sp, sizeof record)) {
        memcpy(thread->registers, record.registers, sizeof record.registers);
        memcpy(thread->xmm, record.xmm, sizeof record.xmm);
    }
    thread->requests.callee_sp = 0;
    tell_all_registers(thread, sp);
    answer_in(thread, RDX, result);
}

static void on_request(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    if (client_requests_are_suspended(thread) &&
        thread->registers[RSP] == thread->requests.callee_sp + 8) {
        end_call(thread);
        return;
    }
    struct client_request request = {.answer = thread->registers[RDX]};
    if (!client_requests_are_suspended(thread) &&
        program_read(&request, thread->registers[RAX], offsetof(struct client_request, answer)))
        engine.probe->client_request(thread, &request);
    if (!request.callee || !begin_call(thread, &request))
        answer_in(thread, RDX, request.answer);
}

static void on_get_original(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    answer_in(thread, RAX, wrappers_original(thread));
}

static void on_call_original(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    wrappers_pass_over(thread, thread->registers[RAX], thread->rip + EXCHANGE_BYTES);
}

void client_requests_emit(struct ops *ops, const struct instruction *instruction)
{
    enum sequence sequence = sequence_of(instruction);
    callout_function *function = sequence == SEQUENCE_REQUEST         ? on_request
                                 : sequence == SEQUENCE_GET_ORIGINAL  ? on_get_original
                                 : sequence == SEQUENCE_CALL_ORIGINAL ? on_call_original
                                                                      : NULL;
    if (likely(!function))
        return;
    ops_call(ops, function, NULL, 0);
    ops_finish(ops);
}
