#include "probes/requests/core.h"

#include <string.h>

#include "base/text.h"
#include "engine/cache/cache.h"
#include "engine/engine.h"
#include "engine/message.h"
#include "probes/common.h"
#include "probes/requests/printing.h"
#include "probes/requests/questions.h"

enum {
    STACKS_MAX = 1 << 24,
    SOURCE_PLACE_BYTES = 64,
};

/* By their numbers, of which 0 stands for the first thread's. A free one is empty, and starts at
 * the number of the next free one. */
static struct range *stacks;
static uint32_t last_stack, first_free_stack;

const char *core_requests_tool(void)
{
    return probe_valgrind_tool[0] ? probe_valgrind_tool : NULL;
}

void core_requests_note_unserved(const struct client_request *request, const char *name)
{
    process_note_unchecked(MESSAGE("what the client request %s asks for",
                                   name ?: MESSAGE("0x%lx", request->number)->text)
                               ->text,
                           "dowse does not serve that request");
}

struct range core_requests_find_stack(uint64_t address)
{
    for (uint32_t i = last_stack; i; i--)
        if (stacks[i].end && range_contains(stacks[i], address))
            return stacks[i];
    return (struct range){0};
}

/* A request names the first and the last byte, in either order. */
static struct range stack_between(const uint64_t ends[2])
{
    return (struct range){min_u64(ends[0], ends[1]), max_u64(ends[0], ends[1]) + 1 ?: UINT64_MAX};
}

static void serve_stack(struct client_request *request)
{
    uint64_t number = request->arguments[0];
    engine_lock();
    if (request->number == REQUEST_STACK_REGISTER) {
        stacks = stacks ?: engine_allocate(STACKS_MAX * sizeof *stacks);
        request->answer = first_free_stack ?: ++last_stack;
        if (request->answer == STACKS_MAX)
            message_fatal("the program has registered too many stacks");
        first_free_stack = stacks[request->answer].start;
        stacks[request->answer] = stack_between(request->arguments);
    } else if (number && number <= last_stack && stacks[number].end) {
        bool ends = request->number == REQUEST_STACK_DEREGISTER;
        stacks[number] =
            ends ? (struct range){first_free_stack, 0} : stack_between(request->arguments + 1);
        first_free_stack = ends ? number : first_free_stack;
    }
    engine_unlock();
}

static uint64_t tell_tool_name(uint64_t address, uint64_t capacity)
{
    char name[sizeof probe_valgrind_tool];
    if (address && capacity)
        program_write(address, name,
                      text_copy(name, min_u64(capacity, sizeof name), probe_valgrind_tool) + 1);
    return strlen(probe_valgrind_tool) + 1;
}

static void pass_text(struct engine_thread *thread, struct client_request *request,
                      enum client_question question, const char *name)
{
    struct request_section *section = questions_begin(thread);
    if (section && program_read_text(section->text, request->arguments[0], sizeof section->text) &&
        questions_ask(question))
        request->answer = section->answer;
    else
        core_requests_note_unserved(request, name);
    questions_end();
}

static void find_source(struct engine_thread *thread, const struct client_request *request)
{
    char place[SOURCE_PLACE_BYTES] = "";
    uint64_t address = request->arguments[0];
    struct request_section *section = questions_begin(thread);
    if (section)
        section->frames[section->frame_count++] = probe_frame(modules_find(address), address);
    if (section && questions_ask(QUESTION_SOURCE))
        memcpy(place, section->text, sizeof place - 1);
    else
        core_requests_note_unserved(request, "VALGRIND_MAP_IP_TO_SRCLOC");
    questions_end();
    program_write(request->arguments[1], place, sizeof place);
}

void core_requests_serve(struct engine_thread *thread, struct client_request *request)
{
    uint64_t *words = request->arguments;
    if (!core_requests_tool())
        return;
    switch (request->number) {
    case REQUEST_RUNNING_ON_VALGRIND:
        request->answer = 1;
        break;
    case REQUEST_DISCARD_TRANSLATIONS:
        engine_lock();
        cache_invalidate(range_at(words[0], min_u64(words[1], UINT64_MAX - words[0])));
        engine_unlock();
        break;
    case REQUEST_VALGRIND_REPLACES_MALLOC:
        request->answer = strcmp(probe_valgrind_tool, "callgrind") != 0 &&
                          strcmp(probe_valgrind_tool, "cachegrind") != 0 &&
                          strcmp(probe_valgrind_tool, "none") != 0;
        break;
    case REQUEST_VALGRIND_GET_TOOLNAME:
        request->answer = tell_tool_name(words[0], words[1]);
        break;
    case REQUEST_CLIENT_CALL0 ... REQUEST_CLIENT_CALL3:
        request->callee = words[0];
        words[0] = questions_thread_number(thread);
        break;
    case REQUEST_GDB_MONITOR_COMMAND:
        pass_text(thread, request, QUESTION_MONITOR, "VALGRIND_MONITOR_COMMAND");
        break;
    case REQUEST_CLO_CHANGE:
        pass_text(thread, request, QUESTION_OPTION, "VALGRIND_CLO_CHANGE");
        break;
    case REQUEST_PRINTF ... REQUEST_PRINTF_BACKTRACE_VALIST_BY_REF:
        printing_serve(thread, request);
        break;
    case REQUEST_STACK_REGISTER ... REQUEST_STACK_CHANGE:
        serve_stack(request);
        break;
    case REQUEST_MAP_IP_TO_SRCLOC:
        find_source(thread, request);
        break;
    case REQUEST_LOAD_PDB_DEBUGINFO:
        core_requests_note_unserved(request, "VALGRIND_LOAD_PDB_DEBUGINFO");
        break;
    case REQUEST_VEX_INIT_FOR_IRI:
        core_requests_note_unserved(request, "VEX_INIT_FOR_IRI");
        break;
    /* A tool that finds no errors has no use for these. */
    case REQUEST_COUNT_ERRORS:
    case REQUEST_CHANGE_ERR_DISABLEMENT:
    case REQUEST_MALLOCLIKE_BLOCK ... REQUEST_RESIZEINPLACE_BLOCK:
        break;
    case REQUEST_INNER_THREADS:
        core_requests_note_unserved(request, "VALGRIND_INNER_THREADS");
        break;
    default:
        if (request->number < TOOL_REQUESTS(0, 1))
            core_requests_note_unserved(request, NULL);
    }
}
