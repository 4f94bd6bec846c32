#include "tools/cli/reach.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tools/cli/cli.h"

/* A path to free, or NULL. */
static char *find_program(const char *command)
{
	if (strchr(command, '/'))
		return xasprintf("%s", command);
	for (const char *folder = getenv("PATH"); folder && *folder;) {
		int length = (int)strcspn(folder, ":");
		char *path = xasprintf("%.*s%s%s", length, folder, length ? "/" : "", command);

		if (!access(path, X_OK))
			return path;
		free(path);
		folder += length + (folder[length] == ':');
	}
	return NULL;
}

/* The dynamic loader has no interpreter either, and does load the preload. */
static bool is_static(int fd, const char *path)
{
	ElfW(Ehdr) file;
	ElfW(Phdr) segment;

	if (pread(fd, &file, sizeof(file), 0) != sizeof(file) ||
	    memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_phentsize != sizeof(segment) ||
	    !fnmatch("ld[-.]*so*", basename(path), 0))
		return false;
	for (size_t i = 0; i < file.e_phnum; i++)
		if (pread(fd, &segment, sizeof(segment),
			  (off_t)(file.e_phoff + i * sizeof(segment))) != sizeof(segment) ||
		    segment.p_type == PT_INTERP)
			return false;
	return true;
}

static bool gains_privileges(const char *path, const struct stat *st)
{
	bool changes_user = st->st_mode & S_ISUID && st->st_uid != getuid();
	bool changes_group = st->st_mode & S_ISGID && st->st_gid != getgid();

	return changes_user || changes_group ||
	       (getuid() && getxattr(path, "security.capability", NULL, 0) > 0);
}

void warn_if_out_of_reach(const char *command)
{
	char *path = find_program(command);
	struct stat st;
	int fd;

	if (!path || stat(path, &st) || !S_ISREG(st.st_mode)) {
		free(path);
		return;
	}
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (gains_privileges(path, &st))
		complain(
			"%s gains privileges, so Linux drops the preload, and it will have no NICs; put `rnicemu run` after the change of user, as in `sudo rnicemu run COMMAND`",
			path);
	else if (fd >= 0 && is_static(fd, path))
		complain(
			"%s is linked statically, so it takes no preload and will have no NICs; link it dynamically, or use `rnicemu vm`",
			path);
	if (fd >= 0)
		close(fd);
	free(path);
}
