#include "functions/allocators.h"

#include <string.h>

#include "base/text.h"

/* The prefixes that a row's name may have. */
enum {
    BARE = 1,
    JE = 2,
    MI = 4,
    HEAP = 8, /* mi_heap_, with the heap as a first argument */
    TC = 16,
    CXX = 32,
    ALIAS = 64, /* none, but the name counts only in an allocator's own library */
    ALL = BARE | JE | MI | TC,
};

/* A letter for each argument:
 *
 *   s  a size             c  a count of that size     x  bytes that are welcome besides
 *   a  an alignment       o  the offset to align      f  jemalloc's flags
 *   p  a block            r  where to put the block   P  both: where a block is, and goes
 *   t  a string to copy   l  the most to copy of it   b  a buffer that makes a block needless
 *   S  the block's size   A  its alignment            Z  a size of the block's class
 *   -  anything else */
struct allocator_row {
    const char *name, *arguments;
    uint8_t prefixes, action, allocator, traits;
};

#define MAKES(name, prefixes, arguments, allocator, traits) \
    {#name, arguments, prefixes, ACTION_ALLOCATE, ALLOCATOR_##allocator, traits},
#define FREES(name, prefixes, arguments, allocator, traits) \
    {#name, arguments, prefixes, ACTION_FREE, ALLOCATOR_##allocator, traits},
#define DOES(name, prefixes, arguments, action) \
    {#name, arguments, prefixes, ACTION_##action, ALLOCATOR_REALLOC, 0},
#define OPERATOR_NEW(name, allocator, arguments) MAKES(name, CXX, arguments, allocator, 0)
#define OPERATOR_DELETE(name, allocator, arguments) FREES(name, CXX, arguments, allocator, 0)

// clang-format off
static const struct allocator_row rows[] = {
    MAKES(malloc,                  ALL | HEAP, "s",     MALLOC,         TRAIT_BASIC)
    MAKES(calloc,                  ALL | HEAP, "cs",    CALLOC,         TRAIT_ZEROES)
    MAKES(realloc,                 ALL | HEAP, "ps",    REALLOC,        TRAIT_FREES_AT_ZERO)
    MAKES(reallocarray,            ALL,        "pcs",   REALLOCARRAY,   TRAIT_FREES_AT_ZERO)
    MAKES(posix_memalign,          ALL,        "ras",   POSIX_MEMALIGN, 0)
    MAKES(memalign,                ALL,        "as",    MEMALIGN,       0)
    MAKES(aligned_alloc,           ALL,        "as",    ALIGNED_ALLOC,  0)
    MAKES(valloc,                  ALL,        "s",     VALLOC,         TRAIT_PAGED)
    MAKES(pvalloc,                 ALL,        "s",     PVALLOC,        TRAIT_PAGED)
    FREES(free,                    ALL,        "p",     MALLOC,         TRAIT_BASIC)
    FREES(cfree,                   ALIAS | MI | TC, "p",     MALLOC,         0)
    FREES(free_sized,              ALL,        "pS",    MALLOC,         0)
    FREES(free_aligned_sized,      ALL,        "pAS",   MALLOC,         0)
    DOES(malloc_usable_size,       ALL,        "p",     MEASURE)
    DOES(malloc_size,              ALIAS | MI | TC, "p",     MEASURE)

    MAKES(mallocx,                 BARE | JE,  "sf",    MALLOC,         TRAIT_BASIC)
    MAKES(rallocx,                 BARE | JE,  "psf",   REALLOC,        0)
    FREES(dallocx,                 BARE | JE,  "p",     MALLOC,         TRAIT_BASIC)
    FREES(sdallocx,                BARE | JE,  "pZ",    MALLOC,         TRAIT_BASIC)
    DOES(xallocx,                  BARE | JE,  "psx",   STRETCH)
    DOES(sallocx,                  BARE | JE,  "p",     MEASURE)

    MAKES(malloc_small,            MI | HEAP,  "s",     MALLOC,         0)
    MAKES(mallocn,                 MI | HEAP,  "cs",    MALLOC,         0)
    MAKES(zalloc,                  MI | HEAP,  "s",     CALLOC,         TRAIT_ZEROES | TRAIT_BASIC)
    MAKES(zalloc_small,            MI,         "s",     CALLOC,         TRAIT_ZEROES)
    MAKES(malloc_aligned,          MI | HEAP,  "sa",    MEMALIGN,       TRAIT_BASIC)
    MAKES(malloc_aligned_at,       MI | HEAP,  "sao",   MEMALIGN,       0)
    MAKES(zalloc_aligned,          MI | HEAP,  "sa",    MEMALIGN,       TRAIT_ZEROES)
    MAKES(zalloc_aligned_at,       MI | HEAP,  "sao",   MEMALIGN,       TRAIT_ZEROES)
    MAKES(calloc_aligned,          MI | HEAP,  "csa",   MEMALIGN,       TRAIT_ZEROES)
    MAKES(calloc_aligned_at,       MI | HEAP,  "csao",  MEMALIGN,       TRAIT_ZEROES)
    MAKES(_aligned_malloc,         ALIAS,      "as",    MEMALIGN,       0)
    MAKES(strdup,                  ALIAS | MI | HEAP, "t", MALLOC,         TRAIT_TEXT)
    MAKES(strndup,                 ALIAS | MI | HEAP, "tl", MALLOC,         TRAIT_TEXT)
    MAKES(mbsdup,                  MI,         "t",     MALLOC,         TRAIT_TEXT)
    MAKES(wcsdup,                  MI,         "t",     MALLOC,         TRAIT_TEXT | TRAIT_WIDE)
    MAKES(realpath,                MI | HEAP,  "-b",    MALLOC,         TRAIT_TEXT)
    MAKES(dupenv_s,                MI,         "r",     MALLOC,         TRAIT_TEXT)
    MAKES(reallocn,                MI | HEAP,  "pcs",   REALLOC,        0)
    MAKES(reallocf,                ALIAS | MI | HEAP, "ps", REALLOC,     TRAIT_FREES_FAILED)
    MAKES(reallocarr,              ALIAS | MI, "Pcs",   REALLOCARRAY,   0)
    MAKES(rezalloc,                MI | HEAP,  "ps",    REALLOC,        TRAIT_ZEROES)
    MAKES(recalloc,                MI | HEAP,  "pcs",   REALLOC,        TRAIT_ZEROES)
    MAKES(realloc_aligned,         MI | HEAP,  "psa",   REALLOC,        0)
    MAKES(realloc_aligned_at,      MI | HEAP,  "psao",  REALLOC,        0)
    MAKES(rezalloc_aligned,        MI | HEAP,  "psa",   REALLOC,        TRAIT_ZEROES)
    MAKES(rezalloc_aligned_at,     MI | HEAP,  "psao",  REALLOC,        TRAIT_ZEROES)
    MAKES(recalloc_aligned,        MI | HEAP,  "pcsa",  REALLOC,        TRAIT_ZEROES)
    MAKES(recalloc_aligned_at,     MI | HEAP,  "pcsao", REALLOC,        TRAIT_ZEROES)
    MAKES(aligned_recalloc,        MI,         "pcsa",  REALLOC,        TRAIT_ZEROES)
    MAKES(aligned_offset_recalloc, MI,         "pcsao", REALLOC,        TRAIT_ZEROES)
    MAKES(new_n,                   MI,         "cs",    NEW,            0)
    MAKES(new_realloc,             MI,         "ps",    REALLOC,        0)
    MAKES(new_reallocn,            MI,         "pcs",   REALLOC,        0)
    MAKES(alloc_new,               HEAP,       "s",     NEW,            0)
    MAKES(alloc_new_n,             HEAP,       "cs",    NEW,            0)
    FREES(free_size,               MI,         "p",     MALLOC,         0)
    FREES(free_aligned,            MI,         "p",     MALLOC,         0)
    FREES(free_size_aligned,       MI,         "p",     MALLOC,         0)
    FREES(vfree,                   ALIAS,      "p",     MALLOC,         0)
    DOES(usable_size,              MI,         "p",     MEASURE)
    DOES(expand,                   MI,         "ps",    EXPAND)
    DOES(_expand,                  MI,         "ps",    EXPAND)
    DOES(is_in_heap_region,        MI,         "p",     OWNS)
    DOES(check_owned,              MI | HEAP,  "p",     OWNS)
    DOES(contains_block,           HEAP,       "p",     OWNS)
    DOES(destroy,                  HEAP,       "",      FREE_HEAP)
    DOES(delete,                   HEAP,       "",      DROP_HEAP)
    DOES(set_default,              HEAP,       "",      ENTER_HEAP)

    MAKES(new,                     MI | TC,    "s",     NEW,            0)
    MAKES(new_nothrow,             MI | TC,    "s",     NEW,            0)
    MAKES(new_aligned,             MI | TC,    "sa",    NEW,            0)
    MAKES(new_aligned_nothrow,     MI | TC,    "sa",    NEW,            0)
    MAKES(newarray,                TC,         "s",     NEW_ARRAY,      0)
    MAKES(newarray_nothrow,        TC,         "s",     NEW_ARRAY,      0)
    MAKES(newarray_aligned,        TC,         "sa",    NEW_ARRAY,      0)
    MAKES(newarray_aligned_nothrow, TC,        "sa",    NEW_ARRAY,      0)
    MAKES(malloc_skip_new_handler, TC,         "s",     MALLOC,         0)
    FREES(delete,                  TC,         "p",     NEW,            0)
    FREES(delete_sized,            TC,         "pS",    NEW,            0)
    FREES(delete_nothrow,          TC,         "p",     NEW,            0)
    FREES(delete_aligned,          TC,         "pA",    NEW,            0)
    FREES(delete_sized_aligned,    TC,         "pSA",   NEW,            0)
    FREES(delete_aligned_nothrow,  TC,         "pA",    NEW,            0)
    FREES(deletearray,             TC,         "p",     NEW_ARRAY,      0)
    FREES(deletearray_sized,       TC,         "pS",    NEW_ARRAY,      0)
    FREES(deletearray_nothrow,     TC,         "p",     NEW_ARRAY,      0)
    FREES(deletearray_aligned,     TC,         "pA",    NEW_ARRAY,      0)
    FREES(deletearray_sized_aligned, TC,         "pSA",   NEW_ARRAY,      0)
    FREES(deletearray_aligned_nothrow, TC,         "pA",    NEW_ARRAY,      0)

    EACH_OPERATOR_NEW(OPERATOR_NEW)
    EACH_OPERATOR_DELETE(OPERATOR_DELETE)
};
// clang-format on

static const struct allocator_prefix {
    const char *text;
    uint8_t bits, maker;
} prefixes[] = {
    {"je_", JE, MAKER_JEMALLOC},        {"_rjem_", JE, MAKER_JEMALLOC},
    {"mi_heap_", HEAP, MAKER_MIMALLOC}, {"mi_", MI, MAKER_MIMALLOC},
    {"tc_", TC, MAKER_TCMALLOC},        {"__libc_", BARE | ALIAS, MAKER_ALIAS},
    {"", BARE | ALIAS, MAKER_ANY},
};

/* Counting from 1, or 0. */
static uint8_t position(const struct allocator_row *row, bool has_heap, char letter)
{
    for (const char *at = row->arguments; *at; at++)
        if (*at == letter)
            return at - row->arguments + (has_heap ? 2 : 1);
    return 0;
}

static struct allocator_function describe(const struct allocator_row *row,
                                          const struct allocator_prefix *prefix)
{
    bool has_heap = prefix->bits == HEAP;
    uint8_t both = position(row, has_heap, 'P'), rough_size = position(row, has_heap, 'Z');
    return (struct allocator_function){
        .action = row->action,
        .traits = row->traits,
        .maker = (row->prefixes & prefix->bits) == ALIAS ? MAKER_ALIAS : prefix->maker,
        .allocator = row->allocator,
        .pointer = both ? both : position(row, has_heap, 'p'),
        .result = both ? both : position(row, has_heap, 'r'),
        .size = position(row, has_heap, 's'),
        .count = position(row, has_heap, 'c'),
        .extra = position(row, has_heap, 'x'),
        .alignment = position(row, has_heap, 'a'),
        .offset = position(row, has_heap, 'o'),
        .flags = position(row, has_heap, 'f'),
        .text = position(row, has_heap, 't'),
        .limit = position(row, has_heap, 'l'),
        .buffer = position(row, has_heap, 'b'),
        .heap = has_heap ? 1 : 0,
        .stated_size = rough_size ?: position(row, has_heap, 'S'),
        .stated_alignment = position(row, has_heap, 'A'),
        .statement = rough_size ? STATES_SIZE_CLASS : STATES_EXACTLY,
    };
}

/* This is asked of every symbol of every module, so it first rules out most of them by a hash of
 * their first letters. */
static uint8_t sieve[256];

static uint8_t *sieve_entry(const char *name)
{
    uint32_t start = 0;
    for (unsigned i = 0; i < sizeof start && name[i]; i++)
        start = start << 8 | (uint8_t)name[i];
    return &sieve[hash_u64(start) % sizeof sieve];
}

bool allocator_function_find(const char *name, struct allocator_function *out)
{
    static const struct allocator_prefix of_operators = {"", CXX, MAKER_CXX};
    static bool has_sieve;
    for (size_t i = 0; !has_sieve && i < ARRAY_COUNT(rows); i++)
        *sieve_entry(rows[i].name) |= rows[i].prefixes;
    has_sieve = true;

    const struct allocator_prefix *prefix = starts_with(name, "_Z") ? &of_operators : prefixes;
    while (!starts_with(name, prefix->text))
        prefix++;
    name = after_prefix(name, prefix->text);
    if (!(*sieve_entry(name) & prefix->bits))
        return false;
    for (const struct allocator_row *row = rows; row < rows + ARRAY_COUNT(rows); row++) {
        if (row->prefixes & prefix->bits && strcmp(name, row->name) == 0) {
            *out = describe(row, prefix);
            return true;
        }
    }
    return false;
}

bool allocator_name_is_mapper(const char *name)
{
    const char *own = after_prefix(name, "_rjem_") ?: name;
    own = after_prefix(own, "je_") ?: own;
    if (starts_with_any(own, WORDS("pages_map", "os_pages_map", "pages_commit", "pages_decommit",
                                   "extent_alloc_dss", "extent_dss_", "unix_mmap", "mi_unix_mmap",
                                   "mi_os_mem_alloc", "_mi_prim_alloc", "_mi_prim_decommit",
                                   "_ZN16MmapSysAllocator5Alloc", "_ZN16SbrkSysAllocator5Alloc")))
        return true;
    return starts_with(name, "_ZN8tcmalloc") && text_contains(name, "Mmap");
}

bool allocator_name_is_housekeeper(const char *name)
{
    return starts_with_any(name, WORDS("mi_heap_new", "_ZN13TCMallocGuardC",
                                       "_ZN15MallocExtension8instanceEv")) &&
           !text_contains(name, ".");
}
