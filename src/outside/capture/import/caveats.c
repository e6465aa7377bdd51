#include "capture/import/caveats.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/buffer.h"
#include "capture/run/run_folder.h"
#include "heaps/earlier.h"
#include "heaps/unwalked.h"

void caveats_note_missing_types(struct recording *recording, struct buffer *failures)
{
    if (failures->count)
        recording_warn(recording, "Types and field names are missing: %s.",
                       buffer_text(failures) + strlen("; "));
}

char *caveats_explain_no_room(int error_number)
{
    switch (error_number) {
    case ENOSPC:
    case EDQUOT:
        return memory_format(
            "%s is full. Make room, or name another folder in " RUN_FOLDER_VARIABLE,
            run_folder_parent());
    case EOVERFLOW:
        return memory_string("it has more distinct stacks than there is room for. Lower --depth, "
                             "or raise any limit on file size");
    case ENOMEM:
        return memory_string("there was no memory for dowse's tables. Raise any limit that "
                             "'ulimit -v' or 'ulimit -d' shows");
    case EFBIG:
        return memory_string("'ulimit -f' leaves no room for its counters");
    case ESRCH:
        return memory_string("it was forked after its parent had ended");
    case EMFILE:
        return memory_string("'ulimit -n' left no descriptor free for a moment");
    default:
        return memory_format("its counters could not be kept in %s: %s", run_folder_parent(),
                             strerror(error_number));
    }
}

static bool lacks_allocator(const struct ledger_header *header)
{
    return header->layout.engine_stack_bytes && !header->layout.has_allocator_hooks;
}

bool caveats_rule_out_leak_check(const struct ledger_header *header)
{
    return header->attention & LEDGER_STOPPED || header->layout.malloc_is_bypassed ||
           lacks_allocator(header);
}

/* CPython carries mimalloc, and mostly leaves it unused. In use, it maps many megabytes at once. */
static bool is_idle(const struct recording *recording, const char *allocator)
{
    const uint64_t least_bytes = 4 << 20;
    return strcmp(allocator, "mimalloc") == 0 &&
           !VECTOR_ANY(site, &recording->mapping_sites,
                       site->maximum.bytes >= least_bytes * site->maximum.blocks);
}

static void note_allocator_gaps(struct recording *recording, const struct ledger_header *header,
                                struct known_module *executable)
{
    AUTO(free) char *heap = memory_format("the heap of %s", basename(header->executable));
    const char *own = known_module_trait(executable, HOLDS_ALLOCATOR);
    if (known_module_trait(executable, HOLDS_SANITIZER))
        recording_add_unchecked(recording, heap, "it " CAVEAT_SANITIZER);
    else if (lacks_allocator(header))
        recording_add_unchecked(recording, heap,
                                "it has no symbols for malloc and free. It may be static and "
                                "stripped: keep its symbol table");
    else if (header->layout.malloc_is_bypassed)
        recording_add_unchecked(recording, heap,
                                "it has its own allocator linked in (%s), whose blocks are not "
                                "recorded. Link the allocator as a shared library, or use 'dowse "
                                "check', which does not need to change its code",
                                own ? own : "it defines malloc");
    else if (own && !header->layout.has_foreign_hooks && !is_idle(recording, own))
        recording_add_unchecked(recording, heap,
                                "it has its own allocator linked in (%s), and only what it takes "
                                "from malloc is recorded%s",
                                own,
                                known_module_trait(executable, HOLDS_HIDDEN_ALLOCATOR)
                                    ? ". It is stripped: keep its symbol table"
                                    : "");
}

void caveats_add_hidden_allocators(struct recording *recording, const struct ledger_header *header,
                                   const struct known_module_vector *modules)
{
    if (header->probe == PROBE_CALLS || header->massif.needs_no_allocator)
        return;
    VECTOR_EACH (module, modules) {
        if (!*module || strcmp((*module)->path, header->executable) == 0)
            continue;
        const char *own = known_module_trait(*module, HOLDS_HIDDEN_ALLOCATOR);
        if (own && !is_idle(recording, own))
            recording_add_unchecked(
                recording, recording_format(recording, "the heap of %s", basename((*module)->path)),
                "it has its own allocator linked in (%s), and only what it takes from malloc is "
                "recorded. It is stripped: keep its symbol table",
                own);
    }
}

/* NULL after the last. */
static const char *next_text(const struct ledger_texts *texts, size_t *at)
{
    if (*at >= min_u64(texts->bytes, sizeof texts->items))
        return NULL;
    const char *text = texts->items + *at;
    *at += strlen(text) + 1;
    return text;
}

static void add_noted_gap(struct recording *recording, const char *what, const char *why)
{
    struct amount possible = {0};
    VECTOR_EACH (leak, &recording->leaks)
        if (leak->kind == LEAK_POSSIBLE)
            amount_add(&possible, leak->amount);
    if (possible.blocks && strcmp(why, UNWALKED_HEAP_GAP) == 0)
        recording_add_unchecked(recording, what,
                                "%s, so leaks of up to %" PRIu64 " bytes may hide among those", why,
                                possible.bytes);
    else
        recording_add_unchecked(recording, what, "%s", why);
}

void caveats_add_gaps(struct recording *recording, const struct ledger_header *header,
                      struct known_module *executable)
{
    const char *name = basename(header->executable);
    if (header->attention & LEDGER_STOPPED) {
        AUTO(free) char *what = memory_format("the rest of the run of %s", name);
        AUTO(free) char *why = caveats_explain_no_room((int)header->stopped_errno);
        recording_add_unchecked(recording, what, "the profile stops early, since %s", why);
    }
    size_t at = 0;
    for (const char *what; (what = next_text(&header->unchecked, &at));)
        add_noted_gap(recording, what,
                      next_text(&header->unchecked, &at) ?: "the cause is unknown");
    if (header->check.dropped_errors)
        recording_add_unchecked(recording, "all of the errors",
                                "there are too many distinct errors to keep, so later ones, made "
                                "%" PRIu64 " times, are left out. Fix or suppress the first ones",
                                (uint64_t)header->check.dropped_errors);
    /* `attach` has put what it lacks among the texts. */
    if (header->probe != PROBE_CALLS && !header->massif.needs_no_allocator &&
        !header->layout.phase_address)
        note_allocator_gaps(recording, header, executable);
}

static void remark_on_allocator(struct recording *recording, const struct ledger_header *header)
{
    if (header->layout.phase_address)
        recording_remark(recording, "The profile starts when dowse attached.%s",
                         earlier_blocks_exist(header) && !unwalked_heap_exists(&header->layout)
                             ? " Leaks and snapshots also have the older blocks of glibc's malloc, "
                               "at the site " EARLIER_BLOCKS_NAME "."
                             : "");
    else if (!recording->sites.count && !header->forked)
        recording_remark(recording,
                         "%s never called malloc or new. Memory that it takes straight from the "
                         "kernel, for an allocator of its own, is not in the profile.",
                         basename(header->executable));
    else if (header->layout.allocator.start != header->layout.libc.start ||
             (header->layout.has_other_allocator && header->layout.allocator_path[0]))
        recording_remark(
            recording,
            "The allocator is %s. Its own tables may point at lost blocks and hide them.",
            header->layout.allocator_path);
}

void caveats_add(struct recording *recording, const struct ledger_copy *ledger,
                 struct known_module *executable)
{
    const struct ledger_header *header = &ledger->header;
    caveats_add_gaps(recording, header, executable);
    if (ledger->damaged_sites)
        recording_add_unchecked(recording, "all of the heap",
                                "the program overwrote dowse's counters. %" PRIu64
                                " sites are left out, and others may be wrong",
                                ledger->damaged_sites);
    size_t at = 0;
    for (const char *sentence; (sentence = next_text(&header->warnings, &at));)
        recording_warn(recording, "%s", sentence);
    if (recording->sample_bytes)
        recording_warn(recording,
                       "The heap's figures are estimates, from one sample in %" PRIu64
                       " bytes. A figure 100 times that is right to about 10%%.",
                       recording->sample_bytes);
    if (header->probe != PROBE_CALLS && !caveats_rule_out_leak_check(header))
        remark_on_allocator(recording, header);
}
