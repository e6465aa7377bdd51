#include "ledger/writer/count.h"

void ledger_count_flush(struct ledger_writer *writer, uint32_t thread)
{
    struct ledger_thread *own = &writer->threads[thread];
    uint32_t count = min_u64(own->change_count, LEDGER_CHANGES);
    for (struct ledger_change *change = own->changes; change < own->changes + count; change++) {
        struct ledger_site *site = &writer->sites[change->site];
        change->site = 0;
        if (unlikely(ledger_site_apply(site, change, thread)) &&
            !(own->shares_blocks && writer->threads[site->thread].shares_blocks))
            own->shares_blocks = writer->threads[site->thread].shares_blocks = true;
    }
    own->change_count = 0;
}
