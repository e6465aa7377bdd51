/* An allocator with C23's releases, which an older glibc lacks, and two wrong calls of them. With
 * an argument, it instead gives memset a negative size. */
#include <string.h>

/* dowse answers in their place. */
__attribute__((noipa)) void *malloc(size_t bytes)
{
    return (void *)bytes;
}
__attribute__((noipa)) void *aligned_alloc(size_t alignment, size_t bytes)
{
    return (void *)(alignment + bytes);
}
__attribute__((noipa)) void free(void *block)
{
}
__attribute__((noipa)) void free_sized(void *block, size_t bytes)
{
}
__attribute__((noipa)) void free_aligned_sized(void *block, size_t alignment, size_t bytes)
{
}

int main(int argc, char **argv)
{
    if (argc > 1)
        memset(malloc(8), 0, -argc);
    free_sized(malloc(40), 40);
    free_sized(malloc(40), 8);
    free_aligned_sized(aligned_alloc(64, 128), 64, 128);
    free_aligned_sized(aligned_alloc(64, 128), 32, 128);
    free(aligned_alloc(64, 128));
}
