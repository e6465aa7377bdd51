/* Gives a program a main that runs the CASEs that its arguments name. */
#pragma once

#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct named_case {
    const char *name;
    void (*run)(void);
};

#define CASE(name)                                                                                \
    __attribute__((noinline)) static void name(void);                                             \
    __attribute__((section("cases"), used)) static struct named_case name##_case = {#name, name}; \
    static void name(void)

/* Overwrites the dead frames, which may hold addresses. */
__attribute__((noinline)) static void wipe_stack(void)
{
    char bytes[8192];
    explicit_bzero(bytes, sizeof bytes);
}

int main(int argc, char **argv)
{
    extern struct named_case __start_cases[], __stop_cases[];
    setvbuf(stdout, NULL, _IONBF, 0);
    for (int i = 1; i < argc; i++) {
        struct named_case *found = __start_cases;
        while (found < __stop_cases && strcmp(found->name, argv[i]) != 0)
            found++;
        if (found == __stop_cases)
            return 2;
        found->run();
    }
    wipe_stack();
    return 0;
}
