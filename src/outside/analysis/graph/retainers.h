/* The answer to `dowse why`: the paths to chosen objects, grouped by how they read. */
#pragma once

#include "analysis/graph/path_text.h"
#include "analysis/graph/routes.h"

struct retainer {
    const char *text;
    struct amount amount;
    uint32_t example;      /* the position of the nearest object of its commonest shape */
    uint32_t like_example; /* how many have that shape */
    enum path_grade grade;
};

DEFINE_VECTOR(retainer_vector, struct retainer)

struct retainers {
    struct retainer_vector all;  /* the largest first */
    struct retainer_vector lost; /* likewise; these start at a lost object */
    struct amount matched, unreached;
    struct amount ignored;   /* of the unreached, what is behind ignored pointers */
    bool is_from_roots;      /* from all of them, so that the rest of the unreached is lost */
    struct path_order order; /* this and the next are the inspection's if is_from_roots */
    struct shortest_paths paths;
    struct shapes shapes;
    struct strings texts;
    uint32_t *depths, *heads; /* by position, once a long example has been asked for */
};

/** The snapshot has its labels. @starts has no targets: they are the selection. */
void retainers_init(struct retainers *retainers, const struct inspection *inspection,
                    const struct selection *selection, struct path_ends starts);
void retainers_deinit(struct retainers *retainers);

/** An example of more objects than this loses its middle. */
#define MOST_EXAMPLE_STEPS 64

struct example {
    struct route_step_vector steps; /* from the top down */
    uint32_t skipped;               /* before the second half */
};

static inline void example_deinit(struct example *example)
{
    route_step_vector_deinit(&example->steps);
}

/** The path to @position. With @is_whole it keeps its middle. */
struct example retainers_example(struct retainers *retainers, uint32_t position, bool is_whole);

/** Takes the middle out of a whole example, if it is too long. */
void example_shorten(struct example *example);

/** The roots whose holder or text is @name, as a bit set that the caller frees. NULL if none is. */
uint64_t *roots_named(const struct inspection *inspection, const char *name);
