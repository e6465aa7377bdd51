/* Three threads allocate, free and use one block, and each gets its name in another way. Then the
 * main thread runs past an array, also through a fortify wrapper and an intrinsic. */
#include <emmintrin.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct account {
    long id;
    struct {
        int count, limit;
    } loans;
};

static struct account *volatile account;
static pthread_barrier_t barrier;
static volatile int sink, three = 3;

/* It is named after its first allocation, and is gone by the time of the error. */
static void *open_account(void *unused)
{
    struct account *fresh = calloc(1, sizeof *fresh);
    account = fresh;
    pthread_setname_np(pthread_self(), "opener");
    return unused;
}

/* Another thread names it, and it is still there. */
static void *close_account(void *unused)
{
    free(account);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

static void *audit(void *unused)
{
    pthread_setname_np(pthread_self(), "audit\033[2J");
    sink = account->loans.limit;
    return unused;
}

__attribute__((noinline)) static void overrun(void)
{
    struct account *accounts = calloc(three, sizeof *accounts);
    account = accounts;
    sink = accounts[three].loans.count;
    memset(account, 0, 17 * three);
    _mm_storeu_si128((void *)((char *)account + 40), _mm_setzero_si128());
    free(accounts);
}

int main(void)
{
    pthread_t opener, closer, auditor;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&opener, NULL, open_account, NULL);
    pthread_join(opener, NULL);
    pthread_create(&closer, NULL, close_account, NULL);
    pthread_barrier_wait(&barrier);
    pthread_setname_np(closer, "closer");
    pthread_create(&auditor, NULL, audit, NULL);
    pthread_join(auditor, NULL);
    pthread_barrier_wait(&barrier);
    pthread_join(closer, NULL);
    overrun();
}
