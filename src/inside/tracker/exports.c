#include "tracker/exports.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "base/text.h"
#include "functions/allocators.h"

enum {
    HIDDEN_VERSION = 0x8000,
    CHANGES_AT_ONCE = 32,
};

struct dynamic_tables {
    Elf64_Sym *symbols;
    const char *names;
    const uint16_t *versions;
    const uint32_t *gnu_hash, *sysv_hash;
    const Elf64_Rela *relocations[2]; /* of data, and of the PLT */
    uint64_t relocation_bytes[2];
};

static struct dynamic_tables tables_of(const struct link_map *module)
{
    struct dynamic_tables tables = {0};
    for (const Elf64_Dyn *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates these in place, unless the section is read-only, as in the vdso. */
        uint64_t value = entry->d_un.d_ptr;
        void *address = (void *)(value < module->l_addr ? value + module->l_addr : value);
        if (entry->d_tag == DT_SYMTAB)
            tables.symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            tables.names = address;
        else if (entry->d_tag == DT_VERSYM)
            tables.versions = address;
        else if (entry->d_tag == DT_GNU_HASH)
            tables.gnu_hash = address;
        else if (entry->d_tag == DT_HASH)
            tables.sysv_hash = address;
        else if (entry->d_tag == DT_RELA || entry->d_tag == DT_JMPREL)
            tables.relocations[entry->d_tag == DT_JMPREL] = address;
        else if (entry->d_tag == DT_RELASZ || entry->d_tag == DT_PLTRELSZ)
            tables.relocation_bytes[entry->d_tag == DT_PLTRELSZ] = value;
    }
    return tables;
}

/* A table without GNU's hash counts as one bucket. */
static uint32_t bucket_count(const struct dynamic_tables *tables)
{
    return tables->gnu_hash && tables->gnu_hash[0] ? tables->gnu_hash[0] : 1;
}

static uint32_t gnu_hash(const char *name)
{
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    return hash;
}

/* The indexes of the symbols that may have @hash. */
static struct range candidates(const struct dynamic_tables *tables, uint32_t hash)
{
    const uint32_t *header = tables->gnu_hash;
    if (!header || !header[0])
        return (struct range){0, tables->sysv_hash ? tables->sysv_hash[1] : 0};
    const uint32_t *buckets = header + 4 + 2 * header[2], *chain = buckets + header[0];
    uint32_t first = buckets[hash % header[0]], last = first;
    if (!first)
        return (struct range){0};
    while (!(chain[last - header[1]] & 1))
        last++;
    return (struct range){first, last + 1};
}

static Elf64_Sym *find_symbol(const struct link_map *module, const char *name)
{
    struct dynamic_tables tables = tables_of(module);
    if (!tables.symbols || !tables.names)
        return NULL;
    struct range indexes = candidates(&tables, gnu_hash(name));
    Elf64_Sym *found = NULL;
    for (uint64_t i = indexes.start; i < indexes.end; i++) {
        Elf64_Sym *symbol = &tables.symbols[i];
        if (symbol->st_shndx == SHN_UNDEF || strcmp(tables.names + symbol->st_name, name) != 0)
            continue;
        if (!found || !tables.versions || !(tables.versions[i] & HIDDEN_VERSION))
            found = symbol;
    }
    return found;
}

const struct link_map *exports_own_module(void)
{
    struct dl_find_object object;
    _dl_find_object(exports_own_module, &object);
    return object.dlfo_link_map;
}

struct range exports_module_range(const void *address)
{
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0)
        return (struct range){0};
    return (struct range){(uintptr_t)object.dlfo_map_start, (uintptr_t)object.dlfo_map_end};
}

struct definition exports_find_in(const struct link_map *module, const char *name)
{
    const Elf64_Sym *symbol = module ? find_symbol(module, name) : NULL;
    if (!symbol)
        return (struct definition){0};
    void *address = (void *)(module->l_addr + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        address = ((void *(*)(void))address)();
    return (struct definition){address, symbol->st_size, module};
}

struct definition exports_find_next(const char *name)
{
    struct definition found = {0};
    for (const struct link_map *module = exports_own_module()->l_next; module && !found.module;
         module = module->l_next)
        found = exports_find_in(module, name);
    return found;
}

const struct link_map *exports_libc(void)
{
    return exports_find_next("gnu_get_libc_version").module;
}

void exports_each(const struct link_map *module,
                  void (*visit)(const struct link_map *module, const char *name))
{
    struct dynamic_tables tables = tables_of(module);
    for (uint32_t bucket = 0; bucket < bucket_count(&tables); bucket++) {
        struct range indexes = candidates(&tables, bucket);
        for (uint64_t i = indexes.start; i < indexes.end; i++)
            if (tables.symbols[i].st_shndx != SHN_UNDEF &&
                ELF64_ST_TYPE(tables.symbols[i].st_info) == STT_FUNC)
                visit(module, tables.names + tables.symbols[i].st_name);
    }
}

/* Those that GNU's hash table leaves out come first, and its buckets lie in order. */
static uint32_t count_symbols(const struct dynamic_tables *tables)
{
    uint32_t end = 0;
    for (uint32_t bucket = bucket_count(tables); !end && bucket--;)
        end = candidates(tables, bucket).end;
    return end || !tables->gnu_hash ? end : tables->gnu_hash[1];
}

/* GNU ld hashes an import whose address is taken, so any of the symbols may be one. */
uint32_t exports_find_imports(const struct link_map *module, const char *const *prefixes)
{
    struct dynamic_tables tables = tables_of(module);
    uint32_t count = count_symbols(&tables), found = 0;
    for (uint32_t i = 1; tables.symbols && tables.names && i < count; i++)
        for (unsigned bit = 0; tables.symbols[i].st_shndx == SHN_UNDEF && prefixes[bit]; bit++)
            if (starts_with(tables.names + tables.symbols[i].st_name, prefixes[bit]))
                found |= 1U << bit;
    return found;
}

bool exports_is_preempted(const char *name)
{
    for (const struct link_map *module = exports_own_module()->l_prev; module;
         module = module->l_prev)
        if (find_symbol(module, name))
            return true;
    return false;
}

static int find_segments(struct dl_phdr_info *info, size_t size, void *wanted)
{
    (void)size;
    struct dl_phdr_info *module = wanted;
    if (info->dlpi_addr != module->dlpi_addr || info->dlpi_name != module->dlpi_name)
        return false;
    *module = *info;
    return true;
}

/* What the loader has left the page at @address open to. */
static long access_at(const struct link_map *module, uint64_t address)
{
    struct dl_phdr_info info = {.dlpi_addr = module->l_addr, .dlpi_name = module->l_name};
    if (!dl_iterate_phdr(find_segments, &info)) {
        /* It is a C library in another namespace, which starts with its ELF header. */
        const Elf64_Ehdr *header = (const Elf64_Ehdr *)module->l_addr;
        info.dlpi_phdr = (const Elf64_Phdr *)(module->l_addr + header->e_phoff);
        info.dlpi_phnum = header->e_phnum;
    }
    long access = PROT_NONE;
    for (size_t i = 0; i < info.dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info.dlpi_phdr[i];
        uint64_t start = module->l_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && address >= start &&
            address < align_down(end, PAGE_BYTES))
            return PROT_READ;
        if (segment->p_type == PT_LOAD && range_contains((struct range){start, end}, address))
            access = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                     (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return access;
}

/* Changes to one table of a module's. Every process makes dozens as it starts, so their pages are
 * opened for writing all at once. */
struct word_changes {
    const struct link_map *module;
    size_t count;
    struct word_change {
        uint64_t *word, value;
    } items[CHANGES_AT_ONCE];
};

static void changes_apply(struct word_changes *changes)
{
    const struct word_change *end = changes->items + changes->count;
    changes->count = 0;
    struct range pages = {UINT64_MAX, 0};
    for (const struct word_change *change = changes->items; change < end; change++) {
        uint64_t page = align_down((uintptr_t)change->word, PAGE_BYTES);
        pages = (struct range){min_u64(pages.start, page), max_u64(pages.end, page + PAGE_BYTES)};
    }
    long access =
        pages.end ? access_at(changes->module, (uintptr_t)changes->items[0].word) : PROT_NONE;
    uint64_t bytes = range_size(pages);
    if (access == PROT_NONE || RAW_SYSCALL(mprotect, pages.start, bytes, access | PROT_WRITE) != 0)
        return;
    for (const struct word_change *change = changes->items; change < end; change++)
        *change->word = change->value;
    RAW_SYSCALL(mprotect, pages.start, bytes, access);
}

static void set_word(const struct link_map *module, uint64_t *word, uint64_t value)
{
    changes_apply(&(struct word_changes){module, 1, {{word, value}}});
}

/* Once this is applied, searches that find @name in the module will give @address. */
static void move_symbol(struct word_changes *changes, const char *name, uint64_t address)
{
    if (changes->count == CHANGES_AT_ONCE)
        changes_apply(changes);
    changes->items[changes->count++] = (struct word_change){
        &find_symbol(changes->module, name)->st_value, address - changes->module->l_addr};
}

/* The loader passes over a symbol whose value is zero. */
void exports_withdraw(const char *const *names, size_t count)
{
    struct word_changes changes = {.module = exports_own_module()};
    for (size_t i = 0; i < count; i++)
        move_symbol(&changes, names[i], changes.module->l_addr);
    changes_apply(&changes);
}

static struct word_changes libc_changes;

static void redirect(const struct link_map *own, const char *name)
{
    struct allocator_function function;
    if (allocator_function_find(name, &function) && find_symbol(libc_changes.module, name))
        move_symbol(&libc_changes, name, own->l_addr + find_symbol(own, name)->st_value);
}

void exports_redirect_allocator(const struct link_map *libc)
{
    libc_changes.module = libc;
    exports_each(exports_own_module(), redirect);
    changes_apply(&libc_changes);
}

/* A library in between would find ours when it looks for libc's, and never get out again. */
void exports_redirect_if_libcs(const char *name)
{
    const struct link_map *own = exports_own_module(), *libc = exports_libc();
    if (exports_find_next(name).module == libc)
        set_word(libc, &find_symbol(libc, name)->st_value,
                 own->l_addr + find_symbol(own, name)->st_value - libc->l_addr);
}

/* A slot that is still to be bound will find the moved symbol. Those of the definer are bound now,
 * so that one of its functions never comes back through another's replacement. */
static void rebind_slots(const struct link_map *module, const struct link_map *definer,
                         const struct rebinding *rebindings, size_t count)
{
    struct range code = exports_module_range(definer->l_ld);
    struct dynamic_tables tables = tables_of(module);
    for (size_t table = 0; table < ARRAY_COUNT(tables.relocations); table++) {
        const Elf64_Rela *first = tables.relocations[table];
        for (size_t i = 0; first && i < tables.relocation_bytes[table] / sizeof *first; i++) {
            uint32_t type = ELF64_R_TYPE(first[i].r_info);
            if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_X86_64_64)
                continue;
            uint64_t *slot = (uint64_t *)(module->l_addr + first[i].r_offset);
            if (!range_contains(code, *slot))
                continue;
            const char *name = tables.names + tables.symbols[ELF64_R_SYM(first[i].r_info)].st_name;
            for (const struct rebinding *it = rebindings; it < rebindings + count; it++)
                if (strcmp(name, it->name) == 0)
                    set_word(module, slot,
                             (uintptr_t)(module == definer ? it->original : it->replacement));
        }
    }
}

void exports_rebind(const struct link_map *definer, const struct rebinding *rebindings,
                    size_t count)
{
    struct word_changes changes = {.module = definer};
    for (const struct rebinding *it = rebindings; it < rebindings + count; it++)
        move_symbol(&changes, it->name, (uintptr_t)it->replacement);
    changes_apply(&changes);
    for (const struct link_map *module = _r_debug.r_map; module; module = module->l_next)
        rebind_slots(module, definer, rebindings, count);
}
