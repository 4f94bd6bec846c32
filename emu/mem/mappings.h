/* What a client has mapped, learnt from /proc without touching its pages. */
#pragma once

#include <stdio.h>

#include "verbs/process.h"

struct mapping {
	uint64_t start, end;
	uint64_t page_size;
	dev_t device; /* of its file */
	uint64_t inode;
	bool readable, writable, shared, anonymous;
	bool guessed; /* /proc showed nothing, so these are not its real bounds */
};

struct mappings {
	const struct process *process;
	FILE *maps;    /* NULL if /proc keeps them from us */
	FILE *pagemap; /* once mappings_resident() has opened it */
	bool text_only;
	bool unread; /* no line has come since the rewind */
	struct mapping current;
};

void mappings_open(struct mappings *mappings, const struct process *process);
void mappings_close(struct mappings *mappings);
/* Starts a walk, and forgets what the last one saw. */
void mappings_rewind(struct mappings *mappings);
/* The mapping that holds `address`, or NULL. Within a walk, addresses must not go down. */
const struct mapping *mappings_at(struct mappings *mappings, uint64_t address);
/* Likewise, or else the next one above it. */
const struct mapping *mappings_from(struct mappings *mappings, uint64_t address);
/* Whether a mapping's file is on a file system that writes its pages back. */
bool mapping_is_written_back(const struct process *process, const struct mapping *mapping);
/* Whether the process has more mappings than that. */
bool mappings_exceed(const struct process *process, uint64_t count);

enum page_presence {
	PRESENCE_IN_MEMORY, /* or not known */
	PRESENCE_UNTOUCHED, /* it has never been written, or is not mapped */
	PRESENCE_ABSENT,    /* to read it would take a page fault */
};

/* Part of a walk, for up to 512 pages. */
void mappings_presence(struct mappings *mappings, uint64_t address, unsigned int count,
		       enum page_presence *presence);
/* Whether each of up to 512 pages is in memory, or is not known to be out of it. Needs no walk. */
void mappings_resident(struct mappings *mappings, uint64_t address, unsigned int count,
		       bool *resident);
