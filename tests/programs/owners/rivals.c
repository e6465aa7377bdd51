/* Memory with one true owner and several other roots that lead to it. Each block of interest has a
 * size of its own. After each character of input it moves its cursors, and says "ready". */
#include <stdio.h>
#include <stdlib.h>

struct page {
    struct page *next;
    char body[10000];
};

struct store {
    struct page *pages;
};

/* Timers point to the store with its own type, and their names come first. */
struct timer {
    struct store *store;
};

struct store *g_store;
struct timer *a_idle, *a_tidy, *a_late;

/* A `void *` is nearer to the rows than their table is. */
struct table {
    char *rows;
};

struct db {
    struct table *table;
    void *secret;
};

struct cursor {
    void *arg;
};

struct db *g_db;
struct cursor *a_cursor;
void *a_opaque;

/* Lists and a tree, with pointers that wander through them. */
struct item {
    struct item *next;
    char text[700];
};

struct entry {
    struct entry *newer, *older;
    char text[900];
};

struct cache {
    struct entry *newest, *oldest;
};

struct branch {
    struct branch *left, *right, *parent;
    char text[1100];
};

struct item *g_items, *a_item;
struct cache *g_cache;
struct entry *a_entry;
struct branch *g_tree, *a_branch;
char *a_inside;

struct ring {
    struct ring *peer;
    char *load;
};

struct session {
    struct table *table;
};

static struct timer *timer_new(void)
{
    struct timer *timer = calloc(1, sizeof *timer);
    timer->store = g_store;
    return timer;
}

static struct branch *tree_new(struct branch *parent, int depth)
{
    struct branch *branch = calloc(1, sizeof *branch);
    branch->parent = parent;
    if (depth) {
        branch->left = tree_new(branch, depth - 1);
        branch->right = tree_new(branch, depth - 1);
    }
    return branch;
}

static void forget(int status, void *argument)
{
    (void)status;
    (void)argument;
}

static void fill(void)
{
    g_store = calloc(1, sizeof *g_store);
    g_cache = calloc(1, sizeof *g_cache);
    for (int i = 0; i < 100; i++) {
        struct page *page = calloc(1, sizeof *page);
        page->next = g_store->pages;
        g_store->pages = page;
        struct item *item = calloc(1, sizeof *item);
        item->next = g_items;
        g_items = item;
        struct entry *entry = calloc(1, sizeof *entry);
        entry->older = g_cache->newest;
        *(entry->older ? &entry->older->newer : &g_cache->oldest) = entry;
        g_cache->newest = entry;
    }
    g_tree = tree_new(NULL, 5);
    a_idle = timer_new();
    a_tidy = timer_new();
    g_db = calloc(1, sizeof *g_db);
    g_db->table = calloc(1, sizeof *g_db->table);
    g_db->secret = calloc(1, 3000);
    on_exit(forget, g_db->secret);
    a_cursor = calloc(1, sizeof *a_cursor);
    a_opaque = a_cursor->arg = g_db->table->rows = calloc(1, 4000);
    a_inside = g_db->table->rows + 100;
    a_item = g_items;
    a_entry = g_cache->newest;
    a_branch = g_tree->left;
}

static void lose(void)
{
    struct ring *first = calloc(1, sizeof *first);
    first->peer = calloc(1, sizeof *first);
    first->peer->peer = first;
    first->peer->load = calloc(1, 6000);
    first = calloc(1, 7000);
    first = NULL;
}

static void wander(void)
{
    for (int i = 0; i < 30; i++) {
        a_item = a_item->next;
        a_entry = a_entry->older;
    }
    a_branch = a_branch->right;
}

static void wipe_stack(void)
{
    volatile char dead[8192];
    for (size_t i = 0; i < sizeof dead; i++)
        dead[i] = 0;
}

/* Its parameters are the nearest pointers to what a global and its caller own. */
static void serve(char *rows, char *private_rows)
{
    for (;;) {
        wander();
        wipe_stack();
        puts("ready");
        fflush(stdout);
        if (getchar() == EOF || !rows || !private_rows)
            return;
        a_late = timer_new();
    }
}

int main(void)
{
    struct session *session = calloc(1, sizeof *session);
    session->table = calloc(1, sizeof *session->table);
    session->table->rows = calloc(1, 5000);
    fill();
    lose();
    serve(g_db->table->rows, session->table->rows);
    return 0;
}
