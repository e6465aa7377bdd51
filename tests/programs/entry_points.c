/* Calls allocator functions by name. Each argument is NAME:ACTION:LETTERS:TRAITS:BYTES, with the
 * letters of src/functions/allocators.c and an h for a heap. It loses each block that it gets,
 * and frees one with each function that frees. With OVERFLOW set, it also reads past the end of
 * each block, and from each freed one. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

typedef void *function(size_t, size_t, size_t, size_t, size_t, size_t);

enum {
    ALIGNMENT = 256,
    OFFSET = 8,
    OLD_BYTES = 24
};

static const char *name;
static int misbehaves;

#define EXPECT(condition) ((condition) ? 0 : printf("%s: not %s\n", name, #condition))

static void *call(const char *symbol, size_t first, size_t second)
{
    return ((function *)dlsym(RTLD_DEFAULT, symbol))(first, second, 0, 0, 0, 0);
}

static size_t own_heap(void)
{
    static void *heap;
    return (size_t)(heap = heap ?: call("mi_heap_new", 0, 0));
}

/* A block that the function may free. */
static char *partner_block(const char *letters, size_t bytes)
{
    int is_array = strstr(name, "_Zda") || strstr(name, "deletearray");
    int is_new = strstr(name, "_Zdl") || strstr(name, "tc_delete");
    if (strchr(letters, 'A') && (is_array || is_new))
        return call(is_array ? "_ZnamSt11align_val_t" : "_ZnwmSt11align_val_t", bytes, ALIGNMENT);
    return call(is_array ? "_Znam" : is_new ? "_Znwm" : "malloc", bytes, 0);
}

static void *call_with(const char *letters, const char *traits, size_t bytes, void **block)
{
    static char text[4096];
    size_t letter_bytes = strstr(traits, "WIDE") ? 2 : 1;
    memset(text, 0, sizeof text);
    memset(text, 'x', bytes - letter_bytes + (strchr(letters, 'l') ? 9 : 0));
    size_t words[6] = {0};
    for (size_t i = 0; letters[i]; i++) {
        const size_t values[128] = {['s'] = strchr(letters, 'c') ? bytes / 4 : bytes,
                                    ['c'] = 4,
                                    ['a'] = ALIGNMENT,
                                    ['A'] = ALIGNMENT,
                                    ['S'] = bytes,
                                    ['Z'] = bytes,
                                    ['o'] = OFFSET,
                                    ['p'] = (size_t)*block,
                                    ['P'] = (size_t)block,
                                    ['r'] = (size_t)block,
                                    ['t'] = (size_t)text,
                                    ['l'] = bytes - 1,
                                    ['-'] = (size_t)getenv("LONG_PATH")};
        words[i] = letters[i] == 'h' ? own_heap() : values[(int)letters[i]];
    }
    if (strstr(name, "dupenv"))
        words[2] = (size_t) "LONG_PATH";
    /* mimalloc's sized and aligned forms of free, whose arguments dowse does not look at. */
    if (strcmp(letters, "p") == 0) {
        int has_size = strstr(name, "size") != NULL;
        words[1] = has_size ? bytes : strstr(name, "align") ? 8 : 0;
        words[2] = strstr(name, "align") ? 8 : 0;
    }
    return ((function *)dlsym(RTLD_DEFAULT, name))(words[0], words[1], words[2], words[3], words[4],
                                                   words[5]);
}

__attribute__((noipa)) static void allocate(const char *letters, const char *traits, size_t bytes)
{
    size_t kept = strpbrk(letters, "pP") ? OLD_BYTES : 0;
    /* mimalloc keeps the alignment that a block had, and zeroes only beyond its usable size. */
    void *given = kept ? memset(aligned_alloc(ALIGNMENT, kept), 'k', kept) : NULL;
    char *block = call_with(letters, traits, bytes, &given);
    if (strpbrk(letters, "rP")) {
        EXPECT((int)(intptr_t)block == 0);
        block = given;
    }
    uintptr_t aligned = (uintptr_t)block + (strchr(letters, 'o') ? OFFSET : 0);
    EXPECT(!strchr(letters, 'a') || aligned % ALIGNMENT == 0);
    EXPECT(!strstr(traits, "PAGED") || aligned % 4096 == 0);
    EXPECT(!kept || block[kept - 1] == 'k');
    EXPECT(!strstr(traits, "ZEROES") || !block[bytes - 1]);
    EXPECT(!strstr(traits, "TEXT") || (block[bytes - 8] && !block[bytes - 1]));
    EXPECT((size_t)call("malloc_usable_size", (size_t)block, 0) >= bytes);
    memset(block, 1, bytes);
    if (misbehaves)
        (void)((volatile char *)block)[bytes];
}

__attribute__((noipa)) static void try_one(const char *action, const char *letters,
                                           const char *traits, size_t bytes)
{
    if (strcmp(action, "MAKES") == 0) {
        allocate(letters, traits, bytes);
        return;
    }
    if (strstr(action, "_HEAP")) {
        void *heap = call("mi_heap_new", 0, 0);
        void *usual = strcmp(action, "ENTER_HEAP") == 0 ? call(name, (size_t)heap, 0) : NULL;
        char *block =
            usual ? call("mi_malloc", bytes, 0) : call("mi_heap_malloc", (size_t)heap, bytes);
        call(usual ? "mi_heap_destroy" : name, (size_t)heap, 0);
        if (strcmp(action, "DROP_HEAP") == 0)
            call("mi_free", (size_t)memset(block, 1, bytes), 0);
        if (misbehaves)
            (void)*(volatile char *)block;
        return;
    }
    void *block =
        *letters == 'h' ? call("mi_heap_malloc", own_heap(), bytes) : partner_block(letters, bytes);
    void *result = call_with(letters, traits, bytes, &block);
    if (strcmp(action, "MEASURE") == 0 || strcmp(action, "STRETCH") == 0)
        EXPECT((size_t)result >= bytes);
    EXPECT(strcmp(action, "EXPAND") != 0 || result == block);
    EXPECT(strcmp(action, "OWNS") != 0 || (char)(intptr_t)result);
    if (strcmp(action, "FREES") != 0)
        free(block);
    if (misbehaves)
        (void)*(volatile char *)block;
}

int main(int argc, char **argv)
{
    misbehaves = getenv("OVERFLOW") != NULL;
    for (int i = 1; i < argc; i++) {
        fflush(stdout);
        name = strsep(&argv[i], ":");
        const char *action = strsep(&argv[i], ":"), *letters = strsep(&argv[i], ":");
        const char *traits = strsep(&argv[i], ":");
        try_one(action, letters, traits, atoi(argv[i]));
    }
    puts("done");
    return 0;
}
