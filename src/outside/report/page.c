#include "report/page.h"

#include "report/source.h"

struct page page_init(const struct recording *recording, const struct report_style *style)
{
    return (struct page){.recording = recording,
                         .style = style,
                         .roles = roles_init(recording, style->all_frames),
                         .lacks_names = NEW_ARRAY(bool, recording->modules.count)};
}

void page_deinit(struct page *page)
{
    roles_deinit(&page->roles);
    buffer_deinit(&page->text);
    page_frame_vector_deinit(&page->frames);
    free(page->lacks_names);
}

static void change_ink(const struct page *page, struct buffer *out, enum ink from, enum ink to)
{
    static const char *const codes[] = {"0", "1", "2", "1;31", "33", "32"};
    if (page->style->colour && from != to)
        buffer_format(out, "\033[%sm", codes[to]);
}

void page_format(struct page *page, enum ink ink, const char *format, ...)
{
    change_ink(page, &page->text, INK_PLAIN, ink);
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&page->text, format, arguments);
    va_end(arguments);
    change_ink(page, &page->text, ink, INK_PLAIN);
}

void page_string(struct page *page, uint32_t string)
{
    const char *text = recording_text(page->recording, string);
    text_append_safe(&page->text, text ? text : "(unknown)");
}

void page_frame(struct page *page, struct stack_place place, enum grain grain, enum ink ink)
{
    page_frame_vector_push(&page->frames, (struct page_frame){page->text.count, place, grain, ink});
    const struct recording *recording = page->recording;
    uint32_t module = place_location(recording, place)->module;
    if (module != NO_INDEX && grain != GRAIN_MODULE &&
        (!place_function(recording, place)->name || !place_frame(recording, place)->line))
        page->lacks_names[module] = true;
}

void page_source_line(struct page *page, struct stack_place place, unsigned indent)
{
    const struct frame *frame = place_frame(page->recording, place);
    SCOPED(buffer_deinit) struct buffer line = {0};
    uint64_t changed_unix_us;
    if (!source_append_line(&line, recording_text(page->recording, frame->file), frame->line,
                            &changed_unix_us))
        return;
    page_format(page, INK_FAINT, "%*s%u | ", indent, "", frame->line);
    buffer_append(&page->text, line.items, line.count);
    if (changed_unix_us > page->recording->process.start_unix_us)
        page_format(page, INK_DOUBTFUL, "  (the file has changed since the run)");
    page_format(page, INK_PLAIN, "\n");
}

static void add_warning(struct page *page, const char *sentence)
{
    page_format(page, INK_DOUBTFUL, "Warning: ");
    text_append_safe(&page->text, sentence);
    page_format(page, INK_PLAIN, "\n");
}

static void add_gaps(struct page *page, const struct gaps *gaps)
{
    SCOPED(strings_deinit) struct strings sentences = gaps_in_brief(gaps);
    VECTOR_EACH (sentence, &sentences.texts)
        add_warning(page, *sentence);
}

void page_warnings(struct page *page)
{
    SCOPED(gaps_deinit) struct gaps gaps = gaps_of(page->recording);
    if (!page->style->omits_gaps)
        add_gaps(page, &gaps);
    VECTOR_EACH (warning, &page->recording->warnings)
        add_warning(page, recording_text(page->recording, *warning));
}

void page_print_gaps(FILE *out, const struct gaps *gaps, bool colour)
{
    struct page page = {.style = &(struct report_style){.colour = colour}};
    add_gaps(&page, gaps);
    fputs(buffer_text(&page.text), out);
    buffer_deinit(&page.text);
}

bool page_may_clear(const struct page *page)
{
    return verdict_is_complete(page->recording) && !page->style->verdict_limit;
}

void page_all_clear(struct page *page, const char *sentence, const char *finding)
{
    if (page_may_clear(page))
        page_format(page, INK_GOOD, "%s", sentence);
    else
        page_format(page, INK_DOUBTFUL, "dowse saw no %s %s, which is not the whole run.", finding,
                    verdict_is_complete(page->recording) ? page->style->verdict_limit
                                                         : "in what it could check");
    page_format(page, INK_PLAIN, "\n");
}

void page_advice(struct page *page)
{
    const struct recording *recording = page->recording;
    SCOPED(map_deinit) struct map given = {0};
    for (uint32_t i = 0; i < recording->modules.count; i++) {
        const struct module *module = &recording->modules.items[i];
        if (!page->lacks_names[i] || !module->advice || !module->path ||
            map_intern(&given, module->path, module->advice, i) != i)
            continue;
        if (given.count == 1)
            page_format(page, INK_PLAIN, "\n");
        text_append_safe(&page->text, path_base(recording_text(recording, module->path)));
        page_format(page, INK_PLAIN, ": ");
        page_string(page, module->advice);
        page_format(page, INK_PLAIN, "\n");
    }
}

void page_command(struct page *page, const char *command, const char *options)
{
    const char *path = page->style->path;
    SCOPED(buffer_deinit) struct buffer word = {0};
    text_append_quoted(&word, path);
    if (page->style->process) {
        buffer_format(&word, " --process ");
        text_append_quoted(&word, page->style->process);
    }
    page_format(page, INK_STRONG, "dowse %s %s%s%s%s", command, path[0] == '-' ? "./" : "",
                buffer_text(&word), *options ? " " : "", options);
}

void page_next(struct page *page, const char *purpose, const char *command, const char *options)
{
    if (!page->style->path)
        return;
    page_format(page, INK_PLAIN, "\n%s: ", purpose);
    page_command(page, command, options);
    page_format(page, INK_PLAIN, "\n");
}

void page_write(const struct page *page, FILE *out)
{
    SCOPED(labels_deinit)
    struct labels labels = {.recording = page->recording, .in_full = page->style->all_frames};
    VECTOR_EACH (frame, &page->frames)
        labels_add(&labels, frame->place);
    labels_resolve(&labels);

    /* One write, so that the page stays whole on an unbuffered stream that others share. */
    SCOPED(buffer_deinit) struct buffer text = {0};
    size_t done = 0;
    VECTOR_EACH (frame, &page->frames) {
        buffer_append(&text, page->text.items + done, frame->text_offset - done);
        done = frame->text_offset;
        change_ink(page, &text, INK_PLAIN, frame->ink);
        labels_append_name(&labels, &text, frame->place, frame->grain);
        labels_append_place(&labels, &text, frame->place, frame->grain, frame->ink == INK_STRONG);
        change_ink(page, &text, frame->ink, INK_PLAIN);
    }
    if (page->text.count)
        buffer_append(&text, page->text.items + done, page->text.count - done);
    fputs(buffer_text(&text), out);
}
