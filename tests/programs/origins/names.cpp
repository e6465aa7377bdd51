/* Each function whose name begins with heap_ or stack_ uses one uninitialised byte. */
#include <array>
#include <map>
#include <memory>
#include <vector>

#include "decide.h"

namespace app
{
struct Base {
    long id;
    int level;
    Base() : id(1)
    {
    }
};

/* Its first member lies in the padding of the base. */
struct Job : Base {
    int priority;
    long started, finished;
    Job();
};

APART Job::Job() : started(0)
{
}

struct Cell {
    int key, value;
    Cell() : key(1)
    {
    }
    ~Cell()
    {
        keep(this);
    }
};
} // namespace app

extern "C" {
APART void heap_constructed()
{
    app::Base *base = new app::Job;
    decide(&static_cast<app::Job *>(base)->finished);
}

APART void heap_inherited()
{
    decide(&(new app::Job)->level);
}

APART void heap_in_tail()
{
    decide(&(new app::Job)->priority);
}

APART void heap_new_array()
{
    app::Cell *cells = new app::Cell[opaque(5)];
    decide(&cells[3].value);
    keep(cells);
    delete[] cells;
}

APART void heap_unique()
{
    auto job = std::make_unique<app::Job>();
    decide(&job->finished);
}

APART void heap_shared()
{
    auto job = std::make_shared<app::Job>();
    decide(&job->finished);
}

APART void heap_vector()
{
    std::vector<app::Cell> cells(opaque(4));
    decide(&cells[2].value);
}

APART void heap_map()
{
    std::map<int, app::Cell> cells;
    decide(&cells[1].value);
}

APART void stack_array()
{
    std::array<app::Cell, 3> cells;
    decide(&cells[1].value);
}
}

int main()
{
    heap_constructed();
    heap_inherited();
    heap_in_tail();
    heap_new_array();
    heap_unique();
    heap_shared();
    heap_vector();
    heap_map();
    stack_array();
}
