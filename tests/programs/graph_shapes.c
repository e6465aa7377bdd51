/* Structures whose paths and retained sizes are known. Each kind of payload has a size of its own.
 * With a number, it makes only a list of that length. Prints "ready" and waits. */
#include <stdio.h>
#include <stdlib.h>

#include "support.h"

#ifndef PAYLOADS
#define PAYLOADS 40
#endif

struct link {
    struct link *next;
};
struct tree {
    struct tree *left, *right;
    char *leaf;
};
struct item {
    struct item *before, *after;
    char *text;
};
struct queue {
    struct item *head, *tail;
};
struct folder {
    struct folder **children;
    char *name;
};
struct pair {
    char *own, *common;
};

struct link *g_list;
struct tree *g_tree, *g_small;
struct queue *g_queue;
struct folder *g_folder;
struct pair *g_first, *g_second;
char *g_payloads[100];

static void *xmalloc(size_t size)
{
    return calloc(1, size);
}

static struct tree *make_tree(int depth, size_t leaf_size)
{
    struct tree *tree = xmalloc(sizeof *tree);
    tree->leaf = xmalloc(leaf_size);
    if (depth) {
        tree->left = make_tree(depth - 1, leaf_size);
        tree->right = make_tree(depth - 1, leaf_size);
    }
    return tree;
}

static struct folder *make_folder(int depth)
{
    struct folder *folder = xmalloc(sizeof *folder);
    folder->name = xmalloc(3000);
    if (depth) {
        folder->children = xmalloc(5 * sizeof *folder->children);
        for (int i = 0; i < 5; i++)
            folder->children[i] = make_folder(depth - 1);
    }
    return folder;
}

static void make_queue(void)
{
    g_queue = xmalloc(sizeof *g_queue);
    for (int i = 0; i < 100; i++) {
        struct item *item = xmalloc(sizeof *item);
        *item = (struct item){g_queue->tail, NULL, xmalloc(2000)};
        *(g_queue->tail ? &g_queue->tail->after : &g_queue->head) = item;
        g_queue->tail = item;
    }
}

static void make_pairs(void)
{
    g_first = xmalloc(sizeof *g_first);
    g_second = xmalloc(sizeof *g_second);
    g_first->own = xmalloc(4000);
    g_second->own = xmalloc(5000);
    g_first->common = g_second->common = xmalloc(60000);
}

static void make_payloads(void)
{
    for (int i = 0; i < PAYLOADS; i++)
        g_payloads[i] = strcpy(xmalloc(700), i < 30 ? "the same words" : "other words");
}

static void make_list(long length)
{
    while (length--) {
        struct link *link = malloc(sizeof *link);
        link->next = g_list;
        g_list = link;
    }
}

static void lose_chain(void)
{
    struct link *head = xmalloc(8000);
    head->next = xmalloc(9000);
}

int main(int argc, char **argv)
{
    make_list(argc > 1 ? atol(argv[1]) : 1000);
    if (argc == 1) {
        g_tree = make_tree(6, 1000);
        g_small = make_tree(1, 8);
        g_small->right->leaf = realloc(g_small->right->leaf, 1500);
        g_folder = make_folder(3);
        make_queue();
        make_pairs();
        make_payloads();
        lose_chain();
    }
    scrub();
    checkpoint(1, argv);
    return 0;
}
