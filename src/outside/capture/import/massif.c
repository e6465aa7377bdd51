#include "capture/import/massif.h"

#include "base/cursor.h"

static void read_moment(struct massif_course *course, struct cursor *in)
{
    const struct massif_moment *moment = cursor_bytes(in, sizeof *moment);
    if (!moment || moment->detail > MASSIF_PEAK || moment->site_count > course->stacks.count) {
        in->failed = true;
        return;
    }
    massif_moment_vector_push(&course->moments, *moment);
    for (uint32_t i = 0; i < moment->site_count; i++)
        u64_vector_push(&course->bytes, cursor_fixed(in, 8));
}

static void read_course(struct import *import, struct cursor *in)
{
    struct massif_course *course = &import->recording->massif;
    uint64_t site_count = cursor_fixed(in, 8), moment_count = cursor_fixed(in, 8);
    for (uint64_t i = 0; i < site_count && !in->failed; i++) {
        uint32_t site = min_u64(cursor_fixed(in, 8), NO_INDEX);
        bool is_sound = ledger_site_is_sound(import->ledger, site);
        u32_vector_push(&course->stacks, is_sound ? import_site(import, site).stack : NO_INDEX);
    }
    for (uint64_t i = 0; i < moment_count && !in->failed; i++)
        read_moment(course, in);
    if (in->failed)
        course->moments.count = 0;
}

void massif_import(struct import *import, const struct ledger *ledger)
{
    uint32_t count;
    AUTO(free) void *units = ledger_read_array(ledger, LEDGER_TALLIES, &count);
    struct cursor in = cursor_over(units, (size_t)count * USAGE_UNIT_BYTES);
    cursor_bytes(&in, USAGE_UNIT_BYTES);
    import->recording->massif.is_followed = true;
    read_course(import, &in);
}

void massif_answer(struct ledger *ledger, const struct known_module_vector *modules, uint64_t frame,
                   const struct massif_style *style)
{
    uint32_t number = ledger_frame_module(frame);
    const struct known_module *module = number < modules->count ? modules->items[number] : NULL;
    struct code_place place = {0};
    if (module && module->symbolizer)
        place = symbolizer_lookup(module->symbolizer, ledger_frame_address(frame));
    enum massif_role role = MASSIF_UNNAMED;
    for (size_t i = 0; i < place.frame_count && role < MASSIF_IGNORED; i++)
        role = massif_role_of(style, place.frames[i].generic_function ?: place.frames[i].function,
                              place.frames[i].symbol, place.frames[i].inlined);
    ledger->header->massif.role = role;
}
