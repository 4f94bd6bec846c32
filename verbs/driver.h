/*
 * What a vendor's kernel driver checks and replies. The core has made its own checks before the
 * driver is called. The driver's request and response are cmd->driver, and it leaves its refusals
 * in cmd->why. Entries marked optional may be NULL.
 */
#pragma once

#include "verbs/abi/method.h"

struct key_queue;
struct key_request;

/* What a provider can be told of one limit. */
struct limit_bounds {
	const char *name; /* as a key of --nic; NULL after the last */
	uint32_t least, most;
	const char *cause;
	bool is_power_of_two;
};

struct provider_bounds {
	const char *library;
	struct limit_bounds limits[16];
};

struct driver {
	const char *vendor;
	const char *module; /* the PCI driver's name in sysfs */
	uint32_t id;	    /* an enum rdma_driver_id */
	uint32_t abi_version;
	int srq_resize_error;
	bool echoes_receive_caps;	     /* a new QP is told the sizes that it asked for */
	enum ring_allocator ring_allocator;  /* of its provider */
	size_t uar_pages;		     /* for each context */
	const struct method *const *methods; /* optional: tables, up to a NULL */
	const struct write_command *write_commands; /* optional: up to a zeroed entry */

	struct provider_bounds (*bounds)(const struct model *model);

	/* These three are optional. It is given the events that are not of a verbs object. */
	void (*attach)(struct device *dev);
	void (*detach)(struct device *dev);
	void (*take_event)(struct device *dev, const struct nic_event *event);

	/* It describes uctx->doorbells.registers too. */
	int (*alloc_context)(struct command *cmd);
	void (*free_context)(struct ucontext *uctx); /* optional */
	int (*query_context)(struct command *cmd);   /* optional: for a process that imports it */
	/* The offset in uctx->uar that an mmap of the device at `offset` gets. */
	int64_t (*mmap)(struct command *cmd, uint64_t offset, uint64_t length);
	/* Where SRQs have a doorbell: the one that announces srq->posted receives. */
	uint64_t (*srq_doorbell)(const struct usrq *srq);

	int (*query_device)(struct command *cmd); /* optional: the extended query's driver part */
	int (*alloc_pd)(struct command *cmd, struct upd *pd);
	int (*create_ah)(struct command *cmd, const struct route *route);

	/* Each pins the queue's memory, completes `config` and gives the NIC the command. */
	int (*create_cq)(struct command *cmd, struct ucq *cq, struct cq_config *config);
	int (*create_srq)(struct command *cmd, struct usrq *srq, struct srq_config *config);
	/* It sets qp->doorbell.offset too, and config->type for a type that the core lacks. */
	int (*create_qp)(struct command *cmd, struct uqp *qp, struct qp_config *config);
	int (*resize_cq)(struct command *cmd, struct ucq *cq, uint32_t cqe); /* FEATURE_RESIZE_CQ */
	void (*destroy_qp)(struct uqp *qp);				     /* optional */
	/* Optional. Before anything changes; it may adjust `attr`. attr->qp_state is always set. */
	int (*modify_qp)(struct command *cmd, struct uqp *qp, struct ibv_qp_attr *attr, int mask);
	int (*check_query_qp)(struct command *cmd, const struct uqp *qp,
			      uint32_t mask); /* optional */
	/* Optional. Changes what the driver does not report as it was set. */
	void (*query_qp)(const struct uqp *qp, struct ib_uverbs_query_qp_resp *resp);
	int (*moderate_cq)(struct command *cmd, uint16_t period); /* optional */
	int (*alloc_mw)(struct command *cmd);			  /* optional */
	/*
	 * Optional. Whether registering again takes a new key, where `changed` access flags differ,
	 * and the key that was made for `first_entries` of the MTT is to have `entries`.
	 */
	bool (*replaces_key)(unsigned int changed, uint64_t first_entries, uint64_t entries);

	/* Completes the configurations of the kernel's own queues. */
	void (*describe_key_queue)(struct key_queue *queue, struct cq_config *cq,
				   struct qp_config *qp);
	/* Writes the real WQE into that queue, which is empty and at index 0, and rings for it. */
	int (*post_key_request)(struct command *cmd, struct key_queue *queue,
				const struct key_request *request);
};

extern const struct driver mlx5_driver, hns_driver;
