#include "probes/usage/usage_events.h"

#include <string.h>

#include "ledger/writer/count.h"
#include "probes/heap/redirect.h"
#include "probes/requests/core.h"
#include "probes/usage/usage.h"
#include "probes/usage/usage_counts.h"

enum dhat_request {
    REQUEST_AD_HOC_EVENT = TOOL_REQUESTS('D', 'H'),
    REQUEST_HISTOGRAM_MEMORY,
};

static void count(struct engine_thread *thread, uint64_t bytes)
{
    struct heap_thread *own = heap_thread(thread);
    uint64_t routine;
    struct unwind_frame frame = heap_program_frame(thread, &routine);
    /* DHAT does not take these two for copies. */
    const char *name = usage_options.subject == USAGE_OF_COPIES ? redirect_name(routine) : NULL;
    if (name && (strcmp(name, "strcat") == 0 || strcmp(name, "strncat") == 0))
        return;
    uint32_t site = heap_enter(own) ? heap_site_of_frame(own, &frame, ALLOCATOR_COPY) : 0;
    if (site)
        ledger_count_apart(&process.ledger, own->record->index, site, LEDGER_ALLOCATED, bytes, 1);
    heap_leave(own);
}

void usage_events_count_copy(struct engine_thread *thread, uint64_t bytes)
{
    if (bytes || usage_options.subject == USAGE_OF_COPIES)
        count(thread, bytes);
}

static void count_offsets(struct engine_thread *thread, uint64_t address)
{
    static _Atomic bool has_warned;
    if (process.has_ledger && !usage_counts_offsets(thread, address) &&
        !atomic_exchange(&has_warned, true))
        process_warn("DHAT_HISTOGRAM_MEMORY was given an address that is in no live block of at "
                     "most 25,600 bytes, and did nothing.");
}

/* As in DHAT, each request belongs to one mode, and means nothing in the others. */
void usage_events_serve(struct engine_thread *thread, struct client_request *request)
{
    if (request->number == REQUEST_AD_HOC_EVENT) {
        if (usage_options.subject == USAGE_OF_EVENTS)
            count(thread, request->arguments[0]);
    } else if (request->number == REQUEST_HISTOGRAM_MEMORY) {
        if (usage_options.subject == USAGE_OF_BLOCKS)
            count_offsets(thread, request->arguments[0]);
    } else if (request->number >> 16 == REQUEST_AD_HOC_EVENT >> 16) {
        core_requests_note_unserved(request, NULL);
    } else {
        core_requests_serve(thread, request);
    }
}
