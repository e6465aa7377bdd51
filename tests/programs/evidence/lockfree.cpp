// Boost's lock-free containers keep a counter in the top 16 bits of their pointers.
#include <boost/lockfree/queue.hpp>
#include <boost/lockfree/stack.hpp>

#include "evidence.h"

auto *queue = new boost::lockfree::queue<int *>(16);
auto *stack = new boost::lockfree::stack<int *>(16);

int main()
{
    int *taken;
    for (int i = 0; i < 100; i++) {
        queue->push(new int(i));
        stack->push(new int(i));
        if (i % 3 == 0 && queue->pop(taken))
            delete taken;
    }
    lose();
    finish();
}
