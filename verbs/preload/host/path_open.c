/* The calls that open a file, and those with which a program reads an open one afresh. */
#include "verbs/preload/host/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

/* What a fortified program calls when it passes no mode. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int dir, const char *path, int flags);
int __openat64_2(int dir, const char *path, int flags);
ssize_t __pread_chk(int fd, void *buf, size_t size, off_t offset, size_t room);
ssize_t __pread64_chk(int fd, void *buf, size_t size, off64_t offset, size_t room);

#define MODE_ARGUMENT(flags)                                               \
	({                                                                 \
		mode_t mode_ = 0;                                          \
		va_list args_;                                             \
		va_start(args_, flags);                                    \
		if (((flags)&O_CREAT) || ((flags)&O_TMPFILE) == O_TMPFILE) \
			mode_ = va_arg(args_, mode_t);                     \
		va_end(args_);                                             \
		mode_;                                                     \
	})

/* A relative path may start from a folder in the tree. */
static int opened(int fd, const char *path, const char *actual)
{
	if (fd >= 0 && (actual != path || path[0] != '/'))
		tree_refresh(fd);
	return fd;
}

static FILE *opened_stream(FILE *stream, const char *path, const char *actual)
{
	if (stream && path)
		opened(fileno(stream), path, actual);
	return stream;
}

/* `call` opens `actual`. */
#define OPEN(dir, call)                                                       \
	({                                                                    \
		const char *name = device_name(path);                         \
		const char *actual = name ? NULL : REDIRECT_AT(dir, path);    \
		name ? device_open(name, flags) : opened(call, path, actual); \
	})

#define OPEN_HOOKS(open, openat, open_2, openat_2, fopen, freopen)                        \
	EXPORT int open(const char *path, int flags, ...)                                 \
	{                                                                                 \
		return OPEN(AT_FDCWD, REAL(open)(actual, flags, MODE_ARGUMENT(flags)));   \
	}                                                                                 \
	EXPORT int openat(int dir, const char *path, int flags, ...)                      \
	{                                                                                 \
		return OPEN(dir, REAL(openat)(dir, actual, flags, MODE_ARGUMENT(flags))); \
	}                                                                                 \
	EXPORT int open_2(const char *path, int flags)                                    \
	{                                                                                 \
		return OPEN(AT_FDCWD, REAL(open_2)(actual, flags));                       \
	}                                                                                 \
	EXPORT int openat_2(int dir, const char *path, int flags)                         \
	{                                                                                 \
		return OPEN(dir, REAL(openat_2)(dir, actual, flags));                     \
	}                                                                                 \
	EXPORT FILE *fopen(const char *path, const char *mode)                            \
	{                                                                                 \
		const char *actual = REDIRECT(path);                                      \
		return opened_stream(REAL(fopen)(actual, mode), path, actual);            \
	}                                                                                 \
	EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream)            \
	{                                                                                 \
		const char *actual = REDIRECT(path);                                      \
		return opened_stream(REAL(freopen)(actual, mode, stream), path, actual);  \
	}

OPEN_HOOKS(open, openat, __open_2, __openat_2, fopen, freopen)
OPEN_HOOKS(open64, openat64, __open64_2, __openat64_2, fopen64, freopen64)

static int descriptor_of(FILE *stream)
{
	int saved_errno = errno, fd = fileno(stream);

	errno = saved_errno;
	return fd;
}

/* As in sysfs, reading from the start again gives the present value. */
#define REREAD_HOOK(type, name, parameters, from_start, fd, ...) \
	EXPORT type name parameters                              \
	{                                                        \
		if (from_start)                                  \
			tree_refresh(fd);                        \
		return REAL(name)(__VA_ARGS__);                  \
	}

/* clang-format off */
#define REREAD_HOOKS(size, offset_type, preadv2)                                                  \
	REREAD_HOOK(offset_type, lseek##size, (int fd, offset_type offset, int whence),           \
		    !offset && whence == SEEK_SET, fd, fd, offset, whence)                        \
	REREAD_HOOK(int, fseeko##size, (FILE *stream, offset_type offset, int whence),            \
		    !offset && whence == SEEK_SET, descriptor_of(stream), stream, offset, whence) \
	REREAD_HOOK(ssize_t, pread##size, (int fd, void *buf, size_t count, offset_type offset),  \
		    !offset, fd, fd, buf, count, offset)                                          \
	REREAD_HOOK(ssize_t, __pread##size##_chk,                                                 \
		    (int fd, void *buf, size_t count, offset_type offset, size_t room),           \
		    !offset, fd, fd, buf, count, offset, room)                                    \
	REREAD_HOOK(ssize_t, preadv##size,                                                        \
		    (int fd, const struct iovec *parts, int count, offset_type offset),           \
		    !offset, fd, fd, parts, count, offset)                                        \
	REREAD_HOOK(ssize_t, preadv2,                                                             \
		    (int fd, const struct iovec *parts, int count, offset_type offset, int flags),\
		    !offset, fd, fd, parts, count, offset, flags)

REREAD_HOOKS(, off_t, preadv2)
REREAD_HOOKS(64, off64_t, preadv64v2)
REREAD_HOOK(int, fseek, (FILE *stream, long offset, int whence),
	    !offset && whence == SEEK_SET, descriptor_of(stream), stream, offset, whence)
/* clang-format on */

EXPORT void rewind(FILE *stream)
{
	tree_refresh(descriptor_of(stream));
	REAL(rewind)(stream);
}
