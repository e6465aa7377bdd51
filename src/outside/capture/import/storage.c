#include "capture/import/storage.h"

#include "analysis/sites/frames.h"

/* The frame belongs to the last of the functions that are inlined at the place. */
static uint32_t function_at(struct import *import, uint64_t frame)
{
    struct stack_place place = {namer_lone_frame(import->namer, frame), 0};
    while (place_is_inlined(import->recording, place))
        place = place_caller(import->recording, place);
    return strings_intern(&import->recording->strings, place_name(import->recording, place));
}

struct error_storage storage_import(struct import *import, const struct ledger_storage *raw)
{
    if (!raw->kind)
        return (struct error_storage){0};
    struct error_storage storage = {raw->kind, raw->address, .bytes = raw->bytes};
    if (raw->frame && raw->kind != STORAGE_GLOBAL)
        storage.function = function_at(import, raw->frame);
    return storage;
}
