#include "verbs/preload/host/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/base.h"

/* The host's own entries of these names are hidden. */
static const char *const own_folders[] = {
	DEVICE_FOLDER,
	"/sys/class/infiniband",
	"/sys/class/infiniband_mad",
	"/sys/class/infiniband_verbs",
	"/sys/class/misc/rdma_cm",
};

/* An entry in one of these is ours if the tree has it and the host does not. */
static const char *const shared_folders[] = {
	"/sys/bus/pci/devices",
	"/sys/bus/pci/drivers",
	"/sys/class/net",
	"/sys/devices",
};

static const char *skip_separators(const char *path)
{
	while (path[0] == '/' || (path[0] == '.' && path[1] == '/'))
		path++;
	return path;
}

/* What follows `folder` in `path`, or NULL if `path` is not that folder or below it. */
static const char *below(const char *path, const char *folder)
{
	for (; *folder; folder++) {
		if (*path != *folder)
			return NULL;
		path = *path == '/' ? skip_separators(path) : path + 1;
	}
	return !*path || *path == '/' ? path : NULL;
}

const char *tree_join(const char *path, struct tree_path *out)
{
	const char *socket_path = daemon_socket_path();

	if (!socket_path ||
	    strlen(socket_path) + sizeof(ROOT_SUFFIX) + strlen(path) > sizeof(out->text))
		return NULL;
	stpcpy(stpcpy(stpcpy(out->text, socket_path), ROOT_SUFFIX), path);
	return out->text;
}

static bool exists(const char *path)
{
	return path && !REAL(access)(path, F_OK);
}

static void request_update(const char *path)
{
	daemon_call((struct request){ .op = REQUEST_SYSFS }, path, NULL);
}

static bool in_tree(const char *path)
{
	struct tree_path buf;

	return exists(tree_join(path, &buf));
}

static void complete_tree(void)
{
	if (!in_tree(TREE_COMPLETE) && in_tree(ALIAS_FILE))
		request_update("/");
}

static bool is_our_entry(const char *path, const char *after_folder)
{
	size_t length = strchrnul(skip_separators(after_folder), '/') - path;
	char entry[NAME_MAX];

	if (length >= sizeof(entry))
		return false;
	*(char *)mempcpy(entry, path, length) = '\0';
	if (exists(entry))
		return false;
	complete_tree();
	return in_tree(entry);
}

static bool is_ours(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(own_folders); i++) {
		if (below(path, own_folders[i])) {
			complete_tree();
			return true;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(shared_folders); i++) {
		const char *rest = below(path, shared_folders[i]);

		if (rest)
			return is_our_entry(path, rest);
	}
	return false;
}

/* The path of an open file or, for AT_FDCWD, of the working folder. It may be under the root. */
static bool path_of(int fd, struct tree_path *out)
{
	char link[32] = "/proc/thread-self/cwd";
	ssize_t length;

	if (fd != AT_FDCWD)
		snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	length = REAL(readlink)(link, out->text, sizeof(out->text));
	if (length <= 0 || (size_t)length == sizeof(out->text))
		return false;
	out->text[length] = '\0';
	return true;
}

static dev_t file_system_of(int dir, const char *path)
{
	struct stat st;

	return syscall(SYS_newfstatat, dir, path, &st, AT_EMPTY_PATH) ? (dev_t)-1 : st.st_dev;
}

/* Much cheaper than finding a folder's path, and it rules out nearly all of them. */
static bool is_in_sys_or_dev(int dir)
{
	static _Atomic dev_t sys, dev;
	dev_t found = file_system_of(dir, "");

	if (!sys) {
		dev = file_system_of(AT_FDCWD, "/dev");
		sys = file_system_of(AT_FDCWD, "/sys");
	}
	return found == sys || found == dev;
}

/*
 * A program that walks folders checks that ".." brings it back to where it was. So that leads to
 * the host's folder if this thread came into the tree from one, and not if it came by the root.
 */
static __thread bool came_from_host;

/*
 * Gives a relative path that may cross between the host's folders and the tree its start.
 * `from_tree` says that the start is in the tree, so that the kernel would not find the host's.
 */
static bool make_absolute(int dir, const char *path, struct tree_path *out, bool *from_tree)
{
	const char *rest;
	char *end;

	path = skip_separators(path);
	if (!*path || !daemon_socket_path() ||
	    !((came_from_host && below(path, "..")) || below(path, "sys") || below(path, "dev") ||
	      is_in_sys_or_dev(dir)) ||
	    !path_of(dir, out))
		return false;
	*from_tree = tree_strip_root(out->text);
	if (*from_tree && !(came_from_host && below(path, "..")))
		return false;
	for (; (rest = below(path, "..")) && (end = strrchr(out->text, '/'));
	     path = skip_separators(rest))
		*end = '\0';
	if (strlen(out->text) + strlen(path) + sizeof("/") > sizeof(out->text))
		return false;
	stpcpy(stpcpy(strchr(out->text, '\0'), "/"), path);
	return true;
}

/* Apart, so that an absolute path does not need the stack for a second buffer. */
static __attribute__((noinline)) const char *redirect_relative(int dir, const char *path,
							       struct tree_path *out)
{
	struct tree_path absolute;
	bool from_tree;

	if (!make_absolute(dir, path, &absolute, &from_tree))
		return path;
	if (is_ours(absolute.text)) {
		came_from_host = true;
		return tree_join(absolute.text, out) ?: path;
	}
	if (!from_tree)
		return path;
	*out = absolute;
	return out->text;
}

const char *tree_redirect(int dir, const char *path, struct tree_path *out)
{
	int saved_errno = errno;

	if (!path)
		return path;
	if (came_from_host && strstr(path, ROOT_SUFFIX))
		came_from_host = false;
	if (path[0] != '/') {
		path = redirect_relative(dir, path, out);
	} else if (is_ours(path) && tree_join(path, out)) {
		came_from_host = true;
		path = out->text;
	}
	errno = saved_errno;
	return path;
}

static bool is_above(const char *folder, const char *const *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (below(list[i], folder))
			return true;
	return false;
}

/* Whether `dir` is a folder of the host's with entries of ours somewhere below. Gives its path. */
static bool leads_to_ours(int dir, struct tree_path *path)
{
	return daemon_socket_path() && is_in_sys_or_dev(dir) && path_of(dir, path) &&
	       (is_above(path->text, own_folders, ARRAY_SIZE(own_folders)) ||
		is_above(path->text, shared_folders, ARRAY_SIZE(shared_folders)));
}

bool tree_is_reached_from(int dir, const char *path)
{
	struct tree_path buf;
	int saved_errno = errno, fd;
	bool reached = tree_redirect(dir, path, &buf) != path;

	fd = reached ? -1 : REAL(openat)(dir, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0) {
		reached = leads_to_ours(fd, &buf);
		REAL(close)(fd);
	}
	errno = saved_errno;
	return reached;
}

DIR *tree_open_beside(int dir)
{
	struct tree_path path, buf;
	int saved_errno = errno;
	DIR *folder = NULL;

	if (leads_to_ours(dir, &path) && tree_join(path.text, &buf)) {
		complete_tree();
		folder = REAL(opendir)(buf.text);
	}
	errno = saved_errno;
	return folder;
}

bool tree_adds_entry(int dir, const char *name)
{
	int saved_errno = errno;
	struct tree_path buf;
	bool added = REAL(faccessat)(dir, name, F_OK, 0) && tree_redirect(dir, name, &buf) != name;

	errno = saved_errno;
	return added;
}

bool tree_strip_root(char *path)
{
	const char *rest = NULL;
	int saved_errno = errno;
	struct tree_path root;
	char *resolved;

	if (!strstr(path, ROOT_SUFFIX "/") || !tree_join("", &root))
		return false;
	resolved = REAL(canonicalize_file_name)(root.text);
	if (resolved)
		rest = below(path, resolved);
	if (rest)
		memmove(path, rest, strlen(rest) + 1);
	free(resolved);
	errno = saved_errno;
	return rest;
}

static void refresh_live_file(int fd)
{
	struct tree_path path;

	if (path_of(fd, &path) && tree_strip_root(path.text))
		request_update(path.text);
}

/* A namespace is a regular file whose every read gives EINVAL, inside libc too. */
static void make_unreadable(int fd)
{
	int stand_in = REAL(open)("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);

	if (stand_in < 0)
		return;
	dup3(stand_in, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
	REAL(close)(stand_in);
}

static bool is_in_tree(int fd)
{
	struct tree_path path;

	return path_of(fd, &path) && tree_strip_root(path.text);
}

void tree_refresh(int fd)
{
	int saved_errno = errno;
	struct stat st;

	if (raw_fstat(fd, &st))
		st.st_mode = 0;
	if (st.st_mode == LIVE_MARK)
		refresh_live_file(fd);
	else if (st.st_mode == UNREADABLE_MARK && is_in_tree(fd))
		make_unreadable(fd);
	errno = saved_errno;
}

const char *device_name(const char *path)
{
	const char *rest = path ? below(path, DEVICE_FOLDER) : NULL;

	if (!rest || !daemon_socket_path())
		return NULL;
	rest = skip_separators(rest);
	return *rest && *rest != '.' && !strchr(rest, '/') ? rest : NULL;
}
