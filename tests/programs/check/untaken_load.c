/* Passes numbers that look like addresses to a load that never runs, and counts its mappings. */
#include <stdio.h>

int main(void)
{
    unsigned long number = 1;
    for (int i = 0; i < 20000; i++) {
        number = number * 6364136223846793005 + 1;
        __asm__ volatile("test %0, %0; jz 1f; adc (%1), %%rax; 1:"
                         :
                         : "r"(0), "r"(number >> 20 << 3)
                         : "rax");
    }
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (int c = getc(maps); c != EOF; c = getc(maps))
        if (c == '\n')
            count++;
    fclose(maps);
    printf("%d\n", count);
}
