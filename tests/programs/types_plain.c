/* C: structs, arrays, unions, opaque structs, intrusive lists, and every kind of variable. */
#include <pthread.h>
#include <stddef.h>

#include "types_marks.h"

#define NEW(type) ((type *)calloc(1, sizeof(type)))

struct item {
    long id;
    char *name;
    struct {
        char *left, *right;
    } sides;
};

typedef struct {
    int count;
    char *words[];
} sentence;

struct link {
    struct link *next, *prev;
};

struct job {
    long priority[5];
    struct link link;
    char *input;
};

struct animal {
    long legs;
    char *name;
};

struct bird {
    struct animal base;
    char *song;
    long span[3];
};

struct half {
    long count;
    char *text;
};

struct pair {
    struct half base;
    long count;
    char *extra;
};

struct small {
    char *data;
};

struct large {
    long filler[30];
    char *data;
};

struct value {
    int kind;
    union {
        double number;
        char *text;
    } one;
    union {
        struct small *small;
        struct large *large;
    } by_size;
    union {
        char *text;
        void *blob;
    } either;
    union {
        struct item *first, *only;
    } alike;
};

struct secret *secret_create(char *key);

struct world {
    struct item *item, *items, *stretchy, **pointers;
    char *grid[2][3];
    sentence *sentence;
    struct link jobs;
    struct animal *pet;
    struct value value;
    struct secret *secret;
    void *untyped;
    struct half *half;
    unsigned long number;
    _Atomic(struct item *) shared;
};

struct world *g_world;
struct item g_table[4];
__thread struct item *t_item;
static pthread_barrier_t started;

static struct item *item_named(const char *path)
{
    struct item *item = NEW(struct item);
    item->name = mark(path);
    return item;
}

static void fill_arrays(struct world *world)
{
    world->items = calloc(5, sizeof *world->items);
    world->items[3].sides.right = mark("g_world->items[i].sides.right");
    size_t *header = calloc(1, 2 * sizeof *header + 3 * sizeof *world->stretchy);
    world->stretchy = (struct item *)(header + 2);
    world->stretchy[2].name = mark("g_world->stretchy[i].name");
    world->pointers = calloc(7, sizeof *world->pointers);
    world->pointers[6] = item_named("g_world->pointers[i]->name");
    world->grid[1][2] = mark("g_world->grid[i][i]");
    world->sentence = calloc(1, sizeof(sentence) + 9 * sizeof(char *));
    world->sentence->words[8] = mark("g_world->sentence->words[i]");
    g_table[2].name = mark("g_table[i].name");
}

static void fill_embedded(struct world *world)
{
    struct job *job = NEW(struct job);
    job->input = mark("g_world->jobs.next->input");
    world->jobs.next = &job->link;
    struct bird *bird = NEW(struct bird);
    bird->song = mark("g_world->pet->song");
    world->pet = &bird->base;
    struct pair *pair = NEW(struct pair);
    pair->extra = mark("?"); /* the block could as well be two halves */
    world->half = &pair->base;
}

static void fill_unions(struct value *value)
{
    value->one.text = mark("g_world->value.one.text");
    value->by_size.small = NEW(struct small);
    value->by_size.small->data = mark("g_world->value.by_size.small->data");
    value->alike.only = item_named("g_world->value.alike->name");
    value->either.blob = mark("g_world->value.either");
}

__attribute__((noinline)) static void fill(void)
{
    static struct item *remembered;
    struct world *world = g_world = NEW(struct world);
    world->item = item_named("g_world->item->name");
    fill_arrays(world);
    fill_embedded(world);
    fill_unions(&world->value);
    world->secret = secret_create(mark("g_world->secret->key"));
    world->untyped = item_named("?");
    world->number = (unsigned long)mark("?");
    world->shared = item_named("g_world->shared->name");
    remembered = item_named("fill::remembered->name");
    KEEP(&remembered);
    t_item = item_named("t_item->name");
}

__attribute__((noinline)) static void hold(struct item *parameter)
{
    scrub();
    pthread_barrier_wait(&started);
    pause();
    KEEP(parameter);
}

static void *work(void *unused)
{
    struct item on_stack = {.name = mark("work::on_stack.name")};
    KEEP(&on_stack);
    t_item = NEW(struct item);
    t_item->sides.left = mark("t_item->sides.left");
    hold(item_named("hold::parameter->name"));
    KEEP(&on_stack);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    fill();
    struct item *local = item_named("main::local->name");
    pthread_barrier_init(&started, NULL, 2);
    pthread_create(&thread, NULL, work, NULL);
    pthread_barrier_wait(&started);
    scrub();
    checkpoint(argc, argv);
    KEEP(local);
    return 0;
}
