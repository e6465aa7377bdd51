#include "capture/run/descriptors.h"

#include "capture/import/profile.h"

static uint32_t stack_of(struct import *import, uint32_t site)
{
    return site && ledger_site_is_sound(import->ledger, site) ? import_site(import, site).stack
                                                              : STACK_COMPLETE;
}

struct recording *descriptors_record(struct watched *watched, const char *name,
                                     struct descriptor_news *out)
{
    const struct descriptor_section raw = watched->ledger->header->descriptor;
    *out = (struct descriptor_news){raw, name, 0, STACK_COMPLETE, STACK_COMPLETE, STACK_COMPLETE};
    struct recording *recording = recording_create();
    recording->process.pid = watched->pid;
    AUTO(ledger_copy_destroy) struct ledger_copy *copy = NULL;
    const uint32_t sites[] = {raw.site, raw.closed_site, raw.opened_site};
    error_destroy(ledger_copy_sites(watched->ledger, sites, ARRAY_COUNT(sites), &copy));
    if (!copy)
        return recording;
    watched_open_new_modules(watched);
    profile_describe_process(recording, &copy->header);
    SCOPED(import_deinit) struct import import = import_init(recording, copy, &watched->modules);
    out->stack = stack_of(&import, raw.site);
    out->thread = recording->threads.count ? recording->threads.items[0].number : 0;
    out->closed_stack = stack_of(&import, raw.closed_site);
    out->opened_stack = stack_of(&import, raw.opened_site);
    return recording;
}
