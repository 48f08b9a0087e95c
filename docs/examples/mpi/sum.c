// Adds up the ranks' numbers. Build it where every node can see it, and run it:
//
//   mpicc -o sum sum.c
//   muster run --nodes 2 --cpus 2 --framework mpi -- mpirun ./sum
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d of %d on %s: the sum is %d\n", rank, size, getenv("MUSTER_NODE"), sum);
    return MPI_Finalize();
}
