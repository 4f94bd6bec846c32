/*
 * One uverbs command in progress. Its handler runs under the NIC's lock, but lets go of that to
 * pin pages and to reach the caller's memory. No other command runs meanwhile.
 */
#pragma once

#include <errno.h>

#include "verbs/objects/objects.h"

/* The longest request is for an indirection table, of 2048 handles. */
#define UDATA_MAX (9 * KiB)

/*
 * A request and room for its response. Both are zero-padded to UDATA_MAX, so a handler may use
 * the newest form of a struct whatever the caller's version. The response is cut to out_length.
 */
struct udata {
	const void *in;
	void *out;
	size_t in_length, out_length;
	uint64_t out_address;
};

/* Whether the request has only zeros past its first `known` bytes. */
static inline bool udata_is_clear(const struct udata *udata, size_t known)
{
	for (size_t i = known; i < udata->in_length; i++)
		if (((const uint8_t *)udata->in)[i])
			return false;
	return true;
}

struct command {
	struct call *call;
	struct ucontext *uctx;
	struct device *dev;
	const struct model *model;
	const char *library, *verb; /* together, the function called: "ibv_" and "reg_mr" */
	struct udata core, driver;
	struct attributes *attributes;
	struct event_file *async;  /* for the events of a new object; NULL for the context's own */
	struct progress *progress; /* of an ioctl */
	struct refusal why; /* if it has a name when the command ends, the caller is shown it */
};

/* Shows a line at once, after the names of the NIC and the verb: for a call that goes on. */
void command_report(struct command *cmd, const struct refusal *why);

/* These fill in cmd->why, and return its negative errno. */
/* "`what` is not modelled", and -EOPNOTSUPP. */
int not_modelled(struct command *cmd, const char *what);

/* "the model has reached its `name` of `limit`", and -ENOMEM. */
int refuse_exhausted(struct command *cmd, const char *name, uint32_t limit);
/* "the model has no `what`", and -EOPNOTSUPP, unless it has the feature; then 0. */
int require_feature(struct command *cmd, unsigned int feature, const char *what);
/* -EPERM, explained, unless the caller has CAP_NET_RAW, if only in a user namespace. */
int require_net_raw(struct command *cmd, const char *what);
/* The explained error with which a fault rule fails this call, or 0. Ask once a call. */
int check_fault_rules(struct command *cmd);
/* -EINVAL, explained, unless it is the NIC's one port. */
int check_port(struct command *cmd, unsigned int port);

/* The caller's memory, which may be slow: the NIC is unlocked meanwhile. -EFAULT is explained. */
int command_read(struct command *cmd, uint64_t address, void *buf, size_t length);
int command_write(struct command *cmd, uint64_t address, const void *buf, size_t length);
