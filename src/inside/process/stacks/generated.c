#include "process/stacks/generated.h"

#include <string.h>

#include "base/search.h"
#include "base/syscall.h"
#include "ledger/writer/private_memory.h"
#include "process/stacks/host.h"

enum {
    /* A reader may be a signal handler that has interrupted the writer. */
    MOST_TRIES = 1000
};

struct generated_function {
    struct range code;
    uint64_t entry, table; /* the second is what the program gave */
};

/* In the order of their addresses. An array that is outgrown stays readable. */
static struct generated_function *_Atomic functions;
static _Atomic size_t count;
static size_t capacity;

/* Odd during a change, so it is the writers' lock too. */
static _Atomic uint32_t version;

static const struct range anywhere = {PAGE_BYTES, UINT64_C(1) << BLOCK_ADDRESS_BITS};

static bool grow(void)
{
    size_t wanted = max_u64(2 * capacity, PAGE_BYTES / sizeof *functions);
    struct generated_function *grown = private_allocate(wanted * sizeof *grown), *old = functions;
    if (!grown)
        return false;
    functions = old ? memcpy(grown, old, count * sizeof *old) : grown;
    private_discard(old, capacity * sizeof *old);
    capacity = wanted;
    return true;
}

/* Code that was there earlier is gone, even if its table was never taken back. */
static bool insert(struct generated_function fresh)
{
    size_t first = LOWER_BOUND(i, count, functions[i].code.end <= fresh.code.start);
    size_t end = LOWER_BOUND(i, count, functions[i].code.start < fresh.code.end);
    if (count == capacity && !grow())
        return false;
    if (first < end && functions[first].entry == fresh.entry &&
        functions[first].code.end == fresh.code.end)
        return false;
    memmove(&functions[first + 1], &functions[end], (count - end) * sizeof fresh);
    functions[first] = fresh;
    count += 1 - (end - first);
    return true;
}

/* An entry has a length, and then the distance back to its common part, or 0 if it is one. */
static bool is_readable_entry(uint64_t entry)
{
    struct __attribute__((packed)) {
        uint32_t length, distance;
    } const *head = (const void *)entry;
    return raw_is_readable(entry) && head->length >= 4 &&
           raw_is_readable(entry + head->length - 4) &&
           (!head->distance || raw_is_readable(entry + 4 - head->distance));
}

static bool has_own_tables(uint64_t pc)
{
    uint64_t frame;
    struct cfi_module tables;
    struct range code;
    return stack_host_find(pc, &frame, &tables) && cfi_find_function(&tables, pc, &code);
}

/* LLVM's unwinder is given one entry at a time, and no end need follow the last. So this stops at
 * one that makes no sense, or is known. A static program registers its own table too. */
static void add(uint64_t entry, uint64_t table)
{
    const struct cfi_module memory = {.memory = anywhere};
    struct range code;
    for (uint64_t next; is_readable_entry(entry) && (next = cfi_read_entry(&memory, entry, &code));
         entry = next)
        if (code.start && code.start < code.end &&
            (has_own_tables(code.start) ||
             !insert((struct generated_function){code, entry, table})))
            return;
}

static void take_back(uint64_t table)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (functions[i].table != table)
            functions[kept++] = functions[i];
    count = kept;
}

void generated_tables_change(enum table_action action, uint64_t table)
{
    while (atomic_fetch_or(&version, 1) & 1)
        RAW_SYSCALL(sched_yield, 0);
    if (action == TABLE_REMOVE)
        take_back(table);
    else if (action == TABLE_ADD)
        add(table, table);
    for (const uint64_t *item = (const uint64_t *)table;
         action == TABLE_ADD_LIST && raw_is_readable((uintptr_t)item) && *item; item++)
        add(*item, table);
    version++;
}

static uint64_t find_entry(uint64_t pc)
{
    for (unsigned tries = 0; count && tries < MOST_TRIES; tries++) {
        uint32_t before = version;
        size_t known = count;
        const struct generated_function *items = functions;
        size_t at = LOWER_BOUND(i, known, items[i].code.end <= pc);
        uint64_t entry = at < known && items[at].code.start <= pc ? items[at].entry : 0;
        atomic_thread_fence(memory_order_acquire);
        if (before % 2 == 0 && version == before)
            return entry;
        RAW_SYSCALL(sched_yield, 0);
    }
    return 0;
}

bool generated_tables_find_row(uint64_t pc, struct cfi_row *out)
{
    const struct cfi_module tables = {.memory = anywhere, .only_entry = find_entry(pc)};
    return raw_is_readable(tables.only_entry) && cfi_find_row(&tables, pc, out);
}

void generated_tables_after_fork(void)
{
    if (version % 2) {
        count = 0;
        version++;
    }
}
