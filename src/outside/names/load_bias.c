#include "names/load_bias.h"

#include <string.h>

#include "base/ranges.h"

enum {
    LONGEST_CALL_BYTES = 7, /* without prefixes */
    /* About one place in 16 of x86 code looks like the end of a call. */
    CHANCE_BITS = 4,
    NAME_BITS = 12,
    /* A bias is believed if chance would give as good a one less than once in 2^this logs. */
    CONFIDENCE_BITS = 6
};

/* The length of the instruction FF /2 with this ModRM byte and the byte after it. */
static size_t indirect_call_bytes(uint8_t modrm, uint8_t sib)
{
    unsigned mode = modrm >> 6, base = modrm & 7;
    bool has_sib = mode != 3 && base == 4;
    bool absolute = mode == 0 && (has_sib ? (sib & 7) == 5 : base == 5);
    return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || absolute ? 4 : 0);
}

/* The bytes that a call before @address could take. None if the file lacks them. */
static struct bytes code_before(const struct space_module *module, uint64_t address)
{
    const struct elf_file *file = module->symbolizer ? symbolizer_file(module->symbolizer) : NULL;
    if (!file || (file->machine != EM_X86_64 && file->machine != EM_386))
        return (struct bytes){0};
    const struct elf_section *section = elf_file_section_at(file, address - 1);
    uint64_t end = section ? address - section->addresses.start : 0;
    uint64_t count = min_u64(end, LONGEST_CALL_BYTES);
    return section ? bytes_slice(section->stored, end - count, count) : (struct bytes){0};
}

static bool ends_in_call(struct bytes code)
{
    for (size_t length = 2; length <= code.count; length++) {
        const uint8_t *call = code.start + code.count - length;
        if (call[0] == 0xe8 && length == 5)
            return true;
        if (call[0] == 0xff && (call[1] >> 3 & 7) == 2 &&
            indirect_call_bytes(call[1], length > 2 ? call[2] : 0) == length)
            return true;
    }
    return false;
}

bool load_bias_rules_out_return(const struct space_module *module, uint64_t address)
{
    struct bytes code = code_before(module, address);
    return code.count && !ends_in_call(code);
}

static bool is_code(const struct space_module *module, uint64_t address)
{
    if (module->symbolizer)
        return elf_file_is_code(symbolizer_file(module->symbolizer), address);
    const struct link_item *section = link_items_find(&module->map->sections, address);
    return section && link_map_is_code(section->name);
}

struct evidence {
    bool possible;
    size_t calls, other_places; /* where the return addresses fall */
    size_t names;               /* that agree; an alias can make a right one disagree */
};

static struct evidence weigh(const struct space_module *module,
                             const struct sighting_vector *sightings, uint64_t bias)
{
    struct evidence evidence = {0};
    VECTOR_EACH (sighting, sightings) {
        if (!is_code(module, sighting->address - bias))
            return evidence;
        struct bytes code = code_before(module, sighting->address - bias + 1);
        if (sighting->is_caller && code.count)
            ++*(ends_in_call(code) ? &evidence.calls : &evidence.other_places);
        /* A signal's frame is no call, but such frames are few. */
        if (evidence.other_places > sightings->count / 3 + 1)
            return evidence;
    }
    evidence.possible = evidence.other_places * 2 <= evidence.calls;
    VECTOR_EACH (sighting, sightings) {
        if (!evidence.possible || !sighting->function || !module->symbolizer)
            continue;
        struct code_place code = symbolizer_lookup(module->symbolizer, sighting->address - bias);
        const char *function = code.frames[code.frame_count - 1].function;
        evidence.names += function && strcmp(function, sighting->function) == 0;
    }
    return evidence;
}

DEFINE_ORDER(compare_sightings, struct sighting, address)

static void drop_repeats(struct sighting_vector *sightings)
{
    VECTOR_SORT(sightings, compare_sightings);
    VECTOR_KEEP(each, sightings, each == sightings->items || each->address != each[-1].address);
}

bool load_bias_rules_out_file(const struct space_module *module, struct sighting_vector *sightings)
{
    drop_repeats(sightings);
    size_t callers = 0, misfits = 0;
    VECTOR_EACH (sighting, sightings) {
        callers += sighting->is_caller;
        misfits += sighting->is_caller && load_bias_rules_out_return(module, sighting->address + 1);
    }
    return misfits > 1 && misfits * 2 > callers;
}

static int64_t bits_of(struct evidence evidence)
{
    return ((int64_t)evidence.calls - 2 * (int64_t)evidence.other_places) * CHANCE_BITS +
           (int64_t)evidence.names * NAME_BITS;
}

static bool search(const struct space_module *module, const struct sighting_vector *sightings,
                   uint64_t *bias)
{
    const uint64_t most_pages = 1 << 20;
    uint64_t highest = align_down(sightings->items[0].address, PAGE_BYTES);
    uint64_t pages = min_u64(min_u64(module->extent.end, highest) / PAGE_BYTES + 1, most_pages);
    int64_t best = -1, second = -1;
    for (uint64_t page = 0; page < pages; page++) {
        struct evidence evidence = weigh(module, sightings, highest - page * PAGE_BYTES);
        int64_t bits = evidence.possible ? bits_of(evidence) : -1;
        if (bits > best)
            second = best, best = bits, *bias = highest - page * PAGE_BYTES;
        else if (bits > second)
            second = bits;
    }
    uint64_t code_bytes =
        module->symbolizer ? ranges_size(&symbolizer_file(module->symbolizer)->code) : 0;
    int64_t choice_bits = 64 - __builtin_clzll(code_bytes / PAGE_BYTES + 1);
    if (module->symbolizer && code_bytes < PAGE_BYTES && second < 0)
        return best >= 0; /* with less than a page of code, there is no choice */
    return best >= choice_bits + CONFIDENCE_BITS && best >= second + CONFIDENCE_BITS;
}

bool load_bias_infer(const struct space_module *module, struct sighting_vector *sightings,
                     const struct u64_vector *usual, uint64_t *bias)
{
    drop_repeats(sightings);
    if (module->failure || !sightings->count)
        return false;
    *bias = 0;
    if (!space_module_is_movable(module))
        return weigh(module, sightings, 0).possible;
    size_t fitting = 0;
    VECTOR_EACH (candidate, usual)
        if (weigh(module, sightings, *candidate).possible)
            *bias = *candidate, fitting++;
    return fitting == 1 || search(module, sightings, bias);
}
