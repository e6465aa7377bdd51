/* Calls each string routine on random blocks that are exactly large enough, and prints the results.
 */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <wchar.h>

#define SHOW(value) printf("%s %ld\n", #value, (long)(value))
#define SIGN(value) printf("%s %d\n", #value, ((value) > 0) - ((value) < 0))
#define PLACE(base, value) printf("%s %ld\n", #value, (value) ? (long)((value) - (base)) : -1)

static char *random_text(size_t length)
{
    char *text = malloc(length + 1);
    for (size_t i = 0; i < length; i++)
        text[i] = "aaaaaaaaAb\xe9"[rand() % 11];
    text[length] = 0;
    return text;
}

static void search(const char *a, const char *b, size_t n, size_t most)
{
    int c = "b\xe9z"[rand() % 4];
    SHOW(strlen(a));
    SHOW(strnlen(a, most));
    PLACE(a, strchr(a, c));
    PLACE(a, strrchr(a, c));
    PLACE(a, strchrnul(a, c));
    PLACE(a, (const char *)memchr(a, c, n));
    PLACE(a, (const char *)memrchr(a, c, n));
    PLACE(a, (const char *)rawmemchr(a, 0));
    PLACE(a, strstr(a, b));
    PLACE(a, strcasestr(a, b));
    PLACE(a, strpbrk(a, b));
    SHOW(strspn(a, b));
    SHOW(strcspn(a, b));
    SIGN(strcmp(a, b));
    SIGN(strncmp(a, b, most));
    SIGN(strcasecmp(a, b));
    SIGN(strncasecmp(a, b, most));
    SIGN(memcmp(a, b, n < strlen(b) ? n : strlen(b)));
}

static void copy(const char *a, const char *b, size_t n, size_t most)
{
    char *both = malloc(n + strlen(b) + 1), *padded = malloc(most), *moved = strdup(a);
    PLACE(both, stpcpy(both, a));
    puts(strcat(strcpy(both, a), b));
    puts(strncat(strcpy(both, b), a, most));
    PLACE(padded, stpncpy(padded, a, most));
    fwrite(strncpy(padded, b, most), 1, most, stdout);
    fwrite(memset(padded, '-', most), 1, most, stdout);
    PLACE(both, (char *)mempcpy(both, a, n));
    size_t shift = n ? rand() % n : 0;
    memmove(moved + shift, moved, n - shift);
    puts(moved);
    memmove(moved, moved + shift / 2, n - shift / 2);
    puts(moved);
    free(both), free(padded), free(moved);
}

static wchar_t *widen(const char *text)
{
    wchar_t *wide = calloc(strlen(text) + 1, sizeof *wide);
    for (size_t i = 0; text[i]; i++)
        wide[i] = text[i];
    return wide;
}

static void show_wide(const wchar_t *text, size_t count)
{
    for (size_t i = 0; i < count; i++)
        printf("%x ", (unsigned)text[i]);
    puts("");
}

static wchar_t *dirty_wide(size_t count)
{
    return wmemset(malloc(count * sizeof(wchar_t)), '?', count);
}

static void copy_wide(wchar_t *a, wchar_t *b, size_t n, size_t most)
{
    size_t b_length = wcslen(b), taken = n < most ? n : most;
    wchar_t *both = dirty_wide(n + b_length + 1), *part = dirty_wide(b_length + taken + 1);
    wchar_t *padded = dirty_wide(most);
    PLACE(both, wcpcpy(both, a));
    show_wide(wcscat(both, b), n + b_length + 1);
    PLACE(padded, wcpncpy(padded, b, most));
    show_wide(padded, most);
    show_wide(wcsncpy(wmemset(padded, '?', most), a, most), most);
    /* What wcsncpy leaves may have no NUL, and wcsncat must not look for one beyond its limit. */
    show_wide(wcsncat(wcscpy(part, b), padded, most), b_length + taken + 1);
    free(a), free(b), free(both), free(part), free(padded);
}

static void search_wide(wchar_t *a, wchar_t *b, size_t n, size_t most)
{
    SHOW(wcslen(a));
    SHOW(wcsnlen(a, most));
    PLACE(a, wcschr(a, 'b'));
    PLACE(a, wcsrchr(a, 'b'));
    PLACE(a, wmemchr(a, 'b', n));
    SIGN(wcscmp(a, b));
    SIGN(wcsncmp(a, b, most));
    wchar_t *copied = wcscpy(calloc(n + 1, sizeof *a), a);
    SIGN(wmemcmp(wmemset(copied, 'a', n / 2), a, n));
    free(a), free(b), free(copied);
}

/* Nothing can be read after either string, whatever the limit says. */
static void compare_at_page_ends(void)
{
    char *pages = mmap(NULL, 4 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *a_end = (char *)memset(pages, 'a', 4095) + 4095;
    char *b_end = (char *)memset(pages + 2 * 4096, 'a', 4095) + 4095;
    mprotect(a_end + 1, 4096, PROT_NONE);
    mprotect(b_end + 1, 4096, PROT_NONE);
    for (size_t i = 0; i < 36; i++) {
        for (size_t k = 0; k < 36; k++) {
            SIGN(strcmp(a_end - i, b_end - k));
            SIGN(strncmp(a_end - i, b_end - k, 40));
            SIGN(memcmp(a_end - i, b_end - k, (i < k ? i : k) + 1));
        }
    }
}

int main(void)
{
    compare_at_page_ends();
    for (int round = 0; round < 1500; round++) {
        size_t n = rand() % (round % 10 ? 40 : 1500), most = rand() % (2 * n + 1);
        char *a = random_text(n), *b = round % 3 ? random_text(rand() % 6) : strdup(a);
        if (round % 6 == 0 && n)
            b[rand() % n] = 'A';
        search(a, b, n, most);
        copy(a, b, n, most);
        copy_wide(widen(a), widen(b), n, most);
        search_wide(widen(a), widen(b), n, most);
        free(a), free(b);
    }
    return 0;
}
