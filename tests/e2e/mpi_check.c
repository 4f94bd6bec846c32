/* An MPI program that checks an allreduce, and large messages passed round a ring. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define REDUCED 4096
#define LARGEST (1 << 20) /* words */

static int rank, ranks;

static void expect(const char *what, int index, uint32_t found, uint32_t wanted)
{
	if (found == wanted)
		return;
	fprintf(stderr, "rank %d: word %d of the %s is %#x, not %#x\n", rank, index, what, found,
		wanted);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static void check_allreduce(void)
{
	static uint32_t words[REDUCED];

	for (int i = 0; i < REDUCED; i++)
		words[i] = i * (rank + 1);
	MPI_Allreduce(MPI_IN_PLACE, words, REDUCED, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < REDUCED; i++)
		expect("sum", i, words[i], i * ranks * (ranks + 1) / 2);
}

static uint32_t pattern(int sender, int count, int index)
{
	return (index + 1) * 2654435761U + count * ranks + sender;
}

/* Fresh buffers each time: a registration cache that misses their release sends stale pages. */
static void check_ring(int count)
{
	int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
	uint32_t *out = calloc(count, sizeof(*out)), *in = calloc(count, sizeof(*in));

	for (int i = 0; i < count; i++)
		out[i] = pattern(rank, count, i);
	MPI_Sendrecv(out, count, MPI_UINT32_T, next, 0, in, count, MPI_UINT32_T, previous, 0,
		     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	for (int i = 0; i < count; i++)
		expect("message", i, in[i], pattern(previous, count, i));
	free(out);
	free(in);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	check_allreduce();
	for (int count = 1; count <= LARGEST; count *= 4)
		check_ring(count);
	check_ring(LARGEST - 1);
	printf("rank %d of %d is right\n", rank, ranks);
	return MPI_Finalize();
}
