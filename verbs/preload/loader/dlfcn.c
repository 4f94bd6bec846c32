/* The loader's calls, by which a program can reach a function without passing the preload. */
#include "verbs/preload/loader/loader.h"

#include <gnu/lib-names.h>

#include "util/base.h"

/* The real functions go by their caller's address: for RTLD_NEXT, and for its search path. */
#ifdef __clang__
#define TAIL_CALL __attribute__((musttail))
#else
#pragma GCC optimize("O2", "optimize-sibling-calls")
#define TAIL_CALL
#endif

static _Atomic bool deep_binding_used;

/*
 * Registration caches, such as UCX's and Open MPI's, find these with dlsym and overwrite their
 * code. They must get libc's: ours would be disabled, and they would miss the unmapping that
 * free() does inside libc, and go on using stale registrations.
 */
static bool is_mapping_call(const char *name)
{
	static const char *const names[] = {
		"mmap", "munmap", "mremap", "madvise", "shmat", "shmdt"
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (has_prefix(name, names[i]) && has_prefix(names[i], name))
			return true;
	return false;
}

static bool is_library(const void *handle)
{
	return handle != RTLD_DEFAULT && handle != RTLD_NEXT;
}

static bool is_wrapped_verb(const char *name)
{
	return is_verb_name(name) && own_symbol(name);
}

/* A program that asks whether it has libibverbs must not take our hooks for it. */
static bool is_absent_verb(const char *name)
{
	return is_wrapped_verb(name) && !loaded_next_symbol(name);
}

/* Sets dlerror() as a failed lookup does: libc has no verbs. */
static void *fail_lookup(const char *name)
{
	return REAL(dlsym)(REAL(dlopen)(LIBC_SO, RTLD_LAZY), name);
}

/* Our hook stands in only for the function that it would call, and not for an older version. */
static void *hook_for(void *function, const char *name)
{
	return function && function == loaded_next_symbol(name) ? own_symbol(name) : function;
}

/* No code of ours can follow a tail call, but a library is of little use without a lookup. */
static void before_lookup(const void *handle)
{
	if (deep_binding_used && is_library(handle))
		rebind_deep_libraries();
}

EXPORT void *dlsym(void *restrict handle, const char *restrict name)
{
	__typeof__(&dlsym) real = REAL(dlsym);

	before_lookup(handle);
	if (handle == RTLD_DEFAULT && is_mapping_call(name))
		return next_symbol(name);
	if (is_absent_verb(name))
		return fail_lookup(name);
	if (is_library(handle) && is_wrapped_verb(name))
		return hook_for(real(handle, name), name);
	TAIL_CALL return real(handle, name);
}

EXPORT void *dlvsym(void *restrict handle, const char *restrict name, const char *restrict version)
{
	__typeof__(&dlvsym) real = REAL(dlvsym);

	before_lookup(handle);
	if (handle != RTLD_NEXT && is_wrapped_verb(name))
		return hook_for(real(handle, name, version), name);
	TAIL_CALL return real(handle, name, version);
}

EXPORT void *dlopen(const char *file, int mode)
{
	__typeof__(&dlopen) real = REAL(dlopen);

	if (mode & RTLD_DEEPBIND)
		deep_binding_used = true;
	TAIL_CALL return real(file, mode);
}

EXPORT int dlclose(void *handle)
{
	int result = REAL(dlclose)(handle);

	library_unloads++;
	return result;
}
