#include "capture/gdb/monitor.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "report/findings/errors_report.h"

enum {
    WORDS_MAX = 16,
    SHOWN_BYTES_MAX = 1 << 16,
    CHECKED_BYTES_MAX = 16 << 20,
    BITS_PER_GROUP = 4,
    BITS_PER_LINE = 32,
    BYTES_PER_ROW = 8,
};

DEFINE_VECTOR(debug_byte_vector, struct debug_byte)

static const char help[] =
    "where ADDRESS                   What the address is. Also: v.info location\n"
    "bits ADDRESS [LENGTH]           Its undefined bits, as 1s, and __ where it is forbidden.\n"
    "                                Also: get_vbits\n"
    "xb ADDRESS [LENGTH]             The same, above the bytes themselves\n"
    "check_memory addressable|defined ADDRESS [LENGTH]\n"
    "                                The first byte that is not so\n"
    "make_memory noaccess|undefined|defined|Definedifaddressable ADDRESS [LENGTH]\n"
    "                                Changes what dowse takes those bytes to be\n"
    "why ADDRESS [LENGTH]            What points there, and the path from a root.\n"
    "                                Also: who_points_at\n"
    "leaks [full|summary] [kinds KINDS|reachable|possibleleak|definiteleak]\n"
    "      [any|increased|changed|new] [unlimited|limited N]\n"
    "                                What is lost so far. Also: leak_check\n"
    "error                           The last error again. Also: v.info last_error\n"
    "\n"
    "An address is a number. To use an expression: eval \"monitor where %p\", &variable\n";

void monitor_deinit(struct monitor *monitor)
{
    map_deinit(&monitor->leaks_by_stack);
    amount_vector_deinit(&monitor->leaks);
}

/* Reports are written to streams. */
static ssize_t append_written(void *out, const char *bytes, size_t count)
{
    buffer_append(out, bytes, count);
    return (ssize_t)count;
}

static FILE *open_stream(struct buffer *out)
{
    return fopencookie(out, "w", (cookie_io_functions_t){.write = append_written});
}

void monitor_append_page(const struct page *page, struct buffer *out)
{
    FILE *stream = open_stream(out);
    if (!stream)
        return;
    page_write(page, stream);
    fclose(stream);
}

void monitor_date_recording(const struct monitor *monitor, struct recording *recording)
{
    const struct ledger_header *header = monitor->debuggee->live->watched->ledger->header;
    recording->process.start_unix_us =
        clock_us(CLOCK_REALTIME) - (header->clock_us - header->start_us);
}

void monitor_show_error(struct monitor *monitor, struct buffer *out)
{
    struct live *live = monitor->debuggee->live;
    AUTO(recording_destroy)
    struct recording *recording = live && monitor->last_error
                                      ? watched_record_error(live->watched, monitor->last_error)
                                      : NULL;
    FILE *stream = recording && recording->errors.count ? open_stream(out) : NULL;
    if (!stream) {
        buffer_format(out, "The program has not stopped at an error yet.\n");
        return;
    }
    monitor_date_recording(monitor, recording);
    errors_print_as_found(stream, recording, &(struct report_style){0});
    fclose(stream);
}

uint32_t monitor_choose(const char *word, const char *const *choices)
{
    uint32_t found = NO_INDEX, count = 0;
    for (uint32_t i = 0; word && choices[i]; i++) {
        if (strcmp(choices[i], word) == 0)
            return i;
        if (starts_with(choices[i], word)) {
            found = i;
            count++;
        }
    }
    return count == 1 ? found : NO_INDEX;
}

struct error *monitor_read_range(char *const *words, struct range *out)
{
    if (!words[0])
        return error_new("an address is missing");
    char *length = words[1], *bracket = strchr(words[0], '[');
    if (bracket && !length && ends_with(bracket, "]")) {
        *bracket = *strrchr(bracket, ']') = '\0';
        length = bracket + 1;
    }
    uint64_t start, bytes = 1;
    if (!units_read_count(words[0], &start))
        return error_new(
            "'%s' is no address. For an expression, use: eval \"monitor COMMAND %%p\", "
            "EXPRESSION",
            words[0]);
    if (length && (!units_read_count(length, &bytes) || !bytes))
        return error_new("'%s' is no length", length);
    if (bytes > UINT64_MAX - start)
        return error_new("that goes past the last address");
    if (words[1] && words[2])
        return error_new("'%s' is a word too many", words[2]);
    *out = range_at(start, bytes);
    return NULL;
}

/* Sets *@follows_bits to whether undefined bits are known at all. */
static struct error *read_states(struct debuggee *debuggee, struct range bytes, uint64_t most,
                                 struct debug_byte_vector *out, bool *follows_bits)
{
    if (range_size(bytes) > most)
        return error_new("this takes at most %" PRIu64 " bytes at a time", most);
    for (uint64_t count; (count = min_u64(range_size(bytes), ARRAY_COUNT(debuggee->data.states)));
         bytes.start += count) {
        int64_t answer =
            debuggee_order(debuggee, (struct debug_order){ORDER_GET_BITS, 0, bytes.start, count});
        if (answer < 0)
            return error_new("the process does not answer");
        *follows_bits = answer;
        for (uint64_t i = 0; i < count; i++)
            debug_byte_vector_push(out, debuggee->data.states[i]);
    }
    return NULL;
}

static struct error *bits_are_unknown(void)
{
    return error_new("this process is not checked for uninitialised values");
}

static void append_bits(struct buffer *out, struct debug_byte state)
{
    if (state.is_forbidden)
        buffer_format(out, "__");
    else
        buffer_format(out, "%02x", state.undefined_bits);
}

static void append_row(struct debuggee *debuggee, struct range bytes,
                       const struct debug_byte *states, struct buffer *out)
{
    buffer_format(out, "%*s", snprintf(NULL, 0, "0x%" PRIx64 ":", bytes.start), "");
    for (uint64_t i = 0; i < range_size(bytes); i++) {
        buffer_format(out, "      ");
        append_bits(out, states[i]);
    }
    buffer_format(out, "\n0x%" PRIx64 ":", bytes.start);
    for (uint64_t address = bytes.start; address < bytes.end; address++) {
        uint8_t byte;
        if (debuggee_read(debuggee, address, &byte, 1))
            buffer_format(out, "    0x%02x", byte);
        else
            buffer_format(out, "    0x??");
    }
    buffer_format(out, "\n");
}

static struct error *show_bits(struct monitor *monitor, char *const *words, bool shows_bytes,
                               struct buffer *out)
{
    struct range bytes;
    bool follows_bits = false;
    SCOPED(debug_byte_vector_deinit) struct debug_byte_vector states = {0};
    struct error *error = monitor_read_range(words, &bytes);
    if (error ||
        (error = read_states(monitor->debuggee, bytes, SHOWN_BYTES_MAX, &states, &follows_bits)))
        return error;
    if (!follows_bits)
        return bits_are_unknown();
    for (size_t i = 0; i < states.count && shows_bytes; i += BYTES_PER_ROW)
        append_row(monitor->debuggee,
                   range_at(bytes.start + i, min_u64(states.count - i, BYTES_PER_ROW)),
                   states.items + i, out);
    for (size_t done = 1; done <= states.count && !shows_bytes; done++) {
        append_bits(out, states.items[done - 1]);
        if (done % BITS_PER_LINE == 0 || done == states.count)
            buffer_push(out, '\n');
        else if (done % BITS_PER_GROUP == 0)
            buffer_push(out, ' ');
    }
    uint64_t forbidden = VECTOR_SUM(state, &states, state->is_forbidden != 0);
    if (forbidden)
        buffer_format(out, "The program may not touch %s of these.\n",
                      text_counted(forbidden, "byte").text);
    return NULL;
}

static struct error *check_memory(struct monitor *monitor, char *const *words, struct buffer *out)
{
    static const char *const wishes[] = {"addressable", "defined", NULL};
    uint32_t wish = monitor_choose(words[0], wishes);
    if (wish == NO_INDEX)
        return error_new("check_memory takes 'addressable' or 'defined' first");
    struct range bytes;
    bool follows_bits = false, wants_defined = wish == 1;
    SCOPED(debug_byte_vector_deinit) struct debug_byte_vector states = {0};
    struct error *error = monitor_read_range(words + 1, &bytes);
    if (error ||
        (error = read_states(monitor->debuggee, bytes, CHECKED_BYTES_MAX, &states, &follows_bits)))
        return error;
    if (wants_defined && !follows_bits)
        return bits_are_unknown();
    const struct debug_byte *bad = VECTOR_FIND(
        state, &states, state->is_forbidden || (wants_defined && state->undefined_bits));
    if (!bad) {
        buffer_format(out, "All of the %s at 0x%" PRIx64 " is %s.\n",
                      text_counted(states.count, "byte").text, bytes.start, wishes[wish]);
        return NULL;
    }
    uint64_t address = bytes.start + (bad - states.items);
    buffer_format(out, "The byte at 0x%" PRIx64 " is not %s.\n", address,
                  wishes[!bad->is_forbidden]);
    return monitor_locate(monitor, address, out);
}

static struct error *make_memory(struct monitor *monitor, char *const *words)
{
    static const char *const marks[] = {[MARK_FORBIDDEN] = "noaccess",
                                        [MARK_UNDEFINED] = "undefined",
                                        [MARK_DEFINED] = "defined",
                                        [MARK_DEFINED_IF_ALLOWED] = "Definedifaddressable",
                                        NULL};
    uint32_t mark = monitor_choose(words[0], marks);
    if (mark == NO_INDEX)
        return error_new("make_memory takes noaccess, undefined, defined or Definedifaddressable "
                         "first");
    struct range bytes;
    struct error *error = monitor_read_range(words + 1, &bytes);
    if (error)
        return error;
    if (range_size(bytes) > CHECKED_BYTES_MAX)
        return error_new("this takes at most %u bytes at a time", CHECKED_BYTES_MAX);
    struct debug_order order = {ORDER_MARK, mark, bytes.start, range_size(bytes)};
    return debuggee_order(monitor->debuggee, order) ? error_new("that memory cannot be made so")
                                                    : NULL;
}

static struct error *locate(struct monitor *monitor, char *const *words, struct buffer *out)
{
    struct range bytes;
    return monitor_read_range(words, &bytes) ?: monitor_locate(monitor, bytes.start, out);
}

enum monitor_command {
    MONITOR_HELP,
    MONITOR_WHERE,
    MONITOR_ERROR,
    MONITOR_BITS,
    MONITOR_BYTES,
    MONITOR_CHECK,
    MONITOR_MAKE,
    MONITOR_WHY,
    MONITOR_LEAKS,
    MONITOR_UNKNOWN
};

/* Memcheck's names may be cut short, as they may there. Steps over the command's words. */
static enum monitor_command read_command(char *const **words)
{
    static const char *const own[] = {[MONITOR_WHERE] = "where",
                                      [MONITOR_ERROR] = "error",
                                      [MONITOR_BITS] = "bits",
                                      [MONITOR_WHY] = "why",
                                      [MONITOR_LEAKS] = "leaks"};
    static const char *const memchecks[] = {
        "help",         "v.info",      "last_error",    "get_vbits",  "xb",
        "check_memory", "make_memory", "who_points_at", "leak_check", NULL};
    static const char *const subjects[] = {"location", "last_error", NULL};
    const char *word = **words;
    if (!word)
        return MONITOR_HELP;
    ++*words;
    for (size_t i = 0; i < ARRAY_COUNT(own); i++)
        if (own[i] && strcmp(own[i], word) == 0)
            return i;
    uint32_t command = strcmp(word, "l") == 0 ? MONITOR_LEAKS : monitor_choose(word, memchecks);
    if (command != MONITOR_WHERE)
        return command == NO_INDEX ? MONITOR_UNKNOWN : command;
    uint32_t subject = monitor_choose(**words, subjects);
    if (subject == NO_INDEX)
        return MONITOR_UNKNOWN;
    ++*words;
    return MONITOR_WHERE + subject;
}

static struct error *run_command(struct monitor *monitor, enum monitor_command command,
                                 char *const *words, struct buffer *out)
{
    switch (command) {
    case MONITOR_HELP:
        buffer_format(out, "%s", help);
        return NULL;
    case MONITOR_WHERE:
        return locate(monitor, words, out);
    case MONITOR_ERROR:
        monitor_show_error(monitor, out);
        return NULL;
    case MONITOR_BITS:
    case MONITOR_BYTES:
        return show_bits(monitor, words, command == MONITOR_BYTES, out);
    case MONITOR_CHECK:
        return check_memory(monitor, words, out);
    case MONITOR_MAKE:
        return make_memory(monitor, words);
    case MONITOR_WHY:
        return monitor_find_holders(monitor, words, out);
    case MONITOR_LEAKS:
        return monitor->check_leaks ? monitor->check_leaks(monitor->context, words)
                                    : monitor_check_leaks(monitor, words, out);
    default:
        return error_new("there is no such command; 'monitor help' lists them");
    }
}

bool monitor_answer(struct monitor *monitor, char *line, struct buffer *out)
{
    char *words[WORDS_MAX + 1] = {0}, *rest;
    size_t count = 0;
    char *word = strtok_r(line, " \t", &rest);
    for (; word && count < WORDS_MAX; word = strtok_r(NULL, " \t", &rest))
        words[count++] = word;
    char *const *arguments = words;
    enum monitor_command command = read_command(&arguments);
    AUTO(error_destroy)
    struct error *error =
        word ? error_new("that has too many words") : run_command(monitor, command, arguments, out);
    if (error) {
        text_format_safe(out, "dowse: %s", error->message);
        buffer_push(out, '\n');
    }
    return command != MONITOR_UNKNOWN;
}
