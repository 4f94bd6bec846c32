/* The calls that test, resolve or match a path. */
#include "verbs/preload/host/path.h"

#include <dirent.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The fortified forms. */
ssize_t __readlink_chk(const char *path, char *buf, size_t size, size_t room);
ssize_t __readlinkat_chk(int dir, const char *path, char *buf, size_t size, size_t room);
char *__realpath_chk(const char *path, char *resolved, size_t room);

#define PATH_AT_HOOK(type, name, dir, parameters, ...) \
	EXPORT type name parameters                    \
	{                                              \
		path = REDIRECT_AT(dir, path);         \
		return REAL(name)(__VA_ARGS__);        \
	}
#define PATH_HOOK(type, name, ...) PATH_AT_HOOK(type, name, AT_FDCWD, __VA_ARGS__)

/* clang-format off */
PATH_HOOK(int, access, (const char *path, int mode), path, mode)
PATH_HOOK(int, eaccess, (const char *path, int mode), path, mode)
PATH_HOOK(int, euidaccess, (const char *path, int mode), path, mode)
PATH_AT_HOOK(int, faccessat, dir, (int dir, const char *path, int mode, int flags),
	     dir, path, mode, flags)
PATH_HOOK(int, chdir, (const char *path), path)
PATH_HOOK(DIR *, opendir, (const char *path), path)
PATH_HOOK(ssize_t, readlink, (const char *path, char *buf, size_t size), path, buf, size)
PATH_AT_HOOK(ssize_t, readlinkat, dir, (int dir, const char *path, char *buf, size_t size),
	     dir, path, buf, size)
PATH_HOOK(ssize_t, __readlink_chk, (const char *path, char *buf, size_t size, size_t room),
	  path, buf, size, room)
PATH_AT_HOOK(ssize_t, __readlinkat_chk, dir,
	     (int dir, const char *path, char *buf, size_t size, size_t room),
	     dir, path, buf, size, room)
PATH_HOOK(int, statfs, (const char *path, struct statfs *buf), path, buf)
PATH_HOOK(int, statfs64, (const char *path, struct statfs64 *buf), path, buf)
PATH_HOOK(int, statvfs, (const char *path, struct statvfs *buf), path, buf)
PATH_HOOK(int, statvfs64, (const char *path, struct statvfs64 *buf), path, buf)
PATH_HOOK(long, pathconf, (const char *path, int name), path, name)
PATH_HOOK(int, inotify_add_watch, (int fd, const char *path, uint32_t mask), fd, path, mask)
PATH_HOOK(ssize_t, getxattr, (const char *path, const char *name, void *value, size_t size),
	  path, name, value, size)
PATH_HOOK(ssize_t, lgetxattr, (const char *path, const char *name, void *value, size_t size),
	  path, name, value, size)
PATH_HOOK(ssize_t, listxattr, (const char *path, char *list, size_t size), path, list, size)
PATH_HOOK(ssize_t, llistxattr, (const char *path, char *list, size_t size), path, list, size)
/* clang-format on */

static char *without_root(char *resolved)
{
	if (resolved)
		tree_strip_root(resolved);
	return resolved;
}

EXPORT char *canonicalize_file_name(const char *path)
{
	return without_root(REAL(canonicalize_file_name)(REDIRECT(path)));
}

EXPORT char *realpath(const char *path, char *resolved)
{
	/* Before glibc 2.36 the next realpath is the old version, which cannot allocate. */
	if (!resolved)
		return canonicalize_file_name(path);
	return without_root(REAL(realpath)(REDIRECT(path), resolved));
}

EXPORT char *__realpath_chk(const char *path, char *resolved, size_t room)
{
	return without_root(REAL(__realpath_chk)(REDIRECT(path), resolved, room));
}

EXPORT char *getcwd(char *buf, size_t size)
{
	return without_root(REAL(getcwd)(buf, size));
}

static void *open_folder(const char *path)
{
	return opendir(path);
}

static void close_folder(void *folder)
{
	closedir(folder);
}

/* libc walks the folders by calls that no preload sees, unless it is handed functions to use. */
#define GLOB_HOOK(glob, glob_type, dirent, readdir, stat, lstat)                            \
	static struct dirent *next_##dirent(void *folder)                                   \
	{                                                                                   \
		return readdir(folder);                                                     \
	}                                                                                   \
	EXPORT int glob(const char *pattern, int flags, int (*on_error)(const char *, int), \
			glob_type *found)                                                   \
	{                                                                                   \
		if (!(flags & GLOB_ALTDIRFUNC) && may_match_ours(pattern)) {                \
			flags |= GLOB_ALTDIRFUNC;                                           \
			found->gl_opendir = open_folder;                                    \
			found->gl_readdir = next_##dirent;                                  \
			found->gl_closedir = close_folder;                                  \
			found->gl_stat = stat;                                              \
			found->gl_lstat = lstat;                                            \
		}                                                                           \
		return REAL(glob)(pattern, flags, on_error, found);                         \
	}

/* It goes by the folders before the first wildcard. */
static bool may_match_ours(const char *pattern)
{
	const char *end = pattern ? memrchr(pattern, '/', strcspn(pattern, "*?[{\\")) : NULL;
	struct tree_path start = { "." };

	if (end && (size_t)(end - pattern) + 1 < sizeof(start.text))
		memcpy(start.text, pattern, end - pattern + 1);
	return tree_is_reached_from(AT_FDCWD, start.text);
}

GLOB_HOOK(glob, glob_t, dirent, readdir, stat, lstat)
GLOB_HOOK(glob64, glob64_t, dirent64, readdir64, stat64, lstat64)
