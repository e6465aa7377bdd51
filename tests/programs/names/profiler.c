/* Defines one name in several ways, as an MPI library and a profiler of it do. */
#ifdef STATIC
static __attribute__((used)) int PMPI_Recv(void)
{
    return 1;
}
#else
int PMPI_Recv(void)
{
    return 2;
}

int MPI_Recv(void) __attribute__((weak, alias("PMPI_Recv")));
#endif
