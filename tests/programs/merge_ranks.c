/* Each rank allocates a halo in every step, and rank 2 forgets to free it. Without MPI, the
 * arguments are the rank and the number of steps. */
#include <stdio.h>
#include <stdlib.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static void *volatile halo;

__attribute__((noinline)) static void exchange_halo(int rank)
{
    halo = malloc(1000);
    if (rank != 2)
        free(halo);
    halo = NULL;
}

int main(int argc, char **argv)
{
    int rank = argc > 1 ? atoi(argv[1]) : 0, steps = argc > 2 ? atoi(argv[2]) : 50;
#ifdef WITH_MPI
    int sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d\n", sum);
#endif
    for (int step = 0; step < steps; step++)
        exchange_halo(rank);
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return 0;
}
