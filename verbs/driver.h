/*
 * What a vendor's kernel driver checks and replies. The core has made its own checks, and the
 * object has its number, before the driver is called. The driver's request and response are
 * cmd->driver; it explains its refusals. Entries marked optional may be NULL.
 */
#pragma once

#include "hw/engine/engine.h"
#include "verbs/abi/command.h"

struct key_op;

struct driver {
	const char *vendor;
	const char *module; /* the PCI driver's name in sysfs */
	uint32_t abi_version;
	const struct engine *engine;
	size_t uar_size;	      /* for each context */
	const struct method *methods; /* optional */

	/* Refuses limits that the provider cannot express, before anything starts. */
	int (*check_model)(const struct model *model, struct refusal *why);
	void (*free_device)(struct device *dev); /* optional: frees dev->driver_data */

	int (*alloc_context)(struct command *cmd);
	void (*free_context)(struct ucontext *uctx); /* optional */
	/* The offset in uctx->uar that an mmap of the device at `offset` gets. */
	int64_t (*mmap)(struct command *cmd, uint64_t offset, uint64_t length);
	/* Changes when any doorbell of the context is written. It must be cheap. */
	uint64_t (*uar_digest)(const struct ucontext *uctx);

	int (*query_device)(struct command *cmd); /* optional: the extended query's driver part */
	int (*alloc_pd)(struct command *cmd, struct upd *pd);
	int (*create_ah)(struct command *cmd, const struct route *route);

	/* These set hw.rings, and for a CQ hw.depth. The hardware is done with it on destroy. */
	int (*create_cq)(struct command *cmd, struct ucq *cq);
	int (*resize_cq)(struct command *cmd, struct ucq *cq, uint32_t cqe); /* FEATURE_RESIZE_CQ */
	void (*destroy_cq)(struct ucq *cq);
	int (*create_srq)(struct command *cmd, struct usrq *srq);
	void (*destroy_srq)(struct usrq *srq);
	int (*create_qp)(struct command *cmd, struct uqp *qp);
	void (*destroy_qp)(struct uqp *qp);
	/* Optional. Before anything changes; it may adjust `attr`. attr->qp_state is always set. */
	int (*modify_qp)(struct command *cmd, struct uqp *qp, struct ibv_qp_attr *attr, int mask);

	/* Builds the real WQE for `op` on the kernel's own QP, and runs it to its completion. */
	int (*post_key_op)(struct command *cmd, const struct key_op *op);

	/*
	 * Says why the provider refused a call, with refuse() or refuse_as(), and returns what they
	 * return; 0 leaves it to the core, which knows the QP's own limits. `qp` may be NULL.
	 */
	int (*explain)(struct command *cmd, const struct failed_verb *failed, struct uqp *qp);
};

extern const struct driver mlx5_driver, hns_driver;
