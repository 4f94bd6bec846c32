#include "util/thread.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/base.h"

#define SHORT_SLICE (100 * USEC)

void thread_prefer_latency(void)
{
	/* The first form of struct sched_attr, whose header clashes with libc's. */
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attr = { 0 };

	prctl(PR_SET_TIMERSLACK, 1);
	if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) || attr.policy != SCHED_OTHER)
		return;
	attr.runtime = SHORT_SLICE;
	syscall(SYS_sched_setattr, 0, &attr, 0);
}
