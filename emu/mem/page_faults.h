/* Faults for on-demand regions. One can take seconds, so each has a thread of its own. */
#pragma once

#include <sys/queue.h>

#include "verbs/process.h"

/* Those of one address space. All zeros is none. */
struct page_faults {
	LIST_HEAD(, page_fault) list;
};

/*
 * Has the pages from `address`, which is absent, up to `end` faulted in, and those from there up to
 * `limit` if they can be. -EAGAIN while that goes on, and -EFAULT once it has failed.
 */
int page_faults_serve(struct page_faults *faults, struct process *process, uint64_t address,
		      uint64_t end, uint64_t limit, struct refusal *why);
/* Threads that still wait end by themselves. */
void page_faults_abandon(struct page_faults *faults);
