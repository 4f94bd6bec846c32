/*
 * A provider that is the system's libhns with one fault, which FAULT names. instrumented.sh builds
 * it. Its destructor runs only if a case ends by exit().
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static volatile int largest = INT_MAX;
static char *volatile block;

__attribute__((destructor)) static void commit_fault(void)
{
	const char *fault = getenv("FAULT") ?: "";

	if (!strcmp(fault, "abort"))
		abort();
	block = malloc(8);
	if (!strcmp(fault, "overflow"))
		largest++;
	free(block);
	if (!strcmp(fault, "freed"))
		block[0] = 1; /* NOLINT: this is the fault */
}
