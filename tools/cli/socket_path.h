/* Where a daemon's socket is, and the lock that lets only one daemon be there. */
#pragma once

#include <limits.h>

#include "util/parse.h"

struct socket_path {
	char socket[PATH_MAX];
	char folder[PATH_MAX]; /* empty unless it is ours to make and to remove */
	int lock;	       /* -1 unless held */
};

/* RNICEMU_SOCKET, or else the one for this user, network namespace and version. */
void socket_path_shared(struct socket_path *location);
/* A new one, which nobody else will look for. */
void socket_path_private(struct socket_path *location);
/* -EWOULDBLOCK while a daemon is there, be it starting or leaving. A fork shares the lock. */
int socket_path_lock(struct socket_path *location, struct refusal *why);
/* Removes the lock, what a killed daemon has left, and the folder. */
void socket_path_release(struct socket_path *location);
