/* Where a daemon's socket is, and the lock that lets only one daemon be there. */
#pragma once

#include <glob.h>
#include <limits.h>

#include "util/parse.h"

struct socket_path {
	char socket[PATH_MAX];
	char folder[PATH_MAX]; /* empty unless it is ours to make and to remove */
	int lock;	       /* -1 unless held */
};

/* RNICEMU_SOCKET, or else the one for this user, network namespace and version. */
void socket_path_shared(struct socket_path *location);
/* A new one, which no other `rnicemu run` joins. */
void socket_path_private(struct socket_path *location);
/* The paths of all such sockets, for globfree(). Some may be dead, or another user's. */
void socket_path_find_private(glob_t *found);
/* -EWOULDBLOCK while a daemon is there, be it starting or leaving. A fork shares the lock. */
int socket_path_lock(struct socket_path *location, struct refusal *why);
/* Other users can then read the sysfs tree. The socket has a mode of its own. */
void socket_path_let_others_through(const struct socket_path *location);
/* Removes the lock, what a killed daemon has left, and the folder. */
void socket_path_release(struct socket_path *location);
