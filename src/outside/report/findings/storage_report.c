#include "report/findings/storage_report.h"

#include "report/text.h"

static const char *const storage_names[STORAGE_KIND_COUNT] = {
    [STORAGE_GLOBAL] = "variable",
    [STORAGE_LOCAL] = "variable",
    [STORAGE_ALLOCA] = "alloca",
    [STORAGE_UNNAMED] = "unnamed",
    [STORAGE_RETURN_ADDRESS] = "return address",
    [STORAGE_SAVED_REGISTER] = "saved register",
    [STORAGE_CANARY] = "canary",
    [STORAGE_DEAD] = "dead frame",
};

const char *storage_title(const struct memory_error *error)
{
    bool is_global = error->storage.kind == STORAGE_GLOBAL;
    if (error->storage.kind && error->kind == MEMORY_OVERFLOW)
        return is_global ? "Global overflow" : "Stack buffer overflow";
    if (error->storage.kind && error->kind == MEMORY_UNDERFLOW)
        return is_global ? "Global underflow" : "Stack buffer underflow";
    return NULL;
}

static void append_object(struct buffer *out, const struct recording *recording,
                          const struct error_storage *storage)
{
    const char *name = recording_text(recording, storage->name);
    const char *sharers = recording_text(recording, storage->sharers);
    if (sharers && !name) {
        text_format_safe(out, "a slot%s%s in %s that these variables share: %s",
                         storage->bytes ? " of " : "",
                         storage->bytes ? text_counted(storage->bytes, "byte").text : "",
                         recording_text(recording, storage->function) ?: "a function", sharers);
        return;
    }
    if (name)
        text_format_safe(out, "`%s`, ", name);
    buffer_format(out, "%s of %s",
                  storage->kind == STORAGE_GLOBAL    ? "a global"
                  : storage->kind == STORAGE_UNNAMED ? "an unnamed part of the frame"
                  : storage->kind != STORAGE_ALLOCA  ? "a local"
                  : name                             ? "an array"
                                                     : "a block from alloca",
                  text_counted(storage->bytes, "byte").text);
    if (storage->function)
        text_format_safe(out, " in %s", recording_text(recording, storage->function));
    if (storage->file)
        text_format_safe(out, ", %s at %s:%u", name ? "declared" : "made",
                         path_base(recording_text(recording, storage->file)), storage->line);
    if (sharers)
        text_format_safe(out, ", which shares its slot with %s", sharers);
}

static void append_beside(struct buffer *out, const struct recording *recording,
                          const struct memory_error *error)
{
    const struct error_storage *storage = &error->storage;
    uint64_t end = storage->address + storage->bytes;
    if (error->address < storage->address)
        buffer_format(out, "is %s before ",
                      text_counted(storage->address - error->address, "byte").text);
    else if (error->address >= end)
        buffer_format(out, "is %s after ", text_counted(error->address - end, "byte").text);
    else
        buffer_format(out, "is %s inside ",
                      text_counted(error->address - storage->address, "byte").text);
    append_object(out, recording, storage);
    if (error->address >= storage->address && error->address < end)
        buffer_format(out, ", and the access ends %s past it",
                      text_counted(error->address + error->size_bytes - end, "byte").text);
}

void storage_append_whereabouts(struct buffer *out, const struct recording *recording,
                                const struct memory_error *error)
{
    const struct error_storage *storage = &error->storage;
    if (storage_is_object(storage)) {
        append_beside(out, recording, error);
    } else if (storage->kind == STORAGE_DEAD && (storage->bytes || storage->sharers)) {
        buffer_format(out, "is in ");
        append_object(out, recording, storage);
        buffer_format(out, ". That function has returned");
    } else if (storage->kind == STORAGE_DEAD) {
        buffer_format(out, "is %s below the stack pointer, in a frame that has returned",
                      text_counted(storage->address - error->address, "byte").text);
        if (storage->function)
            text_format_safe(out, ", that of %s", recording_text(recording, storage->function));
    } else {
        text_format_safe(out, "is past the locals of %s, and the write destroys %s %s",
                         recording_text(recording, storage->function) ?: "a function",
                         storage->kind == STORAGE_SAVED_REGISTER ? "a" : "its",
                         storage_names[storage->kind]);
    }
}

void storage_write_json(struct json *json, const struct recording *recording,
                        const struct memory_error *error)
{
    const struct error_storage *storage = &error->storage;
    if (!storage->kind && !error->has_block) {
        json_null(json, "object");
        return;
    }
    json_begin_object(json, "object");
    json_string(json, "kind",
                !storage->kind                    ? "heap"
                : storage->kind == STORAGE_GLOBAL ? "global"
                                                  : "stack");
    json_string(json, "name", recording_text(recording, storage->name ?: error->field));
    json_number_if(json, "size",
                   !storage->kind || storage_is_object(storage) ||
                       (storage->kind == STORAGE_DEAD && storage->bytes),
                   storage->kind ? storage->bytes : error->block_bytes);
    json_string(json, "what", storage->kind ? storage_names[storage->kind] : "block");
    json_string(json, "function", recording_text(recording, storage->function));
    json_string(json, "file", recording_text(recording, storage->file));
    json_number_if(json, "line", storage->line, storage->line);
    json_string(json, "shared_with", recording_text(recording, storage->sharers));
    json_end_object(json);
}
