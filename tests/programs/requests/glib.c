/* An ordinary GLib program that keeps some things and loses others. It makes no request itself:
 * GLib does, for each object that has private data. */
#include <glib-object.h>
#include <string.h>

G_DECLARE_DERIVABLE_TYPE(Account, account, TEST, ACCOUNT, GObject)

struct _AccountClass {
    GObjectClass parent;
};

typedef struct {
    char *owner;
    GSList *entries;
} AccountPrivate;

G_DEFINE_TYPE_WITH_PRIVATE(Account, account, G_TYPE_OBJECT)

static guint changed_signal;

static void account_finalize(GObject *object)
{
    AccountPrivate *own = account_get_instance_private(TEST_ACCOUNT(object));
    g_free(own->owner);
    g_slist_free(own->entries);
    G_OBJECT_CLASS(account_parent_class)->finalize(object);
}

static void account_class_init(AccountClass *class)
{
    G_OBJECT_CLASS(class)->finalize = account_finalize;
    changed_signal = g_signal_new("changed", account_get_type(), G_SIGNAL_RUN_LAST, 0, NULL, NULL,
                                  NULL, G_TYPE_NONE, 0);
}

static void account_init(Account *account)
{
    static int count;
    AccountPrivate *own = account_get_instance_private(account);
    own->owner = g_strdup_printf("owner %d", count++);
    own->entries = g_slist_prepend(NULL, GINT_TO_POINTER(count));
}

static GHashTable *accounts;

static void on_changed(Account *account, gpointer total)
{
    ++*(int *)total;
}

static gboolean on_idle(gpointer loop)
{
    static int round, total;
    for (int i = 0; i < 20; i++) {
        Account *account = g_object_new(account_get_type(), NULL);
        g_signal_connect(account, "changed", G_CALLBACK(on_changed), &total);
        g_signal_emit(account, changed_signal, 0);
        g_hash_table_replace(accounts, g_strdup_printf("%d", round * 7 + i), account);
    }
    g_object_new(account_get_type(), NULL);
    g_slice_alloc0(40);
    if (++round < 10)
        return G_SOURCE_CONTINUE;
    g_print("%d signals, %u accounts\n", total, g_hash_table_size(accounts));
    g_main_loop_quit(loop);
    return G_SOURCE_REMOVE;
}

__attribute__((noinline)) static void run(void)
{
    accounts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_object_unref);
    GMainLoop *loop = g_main_loop_new(NULL, FALSE);
    g_idle_add(on_idle, loop);
    g_main_loop_run(loop);
    g_main_loop_unref(loop);
}

__attribute__((noinline)) static void wipe_stack(void)
{
    char bytes[16384];
    explicit_bzero(bytes, sizeof bytes);
}

int main(void)
{
    run();
    wipe_stack();
    return 0;
}
