/* The words of a GHC heap, and its info tables, each fetched from the target once. */
#pragma once

#include "base/map.h"
#include "heaps/ghc/runtime.h"
#include "unwind/ghc_frame.h"

/** An info table, decoded. */
struct ghc_info {
    uint64_t address;
    uint64_t layout; /* as in struct ghc_table */
    uint64_t srt;    /* a static closure, or 0 */
    uint32_t type;
    /* If its closures are a header, then pointers, then other words: where each part ends. */
    uint32_t header_end, pointers_end, end; /* in words; all 0 otherwise */
    /* Of a function or a frame: the length and the bits of its bitmap, of any kind. */
    uint64_t bitmap_words;
    uint64_t *bitmap;

    uint32_t type_number; /* for the marker: its place among the tables of live closures */
};

DEFINE_VECTOR(ghc_info_vector, struct ghc_info *)
DEFINE_VECTOR(megablock_vector, uint64_t *)

struct ghc_memory {
    const struct target *target;
    const struct ghc_runtime *runtime;
    const struct ghc_layout *layout;
    struct range span;
    struct ghc_blocks blocks;
    bool is_settled; /* the target is at a safe point */
    bool is_frozen;  /* fetch nothing more, so that several threads may read */

    const uint64_t **megablocks;
    struct megablock_vector copies;
    struct map infos_by_address;
    struct ghc_info_vector infos; /* NULL for an address that has no table */
    struct arena arena;
};

/** Both arguments must outlive it. The target is stopped, or a copy. */
void ghc_memory_init(struct ghc_memory *memory, const struct target *target,
                     const struct ghc_runtime *runtime);
void ghc_memory_deinit(struct ghc_memory *memory);

const uint64_t *ghc_memory_fetch(struct ghc_memory *memory, size_t megablock);
struct ghc_info *ghc_memory_decode(struct ghc_memory *memory, uint64_t address);

/** The words from @address, which is aligned and in the heap, to the end of its megablock. */
static inline const uint64_t *ghc_words(struct ghc_memory *memory, uint64_t address)
{
    size_t megablock = (address - memory->span.start) / GHC_MEGABLOCK_BYTES;
    const uint64_t *words = memory->megablocks[megablock];
    if (unlikely(!words))
        words = ghc_memory_fetch(memory, megablock);
    return words + address % GHC_MEGABLOCK_BYTES / 8;
}

/** The word at any aligned address, in the heap or not; 0 if it cannot be read. */
static inline uint64_t ghc_word(struct ghc_memory *memory, uint64_t address)
{
    return likely(range_contains(memory->span, address)) ? *ghc_words(memory, address)
                                                         : target_word(memory->target, address);
}

/** Word @index after the header of the closure at @address. */
static inline uint64_t ghc_payload(struct ghc_memory *memory, uint64_t address, uint64_t index)
{
    return ghc_word(memory, address + memory->layout->header_bytes + index * 8);
}

/** NULL if @address is no info pointer. */
static inline struct ghc_info *ghc_info_at(struct ghc_memory *memory, uint64_t address)
{
    uint32_t index = map_find(&memory->infos_by_address, address, 0);
    return likely(index != NO_INDEX) ? memory->infos.items[index]
                                     : ghc_memory_decode(memory, address);
}

/** The low bits of a pointer to a closure say something about its value. */
static inline uint64_t ghc_untag(uint64_t pointer)
{
    return align_down(pointer, 8);
}

/** NULL if @pointer leads to no closure. */
static inline struct ghc_info *ghc_info_of(struct ghc_memory *memory, uint64_t pointer)
{
    return ghc_info_at(memory, ghc_word(memory, ghc_untag(pointer)));
}

static inline uint32_t ghc_type_of(struct ghc_memory *memory, uint64_t pointer)
{
    const struct ghc_info *info = ghc_info_of(memory, pointer);
    return info ? info->type : GHC_INVALID_OBJECT;
}

static inline bool ghc_is_constructor(uint32_t type)
{
    return type >= GHC_CONSTR && type <= GHC_CONSTR_NOCAF;
}

/** Reads the text that an info table refers to by the offset @place bytes before its code. */
bool ghc_info_text(const struct ghc_memory *memory, const struct ghc_info *info, unsigned place,
                   char *out, size_t capacity);

/** Reads the name of a constructor: "package:Module.Name", or a bare one of the runtime's. */
bool ghc_constructor_name(const struct ghc_memory *memory, const struct ghc_info *info, char *out,
                          size_t capacity);
