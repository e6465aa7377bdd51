#include "formats/valgrind/valgrind_xml.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "analysis/sites/totals.h"
#include "formats/valgrind/valgrind_log.h"
#include "report/findings/uninitialised_report.h"
#include "report/text.h"

/* XML has no way at all to write control characters, or bytes that are not UTF-8. */
static void element(const struct valgrind_xml *xml, unsigned indent, const char *name,
                    const char *text)
{
    SCOPED(buffer_deinit) struct buffer safe = {0};
    if (!text)
        return;
    text_append_safe(&safe, text);
    fprintf(xml->out, "%*s<%s>", (int)indent, "", name);
    for (const char *c = buffer_text(&safe); *c; c++) {
        if (starts_with(c, "\xef\xbf") && (uint8_t)c[2] >= 0xbe)
            fputs("&#xFFFD;", xml->out), c += 2;
        else if (strchr("<>&", *c))
            fputs(*c == '<' ? "&lt;" : *c == '>' ? "&gt;" : "&amp;", xml->out);
        else
            putc(*c, xml->out);
    }
    fprintf(xml->out, "</%s>\n", name);
}

static void write_frame(const struct valgrind_xml *xml, struct stack_place place)
{
    const struct recording *recording = xml->recording;
    const struct location *location = place_location(recording, place);
    const struct frame *frame = place_frame(recording, place);
    const char *file = recording_text(recording, frame->file);
    fprintf(xml->out, "    <frame>\n      <ip>0x%" PRIX64 "</ip>\n",
            valgrind_frame_address(recording, place));
    element(xml, 6, "obj", module_path(recording, location->module));
    element(xml, 6, "fn", valgrind_frame_name(recording, place, xml->style));
    if (file && frame->line) {
        AUTO(free) char *folder = memory_format("%.*s", (int)(path_base(file) - file) - 1, file);
        element(xml, 6, "dir", path_base(file) > file ? folder : NULL);
        element(xml, 6, "file", path_base(file));
        fprintf(xml->out, "      <line>%u</line>\n", frame->line);
    }
    fputs("    </frame>\n", xml->out);
}

static void write_stack(const struct valgrind_xml *xml, const struct valgrind_part *part)
{
    if (stack_is_end(part->stack) && !part->callee)
        return;
    fputs("  <stack>\n", xml->out);
    if (part->callee) {
        fprintf(xml->out, "    <frame>\n      <ip>0x%" PRIX64 "</ip>\n      <obj>dowse</obj>\n",
                xml->recording->process.own_address);
        element(xml, 6, "fn", valgrind_callee_name(part->callee, xml->style));
        fputs("    </frame>\n", xml->out);
    }
    struct valgrind_walk walk = valgrind_walk_of(part, xml->style);
    for (struct stack_place place; valgrind_walk_next(&walk, xml->recording, &place);)
        write_frame(xml, place);
    fputs("  </stack>\n", xml->out);
}

/* @entry has a line for the brace, the name and the kind, perhaps one for a detail, and then one
 * for each frame. A second entry, for another version of Valgrind, is only in the raw text. */
static void write_entry(const struct valgrind_xml *xml, const char *entry)
{
    AUTO(free) char *copy = memory_string(entry);
    fputs("  <suppression>\n", xml->out);
    char *rest = copy;
    strsep(&rest, "\n");
    for (unsigned i = 0; rest && *rest != '}'; i++) {
        const char *line = strsep(&rest, "\n");
        line += strspn(line, " ");
        bool is_function = starts_with(line, "fun:");
        if (i < 2) {
            element(xml, 4, i ? "skind" : "sname", line);
        } else if (is_function || starts_with(line, "obj:")) {
            fputs("    <sframe>\n", xml->out);
            element(xml, 6, is_function ? "fun" : "obj", line + strlen("fun:"));
            fputs("    </sframe>\n", xml->out);
        } else if (strcmp(line, "...") != 0) {
            element(xml, 4, "skaux", line);
        }
    }
    fputs("    <rawtext>\n<![CDATA[\n", xml->out);
    for (const char *c = entry; *c; c++)
        putc((uint8_t)*c >= 0x7f || starts_with(c, "]]>") ? '?' : *c, xml->out);
    fputs("]]>\n    </rawtext>\n  </suppression>\n", xml->out);
}

uint32_t valgrind_xml_finding(const struct valgrind_xml *xml, struct valgrind_finding *finding,
                              const char *entry)
{
    FILE *out = xml->out;
    bool is_leak = starts_with(finding->kind, "Leak_");
    uint32_t number = u64_vector_push(xml->counts, !is_leak);
    fprintf(out, "<error>\n  <unique>0x%x</unique>\n  <tid>%u</tid>\n  <kind>%s</kind>\n", number,
            finding->thread ?: 1, finding->kind);
    if (finding->is_of_descriptor)
        fprintf(out, "  <fd>%d</fd>\n", finding->fd);
    element(xml, 2, "path", finding->path);
    for (unsigned i = 0; i < finding->part_count; i++) {
        const char *text = buffer_text(&finding->parts[i].text);
        if (is_leak) {
            fputs("  <xwhat>\n", out);
            element(xml, 4, "text", text);
            fprintf(out,
                    "    <leakedbytes>%" PRIu64 "</leakedbytes>\n    <leakedblocks>%" PRIu64
                    "</leakedblocks>\n  </xwhat>\n",
                    finding->leaked.bytes, finding->leaked.blocks);
        } else {
            element(xml, 2, i ? "auxwhat" : "what", text);
        }
        write_stack(xml, &finding->parts[i]);
    }
    if (entry)
        write_entry(xml, entry);
    fputs("</error>\n\n", out);
    return number;
}

void valgrind_xml_message(const struct valgrind_xml *xml, uint32_t thread, const char *text,
                          const struct valgrind_part *stack)
{
    fprintf(xml->out, "<clientmsg>\n  <tid>%u</tid>\n", thread);
    element(xml, 2, "text", text);
    if (stack)
        write_stack(xml, stack);
    fputs("</clientmsg>\n\n", xml->out);
}

/* Readers pass a document with no error, and refuse an error of an unknown kind or with no stack.
 */
void valgrind_xml_doubts(const struct valgrind_xml *xml, struct valgrind_doubts doubts)
{
    SCOPED(strings_deinit) struct strings sentences = valgrind_describe_doubts(doubts);
    VECTOR_EACH (sentence, &sentences.texts) {
        SCOPED(valgrind_finding_deinit)
        struct valgrind_finding finding = {
            "ClientCheck", {{.callee = "(not checked)", .stack = STACK_COMPLETE}}, .part_count = 1};
        buffer_format(&finding.parts[0].text, "%s", *sentence);
        valgrind_xml_finding(xml, &finding, NULL);
    }
}

static void write_status(const struct valgrind_xml *xml, const char *state, uint64_t time_us)
{
    fprintf(xml->out, "<status>\n  <state>%s</state>\n  <time>%s</time>\n</status>\n\n", state,
            valgrind_time_of(time_us).text);
}

static void write_each(const struct valgrind_xml *xml, unsigned indent, const char *name,
                       const struct text_vector *texts)
{
    for (size_t i = 0; texts && i < texts->count; i++)
        element(xml, indent, name, texts->items[i]);
}

void valgrind_xml_open(const struct valgrind_xml *xml, const struct valgrind_opening *opening)
{
    const struct recording *recording = xml->recording;
    const struct process_info *process = &recording->process;
    fprintf(xml->out,
            "<?xml version=\"1.0\"?>\n\n<valgrindoutput>\n\n<protocolversion>%d</protocolversion>\n"
            "<protocoltool>%s</protocoltool>\n\n<preamble>\n"
            "  <line>dowse " DOWSE_VERSION ", standing in for Valgrind</line>\n",
            opening->has_summaries        ? 6
            : opening->tracks_descriptors ? 5
                                          : 4,
            opening->tool);
    write_each(xml, 2, "line", opening->notes);
    fprintf(xml->out, "</preamble>\n\n<pid>%u</pid>\n<ppid>%u</ppid>\n<tool>%s</tool>\n",
            process->pid, process->parent_pid, opening->tool);
    if (opening->comment)
        fprintf(xml->out, "<usercomment>%s</usercomment>\n", opening->comment);
    fputs("\n<args>\n  <vargv>\n    <exe>dowse-valgrind</exe>\n", xml->out);
    write_each(xml, 4, "arg", opening->flags);
    fputs("  </vargv>\n  <argv>\n", xml->out);
    element(xml, 4, "exe", recording_program(recording));
    for (size_t i = 1; i < process->arguments.count; i++)
        element(xml, 4, "arg", recording_text(recording, process->arguments.items[i]));
    fputs("  </argv>\n</args>\n\n", xml->out);
    write_status(xml, "RUNNING", 0);
}

static void write_death(const struct valgrind_xml *xml)
{
    struct valgrind_death death = valgrind_describe_death(xml->recording);
    fprintf(xml->out,
            "<fatal_signal>\n  <tid>%u</tid>\n  <signo>%u</signo>\n  <signame>SIG%s</signame>\n"
            "  <sicode>%d</sicode>\n",
            death.thread, death.signal, sigabbrev_np((int)death.signal) ?: "RT", death.code);
    element(xml, 2, "event", death.event);
    if (death.event && death.code != SI_KERNEL)
        fprintf(xml->out, "  <siaddr>0x%" PRIX64 "</siaddr>\n", death.address);
    write_stack(xml, &death.stack);
    fputs("</fatal_signal>\n\n", xml->out);
}

void valgrind_xml_finish(const struct valgrind_xml *xml)
{
    if (xml->recording->process.ending == ENDING_SIGNAL)
        write_death(xml);
    write_status(xml, "FINISHED", xml->recording->process.duration_us);
}

static void write_amount(const struct valgrind_xml *xml, const char *name, struct amount amount)
{
    fprintf(xml->out,
            "  <%s>\n    <bytes>%" PRIu64 "</bytes>\n    <blocks>%" PRIu64 "</blocks>\n  </%s>\n",
            name, amount.bytes, amount.blocks, name);
}

void valgrind_xml_heap_summary(const struct valgrind_xml *xml, bool has_doubts)
{
    const struct recording *recording = xml->recording;
    if (!recording_has_profile(recording) && !verdict_is_complete(recording))
        return;
    struct totals totals = valgrind_totals_with_pools(recording);
    fputs("<heap_summary>\n", xml->out);
    write_amount(xml, "memory_in_use_at_exit", totals.end);
    fprintf(xml->out,
            "  <total_heap_usage>\n    <allocs>%" PRIu64 "</allocs>\n    <frees>%" PRIu64
            "</frees>\n    <bytes_allocated>%" PRIu64 "</bytes_allocated>\n"
            "  </total_heap_usage>\n</heap_summary>\n\n"
            "<all_heap_blocks_freed>%s</all_heap_blocks_freed>\n\n",
            totals.total.blocks, totals.total.blocks - totals.end.blocks, totals.total.bytes,
            totals.end.blocks || has_doubts ? "false" : "true");
}

void valgrind_xml_leak_summary(const struct valgrind_xml *xml)
{
    static const char *const names[LEAK_KIND_COUNT] = {"definitely_lost", "indirectly_lost",
                                                       "possibly_lost", "still_reachable"};
    if (!xml->recording->leaks_checked || xml->style->leak_check == LEAK_CHECK_NO)
        return;
    struct totals totals = totals_of(xml->recording);
    fputs("<leak_summary>\n", xml->out);
    for (size_t kind = 0; kind < LEAK_KIND_COUNT; kind++)
        write_amount(xml, names[kind], totals.leaks[kind]);
    write_amount(xml, "suppressed", totals.suppressed_leaks);
    fputs("</leak_summary>\n\n", xml->out);
}

void valgrind_xml_close(const struct valgrind_xml *xml)
{
    const struct recording *recording = xml->recording;
    fputs("<errorcounts>\n", xml->out);
    for (size_t i = 0; i < xml->counts->count; i++)
        if (xml->counts->items[i])
            fprintf(xml->out,
                    "  <pair>\n    <count>%" PRIu64
                    "</count>\n    <unique>0x%zx</unique>\n  </pair>\n",
                    xml->counts->items[i], i);
    fputs("</errorcounts>\n\n<suppcounts>\n", xml->out);
    VECTOR_EACH (entry, &recording->suppressions) {
        if (!entry->errors && !entry->leaks.blocks)
            continue;
        fprintf(xml->out, "  <pair>\n    <count>%" PRIu64 "</count>\n",
                entry->errors + entry->leaks.blocks);
        element(xml, 4, "name", recording_text(recording, entry->name) ?: "");
        fputs("  </pair>\n", xml->out);
    }
    fputs("</suppcounts>\n\n", xml->out);
    const struct valgrind_error_summary *summary = xml->summary;
    if (summary)
        fprintf(xml->out,
                "<error_summary>\n  <errors>%" PRIu64 "</errors>\n  <error_contexts>%" PRIu64
                "</error_contexts>\n  <suppressed>%" PRIu64
                "</suppressed>\n  <suppressed_contexts>%" PRIu64
                "</suppressed_contexts>\n</error_summary>\n\n",
                summary->errors.bytes, summary->errors.blocks, summary->suppressed.bytes,
                summary->suppressed.blocks);
    fputs("</valgrindoutput>\n", xml->out);
}

static uint32_t write_and_release(const struct valgrind_xml *xml, struct valgrind_finding finding)
{
    uint32_t number = valgrind_xml_finding(xml, &finding, NULL);
    valgrind_finding_deinit(&finding);
    return number;
}

void valgrind_xml_write(FILE *out, const struct recording *recording)
{
    const unsigned lost = (1U << LEAK_REACHABLE) - 1;
    const struct valgrind_style style = {1,    WHOLE_STACK, LEAK_CHECK_FULL,
                                         lost, lost,        .shows_origins = true};
    SCOPED(u64_vector_deinit) struct u64_vector counts = {0};
    const struct valgrind_xml xml = {out, recording, &style, .counts = &counts};
    SCOPED(gaps_deinit) struct gaps gaps = gaps_of(recording);
    SCOPED(strings_deinit) struct strings notes = gaps_in_brief(&gaps);
    strings_intern(&notes, recording->uninitialised_checked ? NULL : UNINITIALISED_LEFT_OUT);
    VECTOR_EACH (warning, &recording->warnings)
        strings_intern(&notes, recording_text(recording, *warning));
    valgrind_xml_open(&xml, &(struct valgrind_opening){"memcheck", .notes = &notes.texts});
    VECTOR_EACH (error, &recording->errors) {
        uint32_t number =
            write_and_release(&xml, valgrind_describe_error(recording, error, &style));
        counts.items[number] = error->count;
    }
    valgrind_xml_doubts(&xml, (struct valgrind_doubts){.gaps = &gaps});
    valgrind_xml_finish(&xml);
    SCOPED(group_vector_deinit)
    struct group_vector records = valgrind_list_leaks(recording, &style);
    for (size_t i = 0; i < records.count; i++)
        if (valgrind_shows(&style, records.items[i].kind))
            write_and_release(&xml, valgrind_describe_leak(&records, i, &style));
    valgrind_xml_close(&xml);
}
