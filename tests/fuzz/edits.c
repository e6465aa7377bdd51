#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"

enum {
    END_PLACES = 512
};

static uint64_t word_at(const struct base *base, uint64_t place)
{
    uint64_t word;
    memcpy(&word, base->start + place, sizeof word);
    return word;
}

void base_list_places(struct base *base, struct range range)
{
    for (uint64_t place = range.start; place + 8 <= range.end; place += 8)
        if (word_at(base, place))
            u64_vector_push(&base->places, place);
}

struct base base_over(void *start, size_t count)
{
    struct base base = {start, count, .places = {0}};
    base_list_places(&base, (struct range){0, count});
    return base;
}

struct base base_map(const char *path)
{
    AUTO(close) int fd = open(path, O_RDWR);
    struct base base = {.count = lseek(fd, 0, SEEK_END)};
    base.start = mmap(NULL, base.count, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base.start == MAP_FAILED)
        fuzz_require(error_errno("%s", path));
    for (off_t start = 0, end; (start = lseek(fd, start, SEEK_DATA)) >= 0; start = end)
        base_list_places(&base, (struct range){start, end = lseek(fd, start, SEEK_HOLE)});
    return base;
}

static uint64_t edited(const struct base *base, uint64_t word, unsigned how, uint32_t value)
{
    unsigned shift = 8 * (how / 8 % 8);
    switch (how % 8) {
    case 0:
        return word_at(base, base->places.items[value % base->places.count]);
    case 1:
        return word + (int8_t)value * 8;
    case 2:
        return (int64_t)(int32_t)value;
    case 3:
        return word ^ (uint64_t)value << 32;
    case 4:
        return word + ((uint64_t)(int8_t)value << shift);
    default:
        return (word & ~(UINT64_C(0xff) << shift)) | (uint64_t)(uint8_t)value << shift;
    }
}

void base_edit(struct base *base, struct bytes edits, bool near_ends)
{
    struct cursor in = bytes_cursor(edits, 0);
    while (cursor_remaining(&in) >= 8) {
        uint64_t index = cursor_fixed(&in, 3), count = base->places.count;
        if (near_ends)
            index = count + index % (2 * (uint64_t)END_PLACES) - END_PLACES;
        uint64_t place = base->places.items[index % count], word = word_at(base, place);
        u64_vector_push(&base->undo, place);
        u64_vector_push(&base->undo, word);
        unsigned how = cursor_fixed(&in, 1);
        word = edited(base, word, how, cursor_fixed(&in, 4));
        memcpy(base->start + place, &word, sizeof word);
    }
}

void base_restore(struct base *base)
{
    for (; base->undo.count; base->undo.count -= 2) {
        const uint64_t *pair = &base->undo.items[base->undo.count - 2];
        memcpy(base->start + pair[0], &pair[1], sizeof *pair);
    }
}
