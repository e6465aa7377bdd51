/* The only unit that knows what is in a `struct secret`. */
#include <stdlib.h>

struct secret {
    long uses;
    char *key;
};

struct secret *secret_create(char *key)
{
    struct secret *secret = calloc(1, sizeof *secret);
    secret->key = key;
    return secret;
}
