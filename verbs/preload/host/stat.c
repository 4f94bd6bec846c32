/* The stat family: RDMA paths lead into the tree, and our pipes show as what they stand for. */
#include "verbs/preload/host/path.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include "util/base.h"

static const struct disguise {
	mode_t mode;
	unsigned int major, minor;
} disguises[] = {
	[FILE_UVERBS] = { S_IFCHR | 0666, UVERBS_MAJOR, UVERBS_MINOR },
	[FILE_RDMA_CM] = { S_IFCHR | 0666, RDMA_CM_MAJOR, RDMA_CM_MINOR },
	/* Anonymous inodes have no type. */
	[FILE_ASYNC_EVENTS] = { .mode = 0600 },
	[FILE_COMP_CHANNEL] = { .mode = 0600 },
	[FILE_DRIVER_EVENTS] = { .mode = 0600 },
};

static const struct disguise *disguise_of(mode_t mode)
{
	enum file_kind kind = file_kind_of(mode);

	return kind != FILE_FOREIGN && kind < ARRAY_SIZE(disguises) ? &disguises[kind] : NULL;
}

static int disguised(int result, mode_t *mode, dev_t *rdev)
{
	const struct disguise *disguise = result ? NULL : disguise_of(*mode);

	if (disguise) {
		*mode = disguise->mode;
		*rdev = makedev(disguise->major, disguise->minor);
	}
	return result;
}

#define STAT_HOOK(name, parameters, call)                           \
	EXPORT int name parameters;                                 \
	EXPORT int name parameters                                  \
	{                                                           \
		return disguised(call, &st->st_mode, &st->st_rdev); \
	}

/* The x forms are what programs built before glibc 2.33 call. */
/* clang-format off */
#define STAT_HOOKS(size)                                                                          \
	STAT_HOOK(stat##size, (const char *path, struct stat##size *st),                          \
		  REAL(stat##size)(REDIRECT(path), st))                                           \
	STAT_HOOK(lstat##size, (const char *path, struct stat##size *st),                         \
		  REAL(lstat##size)(REDIRECT(path), st))                                          \
	STAT_HOOK(fstat##size, (int fd, struct stat##size *st), REAL(fstat##size)(fd, st))        \
	STAT_HOOK(fstatat##size, (int dir, const char *path, struct stat##size *st, int flags),   \
		  REAL(fstatat##size)(dir, REDIRECT_AT(dir, path), st, flags))                   \
	STAT_HOOK(__xstat##size, (int version, const char *path, struct stat##size *st),          \
		  REAL(stat##size)(REDIRECT(path), st))                                           \
	STAT_HOOK(__lxstat##size, (int version, const char *path, struct stat##size *st),         \
		  REAL(lstat##size)(REDIRECT(path), st))                                          \
	STAT_HOOK(__fxstat##size, (int version, int fd, struct stat##size *st),                   \
		  REAL(fstat##size)(fd, st))                                                      \
	STAT_HOOK(__fxstatat##size,                                                               \
		  (int version, int dir, const char *path, struct stat##size *st, int flags),     \
		  REAL(fstatat##size)(dir, REDIRECT_AT(dir, path), st, flags))

STAT_HOOKS()
STAT_HOOKS(64)
/* clang-format on */

EXPORT int statx(int dir, const char *path, int flags, unsigned int mask, struct statx *st)
{
	int result = REAL(statx)(dir, REDIRECT_AT(dir, path), flags, mask, st);
	const struct disguise *disguise = result ? NULL : disguise_of(st->stx_mode);

	if (disguise) {
		st->stx_mode = disguise->mode;
		st->stx_rdev_major = disguise->major;
		st->stx_rdev_minor = disguise->minor;
	}
	return result;
}
