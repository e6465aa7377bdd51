// Loses a registry whose memory the standard containers allocated.
#include <map>
#include <string>
#include <vector>

#include "support.h"

template <typename Key, typename Value> struct Registry {
    std::map<Key, std::vector<Value>> entries;

    __attribute__((noinline)) void add(const Key &key, const Value &value)
    {
        entries[key].resize(100, value);
        KEEP(this);
    }
};

__attribute__((noinline)) static void lose_registry()
{
    auto *registry = new Registry<std::string, std::pair<long, std::vector<std::string>>>;
    registry->add("key", {});
    KEEP(registry);
}

int main()
{
    lose_registry();
    scrub();
}
