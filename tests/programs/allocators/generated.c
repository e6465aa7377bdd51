/* Generates two functions at one address, one after the other, with frames of different sizes. Each
 * calls back into the program, which loses a block. A third has had its table taken back. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "support.h"

void __register_frame(void *), __deregister_frame(void *);

struct __attribute__((packed)) frame_table {
    uint8_t common[24];
    uint32_t length, distance;
    uint64_t start, bytes;
    uint8_t rules[8];
    uint32_t end;
};

static size_t g_bytes;

__attribute__((noinline)) static void called_back(void)
{
    void *block = malloc(g_bytes);
    KEEP(block);
}

__attribute__((noinline)) static void generate(uint8_t *code, uint8_t frame_bytes, int is_known)
{
    /* sub $frame_bytes, %rsp; call *%rdi; add $frame_bytes, %rsp; ret */
    const uint8_t bytes[] = {0x48, 0x83, 0xec, frame_bytes, 0xff, 0xd7,
                             0x48, 0x83, 0xc4, frame_bytes, 0xc3};
    struct frame_table table = {
        {20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0, 0x0c, 7, 8, 0x90, 1},
        28,
        28,
        (uintptr_t)code,
        sizeof bytes,
        {0, 0x44, 0x0e, frame_bytes + 8, 0x46, 0x0e, 8},
        0};
    memcpy(code, bytes, sizeof bytes);
    __register_frame(&table);
    if (!is_known)
        __deregister_frame(&table);
    g_bytes = 1000 + frame_bytes;
    ((void (*)(void (*)(void)))code)(called_back);
    if (is_known)
        __deregister_frame(&table);
}

int main(void)
{
    uint8_t *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    generate(code, 8, 1);
    generate(code, 40, 1);
    generate(code, 72, 0);
    scrub();
}
