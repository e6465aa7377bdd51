// Two parked fibers of Boost.Context each lose a block and keep one. With an argument their stacks
// are mappings with a guard, and else blocks.
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include "evidence.h"

namespace context = boost::context;

static context::fiber work(context::fiber &&home)
{
    void *volatile kept;
    keep(&kept);
    lose();
    return std::move(home).resume();
}

static context::fiber *fibers = new context::fiber[2];

int main(int count, char **)
{
    for (int i = 0; i < 2; i++) {
        fibers[i] = count > 1 ? context::fiber(std::allocator_arg,
                                               context::protected_fixedsize_stack(), work)
                              : context::fiber(work);
        fibers[i] = std::move(fibers[i]).resume();
    }
    finish();
}
