#include "types/dwarf/mentions.h"

enum {
    ADDRESS_TABLE_HEADER_BYTES = 8
};

static struct bytes entries_of(Dwarf_Die *root)
{
    Dwarf_Off start = dwarf_dieoffset(root), next;
    if (dwarf_tag(root) == DW_TAG_type_unit ||
        dwarf_nextcu(dwarf_cu_getdwarf(root->cu), start - dwarf_cuoffset(root), &next, NULL, NULL,
                     NULL, NULL))
        return (struct bytes){0};
    Dwarf_Die last;
    bool is_whole = next > start && dwarf_offdie(dwarf_cu_getdwarf(root->cu), next - 1, &last);
    return (struct bytes){root->addr, is_whole ? next - start : 0};
}

/* The offset of the next @byte from @offset on, or the count. */
static size_t find_byte(struct bytes bytes, size_t offset, uint8_t byte)
{
    const uint8_t *found =
        offset < bytes.count ? memchr(bytes.start + offset, byte, bytes.count - offset) : NULL;
    return found ? (size_t)(found - bytes.start) : bytes.count;
}

void mentions_find(Dwarf_Die *root, uint32_t unit, struct bytes address_table, struct range wanted,
                   struct mention_vector *out)
{
    struct bytes entries = entries_of(root);
    for (size_t at = 0; (at = find_byte(entries, at, DW_OP_addr) + 1) < entries.count;)
        if (range_contains(wanted, bytes_number(entries, at, 8)))
            mention_vector_push(out, (struct mention){bytes_number(entries, at, 8), unit});
    uint64_t base = die_number(root, DW_AT_addr_base, 0);
    uint64_t header = base - ADDRESS_TABLE_HEADER_BYTES;
    uint64_t end =
        min_u64(header + 4 + bytes_number(address_table, header, 4), address_table.count);
    for (uint64_t at = base; base && at < end; at += 8)
        if (range_contains(wanted, bytes_number(address_table, at, 8)))
            mention_vector_push(out, (struct mention){bytes_number(address_table, at, 8), unit});
}

/* Its location is a small constant of 4 or 8 bytes, and then @operation. */
static bool has_constant_before(struct bytes entries, uint8_t operation)
{
    for (size_t at = 9; (at = find_byte(entries, at, operation)) < entries.count; at++)
        if ((entries.start[at - 9] == DW_OP_const8u && !bytes_number(entries, at - 4, 4)) ||
            (entries.start[at - 5] == DW_OP_const4u && !entries.start[at - 1]))
            return true;
    return false;
}

bool mentions_thread_local(Dwarf_Die *root)
{
    struct bytes entries = entries_of(root);
    return has_constant_before(entries, DW_OP_form_tls_address) ||
           has_constant_before(entries, DW_OP_GNU_push_tls_address);
}
