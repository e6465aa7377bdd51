/* Structs that share a header, in each way that C has of saying so, and what --cast is for. There
 * are COUNT of each kind. Only the values are an array. */
#include <stdint.h>
#include <string.h>

#include "types_marks.h"

#define NEW(type) ((type *)calloc(1, sizeof(type)))

enum {
    COUNT = 20
};

/* The header is repeated by a macro, and a collector lists every object. */
#define HEADER           \
    struct header *next; \
    unsigned char tag, mark

struct header {
    HEADER;
};

struct text {
    HEADER;
    long length;
    char bytes[];
};

struct table {
    HEADER;
    struct text *name;
    long count;
    struct table *meta;
    char *slots;
};

/* It has the size of a table. */
struct native {
    HEADER;
    int (*function)(const char *);
    long arity, flags;
    char *help;
};

struct value {
    union {
        struct header *object;
        void *light;
        double number;
    } as;
    int kind;
};

/* A base struct comes first, and only the enumerators tell two of its kin apart. */
enum node_kind {
    NODE_NUMBER = 1,
    NODE_TRUTH,
    NODE_CALL,
    NODE_NAME
};

struct node {
    enum node_kind kind;
    struct node *sibling;
};

struct number {
    struct node base;
    long value, line;
};

struct truth {
    struct node base;
    long holds, line;
};

struct call {
    struct node base;
    long line;
    struct node *callee;
    char *note;
    long more[3];
};

/* malloc rounds a node up to the size of this. */
struct name {
    struct node base;
    char *spelling;
};

/* A union of which only the member in use is allocated. */
union shape {
    struct dot {
        int type;
        char *label;
    } dot;
    struct line {
        int type;
        long ends[6];
        char *style;
    } line;
    struct mesh {
        int type;
        long points[100];
    } mesh;
};

/* Nothing tells these two apart. */
struct animal {
    int type;
    struct animal *friend;
};

struct cat {
    struct animal base;
    long lives[6];
};

struct dog {
    struct animal base;
    long tricks[6];
};

struct session {
    long id;
    char *buffer;
};

typedef struct {
    char *body;
} request;

struct timer {
    long due;
    void *arg;
    union {
        void *pointer;
        long number;
    } data;
    void *slots[2];
    void **items;
    uintptr_t handle;
    int flags;
};

struct header *g_all;
struct value *g_values;
struct node *g_nodes;
union shape *g_shapes[2 * COUNT];
struct animal *g_pet;
struct timer *g_timer;
struct cat *g_no_cat;
struct dog *g_no_dog;

static void *add_object(size_t size, int tag)
{
    struct header *object = calloc(1, size);
    object->tag = tag;
    object->next = g_all;
    return g_all = object;
}

static void *add_node(size_t size, enum node_kind kind)
{
    struct node *node = calloc(1, size);
    *node = (struct node){kind, g_nodes};
    return g_nodes = node;
}

static void fill_objects(int i)
{
    struct text *text = add_object(sizeof *text + 10 + 24 * i, 4);
    text->length = sprintf(text->bytes, "word %d", i);
    struct native *native = add_object(sizeof *native, 6);
    native->function = puts;
    struct table *table = add_object(sizeof *table, 5);
    table->name = text;
    table->slots = calloc(1, 1000);
    g_values[i] = (struct value){.as.object = (struct header *)table, .kind = 5};
}

static void fill_nodes(int i)
{
    struct number *number = add_node(sizeof *number, NODE_NUMBER);
    struct truth *truth = add_node(sizeof *truth, NODE_TRUTH);
    struct call *call = add_node(sizeof *call, NODE_CALL);
    struct name *name = add_node(sizeof *name, NODE_NAME);
    number->value = truth->holds = call->line = i;
    name->spelling = calloc(1, 2000);
    struct dot *dot = NEW(struct dot);
    struct line *line = NEW(struct line);
    *dot = (struct dot){1, calloc(1, 10)};
    *line = (struct line){2, .style = calloc(1, 3000)};
    g_shapes[2 * i] = (union shape *)dot;
    g_shapes[2 * i + 1] = (union shape *)line;
}

static struct session *session_named(const char *path)
{
    struct session *session = NEW(struct session);
    session->buffer = mark(path);
    return session;
}

__attribute__((noinline)) static void fill(void)
{
    g_values = calloc(COUNT, sizeof *g_values);
    for (int i = 0; i < COUNT; i++) {
        fill_objects(i);
        fill_nodes(i);
    }
    g_pet = calloc(1, sizeof(struct cat));
    g_pet->type = 1;
    struct timer *timer = g_timer = NEW(struct timer);
    request *asked = timer->data.pointer = NEW(request);
    asked->body = mark("g_timer->data.pointer->body");
    timer->arg = session_named("g_timer->arg->buffer");
    timer->slots[1] = session_named("g_timer->slots[i]->buffer");
    timer->items = calloc(9, sizeof *timer->items);
    timer->items[7] = session_named("g_timer->items[i]->buffer");
    timer->handle = (uintptr_t)session_named("g_timer->handle->buffer");
}

int main(int argc, char **argv)
{
    fill();
    scrub();
    checkpoint(argc, argv);
    return 0;
}
