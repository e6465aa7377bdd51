/* Each call in main loses one block, whose size tells it from the others. Its site is the function
 * that is named `site_` and that size. No other function has a name like an allocator's. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef INLINE_WRAPPERS
#define WRAPPER static inline __attribute__((always_inline))
#else
#define WRAPPER __attribute__((noinline))
#endif
#define SITE __attribute__((noinline))

struct node {
    struct node *next;
    char rest[100];
};

struct text {
    size_t length;
    char characters[];
};

struct heap {
    void *(*resize)(void *context, void *block, size_t old_size, size_t size);
    void *context;
};

void *volatile last;
size_t counted;
volatile size_t nothing; /* hides sizes from the compiler */

WRAPPER void *checked(size_t size)
{
    void *block = malloc(size ? size : 1);
    if (!block)
        abort();
    return block;
}

WRAPPER void *zeroed(const char *purpose, size_t size)
{
    counted += *purpose;
    return memset(checked(size), 1, size);
}

WRAPPER void *with_header(size_t size)
{
    size_t *header = checked(size + 16);
    *header = size;
    return header + 2;
}

WRAPPER void *rounded(size_t size)
{
    void *block = checked((size + 15) & ~(size_t)15);
    counted++;
    return block;
}

WRAPPER void *several(size_t count, size_t size)
{
    void *block = calloc(count, size);
    if (!block)
        abort();
    return block;
}

WRAPPER void *resized(void *block, size_t size)
{
    while (!(block = realloc(block, size)))
        counted++;
    return block;
}

WRAPPER void *aligned(size_t size)
{
    void *block;
    return posix_memalign(&block, 64, size) ? NULL : block;
}

SITE char *copy_of(const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(checked(size), text, size);
}

/* When optimised, this and the next have no frame, and move the size to another register. */
SITE void *for_tag(int tag, size_t size)
{
    (void)tag;
    return checked(size);
}

SITE void *resize(void *context, void *block, size_t old_size, size_t size)
{
    (void)context, (void)old_size;
    return realloc(block, size);
}

WRAPPER void *tagged(size_t size)
{
    void *block = for_tag(counted, size);
    counted++;
    return block;
}

WRAPPER void *from_heap(struct heap *heap, size_t size)
{
    void *block = heap->resize(heap->context, NULL, 0, size);
    counted++;
    return block;
}

struct heap heap = {resize, NULL};

#define CALLER(size, call)      \
    SITE void site_##size(void) \
    {                           \
        last = call;            \
        last = NULL;            \
    }

CALLER(1001, checked(nothing + 1001))
CALLER(1002, zeroed("x", nothing + 1002))
CALLER(1003, with_header(nothing + 1003 - 16))
CALLER(1008, rounded(nothing + 1004))
CALLER(1005, several(nothing + 5, 201))
CALLER(1006, resized(last, nothing + 1006))
CALLER(1007, aligned(nothing + 1007))
CALLER(1009, tagged(nothing + 1009))
CALLER(1010, from_heap(&heap, nothing + 1010))
CALLER(11, copy_of(&"0123456789"[nothing]))

/* A constructor of one type. */
SITE struct node *site_112(struct node *next)
{
    struct node *node = checked(sizeof *node);
    node->next = next;
    return node;
}

/* It is given a number, which is not the size. */
SITE void *site_2001(size_t size)
{
    void *block = checked(2001);
    counted += size;
    return block;
}

/* Arrays of one type. */
SITE double *site_2008(size_t count)
{
    double *numbers = checked(count * sizeof *numbers);
    counted++;
    return numbers;
}

SITE int *site_2004(size_t count)
{
    int *numbers = several(count, sizeof *numbers);
    counted++;
    return numbers;
}

/* A struct with a flexible array. */
SITE struct text *site_2005(size_t length)
{
    struct text *text = checked(sizeof *text + length);
    text->length = length;
    return text;
}

/* It returns nothing, though the block is still in the register of results. */
SITE void site_2006(size_t size)
{
    last = checked(size);
}

/* It returns something else. */
SITE size_t site_2007(size_t size)
{
    last = checked(size);
    return counted;
}

/* Its name is an allocator's, and its size is its own. */
SITE void *site_2009_malloc(void)
{
    void *block = checked(2009);
    counted++;
    return block;
}

/* A pool, which only --alloc-fn can name. */
SITE void refill(void)
{
    last = checked(3001);
}

SITE void *pool_take(void)
{
    refill();
    return (char *)last + 8;
}

CALLER(3001, pool_take())

int main(void)
{
    site_1001(), site_1002(), site_1003(), site_1008(), site_1005(), site_1006(), site_1007();
    site_1009(), site_1010(), site_11(), site_3001();
    last = site_112(last);
    last = site_2001(nothing);
    last = site_2008(nothing + 251);
    last = site_2004(nothing + 501);
    last = site_2005(nothing + 1997);
    site_2006(nothing + 2006);
    counted = site_2007(nothing + 2007);
    last = site_2009_malloc();
    last = NULL;
    return 0;
}
