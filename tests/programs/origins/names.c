/* Each function whose name begins with heap_ or stack_ uses one uninitialised byte. */
#include <stdlib.h>
#include <unistd.h>

#include "decide.h"

struct limits {
    long size;
    int retries, timeout;
};

struct point {
    int x, y;
};

struct shape {
    char tag;
    long area;
    struct point corners[4];
    union {
        int radius;
        float angle;
    } extra;
    unsigned char is_filled : 1, is_hidden : 7;
};

typedef struct {
    int length;
    short samples[];
} signal_t;

struct server {
    char *name;
    struct limits *limits;
};

struct header {
    size_t size, mark;
};

struct limits *global_limits;

APART void *xmalloc(size_t size)
{
    void *block = malloc(size);
    if (!block)
        abort();
    return block;
}

APART void *sized_malloc(size_t size)
{
    struct header *header = malloc(sizeof *header + size);
    header->size = size;
    keep(header);
    return header + 1;
}

APART struct limits *limits_new(void)
{
    struct limits *limits = malloc(sizeof *limits);
    limits->retries = 3;
    return limits;
}

APART struct limits *limits_raw(void)
{
    return xmalloc(sizeof(struct limits));
}

APART void heap_plain(void)
{
    decide(&limits_new()->timeout);
}

APART void heap_through_wrapper(void)
{
    struct limits *limits = xmalloc(sizeof *limits);
    decide(&limits->retries);
    keep(limits);
}

APART void heap_returned(void)
{
    decide(&limits_raw()->size);
}

APART void heap_after_header(void)
{
    struct limits *limits = sized_malloc(sizeof *limits);
    decide(&limits->timeout);
    keep(limits);
}

APART void heap_in_field(struct server *server)
{
    server->limits = malloc(sizeof *server->limits);
    keep(server);
    decide(&server->limits->timeout);
}

APART void heap_in_global(void)
{
    global_limits = malloc(sizeof *global_limits);
    keep(NULL);
    decide(&global_limits->timeout);
}

APART struct shape *shape_new(void)
{
    return malloc(sizeof(struct shape));
}

APART void heap_nested(void)
{
    decide(&shape_new()->corners[2].y);
}

APART void heap_padding(void)
{
    decide((char *)shape_new() + 3);
}

APART void heap_union(void)
{
    decide(&shape_new()->extra.radius);
}

APART void heap_bits(void)
{
    decide(&shape_new()->extra + 1);
}

APART void heap_element(void)
{
    struct point *points = malloc(opaque(10) * sizeof *points);
    for (int i = 0, count = opaque(10); i < count; i++)
        points[i].x = i;
    decide(&points[7].y);
    keep(points);
}

APART void heap_flexible(void)
{
    signal_t *signal = malloc(sizeof *signal + opaque(8) * sizeof(short));
    decide(&signal->samples[5]);
    keep(signal);
}

/* Its size is that of a struct that is pointed to here, and even returned. */
APART struct limits *heap_bytes(void)
{
    struct limits *limits = limits_new();
    char *text = malloc(sizeof *limits);
    if (!text)
        return NULL;
    decide(text + 12);
    keep(text);
    return limits;
}

/* There would be room for four headers. */
APART void heap_payload(void)
{
    struct header *header = malloc(sizeof *header + opaque(48));
    keep(header + 1);
    decide((char *)(header + 1) + 8);
    keep(header);
}

APART void heap_second_argument(void)
{
    struct header *header = malloc(sizeof *header + opaque(48));
    opaque(read(-1, header + 1, 48));
    decide((char *)header + 24);
    keep(header);
}

APART void stack_scalar(void)
{
    int before = 1, count, after = 2;
    keep(&before);
    keep(&after);
    decide(&count);
}

APART void stack_field(void)
{
    struct shape shape;
    shape.tag = 1;
    decide(&shape.corners[1].x);
}

APART void stack_padding(void)
{
    struct shape shape;
    decide((char *)&shape + 2);
}

static inline __attribute__((always_inline)) void measure(void)
{
    struct point ends[2];
    decide(&ends[1].y);
}

APART void stack_inlined(void)
{
    measure();
    keep(NULL);
}

static inline __attribute__((always_inline)) void look_at(const int *number)
{
    decide(number);
}

APART void stack_lent(void)
{
    int lent[4];
    look_at(&lent[1]);
}

/* With optimisation, the two share their place. */
APART void stack_scopes(void)
{
    {
        long first[8] = {0};
        keep(first);
    }
    {
        long second[16];
        decide(&second[12]);
    }
}

APART void take_many(int a, int b, int c, int d, int e, int f, int g, const void *byte, int h)
{
    decide(byte);
}

/* The call moves the stack pointer. */
APART void stack_pushing(void)
{
    int numbers[32];
    take_many(1, 2, 3, 4, 5, 6, 7, &numbers[20], 8);
}

int main(void)
{
    static struct server server;
    heap_plain();
    heap_through_wrapper();
    heap_returned();
    heap_after_header();
    heap_in_field(&server);
    heap_in_global();
    heap_nested();
    heap_padding();
    heap_union();
    heap_bits();
    heap_element();
    heap_flexible();
    heap_bytes();
    heap_payload();
    heap_second_argument();
    stack_scalar();
    stack_field();
    stack_padding();
    stack_inlined();
    stack_lent();
    stack_scopes();
    stack_pushing();
    return 0;
}
