#include "capture/import/errors.h"

#include <inttypes.h>

#include "analysis/sites/frames.h"
#include "base/buffer.h"
#include "capture/import/holders.h"
#include "capture/import/origins.h"
#include "capture/import/storage.h"

static void append_calls(struct buffer *out, const struct recording *recording,
                         struct stack_place place, unsigned calls)
{
    for (; calls && !stack_is_end(place.stack); place = place_caller(recording, place)) {
        const struct frame *frame = place_frame(recording, place);
        const struct location *location = place_location(recording, place);
        if (frame->line)
            buffer_format(out, "\n%s:%u", recording_text(recording, frame->file) ?: "",
                          frame->line);
        else
            buffer_format(out, "\n%s+%" PRIx64, module_path(recording, location->module) ?: "",
                          location->offset);
        calls -= !place_is_inlined(recording, place);
    }
}

/* The copies of an instruction in an unrolled loop each read another element. */
static void append_origin(struct buffer *out, const struct recording *recording,
                          const struct value_origin *origin)
{
    buffer_format(out, "\n%u ", origin->kind);
    bool is_in_index = false;
    for (const char *c = recording_text(recording, origin->name); c && *c; c++) {
        is_in_index = *c == '[' || (is_in_index && *c != ']');
        if (!is_in_index)
            buffer_push(out, *c);
    }
    if (origin->kind != ORIGIN_STACK)
        append_calls(out, recording, (struct stack_place){origin->stack, 0}, 1);
}

static uint32_t signature_of(struct strings *signatures, const struct recording *recording,
                             const struct memory_error *error)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    /* printf, say, acts on one unset number in many places, and the caller has made one mistake. */
    SCOPED(roles_deinit) struct roles roles = roles_init(recording, false);
    struct stack_place place = {error->stack, 0};
    struct stack_place owner =
        error->origin.kind && !error->parameter ? roles_past_runtime(&roles, error->stack) : place;
    if (owner.stack == place.stack && !owner.position)
        buffer_format(&text, "%u %u %u %u %s %s", error->kind, error->detail, error->access,
                      error->use, recording_text(recording, error->routine) ?: "",
                      recording_text(recording, error->parameter) ?: "");
    append_calls(&text, recording, owner, error_key_frames(error->system_call));
    if (error->has_block)
        append_calls(&text, recording, (struct stack_place){error->allocated_stack, 0}, 1);
    if (error->origin.kind)
        append_origin(&text, recording, &error->origin);
    return strings_intern(signatures, buffer_text(&text));
}

bool errors_is_new(struct strings *signatures, const struct recording *recording,
                   const struct memory_error *error)
{
    size_t count = signatures->texts.count;
    return signature_of(signatures, recording, error) > count;
}

static uint32_t intern(const struct import *import, const char *name)
{
    return strings_intern(&import->recording->strings, *name ? name : NULL);
}

/* A record that several threads have had in turn has the name of the last. */
static struct block_thread name_thread(const struct import *import, uint32_t site)
{
    uint32_t index = import->ledger->sites[site].thread;
    const struct ledger_thread *thread = &import->ledger->threads[index];
    return (struct block_thread){import->thread_numbers[index],
                                 thread->reused ? NO_STRING : intern(import, thread->name)};
}

static struct memory_error name_error(struct import *import, const struct ledger_error *raw)
{
    uint64_t start_us = import->ledger->header.start_us;
    struct site place = import_site(import, raw->site);
    struct memory_error error = {
        .kind = raw->kind,
        .access = raw->access,
        .count = raw->count,
        .time_us = max_u64(raw->time_us, start_us) - start_us,
        .thread = place.thread,
        .stack = place.stack,
        .address = raw->address,
        .size_bytes = raw->size_bytes,
        .source_address = raw->source_address,
        .routine = intern(import, raw->routine),
        .system_call = intern(import, raw->system_call),
        .parameter = intern(import, raw->parameter),
        .signal = raw->signal,
        .has_block = raw->allocated_site,
        .is_freed = raw->freed_site,
        .use = raw->use,
        .holder = holders_import(import, raw, place.stack),
        .detail = raw->detail,
        .argument = raw->argument,
        .block_alignment = raw->block_alignment,
        .thread_name = intern(import, raw->thread_name),
        .origin = origins_import(import, raw),
        .earlier_bytes = raw->earlier_bytes,
        .storage = storage_import(import, &raw->storage),
    };
    if (error.has_block) {
        struct site origin = import_site(import, raw->allocated_site);
        error.block_address = raw->block_address;
        error.block_bytes = raw->block_bytes;
        error.allocator = origin.allocator;
        error.allocated_stack = origin.stack;
        error.is_described = raw->is_described;
        error.block_name = intern(import, raw->block_name);
        error.allocated_by = name_thread(import, raw->allocated_site);
        origins_name_field(import, raw, &error);
    }
    if (error.is_freed) {
        error.releaser = intern(import, raw->releaser);
        error.freed_stack = import_site(import, raw->freed_site).stack;
        error.freed_by = name_thread(import, raw->freed_site);
    }
    return error;
}

/* After an exec, the recording has the errors of several ledgers. */
static void note_checks(struct recording *recording, const struct ledger_header *header)
{
    recording->uninitialised_checked =
        header->layout.grains_address &&
        (recording->uninitialised_checked || !recording->errors_checked);
    recording->errors_checked = true;
    recording->translated_blocks += header->check.translated_blocks;
    recording->full_blocks += header->check.full_blocks;
}

void errors_import(struct import *import, struct range numbers)
{
    struct memory_error_vector *errors = &import->recording->errors;
    SCOPED(strings_deinit) struct strings signatures = {0};
    size_t first = errors->count;
    note_checks(import->recording, &import->ledger->header);
    for (uint64_t i = numbers.start; i < numbers.end; i++) {
        if (!import->ledger->errors[i].count)
            continue;
        struct memory_error error = name_error(import, &import->ledger->errors[i]);
        size_t index = first + signature_of(&signatures, import->recording, &error) - 1;
        if (index == errors->count)
            memory_error_vector_push(errors, error);
        else
            errors->items[index].count += error.count;
    }
}
