#include "names/elf/traits.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "names/elf/elf_segments.h"

static const struct {
    const char *symbol, *allocator;
} allocators[] = {
    {"_rjem_malloc", "jemalloc"},
    {"_rjem_mallocx", "jemalloc"},
    {"je_malloc", "jemalloc"},
    {"je_mallocx", "jemalloc"},
    {"mallocx", "jemalloc"},
    {"mi_malloc", "mimalloc"},
    {"mi_malloc_aligned", "mimalloc"},
    {"tc_malloc", "tcmalloc"},
    {"TCMallocInternalMalloc", "tcmalloc"},
    {"sn_malloc", "snmalloc"},
    {"sn_rust_alloc", "snmalloc"},
    {"rpmalloc", "rpmalloc"},
    {"dlmalloc", "dlmalloc"},
    {"scalable_malloc", "tbbmalloc"},
};

static const char *find_allocator(const struct elf_file *file)
{
    for (size_t i = 0; i < ARRAY_COUNT(allocators); i++)
        if (elf_segments_export(file, allocators[i].symbol))
            return allocators[i].allocator;
    struct elf_symbols symbols = elf_file_symbols(file, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        struct elf_symbol symbol = elf_symbols_get(&symbols, i);
        if (symbol.type != STT_FUNC || symbol.section == SHN_UNDEF)
            continue;
        for (size_t j = 0; j < ARRAY_COUNT(allocators); j++)
            if (symbol.name[0] == allocators[j].symbol[0] &&
                strcmp(symbol.name, allocators[j].symbol) == 0)
                return allocators[j].allocator;
    }
    return NULL;
}

/* Whether @head occurs with text that passes @test right after it. dowse's own file holds each
 * head too, with nothing after it. */
static bool holds(const struct elf_section *section, const char *head,
                  bool (*test)(struct bytes rest))
{
    struct bytes rest = section ? section->stored : (struct bytes){0};
    size_t length = strlen(head);
    for (const uint8_t *at; rest.count && (at = memmem(rest.start, rest.count, head, length));) {
        rest = (struct bytes){at + length, rest.start + rest.count - at - length};
        if (test(rest))
            return true;
    }
    return false;
}

static bool is_digit(struct bytes rest)
{
    return rest.count && isdigit(rest.start[0]);
}

static bool is_conversion(struct bytes rest)
{
    return rest.count && rest.start[0] == '%';
}

static bool is_rust_source(struct bytes rest)
{
    size_t length = 0;
    while (length < rest.count && (islower(rest.start[length]) || rest.start[length] == '/'))
        length++;
    return bytes_equal(bytes_slice(rest, length, 3), (struct bytes){(const uint8_t *)".rs", 3});
}

/* Whether the file could call a function whose name starts with @prefix. A static one could. */
static bool may_call(const struct elf_file *file, const char *prefix)
{
    struct elf_symbols symbols = elf_file_symbols(file, SHT_DYNSYM);
    for (size_t i = 0; i < symbols.count; i++) {
        struct elf_symbol symbol = elf_symbols_get(&symbols, i);
        if (symbol.section == SHN_UNDEF && starts_with(symbol.name, prefix))
            return true;
    }
    return symbols.count <= 1;
}

static bool is_capital(struct bytes rest)
{
    return rest.count && isupper(rest.start[0]);
}

/* In a stripped file, an allocator still has the start of its complaints. */
static const char *find_stripped_allocator(const struct elf_file *file,
                                           const struct elf_section *text)
{
    if (elf_file_symbols(file, SHT_SYMTAB).count || !may_call(file, "madvise"))
        return NULL;
    if (holds(text, "<jemalloc>: ", is_capital))
        return "jemalloc";
    return holds(text, "environment option mimalloc_", is_conversion) ? "mimalloc" : NULL;
}

bool traits_has_sanitizer(const struct elf_file *file)
{
    static const char *const starters[] = {"__asan_init", "__tsan_init", "__msan_init",
                                           "__lsan_init"};
    /* gcc's runtime is a library, and clang's is linked in and exported. */
    struct bytes names = elf_file_symbols(file, SHT_DYNSYM).names;
    for (size_t i = 0; names.count && i < ARRAY_COUNT(starters); i++)
        if (memmem(names.start, names.count, starters[i], strlen(starters[i]) + 1))
            return true;
    return false;
}

/* What survives stripping is the text of the runtimes' failures: the source paths in Rust's panics,
 * and the complaints of GHC's collector. A large file's text is searched only if it calls what the
 * runtime would: the unwinder, or a timer. */
struct module_traits traits_of(const struct elf_file *file)
{
    const struct elf_section *text = elf_file_section(file, ".rodata");
    bool is_small = !text || text->stored.count < 1 << 20;
    struct module_traits traits = {.has_sanitizer = traits_has_sanitizer(file),
                                   .own_allocator =
                                       find_allocator(file) ?: find_stripped_allocator(file, text)};
    traits.is_rust = holds(elf_file_section(file, ".comment"), "rustc version ", is_digit) ||
                     ((is_small || may_call(file, "_Unwind_")) &&
                      holds(text, "library/core/src/", is_rust_source));
    traits.has_ghc_runtime =
        elf_segments_export(file, "hs_init_ghc") ||
        ((is_small || may_call(file, "timer")) &&
         holds(text, "scavenge_stack: weird activation record found on stack: ", is_conversion) &&
         holds(text, "evacuate: strange closure type ", is_conversion));
    return traits;
}

bool traits_has_haskell(const struct elf_file *file)
{
    /* Compiled Haskell calls into the runtime, whose symbols start alike. */
    const uint32_t tables[] = {SHT_DYNSYM, SHT_SYMTAB};
    for (size_t i = 0; file && i < ARRAY_COUNT(tables); i++) {
        struct bytes names = elf_file_symbols(file, tables[i]).names;
        if (names.count && memmem(names.start, names.count, "\0stg_", 5))
            return true;
    }
    return false;
}
