/* An interpreter's heap. Every object is on the collector's list, which is nearer than the scope
 * that holds the strings. Each character of input makes ten more, and one that is garbage. */
#include <stdio.h>
#include <stdlib.h>

struct object {
    struct object *next;
    long tag;
};

struct string {
    struct object header;
    char *text;
};

struct slot {
    struct slot *rest;
    struct string *value;
};

struct scope {
    struct slot *slots;
};

struct machine {
    struct scope *globals;
};

struct object *g_all;
struct machine *g_machine;

static void *object_new(size_t bytes)
{
    struct object *object = calloc(1, bytes);
    object->next = g_all;
    return g_all = object;
}

static void work(void)
{
    for (int i = 0; i < 10; i++) {
        struct slot *slot = calloc(1, sizeof *slot);
        slot->rest = g_machine->globals->slots;
        slot->value = object_new(sizeof *slot->value);
        slot->value->text = calloc(1, 5000);
        g_machine->globals->slots = slot;
    }
    object_new(3000);
    object_new(sizeof(struct object));
}

int main(void)
{
    g_machine = calloc(1, sizeof *g_machine);
    g_machine->globals = calloc(1, sizeof *g_machine->globals);
    do {
        work();
        puts("ready");
        fflush(stdout);
    } while (getchar() != EOF);
    return 0;
}
