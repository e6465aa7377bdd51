/* The layout is that of `struct pthread` in nptl/descr.h. The offsets here are the same from glibc
 * 2.27 to 2.44. The fields after them move, so the stack's are found by their values. */
#include "heaps/glibc/glibc_threads.h"

#include <string.h>

#include "base/map.h"
#include "base/text.h"

enum {
    BLOCK_WORDS = 2304 / 8,
    DTV_WORD = 1,
    SELF_WORD = GLIBC_THREAD_SELF_OFFSET / 8,
    POINTER_GUARD_OFFSET = 0x30,
    LIST_OFFSET = 0x2c0,
    CLEANUP_JUMP_OFFSET = 0x300,
    FLAGS_WORD = 0x308 / 8, /* `cancelhandling` */
    FLAG_TERMINATED = 0x20,
    /* The values of the first 32 keys come next, and they are the program's. */
    FIRST_LATER_WORD = 0x510 / 8,
    LIST_HEAD_BYTES = 16,
    /* Thread-local storage with a wide alignment moves the block down from the stack's top. */
    MOST_BYTES_TO_TOP = 128 << 10,
    LARGEST_FRAME_BYTES = 1 << 20,
    MOST_LISTED = 1 << 20,
};

static bool is_control_block(const struct target *target, uint64_t self)
{
    return self && target_word(target, self) == self &&
           target_word(target, self + SELF_WORD * 8) == self;
}

bool glibc_thread_read(const struct target *target, uint64_t self, struct glibc_thread *out)
{
    uint64_t words[BLOCK_WORDS];
    if (target_read(target, self, words, sizeof words) != sizeof words || words[0] != self ||
        words[SELF_WORD] != self)
        return false;
    /* `stackblock` and `stackblock_size` come before two sizes of the guard. */
    for (size_t i = FIRST_LATER_WORD; i + 3 < BLOCK_WORDS; i++) {
        struct range stack = range_at(words[i], words[i + 1]);
        if (stack.start && stack.start < self &&
            stack.end - self - sizeof words < MOST_BYTES_TO_TOP && words[i + 2] < words[i + 1] &&
            words[i + 3] <= words[i + 2]) {
            *out = (struct glibc_thread){self, stack, words[FLAGS_WORD] & FLAG_TERMINATED};
            return true;
        }
    }
    return false;
}

bool glibc_thread_below(const struct target *target, uint64_t top, struct glibc_thread *out)
{
    uint64_t words[PAGE_BYTES / 8], start = align_down(top, GLIBC_THREAD_ALIGNMENT) - sizeof words;
    if (target_read(target, start, words, sizeof words) != sizeof words)
        return false;
    for (size_t i = 0; i < ARRAY_COUNT(words); i += GLIBC_THREAD_ALIGNMENT / 8)
        if (words[i] == start + i * 8 && glibc_thread_read(target, words[i], out))
            return true;
    return false;
}

/* Every list is a ring through its head. The heads of the three lists are neighbours, so one of
 * them leads to the others. */
static void add_neighbours(const struct target *target, uint64_t head, struct u64_vector *links)
{
    for (uint64_t other = head - 2 * LIST_HEAD_BYTES; other <= head + 2 * LIST_HEAD_BYTES;
         other += LIST_HEAD_BYTES) {
        uint64_t first = target_word(target, other);
        if (target_find_mapping(target, first) && is_control_block(target, first - LIST_OFFSET))
            u64_vector_push(links, first);
    }
}

void glibc_threads_list(const struct target *target, const struct u64_vector *thread_pointers,
                        struct glibc_thread_vector *out)
{
    SCOPED(u64_vector_deinit) struct u64_vector links = {0};
    SCOPED(map_deinit) struct map seen = {0};
    VECTOR_EACH (self, thread_pointers)
        if (is_control_block(target, *self))
            u64_vector_push(&links, *self + LIST_OFFSET);
    while (links.count && seen.count < MOST_LISTED) {
        uint64_t link = links.items[--links.count], self = link - LIST_OFFSET;
        if (!map_add(&seen, link, 0))
            continue;
        if (!is_control_block(target, self)) {
            add_neighbours(target, link, &links);
            continue;
        }
        struct glibc_thread thread;
        if (glibc_thread_read(target, self, &thread))
            glibc_thread_vector_push(out, thread);
        u64_vector_push(&links, target_word(target, link));
    }
}

/* A cached stack keeps its table of thread-local blocks. A thread that may still be joined has its
 * result in the control block too. */
struct range glibc_thread_remains(const struct glibc_thread *thread)
{
    uint64_t end = thread->is_released ? thread->self + (DTV_WORD + 1) * 8 : thread->stack.end;
    return (struct range){thread->self, end};
}

uint64_t glibc_thread_table(const struct target *target, uint64_t self)
{
    return is_control_block(target, self) ? target_word(target, self + DTV_WORD * 8) : 0;
}

/* Every thread has a jmp_buf for its cancellation, which lies in the frame that it leads back to.
 */
static bool fits_jump(uint64_t jump, uint64_t mangled_sp, uint64_t guard)
{
    return jump - glibc_demangle(mangled_sp, guard) < LARGEST_FRAME_BYTES;
}

/* Up to glibc 2.43 it is in the control block, and from then on among the loader's variables. */
uint64_t glibc_pointer_guard(const struct target *target, uint64_t thread_pointer)
{
    uint64_t guard = target_word(target, thread_pointer + POINTER_GUARD_OFFSET);
    uint64_t jump = target_word(target, thread_pointer + CLEANUP_JUMP_OFFSET);
    uint64_t mangled_sp = target_word(target, jump + GLIBC_JMP_BUF_SP_OFFSET);
    if (!jump || fits_jump(jump, mangled_sp, guard))
        return guard;
    VECTOR_EACH (mapping, &target->mappings) {
        if (!starts_with(basename(mapping->path), "ld-") || !target_mapping_is_data(mapping))
            continue;
        SCOPED(u64_vector_deinit)
        struct u64_vector words = target_read_words(target, mapping->range);
        VECTOR_EACH (word, &words)
            if (fits_jump(jump, mangled_sp, *word))
                return *word;
    }
    return guard;
}
