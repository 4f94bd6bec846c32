/* The calls that open a file, and those with which a program reads an open one afresh. */
#include "verbs/preload/host/path.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* What a fortified program calls when it passes no mode. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int dir, const char *path, int flags);
int __openat64_2(int dir, const char *path, int flags);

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
#define OPEN(call)                                                            \
	({                                                                    \
		const char *name = device_name(path);                         \
		const char *actual = name ? NULL : REDIRECT(path);            \
		name ? device_open(name, flags) : opened(call, path, actual); \
	})

#define OPEN_HOOKS(open, openat, open_2, openat_2, fopen, freopen)                       \
	EXPORT int open(const char *path, int flags, ...)                                \
	{                                                                                \
		return OPEN(REAL(open)(actual, flags, MODE_ARGUMENT(flags)));            \
	}                                                                                \
	EXPORT int openat(int dir, const char *path, int flags, ...)                     \
	{                                                                                \
		return OPEN(REAL(openat)(dir, actual, flags, MODE_ARGUMENT(flags)));     \
	}                                                                                \
	EXPORT int open_2(const char *path, int flags)                                   \
	{                                                                                \
		return OPEN(REAL(open_2)(actual, flags));                                \
	}                                                                                \
	EXPORT int openat_2(int dir, const char *path, int flags)                        \
	{                                                                                \
		return OPEN(REAL(openat_2)(dir, actual, flags));                         \
	}                                                                                \
	EXPORT FILE *fopen(const char *path, const char *mode)                           \
	{                                                                                \
		const char *actual = REDIRECT(path);                                     \
		return opened_stream(REAL(fopen)(actual, mode), path, actual);           \
	}                                                                                \
	EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream)           \
	{                                                                                \
		const char *actual = REDIRECT(path);                                     \
		return opened_stream(REAL(freopen)(actual, mode, stream), path, actual); \
	}

OPEN_HOOKS(open, openat, __open_2, __openat_2, fopen, freopen)
OPEN_HOOKS(open64, openat64, __open64_2, __openat64_2, fopen64, freopen64)

/* As in sysfs, reading from the start again gives the present value. */
#define REREAD_HOOKS(lseek, pread, offset_type)                                  \
	EXPORT offset_type lseek(int fd, offset_type offset, int whence)         \
	{                                                                        \
		if (!offset && whence == SEEK_SET)                               \
			tree_refresh(fd);                                        \
		return REAL(lseek)(fd, offset, whence);                          \
	}                                                                        \
	EXPORT ssize_t pread(int fd, void *buf, size_t size, offset_type offset) \
	{                                                                        \
		if (!offset)                                                     \
			tree_refresh(fd);                                        \
		return REAL(pread)(fd, buf, size, offset);                       \
	}

REREAD_HOOKS(lseek, pread, off_t)
REREAD_HOOKS(lseek64, pread64, off64_t)
