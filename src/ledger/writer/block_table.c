#include "ledger/writer/block_table.h"

#include <sys/mman.h>

#include "base/syscall.h"
#include "ledger/writer/private_memory.h"

enum {
    /* Once this many pages in a row are in use, the next as many are made in one system call,
     * which is far cheaper than a fault for each. */
    RUN_PAGES = 32,
    HUGE_BYTES = 2 << 20,
};

bool block_table_init(struct block_table *table, uint64_t least_extent_bytes)
{
    table->finest_level = block_level_for(least_extent_bytes);
    void *leaves =
        private_allocate(sizeof *table->leaves << (BLOCK_ADDRESS_BITS - BLOCK_LEAF_SHIFT));
    __sync_bool_compare_and_swap(&table->leaves, NULL, leaves);
    return table->leaves != NULL;
}

/* Each has room for the finest level, since an allocator with smaller blocks may come later. */
static uint64_t leaf_pages(void)
{
    return 2 * block_level_words(0) / BLOCK_PAGE_WORDS;
}

static struct block_leaf *leaf_for(struct block_table *table, uint64_t address)
{
    struct block_leaf *_Atomic *slot = &table->leaves[address >> BLOCK_LEAF_SHIFT];
    struct block_leaf *known = *slot;
    if (known)
        return known;
    struct block_leaf *leaf = private_allocate_sparse(leaf_pages() * PAGE_BYTES);
    if (!leaf)
        return NULL;
    if (range_contains(table->dense, address))
        RAW_SYSCALL(madvise, (long)leaf + PAGE_BYTES, (leaf_pages() - 1) * PAGE_BYTES,
                    MADV_HUGEPAGE);
    /* It is listed before any block can be put in it. The loser of a race stays listed, empty. */
    leaf->base_address = align_down(address, 1U << BLOCK_LEAF_SHIFT);
    leaf->older = table->newest;
    while (!atomic_compare_exchange_weak(&table->newest, &leaf->older, leaf))
        ;
    return atomic_compare_exchange_strong(slot, &known, leaf) ? leaf : known;
}

static bool follows_a_run(const struct block_leaf *leaf, uint64_t page, uint64_t length)
{
    if (page < length)
        return false;
    for (uint64_t earlier = page - length; earlier < page; earlier++)
        if (!leaf->touched[earlier])
            return false;
    return true;
}

/* A run as long as a huge page goes on in huge pages, which a fork copies far faster. */
static void extend_run(const struct block_table *table, struct block_leaf *leaf, uint64_t page)
{
    struct range run = range_at((uintptr_t)leaf + page * PAGE_BYTES, RUN_PAGES * PAGE_BYTES);
    uint64_t huge = align_up(run.start, HUGE_BYTES);
    uint64_t used_bytes = 2 * block_level_words(table->finest_level) * sizeof(uint64_t);
    if (huge < run.end && huge + HUGE_BYTES <= (uintptr_t)leaf + used_bytes &&
        follows_a_run(leaf, page, HUGE_BYTES / PAGE_BYTES))
        RAW_SYSCALL(madvise, huge, HUGE_BYTES, MADV_HUGEPAGE);
    RAW_SYSCALL(madvise, run.start, range_size(run), MADV_POPULATE_WRITE);
}

uint64_t *block_table_entry_slow(struct block_table *table, unsigned level, uint64_t address)
{
    struct block_leaf *leaf = address >> BLOCK_ADDRESS_BITS ? NULL : leaf_for(table, address);
    if (!leaf)
        return NULL;
    uint64_t word = block_word_index(level, address), page = word / BLOCK_PAGE_WORDS;
    uint64_t *page_words = (uint64_t *)leaf + page * BLOCK_PAGE_WORDS;
    if (!private_fill(page_words, PAGE_BYTES))
        return NULL;
    if (page % RUN_PAGES == 0 && follows_a_run(leaf, page, RUN_PAGES))
        extend_run(table, leaf, page);
    else /* A write first, or the kernel would fault twice: for the read, then for the write. */
        __atomic_fetch_or((uint64_t *)leaf + word, 0, __ATOMIC_RELAXED);
    leaf->touched[page] = 1;
    table->touched_pages++;
    return (uint64_t *)leaf + word;
}

bool block_table_take(struct block_table *table, uint64_t address, struct live_block *out)
{
    for (unsigned level = table->finest_level; level < BLOCK_LEVEL_COUNT; level++)
        if (block_table_take_from(table, level, address, out))
            return true;
    return false;
}

static void visit_range(struct block_table *table, struct range range, bool takes,
                        block_visitor *visit, void *context)
{
    for (unsigned level = table->finest_level; level < BLOCK_LEVEL_COUNT; level++) {
        uint64_t granule_bytes = UINT64_C(1) << block_granule_shift(level);
        uint64_t page_bytes = granule_bytes * BLOCK_PAGE_WORDS / 2;
        for (uint64_t address = align_down(range.start, granule_bytes); address < range.end;) {
            uint64_t *entry = block_table_find(table, level, address);
            struct live_block block = entry && *entry ? block_entry_unpack(level, entry, address)
                                                      : (struct live_block){0};
            if (block.site && range_contains(range, block.address)) {
                if (takes)
                    *entry = 0;
                visit(context, &block);
            }
            bool has_leaf =
                !(address >> BLOCK_ADDRESS_BITS) && table->leaves[address >> BLOCK_LEAF_SHIFT];
            address = align_up(address + 1, entry      ? granule_bytes
                                            : has_leaf ? page_bytes
                                                       : UINT64_C(1) << BLOCK_LEAF_SHIFT);
        }
    }
}

void block_table_take_all(struct block_table *table, struct range range, block_visitor *visit,
                          void *context)
{
    visit_range(table, range, true, visit, context);
}

void block_table_each_within(struct block_table *table, struct range range, block_visitor *visit,
                             void *context)
{
    visit_range(table, range, false, visit, context);
}

/* Not private_discard, which would touch every page of a leaf that the program has locked. */
void block_table_discard(struct block_table *table, struct range bases)
{
    uint64_t start = block_level_start(BLOCK_LARGE_LEVEL) * sizeof(uint64_t);
    for (struct block_leaf *leaf = table->newest; leaf; leaf = leaf->older)
        if (range_contains(bases, leaf->base_address))
            RAW_SYSCALL(madvise, (long)leaf + start, leaf_pages() * PAGE_BYTES - start,
                        MADV_DONTNEED);
}

void block_table_each(const struct block_table *table,
                      void (*visit)(const struct live_block *block))
{
    static struct live_block blocks[BLOCK_PAGE_WORDS]; /* too large for a small thread's stack */
    for (const struct block_leaf *leaf = table->newest; leaf; leaf = leaf->older) {
        for (uint64_t page = 0; page < leaf_pages(); page++) {
            if (!leaf->touched[page])
                continue;
            const uint64_t *words = (const uint64_t *)leaf + page * BLOCK_PAGE_WORDS;
            size_t count = block_page_unpack(leaf->base_address, page, words, blocks);
            for (size_t i = 0; i < count; i++)
                visit(&blocks[i]);
        }
    }
}
