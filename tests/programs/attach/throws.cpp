// At each letter of its input, operator new fails once, and then gives 100 blocks.
#include <new>
#include <unistd.h>

char *volatile kept[100];
volatile size_t too_much = size_t(1) << 60;

__attribute__((noinline)) static void make_arrays()
{
    for (auto &place : kept)
        place = new char[500];
}

int main()
{
    for (char letter; write(1, "ready\n", 6) == 6 && read(0, &letter, 1) == 1; make_arrays()) {
        try {
            kept[0] = new char[too_much];
            return 1;
        } catch (const std::bad_alloc &) {
        }
    }
}
