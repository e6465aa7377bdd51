/* A word counter with two mistakes: `make demo` runs it under dowse. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct word {
    struct word *next;
    char *text;
    unsigned count;
};

static struct word *count_word(struct word *words, const char *text)
{
    for (struct word *word = words; word; word = word->next) {
        if (strcmp(word->text, text) == 0) {
            word->count++;
            return words;
        }
    }
    struct word *word = malloc(sizeof *word);
    if (!word)
        abort();
    *word = (struct word){words, strdup(text), 1};
    return word;
}

static unsigned count_distinct(const char *line)
{
    char *copy = strdup(line); /* never freed */
    struct word *words = NULL;
    for (char *rest = copy, *text; (text = strsep(&rest, " "));)
        words = count_word(words, text);
    unsigned distinct = 0;
    for (struct word *next; words; words = next, distinct++) {
        next = words->next;
        free(words); /* but not its text */
    }
    return distinct;
}

int main(void)
{
    unsigned distinct = 0;
    for (int i = 0; i < 1000; i++)
        distinct += count_distinct("the rod dips where the water lies");
    printf("%u distinct words\n", distinct);
    return 0;
}
