#include "util/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void *or_abort(void *memory)
{
	if (!memory) {
		fputs("rnicemu: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *xzalloc(size_t size)
{
	return or_abort(calloc(1, size));
}

void *xzalloc_aligned(size_t alignment, size_t size)
{
	return memset(or_abort(aligned_alloc(alignment, size)), 0, size);
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return or_abort(reallocarray(old, count, size));
}

char *xasprintf(const char *format, ...)
{
	va_list args;
	char *text;
	int length;

	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	return or_abort(length < 0 ? NULL : text);
}

uint64_t monotonic_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SEC + now.tv_nsec;
}
