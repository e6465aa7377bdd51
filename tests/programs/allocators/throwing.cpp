// Has operator new fail, call the new-handler and throw, and then loses three blocks.
#include <cstdio>
#include <new>

#include "support.h"

static char *g_reserve;

static void give_up_reserve()
{
    delete[] g_reserve;
    g_reserve = nullptr;
    std::set_new_handler(nullptr);
}

__attribute__((noinline)) static void lose()
{
    for (int i = 0; i < 3; i++) {
        auto *block = new long[111];
        KEEP(block);
    }
}

int main(int argc, char **)
{
    g_reserve = new char[7777];
    std::set_new_handler(give_up_reserve);
    try {
        char *huge = new char[static_cast<size_t>(argc) << 60];
        KEEP(huge);
    } catch (const std::bad_alloc &) {
        std::puts("caught");
    }
    lose();
}
