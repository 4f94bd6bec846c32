/* The calls that list, test or resolve a path. */
#include "verbs/preload/host/path.h"

#include <dirent.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The fortified forms. */
ssize_t __readlink_chk(const char *path, char *buf, size_t size, size_t room);
char *__realpath_chk(const char *path, char *resolved, size_t room);

#define PATH_HOOK(type, name, parameters, ...)  \
	EXPORT type name parameters             \
	{                                       \
		path = REDIRECT(path);          \
		return REAL(name)(__VA_ARGS__); \
	}

/* clang-format off */
PATH_HOOK(int, access, (const char *path, int mode), path, mode)
PATH_HOOK(int, eaccess, (const char *path, int mode), path, mode)
PATH_HOOK(int, euidaccess, (const char *path, int mode), path, mode)
PATH_HOOK(int, faccessat, (int dir, const char *path, int mode, int flags), dir, path, mode, flags)
PATH_HOOK(int, chdir, (const char *path), path)
PATH_HOOK(DIR *, opendir, (const char *path), path)
PATH_HOOK(int, scandir,
	  (const char *path, struct dirent ***list, int (*filter)(const struct dirent *),
	   int (*compare)(const struct dirent **, const struct dirent **)),
	  path, list, filter, compare)
PATH_HOOK(int, scandir64,
	  (const char *path, struct dirent64 ***list, int (*filter)(const struct dirent64 *),
	   int (*compare)(const struct dirent64 **, const struct dirent64 **)),
	  path, list, filter, compare)
PATH_HOOK(ssize_t, readlink, (const char *path, char *buf, size_t size), path, buf, size)
PATH_HOOK(ssize_t, readlinkat, (int dir, const char *path, char *buf, size_t size),
	  dir, path, buf, size)
PATH_HOOK(ssize_t, __readlink_chk, (const char *path, char *buf, size_t size, size_t room),
	  path, buf, size, room)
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

static bool may_match_ours(const char *pattern)
{
	return REDIRECT(pattern) != pattern;
}

GLOB_HOOK(glob, glob_t, dirent, readdir, stat, lstat)
GLOB_HOOK(glob64, glob64_t, dirent64, readdir64, stat64, lstat64)
