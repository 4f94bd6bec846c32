/* Sends RDMA paths under /sys and /dev into the daemon's tree. Everything here keeps errno. */
#pragma once

#include "verbs/preload/preload.h"

#include "verbs/preload/host/path_tree.h"

struct tree_path {
	char text[1024];
};

/* The root followed by `path`; NULL if there is no daemon to name, or no room. */
const char *tree_join(const char *path, struct tree_path *out);
/* Where `path`, which may be NULL, is found: in the tree if it is ours, or else `path` itself. */
const char *tree_redirect(const char *path, struct tree_path *out);
/* Removes the root from the front of a resolved path. False if it lies outside the tree. */
bool tree_strip_root(char *path);
/* If `fd` is a counter or a state, has the daemon bring it up to date. */
void tree_refresh(int fd);
/* NAME if `path` is /dev/infiniband/NAME and there is a daemon to name; otherwise NULL. */
const char *device_name(const char *path);

/* The result lasts until the caller returns. */
#define REDIRECT(path) tree_redirect(path, __builtin_alloca(sizeof(struct tree_path)))
