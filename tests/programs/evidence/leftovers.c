/* Usage: leftovers PLACE. The address of a lost block stays behind in PLACE, unless that is `arena`
 * or `filled`, where the program still needs the blocks. */
#include "evidence.h"

struct message {
    struct message *next;
    char text[512];
};

static char global_text[512];
static struct message *message, global_message;
static char *text;

static _Alignas(16) char aligned_arena[512];
static union {
    char bytes[512];
    long aligner;
} union_arena;
static struct chunk {
    size_t used;
    char data[];
} *volatile chunk;

/* As if the memory had held something else before. */
APART static void leave_in(char *bytes)
{
    void *block = malloc(LOST_BYTES);
    memcpy((char *)((uintptr_t)(bytes + 256) / 8 * 8), &block, sizeof block);
    strcpy(bytes, "short");
}

APART static void use(char *bytes)
{
    strcpy(bytes, "short");
    sink = bytes;
    sink = NULL;
}

APART static void wait_with_buffer(void)
{
    char line[16000];
    use(line);
    finish();
}

/* Its frame is all padding, which nothing writes. */
APART static void wait_with_padding(void)
{
    __asm__ volatile("sub $8008, %%rsp\n .cfi_adjust_cfa_offset 8008\n call %P0\n"
                     ".cfi_adjust_cfa_offset -8008"
                     :
                     : "i"(finish));
}

APART static void wait_after_scope(void)
{
    {
        void *volatile block;
        block = malloc(LOST_BYTES);
        (void)block;
    }
    scrub();
    clear_registers();
    finish();
}

/* The array is full of dead frames, and its first elements are the only way to their blocks. */
APART static void wait_with_pointers(void)
{
    void *volatile blocks[800];
    for (int i = 0; i < 20; i++)
        keep(&blocks[i]);
    finish();
}

int main(int count, char **words)
{
    require(count == 2, "usage");
    const char *place = words[1];
    if (is(place, "frame-buffer")) {
        lose();
        wait_with_buffer();
    } else if (is(place, "frame-top")) {
        lose_here();
        wait_with_buffer();
    } else if (is(place, "frame-padding")) {
        lose();
        wait_with_padding();
    } else if (is(place, "frame-scope")) {
        wait_after_scope();
    } else if (is(place, "filled")) {
        use(global_text);
        fclose(fopen("/dev/null", "r"));
        wait_with_pointers();
    } else if (is(place, "arena")) {
        chunk = calloc(1, 512);
        keep((void **)chunk->data);
        keep((void **)aligned_arena);
        keep((void **)union_arena.bytes);
    } else if (is(place, "global")) {
        leave_in(global_text);
    } else if (is(place, "global-member")) {
        leave_in(global_message.text);
    } else if (is(place, "block")) {
        leave_in(text = calloc(1, 512));
    } else if (is(place, "block-member")) {
        leave_in((message = calloc(1, sizeof *message))->text);
    }
    scrub();
    clear_registers();
    finish();
}
