/* Works for a while, and then makes a far return, which the engine does not translate. */
#include "support.h"

int main(void)
{
    SPIN(100000);
    __asm__ volatile("lretq");
    return 0;
}
