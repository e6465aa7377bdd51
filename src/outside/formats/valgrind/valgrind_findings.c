#include "formats/valgrind/valgrind_findings.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "analysis/sites/totals.h"
#include "formats/suppress/call_parameter.h"
#include "report/findings/detail_report.h"
#include "report/findings/storage_report.h"
#include "report/findings/uninitialised_report.h"
#include "report/text.h"

static const char *callee_named(const char *name)
{
    static const char *const operators[][2] = {{"new", "operator new(unsigned long)"},
                                               {"new[]", "operator new[](unsigned long)"},
                                               {"delete", "operator delete(void*)"},
                                               {"delete[]", "operator delete[](void*)"},
                                               {"pool", NULL},
                                               {"its pool", NULL}};
    for (size_t i = 0; name && i < ARRAY_COUNT(operators); i++)
        if (strcmp(name, operators[i][0]) == 0)
            return operators[i][1];
    return name;
}

static struct buffer *add_part(struct valgrind_finding *finding, const char *callee, uint32_t stack)
{
    finding->parts[finding->part_count] =
        (struct valgrind_part){.callee = callee_named(callee), .stack = stack};
    return &finding->parts[finding->part_count++].text;
}

static const char *call_of(const struct recording *recording, const struct memory_error *error)
{
    return call_parameter_memcheck_call(recording_text(recording, error->system_call),
                                        recording_text(recording, error->parameter) ?: "");
}

/* Memcheck's own versions of routines branch on their arguments. */
static const char *describe_use(struct buffer *out, const struct recording *recording,
                                const struct memory_error *error)
{
    if (error->system_call) {
        text_format_safe(out, "Syscall param %s(%s) %s uninitialised byte(s)",
                         call_of(recording, error),
                         recording_text(recording, error->parameter) ?: "",
                         error->use == USE_ARGUMENT ? "contains" : "points to");
        return "SyscallParam";
    }
    if (error->use == USE_REQUEST) {
        buffer_format(out, "Uninitialised byte(s) found during client check request");
        return "ClientCheck";
    }
    if (error->use == USE_ADDRESS || error->use == USE_JUMP) {
        buffer_format(out, "Use of uninitialised value of size %" PRIu64, error->size_bytes ?: 8);
        return "UninitValue";
    }
    buffer_format(out, "Conditional jump or move depends on uninitialised value(s)");
    return "UninitCondition";
}

static const char *describe_argument(struct buffer *out, const struct recording *recording,
                                     const struct memory_error *error)
{
    const char *routine = recording_text(recording, error->routine) ?: "";
    const char *pair = error->allocator == ALLOCATOR_NEW         ? "new/delete"
                       : error->allocator == ALLOCATOR_NEW_ARRAY ? "new[]/delete[]"
                                                                 : "malloc/free";
    if (error->detail == DETAIL_WRONG_SIZE) {
        buffer_format(out, "Mismatched %s size value: %" PRIu64, pair, error->argument);
        return "MismatchedAllocateDeallocateSize";
    }
    if (error->detail == DETAIL_WRONG_ALIGNMENT) {
        buffer_format(out, "Mismatched %s alignment alloc value: %" PRIu64 " dealloc value: %s",
                      pair, error->block_alignment,
                      error->argument ? text_phrase("%" PRIu64, error->argument).text
                                      : "default-aligned");
        return "MismatchedAllocateDeallocateAlignment";
    }
    if (error->detail == DETAIL_NEGATIVE_SIZE) {
        text_format_safe(
            out, "Argument '%s' of function %s has a fishy (possibly negative) value: %" PRId64,
            recording_text(recording, error->parameter) ?: "size",
            call_parameter_memcheck_routine(routine), (int64_t)error->argument);
        return "FishyValue";
    }
    buffer_format(out, "Invalid alignment value: %" PRIu64 " (should be %s)", error->argument,
                  strcmp(routine, "posix_memalign") == 0
                      ? "non-zero, a power of 2 and a multiple of sizeof(void*)"
                  : starts_with(routine, "new") ? "non-zero and a power of 2"
                                                : "power of 2");
    return "InvalidAlignment";
}

static const char *describe_action(struct buffer *out, const struct recording *recording,
                                   const struct memory_error *error)
{
    if (error->kind == MEMORY_UNINITIALISED)
        return describe_use(out, recording, error);
    if (error->detail == DETAIL_CLIENT_CHECK) {
        buffer_format(out, "Unaddressable byte(s) found during client check request");
        return "ClientCheck";
    }
    if (error_detail_is_about_pool(error->detail)) {
        buffer_format(out, "Illegal memory pool address");
        return "InvalidMemPool";
    }
    if (error->system_call) {
        text_format_safe(out, "Syscall param %s(%s) points to unaddressable byte(s)",
                         call_of(recording, error),
                         recording_text(recording, error->parameter) ?: "");
        return "SyscallParam";
    }
    if (error->detail == DETAIL_ZERO_SIZE) {
        buffer_format(out, "realloc() with size 0");
        return "ReallocSizeZero";
    }
    if (error_detail_has_argument(error->detail))
        return describe_argument(out, recording, error);
    if (detail_lacks_address(error)) {
        buffer_format(out, "Invalid write: ");
        detail_append_action(out, recording, error);
        return "InvalidWrite";
    }
    if (error->kind == MEMORY_OVERLAP) {
        text_format_safe(
            out, "Source and destination overlap in %s(0x%" PRIx64 ", 0x%" PRIx64 ", %" PRIu64 ")",
            recording_text(recording, error->routine) ?: "memcpy", error->address,
            error->source_address, error->size_bytes);
        return "Overlap";
    }
    if (error->kind == MEMORY_MISMATCH) {
        buffer_format(out, "Mismatched free() / delete / delete []");
        return "MismatchedFree";
    }
    if (error->access == MEMORY_UNTOUCHED) {
        buffer_format(out, "Invalid free() / delete / delete[] / realloc()");
        return "InvalidFree";
    }
    if (error->access == MEMORY_EXECUTE) {
        buffer_format(out, "Jump to the invalid address stated on the next line");
        return "InvalidJump";
    }
    buffer_format(out, "Invalid %s of size %" PRIu64, memory_access_name(error->access),
                  max_u64(error->size_bytes, 1));
    return error->access == MEMORY_READ ? "InvalidRead" : "InvalidWrite";
}

static bool is_kept(enum kept_stacks kept, bool is_release)
{
    return kept != KEPT_NONE && kept != (is_release ? KEPT_ALLOCATION : KEPT_RELEASE);
}

static void drop_stack(struct valgrind_part *part)
{
    part->callee = NULL;
    part->stack = STACK_COMPLETE;
}

static void add_block(struct valgrind_finding *finding, const struct recording *recording,
                      const struct memory_error *error, enum kept_stacks kept)
{
    const char *allocator = allocator_names[error->allocator];
    int64_t offset = memory_error_offset(error);
    bool is_after = offset >= 0 && (uint64_t)offset >= error->block_bytes;
    bool is_freed = error->is_freed && !error->is_described;
    text_format_safe(
        is_freed ? add_part(finding, recording_text(recording, error->releaser), error->freed_stack)
                 : add_part(finding, allocator, error->allocated_stack),
        "Address 0x%" PRIx64 " is %s bytes %s a %s of size %s %s", error->address,
        text_count(offset < 0 ? -(uint64_t)offset : offset - (is_after ? error->block_bytes : 0))
            .text,
        offset < 0 ? "before"
        : is_after ? "after"
                   : "inside",
        recording_text(recording, error->block_name) ?: "block",
        text_count(error->block_bytes).text,
        is_freed              ? "free'd"
        : error->is_described ? "client-defined"
                              : "alloc'd");
    if (!is_kept(kept, is_freed))
        drop_stack(&finding->parts[finding->part_count - 1]);
    if (is_freed && (kept == KEPT_BOTH || kept == KEPT_ALLOCATION))
        buffer_format(add_part(finding, allocator, error->allocated_stack), "Block was alloc'd at");
}

static void add_storage(struct valgrind_finding *finding, const struct recording *recording,
                        const struct memory_error *error)
{
    struct buffer *out = add_part(finding, NULL, STACK_COMPLETE);
    buffer_format(out, "Address 0x%" PRIx64 " ", error->address);
    if (error->storage.kind != STORAGE_DEAD) {
        storage_append_whereabouts(out, recording, error);
        return;
    }
    buffer_format(out, "is on thread %u's stack", recording->threads.items[error->thread].number);
    buffer_format(add_part(finding, NULL, STACK_COMPLETE), "%" PRIu64 " bytes below stack pointer",
                  error->storage.address - error->address);
}

static void add_holder(struct valgrind_finding *finding, const struct recording *recording,
                       const struct memory_error *error)
{
    const struct address_holder *holder = &error->holder;
    struct buffer *out = add_part(finding, NULL, STACK_COMPLETE);
    buffer_format(out, "Address 0x%" PRIx64 " is ", error->address);
    const char *name = recording_text(recording, holder->name);
    if (holder->thread)
        buffer_format(out, "on thread %u's stack", holder->thread);
    else if (name)
        text_format_safe(out, "%" PRIu64 " bytes inside data symbol \"%s\"", holder->offset, name);
    else
        text_format_safe(out, "in a %s segment", recording_text(recording, holder->mapping));
    if (holder->thread && name)
        text_format_safe(add_part(finding, NULL, STACK_COMPLETE),
                         "in frame #%u, created by %s (%s:%u)",
                         holder->frame_plus_one - !error->routine, name,
                         path_base(recording_text(recording, holder->file) ?: "???"), holder->line);
}

static void add_origin(struct valgrind_finding *finding, const struct recording *recording,
                       const struct value_origin *origin)
{
    static const char *const makers[ORIGIN_KIND_COUNT] = {[ORIGIN_HEAP] = "heap allocation",
                                                          [ORIGIN_STACK] = "stack allocation",
                                                          [ORIGIN_REQUEST] = "client request"};
    const char *callee = origin->kind == ORIGIN_HEAP ? allocator_names[origin->allocator] : NULL;
    buffer_format(add_part(finding, callee, origin->stack),
                  "Uninitialised value was created by a %s", makers[origin->kind]);
    finding->parts[finding->part_count - 1].position =
        uninitialised_origin_place(recording, origin).position;
}

struct valgrind_finding valgrind_describe_error(const struct recording *recording,
                                                const struct memory_error *error,
                                                const struct valgrind_style *style)
{
    struct valgrind_finding finding = {.thread = recording->threads.items[error->thread].number,
                                       .entry = finding_of_error(recording, error)};
    finding.kind =
        describe_action(add_part(&finding, recording_text(recording, error->routine), error->stack),
                        recording, error);
    if (error->kind == MEMORY_OVERLAP || detail_lacks_address(error))
        return finding;
    if (error->has_block)
        add_block(&finding, recording, error, style->kept_stacks);
    else if (error->kind == MEMORY_STACK_EXHAUSTED)
        buffer_format(add_part(&finding, NULL, STACK_COMPLETE),
                      "Stack overflow in thread #%u: can't grow stack to 0x%" PRIx64,
                      recording->threads.items[error->thread].number, error->address);
    else if (error->storage.kind)
        add_storage(&finding, recording, error);
    else if (error->holder.thread || error->holder.name || error->holder.mapping)
        add_holder(&finding, recording, error);
    else if (error->kind != MEMORY_UNINITIALISED || error->address)
        buffer_format(add_part(&finding, NULL, STACK_COMPLETE),
                      "Address 0x%" PRIx64 " is not stack'd, malloc'd or (recently) free'd",
                      error->address);
    if (error->origin.kind && style->shows_origins)
        add_origin(&finding, recording, &error->origin);
    return finding;
}

struct valgrind_figure valgrind_figure_of(uint64_t now, const uint64_t *before)
{
    struct valgrind_figure figure;
    if (before)
        snprintf(figure.text, sizeof figure.text, "%.32s (%c%.32s)", text_count(now).text,
                 now >= *before ? '+' : '-',
                 text_count(now >= *before ? now - *before : *before - now).text);
    else
        snprintf(figure.text, sizeof figure.text, "%.32s", text_count(now).text);
    return figure;
}

/* Without @change, the figures are not compared with earlier ones. */
static struct valgrind_finding describe_loss(const struct group *record,
                                             const struct leak_change *change, size_t index,
                                             size_t count, const struct valgrind_style *style)
{
    static const char *const kinds[LEAK_KIND_COUNT][2] = {
        {"Leak_DefinitelyLost", "definitely lost"},
        {"Leak_IndirectlyLost", "indirectly lost"},
        {"Leak_PossiblyLost", "possibly lost"},
        {"Leak_StillReachable", "still reachable"}};
    uint32_t allocator = record->sum.allocator == NO_INDEX ? 0 : record->sum.allocator;
    struct valgrind_finding finding = {
        .kind = kinds[record->kind][0],
        .leaked = {record->sum.end.bytes + record->indirect_bytes, record->sum.end.blocks},
        .entry = finding_of_blocks(allocator, record->sum.stack, record->kind)};
    struct buffer *text = add_part(&finding, allocator_names[allocator], record->sum.stack);
    uint64_t bytes_before = change ? change->before.bytes + change->indirect_before : 0;
    buffer_format(text, "%s",
                  valgrind_figure_of(finding.leaked.bytes, change ? &bytes_before : NULL).text);
    if (record->indirect_bytes)
        buffer_format(
            text, " (%s direct, %s indirect)",
            valgrind_figure_of(record->sum.end.bytes, change ? &change->before.bytes : NULL).text,
            valgrind_figure_of(record->indirect_bytes, change ? &change->indirect_before : NULL)
                .text);
    buffer_format(
        text, " bytes in %s blocks are %s in %sloss record %s of %s",
        valgrind_figure_of(record->sum.end.blocks, change ? &change->before.blocks : NULL).text,
        kinds[record->kind][1], change && !change->before.blocks ? "new " : "",
        text_count(index + 1).text, text_count(count).text);
    if (!is_kept(style->kept_stacks, false))
        drop_stack(finding.parts);
    return finding;
}

struct valgrind_finding valgrind_describe_leak(const struct group_vector *records, size_t index,
                                               const struct valgrind_style *style)
{
    return describe_loss(&records->items[index], NULL, index, records->count, style);
}

struct valgrind_finding valgrind_describe_change(const struct leak_change_vector *changes,
                                                 size_t index, enum leak_delta delta,
                                                 const struct valgrind_style *style)
{
    const struct leak_change *change = &changes->items[index];
    return describe_loss(&change->record, delta == LEAK_DELTA_ANY ? NULL : change, index,
                         changes->count, style);
}

static const char *event_of(uint32_t signal, int code)
{
    static const struct {
        uint32_t signal;
        int code;
        const char *event;
    } events[] = {{SIGSEGV, SEGV_MAPERR, "Access not within mapped region"},
                  {SIGSEGV, SEGV_ACCERR, "Bad permissions for mapped region"},
                  {SIGSEGV, SI_KERNEL, "General Protection Fault"},
                  {SIGBUS, BUS_ADRALN, "Invalid address alignment"},
                  {SIGBUS, BUS_ADRERR, "Non-existent physical address"},
                  {SIGILL, ILL_ILLOPC, "Illegal opcode"},
                  {SIGILL, ILL_ILLOPN, "Illegal opcode"},
                  {SIGFPE, FPE_INTDIV, "Integer divide by zero"},
                  {SIGFPE, FPE_INTOVF, "Integer overflow"},
                  {SIGFPE, FPE_FLTDIV, "FP divide by zero"}};
    for (size_t i = 0; i < ARRAY_COUNT(events); i++)
        if (events[i].signal == signal && events[i].code == code)
            return events[i].event;
    return NULL;
}

struct valgrind_death valgrind_describe_death(const struct recording *recording)
{
    struct valgrind_death death = {recording->process.ending_code, 1,
                                   .stack.stack = STACK_COMPLETE};
    if (!recording->crashes.count)
        return death;
    const struct crash *crash = recording->crashes.items;
    death.thread = crash->thread_number ?: 1;
    death.code = (int32_t)crash->code;
    death.event = event_of(death.signal, death.code);
    death.stack.stack = crash->ending_stack;
    if (death.signal == SIGILL || death.signal == SIGFPE)
        death.address =
            valgrind_frame_address(recording, (struct stack_place){crash->ending_stack, 0});
    else if (death.code != SI_KERNEL)
        death.address = crash->address;
    return death;
}

struct strings valgrind_describe_doubts(struct valgrind_doubts doubts)
{
    struct strings sentences = gaps_in_brief(doubts.gaps);
    if (doubts.failed_elsewhere)
        strings_format(&sentences,
                       "This report is not of the whole run: %zu more of its "
                       "processes or programs had errors or were not fully checked.",
                       doubts.failed_elsewhere);
    return sentences;
}

void valgrind_finding_deinit(struct valgrind_finding *finding)
{
    for (unsigned i = 0; i < finding->part_count; i++)
        buffer_deinit(&finding->parts[i].text);
}

struct grouping valgrind_leak_grouping(const struct valgrind_style *style)
{
    /* Memcheck counts the allocator as a frame. */
    uint32_t depth = min_u64(style->most_calls, style->told_calls ?: WHOLE_STACK);
    if (depth != WHOLE_STACK)
        depth = is_kept(style->kept_stacks, false) ? depth - 1 : 0;
    return (struct grouping){GRAIN_STACK, depth, false};
}

struct group_vector valgrind_list_leaks(const struct recording *recording,
                                        const struct valgrind_style *style)
{
    SCOPED(roles_deinit) struct roles roles = roles_init(recording, true);
    SCOPED(grouper_deinit)
    struct grouper grouper = {
        .roles = &roles, .grouping = valgrind_leak_grouping(style), .counts_allocator = true};
    VECTOR_EACH (leak, &recording->leaks)
        grouper_add(&grouper, group_of_leak(recording, leak));
    struct group_vector records = grouper.groups;
    grouper.groups = (struct group_vector){0};
    VECTOR_SORT(&records, groups_compare_losses);
    return records;
}

struct amount valgrind_count_errors(const struct recording *recording,
                                    const struct valgrind_style *style)
{
    struct amount count = {totals_of(recording).errors, recording->errors.count};
    SCOPED(group_vector_deinit) struct group_vector records = valgrind_list_leaks(recording, style);
    VECTOR_EACH (record, &records)
        if (style->leak_check == LEAK_CHECK_FULL && style->failing_kinds >> record->kind & 1)
            amount_add(&count, (struct amount){1, 1});
    return count;
}

struct valgrind_time valgrind_time_of(uint64_t time_us)
{
    struct valgrind_time time;
    uint64_t seconds = time_us / 1000000;
    snprintf(time.text, sizeof time.text, "%02" PRIu64 ":%02u:%02u:%02u.%03u ", seconds / 86400,
             (unsigned)(seconds / 3600 % 24), (unsigned)(seconds / 60 % 60),
             (unsigned)(seconds % 60), (unsigned)(time_us / 1000 % 1000));
    return time;
}

struct valgrind_walk valgrind_walk_of(const struct valgrind_part *part,
                                      const struct valgrind_style *style)
{
    return (struct valgrind_walk){
        {part->stack, part->position}, style->most_calls - (part->callee != NULL), style};
}

bool valgrind_walk_next(struct valgrind_walk *walk, const struct recording *recording,
                        struct stack_place *out)
{
    if (!walk->calls_left || stack_is_end(walk->place.stack))
        return false;
    while (walk->style->hides_inlined && place_is_inlined(recording, walk->place))
        walk->place.position++;
    *out = walk->place;
    const char *name = place_name(recording, *out);
    walk->calls_left -= !place_is_inlined(recording, *out);
    if (name && strcmp(name, "main") == 0 && !walk->style->shows_below_main)
        walk->calls_left = 0;
    walk->place = place_caller(recording, *out);
    return true;
}

uint64_t valgrind_frame_address(const struct recording *recording, struct stack_place place)
{
    const struct location *location = place_location(recording, place);
    return location->offset +
           (location->module == NO_INDEX ? 0 : recording->modules.items[location->module].bias);
}

const char *valgrind_frame_name(const struct recording *recording, struct stack_place place,
                                const struct valgrind_style *style)
{
    const struct function *function = place_function(recording, place);
    if (style->shows_symbols && function->symbol)
        return recording_text(recording, function->symbol);
    /* Valgrind takes the names of inlined functions from DWARF, and the others from symbols. */
    return (place_is_inlined(recording, place) ? place_name : place_generic_name)(recording, place);
}

const char *valgrind_callee_name(const char *callee, const struct valgrind_style *style)
{
    static const char *const symbols[][2] = {{"operator new(", "_Znwm"},
                                             {"operator new[", "_Znam"},
                                             {"operator delete(", "_ZdlPv"},
                                             {"operator delete[", "_ZdaPv"}};
    for (size_t i = 0; style->shows_symbols && i < ARRAY_COUNT(symbols); i++)
        if (starts_with(callee, symbols[i][0]))
            return symbols[i][1];
    return callee;
}

static const char *shorten_path(const char *path, const struct text_vector *starts)
{
    VECTOR_EACH (start, starts)
        if (**start && strstr(path, *start))
            return strstr(path, *start) + strlen(*start);
    return starts->count ? path : path_base(path);
}

void valgrind_append_styled_frame(struct buffer *out, const struct recording *recording,
                                  struct stack_place place, const struct valgrind_style *style)
{
    const struct frame *frame = place_frame(recording, place);
    const char *module = place_module(recording, place);
    text_format_safe(out, "0x%" PRIX64 ": %s", valgrind_frame_address(recording, place),
                     valgrind_frame_name(recording, place, style) ?: "???");
    /* The line of an inlined instruction is that of the innermost function. */
    if (style->hides_inlined)
        frame = place_frame(recording, (struct stack_place){place.stack, 0});
    if (frame->file && frame->line)
        text_format_safe(out, " (%s:%u)",
                         shorten_path(recording_text(recording, frame->file), &style->path_starts),
                         frame->line);
    else if (module)
        text_format_safe(out, " (in %s)", module);
}

void valgrind_append_frame(struct buffer *out, const struct recording *recording,
                           struct stack_place place)
{
    valgrind_append_styled_frame(out, recording, place, &(struct valgrind_style){0});
}
