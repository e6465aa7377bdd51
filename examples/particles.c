/* Adds up one field of a large array, and so uses an eighth of each line that it fetches. */
#include <stdio.h>
#include <stdlib.h>

struct particle {
    double position[3], speed[3];
    double mass, charge;
};

static double total_mass(const struct particle *particles, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += particles[i].mass;
    return sum;
}

int main(void)
{
    int count = 10000;
    struct particle *particles = calloc(count, sizeof *particles);
    if (!particles)
        return 1;
    double sum = 0;
    for (int step = 0; step < 100; step++) {
        particles[step].mass = 1;
        sum += total_mass(particles, count);
    }
    printf("%.0f\n", sum);
    free(particles);
    return 0;
}
