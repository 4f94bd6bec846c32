/*
 * One thread serves the verbs of all clients, so no verb may keep it for long. A verb with much to
 * do, or that needs a page fault, saves its state and fails with -ERESTART, undoing all else. The
 * preload runs the errand in the caller's thread and repeats the call, which takes up that state.
 */
#pragma once

#include <sys/queue.h>

#include "verbs/process.h"

struct command;
struct ucontext;

enum progress_slot {
	PROGRESS_PIN, /* umem_pin()'s */
	PROGRESS_VERB,
	PROGRESS_SLOTS,
};

/* Frees what a state holds, under the NIC's lock. It also tells one kind of state from another. */
typedef void state_discarder(void *state);

struct progress {
	LIST_ENTRY(progress) link;
	const struct ucontext *uctx;
	owner_t owner;
	uint32_t id; /* 0 in a call's first attempt */
	uint64_t deadline;
	bool unfinished;
	struct errand errand; /* at the start of an attempt, the last one and how it ended */
	/* Locked pins: those that this attempt has begun, and the most that any has completed. */
	uint32_t pins_begun, pins_done;
	struct {
		void *state;
		state_discarder *discard;
	} slots[PROGRESS_SLOTS];
};

/* Around the handler. The second takes its result, and returns that of the ioctl. */
int progress_begin(struct command *cmd, struct progress *progress);
int progress_end(struct command *cmd, int result);
/* Drops the unfinished calls of a process, or with 0, of all. The NIC is locked. */
void progress_forget(struct ucontext *uctx, owner_t owner);

/* Whether the verb has had its share of time in this attempt. */
bool progress_is_due(const struct command *cmd);
/* Keeps a copy of `state` and gives -ERESTART; or discards it, and refuses for lack of memory. */
int progress_save(struct command *cmd, enum progress_slot slot, void *state, size_t size,
		  state_discarder *discard);
/* False, and `state` is untouched, unless the last attempt saved one of this kind. */
bool progress_restore(struct command *cmd, enum progress_slot slot, void *state, size_t size,
		      state_discarder *discard);
