/* Each argument is a step that takes addresses or sets limits, and prints what it saw. At the end
 * the program writes past one block and loses another, of 111 bytes. */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MB ((size_t)1 << 20)
#define RW (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
/* Nothing of a position-independent program's lies below this, in the usual layout. */
#define LOWEST_PIE ((uintptr_t)0x555500000000)

static void *volatile sink;
static int resource = RLIMIT_AS;

static void say(const char *what, long result)
{
    printf("%s: %s\n", what, result == -1 ? strerror(errno) : "done");
}

static volatile char *shadow_of(const void *address)
{
    return (char *)((((uintptr_t)address >> 3) + 0x5fe00000) & -4096);
}

/* Fills the memory with what would be forbidden bits, and keeps the only pointer to a block. */
static void take(uintptr_t address, int flags)
{
    void **memory = mmap((void *)address, MB, RW, ANONYMOUS | flags, -1, 0);
    if (memory != (void *)address) {
        printf("not given: %lx\n", address);
        return;
    }
    memset(memory, 0xff, MB);
    memory[0] = malloc(50);
}

static void round_addresses(void)
{
    const int flags[] = {0, MAP_FIXED, MAP_FIXED_NOREPLACE};
    for (unsigned bit = 24; bit < 40; bit++)
        take((uintptr_t)1 << bit, flags[bit % 3]);
    for (uintptr_t i = 1; i << 40 < LOWEST_PIE; i++)
        take(i << 40, flags[i % 3]);
}

static void over_shadow(void)
{
    volatile char *data = mmap((void *)0x300000000000, 64 * MB, RW, ANONYMOUS, -1, 0);
    char *shadow = (char *)shadow_of((void *)data);
    data[0] = 1;
    take((uintptr_t)shadow, MAP_FIXED_NOREPLACE);
    data[100] = 2;
    void *page = mmap(NULL, 4096, RW, ANONYMOUS, -1, 0);
    say("mremap", (long)mremap(page, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, shadow + 2 * MB));
    data[17 * MB] = 3;
    say("in place", (long)mremap(shadow + 2 * MB, 4096, MB, 0));
    int segment = shmget(IPC_PRIVATE, MB, 0600);
    data[32 * MB] = 4;
    say("shmat", (long)shmat(segment, shadow + 4 * MB, 0));
    shmctl(segment, IPC_RMID, NULL);
    say("mprotect", mprotect(shadow + 4 * MB, MB, PROT_NONE));
    data[32 * MB] += data[100] + data[0];
    printf("%d\n", data[32 * MB]);
}

static void low_gigabyte(void)
{
    say("32 bits", (long)mmap(NULL, 900 * MB, PROT_NONE, ANONYMOUS | MAP_32BIT, -1, 0));
}

static void fill_heap(void)
{
    static char *blocks[3000];
    size_t sum = 0;
    for (size_t i = 0; i < 3000; i++)
        *(blocks[i] = malloc(i % 100 ? 10000 : 3 * MB)) = 1;
    for (size_t i = 0; i < 3000; i++) {
        sum += *blocks[i];
        free(blocks[i]);
        *(char *volatile *)&blocks[i] = NULL;
    }
    printf("%zu blocks\n", sum);
}

/* Where the heap of check and usage would grow next, and its shadow. */
static void ahead_of_heap(void)
{
    const uintptr_t heap = 0x52d3a4000000;
    take(heap + 4 * MB, MAP_FIXED_NOREPLACE);
    take((uintptr_t)shadow_of((void *)(heap + 64 * MB)), MAP_FIXED_NOREPLACE);
    take(heap + ((uintptr_t)1 << 40) + 5 * MB, 0);
    fill_heap();
}

static void wide_calls(void)
{
    char *low = (char *)(1 * MB), *kept = strdup("intact");
    size_t bytes = LOWEST_PIE - MB;
    char *own = mmap((void *)(LOWEST_PIE - MB), 4096, RW, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    *own = 1;
    say("mprotect", mprotect(low, bytes, PROT_NONE));
    say("madvise", madvise(low, bytes, MADV_DONTNEED));
    printf("own page: %d\n", *own);
    say("munmap", munmap(low, bytes));
    say("own page", msync(own, 4096, MS_ASYNC));
    puts(kept);
    free(kept);
}

/* Only dowse can be in what the kernel lists there, and the program is told of a gap. */
static void each_mapping(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    static uintptr_t starts[1000], ends[1000];
    size_t count = 0;
    for (char line[5000]; fgets(line, sizeof line, maps);) {
        sscanf(line, "%lx-%lx", &starts[count], &ends[count]);
        count +=
            starts[count] >> 40 == 0x55 && starts[count] < LOWEST_PIE ||
            strstr(line, "dowse") && !strstr(line, "address_space") && !strstr(line, "tracker") ||
            strstr(line, "Zydis") || strstr(line, "rwx");
    }
    fclose(maps);
    for (size_t i = 0; i < count; i++) {
        void *start = (void *)starts[i];
        size_t bytes = ends[i] - starts[i];
        if (mprotect(start, bytes, PROT_NONE) == 0 || madvise(start, bytes, MADV_DONTNEED) == 0 ||
            mremap(start, 4096, 8192, MREMAP_MAYMOVE) != MAP_FAILED || munmap(start, bytes) != 0)
            printf("mapping %lx is there\n", starts[i]);
    }
    fprintf(stderr, "tried %zu\n", count);
}

static void clash(void)
{
    say("wide", (long)mmap((void *)MB, LOWEST_PIE - MB, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0));
}

static void in_own_block(void)
{
    char *block = aligned_alloc(4096, 8192);
    say("mmap", (long)mmap(block, 4096, RW, ANONYMOUS | MAP_FIXED, -1, 0));
    say("mprotect", mprotect(block, 8192, PROT_READ) | mprotect(block, 8192, RW));
    free(block);
}

static void sealed(void)
{
    char *code = mmap(NULL, 4096, RW, ANONYMOUS, -1, 0);
    const unsigned char gives_seven[] = {0xb8, 7, 0, 0, 0, 0xc3};
    memcpy(code, gives_seven, sizeof gives_seven);
    mprotect(code, 4096, PROT_READ | PROT_EXEC);
    if (syscall(462, code, 4096, 0) == 0) /* mseal, from Linux 6.10 */
        say("munmap", munmap(code, 4096));
    printf("%d\n", ((int (*)(void))code)());
}

static void show(void)
{
    struct rlimit limit;
    getrlimit(resource, &limit);
    printf("limit %lu of %lu\n", limit.rlim_cur, limit.rlim_max);
}

static void cap(void)
{
    say("cap", syscall(SYS_setrlimit, resource, &(struct rlimit){80 * MB, 120 * MB}));
    say("upside down", setrlimit(resource, &(struct rlimit){2 * MB, MB}));
    struct rlimit old;
    say("prlimit", prlimit(getpid(), resource, &(struct rlimit){64 * MB, 100 * MB}, &old));
    printf("was %lu of %lu\n", old.rlim_cur, old.rlim_max);
    say("raise", setrlimit(resource, &(struct rlimit){64 * MB, 110 * MB}));
}

/* Prints in tens of megabytes, since the two heaps cannot agree to the byte. */
static void exhaust(size_t bytes)
{
    void **list = NULL;
    size_t count = 0;
    for (void **block; (block = malloc(bytes)); list = block, count++)
        *block = list;
    int error = errno;
    while (list) {
        void **next = *list;
        free(list);
        list = next;
    }
    printf("blocks of %zu: %zu0 MB, %s\n", bytes, (count * (bytes + 16) / MB + 5) / 10,
           strerror(error));
}

static void try_sizes(void)
{
    show();
    for (size_t bytes = 50 * MB; bytes < 80 * MB; bytes += 20 * MB) {
        void *memory = mmap(NULL, bytes, RW, ANONYMOUS, -1, 0);
        say("mmap", (long)memory);
        munmap(memory, bytes);
        say("malloc", (sink = malloc(bytes)) ? 0 : -1);
        say("mmap as well", (long)(memory = mmap(NULL, 30 * MB, RW, ANONYMOUS, -1, 0)));
        munmap(memory, 30 * MB);
        free(sink);
    }
    say("sbrk", (long)sbrk(70 * MB));
    say("realloc", (sink = realloc(malloc(40 * MB), 55 * MB)) ? 0 : -1);
    free(sink);
}

static void exhaust_all(void)
{
    exhaust(MB);
    exhaust(400);
    exhaust(70000);
}

static void *work(void *unused)
{
    for (int i = 0; i < 10; i++)
        free(sink = malloc(i));
    return unused;
}

static void threads(void)
{
    pthread_t started[8];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, MB / 4);
    for (int i = 0; i < 8; i++)
        if (pthread_create(&started[i], &small, work, NULL) != 0)
            exit(1);
    for (int i = 0; i < 8; i++)
        pthread_join(started[i], NULL);
}

/* Nothing more can be mapped, and yet dowse needs room for the new code and stacks. */
static void cap_to_nothing(void)
{
    struct rlimit old;
    getrlimit(resource, &old);
    setrlimit(resource, &(struct rlimit){4096, old.rlim_max});
    say("mmap", (long)mmap(NULL, 4096, RW, ANONYMOUS, -1, 0));
    printf("%g\n", strtod("1e-7", NULL));
    setrlimit(resource, &old);
}

static void in_child(void)
{
    if (fork() == 0)
        return;
    int status;
    wait(&status);
    _exit(WEXITSTATUS(status));
}

static void cap_in_vfork(void)
{
    if (vfork() == 0) {
        setrlimit(resource, &(struct rlimit){70 * MB, 70 * MB});
        execl("/bin/sh", "sh", "-c", "ulimit -v; ulimit -Hv; ulimit -d", NULL);
        _exit(1);
    }
    wait(NULL);
}

static void failed_exec(void)
{
    say("exec", execl("/etc/passwd", "passwd", NULL));
}

static void on_data(void)
{
    resource = RLIMIT_DATA;
}

__attribute__((noinline)) static void err_twice(void)
{
    volatile char *block = sink = malloc(10);
    block[10] = 1;
    free(sink);
    sink = malloc(111);
    sink = NULL;
}

#define STEP(name)  \
    {               \
#name, name \
    }

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } steps[] = {STEP(round_addresses),
                 STEP(over_shadow),
                 STEP(ahead_of_heap),
                 STEP(wide_calls),
                 STEP(each_mapping),
                 STEP(clash),
                 STEP(in_own_block),
                 STEP(sealed),
                 STEP(show),
                 STEP(cap),
                 STEP(try_sizes),
                 STEP(exhaust_all),
                 STEP(threads),
                 STEP(cap_to_nothing),
                 STEP(in_child),
                 STEP(cap_in_vfork),
                 STEP(failed_exec),
                 STEP(on_data),
                 STEP(fill_heap),
                 STEP(low_gigabyte)};
    setvbuf(stdout, NULL, _IONBF, 0);
    for (int i = 1; i < count; i++) {
        if (strcmp(words[i], "exec") == 0) {
            words[i] = words[0];
            return execv(words[0], words + i);
        }
        size_t step = 0;
        while (strcmp(steps[step].name, words[i]) != 0)
            step++;
        steps[step].run();
    }
    err_twice();
    return 0;
}
