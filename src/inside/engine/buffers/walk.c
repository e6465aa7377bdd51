#include "engine/buffers/walk.h"

#include <emmintrin.h>
#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "engine/buffers/names.h"
#include "engine/buffers/table.h"

enum {
    TEXT_STEP_BYTES = 256, /* which divides a page */
    VECTORS_AT_ONCE = 32,
};

static uint64_t count_of(const struct call_rules *rules, const struct system_call *call,
                         unsigned index)
{
    unsigned given = rules->arguments[index]->counter_plus_one;
    unsigned counter = given ? given - 1 : index + 1;
    if (counter >= rules->count)
        return 0;
    /* An int may have anything in the upper half of its register. */
    uint64_t value = call->arguments[counter];
    return rules->arguments[counter]->width == sizeof(int) ? (uint32_t)value : value;
}

void walk_call(struct buffer_walk *walk, const struct system_call *call)
{
    static const uint16_t wanted[] = {
        [PASS_OFFERED] = COPIED | ROOM | INDIRECT,
        [PASS_USED] = USED | INDIRECT,
        [PASS_NOTED] = NOTED,
        [PASS_READ] = COPIED | INDIRECT,
        [PASS_WRITTEN] = FILLED,
        [PASS_UNREACHED] = MOVED,
    };
    struct call_rules rules;
    table_find(call, &rules);
    walk->call = call;
    walk->call_name = walk->call_name ? walk->call_name : rules.name;
    for (unsigned i = 0; i < rules.count; i++) {
        const struct argument_rule *rule = rules.arguments[i];
        if (!(rule->use & wanted[walk->pass]) || !argument_rule_applies(rule, call))
            continue;
        if (!call->arguments[i] && rule->width != sizeof(int) &&
            !((rule->use & NEEDED) && walk->pass == PASS_OFFERED))
            continue;
        walk->rule = rule;
        walk->parameter = walk->pass == PASS_USED && rule->content ? rule->content : rule->name;
        walk->count = count_of(&rules, call, i);
        rule->shape(walk, call->arguments[i]);
    }
}

struct buffer_walk walk_ahead(const struct buffer_walk *walk)
{
    struct buffer_walk ahead = *walk;
    ahead.pass = PASS_WRITTEN;
    ahead.window = (struct range){0, UINT64_MAX};
    ahead.is_ahead = true;
    return ahead;
}

static void visit(const struct buffer_walk *walk, struct range bytes, bool is_written)
{
    walk->visit(walk->thread,
                &(struct system_call_buffer){walk->call_name, walk->parameter, bytes, is_written});
}

static bool was_written(const struct buffer_walk *walk, struct range bytes, unsigned use)
{
    char byte;
    if (!(use & FILLED))
        return false;
    if (walk->is_ahead)
        return program_read(&byte, bytes.start, 1) && program_read(&byte, bytes.end - 1, 1);
    long result = walk->call->result;
    if (result >= 0)
        return result || !(use & UNLESS_ZERO);
    return result == -EINTR ? use & (EVEN_IF_INTERRUPTED | EVEN_IF_FAILED)
                            : (use & EVEN_IF_FAILED) && result != -EFAULT;
}

static void visit_for_pass(const struct buffer_walk *walk, uint64_t address, uint64_t bytes,
                           unsigned use)
{
    struct range range = range_at(address, min_u64(bytes, UINT64_MAX - address));
    if (!range_size(range) || (!address && !((use & NEEDED) && walk->pass == PASS_OFFERED)))
        return;
    switch (walk->pass) {
    case PASS_OFFERED:
    case PASS_UNREACHED:
        if (use & (COPIED | ROOM))
            visit(walk, range, use & ROOM);
        break;
    case PASS_USED:
    case PASS_READ:
        if (use & (walk->pass == PASS_USED ? USED : COPIED))
            visit(walk, range, false);
        break;
    case PASS_WRITTEN:
        if (was_written(walk, range, use))
            visit(walk, range, true);
        break;
    case PASS_NOTED:
        break;
    }
}

void walk_bytes(const struct buffer_walk *walk, uint64_t address, uint64_t bytes, unsigned use)
{
    if (walk->pass != PASS_UNREACHED)
        visit_for_pass(walk, address, bytes, use);
}

void walk_data(const struct buffer_walk *walk, uint64_t address, uint64_t bytes, uint64_t offset,
               unsigned use)
{
    struct range part =
        range_common(walk->window, range_at(offset, min_u64(bytes, UINT64_MAX - offset)));
    if (part.start < part.end && (address || walk->pass == PASS_OFFERED))
        visit_for_pass(walk, address + (part.start - offset), range_size(part), use);
}

struct buffer_walk walk_within(const struct buffer_walk *walk, const char *suffix, uint32_t index)
{
    struct buffer_walk inner = *walk;
    if (walk->pass == PASS_USED)
        inner.parameter = names_join(walk->parameter, suffix, index);
    return inner;
}

void walk_field(const struct buffer_walk *walk, const char *suffix, uint64_t address,
                uint64_t bytes)
{
    if (walk->pass != PASS_USED)
        return;
    struct buffer_walk field = walk_within(walk, suffix, NO_INDEX);
    visit_for_pass(&field, address, bytes, USED);
}

void walk_vectors(const struct buffer_walk *walk, uint64_t list, uint64_t count, unsigned use)
{
    if (count > KERNEL_VECTORS_MAX || walk->pass == PASS_NOTED)
        return;
    walk_bytes(walk, list, count * sizeof(struct iovec), COPIED | (use & NEEDED));
    /* Suppressions tell the parts of readv and writev apart, whatever is wrong with them. */
    bool is_numbered = walk->pass == PASS_USED
                           ? use & USED
                           : (walk->pass == PASS_OFFERED || walk->pass == PASS_UNREACHED) &&
                                 strcmp(walk->parameter, "vector") == 0;
    struct buffer_walk data = *walk;
    struct iovec parts[VECTORS_AT_ONCE];
    uint64_t offset = 0;
    for (uint64_t i = 0; i < count && offset < walk->window.end; i++) {
        struct iovec *part = &parts[i % VECTORS_AT_ONCE];
        uint64_t at = list + i * sizeof *part;
        if (part == parts &&
            !program_read(parts, at, min_u64(count - i, VECTORS_AT_ONCE) * sizeof *part))
            return;
        if (part->iov_len)
            walk_bytes(walk, at, sizeof *part, USED);
        else
            walk_bytes(walk, MEMBER_AT(at, struct iovec, iov_len), USED);
        if (is_numbered)
            data.parameter = names_join(walk->parameter, "", i);
        walk_data(&data, (uintptr_t)part->iov_base, part->iov_len, offset, use);
        offset += min_u64(part->iov_len, INT32_MAX);
    }
}

uint64_t walk_text_bytes(uint64_t address, uint64_t limit)
{
    __m128i step[TEXT_STEP_BYTES / sizeof(__m128i)];
    for (uint64_t done = 0; done < limit;) {
        uint64_t bytes = TEXT_STEP_BYTES - (address + done) % TEXT_STEP_BYTES;
        if (!program_read(step, address + done, bytes))
            return done + 1;
        for (uint64_t i = 0; i < bytes; i += sizeof *step) {
            unsigned zeros =
                _mm_movemask_epi8(_mm_cmpeq_epi8(step[i / sizeof *step], _mm_setzero_si128()));
            if (zeros && i + __builtin_ctz(zeros) < bytes)
                return min_u64(done + i + __builtin_ctz(zeros) + 1, limit);
        }
        done += bytes;
    }
    return limit;
}

uint64_t walk_room(const struct buffer_walk *walk, uint32_t bytes)
{
    uint32_t *room = &walk->thread->buffer_notes.room_bytes;
    if (walk->pass == PASS_NOTED)
        *room = bytes;
    return walk->pass == PASS_WRITTEN && !walk->is_ahead ? min_u64(bytes, *room) : bytes;
}
