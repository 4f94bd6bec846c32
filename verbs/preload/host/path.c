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

const char *tree_redirect(const char *path, struct tree_path *out)
{
	int saved_errno = errno;

	if (path && is_ours(path) && tree_join(path, out))
		path = out->text;
	errno = saved_errno;
	return path;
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
	struct tree_path path = {};
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (REAL(readlink)(link, path.text, sizeof(path.text) - 1) > 0 &&
	    tree_strip_root(path.text))
		request_update(path.text);
}

void tree_refresh(int fd)
{
	int saved_errno = errno;
	struct stat st;

	if (!REAL(fstat)(fd, &st) && st.st_mode == LIVE_MARK)
		refresh_live_file(fd);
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
