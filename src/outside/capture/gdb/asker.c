#include "capture/gdb/asker.h"

#include <string.h>
#include <unistd.h>

enum {
    NAP_US = 200,
    /* A process that has been stopped must not hold up the others for ever. */
    MOST_NAPS = 50 * 1000,
};

static void describe_registers(const struct request_section *request, struct debug_registers *out)
{
    *out = (struct debug_registers){.rip = request->registers[CFI_RIP],
                                    .fs_base = request->thread_pointer};
    dwarf_registers_to_machine(request->registers, out->general);
}

static int64_t carry_out(struct debuggee *debuggee, struct debug_order order)
{
    struct request_section *request = &debuggee->live->watched->ledger->header->request;
    if (order.verb == ORDER_THREADS) {
        debuggee->data.tids[0] = debuggee->stop.tid;
        return 1;
    }
    if (order.verb == ORDER_GET_REGISTERS) {
        describe_registers(request, &debuggee->data.registers);
        return 0;
    }
    if (request->has_order)
        return -ESRCH;
    request->order = order;
    request->has_order = true;
    for (unsigned naps = 0; request->has_order; naps++) {
        if (naps == MOST_NAPS || debuggee_is_gone(debuggee))
            return -ESRCH;
        usleep(NAP_US);
    }
    memcpy(debuggee->data.bytes, request->text, sizeof debuggee->data.bytes);
    return request->order_answer;
}

void asker_init(struct debuggee *debuggee, struct live *live)
{
    *debuggee = (struct debuggee){.stop.tid = live->watched->ledger->header->request.tid,
                                  .live = live,
                                  .search = live->cache.search};
    debuggee_init(debuggee, live->watched->pid);
    debuggee->carry_out = carry_out;
}
