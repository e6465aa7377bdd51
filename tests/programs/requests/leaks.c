/* Leak checks on demand, and changes of options. Each argument names a case. */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <valgrind/memcheck.h>

#include "cases.h"

#define APART __attribute__((noinline)) static

static void *volatile held[8];

/* The word is kept so that the block can be freed later, and in a form that holds nothing. */
static volatile size_t hidden[8];

#define LOSER(name, bytes)                         \
    APART void name(int place)                     \
    {                                              \
        hidden[place] = ~(size_t)calloc(1, bytes); \
    }

LOSER(lose_small, 10)
LOSER(lose_large, 2000)

APART void lose_list(void)
{
    void *volatile *volatile head = malloc(32);
    *head = malloc(48);
    head = NULL;
}

APART void count(void)
{
    unsigned long lost, dubious, reachable, suppressed;
    VALGRIND_COUNT_LEAKS(lost, dubious, reachable, suppressed);
    printf("bytes %lu %lu %lu %lu,", lost, dubious, reachable, suppressed);
    VALGRIND_COUNT_LEAK_BLOCKS(lost, dubious, reachable, suppressed);
    printf(" blocks %lu %lu %lu %lu, errors %u\n", lost, dubious, reachable, suppressed,
           VALGRIND_COUNT_ERRORS);
}

/* Memcheck takes whatever its malloc has left in a register for a pointer. */
#define CHECK(request)                                                                             \
    do {                                                                                           \
        wipe_stack();                                                                              \
        __asm__ volatile("xor %%ecx, %%ecx; xor %%esi, %%esi; xor %%edi, %%edi; xor %%r8d, %%r8d;" \
                         "xor %%r9d, %%r9d; xor %%r10d, %%r10d; xor %%r11d, %%r11d"                \
                         :                                                                         \
                         :                                                                         \
                         : "rcx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc");                   \
        VALGRIND_PRINTF("%s\n", #request);                                                         \
        request;                                                                                   \
        count();                                                                                   \
    } while (0)

CASE(totals)
{
    count();
    held[0] = malloc(7);
    held[1] = (char *)malloc(9) + 3;
    lose_list();
    lose_large(0);
    CHECK(VALGRIND_DO_QUICK_LEAK_CHECK);
    CHECK(VALGRIND_DO_LEAK_CHECK);
}

CASE(deltas)
{
    held[0] = malloc(7);
    for (volatile int round = 0; round < 3; round++) {
        lose_small(round);
        if (round == 1)
            lose_large(4);
        if (round < 2)
            lose_list();
        if (round < 2)
            CHECK(VALGRIND_DO_ADDED_LEAK_CHECK);
    }
#ifdef VALGRIND_DO_NEW_LEAK_CHECK
    lose_large(5);
    CHECK(VALGRIND_DO_NEW_LEAK_CHECK);
#endif
    CHECK(VALGRIND_DO_ADDED_LEAK_CHECK);
    free((void *)~hidden[4]);
    free((void *)~hidden[0]);
    CHECK(VALGRIND_DO_CHANGED_LEAK_CHECK);
    CHECK(VALGRIND_DO_CHANGED_LEAK_CHECK);
}

/* Only the check that the program asks for finds it. */
CASE(found_again)
{
    lose_small(0);
    CHECK(VALGRIND_DO_LEAK_CHECK);
    free((void *)~hidden[0]);
}

static sem_t is_holding, may_end;

static void *hold(void *unused)
{
    void *volatile block = malloc(555);
    sem_post(&is_holding);
    sem_wait(&may_end);
    free(block);
    return NULL;
}

CASE(held_by_frames)
{
    void *volatile own = malloc(444);
    pthread_t thread;
    sem_init(&is_holding, 0, 0);
    sem_init(&may_end, 0, 0);
    pthread_create(&thread, NULL, hold, NULL);
    sem_wait(&is_holding);
    lose_small(0);
    wipe_stack();
    VALGRIND_DO_QUICK_LEAK_CHECK;
    unsigned long lost, dubious, reachable, suppressed;
    VALGRIND_COUNT_LEAKS(lost, dubious, reachable, suppressed);
    printf("%lu %d\n", lost, reachable >= 555 + 444);
    sem_post(&may_end);
    pthread_join(thread, NULL);
    free(own);
    free((void *)~hidden[0]);
}

CASE(forked)
{
    lose_small(0);
    CHECK(VALGRIND_DO_QUICK_LEAK_CHECK);
    if (fork() == 0) {
        count();
        lose_large(1);
        CHECK(VALGRIND_DO_ADDED_LEAK_CHECK);
        VALGRIND_CLO_CHANGE("--leak-check=no");
        exit(0);
    }
    wait(NULL);
}

CASE(quiet_child)
{
    lose_small(0);
    wipe_stack();
    if (fork() == 0) {
        VALGRIND_CLO_CHANGE("--leak-check=no");
        exit(0);
    }
    int status;
    wait(&status);
    printf("%d\n", WEXITSTATUS(status));
}

CASE(options)
{
    held[0] = malloc(7);
    lose_small(0);
    lose_large(1);
    VALGRIND_CLO_CHANGE("--show-leak-kinds=reachable");
    VALGRIND_CLO_CHANGE("--errors-for-leak-kinds=none");
    CHECK(VALGRIND_DO_LEAK_CHECK);
    VALGRIND_CLO_CHANGE("--show-leak-kinds=nonsense");
    VALGRIND_CLO_CHANGE("--num-callers=1");
    VALGRIND_CLO_CHANGE("--no-such-flag");
    VALGRIND_CLO_CHANGE("--show-leak-kinds=definite");
    VALGRIND_CLO_CHANGE(getenv("SUPPRESSIONS"));
    CHECK(VALGRIND_DO_LEAK_CHECK);
    VALGRIND_CLO_CHANGE("--leak-check=no");
}

APART void monitor(const char *format, void *address)
{
    char command[100];
    snprintf(command, sizeof command, format, address);
    printf("%d\n", (int)VALGRIND_MONITOR_COMMAND(command));
}

CASE(leaks_by_monitor)
{
    held[0] = malloc(7);
    lose_list();
    CHECK(VALGRIND_MONITOR_COMMAND("leak_check"));
    lose_small(0);
    CHECK(VALGRIND_MONITOR_COMMAND("leak_check summary"));
    lose_large(1);
    CHECK(VALGRIND_MONITOR_COMMAND("l full reachable any"));
    CHECK(VALGRIND_DO_ADDED_LEAK_CHECK);
    monitor("v.clo --show-leak-kinds=reachable --errors-for-leak-kinds=none", NULL);
    CHECK(VALGRIND_DO_LEAK_CHECK);
    monitor("no_such_command", NULL);
}

CASE(memory_by_monitor)
{
    char *block = held[0] = calloc(1, 8);
    monitor("make_memory undefined %p 2", block + 1);
    monitor("make_memory noaccess %p", block + 7);
    monitor("get_vbits %p 8", block);
    monitor("xb %p 4", block);
    monitor("check_memory defined %p 8", block);
    monitor("who_points_at %p", block);
    monitor("v.info location %p", &block);
    printf("%d\n", VALGRIND_CHECK_MEM_IS_ADDRESSABLE(block, 8) == (size_t)block + 7);
    monitor("v.info last_error", NULL);
    lose_small(0);
    lose_large(1);
    monitor("leak_check limited 1", NULL);
    monitor("v.info scheduler", NULL);
}

/* Each option shows in the count of errors, or in what is possibly lost. */
CASE(options_of_checks)
{
    char *freed = malloc(16), option[80];
    free(freed);
    snprintf(option, sizeof option, "--ignore-ranges=%p-%p", freed, freed + 7);
    VALGRIND_CLO_CHANGE(option);
    ((volatile char *)freed)[0] = 1;
    ((volatile char *)freed)[8] = 1;
    VALGRIND_CLO_CHANGE("--show-realloc-size-zero=no");
    held[0] = realloc(malloc(1), held[1] != NULL);
    size_t *counted = malloc(24);
    counted[0] = 16;
    held[0] = counted + 1;
    counted = NULL;
    CHECK(VALGRIND_DO_QUICK_LEAK_CHECK);
    VALGRIND_CLO_CHANGE("--leak-check-heuristics=none");
    CHECK(VALGRIND_DO_QUICK_LEAK_CHECK);
}

CASE(unknown)
{
    printf("%d\n", (int)VALGRIND_DO_CLIENT_REQUEST_EXPR(7, VG_USERREQ_TOOL_BASE('M', 'C') + 99, 0,
                                                        0, 0, 0, 0));
    printf("%d\n", (int)VALGRIND_DO_CLIENT_REQUEST_EXPR(8, 0x1999, 0, 0, 0, 0, 0));
    printf("%d\n",
           (int)VALGRIND_DO_CLIENT_REQUEST_EXPR(9, VG_USERREQ_TOOL_BASE('H', 'G'), 0, 0, 0, 0, 0));
}
