/* Loses blocks in functions whose symbols would break a page, a script or another tool's file. */
#include <stdlib.h>

#include "support.h"

#define LOSE(function, symbol, bytes)              \
    void function(void) __asm__("\"" symbol "\""); \
    void function(void)                            \
    {                                              \
        KEEP(malloc(bytes));                       \
    }

LOSE(markup, "</script><img src=x onerror=document.title='owned'><!--", 5000)
LOSE(closure, "main::{closure#0}<[u8; 4]>", 4000)
LOSE(numbered, "ends in 12", 3000)
LOSE(reversed, "left\xe2\x80\xaeright\xff", 2000)
LOSE(inherited, "__proto__", 1000)

int main(void)
{
    markup();
    closure();
    numbered();
    reversed();
    inherited();
    scrub();
    return 0;
}
