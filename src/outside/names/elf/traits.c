#include "names/elf/traits.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

static const struct {
    const char *symbol, *allocator;
} allocators[] = {
    {"_rjem_malloc", "jemalloc"},      {"_rjem_mallocx", "jemalloc"},
    {"je_malloc", "jemalloc"},         {"je_mallocx", "jemalloc"},
    {"mallocx", "jemalloc"},           {"mi_malloc", "mimalloc"},
    {"mi_malloc_aligned", "mimalloc"}, {"mi_heap_malloc", "mimalloc"},
    {"tc_malloc", "tcmalloc"},         {"TCMallocInternalMalloc", "tcmalloc"},
    {"sn_malloc", "snmalloc"},         {"sn_rust_alloc", "snmalloc"},
    {"rpmalloc", "rpmalloc"},          {"dlmalloc", "dlmalloc"},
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

static bool imports(const struct elf_file *file, const char *const *prefixes)
{
    struct elf_symbols symbols = elf_file_symbols(file, SHT_DYNSYM);
    for (size_t i = 0; i < symbols.count; i++) {
        /* A program may define a hundred thousand, which are not worth decoding. */
        size_t section_at = i * sizeof(Elf64_Sym) + offsetof(Elf64_Sym, st_shndx);
        if (symbols.word_bytes == 8 && bytes_number(symbols.entries, section_at, 2) != SHN_UNDEF)
            continue;
        struct elf_symbol symbol = elf_symbols_get(&symbols, i);
        if (symbol.section == SHN_UNDEF && starts_with_any(symbol.name, prefixes))
            return true;
    }
    return false;
}

/* Whether the file could call a function whose name starts with @prefix. A static one could. */
static bool may_call(const struct elf_file *file, const char *prefix)
{
    return elf_file_symbols(file, SHT_DYNSYM).count <= 1 ||
           imports(file, (const char *[]){prefix, NULL});
}

/* What survives stripping is the text of a runtime's failures. A large file's text is given only if
 * it calls the function with @prefix, as that runtime would. */
static const struct elf_section *text_if_calls(const struct elf_file *file, const char *prefix)
{
    const struct elf_section *text = elf_file_section(file, ".rodata");
    return text && (text->stored.count < 1 << 20 || may_call(file, prefix)) ? text : NULL;
}

static bool is_capital(struct bytes rest)
{
    return rest.count && isupper(rest.start[0]);
}

/* All three allocators give pages back, and learn of a thread's end by a key. */
static const char *find_stripped_allocator(const struct elf_file *file)
{
    if (elf_file_symbols(file, SHT_SYMTAB).count || !may_call(file, "madvise"))
        return NULL;
    const struct elf_section *text = text_if_calls(file, "pthread_key_create");
    if (holds(text, "<jemalloc>: ", is_capital))
        return "jemalloc";
    if (holds(text, "TCMALLOC_TRANSFER_NUM_", is_capital))
        return "tcmalloc";
    return holds(text, "environment option mimalloc_", is_conversion) ? "mimalloc" : NULL;
}

static const char *find_hidden_allocator(const struct elf_file *file)
{
    const char *name = find_stripped_allocator(file);
    return name && !find_allocator(file) ? name : NULL;
}

/* gcc's runtime is a library, and clang's is linked in and exported. */
static bool has_sanitizer(const struct elf_file *file)
{
    static const char *const starters[] = {"__asan_init", "__tsan_init", "__msan_init",
                                           "__lsan_init", NULL};
    for (const char *const *starter = starters; *starter; starter++)
        if (elf_segments_export(file, *starter))
            return true;
    return imports(file, starters);
}

static bool has_rust(const struct elf_file *file)
{
    return holds(elf_file_section(file, ".comment"), "rustc version ", is_digit) ||
           holds(text_if_calls(file, "_Unwind_"), "library/core/src/", is_rust_source);
}

static bool has_ghc_runtime(const struct elf_file *file)
{
    if (elf_segments_export(file, "hs_init_ghc"))
        return true;
    const struct elf_section *text = text_if_calls(file, "timer");
    return holds(text, "scavenge_stack: weird activation record found on stack: ", is_conversion) &&
           holds(text, "evacuate: strange closure type ", is_conversion);
}

const char *traits_find(const struct elf_file *file, enum file_trait trait)
{
    switch (trait) {
    case HOLDS_RUST:
        return has_rust(file) ? "Rust" : NULL;
    case HOLDS_GHC_RUNTIME:
        return has_ghc_runtime(file) ? "GHC" : NULL;
    case HOLDS_SANITIZER:
        return has_sanitizer(file) ? "a sanitizer" : NULL;
    case HOLDS_HIDDEN_ALLOCATOR:
        return find_hidden_allocator(file);
    default:
        return find_allocator(file) ?: find_stripped_allocator(file);
    }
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
