#include "tools/bench/floor.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

void floor_fail(const char *call)
{
	perror(call);
	exit(1);
}

void *floor_shared(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		floor_fail("mmap");
	return memory;
}

pid_t floor_fork(void)
{
	pid_t pid = fork();

	if (pid < 0)
		floor_fail("fork");
	if (!pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

pid_t floor_start_holder(int (*wait)(void))
{
	pid_t pid = floor_fork();

	if (pid)
		return pid;
	for (;;)
		wait();
}

void floor_take_cpu(long index)
{
	cpu_set_t allowed, own;

	CPU_ZERO(&own);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !index--)
			CPU_SET(cpu, &own);
	if (sched_setaffinity(0, sizeof(own), &own))
		floor_fail("two CPUs are needed: sched_setaffinity");
}
