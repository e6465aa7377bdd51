/* The answers of `dowse sym` as JSON, each on one line. */
#include "sym/names_output.h"

#include "report/json.h"

static void write_frames(struct json *json, const struct answer *answer)
{
    JSON_OBJECTS (json, "frames", i, answer->code.frame_count) {
        const struct source_frame *frame = &answer->code.frames[i];
        json_string(json, "function", frame->function);
        json_string(json, "file", frame->file);
        json_number_if(json, "line", frame->line, frame->line);
        json_string(json, "module", answer->origin);
        json_address(json, "offset", answer->offset);
        json_bool(json, "inlined", frame->inlined);
        json_string(json, "symbol", frame->symbol);
    }
}

void names_json_answer(FILE *out, struct answer *answer)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    json_address(&json, "address", answer->address);
    write_frames(&json, answer);
    if (answer->biased)
        json_address(&json, "bias", answer->module->bias);
    if (answer->code.function_start)
        json_address(&json, "function_start", answer->code.function_start);
    if (answer->variable.name) {
        json_begin_object(&json, "variable");
        json_string(&json, "name", answer->variable.name);
        json_address(&json, "start", answer->variable.start);
        json_number_if(&json, "size", answer->variable.size_bytes, answer->variable.size_bytes);
        json_end_object(&json);
    }
    if (answer->object)
        json_string(&json, "object", answer->object);
    if (answer->uncertain)
        json_bool(&json, "uncertain", true);
    if (answer->note.count)
        json_string(&json, "note", buffer_text(&answer->note));
    const char *advice =
        answer->note.count && answer->module ? answer_advice(answer->module) : NULL;
    if (advice)
        json_string(&json, "advice", advice);
    json_end_object(&json);
}

void names_json_refusal(FILE *out, const char *input, const char *reason)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    json_null(&json, "address");
    json_raw(&json, "frames", "[]");
    json_string(&json, "input", input);
    json_string(&json, "error", reason);
    json_end_object(&json);
}

void names_json_definitions(FILE *out, const struct definitions *found, const char *name)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    json_string(&json, "name", name);
    JSON_EACH (&json, "definitions", definition, &found->list) {
        uint64_t bias = definition->thread_local ? 0 : definition->module->bias;
        json_string(&json, "name", definition->name);
        json_string(&json, "symbol", definition->symbol);
        json_string(&json, "module", definition->module->path);
        json_address(&json, "address", definition->address + bias);
        json_address(&json, "offset", definition->address);
        json_number_if(&json, "size", definition->size_bytes, definition->size_bytes);
        json_string(&json, "kind", definition->kind);
        json_string(&json, "binding", definition->binding);
        json_bool(&json, "exported", definition->exported);
        json_string(&json, "file", definition->file);
        json_number_if(&json, "line", definition->line, definition->line);
        json_strings(&json, "aliases", &definition->aliases);
        json_strings(&json, "reasons", &definition->reasons);
    }
    json_end_object(&json);
}
