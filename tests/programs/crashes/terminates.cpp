// Ends in std::terminate, or runs out of stack, in the way that its argument names.
#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace shop
{
struct SoldOut : std::runtime_error {
    using std::runtime_error::runtime_error;
};
} // namespace shop

struct Shape {
    Shape()
    {
        measure();
    }
    void measure()
    {
        area();
    }
    virtual int area() = 0;
};

struct Square : Shape {
    int area() override
    {
        return 4;
    }
};

struct Link {
    std::unique_ptr<Link> next;
};

static void sell()
{
    throw shop::SoldOut("no more tea");
}
static void promise() noexcept
{
    sell();
}
static void throw_number()
{
    throw 7;
}
static void look_up()
{
    std::vector<int>().at(3);
}
static void forget_thread()
{
    std::thread thread([] {});
}
static void call_pure()
{
    Square square;
}

static void throw_again()
{
    std::exception_ptr kept;
    try {
        sell();
    } catch (...) {
        kept = std::current_exception();
    }
    std::rethrow_exception(kept);
}

static void drop_list()
{
    std::unique_ptr<Link> list;
    for (int i = 0; i < 20000; i++)
        list.reset(new Link{std::move(list)});
}

int main(int, char **argv)
{
    std::string way = argv[1];
    if (way == "in_thread")
        std::thread(sell).join();
    (way == "promise"         ? promise
     : way == "throw_number"  ? throw_number
     : way == "look_up"       ? look_up
     : way == "forget_thread" ? forget_thread
     : way == "call_pure"     ? call_pure
     : way == "throw_again"   ? throw_again
     : way == "drop_list"     ? drop_list
                              : sell)();
}
