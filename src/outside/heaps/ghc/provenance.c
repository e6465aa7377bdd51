#include "heaps/ghc/provenance.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_ENTRIES = 1 << 24,
    NODE_IS_COMPRESSED = 1, /* the word that says so, in a node that has a list of tables */
};

static bool is_code(const struct ghc_memory *memory, uint64_t address)
{
    const struct target_mapping *mapping = target_find_mapping(memory->target, address);
    return mapping && mapping->executable;
}

static uint32_t read_offset(const struct ghc_memory *memory, uint64_t address)
{
    uint32_t offset = 0;
    target_read(memory->target, address, &offset, sizeof offset);
    return offset;
}

static uint32_t module_offset(const struct ghc_memory *memory, uint64_t node, uint64_t entry)
{
    const struct ghc_layout *layout = memory->layout;
    return read_offset(memory, layout->ipe.node_module ? node + layout->ipe.node_module
                                                       : entry + layout->ipe.entry_module);
}

/* The first entry must name a module and a table. */
static bool has_names(const struct ghc_memory *memory, uint64_t node, uint64_t entries,
                      uint64_t strings)
{
    char module[256], table[256];
    return ghc_read_text(memory->target, strings + module_offset(memory, node, entries), module,
                         sizeof module) &&
           isupper((unsigned char)module[0]) &&
           ghc_read_text(memory->target,
                         strings + read_offset(memory, entries + memory->layout->ipe.name), table,
                         sizeof table) &&
           strstr(table, "_info");
}

static void try_node(struct ghc_provenance *provenance, uint64_t node, const uint64_t *words)
{
    const struct ghc_memory *memory = provenance->memory;
    const struct ghc_layout *layout = memory->layout;
    uint64_t count = words[layout->ipe.count / 8], strings = words[layout->ipe.strings / 8];
    bool is_inline = !layout->ipe.tables;
    uint64_t entries = is_inline ? node + layout->ipe.entries : words[layout->ipe.entries / 8];
    uint64_t tables = is_inline ? entries : words[layout->ipe.tables / 8];
    size_t stride = is_inline ? layout->ipe.entry_bytes : 8;
    if (!is_inline && (words[NODE_IS_COMPRESSED] > 1 ||
                       words[layout->ipe.entries / 8 + 1] != count * layout->ipe.entry_bytes))
        return;
    if (!is_code(memory, target_word(memory->target, tables)) ||
        !is_code(memory, target_word(memory->target, tables + (count - 1) * stride)))
        return;
    provenance->has_compressed |= !is_inline && words[NODE_IS_COMPRESSED];
    if (!has_names(memory, node, entries, strings))
        return;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t info = target_word(memory->target, tables + i * stride);
        uint64_t entry = entries + i * layout->ipe.entry_bytes;
        if (map_find(&memory->infos_by_address, info, 0) == NO_INDEX)
            continue;
        struct provenance_entry found = {entry, strings, module_offset(memory, node, entry)};
        map_intern(&provenance->by_info, info, 0,
                   provenance_entry_vector_push(&provenance->entries, found));
    }
}

void ghc_provenance_init(struct ghc_provenance *provenance, const struct ghc_memory *memory)
{
    *provenance = (struct ghc_provenance){.memory = memory};
    const struct ghc_layout *layout = memory->layout;
    if (!layout->ipe.node_bytes)
        return;
    VECTOR_EACH (module, &memory->runtime->modules) {
        SCOPED(ghc_data_deinit) struct data_segment_vector data = {0};
        ghc_read_data(memory->target, module->range, true, &data);
        VECTOR_EACH (segment, &data) {
            for (size_t i = 0; i + layout->ipe.node_bytes / 8 <= segment->count; i++) {
                const uint64_t *words = &segment->words[i];
                if (words[layout->ipe.count / 8] - 1 < MOST_ENTRIES &&
                    words[layout->ipe.strings / 8] >= PAGE_BYTES)
                    try_node(provenance, segment->address + i * 8, words);
            }
        }
    }
}

void ghc_provenance_deinit(struct ghc_provenance *provenance)
{
    provenance_entry_vector_deinit(&provenance->entries);
    map_deinit(&provenance->by_info);
}

static void read_field(const struct ghc_memory *memory, const struct provenance_entry *entry,
                       unsigned field, char *out, size_t capacity)
{
    uint64_t text = entry->strings + read_offset(memory, entry->address + field);
    ghc_read_text(memory->target, text, out, capacity);
}

void ghc_provenance_find(const struct ghc_provenance *provenance, uint64_t info,
                         struct info_origin *out)
{
    const struct ghc_memory *memory = provenance->memory;
    const struct ghc_layout *layout = memory->layout;
    uint32_t index = map_find(&provenance->by_info, info, 0);
    out->binding[0] = out->table[0] = out->src[0] = '\0';
    if (index == NO_INDEX)
        return;
    const struct provenance_entry *entry = &provenance->entries.items[index];
    char module[250], label[250], file[1000], span[64];
    read_field(memory, entry, layout->ipe.name, out->table, sizeof out->table);
    read_field(memory, entry, layout->ipe.label, label, sizeof label);
    read_field(memory, entry, layout->ipe.file, file, sizeof file);
    read_field(memory, entry, layout->ipe.span, span, sizeof span);
    if (label[0] &&
        ghc_read_text(memory->target, entry->strings + entry->module, module, sizeof module))
        snprintf(out->binding, sizeof out->binding, "%s.%s", module, label);
    /* A span is "20:1-38", or over several lines "(20,1)-(22,9)". */
    unsigned long line = strtoul(span + (span[0] == '('), NULL, 10);
    if (file[0] && line)
        snprintf(out->src, sizeof out->src, "%s:%u", file, (unsigned)line);
}
