/* For `dowse usage`: a site for each kind of advice, and some whose counts are known. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE __attribute__((noipa)) static void
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static void use(volatile char *block, size_t size)
{
    for (size_t i = 0; i < size; i++)
        block[i] = block[i] + 1;
}

static void pass_time(void)
{
    for (int i = 0; i < 200000; i++)
        KEEP(i);
}

CASE never_used(void)
{
    char *block = calloc(1, 5000);
    KEEP(block);
    pass_time();
    free(block);
}

CASE never_read(void)
{
    char *block = malloc(5000);
    for (int i = 0; i < 50000; i++)
        KEEP(memset(block, i, 5000));
    free(block);
}

CASE unused_tail(void)
{
    char *block = calloc(1, 5000);
    for (int i = 0; i < 1000; i++)
        use(block, 100);
    free(block);
}

CASE freed_late(void)
{
    char *block = calloc(1, 5000);
    use(block, 5000);
    pass_time();
    free(block);
}

CASE allocated_early(void)
{
    char *block = calloc(1, 5000);
    pass_time();
    use(block, 5000);
    free(block);
}

CASE short_lived(void)
{
    for (int i = 0; i < 5000; i++) {
        char *block = calloc(1, 8);
        use(block, 8);
        free(block);
    }
}

CASE small_reallocs(void)
{
    char *block = calloc(1, 1);
    for (size_t size = 8; size < 4000; size += 8) {
        block = realloc(block, size);
        use(block + size - 8, 8);
    }
    free(block);
}

struct record {
    int key;
    struct {
        char seen;
        long stamp;
    } audit;
    char note[400];
};

CASE unread_fields(void)
{
    volatile struct record *record = calloc(1, sizeof *record);
    for (int i = 0; i < 1000; i++) {
        record->audit.stamp = record->key++;
        for (size_t k = 0; k < sizeof record->note; k++)
            record->note[k] = 1;
    }
    free((void *)record);
}

CASE clean(void)
{
    char *block = calloc(1, 64);
    for (size_t size = 64; size <= 8192; size *= 2) {
        block = realloc(block, size);
        for (int i = 0; i < 20; i++)
            use(block, size);
    }
    free(block);
}

static void *hammer(void *counter)
{
    for (int i = 0; i < 500000; i++)
        __atomic_fetch_add((long *)counter, 1, __ATOMIC_RELAXED);
    return NULL;
}

CASE shared(void)
{
    pthread_t threads[2];
    long *counter = calloc(2, sizeof *counter);
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, hammer, counter);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    free(counter);
}

CASE kernel(void)
{
    char *block = malloc(300), *to = block, *from = block + 100;
    size_t count = 50;
    int fd = open("/dev/zero", O_RDWR);
    KEEP(read(fd, block, 300));
    KEEP(write(fd, block + 10, 20));
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
    free(block);
}

CASE copies(void)
{
    static char from[700], to[700];
    for (volatile size_t size = 100; size <= 700; size += 100)
        KEEP(memcpy(to, from, size));
}

CASE forked(void)
{
    char *block = calloc(1, 100);
    use(block, 100);
    if (fork() == 0) {
        use(block, 30);
        _exit(0);
    }
    wait(NULL);
    free(block);
}

CASE killed(void)
{
    use(calloc(1, 100), 70);
    raise(SIGKILL);
}

CASE waits(void)
{
    char byte;
    KEEP(write(STDOUT_FILENO, "ready\n", 6));
    KEEP(read(STDIN_FILENO, &byte, 1));
}

int main(int argc, char **argv)
{
#define RUN(name)                    \
    if (strcmp(argv[i], #name) == 0) \
    name()
    for (int i = 1; i < argc; i++) {
        RUN(never_used);
        RUN(never_read);
        RUN(unused_tail);
        RUN(freed_late);
        RUN(allocated_early);
        RUN(short_lived);
        RUN(small_reallocs);
        RUN(unread_fields);
        RUN(clean);
        RUN(shared);
        RUN(kernel);
        RUN(copies);
        RUN(forked);
        RUN(killed);
        RUN(waits);
    }
    return 0;
}
