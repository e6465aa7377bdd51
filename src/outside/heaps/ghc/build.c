/* The runtime's version and way are strings that `+RTS --info` prints. The linker may have merged
 * them into the tails of longer ones, so they are found through the code that prints them. */
#include "heaps/ghc/build.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PIECE_BYTES = 256 << 10,
    OVERLAP_BYTES = 64,
    /* The code that prints the version and the way lies this close to that for the heading. */
    CODE_BEFORE_BYTES = 32,
    CODE_AFTER_BYTES = 128,
};

struct module_piece {
    uint64_t address;
    struct bytes bytes;
};

bool ghc_read_text(const struct target *target, uint64_t address, char *out, size_t capacity)
{
    if (memchr(out, '\0', target_read(target, address, out, capacity)))
        return true;
    *out = '\0';
    return false;
}

/* The address that a `mov $ADDRESS, reg` or a `lea OFFSET(%rip), reg` gives, if its opcode is at
 * @at. Otherwise 0. */
static inline uint64_t loaded_address(struct module_piece code, size_t at)
{
    const uint8_t *opcode = code.bytes.start + at;
    int32_t operand;
    if (at + 6 > code.bytes.count)
        return 0;
    if ((opcode[0] & 0xf8) == 0xb8) {
        memcpy(&operand, opcode + 1, sizeof operand);
        return (uint32_t)operand;
    }
    if (opcode[0] != 0x8d || (opcode[1] & 0xc7) != 5)
        return 0;
    memcpy(&operand, opcode + 2, sizeof operand);
    return code.address + at + 6 + operand;
}

static uint64_t find_use(struct module_piece code, uint64_t address)
{
    for (size_t at = 0; at < code.bytes.count; at++)
        if (loaded_address(code, at) == address)
            return code.address + at;
    return 0;
}

static uint64_t find_heading(struct module_piece data)
{
    static const char heading[] = " [(\"GHC RTS\", \"YES\")";
    const uint8_t *found = memmem(data.bytes.start, data.bytes.count, heading, strlen(heading));
    return found ? data.address + (found - data.bytes.start) : 0;
}

/* Finds the heading, or else the code that uses the @heading. It looks from the end, since the
 * runtime is linked last. */
static uint64_t search(const struct target *target, struct range module, uint64_t heading)
{
    AUTO(free) uint8_t *buffer = NEW_ARRAY(uint8_t, PIECE_BYTES + OVERLAP_BYTES);
    for (size_t i = target->mappings.count; i-- > 0;) {
        const struct target_mapping *mapping = &target->mappings.items[i];
        if (!range_contains(module, mapping->range.start) || mapping->writable ||
            (heading && !mapping->executable))
            continue;
        for (uint64_t end = mapping->range.end; end > mapping->range.start;) {
            uint64_t start = end - min_u64(end - mapping->range.start, PIECE_BYTES);
            size_t count = target_read(target, start, buffer, end - start + OVERLAP_BYTES);
            struct module_piece piece = {start, {buffer, count}};
            uint64_t found = heading ? find_use(piece, heading) : find_heading(piece);
            if (found)
                return found;
            end = start;
        }
    }
    return 0;
}

static bool has_part(const char *way, const char *part)
{
    const char *found = strstr(way, part);
    return found && strchr("_", found[strlen(part)]);
}

static bool identify_module(const struct target *target, struct range module, struct ghc_build *out)
{
    uint64_t heading = search(target, module, 0);
    uint64_t use = heading ? search(target, module, heading) : 0;
    if (!use)
        return false;
    uint8_t buffer[CODE_BEFORE_BYTES + CODE_AFTER_BYTES];
    struct module_piece code = {use - CODE_BEFORE_BYTES, {buffer, 0}};
    code.bytes.count = target_read(target, code.address, buffer, sizeof buffer);

    *out = (struct ghc_build){.module = module};
    char text[sizeof out->version], way[sizeof text] = "";
    unsigned major = 0, minor = 0;
    for (size_t at = 0; at < code.bytes.count; at++) {
        uint64_t address = loaded_address(code, at);
        if (!range_contains(module, address) || !ghc_read_text(target, address, text, sizeof text))
            continue;
        if (starts_with(text, "rts"))
            memcpy(way, text, sizeof way);
        else if (!text[strspn(text, "0123456789.")] && sscanf(text, "%3u.%2u", &major, &minor) == 2)
            memcpy(out->version, text, sizeof out->version);
    }
    out->layout =
        ghc_layout_nearest(major * 100 + minor, has_part(way, "_thr"), has_part(way, "_p"));
    out->is_known = out->layout->version == major * 100 + minor;
    return out->version[0] && way[0];
}

bool ghc_identify(const struct target *target, const struct target_module_vector *modules,
                  struct ghc_build *out)
{
    VECTOR_EACH (module, modules)
        if (strstr(module->path, "/libHSrts") && identify_module(target, module->range, out))
            return true;
    VECTOR_EACH (module, modules)
        if (identify_module(target, module->range, out))
            return true;
    return false;
}

static const struct ghc_layout layouts[] = {
#include "heaps/ghc/layouts.inc"
};

const struct ghc_layout *ghc_layout_nearest(unsigned version, bool is_threaded, bool is_profiled)
{
    const struct ghc_layout *best = NULL;
    for (const struct ghc_layout *row = layouts; row < layouts + ARRAY_COUNT(layouts); row++)
        if (row->is_threaded == is_threaded && row->is_profiled == is_profiled &&
            (!best || abs(row->version - (int)version) < abs(best->version - (int)version)))
            best = row;
    return best;
}
