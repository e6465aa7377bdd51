#include "capture/run/questions.h"

#include <string.h>

#include "analysis/sites/leak_changes.h"
#include "base/files.h"
#include "base/text.h"
#include "capture/gdb/asker.h"
#include "capture/gdb/monitor.h"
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
    struct leak_inquiry wish; /* what a leak check is to show */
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
                                     .continues_line = *is_within_line};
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

static bool change_option(const struct questioning *questioning, const char *option)
{
    struct ledger_header *header = questioning->watched->ledger->header;
    struct option_change change = {questioning->recording, option, header->check.options};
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
    struct recording *recording = questioning->recording;
    struct request_history *history = &questioning->watched->requests;
    struct leak_inquiry inquiry = questioning->wish;
    inquiry.recording = recording;
    inquiry.earlier_suppressed = history->suppressed;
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

/* This check, unlike gdb's, sets the counts and is compared with the program's other checks. */
static struct error *check_leaks_for_monitor(void *context, char *const *words)
{
    static const enum leak_delta deltas[] = {[WORD_ANY] = LEAK_DELTA_ANY,
                                             [WORD_INCREASED] = LEAK_DELTA_ADDED,
                                             [WORD_CHANGED] = LEAK_DELTA_CHANGED,
                                             [WORD_NEW] = LEAK_DELTA_NEW};
    struct leak_question question = {1U << LEAK_DEFINITE | 1U << LEAK_POSSIBLE,
                                     .change = WORD_INCREASED, .limit = UINT64_MAX};
    struct error *error = monitor_read_leak_question(words, &question);
    if (error)
        return error;
    struct questioning *questioning = context;
    questioning->wish = (struct leak_inquiry){.delta = deltas[question.change],
                                              .is_quick = question.is_summary,
                                              .is_of_monitor = true,
                                              .shown_kinds = question.kinds,
                                              .most_records = question.limit};
    return check_leaks(questioning);
}

/* Returns whether `monitor` has the command. */
static bool ask_monitor(struct questioning *questioning, char *line)
{
    struct watched *watched = questioning->watched;
    struct live live = {.cache.search = watched->cache->search, .watched = watched};
    struct debuggee debuggee;
    asker_init(&debuggee, &live);
    AUTO(recording_destroy) struct recording *recording = recording_create();
    struct questioning leaks = *questioning;
    leaks.recording = recording;
    leaks.copy = NULL;
    uint32_t error_rows = questioning->copy->header.arrays[LEDGER_ERRORS].count;
    struct monitor monitor = {&debuggee, &questioning->options->suppressions,
                              .last_error = error_rows ? error_rows - 1 : 0,
                              .check_leaks = check_leaks_for_monitor, .context = &leaks};
    SCOPED(buffer_deinit) struct buffer text = {0};
    bool is_known = monitor_answer(&monitor, line, &text);
    struct client_message message = {questioning->recording, buffer_text(&text), STACK_COMPLETE,
                                     .is_bare = true};
    if (is_known && text.count && !questioning->is_silent)
        questioning->options->on_message(questioning->options->context, &message);
    if (leaks.copy)
        ledger_copy_destroy(leaks.copy);
    close_cleanup(&debuggee.pidfd);
    module_cache_deinit(&live.cache);
    return is_known;
}

/* A command that Valgrind has and dowse has not is unserved. One that neither has is answered. */
static bool run_monitor_command(struct questioning *questioning)
{
    static const char *const others[] = {
        "help",         "v.info",          "v.set",       "v.do",
        "v.wait",       "v.kill",          "v.translate", "v.clo",
        "xtmemory",     "block_list",      "dump",        "zero",
        "status",       "instrumentation", "snapshot",    "detailed_snapshot",
        "all_snapshots"};
    const struct ledger_header *header = &questioning->copy->header;
    AUTO(free) char *line = memory_string(header->request.text);
    char *rest;
    if (header->probe == PROBE_CHECK && !header->has_other_pids && ask_monitor(questioning, line))
        return true;
    strcpy(line, header->request.text);
    const char *word = strtok_r(line, " \t", &rest) ?: "";
    if (strcmp(word, "v.clo") == 0 && *rest) {
        bool is_served = true;
        while ((word = strtok_r(NULL, " \t", &rest)))
            is_served &= change_option(questioning, word);
        return is_served;
    }
    for (size_t i = 0; i < ARRAY_COUNT(others); i++)
        if (starts_with(others[i], word))
            return false;
    questioning->answer->answer = 1;
    return !header->has_other_pids;
}

static bool serve(struct questioning *questioning, enum client_question question)
{
    if (question == QUESTION_LEAKS) {
        questioning->wish.delta = questioning->answer->delta % LEAK_DELTA_COUNT;
        questioning->wish.is_quick = questioning->answer->is_quick;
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
        return change_option(questioning, asked(questioning)->text);
    case QUESTION_MONITOR:
        return run_monitor_command(questioning);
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
