#include "heaps/mirror.h"

#include <emmintrin.h>

#include "base/parallel.h"
#include "base/ranges.h"
#include "ledger/layout/mirror_layout.h"

enum {
    PIECE_WORDS = 16 << 10, /* are read at a time, and stay in the second-level cache */
    RUNS_PER_JOB = 16,
    BITS_BYTES = sizeof(((struct mirror_grains *)0)->mapped),
};

_Static_assert(MIRROR_SKEW % (64 * 8) == 0, "every run has whole words of bits to itself");

static void add_grains(uint64_t first, uint64_t bits, struct range_vector *out)
{
    for (; bits; bits &= bits - 1)
        ranges_append(out, range_at((first + __builtin_ctzll(bits)) << MIRROR_GRAIN_SHIFT,
                                    MIRROR_GRAIN_BYTES));
}

/* The table takes megabytes, of which a few pages are in use. */
static void list_grains(const struct target *target, uint64_t table, struct range_vector *out)
{
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    target_used_ranges(target, range_at(table, BITS_BYTES), &used);
    VECTOR_EACH (part, &used) {
        uint64_t skipped = align_down(part->start - table, 8);
        SCOPED(u64_vector_deinit)
        struct u64_vector words = target_read_words(
            target, (struct range){table + skipped, table + align_up(part->end - table, 8)});
        for (size_t i = 0; i < words.count; i++)
            add_grains(skipped * 8 + i * 64, words.items[i], out);
    }
}

/* The kernel joins neighbours, so a mapping may hold both grains and other memory. */
static void add_rest(struct target_mapping mapping, const struct range_vector *grains,
                     struct target_mapping_vector *out)
{
    const uint64_t end = mapping.range.end;
    for (; mapping.range.start < end; mapping.range.start = mapping.range.end) {
        mapping.range.end = min_u64(end, ranges_next_edge(grains, mapping.range.start));
        if (!ranges_find(grains, mapping.range.start))
            target_mapping_vector_push(out, mapping);
    }
}

void mirror_hide(struct target *target, const struct ledger_layout *layout,
                 struct range_vector *out)
{
    if (!layout->grains_address || !target_find_mapping(target, layout->grains_address))
        return;
    list_grains(target, layout->grains_address, out);
    struct target_mapping_vector kept = {0};
    VECTOR_EACH (mapping, &target->mappings) {
        if (mapping->inode)
            target_mapping_vector_push(&kept, *mapping);
        else
            add_rest(*mapping, out, &kept);
    }
    target_mapping_vector_deinit(&target->mappings);
    target->mappings = kept;
}

/* The set of the program's addresses that @grains stand for. */
static struct range_vector find_originals(const struct range_vector *grains)
{
    const uint64_t region_bytes = UINT64_C(1) << MIRROR_BIT;
    struct range_vector originals = {0};
    VECTOR_EACH (run, grains) {
        for (uint64_t start = run->start, end; start < run->end; start = end) {
            end = min_u64(run->end, align_up(start + 1, region_bytes));
            struct range original = range_at(mirror_original(start), end - start);
            if (original.start > original.end)
                original.start = 0; /* the skew puts the first grain's start below address 0 */
            range_vector_push(&originals, original);
        }
    }
    ranges_normalise(&originals);
    return originals;
}

/* A page that the program has never written holds no pointer, whatever its mirror says. */
static void list_written(const struct target *target, const struct range_vector *mirrored,
                         struct range_vector *out)
{
    VECTOR_EACH (mapping, &target->mappings) {
        if (mapping->shared || !target_mapping_is_data(mapping))
            continue;
        for (uint64_t start = mapping->range.start, end; start < mapping->range.end; start = end) {
            end = min_u64(mapping->range.end, ranges_next_edge(mirrored, start));
            if (ranges_find(mirrored, start))
                target_used_ranges(target, (struct range){start, end}, out);
        }
    }
}

struct mirror_reader {
    const struct target *target;
    struct undefined_words *words;
};

/* SSE2 compares no whole words, so this takes the lower and the upper halves of four at a time. */
static uint64_t find_undefined(const uint64_t mirror[64])
{
    const __m128i return_mark = _mm_set1_epi8(MIRROR_RETURN);
    uint64_t defined = 0;
#pragma GCC unroll 16
    for (unsigned i = 0; i < 64; i += 4) {
        __m128 first = _mm_loadu_ps((const float *)&mirror[i]);
        __m128 second = _mm_loadu_ps((const float *)&mirror[i + 2]);
        __m128i lower = (__m128i)_mm_shuffle_ps(first, second, _MM_SHUFFLE(2, 0, 2, 0));
        __m128i upper = (__m128i)_mm_shuffle_ps(first, second, _MM_SHUFFLE(3, 1, 3, 1));
        __m128i is_defined =
            _mm_cmpeq_epi32(lower, upper) &
            (_mm_cmpeq_epi32(lower, _mm_setzero_si128()) | _mm_cmpeq_epi32(lower, return_mark));
        defined |= (uint64_t)_mm_movemask_ps((__m128)is_defined) << i;
    }
    return ~defined;
}

/* To read a page of the mirror that was never touched would cost a fault. */
static void read_run(const struct mirror_reader *reader, const struct mirrored_run *run,
                     uint64_t *piece)
{
    const struct range mirror = range_at(mirror_address(run->range.start), range_size(run->range));
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    target_used_ranges(reader->target, mirror, &used);
    VECTOR_EACH (part, &used) {
        for (uint64_t start = part->start; start < part->end; start += PIECE_WORDS * 8) {
            size_t bytes = target_read(reader->target, start, piece,
                                       min_u64(part->end - start, PIECE_WORDS * 8));
            uint64_t *bits =
                reader->words->bits + (run->first_bit + (start - mirror.start) / 8) / 64;
            for (size_t i = 0; i < bytes / (64 * 8); i++)
                bits[i] = find_undefined(piece + i * 64);
        }
    }
}

static void read_runs(void *context, size_t job)
{
    const struct mirror_reader *reader = context;
    const struct mirrored_run_vector *runs = &reader->words->runs;
    AUTO(free) uint64_t *piece = memory_resize(NULL, PIECE_WORDS, sizeof *piece);
    for (size_t i = job * RUNS_PER_JOB; i < min_u64((job + 1) * RUNS_PER_JOB, runs->count); i++)
        read_run(reader, &runs->items[i], piece);
}

void undefined_words_read(struct undefined_words *words, struct target *target,
                          const struct ledger_layout *layout)
{
    *words = (struct undefined_words){0};
    SCOPED(range_vector_deinit) struct range_vector grains = {0}, written = {0};
    mirror_hide(target, layout, &grains);
    if (!grains.count)
        return;
    SCOPED(range_vector_deinit) struct range_vector mirrored = find_originals(&grains);
    list_written(target, &mirrored, &written);
    size_t bit_count = 0;
    VECTOR_EACH (part, &written) {
        for (uint64_t start = part->start, end; start < part->end; start = end) {
            end = align_up(start + MIRROR_SKEW + 1, MIRROR_GRAIN_BYTES) - MIRROR_SKEW;
            end = min_u64(end, part->end);
            mirrored_run_vector_push(&words->runs, (struct mirrored_run){{start, end}, bit_count});
            bit_count += (end - start) / 8;
        }
    }
    words->bits = NEW_ARRAY(uint64_t, bit_count / 64);
    parallel_for(align_up(words->runs.count, RUNS_PER_JOB) / RUNS_PER_JOB, read_runs,
                 &(struct mirror_reader){target, words});
}

struct mirror_page {
    const struct target *target;
    struct range_vector grains;
    uint64_t start; /* of the mirror that `bits` stand for, or 0 */
    uint64_t bits[PAGE_BYTES / 8 / 64];
};

void undefined_words_open(struct undefined_words *words, struct target *target,
                          const struct ledger_layout *layout)
{
    *words = (struct undefined_words){.page = NEW(struct mirror_page)};
    words->page->target = target;
    mirror_hide(target, layout, &words->page->grains);
}

bool mirror_page_has_undefined(struct mirror_page *page, uint64_t address)
{
    uint64_t mirrored = mirror_address(address), start = align_down(mirrored, PAGE_BYTES);
    if (start != page->start) {
        uint64_t piece[PAGE_BYTES / 8];
        bool is_read = ranges_find(&page->grains, start) &&
                       target_read(page->target, start, piece, sizeof piece) == sizeof piece;
        for (size_t i = 0; i < ARRAY_COUNT(page->bits); i++)
            page->bits[i] = is_read ? find_undefined(piece + i * 64) : 0;
        page->start = start;
    }
    size_t word = (mirrored - start) / 8;
    if (!(page->bits[word / 64] >> word % 64 & 1))
        return false;
    const struct target_mapping *mapping = target_find_mapping(page->target, address);
    return mapping && !mapping->shared;
}

void undefined_words_deinit(struct undefined_words *words)
{
    if (words->page)
        range_vector_deinit(&words->page->grains);
    free(TAKE(words->page));
    mirrored_run_vector_deinit(&words->runs);
    free(TAKE(words->bits));
}
