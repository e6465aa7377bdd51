/* The code is searched, and not decoded. Bytes that only look like a reference divide a variable in
 * two, which does little harm, since they do so in every snapshot alike. */
#include "capture/snapshot/data_starts.h"

#include <string.h>

enum {
    /* The bits of a ModRM byte that say "relative to the next instruction", and their value. */
    ADDRESSING_MASK = 0xc7,
    ADDRESSING_RIP = 0x05
};

static struct range find_writable(const struct elf_file *file)
{
    struct range all = {UINT64_MAX, 0};
    VECTOR_EACH (segment, &file->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            all = (struct range){min_u64(all.start, segment->p_vaddr),
                                 max_u64(all.end, segment->p_vaddr + segment->p_memsz)};
    return all;
}

void data_starts_find(const struct elf_file *file, struct u64_vector *out)
{
    struct range data = find_writable(file);
    VECTOR_EACH (section, &file->sections) {
        const uint8_t *code = section->stored.start;
        for (size_t at = 1; section->flags & SHF_EXECINSTR && at + 4 <= section->stored.count;
             at++) {
            bool is_relative = (code[at - 1] & ADDRESSING_MASK) == ADDRESSING_RIP;
            if (!is_relative && file->type != ET_EXEC)
                continue;
            int32_t number;
            memcpy(&number, code + at, sizeof number);
            uint64_t target = is_relative ? section->addresses.start + at + 4 + number : 0;
            if (!range_contains(data, target) && file->type == ET_EXEC)
                target = number;
            if (target % 8 == 0 && target >= data.start && target < data.end)
                u64_vector_push(out, target);
        }
    }
    VECTOR_SORT(out, order_u64_rising);
}

struct range data_starts_around(const struct elf_file *file, const struct u64_vector *starts,
                                uint64_t address)
{
    const struct elf_section *section = elf_file_section_at(file, address);
    size_t next = LOWER_BOUND(i, starts->count, starts->items[i] <= address);
    if (!section || !next || starts->items[next - 1] < section->addresses.start)
        return range_at(address, 8);
    return (struct range){
        starts->items[next - 1],
        min_u64(next < starts->count ? starts->items[next] : UINT64_MAX, section->addresses.end)};
}
