#include "report/findings/crash_report.h"

#include <signal.h>

#include "analysis/sites/function_name.h"
#include "report/stack_json.h"
#include "report/stack_text.h"

enum {
    MOST_CRASHES = 3,
    CRASH_FRAMES = 12,
    SIGNAL_FRAMES = 4,
    NAME_BYTES = 60,
};

const char *crash_title(enum crash_cause cause)
{
    static const char *const titles[CRASH_CAUSE_COUNT] = {
        [CRASH_SIGNAL] = "Fatal signal",
        [CRASH_NULL_POINTER] = "Null pointer",
        [CRASH_WILD_ADDRESS] = "Wild pointer",
        [CRASH_READ_ONLY] = "Write to read-only memory",
        [CRASH_PROTECTED] = "Protected memory",
        [CRASH_EXECUTED_DATA] = "Jump to data",
        [CRASH_STACK_EXHAUSTED] = "Stack exhausted",
        [CRASH_BEYOND_FILE] = "Past the end of a file",
        [CRASH_MISALIGNED] = "Misaligned access",
        [CRASH_DIVISION] = "Division by zero",
        [CRASH_ARITHMETIC] = "Arithmetic fault",
        [CRASH_ILLEGAL_INSTRUCTION] = "Illegal instruction",
        [CRASH_BREAKPOINT] = "Breakpoint",
        [CRASH_FAULT] = "Fault",
        [CRASH_ABORT] = "Abort",
        [CRASH_ASSERTION] = "Failed assertion",
        [CRASH_CANARY] = "Smashed stack canary",
        [CRASH_FORTIFY] = "Fortify failure",
        [CRASH_HEAP_CORRUPTED] = "Corrupted heap",
        [CRASH_UNCAUGHT_EXCEPTION] = "Uncaught exception",
        [CRASH_TERMINATE] = "Call of std::terminate",
        [CRASH_PANIC] = "Rust panic",
    };
    return titles[cause];
}

bool crashes_exist(const struct recording *recording)
{
    uint32_t code = recording->process.ending_code;
    if (recording->crashes.count)
        return VECTOR_ANY(crash, &recording->crashes, crash->cause != CRASH_SIGNAL);
    return recording->process.ending == ENDING_SIGNAL &&
           (code == SIGSEGV || code == SIGBUS || code == SIGABRT || code == SIGILL ||
            code == SIGFPE);
}

void crash_append_thread(struct buffer *out, const struct recording *recording,
                         const struct crash *crash)
{
    if (crash->tid == crash->pid)
        return;
    if (crash->thread_number)
        buffer_format(out, "thread %u", crash->thread_number);
    else
        buffer_format(out, "the thread with the ID %u", crash->tid);
    if (crash->thread_name)
        text_format_safe(out, " \"%s\"", recording_text(recording, crash->thread_name));
}

/* The frame that is not inlined, @nodes further out. The stack may end before that. */
static struct stack_place frame_at(const struct recording *recording, uint32_t stack,
                                   uint32_t nodes)
{
    for (; nodes && !stack_is_end(recording->stacks.items[stack].caller); nodes--)
        stack = recording->stacks.items[stack].caller;
    struct stack_place place = {stack, 0};
    place.position = place_location(recording, place)->frame_count - 1;
    return place;
}

static void append_recursion(struct buffer *out, const struct recording *recording,
                             const struct crash *crash)
{
    struct stack_place place = frame_at(recording, crash->stack, crash->recursion_depth);
    SCOPED(buffer_deinit) struct buffer name = {0};
    name_shorten(&name, place_name(recording, place) ?: "one function", NAME_BYTES);
    text_format_safe(out, "%s is on the stack %s", buffer_text(&name),
                     text_counted(crash->recursion_calls, "time").text);
}

void crash_append_details(struct buffer *out, const struct recording *recording,
                          const struct crash *crash)
{
    text_append_safe(out, recording_text(recording, crash->explanation));
    if (crash->message)
        text_format_safe(out, " Its message is: %s", recording_text(recording, crash->message));
    if (crash->recursion_calls) {
        buffer_format(out, " By recursion, ");
        append_recursion(out, recording, crash);
        buffer_push(out, '.');
    }
}

/* One round, the count, and the calls that led into it. */
static void print_recursion(struct page *page, const struct crash *crash)
{
    const struct recording *recording = page->recording;
    struct grouping round = WHOLE_STACKS;
    round.depth = 0;
    uint32_t stack = crash->stack;
    for (uint32_t i = 0; i < crash->round_depth && !stack_is_end(stack); i++) {
        round.depth += place_location(recording, (struct stack_place){stack, 0})->frame_count;
        stack = recording->stacks.items[stack].caller;
    }
    stack_text_print(page, (struct stack_place){crash->stack, 0}, round, CRASH_FRAMES);
    SCOPED(buffer_deinit) struct buffer note = {0};
    append_recursion(&note, recording, crash);
    page_line(page, INK_FAINT, "    ... recursion: %s", buffer_text(&note));
    if (crash->entry_plus_one)
        stack_text_print_whole(page, crash->entry_plus_one - 1, CRASH_FRAMES);
}

static void print_crash(struct page *page, const struct crash *crash)
{
    SCOPED(buffer_deinit) struct buffer thread = {0};
    crash_append_thread(&thread, page->recording, crash);
    page_format(page, INK_BAD, "%s", crash_title(crash->cause));
    if (page->recording->shares.count)
        page_plain(page, ", in process %u", crash->pid);
    page_plain(page, "%s%s\n", thread.count ? ", in " : "", buffer_text(&thread));
    page_plain(page, "  %s\n", page_string(page, crash->explanation));
    if (crash->message)
        page_plain(page, "  Message: %s\n", page_string(page, crash->message));
    if (crash->recursion_calls)
        print_recursion(page, crash);
    else
        stack_text_print_whole(page, crash->stack,
                               crash->cause == CRASH_SIGNAL ? SIGNAL_FRAMES : CRASH_FRAMES);
    page_plain(page, "\n");
}

/* When one process of a job crashes, its launcher kills the others, so those come last. */
void crashes_print(struct page *page)
{
    const struct crash_vector *crashes = &page->recording->crashes;
    const struct recording *recording = page->recording;
    if (!crashes->count && crashes_exist(recording) && !recording->leaks_checked &&
        !recording->errors_checked)
        page_plain(page, "dowse did not see the signal arrive, so there is no stack. 'dowse check' "
                         "also sees a fault that is blocked, or has no room for its handler.\n\n");
    size_t shown = 0;
    for (unsigned round = 0; round < 2; round++)
        VECTOR_EACH (crash, crashes)
            if ((crash->cause == CRASH_SIGNAL) == (round == 1) && shown++ < MOST_CRASHES)
                print_crash(page, crash);
    if (shown > MOST_CRASHES)
        page_plain(page, "Signals killed %s more of the processes.\n\n",
                   text_count(shown - MOST_CRASHES).text);
}

static void write_crash(struct json *json, struct stack_json *stacks, const struct crash *crash)
{
    const struct recording *recording = stacks->recording;
    json_string(json, "cause", crash_cause_name(crash->cause));
    json_string(json, "explanation", recording_text(recording, crash->explanation));
    json_string(json, "message", recording_text(recording, crash->message));
    json_number(json, "pid", crash->pid);
    json_number(json, "tid", crash->tid);
    json_number_if(json, "thread", crash->thread_number, crash->thread_number);
    json_string(json, "thread_name", recording_text(recording, crash->thread_name));
    json_number(json, "signal", crash->signal);
    json_signed(json, "signal_code", (int32_t)crash->code);
    json_number_if(json, "sender_pid", crash->sender_pid, crash->sender_pid);
    json_string(json, "access", memory_access_name(crash->access));
    if (crash->has_address)
        json_address(json, "address", crash->address);
    else
        json_null(json, "address");
    json_string(json, "routine", recording_text(recording, crash->routine));
    stack_json_members(stacks, json, (struct stack_place){crash->stack, 0});
    if (!crash->recursion_calls) {
        json_null(json, "recursion");
        return;
    }
    json_begin_object(json, "recursion");
    json_string(json, "function",
                place_name(recording, frame_at(recording, crash->stack, crash->recursion_depth)));
    json_number(json, "calls", crash->recursion_calls);
    stack_json_whole(stacks, json, "callers", crash->entry_plus_one - 1);
    json_end_object(json);
}

void crashes_write_json(struct json *json, const struct recording *recording)
{
    SCOPED(stack_json_deinit)
    struct stack_json stacks = {recording, .grouping = WHOLE_STACKS};
    bool has_one = recording->crashes.count && !recording->shares.count;
    stack_json_whole(&stacks, json, "ending_stack",
                     has_one ? recording->crashes.items->ending_stack : NO_INDEX);
    JSON_EACH (json, "crashes", crash, &recording->crashes)
        write_crash(json, &stacks, crash);
}
