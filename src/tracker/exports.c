#include "tracker/exports.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

#include "base/syscall.h"

enum {
    HIDDEN_VERSION = 0x8000
};

struct dynamic_tables {
    Elf64_Sym *symbols;
    const char *names;
    const uint16_t *versions;
    const uint32_t *gnu_hash, *sysv_hash;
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
    }
    return tables;
}

/* The indexes of the symbols that may have @name. */
static struct range candidates(const struct dynamic_tables *tables, const char *name)
{
    const uint32_t *header = tables->gnu_hash;
    if (!header || !header[0])
        return (struct range){0, tables->sysv_hash ? tables->sysv_hash[1] : 0};
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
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
    struct range indexes = candidates(&tables, name);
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

struct definition exports_find_next(const char *name)
{
    for (const struct link_map *module = exports_own_module()->l_next; module;
         module = module->l_next) {
        const Elf64_Sym *symbol = find_symbol(module, name);
        if (!symbol)
            continue;
        void *address = (void *)(module->l_addr + symbol->st_value);
        if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
            address = ((void *(*)(void))address)();
        return (struct definition){address, symbol->st_size, module};
    }
    return (struct definition){0};
}

bool exports_is_preempted(const char *name)
{
    for (const struct link_map *module = exports_own_module()->l_prev; module;
         module = module->l_prev)
        if (find_symbol(module, name))
            return true;
    return false;
}

static void set_value(const struct link_map *module, Elf64_Sym *symbol, uint64_t value)
{
    /* Each library that this is used on starts with its headers and its symbols. */
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)module->l_addr;
    const Elf64_Phdr *segment = (const Elf64_Phdr *)(module->l_addr + header->e_phoff);
    while (segment->p_type != PT_LOAD)
        segment++;
    long page = (long)align_down((uintptr_t)&symbol->st_value, PAGE_BYTES);
    long access = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    if ((uintptr_t)symbol - module->l_addr >= segment->p_memsz ||
        RAW_SYSCALL(mprotect, page, PAGE_BYTES, access | PROT_WRITE) != 0)
        return;
    symbol->st_value = value;
    RAW_SYSCALL(mprotect, page, PAGE_BYTES, access);
}

/* The loader passes over a symbol whose value is zero. */
void exports_withdraw(const char *name)
{
    set_value(exports_own_module(), find_symbol(exports_own_module(), name), 0);
}

void exports_redirect(const struct link_map *libc, const char *name)
{
    const struct link_map *own = exports_own_module();
    if (exports_find_next(name).module == libc)
        set_value(libc, find_symbol(libc, name),
                  own->l_addr + find_symbol(own, name)->st_value - libc->l_addr);
}
