#include "capture/import/caveats.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/buffer.h"
#include "capture/run/run_folder.h"

void caveats_note(struct recording *recording, struct u32_vector *list, const char *format, ...)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&text, format, arguments);
    va_end(arguments);
    uint32_t sentence = strings_intern(&recording->strings, buffer_text(&text));
    VECTOR_EACH (earlier, list)
        if (*earlier == sentence)
            return;
    u32_vector_push(list, sentence);
}

void caveats_note_missing_types(struct recording *recording, struct buffer *failures)
{
    if (failures->count)
        caveats_note(recording, &recording->warnings, "Types and field names are missing: %s.",
                     buffer_text(failures) + strlen("; "));
}

static void note_stop(struct recording *recording, int code)
{
    static const char stopped[] = "The profile stops early, and the program ran on unwatched";
    if (code == ENOSPC)
        caveats_note(recording, &recording->warnings,
                     "%s: %s is full. Make room, or name another folder in " RUN_FOLDER_VARIABLE
                     ".",
                     stopped, run_folder_parent());
    else if (code == EOVERFLOW)
        caveats_note(recording, &recording->warnings,
                     "%s: it has more distinct stacks than there is room for. Lower --depth, or "
                     "raise any limit on file size or address space.",
                     stopped);
    else
        caveats_note(recording, &recording->warnings, "%s: %s.", stopped, strerror(code));
}

static void note_allocator(struct recording *recording, const struct ledger_header *header,
                           struct known_module *executable)
{
    const char *name = basename(header->executable);
    const char *own = known_module_traits(executable).own_allocator;
    if (header->layout.own_heap.end && !header->layout.has_allocator_hooks)
        caveats_note(recording, &recording->warnings,
                     "%s has no symbols for malloc and free, so its heap is not watched. It may be "
                     "static and stripped: keep its symbol table.",
                     name);
    else if (header->layout.malloc_is_bypassed)
        caveats_note(recording, &recording->warnings,
                     "%s has its own allocator linked in (%s), whose blocks are not recorded. Link "
                     "the allocator as a shared library, or use 'dowse check', which finds it by "
                     "its symbols.",
                     name, own ? own : "it defines malloc");
    else if (own && !header->layout.own_heap.end)
        caveats_note(recording, &recording->warnings,
                     "%s has its own allocator linked in (%s). Only what it takes from malloc is "
                     "recorded.",
                     name, own);
    else if (!recording->sites.count && !header->forked)
        caveats_note(recording, &recording->remarks,
                     "%s never called malloc or new. Memory that it takes straight from the "
                     "kernel, for an allocator of its own, is not in the profile.",
                     name);
    else if (header->layout.allocator.start != header->layout.libc.start)
        caveats_note(recording, &recording->remarks,
                     "The allocator is %s. Its own tables may point at lost blocks and hide them.",
                     header->layout.allocator_path);
}

void caveats_add(struct recording *recording, const struct ledger_copy *ledger,
                 struct known_module *executable)
{
    if (ledger->header.attention & LEDGER_STOPPED)
        note_stop(recording, (int)ledger->header.stopped_errno);
    const char *sentences = ledger->header.engine_warnings;
    size_t bytes =
        min_u64(ledger->header.engine_warning_bytes, sizeof ledger->header.engine_warnings);
    for (size_t at = 0; at < bytes; at += strlen(sentences + at) + 1)
        caveats_note(recording, &recording->warnings, "%s", sentences + at);
    if (recording->sample_bytes)
        caveats_note(recording, &recording->warnings,
                     "The heap's figures are estimates, from one sample in %" PRIu64
                     " bytes. A figure 100 times that is right to about 10%%.",
                     recording->sample_bytes);
    if (ledger->damaged_sites)
        caveats_note(recording, &recording->warnings,
                     "The program overwrote dowse's counters: %" PRIu64
                     " sites are left out, and others may be wrong.",
                     ledger->damaged_sites);
    if (ledger->header.check.dropped_errors)
        caveats_note(recording, &recording->warnings,
                     "There are too many distinct errors to keep: later ones, made %" PRIu64
                     " times, are left out. Fix or suppress the first ones.",
                     (uint64_t)ledger->header.check.dropped_errors);
    if (ledger->header.probe != PROBE_CALLS)
        note_allocator(recording, &ledger->header, executable);
}
