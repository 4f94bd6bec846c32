/*
 * The limits of the design on this machine. Prints three numbers:
 * - bytes a second for 64 KiB blocks copied from one process to another through a third, with one
 *   process_vm_readv() and one process_vm_writev() each;
 * - nanoseconds for the same two calls with 64 bytes;
 * - nanoseconds to hand the CPU to a sleeping process, or back.
 */
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "util/base.h"

static _Alignas(4096) char block[64 * KiB], bounce[sizeof(block)];
static _Atomic int *report;
static pid_t from, to;

/* It has a copy of `block`, and answers the report. */
static pid_t start_holder(void)
{
	pid_t pid = fork();

	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;; *report = 0)
		syscall(SYS_futex, report, FUTEX_WAIT, 0, NULL, NULL, 0);
}

static void copy(size_t size)
{
	struct iovec local = { bounce, size }, remote = { block, size };

	if (process_vm_readv(from, &local, 1, &remote, 1, 0) < 0 ||
	    process_vm_writev(to, &local, 1, &remote, 1, 0) < 0) {
		perror("copy");
		exit(1);
	}
}

static void ring(size_t unused)
{
	*report = 1;
	syscall(SYS_futex, report, FUTEX_WAKE, 1, NULL, NULL, 0);
	while (*report)
		sched_yield();
}

static double nanoseconds(void (*step)(size_t), size_t size)
{
	uint64_t start = monotonic_now(), elapsed, count = 0;

	do {
		step(size);
		count++;
		elapsed = monotonic_now() - start;
	} while (elapsed < SEC / 4);
	return (double)elapsed / (double)count;
}

int main(void)
{
	cpu_set_t here;

	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	sched_setaffinity(0, sizeof(here), &here);
	report = mmap(NULL, sizeof(*report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	memset(block, 1, sizeof(block));
	from = start_holder();
	to = start_holder();
	printf("%.0f ", sizeof(block) * (double)SEC / nanoseconds(copy, sizeof(block)));
	printf("%.0f ", nanoseconds(copy, 64));
	printf("%.0f\n", nanoseconds(ring, 0) / 2);
	return 0;
}
