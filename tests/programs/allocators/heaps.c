/* A stand-in for a mimalloc from which the linker has dropped all that is unused, and so
 * mi_heap_visit_blocks. Its functions start in each way that a detour has to cope with. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "support.h"

#define WHOLE __attribute__((noipa))

static char *g_next;
long g_calls, g_frees;

WHOLE void *take(size_t bytes)
{
    static pthread_key_t key;
    if (!g_next) {
        pthread_key_create(&key, NULL);
        g_next = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(g_next, 1 << 20, MADV_NORMAL);
    }
    g_next += bytes;
    return g_next - bytes;
}

void *mi_malloc(size_t), *mi_zalloc(size_t), *mi_heap_malloc(void *, size_t);
void mi_free(void *), mi_heap_destroy(void *), mi_heap_delete(void *);

#define FUNCTION(name, code)                                                                      \
    ".balign 16; .globl " #name "; .type " #name ", @function; " #name ": " code "; .size " #name \
    ", .-" #name "\n"

__asm__(".text\n" FUNCTION(mi_malloc, "addq $1, g_calls(%rip); jmp take") FUNCTION(
    mi_zalloc, "push %rax; call take; pop %rcx; ret") FUNCTION(mi_heap_malloc,
                                                               "mov %rsi, %rdi; jmp mi_malloc")
#ifdef LOOPS
            FUNCTION(mi_free,
                     "xor %eax, %eax; 1: inc %eax; cmp $3, %eax; jne 1b; incq g_frees(%rip); ret")
#else
            FUNCTION(mi_free, "test %rdi, %rdi; jz 1f; incq g_frees(%rip); 1: ret")
#endif
                FUNCTION(mi_heap_destroy, "ret") FUNCTION(mi_heap_delete, "ret") ".balign 16");

int main(void)
{
    char destroyed, deleted;
    for (int i = 0; i < 10; i++) {
        mi_heap_malloc(&destroyed, 160);
        mi_heap_malloc(&deleted, 320);
        mi_free(mi_zalloc(48));
    }
    mi_heap_destroy(&destroyed);
    mi_heap_delete(&deleted);
    mi_heap_destroy(&deleted);
    printf("%ld calls, %ld frees\n", g_calls, g_frees);
}
