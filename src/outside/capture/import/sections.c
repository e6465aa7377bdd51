#include "capture/import/sections.h"

#include "capture/import/costs.h"
#include "capture/import/errors.h"
#include "capture/import/massif.h"

void sections_import(struct import *import, const struct ledger *ledger, const uint32_t *sites,
                     struct module_cache *cache)
{
    switch ((enum ledger_probe)import->ledger->header.probe) {
    case PROBE_CALLS:
        costs_import(import->recording, ledger, import->namer, import->cuts);
        break;
    case PROBE_CHECK:
        errors_import(import, (struct range){1, import->ledger->counts[LEDGER_ERRORS]});
        break;
    case PROBE_USAGE:
        usage_import(import, ledger, sites);
        site_fields_name(import->recording, cache);
        break;
    case PROBE_MASSIF:
        massif_import(import, ledger);
        break;
    case PROBE_TRACKER:
    case PROBE_RUN:
    case PROBE_COUNT:
        break;
    }
}
