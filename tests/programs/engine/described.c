/* Each line of its input is the number of a system call, and some arguments. It makes none of those
 * calls, but prints how the probe of tests/probes/buffers.c describes each. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noipa)) const char *describe_call(const long call[8])
{
    return "no probe";
}

int main(void)
{
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        long call[8] = {0};
        char *rest = line;
        for (int i = 0; i < 7; i++)
            call[i] = strtol(rest, &rest, 0);
        puts(describe_call(call));
    }
}
