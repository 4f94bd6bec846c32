/* Where a daemon's socket is, and the lock that lets only one daemon be there. */
#pragma once

#include <limits.h>

#include "util/parse.h"

struct place {
	char socket[PATH_MAX];
	char folder[PATH_MAX]; /* empty unless it is ours to make and to remove */
	int lock;	       /* -1 unless held */
};

/* RNICEMU_SOCKET, or else the one for this user, network namespace and version. */
void place_shared(struct place *place);
/* A new one, which nobody else will look for. */
void place_private(struct place *place);
/* -EWOULDBLOCK while a daemon is there, be it starting or leaving. A fork shares the lock. */
int place_lock(struct place *place, struct refusal *why);
/* Removes the lock, what a killed daemon has left, and the folder. */
void place_release(struct place *place);
