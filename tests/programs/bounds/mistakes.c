/* Makes the mistake that its argument names, and ends before any damage can matter. */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#define APART __attribute__((noinline))
#define SHOW(value) __asm__ volatile("" : : "r"(value) : "memory")

static volatile long ten = 10;
static char *volatile kept;
int counts[9]; /* counts is declared */

APART void fill(char *to, long count)
{
    for (long i = 0; i < count; i++)
        ((volatile char *)to)[i] = 'A';
    _exit(0);
}

APART void local(void)
{
    char name[10]; /* name is declared */
    memset(name, 'A', ten + 1);
    SHOW(name);
    _exit(0);
}

APART void global(void)
{
    long nine = ten - 1;
    __asm__("" : "+r"(nine));
    SHOW(counts[nine]);
}

APART void variable_length(void)
{
    short row[ten]; /* row is declared */
    row[ten] = 1;
    SHOW(row);
}

APART void block(void)
{
    char *bytes = alloca(ten); /* the block is declared */
    bytes[ten - 11] = 1;
    SHOW(bytes);
}

APART void structs(void)
{
    struct {
        int x, y, z;
    } points[10]; /* points is declared */
    for (int i = 0; i <= ten; i++)
        points[i].y = 77;
    SHOW(points);
    _exit(0);
}

APART void wide(void)
{
    wchar_t word[10]; /* word is declared */
    wcscpy(word, L"0123456789");
    SHOW(word);
    _exit(0);
}

APART void scalar(void)
{
    int number; /* number is declared */
    SHOW(read(open("/dev/zero", O_RDONLY), &number, ten / 2));
    _exit(0);
}

APART void other_call(void)
{
    char link[10]; /* link is declared */
    SHOW(readlink("/nowhere", link, ten + 1));
}

static void *in_thread(void *unused)
{
    char line[10]; /* line is declared */
    fill(line, ten + 1);
    return unused;
}

APART void thread(void)
{
    pthread_t other;
    pthread_create(&other, NULL, in_thread, NULL);
    pthread_join(other, NULL);
}

APART void smash_loop(void)
{
    char text[24];
    fill(text, 9 * ten);
    SHOW(text);
}

APART void smash_memset(void)
{
    char text[24];
    memset(text, 'A', 9 * ten);
    SHOW(text);
    _exit(0);
}

APART void smash_read(void)
{
    char text[24];
    SHOW(read(open("/dev/zero", O_RDONLY), text, 9 * ten));
    _exit(0);
}

APART void keep(char *text)
{
    kept = text;
}

APART void leave_a_pointer(void)
{
    char text[3000] = "gone";
    keep(text);
    SHOW(text);
}

APART void dead_read(void)
{
    leave_a_pointer();
    if (kept[1] == 'x')
        puts("x");
}

APART void dead_write(void)
{
    leave_a_pointer();
    kept[1] = 'x';
}

APART void dead_strlen(void)
{
    SHOW(strlen(getenv("PATH")));
    leave_a_pointer();
    SHOW(strlen(kept));
}

APART void heap(void)
{
    char *bytes = malloc(10);
    SHOW(bytes[ten]);
    free(bytes);
}

int main(int argc, char **argv)
{
#define TRY(function)                                 \
    if (argc == 2 && strcmp(argv[1], #function) == 0) \
    function()
    TRY(local);
    TRY(global);
    TRY(variable_length);
    TRY(block);
    TRY(structs);
    TRY(wide);
    TRY(scalar);
    TRY(other_call);
    TRY(thread);
    TRY(smash_loop);
    TRY(smash_memset);
    TRY(smash_read);
    TRY(dead_read);
    TRY(dead_write);
    TRY(dead_strlen);
    TRY(heap);
    _exit(0);
}
