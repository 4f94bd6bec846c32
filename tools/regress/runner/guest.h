/* One `rnicemu vm` that runs the program of tools/regress/kernel/, and the lines that it gives. */
#pragma once

#include <event2/buffer.h>

#include "tools/cli/socket_path.h"
#include "tools/regress/runner/regress.h"

struct regress_guest {
	pid_t pid; /* 0 unless it runs */
	int input;
	int streams[2]; /* its output and its errors; -1 after their end */
	struct evbuffer *received[2];
	struct socket_path place;
	int daemon; /* a connection, or -1 */
};

/* Boots the kernel with the NIC that this case needs. `variables` are for the suite's program. */
void regress_guest_start(struct regress_guest *guest, const struct regress_options *options,
			 const struct result *result, char *const *variables);
/* The next line, to free. NULL if none comes in that time, or if the guest has ended. */
char *regress_guest_read(struct regress_guest *guest, uint64_t patience);
bool regress_guest_has_ended(const struct regress_guest *guest);
void regress_guest_tell(struct regress_guest *guest, const char *line);
/* Serves the text after TAG_FAULT. Returns false, and why, if the daemon will not. */
bool regress_guest_fault(struct regress_guest *guest, const char *request, struct refusal *why);
/* How many findings --strict has had, whose lines may still be on their way. */
uint64_t regress_guest_findings(struct regress_guest *guest);
/* Has it end, after its case or else at once. Its last lines can still be read. */
void regress_guest_dismiss(struct regress_guest *guest, bool at_once);
/* Returns the wait status of `rnicemu vm`. */
int regress_guest_reap(struct regress_guest *guest);
