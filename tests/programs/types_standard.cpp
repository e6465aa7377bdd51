// C++: class hierarchies, and the standard containers and wrappers.
#include <array>
#include <atomic>
#include <deque>
#include <forward_list>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

#include "types_marks.h"

struct Tile {
    long id;
    char *pixels;
    bool operator<(const Tile &other) const
    {
        return id < other.id;
    }
};

struct Counted {
    char *pixels = nullptr;
    ~Counted()
    {
        KEEP(this);
    }
};

struct alignas(32) Aligned {
    char *pixels;
};

struct Shape {
    virtual ~Shape() = default;
    char *name = nullptr;
};

struct Listener {
    virtual void hear()
    {
    }
    char *topic = nullptr;
};

struct Circle : Shape {
    char *outline = nullptr;
};

struct Button : Shape, Listener {
    char *caption = nullptr;
};

struct Left : virtual Shape {
    long left = 0;
};

struct Right : virtual Shape {
    char *right = nullptr;
};

struct Diamond : Left, Right {
};

namespace
{
template <typename T, unsigned long N> struct Boxed : Shape {
    T content[N] = {};
};
} // namespace

struct Sequences {
    std::vector<Tile> values, shrunk;
    std::vector<Tile *> pointers;
    std::vector<std::vector<std::unique_ptr<Tile>>> nested;
    std::vector<long> numbers;
    std::list<Tile> list;
    std::list<Aligned> aligned;
    std::forward_list<Tile> forward;
    std::deque<Tile> deque;
    std::queue<Tile> queue;
    std::array<Tile, 3> array;
    std::string text;
};

struct Lookups {
    std::map<int, Tile> map;
    std::map<std::string, std::vector<Tile>> groups;
    std::multimap<char, char *> multimap;
    std::set<Tile> set;
    std::unordered_map<std::string, std::shared_ptr<Tile>> hashed;
    std::unordered_multimap<int, Tile> repeated;
    std::unordered_set<char *> members;
    std::unordered_map<int, std::list<Tile>::iterator> positions;
    std::list<Tile> recent;
};

struct Owners {
    std::unique_ptr<Tile> unique;
    std::unique_ptr<Counted[]> many;
    std::unique_ptr<char, void (*)(void *)> custom{nullptr, free};
    std::weak_ptr<Tile> observer;
    std::shared_ptr<Tile> made, adopted;
    std::shared_ptr<Shape> shared_base;
    std::unique_ptr<Shape> base;
    Listener *second_base;
    Right *virtual_base;
    Shape *templated;
    Counted *counted;
    void *erased;
    std::vector<Tile> *indirect;
};

struct Wrappers {
    std::optional<Tile> some, none;
    std::variant<long, Tile, char *> variant, switched;
    std::pair<int, Tile> pair;
    std::tuple<char *, int, Tile> tuple;
    std::function<void()> small, large, owning;
    std::atomic<Tile *> atomic;
};

struct Archive {
    std::vector<std::unique_ptr<Tile>> tiles;
};

struct Registry {
    std::shared_ptr<Archive> archive;
    Tile &favourite;
};

Sequences g_sequences;
Lookups *g_lookups;
Wrappers g_wrappers;
Registry g_registry{nullptr, *new Tile()};
thread_local std::vector<Tile> t_tiles;
namespace app
{
Owners owners;
}

static Tile tile(const char *path, long id = 0)
{
    return Tile{id, mark(path)};
}

// Each library adds a byte for the NUL, and libc++ rounds up to 16.
static std::string text(const char *path)
{
    std::string text(expect(path, "std::string text") - 9, 'x');
    return text;
}

__attribute__((noinline)) static void fill_sequences(Sequences &all)
{
    all.values = {{}, tile("g_sequences.values[i].pixels"), {}};
    all.shrunk = {{}, tile("?")};
    all.shrunk.pop_back();
    all.pointers = {nullptr, new Tile(tile("g_sequences.pointers[i]->pixels"))};
    all.nested.resize(3);
    all.nested[2].emplace_back(new Tile(tile("g_sequences.nested[i][i]->pixels")));
    all.numbers.resize(expect("g_sequences.numbers", "long[]") / sizeof(long));
    all.list = {{}, {}, tile("g_sequences.list[i].pixels"), {}, {}};
    all.aligned.push_back({mark("g_sequences.aligned[i].pixels")});
    all.forward = {{}, {}, tile("g_sequences.forward[i].pixels")};
    all.deque.push_back(tile("?"));
    all.deque.push_back(tile("g_sequences.deque[i].pixels"));
    for (int i = 0; i < 1000; i++)
        all.deque.push_back(i % 333 ? Tile{} : tile("g_sequences.deque[i].pixels"));
    all.deque.pop_front();
    all.queue.push(tile("g_sequences.queue[i].pixels"));
    all.array[2] = tile("g_sequences.array[i].pixels");
    all.text = text("g_sequences.text");
}

__attribute__((noinline)) static void fill_lookups(Lookups &all)
{
    for (int i = 0; i < 100; i++) {
        all.map[i] = i == 37 ? tile("g_lookups->map[key].pixels") : Tile{};
        all.set.insert(i == 61 ? tile("g_lookups->set[i].pixels", i) : Tile{i, nullptr});
        all.hashed[std::to_string(i)] = std::make_shared<Tile>();
    }
    all.groups[text("g_lookups->groups[i].first")] = {tile("g_lookups->groups[key][i].pixels")};
    all.multimap.emplace('a', mark("g_lookups->multimap[key]"));
    all.hashed["50"]->pixels = mark("g_lookups->hashed[key]->pixels");
    all.repeated.emplace(1, tile("g_lookups->repeated[key].pixels"));
    all.members.insert(mark("g_lookups->members[i]"));
    all.recent.resize(40);
    all.positions[1] =
        all.recent.insert(std::next(all.recent.begin(), 20), tile("g_lookups->recent[i].pixels"));
}

__attribute__((noinline)) static void fill_pointers(Owners &all)
{
    all.unique.reset(new Tile(tile("app::owners.unique->pixels")));
    all.many.reset(new Counted[5]);
    all.many[4].pixels = mark("app::owners.many[i].pixels");
    all.custom.reset(mark("app::owners.custom"));
    all.observer = all.made = std::make_shared<Tile>(tile("app::owners.made->pixels"));
    all.adopted.reset(new Tile(tile("app::owners.adopted->pixels")));
    all.counted = new Counted[3];
    all.counted[1].pixels = mark("app::owners.counted[i].pixels");
    all.indirect = new std::vector<Tile>{tile("app::owners.indirect[i].pixels")};
}

__attribute__((noinline)) static void fill_classes(Owners &all)
{
    auto circle = new Circle;
    circle->outline = mark("app::owners.base->outline");
    circle->name = mark("app::owners.base->name");
    all.base.reset(circle);
    auto shared = std::make_shared<Circle>();
    shared->outline = mark("app::owners.shared_base->outline");
    all.shared_base = shared;
    auto button = new Button;
    button->caption = mark("app::owners.second_base->caption");
    button->name = mark("app::owners.second_base->name");
    all.second_base = button;
    auto diamond = new Diamond;
    diamond->name = mark("app::owners.virtual_base->name");
    all.virtual_base = diamond;
    auto boxed = new Boxed<char *, 2>;
    boxed->content[1] = mark("app::owners.templated->content[i]");
    all.templated = boxed;
    auto erased = new Circle;
    erased->outline = mark("app::owners.erased->outline");
    all.erased = erased;
}

__attribute__((noinline)) static void fill_wrappers(Wrappers &all)
{
    all.some = tile("g_wrappers.some.value().pixels");
    all.none = tile("?");
    KEEP(&all);
    all.none.reset();
    all.variant = tile("g_wrappers.variant.get<1>().pixels");
    all.switched = tile("?");
    KEEP(&all);
    all.switched.emplace<0>(7);
    all.pair.second = tile("g_wrappers.pair.second.pixels");
    all.tuple = {mark("g_wrappers.tuple.get<0>()"), 1, tile("g_wrappers.tuple.get<2>().pixels")};
    char *note = mark("g_wrappers.small.note");
    all.small = [note] { KEEP(note); };
    std::array<Tile, 4> tiles = {{{}, tile("g_wrappers.large.tiles[i].pixels")}};
    all.large = [tiles] { KEEP(&tiles); };
    auto held = std::make_shared<Tile>(tile("g_wrappers.owning.held->pixels"));
    all.owning = [held] { KEEP(&held); };
    all.atomic = new Tile(tile("g_wrappers.atomic->pixels"));
}

__attribute__((noinline)) static void fill_registry()
{
    static std::vector<Tile> spare = {tile("fill_registry::spare[i].pixels")};
    g_registry.archive = std::make_shared<Archive>();
    g_registry.archive->tiles.emplace_back(new Tile(tile("g_registry.archive->tiles[i]->pixels")));
    g_registry.favourite = tile("g_registry.favourite.pixels");
    t_tiles.push_back(tile("t_tiles[i].pixels"));
}

__attribute__((noinline)) static void fill_local(std::map<int, Tile> &map)
{
    map[1] = tile("main::local[key].pixels");
}

int main(int argc, char **argv)
{
    std::map<int, Tile> local;
    fill_local(local);
    fill_sequences(g_sequences);
    fill_lookups(*(g_lookups = new Lookups));
    fill_pointers(app::owners);
    fill_classes(app::owners);
    fill_wrappers(g_wrappers);
    fill_registry();
    scrub();
    checkpoint(argc, argv);
    KEEP(&local);
}
