/* Changes its own code in every way, and prints what the code then returns.
 * Usage: changing_code LIBRARY LIBRARY; with -DANSWER=N it is such a library. */
#ifdef ANSWER

int answer(void)
{
    return ANSWER;
}

#else

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    READ_WRITE = PROT_READ | PROT_WRITE,
    READ_RUN = PROT_READ | PROT_EXEC,
};

static uint8_t *map(void *at, int protection)
{
    return mmap(at, 2 * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1,
                0);
}

/* mov $value, %eax; ret */
static uint8_t *write_function(uint8_t *at, int value)
{
    at[0] = 0xb8;
    memcpy(at + 1, &value, sizeof value);
    at[5] = 0xc3;
    return at;
}

static int call(const void *code)
{
    return ((int (*)(void))code)();
}

static void overwrite(void)
{
    uint8_t *code = map(NULL, READ_WRITE | PROT_EXEC);
    long sum = 0;
    for (int i = 0; i < 3000; i++)
        sum += call(write_function(code + PAGE - i % 8, i));
    /* incb 1(%rip), which is the operand of the next instruction. */
    memcpy(code, "\xfe\x05\x01\0\0\0", 6);
    write_function(code + 6, 10);
    printf("overwritten: %ld, from within: %d", sum, call(code));
    printf(" %d\n", call(code));
}

static void protect_and_remap(void)
{
    uint8_t *code = map(NULL, READ_WRITE);
    for (int i = 0; i < 3; i++) {
        write_function(code + PAGE - 1, i);
        mprotect(code, 2 * PAGE, READ_RUN);
        printf("protected: %d\n", call(code + PAGE - 1));
        mprotect(code + PAGE, PAGE, READ_WRITE);
        code[PAGE] += 100;
        mprotect(code + PAGE, PAGE, READ_RUN);
        printf("second page: %d\n", call(code + PAGE - 1));
        map(code, READ_WRITE);
    }
    uint8_t *other = write_function(map(NULL, READ_WRITE), 21);
    write_function(code, 20);
    mprotect(code, PAGE, READ_RUN);
    mprotect(other, PAGE, READ_RUN);
    printf("moved: %d", call(code));
    printf(" %d\n", call(mremap(other, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code)));
}

static void write_through_other_mapping(void)
{
    int fd = memfd_create("code", 0);
    uint8_t *data = ftruncate(fd, PAGE) ? NULL : mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0);
    uint8_t *code = mmap(NULL, PAGE, READ_RUN, MAP_SHARED, fd, 0);
    for (int i = 30; i < 33; i++) {
        write_function(data, i);
        printf("mapped twice: %d\n", call(code));
    }
}

static void *wait_for_change(void *code)
{
    while (call(code) == 40)
        ;
    return NULL;
}

static void patch_under_thread(void)
{
    uint8_t *code = write_function(map(NULL, READ_WRITE | PROT_EXEC), 40);
    pthread_t thread;
    pthread_create(&thread, NULL, wait_for_change, code);
    usleep(5000);
    code[1] = 41;
    pthread_join(thread, NULL);
    puts("the thread saw the patch");
}

static void call_through_stack(int value)
{
    int nested(void)
    {
        return value;
    }
    printf("trampoline: %d\n", call(nested));
}

int main(int argc, char **argv)
{
    overwrite();
    protect_and_remap();
    write_through_other_mapping();
    patch_under_thread();
    call_through_stack(50);
    call_through_stack(51);
    for (int i = 0; i < 4; i++) {
        void *library = dlopen(argv[1 + i % (argc - 1)], RTLD_NOW);
        printf("loaded: %d\n", call(dlsym(library, "answer")));
        dlclose(library);
    }
    return 0;
}

#endif
