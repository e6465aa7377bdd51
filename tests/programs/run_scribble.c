/* Overwrites words that dowse has put in this process, as a wild program would, and exits.
 * Usage: run_scribble SEED shared|private. The second takes large anonymous mappings, which have
 * the table of blocks. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_PAGES = 4096,
    MOST_WORDS = 1 << 16
};

void *blocks[300];
static uint64_t *words[MOST_WORDS];
static size_t word_count;

static void list_words(uint64_t start, uint64_t end)
{
    static uint64_t entries[MOST_PAGES]; /* To mincore, the engine's memory is a gap. */
    size_t pages = (end - start) / 4096 < MOST_PAGES ? (end - start) / 4096 : MOST_PAGES;
    int pagemap = open("/proc/self/pagemap", O_RDONLY);
    if (pread(pagemap, entries, pages * 8, start / 4096 * 8) != (ssize_t)pages * 8)
        exit(98);
    close(pagemap);
    for (size_t i = 0, listed = 0; i < pages * 512 && listed < 2000; i++) {
        uint64_t *word = (uint64_t *)start + i;
        if (entries[i / 512] >> 63 && *word && word_count < MOST_WORDS)
            words[word_count++] = word, listed++;
    }
}

int main(int argc, char **argv)
{
    srandom(atoi(argv[1]));
    for (size_t i = 0; i < 300; i++)
        blocks[i] = malloc(1 + i * i);
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512], mode[5]; fgets(line, sizeof line, maps);) {
        uint64_t start, end;
        sscanf(line, "%lx-%lx %4s", &start, &end, mode);
        if ((uintptr_t)&words[MOST_WORDS / 2] - start < end - start)
            continue;
        if (strcmp(argv[2], "shared") == 0
                ? strcmp(mode, "rw-s") == 0 && !strstr(line, "control")
                : strcmp(mode, "rw-p") == 0 && !strpbrk(line, "/[") && end - start >= 1 << 19)
            list_words(start, end);
    }
    if (!word_count)
        return 99;
    for (int i = 0; i < 12; i++)
        *words[random() % word_count] ^= (uint64_t)random() << random() % 48;
    _exit(0);
}
