/*
 * Registration caches, such as UCX's and Open MPI's, find the mapping calls with dlsym and
 * overwrite their code. They must get libc's: ours would be disabled, and they would miss the
 * unmapping that free() does inside libc, and go on using stale registrations.
 */
#include "verbs/preload/preload.h"

#include <string.h>

#include "util/base.h"

/* The real dlsym must see the return address of our caller, to know where RTLD_NEXT starts. */
#ifdef __clang__
#define TAIL_CALL __attribute__((musttail))
#else
#pragma GCC optimize("O2", "optimize-sibling-calls")
#define TAIL_CALL
#endif

static bool is_mapping_call(const char *name)
{
	static const char *const names[] = {
		"mmap", "munmap", "mremap", "madvise", "shmat", "shmdt"
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcmp(name, names[i]))
			return true;
	return false;
}

EXPORT void *dlsym(void *restrict handle, const char *restrict name)
{
	static __typeof__(&dlsym) _Atomic real;

	if (!real)
		real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
	if (handle == RTLD_DEFAULT && is_mapping_call(name))
		return next_symbol(name);
	TAIL_CALL return real(handle, name);
}
