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

static struct declaration find_declaration(struct import *import, const struct ledger_storage *raw,
                                           struct buffer *sharers)
{
    if (!raw->label && raw->kind != STORAGE_GLOBAL)
        return (struct declaration){0};
    uint32_t location = namer_location(import->namer, raw->frame);
    struct module_outline *outline = known_module_outline(
        namer_module(import->namer, import->recording->locations.items[location].module));
    if (!outline)
        return (struct declaration){0};
    uint64_t place = ledger_frame_address(raw->frame);
    if (raw->kind == STORAGE_GLOBAL)
        return outline_name_global(outline, place);
    if (raw->kind == STORAGE_ALLOCA)
        return outline_name_block(outline, raw->label);
    struct frame_part part = {-(int64_t)raw->label,
                              raw->kind == STORAGE_LOCAL ? min_u64(raw->bytes, raw->label) : 1};
    return outline_name_local(outline, place, part, sharers);
}

struct error_storage storage_import(struct import *import, const struct ledger_storage *raw)
{
    if (!raw->kind)
        return (struct error_storage){0};
    struct error_storage storage = {raw->kind, raw->address, .bytes = raw->bytes};
    if (!raw->frame)
        return storage;
    SCOPED(buffer_deinit) struct buffer sharers = {0};
    struct declaration declaration = find_declaration(import, raw, &sharers);
    struct strings *strings = &import->recording->strings;
    storage.bytes = declaration.span.bytes ?: raw->bytes;
    if (declaration.span.bytes && raw->kind == STORAGE_LOCAL)
        storage.address += declaration.span.start + raw->label;
    storage.sharers = strings_intern(strings, sharers.count ? buffer_text(&sharers) : NULL);
    storage.name = strings_intern(strings, declaration.name);
    storage.file = strings_intern(strings, declaration.line ? declaration.file : NULL);
    storage.line = storage.file ? declaration.line : 0;
    if (raw->kind != STORAGE_GLOBAL)
        storage.function =
            strings_intern(strings, declaration.function) ?: function_at(import, raw->frame);
    return storage;
}
