#include "probes/bounds/outlines.h"

#include <string.h>

#include "base/message.h"
#include "base/search.h"
#include "engine/cache/cache.h"
#include "engine/engine.h"
#include "probes/bounds/bounds.h"
#include "probes/heap/allocator_symbols.h"

enum {
    OUTLINE_MODULE_WORD = FOREIGN_MODULE_WORD + 1,
    CHUNK_BYTES = 256 << 10,
    LARGEST_OUTLINE_BYTES = 1 << 28,
    BESIDE_GLOBALS_BYTES = 64,
};

static struct outlined_module *_Atomic newest; /* of those that have an outline */

static void *allocate(size_t bytes)
{
    static struct range room;
    bytes = align_up(bytes, 8);
    if (bytes > range_size(room)) {
        size_t chunk_bytes = align_up(bytes, CHUNK_BYTES);
        room = range_at((uintptr_t)engine_allocate(chunk_bytes), chunk_bytes);
    }
    room.start += bytes;
    return (void *)(room.start - bytes);
}

/* The debug files of the system's libraries are large, and their code is seldom at fault. */
void bounds_module_loaded(struct engine_module *module)
{
    if (!check_options.checks_bounds || module->is_engine || module->is_loader ||
        !module->probe_words[PROBE_MODULE_WORD] ||
        !(module_section(module, ".debug_info").end ||
          (strcmp(module->path, engine.executable) == 0 &&
           module_section(module, ".gnu_debuglink").end)))
        return;
    struct outlined_module *outlined = allocate(sizeof *outlined);
    outlined->bias = module->bias;
    outlined->number = module->probe_words[PROBE_MODULE_WORD];
    module->probe_words[OUTLINE_MODULE_WORD] = (uintptr_t)outlined;
}

void bounds_module_unloaded(struct engine_module *module)
{
    struct outlined_module *outlined = (void *)module->probe_words[OUTLINE_MODULE_WORD];
    if (outlined)
        outlined->globals.extent.end = outlined->globals.extent.start;
}

/* NULL if there is none, or if the program has damaged it. */
static const struct outline_head *ask(const struct outlined_module *module, uint32_t page)
{
    if (!process.has_ledger || !process.ledger.number)
        return NULL;
    struct check_section *section = &process.ledger.header->check;
    uint8_t *whole = NULL;
    uint32_t bytes = 1;
    for (uint32_t done = 0; done < bytes; done += OUTLINE_PIECE_BYTES) {
        section->outline_bytes = 0;
        letters_ask(&process.ledger, LETTER_OUTLINE, module->number,
                    MESSAGE("%u %u", page, done)->text);
        uint32_t answered = section->outline_bytes;
        if (answered < sizeof(struct outline_head) || answered > LARGEST_OUTLINE_BYTES ||
            (done && answered != bytes))
            return NULL;
        bytes = answered;
        whole = whole ?: allocate(bytes);
        memcpy(whole + done, section->outline_piece, min_u64(bytes - done, OUTLINE_PIECE_BYTES));
    }
    const struct outline_head *head = (const void *)whole;
    return bytes == sizeof *head + head->object_count * sizeof(struct outline_object) +
                        head->fact_count * sizeof(struct outline_fact)
               ? head
               : NULL;
}

static void ask_for_globals(struct outlined_module *outlined, const struct engine_module *module)
{
    const struct outline_head *head = ask(outlined, OUTLINE_GLOBALS);
    outlined->was_asked = true;
    if (!(outlined->has_outline = head))
        return;
    outlined->first_page = module->code.start / PAGE_BYTES;
    outlined->pages = allocate((module->code.end / PAGE_BYTES - outlined->first_page + 1) *
                               sizeof(struct known_page *));
    if (!head->object_count)
        return;
    const struct outline_object *first = (const void *)(head + 1),
                                *last = first + head->object_count - 1;
    outlined->globals = (struct object_area){
        STORAGE_GLOBAL,
        first,
        head->object_count,
        .base = module->bias,
        .extent = {module->bias + first->start - BESIDE_GLOBALS_BYTES,
                   module->bias + last->start + last->bytes + BESIDE_GLOBALS_BYTES},
        .place = module->code.start};
    outlined->older = newest;
    newest = outlined;
}

static bool is_sound(const struct outline_fact *fact, const struct outline_head *head)
{
    bool needs_operand = fact->kind == FACT_SIZE;
    return fact->kind < FACT_KIND_COUNT && (uint8_t)fact->frame_register < REGISTER_COUNT &&
           (uint8_t)fact->base < REGISTER_COUNT && fact->operand < REGISTER_COUNT &&
           fact->operand >= (needs_operand ? 0 : NO_REGISTER) &&
           (uint64_t)fact->first_object + fact->object_count <= head->object_count &&
           (fact->kind != FACT_LEAVE || fact->object_count) &&
           (fact->kind != FACT_CALL || fact->number < ARRAY_COUNT(outline_calls));
}

static struct known_page *ask_for_page(struct outlined_module *module, uint64_t address)
{
    const struct outline_head *head = ask(module, (address - module->bias) / PAGE_BYTES);
    struct known_page *page = allocate(sizeof *page);
    page->module = module;
    if (!head)
        return page;
    const struct outline_object *objects = (const void *)(head + 1);
    const struct outline_fact *facts = (const void *)(objects + head->object_count);
    page->facts = allocate(head->fact_count * sizeof *page->facts);
    for (const struct outline_fact *fact = facts; fact < facts + head->fact_count; fact++)
        if (is_sound(fact, head))
            page->facts[page->count++] =
                (struct known_fact){*fact, objects + fact->first_object, .page = page};
    return page;
}

struct fact_span outlines_at(uint64_t address)
{
    static const struct engine_module *module;
    if (!module || !module->is_loaded || !range_contains(module->code, address))
        module = modules_find(address);
    struct outlined_module *outlined =
        module ? (void *)module->probe_words[OUTLINE_MODULE_WORD] : NULL;
    if (outlined && !outlined->was_asked)
        ask_for_globals(outlined, module);
    if (!outlined || !outlined->has_outline)
        return (struct fact_span){0};
    struct known_page **page = &outlined->pages[address / PAGE_BYTES - outlined->first_page];
    *page = *page ?: ask_for_page(outlined, address);
    struct known_fact *facts = (*page)->facts;
    uint64_t wanted = address - outlined->bias;
    size_t first = LOWER_BOUND(i, (*page)->count, facts[i].fact.address < wanted), end = first;
    while (end < (*page)->count && facts[end].fact.address == wanted)
        end++;
    return first < end ? (struct fact_span){facts + first, facts + end} : (struct fact_span){0};
}

const struct object_area *outlines_globals_around(uint64_t address)
{
    for (const struct outlined_module *module = newest; module; module = module->older)
        if (range_contains(module->globals.extent, address))
            return &module->globals;
    return NULL;
}

static void retire(struct known_fact *known)
{
    known->spent = FACT_BUDGET;
    cache_invalidate(range_at(outlines_runtime(known, known->fact.address), 1));
}

void outlines_spend(struct known_fact *known, uint32_t cost)
{
    if (outlines_is_retired(known))
        return;
    engine_lock();
    known->spent += cost;
    if (outlines_is_retired(known)) {
        retire(known);
        const struct known_page *page = known->page;
        for (struct known_fact *use = page->facts; use < page->facts + page->count; use++)
            if (known->fact.kind == FACT_ROOT && use->fact.kind == FACT_ACCESS &&
                use->fact.anchors->kind == ANCHOR_ROOT &&
                use->fact.anchors->at == known->fact.anchors->at)
                retire(use);
    }
    engine_unlock();
}
