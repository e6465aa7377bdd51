#include "report/page.h"

#include "analysis/sites/function_name.h"
#include "report/source.h"

enum {
    MOST_NAMED_FILES = 5
};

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
    arena_deinit(&page->safe_texts);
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

void page_line(struct page *page, enum ink ink, const char *format, ...)
{
    AUTO(free) char *text = FORMAT_ARGUMENTS(format);
    page_format(page, ink, "%s", text);
    page_plain(page, "\n");
}

const char *page_clipped(struct page *page, const char *text, size_t most_characters)
{
    SCOPED(buffer_deinit) struct buffer safe = {0};
    text_append_clipped(&safe, text ?: "(unknown)",
                        page->style->all_frames ? SIZE_MAX : most_characters);
    return arena_string(&page->safe_texts, buffer_text(&safe), safe.count);
}

const char *page_safe(struct page *page, const char *text)
{
    return page_clipped(page, text, SIZE_MAX);
}

const char *page_string(struct page *page, uint32_t string)
{
    return page_safe(page, recording_text(page->recording, string));
}

const char *page_name(struct page *page, const char *name, size_t most_bytes)
{
    SCOPED(buffer_deinit) struct buffer shorter = {0};
    name_shorten(&shorter, name ?: "(unknown)", page->style->all_frames ? SIZE_MAX : most_bytes);
    return page_safe(page, buffer_text(&shorter));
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
    page_plain(page, "\n");
}

static void add_warning(struct page *page, const char *sentence)
{
    page_format(page, INK_DOUBTFUL, "Warning: ");
    page_plain(page, "%s\n", page_safe(page, sentence));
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
    page_deinit(&page);
}

bool page_may_clear(const struct page *page)
{
    return verdict_is_complete(page->recording) && !page->style->verdict_limit;
}

void page_all_clear(struct page *page, const char *sentence, const char *finding)
{
    if (page_may_clear(page))
        page_line(page, INK_GOOD, "%s", sentence);
    else
        page_line(page, INK_DOUBTFUL, "dowse saw no %s %s, which is not the whole run.", finding,
                  verdict_is_complete(page->recording) ? page->style->verdict_limit
                                                       : "in what it could check");
}

/* Whether all that the advice says is that the module has no debug information. */
static bool is_usual_advice(const char *advice)
{
    return text_contains(advice, ": rebuild it with -g") && ends_with(advice, "with --debug-dir");
}

static void print_usual_advice(struct page *page, const struct text_vector *files)
{
    size_t shown = files->count > MOST_NAMED_FILES + 1 ? MOST_NAMED_FILES : files->count;
    for (size_t i = 0; i < shown; i++)
        page_plain(page, "%s%s",
                   !i                     ? ""
                   : i + 1 < files->count ? ", "
                                          : " and ",
                   page_safe(page, files->items[i]));
    if (shown < files->count)
        page_plain(page, " and %zu more", files->count - shown);
    page_plain(page, " have no debug information: rebuild them with -g, install their debug "
                     "packages, or use --debug-dir\n");
}

void page_advice(struct page *page)
{
    const struct recording *recording = page->recording;
    SCOPED(map_deinit) struct map given = {0};
    SCOPED(u32_vector_deinit) struct u32_vector modules = {0};
    size_t usual_count = 0;
    VECTOR_EACH (module, &recording->modules) {
        uint32_t index = module - recording->modules.items;
        if (!page->lacks_names[index] || !module->advice || !module->path ||
            !map_add(&given, module->path, module->advice))
            continue;
        u32_vector_push(&modules, index);
        usual_count += is_usual_advice(recording_text(recording, module->advice));
    }
    if (modules.count)
        page_plain(page, "\n");
    SCOPED(text_vector_deinit) struct text_vector usual = {0};
    VECTOR_EACH (index, &modules) {
        const struct module *module = &recording->modules.items[*index];
        const char *file = path_base(recording_text(recording, module->path));
        if (usual_count > 1 && is_usual_advice(recording_text(recording, module->advice)))
            text_vector_push(&usual, file);
        else
            page_plain(page, "%s: %s\n", page_safe(page, file), page_string(page, module->advice));
    }
    if (usual.count)
        print_usual_advice(page, &usual);
}

static void append_choices(const struct page *page, struct buffer *out, const char *option,
                           const struct u32_vector *values)
{
    VECTOR_EACH (value, values) {
        buffer_format(out, " %s ", option);
        text_append_quoted(out, recording_text(page->recording, *value));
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
    append_choices(page, &word, "--alloc-fn", &page->recording->chosen_allocators);
    append_choices(page, &word, "--mine", &page->recording->chosen_as_mine);
    page_format(page, INK_STRONG, "dowse %s %s%s%s%s", command, path[0] == '-' ? "./" : "",
                buffer_text(&word), *options ? " " : "", options);
}

void page_next(struct page *page, const char *purpose, const char *command, const char *options)
{
    if (!page->style->path)
        return;
    page_plain(page, "\n%s: ", purpose);
    page_command(page, command, options);
    page_plain(page, "\n");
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
