/* Works for a while, and then reads through %gs, which the engine keeps for itself. */
#include "support.h"

int main(void)
{
    SPIN(100000);
    __asm__ volatile("mov %%gs:0, %%rax" : : : "rax");
    return 0;
}
