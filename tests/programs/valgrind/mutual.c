/* A recursion in which one instruction calls two functions, the one within the other. */
#include <stdlib.h>

struct node {
    long (*visit)(const struct node *);
    const struct node *inner;
};

static volatile long sum;

/* With -O2, gcc makes a copy of this that knows its first argument. */
__attribute__((noinline)) static void spin(int count, long step)
{
    for (int i = 0; i < count; i++)
        sum += step;
}

static long leaf(const struct node *node)
{
    spin(100000, node != NULL);
    return 1;
}

static long array(const struct node *node)
{
    return node->inner->visit(node->inner) + 1;
}

static long object(const struct node *node)
{
    return node->inner->visit(node->inner) + 2;
}

int main(void)
{
    static struct node nodes[] = {
        {array, nodes + 1}, {object, nodes + 2}, {array, nodes + 3}, {leaf, NULL}};
    void *volatile block = malloc(1);
    free(block);
    const struct node *volatile first = nodes;
    return first->visit(first) != 5;
}
