#include "formats/valgrind/valgrind_xml.h"

#include <inttypes.h>
#include <string.h>

#include "report/findings/uninitialised_report.h"
#include "report/text.h"

struct document {
    FILE *out;
    const struct recording *recording;
    const struct valgrind_style *style;
    struct strings doubts; /* sentences */
    uint64_t finding_count;
};

/* XML has no way at all to write control characters, or bytes that are not UTF-8. */
static void element(const struct document *document, unsigned indent, const char *name,
                    const char *text)
{
    SCOPED(buffer_deinit) struct buffer safe = {0};
    if (!text)
        return;
    text_append_safe(&safe, text);
    fprintf(document->out, "%*s<%s>", (int)indent, "", name);
    for (const char *c = buffer_text(&safe); *c; c++) {
        if (starts_with(c, "\xef\xbf") && (uint8_t)c[2] >= 0xbe)
            fputs("&#xFFFD;", document->out), c += 2;
        else if (strchr("<>&", *c))
            fputs(*c == '<' ? "&lt;" : *c == '>' ? "&gt;" : "&amp;", document->out);
        else
            putc(*c, document->out);
    }
    fprintf(document->out, "</%s>\n", name);
}

static void write_frame(const struct document *document, struct stack_place place)
{
    const struct recording *recording = document->recording;
    const struct location *location = place_location(recording, place);
    const struct frame *frame = place_frame(recording, place);
    const char *file = recording_text(recording, frame->file);
    fprintf(document->out, "    <frame>\n      <ip>0x%" PRIX64 "</ip>\n", location->offset);
    element(document, 6, "obj", module_path(recording, location->module));
    element(document, 6, "fn", place_name(recording, place));
    if (file && frame->line) {
        AUTO(free) char *folder = memory_format("%.*s", (int)(path_base(file) - file) - 1, file);
        element(document, 6, "dir", path_base(file) > file ? folder : NULL);
        element(document, 6, "file", path_base(file));
        fprintf(document->out, "      <line>%u</line>\n", frame->line);
    }
    fputs("    </frame>\n", document->out);
}

static void write_stack(const struct document *document, const struct valgrind_part *part)
{
    if (stack_is_end(part->stack) && !part->callee)
        return;
    fputs("  <stack>\n", document->out);
    if (part->callee) {
        fputs("    <frame>\n      <ip>0x0</ip>\n", document->out);
        element(document, 6, "fn", part->callee);
        fputs("    </frame>\n", document->out);
    }
    struct valgrind_walk walk = valgrind_walk_of(part, document->style);
    for (struct stack_place place; valgrind_walk_next(&walk, document->recording, &place);)
        write_frame(document, place);
    fputs("  </stack>\n", document->out);
}

/* @leaked is NULL for an error. */
static void write_finding(struct document *document, struct valgrind_finding finding,
                          uint32_t thread, const struct amount *leaked)
{
    FILE *out = document->out;
    fprintf(out, "<error>\n  <unique>0x%" PRIx64 "</unique>\n  <tid>%u</tid>\n  <kind>%s</kind>\n",
            document->finding_count++, thread, finding.kind);
    for (unsigned i = 0; i < finding.part_count; i++) {
        const char *text = buffer_text(&finding.parts[i].text);
        if (leaked) {
            fputs("  <xwhat>\n", out);
            element(document, 4, "text", text);
            fprintf(out,
                    "    <leakedbytes>%" PRIu64 "</leakedbytes>\n    <leakedblocks>%" PRIu64
                    "</leakedblocks>\n  </xwhat>\n",
                    leaked->bytes, leaked->blocks);
        } else {
            element(document, 2, i ? "auxwhat" : "what", text);
        }
        write_stack(document, &finding.parts[i]);
    }
    fputs("</error>\n\n", out);
    valgrind_finding_deinit(&finding);
}

/* Readers pass a document with no error, and refuse an error of an unknown kind or with no stack.
 */
static void write_doubt(struct document *document, const char *sentence)
{
    struct valgrind_finding finding = {
        "ClientCheck", {{.callee = "(not checked)", .stack = STACK_COMPLETE}}, 1};
    buffer_format(&finding.parts[0].text, "%s", sentence);
    write_finding(document, finding, 1, NULL);
}

static void write_status(const struct document *document, const char *state, uint64_t time_us)
{
    uint64_t seconds = time_us / 1000000;
    fprintf(document->out,
            "<status>\n  <state>%s</state>\n  <time>%02" PRIu64
            ":%02u:%02u:%02u.%03u </time>\n</status>\n\n",
            state, seconds / 86400, (unsigned)(seconds / 3600 % 24), (unsigned)(seconds / 60 % 60),
            (unsigned)(seconds % 60), (unsigned)(time_us / 1000 % 1000));
}

static void write_opening(const struct document *document)
{
    const struct recording *recording = document->recording;
    const struct process_info *process = &recording->process;
    fputs("<?xml version=\"1.0\"?>\n\n<valgrindoutput>\n\n<protocolversion>4</protocolversion>\n"
          "<protocoltool>memcheck</protocoltool>\n\n<preamble>\n"
          "  <line>dowse " DOWSE_VERSION ", standing in for Valgrind</line>\n",
          document->out);
    element(document, 2, "line", recording->uninitialised_checked ? NULL : UNINITIALISED_LEFT_OUT);
    VECTOR_EACH (sentence, &document->doubts.texts)
        element(document, 2, "line", *sentence);
    VECTOR_EACH (warning, &recording->warnings)
        element(document, 2, "line", recording_text(recording, *warning));
    fprintf(document->out,
            "</preamble>\n\n<pid>%u</pid>\n<ppid>%u</ppid>\n<tool>memcheck</tool>\n\n"
            "<args>\n  <vargv>\n    <exe>dowse-valgrind</exe>\n  </vargv>\n  <argv>\n",
            process->pid, process->parent_pid);
    element(document, 4, "exe", recording_program(recording));
    for (size_t i = 1; i < process->arguments.count; i++)
        element(document, 4, "arg", recording_text(recording, process->arguments.items[i]));
    fputs("  </argv>\n</args>\n\n", document->out);
    write_status(document, "RUNNING", 0);
}

static void write_counts(const struct document *document)
{
    const struct recording *recording = document->recording;
    fputs("<errorcounts>\n", document->out);
    const struct memory_error_vector *errors = &recording->errors;
    for (size_t i = 0; i < errors->count + document->doubts.texts.count; i++)
        fprintf(document->out,
                "  <pair>\n    <count>%" PRIu64 "</count>\n    <unique>0x%zx</unique>\n  </pair>\n",
                i < errors->count ? errors->items[i].count : 1, i);
    fputs("</errorcounts>\n\n<suppcounts>\n", document->out);
    VECTOR_EACH (entry, &recording->suppressions) {
        if (!entry->errors && !entry->leaks.blocks)
            continue;
        fprintf(document->out, "  <pair>\n    <count>%" PRIu64 "</count>\n",
                entry->errors + entry->leaks.blocks);
        element(document, 4, "name", recording_text(recording, entry->name) ?: "");
        fputs("  </pair>\n", document->out);
    }
    fputs("</suppcounts>\n\n</valgrindoutput>\n", document->out);
}

void valgrind_xml_write_styled(FILE *out, const struct recording *recording,
                               const struct valgrind_style *style, struct valgrind_doubts doubts)
{
    struct document document = {out, recording, style, valgrind_describe_doubts(doubts), 0};
    write_opening(&document);
    VECTOR_EACH (error, &recording->errors)
        write_finding(&document, valgrind_describe_error(recording, error, style),
                      recording->threads.items[error->thread].number, NULL);
    VECTOR_EACH (sentence, &document.doubts.texts)
        write_doubt(&document, *sentence);
    write_status(&document, "FINISHED", recording->process.duration_us);
    SCOPED(group_vector_deinit) struct group_vector records = valgrind_list_leaks(recording, style);
    for (size_t i = 0; i < records.count; i++)
        if (valgrind_shows(style, records.items[i].kind))
            write_finding(&document, valgrind_describe_leak(&records, i), 1,
                          &records.items[i].sum.end);
    write_counts(&document);
    strings_deinit(&document.doubts);
}

void valgrind_xml_write(FILE *out, const struct recording *recording)
{
    const unsigned lost = (1U << LEAK_REACHABLE) - 1;
    SCOPED(gaps_deinit) struct gaps gaps = gaps_of(recording);
    valgrind_xml_write_styled(
        out, recording, &(struct valgrind_style){1, WHOLE_STACK, LEAK_CHECK_FULL, lost, lost, true},
        (struct valgrind_doubts){.gaps = &gaps});
}
