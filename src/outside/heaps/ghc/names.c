#include "heaps/ghc/names.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_NAMED_THREADS = 32,
    LONGEST_NAME = 1024,
    /* In a profiled program: how far before its code a table refers to its description. */
    DESCRIPTION_PLACE = 24,
};

#define TYPE_NAME(name) #name,
static const char *const type_names[] = {GHC_TYPES(TYPE_NAME)};

void ghc_names_init(struct ghc_names *names, struct ghc_memory *memory,
                    const struct ghc_naming *naming, const struct ghc_roots *roots)
{
    *names = (struct ghc_names){.memory = memory,
                                .naming = naming,
                                .has_many_threads = roots->thread_count > MOST_NAMED_THREADS};
    VECTOR_EACH (root, &roots->all)
        if (root->kind == GHC_ROOT_CAF)
            ghc_info_at(memory, ghc_payload(memory, root->code, CAF_THUNK_INFO));
    ghc_provenance_init(&names->provenance, memory);
}

void ghc_names_deinit(struct ghc_names *names)
{
    ghc_provenance_deinit(&names->provenance);
    map_deinit(&names->roots_by_code);
}

static uint32_t intern(const struct ghc_names *names, const char *text)
{
    return text && text[0] ? strings_intern(names->naming->strings, text) : NO_STRING;
}

/* The runtime's own code is not where a closure comes from. */
static bool is_runtime_code(const struct source_frame *frame)
{
    return frame->symbol &&
           (starts_with(frame->symbol, "stg_") || starts_with(frame->symbol, "__stg_"));
}

static void find_origin(const struct ghc_names *names, uint64_t code, struct info_origin *out)
{
    ghc_provenance_find(&names->provenance, code, out);
    uint64_t bias;
    struct symbolizer *symbolizer = names->naming->find_module(names->naming->context, code, &bias);
    if (!symbolizer)
        return;
    struct code_place place = symbolizer_lookup(symbolizer, code - bias);
    const struct source_frame *outer = &place.frames[place.frame_count - 1];
    if (outer->symbol)
        snprintf(out->table, sizeof out->table, "%s", outer->symbol);
    /* A constructor has no code of its own, and would get the line of its neighbour's. */
    const struct ghc_info *info = ghc_info_at(names->memory, code);
    if (is_runtime_code(outer) || (info && ghc_is_constructor(info->type)))
        return;
    if (!out->binding[0] && outer->function)
        snprintf(out->binding, sizeof out->binding, "%s", outer->function);
    if (!out->src[0] && place.frames->file && place.frames->line)
        snprintf(out->src, sizeof out->src, "%s:%" PRIu32, place.frames->file, place.frames->line);
}

static const char *familiar_name(uint32_t type)
{
    switch (type) {
    case GHC_MUT_VAR_CLEAN ... GHC_MUT_VAR_DIRTY:
        return "IORef";
    case GHC_MVAR_CLEAN ... GHC_MVAR_DIRTY:
        return "MVar";
    case GHC_TVAR:
        return "TVar";
    case GHC_ARR_WORDS:
        return "ByteArray";
    case GHC_MUT_ARR_PTRS_CLEAN ... GHC_MUT_ARR_PTRS_FROZEN_CLEAN:
        return "Array";
    case GHC_SMALL_MUT_ARR_PTRS_CLEAN ... GHC_SMALL_MUT_ARR_PTRS_FROZEN_CLEAN:
        return "SmallArray";
    case GHC_WEAK:
        return "Weak";
    case GHC_TSO:
        return "ThreadId";
    case GHC_COMPACT_NFDATA:
        return "Compact";
    default:
        return type_names[type];
    }
}

/* The box around a mutable cell goes by the cell's name. */
static const char *name_constructor(const char *constructor)
{
    bool is_box = strcmp(constructor, "GHC.STRef.STRef") == 0 ||
                  strcmp(constructor, "GHC.Internal.STRef.STRef") == 0;
    return is_box ? "IORef" : constructor;
}

struct object_type ghc_name_type(struct ghc_names *names, const struct ghc_info *info)
{
    struct info_origin origin;
    find_origin(names, info->address, &origin);
    struct object_type type = {
        .closure = intern(names, type_names[info->type]),
        .info_name = intern(names, origin.table),
        .info_address = info->address - names->memory->layout->info_bytes,
        .src = intern(names, origin.src),
    };
    char text[LONGEST_NAME];
    if (ghc_constructor_name(names->memory, info, text, sizeof text)) {
        const char *colon = strchr(text, ':'), *constructor = colon ? colon + 1 : text;
        type.constructor = intern(names, constructor);
        type.name = intern(names, name_constructor(constructor));
        return type;
    }
    bool is_thunk = info->type >= GHC_THUNK && info->type <= GHC_THUNK_STATIC;
    bool has_code = is_thunk || (info->type >= GHC_FUN && info->type <= GHC_FUN_STATIC);
    if (has_code && !type.info_name && names->memory->layout->is_profiled &&
        ghc_info_text(names->memory, info, DESCRIPTION_PLACE, text, sizeof text))
        type.info_name = intern(names, text);
    if (has_code && origin.binding[0])
        snprintf(text, sizeof text, "%s %s", is_thunk ? "thunk" : "function", origin.binding);
    else
        snprintf(text, sizeof text, "%s", familiar_name(info->type));
    type.name = intern(names, text);
    return type;
}

static void describe_thread(const struct ghc_names *names, uint64_t thread, struct buffer *out)
{
    struct ghc_memory *memory = names->memory;
    unsigned label_place = memory->layout->thread.label;
    uint64_t label = label_place ? ghc_word(memory, thread + label_place) : 0;
    char text[64];
    size_t length = label ? min_u64(ghc_payload(memory, label, 0), sizeof text) : 0;
    length = target_read(memory->target, label + memory->layout->header_bytes + 8, text, length);
    if (length)
        buffer_format(out, "Haskell thread \"%.*s\"", (int)length, text);
    else if (names->has_many_threads)
        buffer_format(out, "Haskell threads");
    else
        buffer_format(out, "Haskell thread %" PRIu32,
                      (uint32_t)ghc_word(memory, thread + memory->layout->thread.id));
}

static void describe_frame(const struct ghc_names *names, const struct ghc_root *root,
                           struct buffer *out)
{
    struct info_origin origin;
    origin.binding[0] = origin.src[0] = '\0';
    if (root->code)
        find_origin(names, root->code, &origin);
    const char *where = origin.binding[0] ? origin.binding : basename(origin.src);
    if (where[0])
        buffer_format(out, "%s in ", where);
    describe_thread(names, root->thread, out);
}

static void describe_caf(const struct ghc_names *names, uint64_t closure, struct buffer *out)
{
    uint64_t bias = 0;
    struct symbolizer *symbolizer =
        names->naming->find_module(names->naming->context, closure, &bias);
    struct variable variable;
    if (symbolizer && symbolizer_variable(symbolizer, closure - bias, &variable)) {
        buffer_format(out, "%s", variable.name);
        return;
    }
    struct info_origin origin;
    find_origin(names, ghc_payload(names->memory, closure, CAF_THUNK_INFO), &origin);
    const struct target_mapping *mapping = target_find_mapping(names->memory->target, closure);
    if (origin.binding[0])
        buffer_format(out, "a CAF in %s", origin.binding);
    else if (origin.src[0])
        buffer_format(out, "the CAF at %s", basename(origin.src));
    else
        buffer_format(out, "the CAF at %s+0x%" PRIx64, mapping ? basename(mapping->path) : "",
                      closure - bias);
}

static uint32_t describe_root(const struct ghc_names *names, const struct ghc_root *root)
{
    static const char *const texts[] = {
        [GHC_ROOT_STABLE_POINTER] = "a StablePtr",
        [GHC_ROOT_STATIC_KEY] = "a weak pointer with a static key",
        [GHC_ROOT_FINALIZER] = "a finalizer that has yet to run",
    };
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (root->kind == GHC_ROOT_CAF)
        describe_caf(names, root->code, &text);
    else if (root->thread)
        describe_frame(names, root, &text);
    else
        return intern(names, texts[root->kind]);
    return intern(names, buffer_text(&text));
}

struct root_name ghc_name_root(struct ghc_names *names, const struct ghc_root *root)
{
    uint32_t which =
        root->thread ? (root->thread - names->memory->span.start) / 64 + 16 : root->kind;
    uint32_t text = map_find(&names->roots_by_code, root->code, which);
    if (text == NO_INDEX)
        text = map_intern(&names->roots_by_code, root->code, which, describe_root(names, root));
    bool is_weak = root->kind == GHC_ROOT_FINALIZER;
    /* The frames of Haskell threads are not ordered, but they all yield to a CAF. */
    return (struct root_name){.holder = text,
                              .text = text,
                              .is_typed = !root->is_guess,
                              .is_weak = is_weak,
                              .frame = root->thread != 0};
}
