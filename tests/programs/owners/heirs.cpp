/* A collector's links are in a base class and in a member, and no object has just their type. */
#include <cstdio>

struct Object {
    Object *next;
    virtual ~Object() = default;
};

struct Value : Object {
};

struct Text : Value {
    char *bytes = new char[3000]();
};

struct Link {
    struct Cell *next;
};

struct Cell {
    Link gc;
    char *bytes = new char[5000]();
};

struct Heap {
    Object *objects;
    Cell *cells;
};

/* Its `next` is the program's own. */
struct Chain {
    Chain *next;
    char *bytes = new char[7000]();
};

Heap g_heap;
Chain *g_chain;

static void fill()
{
    for (int i = 0; i < 4; i++) {
        Text *text = new Text();
        text->next = g_heap.objects;
        g_heap.objects = text;
        g_heap.cells = new Cell{{g_heap.cells}};
        g_chain = new Chain{g_chain};
    }
}

int main()
{
    fill();
    do {
        puts("ready");
        fflush(stdout);
    } while (getchar() != EOF);
}
