#include "tools/cli/socket_path.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/un.h>
#include <unistd.h>

#include "config.h"
#include "tools/cli/cli.h"
#include "verbs/preload/protocol.h"

#define SOCKET_NAME "/socket"
#define LOCK_SUFFIX ".lock"
#define SOCKET_PATH_MAX (sizeof(((struct sockaddr_un *)0)->sun_path) - 1)

#define OPEN_FOLDER_MODE (S_IRWXU | S_IXGRP | S_IXOTH)
#define PRIVATE_NAME_DIGITS 16

/* After su a variable may name another user's folder, and root's own may be closed to others. */
static bool is_fit_base(const char *folder)
{
	struct stat st;

	if (stat(folder, &st) || (!geteuid() && !(st.st_mode & S_IXOTH)))
		return false;
	return st.st_uid == geteuid() || st.st_mode & S_ISVTX;
}

static void place_in_runtime_folder(struct socket_path *location, const char *name)
{
	const char *bases[] = { getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR") }, *base = "/tmp";
	size_t room = SOCKET_PATH_MAX - strlen(name) - sizeof(SOCKET_NAME);

	for (size_t i = ARRAY_SIZE(bases); i--;)
		if (bases[i] && bases[i][0] == '/' && strlen(bases[i]) <= room &&
		    is_fit_base(bases[i]))
			base = bases[i];
	snprintf(location->folder, sizeof(location->folder), "%s/%s", base, name);
	snprintf(location->socket, sizeof(location->socket), "%s/%s" SOCKET_NAME, base, name);
	location->lock = -1;
}

void socket_path_shared(struct socket_path *location)
{
	const char *given = getenv(SOCKET_ENV);
	struct stat netns = { 0 };
	char name[64], cwd[PATH_MAX] = "";

	stat("/proc/self/ns/net", &netns);
	snprintf(name, sizeof(name), "rnicemu-%u-%lx-" PACKAGE_VERSION, geteuid(),
		 (unsigned long)netns.st_ino);
	place_in_runtime_folder(location, name);
	if (!given || !given[0] || !strcmp(given, location->socket))
		return;

	location->folder[0] = '\0';
	if (given[0] != '/' && !getcwd(cwd, sizeof(cwd)))
		die("cannot find the folder that %s is relative to: %s", SOCKET_ENV,
		    strerror(errno));
	if ((size_t)snprintf(location->socket, sizeof(location->socket), "%s%s%s", cwd,
			     cwd[0] ? "/" : "", given) > SOCKET_PATH_MAX)
		usage_error("%s is %s, but a socket's path has at most %zu bytes", SOCKET_ENV,
			    location->socket, SOCKET_PATH_MAX);
}

void socket_path_private(struct socket_path *location)
{
	char name[32];

	snprintf(name, sizeof(name), "rnicemu-%08x%08x", random_seed(), random_seed());
	place_in_runtime_folder(location, name);
}

void socket_path_find_private(glob_t *found)
{
	struct socket_path pattern;
	char name[32] = "rnicemu-";

	memset(name + strlen(name), '?', PRIVATE_NAME_DIGITS);
	place_in_runtime_folder(&pattern, name);
	*found = (glob_t){ 0 };
	glob(pattern.socket, 0, NULL, found);
}

static int make_folder(const char *folder, struct refusal *why)
{
	struct stat st;

	if (mkdir(folder, S_IRWXU) && errno != EEXIST)
		return refuse(why, "bad-socket-folder", errno, "cannot make %s: %s", folder,
			      strerror(errno));
	if (lstat(folder, &st))
		return -EWOULDBLOCK;
	if (!S_ISDIR(st.st_mode) || st.st_uid != geteuid() ||
	    st.st_mode & ACCESSPERMS & ~OPEN_FOLDER_MODE)
		return refuse(why, "bad-socket-folder", EPERM,
			      "%s is not a folder that only you can use; remove it, or set %s",
			      folder, SOCKET_ENV);
	return 0;
}

/* A daemon that leaves removes the lock and the folder, so both are checked with the lock held. */
static int take_lock(const struct socket_path *location, int fd, const char *path,
		     struct refusal *why)
{
	struct stat held, named;

	if (flock(fd, LOCK_EX | LOCK_NB))
		return refuse(why, "cannot-lock-socket", errno, "cannot lock %s: %s", path,
			      strerror(errno));
	if (fstat(fd, &held) || lstat(path, &named) || held.st_ino != named.st_ino)
		return -EWOULDBLOCK;
	return location->folder[0] ? make_folder(location->folder, why) : 0;
}

int socket_path_lock(struct socket_path *location, struct refusal *why)
{
	int err = location->folder[0] ? make_folder(location->folder, why) : 0, fd;
	struct stat st;
	char *path;

	if (err)
		return err;
	if (!lstat(location->socket, &st) && !S_ISSOCK(st.st_mode))
		return refuse(why, "not-a-socket", EEXIST, "%s exists, and is not a socket",
			      location->socket);

	path = xasprintf("%s" LOCK_SUFFIX, location->socket);
	fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (fd >= 0)
		err = take_lock(location, fd, path, why);
	else if (errno == ENOENT && location->folder[0])
		err = -EWOULDBLOCK;
	else
		err = refuse(why, "cannot-lock-socket", errno, "cannot create %s: %s", path,
			     strerror(errno));
	free(path);
	if (!err)
		location->lock = fd;
	else if (fd >= 0)
		close(fd);
	return err;
}

void socket_path_let_others_through(const struct socket_path *location)
{
	if (location->folder[0])
		chmod(location->folder, OPEN_FOLDER_MODE);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	return remove(path);
}

void socket_path_release(struct socket_path *location)
{
	static const char *const suffixes[] = { ROOT_SUFFIX, "", LOCK_SUFFIX };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char *path = xasprintf("%s%s", location->socket, suffixes[i]);

		nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
		free(path);
	}
	if (location->folder[0])
		rmdir(location->folder);
	close(location->lock);
	location->lock = -1;
}
