#include "cli/simulating.h"

#include <cpuid.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/units.h"

/* The leaves of cpuid that describe the caches. */
#define LEAF_INTEL_CACHES 4
#define LEAF_AMD_FIRST_LEVEL 0x80000005
#define LEAF_AMD_LATER_LEVELS 0x80000006

enum intel_cache_kind {
    INTEL_NO_MORE,
    INTEL_DATA,
    INTEL_CODE,
    INTEL_UNIFIED,
    INTEL_CACHES_MAX = 16
};

struct cpuid_words {
    unsigned a, b, c, d;
};

/* Cachegrind's, for a processor that does not say. */
static const struct cache_shape usual_shapes[CACHE_LEVEL_COUNT] = {
    {64 << 10, 2, 64}, {64 << 10, 2, 64}, {256 << 10, 8, 64}};

static struct cpuid_words ask_processor(unsigned leaf, unsigned subleaf)
{
    struct cpuid_words words = {0};
    __get_cpuid_count(leaf, subleaf, &words.a, &words.b, &words.c, &words.d);
    return words;
}

static void find_intel_caches(struct cache_shape shapes[CACHE_LEVEL_COUNT])
{
    for (unsigned i = 0; i < INTEL_CACHES_MAX; i++) {
        struct cpuid_words words = ask_processor(LEAF_INTEL_CACHES, i);
        unsigned kind = words.a & 31, level = words.a >> 5 & 7;
        unsigned ways = (words.b >> 22) + 1, line_bytes = (words.b & 0xfff) + 1;
        unsigned partitions = (words.b >> 12 & 0x3ff) + 1;
        struct cache_shape shape = {ways * partitions * line_bytes * (words.c + 1), ways,
                                    line_bytes};
        if (kind == INTEL_NO_MORE)
            return;
        if (kind == INTEL_UNIFIED)
            shapes[CACHE_LL] = shape;
        else if (level == 1)
            shapes[kind == INTEL_CODE ? CACHE_I1 : CACHE_D1] = shape;
    }
}

static struct cache_shape amd_first_level(unsigned word)
{
    return (struct cache_shape){(word >> 24) << 10, word >> 16 & 0xff, word & 0xff};
}

/* Recent processors give the code 9, which refers to another leaf. Cachegrind takes that for one
 * way, and so must this if the two are to agree. */
static void find_amd_caches(struct cache_shape shapes[CACHE_LEVEL_COUNT])
{
    static const uint8_t ways[16] = {1, 1, 2, 1, 4, 1, 8, 1, 16, 1, 32, 48, 64, 96, 128, 1};
    struct cpuid_words first = ask_processor(LEAF_AMD_FIRST_LEVEL, 0);
    struct cpuid_words later = ask_processor(LEAF_AMD_LATER_LEVELS, 0);
    shapes[CACHE_I1] = amd_first_level(first.d);
    shapes[CACHE_D1] = amd_first_level(first.c);
    bool has_third = later.d >> 18;
    unsigned word = has_third ? later.d : later.c;
    shapes[CACHE_LL] = (struct cache_shape){has_third ? (word >> 18) << 19 : (word >> 16) << 10,
                                            ways[word >> 12 & 15], word & 0xff};
}

/* The sets are cut to a power of two, and more ways make up for that as nearly as they can. */
static struct cache_shape round_sets(struct cache_shape shape)
{
    uint32_t sets =
        shape.ways && shape.line_bytes ? shape.bytes / shape.ways / shape.line_bytes : 0;
    if (!sets)
        return shape;
    uint32_t fewer = 1U << (31 - __builtin_clz(sets));
    uint32_t ways = ((uint64_t)shape.ways * sets + fewer / 2) / fewer;
    return (struct cache_shape){fewer * ways * shape.line_bytes, ways, shape.line_bytes};
}

static void find_caches(struct cache_shape shapes[CACHE_LEVEL_COUNT])
{
    struct cpuid_words vendor = ask_processor(0, 0);
    if (vendor.b == signature_INTEL_ebx)
        find_intel_caches(shapes);
    else if (vendor.b == signature_AMD_ebx)
        find_amd_caches(shapes);
    shapes[CACHE_LL] = round_sets(shapes[CACHE_LL]);
    for (enum cache_level level = 0; level < CACHE_LEVEL_COUNT; level++)
        if (cache_shape_fault(shapes[level], level))
            shapes[level] = usual_shapes[level];
}

static void take_shape(struct simulation_request *request, enum cache_level level,
                       struct cli_value value, const char *text)
{
    AUTO(free) char *copy = memory_string(text);
    char *rest = copy;
    uint64_t figures[3];
    for (size_t i = 0; i < ARRAY_COUNT(figures); i++) {
        const char *word = strsep(&rest, ",");
        if (!word || !units_read_size(word, &figures[i]) || figures[i] > INT32_MAX ||
            (rest && i + 1 == ARRAY_COUNT(figures)))
            cli_usage_error(value.command,
                            "%s takes a cache's BYTES,WAYS,LINE, each below 2g, "
                            "such as 32768,8,64; not '%s'",
                            value.option, text);
    }
    struct cache_shape shape = {figures[0], figures[1], figures[2]};
    const char *fault = cache_shape_fault(shape, level);
    if (fault)
        cli_usage_error(value.command, "%s cannot be %s: %s", cache_level_names[level], text,
                        fault);
    request->shapes[level] = shape;
}

void simulating_take_cache(void *request, struct cli_value value)
{
    for (enum cache_level level = 0; level < CACHE_LEVEL_COUNT; level++) {
        size_t length = strlen(cache_level_names[level]);
        if (strncasecmp(value.text, cache_level_names[level], length) == 0 &&
            value.text[length] == '=') {
            take_shape(request, level, value, value.text + length + 1);
            return;
        }
    }
    cli_usage_error(value.command, "%s takes I1, D1 or LL and a shape, as in D1=32k,8,64; not '%s'",
                    value.option, value.text);
}

void simulating_take_valgrind_cache(void *request, struct cli_value value)
{
    enum cache_level level = ends_with(value.option, "I1")   ? CACHE_I1
                             : ends_with(value.option, "D1") ? CACHE_D1
                                                             : CACHE_LL;
    take_shape(request, level, value, value.text);
}

void simulating_settle(const struct simulation_request *request, struct run_options *options)
{
    struct simulation *simulation = &options->calls.simulation;
    simulation->parts = (request->caches ? SIMULATES_CACHES : 0) |
                        (request->branches ? SIMULATES_BRANCHES : 0) |
                        (request->by_site ? SIMULATES_CACHES | SIMULATES_BY_SITE : 0);
    if (simulation->parts)
        options->probe = "simulation";
    if (!(simulation->parts & SIMULATES_CACHES))
        return;
    find_caches(simulation->caches);
    for (enum cache_level level = 0; level < CACHE_LEVEL_COUNT; level++)
        if (request->shapes[level].bytes)
            simulation->caches[level] = request->shapes[level];
}
