/* Sends RDMA paths under /sys and /dev into the daemon's tree. Everything here keeps errno. */
#pragma once

#include "verbs/preload/preload.h"

#include <dirent.h>
#include <fcntl.h>

#include "verbs/preload/host/path_tree.h"

struct tree_path {
	char text[1024];
};

/* The root followed by `path`; NULL if there is no daemon to name, or no room. */
const char *tree_join(const char *path, struct tree_path *out);
/*
 * Where `path`, which may be NULL and starts from `dir` if it is relative, is found: in the tree
 * if it is ours, at the host's if it climbs out of the tree, or else at `path` itself.
 */
const char *tree_redirect(int dir, const char *path, struct tree_path *out);
/* Whether `path` is ours, or is a folder in /sys or /dev that has some of ours below it. */
bool tree_is_reached_from(int dir, const char *path);
/* The tree's folder at the same path as the host's folder `dir`, or NULL. */
DIR *tree_open_beside(int dir);
/* Whether an entry of that folder is ours, and one that the host's lacks. */
bool tree_adds_entry(int dir, const char *name);
/* Removes the root from the front of a resolved path. False if it lies outside the tree. */
bool tree_strip_root(char *path);
/* `fd` is about to be read from its start: applies what a LIVE_MARK or an UNREADABLE_MARK asks. */
void tree_refresh(int fd);
/* NAME if `path` is /dev/infiniband/NAME and there is a daemon to name; otherwise NULL. */
const char *device_name(const char *path);

/* The result lasts until the caller returns. */
#define REDIRECT_AT(dir, path) tree_redirect(dir, path, __builtin_alloca(sizeof(struct tree_path)))
#define REDIRECT(path) REDIRECT_AT(AT_FDCWD, path)
