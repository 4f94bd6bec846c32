/* libibverbs for a program that is not linked to it: each verb goes through a handle. */
#pragma once

#include <stdbool.h>

struct loading {
	const char *library; /* libibverbs, or one that needs it */
	int mode;	     /* for dlopen() */
	bool versioned;	     /* with dlvsym(), as NCCL does, wherever the version is IBVERBS_1.1 */
};

/* The verbs come from this library from now on. Returns its handle. */
void *load_verbs(const struct loading *loading);
