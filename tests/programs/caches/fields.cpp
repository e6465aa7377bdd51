// Heap blocks of several kinds, each of which is missed in one known field.
#include <cstdio>
#include <cstdlib>
#include <valgrind/callgrind.h>
#include <vector>

#define APART __attribute__((noipa)) static

constexpr int count = 4000, passes = 10;

// The fields that are read lie a line or more from any other that is.
struct node {
    node *next;
    char name[120];
    long weight;
    char rest[120];
};

// Its size is 8 times a prime, which no guess at a period would find.
struct particle {
    double position[12];
    double mass;
    double speed[4];
};

struct account {
    char owner[100];
    long balance;
};

static volatile long sink;

APART void *checked(size_t bytes)
{
    void *block = malloc(bytes);
    if (!block)
        abort();
    return block;
}

APART node *make_list()
{
    node *first = nullptr;
    for (int i = 0; i < count; i++) {
        node *fresh = static_cast<node *>(checked(sizeof(node)));
        fresh->next = first;
        fresh->weight = i;
        first = fresh;
    }
    return first;
}

APART particle *make_particles()
{
    particle *particles = static_cast<particle *>(calloc(count, sizeof(particle)));
    particles[0].mass = 1;
    return particles;
}

APART void walk(const node *first, bool weighs)
{
    for (const node *each = first; each; each = each->next)
        if (weighs)
            sink = each->weight;
}

int main(int argc, char **)
{
    node *list = make_list();
    particle *particles = make_particles();
    std::vector<account> accounts(count);
    char *bytes = static_cast<char *>(realloc(malloc(8), count * 64));
    printf("%ld\n", reinterpret_cast<char *>(list) - reinterpret_cast<char *>(list->next));
    for (int pass = 0; pass < passes; pass++) {
        if (argc > 1 && pass == passes - 3)
            CALLGRIND_ZERO_STATS;
        walk(list, pass % 2);
        for (int i = 0; i < count; i++)
            sink = static_cast<long>(particles[i].mass);
        for (account &each : accounts)
            const_cast<volatile long &>(each.balance) = pass;
        for (int i = 0; i < count; i++)
            sink = bytes[i * 64];
    }
    // The same addresses, once they are no longer the list's.
    std::vector<volatile char *> freed;
    for (node *each = list, *next; each; each = next) {
        next = each->next;
        freed.push_back(each->name + 56);
        free(each);
    }
    for (int pass = 0; pass < passes; pass++)
        for (size_t i = 0; i < count / 2; i++)
            sink = *freed[i + count / 2];
    free(particles);
    free(bytes);
}
