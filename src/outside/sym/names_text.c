/* The answers of `dowse sym` as text. */
#include "sym/names_output.h"

#include <inttypes.h>
#include <string.h>

#include "report/text.h"

/* Our own @words, and then a @name that came from the program. */
/* This runs for every frame, where formatting would cost a tenth of the whole lookup. */
static void append(struct buffer *out, const char *words)
{
    buffer_append(out, words, strlen(words));
}

static void append_name(struct buffer *out, const char *words, const char *name)
{
    append(out, words);
    text_append_safe(out, name);
}

static void append_distance(struct buffer *out, uint64_t bytes)
{
    if (bytes)
        buffer_format(out, "+0x%" PRIx64, bytes);
}

void names_text_function(struct buffer *out, const struct answer *answer,
                         const struct source_frame *frame)
{
    if (answer->uncertain)
        append(out, "probably ");
    if (frame->function)
        text_append_safe(out, frame->function);
    else if (!frame->inlined && answer->code.function_start)
        buffer_format(out, "<function at 0x%" PRIx64 ">", answer->code.function_start);
    else
        append(out, "??");
}

void names_text_source(struct buffer *out, const char *file, uint32_t line)
{
    text_append_safe(out, file);
    if (line)
        buffer_format(out, ":%" PRIu32, line);
}

static void append_heading(struct buffer *out, const struct answer *answer)
{
    buffer_format(out, "0x%" PRIx64, answer->address);
    if (answer->biased && answer->module->bias)
        buffer_format(out, " - 0x%" PRIx64 " (load bias, from %s) = 0x%" PRIx64,
                      answer->module->bias, answer->module->bias_source, answer->offset);
    if (answer->origin)
        append_name(out, " in ", answer->origin);
    if (answer->module && answer->module->map && !answer->module->bias_source &&
        space_module_is_movable(answer->module))
        append(out, " (with no --base, taken as an address in the map)");
    buffer_push(out, '\n');
}

static void append_variable(struct buffer *out, const struct answer *answer)
{
    const struct variable *variable = &answer->variable;
    append_name(out, answer->uncertain ? "probably " : "", variable->name);
    append_distance(out, answer->offset - variable->start);
    append(out, "  [variable");
    if (variable->size_bytes)
        buffer_format(out, " of %s", text_counted(variable->size_bytes, "byte").text);
    if (answer->section)
        append_name(out, " in ", answer->section);
    buffer_push(out, ']');
}

static void append_frame(struct buffer *out, const struct answer *answer,
                         const struct source_frame *frame)
{
    names_text_function(out, answer, frame);
    uint64_t start = answer->code.function_start;
    if (frame->file) {
        append(out, " at ");
        names_text_source(out, frame->file, frame->line);
    } else if (!frame->inlined && start && start <= answer->offset) {
        append_distance(out, answer->offset - start);
    }
    if (frame->inlined)
        append(out, "  [inlined]");
}

void names_text_answer(struct buffer *out, const struct answer *answer)
{
    append_heading(out, answer);
    for (size_t i = 0; i < answer->code.frame_count; i++) {
        append(out, i ? "\n    " : "    ");
        if (answer->variable.name)
            append_variable(out, answer);
        else
            append_frame(out, answer, &answer->code.frames[i]);
    }
    if (answer->object)
        append_name(out, "  from ", answer->object);
    if (answer->note.count) {
        AUTO(free) char *note = memory_format("%.*s", (int)answer->note.count, answer->note.items);
        append_name(out, "\n    (", note);
        buffer_push(out, ')');
    }
    buffer_push(out, '\n');
}

static void append_definition(struct buffer *out, const struct symbol_definition *definition)
{
    const struct space_module *module = definition->module;
    buffer_format(out, "\n0x%" PRIx64 " in ", definition->address);
    text_append_safe(out, module->path);
    if (module->bias && !definition->thread_local)
        buffer_format(out, ", loaded at 0x%" PRIx64, definition->address + module->bias);
    append_name(out, "\n    ", definition->name);
    if (strcmp(definition->name, definition->symbol) != 0)
        text_format_safe(out, "  [%s]", definition->symbol);
    buffer_format(out, "\n    %s%s%s", definition->binding ?: "", definition->binding ? " " : "",
                  definition->kind);
    if (definition->size_bytes)
        buffer_format(out, " of %s", text_counted(definition->size_bytes, "byte").text);
    if (definition->file) {
        append(out, ", from ");
        names_text_source(out, definition->file, definition->line);
    }
    VECTOR_EACH (alias, &definition->aliases)
        append_name(out, alias == definition->aliases.items ? "\n    an alias of " : ", ", *alias);
    VECTOR_EACH (reason, &definition->reasons)
        append_name(out, "\n    ", *reason);
    buffer_push(out, '\n');
}

void names_text_definitions(struct buffer *out, const struct definitions *found, const char *name)
{
    text_append_safe(out, name);
    buffer_format(out, " has %s\n", text_counted(found->list.count, "definition").text);
    VECTOR_EACH (definition, &found->list)
        append_definition(out, definition);
}
