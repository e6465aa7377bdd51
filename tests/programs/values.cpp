// The strings and containers of C++, as values.
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "types_marks.h"

enum class Colour {
    red,
    green
};

struct Named {
    virtual ~Named() = default;
    std::string name = "short";
};

struct Shop : Named {
    std::string motto = "a motto that is too long to be kept inline";
    std::string_view view = "seen through a view";
    Colour colour = Colour::green;
    std::vector<int> prices = {10, 20, 30};
    std::deque<int> queue = std::deque<int>(300);
    std::list<int> list = {1, 2};
    std::map<std::string, int> stock = {{"apples", 4}};
    std::unordered_map<int, int> index = {{1, 1}, {2, 2}, {3, 3}, {4, 4}};
    std::optional<int> some = 5, none;
    std::variant<int, std::string> either = "the second";
    std::unique_ptr<int> nothing;
};

Shop *g_shop;

int main(int argc, char **argv)
{
    g_shop = new Shop;
    g_shop->prices.reserve(100);
    g_shop->queue.pop_front();
    scrub();
    checkpoint(argc, argv);
    return 0;
}
