/*
 * The limit of the design: copies 64 KiB blocks from one process to another through a third, with
 * one process_vm_readv() and one process_vm_writev() each. Prints bytes a second.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "util/base.h"

static _Alignas(4096) char block[64 * KiB], bounce[sizeof(block)];

static pid_t start_holder(void)
{
	pid_t pid = fork();

	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
		_exit(0);
	}
	return pid;
}

int main(void)
{
	struct iovec local = { bounce, sizeof(bounce) }, remote = { block, sizeof(block) };
	uint64_t start, elapsed, bytes = 0;
	pid_t from, to;

	memset(block, 1, sizeof(block));
	from = start_holder();
	to = start_holder();
	start = monotonic_now();
	do {
		if (process_vm_readv(from, &local, 1, &remote, 1, 0) < 0 ||
		    process_vm_writev(to, &local, 1, &remote, 1, 0) < 0) {
			perror("copy");
			return 1;
		}
		bytes += sizeof(block);
		elapsed = monotonic_now() - start;
	} while (elapsed < SEC / 2);
	printf("%.0f\n", (double)bytes * SEC / (double)elapsed);
	return 0;
}
