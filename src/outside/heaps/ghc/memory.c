#include "heaps/ghc/memory.h"

#include <string.h>

#include "heaps/ghc/safe_point.h"

enum {
    MOST_FIELDS = 1 << 20, /* of a constructor, a function's arguments or a frame */

    ARGUMENTS_SMALL_BITMAP = 0,
    ARGUMENTS_LARGE_BITMAP = 1,
};

/* The other kinds of argument list: P is a word that is a pointer, and N one that is not. */
static const char *const standard_arguments[] = {
    [2] = "",   "",    "N",   "P",   "N",    "N",     "N",      "NN",      "NNNN",
    "NNNNNNNN", "NN",  "NP",  "PN",  "PP",   "NNN",   "NNP",    "NPN",     "NPP",
    "PNN",      "PNP", "PPN", "PPP", "PPPP", "PPPPP", "PPPPPP", "PPPPPPP", "PPPPPPPP",
};

void ghc_memory_init(struct ghc_memory *memory, const struct target *target,
                     const struct ghc_runtime *runtime)
{
    struct range span = runtime->heap;
    *memory = (struct ghc_memory){
        .target = target,
        .runtime = runtime,
        .layout = runtime->build.layout,
        .span = span,
        .is_settled = ghc_is_at_safe_point(runtime, target),
        .megablocks = NEW_ARRAY(const uint64_t *, range_size(span) / GHC_MEGABLOCK_BYTES),
    };
    ghc_blocks_read(&memory->blocks, target, span);
}

void ghc_memory_deinit(struct ghc_memory *memory)
{
    ghc_blocks_deinit(&memory->blocks);
    free(memory->megablocks);
    VECTOR_EACH (copy, &memory->copies)
        free(*copy);
    megablock_vector_deinit(&memory->copies);
    map_deinit(&memory->infos_by_address);
    ghc_info_vector_deinit(&memory->infos);
    arena_deinit(&memory->arena);
}

const uint64_t *ghc_memory_fetch(struct ghc_memory *memory, size_t megablock)
{
    static uint64_t zeros[GHC_MEGABLOCK_BYTES / 8];
    if (memory->is_frozen)
        return zeros;
    uint64_t address = memory->span.start + megablock * GHC_MEGABLOCK_BYTES;
    struct bytes view = target_view(memory->target, address);
    if (view.count >= GHC_MEGABLOCK_BYTES && (uintptr_t)view.start % 8 == 0)
        return memory->megablocks[megablock] = (const uint64_t *)view.start;
    uint64_t *copy = NEW_ARRAY(uint64_t, GHC_MEGABLOCK_BYTES / 8);
    target_read(memory->target, address, copy, GHC_MEGABLOCK_BYTES);
    megablock_vector_push(&memory->copies, copy);
    return memory->megablocks[megablock] = copy;
}

static bool set_small_bitmap(struct ghc_memory *memory, struct ghc_info *info, uint64_t bitmap)
{
    info->bitmap_words = ghc_bitmap_words(bitmap);
    bitmap >>= GHC_BITMAP_SHIFT;
    info->bitmap = arena_copy(&memory->arena, &bitmap, sizeof bitmap);
    return true;
}

static bool set_large_bitmap(struct ghc_memory *memory, struct ghc_info *info, int32_t offset)
{
    info->bitmap_words = target_word(memory->target, info->address + offset);
    if (info->bitmap_words > MOST_FIELDS)
        return false;
    size_t bytes = (info->bitmap_words / 64 + 1) * 8;
    info->bitmap = arena_allocate(&memory->arena, bytes);
    target_read(memory->target, info->address + offset + 8, info->bitmap, bytes);
    return true;
}

static bool set_arguments(struct ghc_memory *memory, struct ghc_info *info)
{
    uint64_t table = info->address - memory->layout->info_bytes;
    uint32_t kind = target_word(memory->target, table - 8);
    uint64_t bitmap = target_word(memory->target, table - 16);
    if (kind == ARGUMENTS_SMALL_BITMAP)
        return set_small_bitmap(memory, info, bitmap);
    if (kind == ARGUMENTS_LARGE_BITMAP)
        return set_large_bitmap(memory, info, (int32_t)bitmap);
    if (kind >= ARRAY_COUNT(standard_arguments))
        return false;
    const char *pattern = standard_arguments[kind];
    bitmap = strlen(pattern);
    for (unsigned i = 0; pattern[i]; i++)
        bitmap |= (uint64_t)(pattern[i] == 'N') << (GHC_BITMAP_SHIFT + i);
    return set_small_bitmap(memory, info, bitmap);
}

static bool set_parts(struct ghc_info *info, uint32_t header_words, uint32_t pointers,
                      uint32_t others)
{
    info->header_end = header_words;
    info->pointers_end = header_words + pointers;
    info->end = header_words + pointers + others;
    return pointers <= MOST_FIELDS && others <= MOST_FIELDS;
}

static bool decode_layout(struct ghc_memory *memory, struct ghc_info *info, int32_t srt_offset)
{
    uint32_t header = memory->layout->header_bytes / 8;
    uint32_t pointers = info->layout, others = info->layout >> 32;
    uint64_t srt = srt_offset ? info->address + srt_offset : 0;
    switch (info->type) {
    case GHC_FUN ... GHC_FUN_STATIC:
        info->srt = srt;
        return set_parts(info, header, pointers, others) && set_arguments(memory, info);
    case GHC_THUNK ... GHC_THUNK_STATIC: /* a thunk keeps a word for its result */
        info->srt = srt;
        return set_parts(info, header + 1, pointers, others);
    case GHC_THUNK_SELECTOR:
        return set_parts(info, header + 1, 1, 0);
    case GHC_CONSTR ... GHC_CONSTR_NOCAF:
    case GHC_IND ... GHC_IND_STATIC:
    case GHC_BLOCKING_QUEUE ... GHC_TVAR:
    case GHC_MUT_VAR_CLEAN ... GHC_MUT_PRIM:
        return set_parts(info, header, pointers, others);
    case GHC_RET_BIG:
        info->srt = srt;
        return set_large_bitmap(memory, info, (int32_t)info->layout);
    case GHC_CONTINUATION:
        return set_arguments(memory, info);
    default:
        if (!ghc_is_small_frame(info->type))
            return info->type != GHC_INVALID_OBJECT && info->type < GHC_TYPE_COUNT;
        info->srt = srt;
        return set_small_bitmap(memory, info, info->layout);
    }
}

struct ghc_info *ghc_memory_decode(struct ghc_memory *memory, uint64_t address)
{
    const struct target_mapping *mapping = target_find_mapping(memory->target, address);
    struct ghc_table table;
    if (memory->is_frozen || !mapping || !mapping->executable ||
        target_read(memory->target, address - sizeof table, &table, sizeof table) != sizeof table)
        return NULL;
    struct ghc_info info = {
        .address = address, .layout = table.layout, .type = table.type, .type_number = NO_INDEX};
    struct ghc_info *kept = decode_layout(memory, &info, table.srt_offset)
                                ? arena_copy(&memory->arena, &info, sizeof info)
                                : NULL;
    map_intern(&memory->infos_by_address, address, 0, ghc_info_vector_push(&memory->infos, kept));
    return kept;
}

bool ghc_info_text(const struct ghc_memory *memory, const struct ghc_info *info, unsigned place,
                   char *out, size_t capacity)
{
    int32_t offset = (int32_t)target_word(memory->target, info->address - place);
    return offset && ghc_read_text(memory->target, info->address + offset, out, capacity) && out[0];
}

bool ghc_constructor_name(const struct ghc_memory *memory, const struct ghc_info *info, char *out,
                          size_t capacity)
{
    return ghc_is_constructor(info->type) &&
           ghc_info_text(memory, info, memory->layout->info_bytes + 8, out, capacity);
}
