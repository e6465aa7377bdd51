#include "capture/gdb/remote.h"

#include <inttypes.h>
#include <string.h>

#include "capture/gdb/libraries.h"
#include "capture/gdb/packets.h"
#include "capture/gdb/register_set.h"

enum {
    PRINTED_BYTES_MAX = 1024, /* in one packet */
    SOFTWARE_BREAKPOINT = 0,
    HARDWARE_BREAKPOINT,
    WRITE_WATCHPOINT,
    READ_WATCHPOINT,
    ACCESS_WATCHPOINT,
};

/** Reads the rest of a packet, and writes the `reply`. With false, that is an error instead. */
typedef bool packet_handler(struct remote *remote, struct cursor *in);

void remote_deinit(struct remote *remote)
{
    monitor_deinit(&remote->monitor);
    buffer_deinit(&remote->input);
    buffer_deinit(&remote->output);
    buffer_deinit(&remote->reply);
    buffer_deinit(&remote->last_sent);
    buffer_deinit(&remote->document);
    buffer_deinit(&remote->files.contents);
    map_deinit(&remote->breakpoints);
    u32_vector_deinit(&remote->breakpoint_kinds);
}

static struct bytes bytes_of(const struct buffer *buffer)
{
    return (struct bytes){(const uint8_t *)buffer->items, buffer->count};
}

static void send_reply(struct remote *remote)
{
    remote->last_sent.count = 0;
    packet_frame(&remote->last_sent, bytes_of(&remote->reply));
    buffer_append(&remote->output, remote->last_sent.items, remote->last_sent.count);
    remote->reply.count = 0;
}

static bool say(struct remote *remote, const char *text)
{
    buffer_format(&remote->reply, "%s", text);
    return true;
}

static bool is_whole(const struct cursor *in)
{
    return !in->failed && !cursor_remaining(in);
}

static void append_thread(const struct remote *remote, struct buffer *out, uint32_t tid)
{
    if (remote->names_processes)
        buffer_format(out, "p%x.", remote->debuggee->pid);
    buffer_format(out, "%x", tid);
}

/* 0 for all threads, and for any. */
static uint32_t read_thread(struct cursor *in)
{
    if (packet_skip(in, "p")) {
        if (!packet_skip(in, "-1"))
            packet_number(in);
        if (!packet_skip(in, "."))
            return 0;
    }
    uint64_t tid = packet_skip(in, "-1") ? 0 : packet_number(in);
    in->failed |= tid > UINT32_MAX;
    return tid;
}

static struct range read_range(struct cursor *in)
{
    uint64_t start = packet_number(in);
    packet_expect(in, ",");
    return range_at(start, packet_number(in));
}

static uint32_t *breakpoint_kinds_at(struct remote *remote, uint64_t address)
{
    return u32_vector_intern(&remote->breakpoint_kinds, &remote->breakpoints, address, 0, 0);
}

static uint32_t current_tid(const struct remote *remote)
{
    return remote->chosen_tid ?: remote->debuggee->stop.tid;
}

static void append_breakpoint_kind(struct remote *remote)
{
    struct debug_registers registers;
    bool is_hard = debuggee_get_registers(remote->debuggee, current_tid(remote), &registers) &&
                   *breakpoint_kinds_at(remote, registers.rip) == 1 << HARDWARE_BREAKPOINT;
    say(remote, is_hard ? "hwbreak:;" : "swbreak:;");
}

static bool was_stepping(const struct remote *remote, uint32_t tid)
{
    for (size_t i = 0; i < remote->plan_count; i++)
        if (!remote->plans[i].tid || remote->plans[i].tid == tid)
            return remote->plans[i].steps;
    return false;
}

/* An error looks like a trap that gdb did not set. In a step, gdb would take that for the step's
 * end and go on, so there it is a stop without a signal. */
static unsigned signal_of_stop(const struct remote *remote, const struct debug_stop *stop)
{
    if (stop->cause == DEBUG_SIGNAL)
        return stop->info.si_signo;
    if (stop->cause == DEBUG_INTERRUPT)
        return SIGINT;
    return stop->cause == DEBUG_ERROR && was_stepping(remote, stop->tid) ? 0 : SIGTRAP;
}

static void write_stop(struct remote *remote)
{
    const struct debug_stop *stop = &remote->debuggee->stop;
    remote->chosen_tid = 0;
    buffer_format(&remote->reply, "T%02x", packet_signal_from_linux(signal_of_stop(remote, stop)));
    if (stop->cause == DEBUG_BREAKPOINT) {
        append_breakpoint_kind(remote);
    } else if (stop->cause == DEBUG_WATCH) {
        const char *kind = stop->access == DEBUG_WRITES  ? ""
                           : stop->access == DEBUG_READS ? "r"
                                                         : "a";
        buffer_format(&remote->reply, "%swatch:%" PRIx64 ";", kind, stop->address);
    } else if (stop->cause == DEBUG_EXEC && remote->hears_of_execs) {
        AUTO(free) char *path = debuggee_executable(remote->debuggee);
        say(remote, "exec:");
        packet_append_hex(&remote->reply, path, strlen(path));
        say(remote, ";");
    }
    say(remote, "thread:");
    append_thread(remote, &remote->reply, stop->tid);
    say(remote, ";");
}

static bool on_why_stopped(struct remote *remote, struct cursor *in)
{
    (void)in;
    write_stop(remote);
    return true;
}

static bool on_supported(struct remote *remote, struct cursor *in)
{
    size_t count = cursor_remaining(in);
    const void *offers = cursor_bytes(in, count);
    remote->names_processes = memmem(offers, count, "multiprocess+", strlen("multiprocess+"));
    remote->hears_of_execs = memmem(offers, count, "exec-events+", strlen("exec-events+"));
    buffer_format(&remote->reply,
                  "PacketSize=%x;QStartNoAckMode+;QPassSignals+;qXfer:features:read+;"
                  "qXfer:auxv:read+;qXfer:exec-file:read+;qXfer:libraries-svr4:read+;"
                  "qXfer:threads:read+;qXfer:siginfo:read+;swbreak+;hwbreak+;vContSupported+%s%s",
                  PACKET_BYTES_MAX, remote->names_processes ? ";multiprocess+" : "",
                  remote->hears_of_execs ? ";exec-events+" : "");
    return true;
}

static bool on_no_acks(struct remote *remote, struct cursor *in)
{
    (void)in;
    remote->skips_acks = true;
    return say(remote, "OK");
}

static bool on_passed_signals(struct remote *remote, struct cursor *in)
{
    uint64_t signals = 0;
    while (cursor_remaining(in) && !in->failed) {
        unsigned number = packet_signal_to_linux(packet_number(in));
        signals |= number ? SIGNAL_BIT(number) : 0;
        packet_skip(in, ";");
    }
    remote->debuggee->desk->passed_signals = signals;
    return say(remote, "OK");
}

static bool on_current_thread(struct remote *remote, struct cursor *in)
{
    /* qCRC is another packet. */
    if (is_whole(in) && say(remote, "QC"))
        append_thread(remote, &remote->reply, current_tid(remote));
    return true;
}

static bool on_choose_thread(struct remote *remote, struct cursor *in)
{
    uint32_t *choice = cursor_fixed(in, 1) == 'c' ? &remote->stepping_tid : &remote->chosen_tid;
    *choice = read_thread(in);
    return say(remote, "OK");
}

static bool on_is_alive(struct remote *remote, struct cursor *in)
{
    struct debug_registers registers;
    return debuggee_get_registers(remote->debuggee, read_thread(in), &registers) &&
           say(remote, "OK");
}

static bool get_registers(struct remote *remote, uint64_t number)
{
    struct debug_registers registers;
    SCOPED(buffer_deinit) struct buffer value = {0};
    if (!debuggee_get_registers(remote->debuggee, current_tid(remote), &registers) ||
        !register_set_get(&registers, number, &value))
        return false;
    packet_append_hex(&remote->reply, value.items, value.count);
    return true;
}

static bool put_registers(struct remote *remote, uint64_t number, struct cursor *in)
{
    struct debuggee *debuggee = remote->debuggee;
    struct debug_registers registers;
    SCOPED(buffer_deinit) struct buffer value = {0};
    packet_read_hex(in, &value);
    if (in->failed || !debuggee_get_registers(debuggee, current_tid(remote), &registers) ||
        !register_set_put(&registers, number, bytes_of(&value)))
        return false;
    debuggee->data.registers = registers;
    struct debug_order order = {ORDER_SET_REGISTERS, .value = current_tid(remote)};
    return debuggee_order(debuggee, order) == 0 && say(remote, "OK");
}

static bool on_get_all(struct remote *remote, struct cursor *in)
{
    return is_whole(in) && get_registers(remote, NO_INDEX);
}

static bool on_get_one(struct remote *remote, struct cursor *in)
{
    return get_registers(remote, packet_number(in));
}

static bool on_put_all(struct remote *remote, struct cursor *in)
{
    return put_registers(remote, NO_INDEX, in);
}

static bool on_put_one(struct remote *remote, struct cursor *in)
{
    uint64_t number = packet_number(in);
    packet_expect(in, "=");
    return put_registers(remote, number, in);
}

static bool on_read(struct remote *remote, struct cursor *in)
{
    struct range wanted = read_range(in);
    uint8_t bytes[PACKET_BYTES_MAX / 2];
    size_t count = debuggee_read(remote->debuggee, wanted.start, bytes,
                                 in->failed ? 0 : min_u64(range_size(wanted), sizeof bytes));
    packet_append_hex(&remote->reply, bytes, count);
    return count;
}

static bool write_memory(struct remote *remote, struct cursor *in,
                         void (*decode)(struct cursor *, struct buffer *))
{
    struct range place = read_range(in);
    packet_expect(in, ":");
    SCOPED(buffer_deinit) struct buffer bytes = {0};
    decode(in, &bytes);
    return !in->failed && bytes.count == range_size(place) &&
           debuggee_write(remote->debuggee, place.start, bytes_of(&bytes)) && say(remote, "OK");
}

static bool on_write_hex(struct remote *remote, struct cursor *in)
{
    return write_memory(remote, in, packet_read_hex);
}

static bool on_write_binary(struct remote *remote, struct cursor *in)
{
    return write_memory(remote, in, packet_read_binary);
}

static bool set_point(struct remote *remote, struct cursor *in, bool is_set)
{
    uint64_t kind = packet_number(in);
    packet_expect(in, ",");
    struct range place = read_range(in);
    if (!is_whole(in) || kind > ACCESS_WATCHPOINT)
        return false;
    struct debug_order order = {is_set ? ORDER_ADD_WATCH : ORDER_REMOVE_WATCH,
                                (kind != READ_WATCHPOINT ? DEBUG_WRITES : 0) |
                                    (kind != WRITE_WATCHPOINT ? DEBUG_READS : 0),
                                place.start, range_size(place)};
    if (kind <= HARDWARE_BREAKPOINT) {
        uint32_t *kinds = breakpoint_kinds_at(remote, place.start);
        *kinds = is_set ? *kinds | 1U << kind : *kinds & ~(1U << kind);
        order = (struct debug_order){ORDER_SET_BREAKPOINT, *kinds, .address = place.start};
    }
    return debuggee_order(remote->debuggee, order) == 0 && say(remote, "OK");
}

static bool on_insert(struct remote *remote, struct cursor *in)
{
    return set_point(remote, in, true);
}

static bool on_remove(struct remote *remote, struct cursor *in)
{
    return set_point(remote, in, false);
}

static void describe_threads(struct remote *remote, struct buffer *out)
{
    SCOPED(u32_vector_deinit) struct u32_vector tids = debuggee_threads(remote->debuggee);
    buffer_format(out, "<threads>");
    VECTOR_EACH (tid, &tids) {
        char name[16];
        debuggee_name_thread(remote->debuggee, *tid, name);
        buffer_format(out, "<thread id=\"");
        append_thread(remote, out, *tid);
        buffer_format(out, "\" name=\"");
        packet_append_xml(out, name);
        buffer_format(out, "\"/>");
    }
    buffer_format(out, "</threads>");
}

/* False if there is no such document. */
static bool make_document(struct remote *remote, struct cursor name, struct buffer *out)
{
    struct debuggee *debuggee = remote->debuggee;
    out->count = 0;
    if (packet_skip(&name, "features:read:target.xml:")) {
        register_set_describe(out);
    } else if (packet_skip(&name, "threads:read:")) {
        describe_threads(remote, out);
    } else if (packet_skip(&name, "libraries-svr4:read:")) {
        libraries_describe(debuggee, remote->files.is_declined, out);
    } else if (packet_skip(&name, "exec-file:read:")) {
        AUTO(free) char *path = debuggee_executable(debuggee);
        buffer_format(out, "%s", path);
    } else if (packet_skip(&name, "auxv:read:")) {
        uint64_t bytes = debuggee_order(debuggee, (struct debug_order){.verb = ORDER_AUXILIARY});
        buffer_append(out, debuggee->data.bytes, bytes <= DESK_DATA_BYTES ? bytes : 0);
    } else if (packet_skip(&name, "siginfo:read:") && debuggee->stop.cause == DEBUG_SIGNAL &&
               current_tid(remote) == debuggee->stop.tid) {
        buffer_append(out, &debuggee->stop.info, sizeof debuggee->stop.info);
    }
    return out->count;
}

/* OBJECT:read:ANNEX:OFFSET,LENGTH. A document is made once, when its start is asked for. Only
 * of a siginfo does gdb read single fields. */
static bool on_transfer(struct remote *remote, struct cursor *in)
{
    struct cursor name = *in;
    for (unsigned colons = 0; colons < 3 && !in->failed;)
        colons += cursor_fixed(in, 1) == ':';
    struct range wanted = read_range(in);
    struct buffer *document = &remote->document;
    bool is_fresh = !wanted.start || packet_starts_with(name, "siginfo:");
    if (!is_whole(in) || (is_fresh && !make_document(remote, name, document)))
        return false;
    uint64_t left = document->count - min_u64(wanted.start, document->count);
    uint64_t count = min_u64(min_u64(left, range_size(wanted)), PACKET_BYTES_MAX / 2);
    say(remote, count < left ? "m" : "l");
    if (count)
        buffer_append(&remote->reply, document->items + wanted.start, count);
    return true;
}

static bool on_thread_local(struct remote *remote, struct cursor *in)
{
    uint32_t tid = read_thread(in);
    packet_expect(in, ",");
    uint64_t offset = packet_number(in);
    packet_expect(in, ",");
    uint64_t link_map = packet_number(in);
    uint64_t start = in->failed ? 0 : libraries_find_thread_locals(remote->debuggee, tid, link_map);
    buffer_format(&remote->reply, "%" PRIx64, start + offset);
    return start;
}

static bool on_file(struct remote *remote, struct cursor *in)
{
    proc_files_answer(&remote->files, remote->debuggee, in, &remote->reply);
    return true;
}

void remote_print(struct remote *remote, struct bytes text)
{
    for (size_t done = 0; done < text.count; done += PRINTED_BYTES_MAX) {
        say(remote, "O");
        packet_append_hex(&remote->reply, text.start + done,
                          min_u64(text.count - done, PRINTED_BYTES_MAX));
        send_reply(remote);
    }
}

static bool on_monitor(struct remote *remote, struct cursor *in)
{
    SCOPED(buffer_deinit) struct buffer line = {0}, answer = {0};
    packet_read_hex(in, &line);
    if (in->failed)
        return false;
    monitor_answer(&remote->monitor, buffer_text(&line), &answer);
    remote_print(remote, bytes_of(&answer));
    return say(remote, "OK");
}

static struct debug_plan read_plan(struct cursor *in)
{
    uint64_t letter = cursor_fixed(in, 1);
    struct debug_plan plan = {.steps = letter != 'c' && letter != 'C'};
    if (letter == 'C' || letter == 'S') {
        plan.signal = packet_signal_to_linux(packet_number(in));
    } else if (letter == 'r') {
        plan.range.start = packet_number(in);
        packet_expect(in, ",");
        plan.range.end = max_u64(packet_number(in), plan.range.start);
    } else if (letter != 'c' && letter != 's') {
        in->failed = true;
    }
    return plan;
}

static bool read_plans(struct remote *remote, struct cursor *in)
{
    for (remote->plan_count = 0;
         remote->plan_count < ARRAY_COUNT(remote->plans) && packet_skip(in, ";");) {
        struct debug_plan plan = read_plan(in);
        plan.tid = packet_skip(in, ":") ? read_thread(in) : 0;
        remote->plans[remote->plan_count++] = plan;
    }
    return is_whole(in) && remote->plan_count;
}

/* The packets c, C, s and S, which came before vCont. */
static bool read_old_plan(struct remote *remote, struct cursor *in)
{
    remote->plans[0] = read_plan(in);
    remote->plans[0].tid = remote->stepping_tid ?: current_tid(remote);
    remote->plans[1] = (struct debug_plan){0};
    remote->plan_count = remote->stepping_tid ? 1 : 2;
    return is_whole(in);
}

static const struct packet_row {
    const char *start;
    packet_handler *handle;
    const char *answer; /* in place of a handler */
} rows[] = {
    {"?", .handle = on_why_stopped},
    {"g", .handle = on_get_all},
    {"G", .handle = on_put_all},
    {"H", .handle = on_choose_thread},
    {"m", .handle = on_read},
    {"M", .handle = on_write_hex},
    {"p", .handle = on_get_one},
    {"P", .handle = on_put_one},
    {"T", .handle = on_is_alive},
    {"X", .handle = on_write_binary},
    {"z", .handle = on_remove},
    {"Z", .handle = on_insert},
    {"qAttached", .answer = "1"}, /* so to quit gdb is to detach it */
    {"qC", .handle = on_current_thread},
    {"qGetTLSAddr:", .handle = on_thread_local},
    {"qRcmd,", .handle = on_monitor},
    {"qSupported", .handle = on_supported},
    {"qSymbol:", .answer = "OK"},
    {"qXfer:", .handle = on_transfer},
    {"QPassSignals:", .handle = on_passed_signals},
    {"QStartNoAckMode", .handle = on_no_acks},
    {"vFile:", .handle = on_file},
    {"vCont?", .answer = "vCont;c;C;s;S;r"},
};

/* A packet that is not known gets an empty reply. */
static enum remote_wish answer(struct remote *remote, struct cursor in)
{
    const struct packet_row *row = rows;
    while (row < rows + ARRAY_COUNT(rows) && !packet_skip(&in, row->start))
        row++;
    enum remote_wish wish = REMOTE_READS;
    bool is_good = true;
    uint64_t letter = cursor_remaining(&in) ? *in.next : 0;
    if (row < rows + ARRAY_COUNT(rows)) {
        is_good = row->handle ? row->handle(remote, &in) : say(remote, row->answer);
    } else if (packet_skip(&in, "vCont") || (letter && strchr("cCsS", (int)letter))) {
        if (letter == 'v' ? read_plans(remote, &in) : read_old_plan(remote, &in))
            return REMOTE_RESUMES;
        is_good = false;
    } else if (packet_skip(&in, "k")) {
        return REMOTE_KILLS;
    } else if (packet_skip(&in, "D") || packet_skip(&in, "vKill;")) {
        wish = letter == 'D' ? REMOTE_DETACHES : REMOTE_KILLS;
        say(remote, "OK");
    }
    if (!is_good || in.failed) {
        remote->reply.count = 0;
        say(remote, "E01");
    }
    send_reply(remote);
    return wish;
}

enum remote_wish remote_serve(struct remote *remote)
{
    SCOPED(buffer_deinit) struct buffer packet = {0};
    enum remote_wish wish = REMOTE_READS;
    for (enum packet_kind kind;
         wish == REMOTE_READS && (kind = packet_take(&remote->input, &packet));) {
        if (!remote->skips_acks && (kind == PACKET_WHOLE || kind == PACKET_DAMAGED))
            buffer_push(&remote->output, kind == PACKET_WHOLE ? '+' : '-');
        if (kind == PACKET_REFUSAL && !remote->skips_acks)
            buffer_append(&remote->output, remote->last_sent.items, remote->last_sent.count);
        else if (kind == PACKET_INTERRUPT && remote->is_running)
            wish = REMOTE_INTERRUPTS;
        else if (kind == PACKET_WHOLE && !remote->is_running)
            wish = answer(remote, cursor_over(buffer_text(&packet), packet.count));
    }
    return wish;
}

void remote_resume(struct remote *remote)
{
    memcpy(remote->debuggee->data.plans, remote->plans, sizeof remote->plans);
    debuggee_order(remote->debuggee,
                   (struct debug_order){ORDER_RESUME, .value = remote->plan_count});
    remote->is_running = true;
}

/* A thread that was held may have made an interruption, and gdb expects it of one that ran. */
static void blame_running_thread(struct remote *remote)
{
    struct debug_stop *stop = &remote->debuggee->stop;
    struct debug_registers registers;
    for (size_t i = 0; i < remote->plan_count; i++)
        if (!remote->plans[i].tid || remote->plans[i].tid == stop->tid)
            return;
    if (debuggee_get_registers(remote->debuggee, remote->plans[0].tid, &registers))
        stop->tid = remote->plans[0].tid;
}

void remote_tell_stop(struct remote *remote)
{
    remote->is_running = false;
    if (remote->debuggee->stop.cause == DEBUG_INTERRUPT)
        blame_running_thread(remote);
    if (remote->debuggee->stop.cause == DEBUG_EXEC) {
        map_deinit(&remote->breakpoints);
        remote->breakpoint_kinds.count = 0;
    }
    write_stop(remote);
    send_reply(remote);
}

void remote_tell_ending(struct remote *remote, unsigned signal, unsigned status)
{
    remote->is_running = false;
    buffer_format(&remote->reply, "%c%02x", signal ? 'X' : 'W',
                  signal ? packet_signal_from_linux(signal) : status & UINT8_MAX);
    if (remote->names_processes)
        buffer_format(&remote->reply, ";process:%x", remote->debuggee->pid);
    send_reply(remote);
}
