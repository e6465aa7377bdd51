/* An entry jumps through a slot of the GOT, and the relocation of that slot names the callee.
 * Reading the jump, instead of counting entries, holds for every linker's layout. */
#include "names/elf/plt.h"

#include <string.h>

#include "base/map.h"
#include "base/text.h"

struct relocations {
    struct plt_entry_vector callees; /* their ranges are their slots */
    struct map by_slot;
    uint32_t first_lazy, lazy_entry_bytes; /* of the table that `push` instructions index */
};

bool plt_is_section(const struct elf_section *section)
{
    return starts_with(section->name, ".plt") || strcmp(section->name, ".iplt") == 0;
}

static void read_relocations(const struct elf_file *file, const struct elf_section *section,
                             struct relocations *out)
{
    struct elf_symbols symbols = elf_file_symbols(file, SHT_DYNSYM);
    bool wide = file->word_bytes == 8, lazy = strstr(section->name, ".plt");
    if (lazy) {
        out->first_lazy = out->callees.count;
        out->lazy_entry_bytes = file->machine == EM_386 ? sizeof(Elf32_Rel) : 1;
    }
    for (struct cursor in = bytes_cursor(section->stored, 0); !in.failed;) {
        uint64_t slot = cursor_fixed(&in, file->word_bytes);
        uint64_t info = cursor_fixed(&in, file->word_bytes);
        uint64_t addend = section->type == SHT_RELA ? cursor_fixed(&in, file->word_bytes) : 0;
        uint64_t symbol = wide ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
        struct plt_entry entry = {0};
        if (symbol && symbol < symbols.count)
            entry.callee = elf_symbols_get(&symbols, symbol).name;
        else if ((uint8_t)info == R_X86_64_IRELATIVE)
            entry.resolver = addend;
        entry.range = range_at(slot, file->word_bytes);
        if (!in.failed && (lazy || entry.callee || entry.resolver))
            map_intern(&out->by_slot, slot, 0, plt_entry_vector_push(&out->callees, entry));
    }
}

static bool skip(struct cursor *in, const char *code)
{
    size_t length = strlen(code);
    return cursor_remaining(in) >= length && memcmp(in->next, code, length) == 0 &&
           cursor_bytes(in, length);
}

/* The index among the callees of the one that the code at @address leads to. */
static uint64_t decode_entry(const struct elf_file *file, const struct relocations *relocations,
                             struct bytes code, uint64_t address)
{
    struct cursor in = bytes_cursor(code, 0);
    if (!skip(&in, "\xf3\x0f\x1e\xfa")) /* endbr64, endbr32 */
        skip(&in, "\xf3\x0f\x1e\xfb");
    if (skip(&in, "\x41\xbb")) /* mov $index, %r11d, from mold */
        cursor_bytes(&in, 4);
    skip(&in, "\xf2"); /* bnd */
    uint64_t base = 0;
    if (skip(&in, "\xff\x25")) { /* jmp *slot(%rip), or jmp *slot */
        if (file->machine == EM_X86_64)
            base = address + cursor_offset(&in) + 4;
    } else if (skip(&in, "\xff\xa3")) { /* jmp *slot(%ebx) */
        const struct elf_section *got = elf_file_section(file, ".got.plt");
        got = got ?: elf_file_section(file, ".got");
        base = got ? got->addresses.start : 0;
    } else if (skip(&in, "\x68") && relocations->lazy_entry_bytes) { /* push $index */
        return relocations->first_lazy + cursor_fixed(&in, 4) / relocations->lazy_entry_bytes;
    } else {
        return NO_INDEX;
    }
    return map_find(&relocations->by_slot, base + (int32_t)cursor_fixed(&in, 4), 0);
}

static uint64_t entry_bytes(const struct elf_section *section)
{
    /* The short form is a jump of six bytes and a no-op of two. */
    struct cursor in = bytes_cursor(section->stored, 6);
    return section->stored.start[0] == 0xff && skip(&in, "\x66\x90") ? 8 : 16;
}

void plt_list(const struct elf_file *file, bool with_slots, struct plt_entry_vector *out)
{
    if (file->machine != EM_X86_64 && file->machine != EM_386)
        return;
    struct relocations relocations = {0};
    VECTOR_EACH (section, &file->sections)
        if ((section->type == SHT_RELA || section->type == SHT_REL) && (section->flags & SHF_ALLOC))
            read_relocations(file, section, &relocations);
    VECTOR_EACH (section, &file->sections) {
        if (!plt_is_section(section) || !section->stored.count)
            continue;
        uint64_t step = entry_bytes(section);
        for (uint64_t offset = 0; offset + step <= section->stored.count; offset += step) {
            uint64_t address = section->addresses.start + offset;
            uint64_t index = decode_entry(file, &relocations,
                                          bytes_slice(section->stored, offset, step), address);
            if (index >= relocations.callees.count)
                continue;
            struct plt_entry entry = relocations.callees.items[index];
            entry.range = range_at(address, step);
            plt_entry_vector_push(out, entry);
        }
    }
    const struct elf_section *got = with_slots ? elf_file_section(file, ".got") : NULL;
    VECTOR_EACH (slot, &relocations.callees)
        if (got && slot->callee && range_contains(got->addresses, slot->range.start))
            plt_entry_vector_push(out, *slot);
    plt_entry_vector_deinit(&relocations.callees);
    map_deinit(&relocations.by_slot);
}
