#include "capture/import/data_misses.h"

#include <string.h>

#include "capture/import/origins.h"

enum {
    /* Each question follows a block through its site's machine code. The largest rows go first. */
    MOST_QUESTIONS = 20000,
    MOST_STEPS = 64,
};

/** What the debug information says of one byte of a site's blocks. */
struct byte_answer {
    uint32_t type, field;
    uint64_t offset; /* in the type */
    bool is_in_array;
};

DEFINE_VECTOR(byte_answer_vector, struct byte_answer)

struct miss_import {
    struct recording *recording;
    const struct cost_copy *copy;
    struct namer *namer;
    uint32_t *stacks_plus_one; /* by record */
    struct map answers_by_byte;
    struct byte_answer_vector answers;
};

static struct allocation_node node_of(const struct miss_import *import, uint32_t record)
{
    struct allocation_node node;
    memcpy(&node, import->copy->records[record].lengths, sizeof node);
    return node;
}

/* NO_INDEX if it has none. Only an earlier record is believed, so that every stack ends. */
static uint32_t caller_of(const struct miss_import *import, uint32_t record)
{
    uint32_t caller =
        cost_copy_record_at(import->copy, node_of(import, record).caller, COST_ALLOCATION);
    return caller < record ? caller : NO_INDEX;
}

static uint32_t stack_of(struct miss_import *import, uint32_t site)
{
    SCOPED(u32_vector_deinit) struct u32_vector unnamed = {0};
    uint32_t record = site;
    for (; record != NO_INDEX && !import->stacks_plus_one[record];
         record = caller_of(import, record))
        u32_vector_push(&unnamed, record);
    uint32_t stack = record != NO_INDEX ? import->stacks_plus_one[record] - 1 : STACK_COMPLETE;
    while (unnamed.count) {
        record = unnamed.items[--unnamed.count];
        uint32_t location = namer_location(import->namer, import->copy->records[record].frame);
        uint32_t caller = node_of(import, record).is_cut ? STACK_CUT : stack;
        stack = stack_node_vector_push(&import->recording->stacks,
                                       (struct stack_node){location, caller});
        import->stacks_plus_one[record] = stack + 1;
    }
    return stack;
}

/* The elements of an array are one field. */
static uint32_t intern_field(struct strings *strings, struct named_byte *byte)
{
    SCOPED(buffer_deinit) struct buffer field = {0};
    bool is_index = false;
    for (const char *c = buffer_text(&byte->path); *c; c++) {
        is_index = is_index && *c != ']';
        if (!is_index)
            buffer_push(&field, *c);
        is_index = is_index || *c == '[';
    }
    return strings_intern(strings, field.count ? buffer_text(&field) : NULL);
}

static struct byte_answer ask(struct miss_import *import, uint32_t record, uint64_t offset)
{
    uint32_t known = map_find(&import->answers_by_byte, offset, record);
    if (known != NO_INDEX)
        return import->answers.items[known];
    struct byte_answer answer = {.offset = offset};
    if (import->answers.count == MOST_QUESTIONS)
        return answer;
    struct allocation_totals totals = import->copy->allocations[record];
    struct site site = {.stack = stack_of(import, record),
                        .allocator =
                            min_u64(node_of(import, record).allocator, ALLOCATOR_COUNT - 1),
                        .total = {totals.bytes, totals.blocks}};
    SCOPED(named_byte_deinit) struct named_byte byte = {0};
    struct strings *strings = &import->recording->strings;
    if (origins_name_byte(import->recording, import->namer, &site, offset, &byte))
        answer = (struct byte_answer){strings_intern(strings, buffer_text(&byte.object)),
                                      intern_field(strings, &byte), byte.offset,
                                      byte.element_plus_one != 0};
    return *byte_answer_vector_intern(&import->answers, &import->answers_by_byte, offset, record,
                                      answer);
}

static bool is_same_field(struct byte_answer a, struct byte_answer b)
{
    return a.field && a.field == b.field && a.type == b.type;
}

/* Whether all the offsets that @row may stand for are in the field of its @first. In an array they
 * repeat. In one object, what lies between two bytes of a field is of that field. */
static bool keeps_to_field(struct miss_import *import, const struct miss_row *row,
                           struct byte_answer first)
{
    if (!is_same_field(first, ask(import, row->site, row->most_offset)))
        return false;
    uint64_t offset = row->least_offset;
    for (unsigned step = 0; step < MOST_STEPS; step++) {
        offset += row->stride;
        if (offset >= row->most_offset)
            return true;
        struct byte_answer next = ask(import, row->site, offset);
        if (!is_same_field(first, next))
            return false;
        if (next.offset == first.offset)
            return true;
    }
    return !first.is_in_array;
}

static void add_row(struct miss_import *import, const struct miss_row *row)
{
    struct byte_answer first = ask(import, row->site, row->least_offset);
    struct data_miss miss = {stack_of(import, row->site), first.type, .field = NO_STRING};
    if (!row->stride || keeps_to_field(import, row, first)) {
        miss.field = first.field;
        miss.offset_plus_one = first.offset + 1;
    }
    /* An offset in a large block of no known type says nothing, and there may be very many. */
    if (!first.type && row->key > MISS_SMALL_BLOCK_BYTES)
        miss.offset_plus_one = 0;
    memcpy(miss.counts, row->counts, sizeof miss.counts);
    data_miss_vector_push(&import->recording->costs.data_misses, miss);
}

static int compare_rows(const void *first, const void *second)
{
    const struct miss_row *a = &((const struct cost_miss *)first)->row;
    const struct miss_row *b = &((const struct cost_miss *)second)->row;
    return compare_u64(b->counts[DATA_D1MR] + b->counts[DATA_D1MW],
                       a->counts[DATA_D1MR] + a->counts[DATA_D1MW])
               ?: compare_u64(a->site, b->site)
               ?: compare_u64(a->key, b->key);
}

void data_misses_import(struct recording *recording, struct cost_copy *copy, struct namer *namer)
{
    if (!copy->misses.count)
        return;
    AUTO(free) uint32_t *stacks_plus_one = NEW_ARRAY(uint32_t, copy->record_count);
    struct miss_import import = {recording, copy, namer, .stacks_plus_one = stacks_plus_one};
    VECTOR_SORT(&copy->misses, compare_rows);
    VECTOR_EACH (miss, &copy->misses)
        add_row(&import, &miss->row);
    data_misses_join(&recording->costs.data_misses);
    if (copy->lacks_misses)
        recording_warn(recording, "Some misses in heap blocks have no site: a thread has missed in "
                                  "more places than there is room for.");
    if (import.answers.count == MOST_QUESTIONS)
        recording_remark(recording, "The places with the fewest misses were given no field.");
    map_deinit(&import.answers_by_byte);
    byte_answer_vector_deinit(&import.answers);
}
