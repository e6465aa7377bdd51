#include "capture/import/holders.h"

#include "capture/import/namer.h"
#include "target/target.h"

/* The module that starts nearest below @address, or 0. */
static uint32_t module_below(const struct ledger_copy *ledger, uint64_t address)
{
    uint32_t nearest = 0;
    for (uint32_t i = 1; i < ledger->counts[LEDGER_MODULES]; i++)
        if (ledger->modules[i].bias <= address &&
            (!nearest || ledger->modules[i].bias > ledger->modules[nearest].bias))
            nearest = i;
    return nearest;
}

static void name_frame(struct import *import, uint32_t stack, struct address_holder *out)
{
    struct recording *recording = import->recording;
    for (uint32_t i = 1; i < out->frame_plus_one && !stack_is_end(stack); i++)
        stack = recording->stacks.items[stack].caller;
    if (stack_is_end(stack))
        return;
    const struct location *location =
        &recording->locations.items[recording->stacks.items[stack].location];
    const struct known_module *module = namer_module(import->namer, location->module);
    if (!module || !module->symbolizer)
        return;
    uint64_t start = symbolizer_lookup(module->symbolizer, location->offset).function_start;
    struct code_place place = symbolizer_lookup(module->symbolizer, start ?: location->offset);
    const struct source_frame *frame = &place.frames[place.frame_count - 1];
    out->name = strings_intern(&recording->strings, frame->function);
    out->file = strings_intern(&recording->strings, frame->file);
    out->line = frame->line;
}

static bool find_global(struct import *import, uint64_t address, struct address_holder *out)
{
    uint32_t number = module_below(import->ledger, address);
    const struct known_module *module = namer_ledger_module(import->namer, number);
    if (!module || !module->symbolizer)
        return false;
    uint64_t offset = address - import->ledger->modules[number].bias;
    struct variable variable;
    if (offset < PAGE_BYTES || offset > UINT32_MAX ||
        !symbolizer_variable(module->symbolizer, offset, &variable))
        return false;
    out->name = strings_intern(&import->recording->strings, variable.name);
    out->offset = offset - variable.start;
    return true;
}

static uint32_t describe_mapping(struct import *import, uint64_t address)
{
    const struct ledger_header *header = &import->ledger->header;
    AUTO(target_destroy) struct target *target = NULL;
    if (!header->has_other_pids && !range_contains(header->layout.own_heap, address))
        error_destroy(target_open_process((pid_t)header->pid, &target));
    const struct target_mapping *mapping = target ? target_find_mapping(target, address) : NULL;
    if (!mapping)
        return NO_STRING;
    bool is_file = mapping->path[0] == '/';
    return strings_format(&import->recording->strings, "%c%c%c %s%s", mapping->readable ? 'r' : '-',
                          mapping->writable ? 'w' : '-', mapping->executable ? 'x' : '-',
                          is_file ? "mapped file " : "anonymous", is_file ? mapping->path : "");
}

struct address_holder holders_import(struct import *import, const struct ledger_error *raw,
                                     uint32_t stack)
{
    struct address_holder holder = {0};
    if (!raw->holding_thread || raw->allocated_site)
        return holder;
    if (raw->holding_thread < import->ledger->counts[LEDGER_THREADS]) {
        holder.thread = import->thread_numbers[raw->holding_thread];
        holder.frame_plus_one = raw->holding_frame_plus_one;
        if (holder.frame_plus_one)
            name_frame(import, stack, &holder);
    } else if (!find_global(import, raw->address, &holder)) {
        holder.mapping = describe_mapping(import, raw->address);
    }
    return holder;
}
