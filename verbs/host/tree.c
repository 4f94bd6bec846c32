#include "verbs/host/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int check(struct folder folder, int result)
{
	if (result < 0 && errno != EEXIST && !*folder.error)
		*folder.error = -errno;
	return result;
}

struct folder folder_make(struct folder parent, const char *path)
{
	const char *end = path;
	char part[PATH_MAX];

	while (*end) {
		end = strchrnul(end + 1, '/');
		snprintf(part, sizeof(part), "%.*s", (int)(end - path), path);
		check(parent, mkdirat(parent.fd, part, 0755));
	}
	parent.fd = check(parent, openat(parent.fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC));
	return parent;
}

void folder_close(struct folder folder)
{
	if (folder.fd >= 0)
		close(folder.fd);
}

void folder_write(struct folder folder, const char *name, mode_t mode, const void *data,
		  size_t size)
{
	int flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	int fd = check(folder, openat(folder.fd, name, flags, mode & ALLPERMS));

	if (fd < 0)
		return;
	check(folder, (int)write(fd, data, size));
	if (mode & S_IWUSR)
		check(folder, ftruncate(fd, (off_t)size));
	/* A mark must not depend on the umask. */
	if (mode & S_ISVTX)
		check(folder, fchmod(fd, mode & ALLPERMS));
	close(fd);
}

void folder_replace(struct folder folder, const char *name, mode_t mode, const void *data,
		    size_t size)
{
	folder_write(folder, ".new", mode, data, size);
	check(folder, renameat(folder.fd, ".new", folder.fd, name));
}

void folder_print(struct folder folder, const char *name, const char *format, ...)
{
	char text[512];
	va_list args;
	size_t length;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	length = strlen(text);
	text[length] = '\n';
	folder_write(folder, name, 0444, text, length + 1);
}

void folder_symlink(struct folder folder, const char *name, const char *format, ...)
{
	char target[PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(target, sizeof(target), format, args);
	va_end(args);
	check(folder, symlinkat(target, folder.fd, name));
}

void folder_link(struct folder folder, const char *name, const char *existing)
{
	check(folder, linkat(folder.fd, existing, folder.fd, name, 0));
}

void folder_fifo(struct folder folder, const char *name, mode_t mode)
{
	check(folder, mkfifoat(folder.fd, name, mode & ALLPERMS));
	check(folder, fchmodat(folder.fd, name, mode & ALLPERMS, 0));
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *position)
{
	remove(path);
	return 0;
}

void tree_remove(const char *path)
{
	nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
