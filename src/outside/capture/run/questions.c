#include "capture/run/questions.h"

#include <string.h>

#include "analysis/sites/leak_changes.h"
#include "base/text.h"
#include "capture/import/profile.h"
#include "capture/snapshot/leak_check.h"
#include "formats/suppress/suppressor.h"
#include "report/findings/requests_text.h"

struct questioning {
    const struct run_options *options;
    struct watched *watched;
    struct request_section *answer; /* in the ledger, where any of it may change */
    struct ledger_copy *copy;
    struct recording *recording;
    bool is_silent;
};

static const struct request_section *asked(const struct questioning *questioning)
{
    return &questioning->copy->header.request;
}

static void take_copy(struct questioning *questioning, struct ledger_copy *copy)
{
    struct request_section *request = &copy->header.request;
    request->text[sizeof request->text - 1] = '\0';
    request->frame_count = min_u64(request->frame_count, ARRAY_COUNT(request->frames));
    questioning->copy = copy;
    watched_open_last_modules(questioning->watched, copy);
    profile_describe_process(questioning->recording, &copy->header);
}

/* The frames take the place of the copy's own nodes. Returns their stack, or an end. */
static uint32_t name_frames(const struct questioning *questioning)
{
    struct ledger_copy *copy = questioning->copy;
    uint32_t count = asked(questioning)->frame_count;
    if (!count)
        return STACK_COMPLETE;
    free(copy->nodes);
    copy->nodes = NEW_ARRAY(struct ledger_node, count + 1);
    copy->counts[LEDGER_NODES] = count + 1;
    for (uint32_t node = 1; node <= count; node++) {
        uint64_t frame = asked(questioning)->frames[count - node];
        uint32_t module = ledger_frame_module(frame);
        bool is_known = module < copy->counts[LEDGER_MODULES] && copy->modules[module].ready;
        copy->nodes[node] = (struct ledger_node){is_known ? frame : ledger_frame_address(frame),
                                                 .caller = node - 1 ?: LEDGER_COMPLETE};
    }
    SCOPED(import_deinit)
    struct import import =
        import_init(questioning->recording, copy, &questioning->watched->modules);
    return namer_stack(import.namer, count);
}

static void print(const struct questioning *questioning)
{
    const struct request_section *request = asked(questioning);
    bool *is_within_line = &questioning->watched->requests.is_within_line;
    struct client_message message = {questioning->recording, request->text,
                                     name_frames(questioning), request->thread_number,
                                     *is_within_line};
    if (*request->text || request->frame_count)
        *is_within_line = !ends_with(request->text, "\n") && !request->frame_count;
    if (!questioning->is_silent)
        questioning->options->on_message(questioning->options->context, &message);
}

static void find_source(const struct questioning *questioning)
{
    const struct recording *recording = questioning->recording;
    uint32_t stack = name_frames(questioning);
    const struct frame *frame =
        stack_is_end(stack) ? NULL : place_frame(recording, (struct stack_place){stack, 0});
    if (frame && frame->file && frame->line)
        snprintf(questioning->answer->text, sizeof questioning->answer->text, "%s:%u",
                 path_base(recording_text(recording, frame->file)), frame->line);
}

static bool change_option(const struct questioning *questioning)
{
    struct ledger_header *header = questioning->watched->ledger->header;
    struct option_change change = {questioning->recording, asked(questioning)->text,
                                   questioning->copy->header.check.options};
    if (!questioning->options->on_option(questioning->options->context, &change))
        return false;
    header->check.options = change.check;
    header->request.has_new_options = true;
    return true;
}

/* Gives a recording the sites of some leaks. */
struct site_importer {
    struct import import;
    bool names_stacks;
    struct map by_ledger_site;
    struct u32_vector ledger_sites;
};

static void site_importer_deinit(struct site_importer *importer)
{
    import_deinit(&importer->import);
    map_deinit(&importer->by_ledger_site);
    u32_vector_deinit(&importer->ledger_sites);
}

static void import_leaks(struct site_importer *importer, const struct leak_vector *leaks,
                         struct leak_vector *out)
{
    struct site_vector *sites = &importer->import.recording->sites;
    const struct ledger_copy *ledger = importer->import.ledger;
    VECTOR_EACH (leak, leaks) {
        if (!ledger_site_is_sound(ledger, leak->site) ||
            ledger->sites[leak->site].allocator >= ALLOCATOR_COUNT)
            continue;
        struct leak renumbered = *leak;
        renumbered.site = map_intern(&importer->by_ledger_site, leak->site, 0, sites->count);
        leak_vector_push(out, renumbered);
        if (renumbered.site < sites->count)
            continue;
        u32_vector_push(&importer->ledger_sites, leak->site);
        site_vector_push(sites, importer->names_stacks ? import_site(&importer->import, leak->site)
                                                       : (struct site){.stack = STACK_BROKEN});
    }
}

static struct leak_counts count_leaks(const struct totals *totals)
{
    struct amount lost = totals->leaks[LEAK_DEFINITE];
    amount_add(&lost, totals->leaks[LEAK_INDIRECT]);
    const struct amount amounts[] = {lost, totals->leaks[LEAK_POSSIBLE],
                                     totals->leaks[LEAK_REACHABLE], totals->suppressed_leaks};
    struct leak_counts counts;
    for (size_t i = 0; i < ARRAY_COUNT(amounts); i++) {
        counts.bytes[i] = amounts[i].bytes;
        counts.blocks[i] = amounts[i].blocks;
    }
    return counts;
}

static void report_leaks(const struct questioning *questioning, const struct leak_vector *found)
{
    const struct run_options *options = questioning->options;
    const struct request_section *request = asked(questioning);
    struct recording *recording = questioning->recording;
    struct request_history *history = &questioning->watched->requests;
    struct leak_inquiry inquiry = {recording, .earlier_suppressed = history->suppressed,
                                   .delta = request->delta % LEAK_DELTA_COUNT,
                                   .is_quick = request->is_quick};
    SCOPED(site_importer_deinit)
    struct site_importer importer = {
        import_init(recording, questioning->copy, &questioning->watched->modules),
        .names_stacks = !inquiry.is_quick || options->suppressions.entries.count};
    import_leaks(&importer, found, &recording->leaks);
    import_leaks(&importer, &history->leaks, &inquiry.earlier);
    recording->leaks_checked = true;
    suppressor_hide_leaks(&options->suppressions, recording);

    struct totals totals = totals_of(recording);
    questioning->answer->leaks = count_leaks(&totals);
    if (!questioning->is_silent)
        questioning->answer->leak_errors += options->on_leaks(options->context, &inquiry);
    leak_vector_deinit(&inquiry.earlier);

    history->suppressed = totals.suppressed_leaks;
    history->leaks.count = 0;
    leak_vector_push_all(&history->leaks, &recording->leaks);
    VECTOR_EACH (leak, &history->leaks)
        leak->site = importer.ledger_sites.items[leak->site];
}

/* The check takes the thread as it takes one that a signal has ended: all its registers count. */
static void describe_asking_thread(struct ledger_header *header)
{
    const struct request_section *request = &header->request;
    header->has_ended = true;
    header->ending = (struct ledger_ending){
        .tid = request->tid, .interrupted = true, .thread_pointer = request->thread_pointer};
    memcpy(header->ending.registers, request->registers, sizeof request->registers);
}

static struct error *check_leaks(struct questioning *questioning)
{
    struct watched *watched = questioning->watched;
    if (watched->ledger->header->has_other_pids)
        return error_new("the process is in another PID namespace");
    SCOPED(standstill_end) struct standstill standstill;
    struct error *error = standstill_begin(&standstill, watched->ledger, watched->pid,
                                           (pid_t)questioning->answer->tid);
    if (error)
        return error;
    take_copy(questioning, standstill.copy);
    target_follow_plan(standstill.target, &watched->requests.plan);
    describe_asking_thread(&standstill.copy->header);
    SCOPED(leak_vector_deinit) struct leak_vector leaks = {0};
    SCOPED(unread_deinit) struct unread_memory_vector unread = {0};
    bool is_approximate;
    error = leak_check_run(&standstill, &watched->modules, &leaks, &is_approximate, &unread, NULL);
    standstill.copy = NULL;
    standstill_end(&standstill);
    unread_add_to(questioning->recording, &unread);
    if (!error)
        report_leaks(questioning, &leaks);
    return error;
}

static bool serve(struct questioning *questioning, enum client_question question)
{
    if (question == QUESTION_LEAKS) {
        AUTO(error_destroy) struct error *error = check_leaks(questioning);
        if (error)
            text_copy(questioning->answer->text, sizeof questioning->answer->text, error->message);
        return !error;
    }
    struct ledger_copy *copy = NULL;
    error_destroy(ledger_copy_error(questioning->watched->ledger, 0, &copy));
    if (!copy)
        return false;
    take_copy(questioning, copy);
    switch (question) {
    case QUESTION_PRINT:
        print(questioning);
        return true;
    case QUESTION_SOURCE:
        find_source(questioning);
        return true;
    case QUESTION_OPTION:
        return change_option(questioning);
    default:
        return false;
    }
}

void questions_serve(const struct run_options *options, struct watched *watched,
                     enum client_question question, bool is_silent)
{
    AUTO(recording_destroy) struct recording *recording = recording_create();
    struct questioning questioning = {options, watched, &watched->ledger->header->request,
                                      .recording = recording,
                                      .is_silent = is_silent || watched->is_ignored};
    if (options->on_message)
        questioning.answer->is_served = serve(&questioning, question);
    if (questioning.copy)
        ledger_copy_destroy(questioning.copy);
}
