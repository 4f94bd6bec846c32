/*
 * The most bandwidth that one daemon can have on this machine: blocks of 64 KiB go from one process
 * to another through a third, with one process_vm_readv() and one process_vm_writev() each. Prints
 * a name and bytes a second.
 */
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tools/bench/floor.h"

static _Alignas(4096) char block[64 * KiB], bounce[sizeof(block)];

int main(void)
{
	struct iovec local = { bounce, sizeof(bounce) }, remote = { block, sizeof(block) };
	uint64_t start, elapsed, bytes = 0;
	pid_t from, to;

	floor_take_cpu(0);
	memset(block, 1, sizeof(block));
	from = floor_start_holder(pause);
	to = floor_start_holder(pause);
	start = monotonic_now();
	do {
		if (process_vm_readv(from, &local, 1, &remote, 1, 0) < 0 ||
		    process_vm_writev(to, &local, 1, &remote, 1, 0) < 0)
			floor_fail("copy");
		bytes += sizeof(block);
		elapsed = monotonic_now() - start;
	} while (elapsed < SEC / 4);
	printf("copy %.0f\n", (double)bytes * SEC / (double)elapsed);
	return 0;
}
