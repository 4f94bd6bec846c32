/*
 * Passing a context's doorbells on to the NIC. The preload reports those that the provider writes;
 * a register that the program writes by itself is swept. Any thread, under the NIC's lock.
 */
#pragma once

#include "verbs/objects/objects.h"

/* The driver has described the context's registers. */
int doorbells_init(struct ucontext *uctx, struct refusal *why);
void doorbells_fini(struct ucontext *uctx);
/* Gives one page of the context a UAR of its own on the NIC, and takes that away again. */
int doorbells_alloc_page(struct ucontext *uctx, owner_t owner, uint32_t page, uint32_t *number,
			 struct refusal *why);
void doorbells_free_page(struct ucontext *uctx, uint32_t page);
/* As nic_set_uar_stock(), for all the context's UARs. */
void doorbells_set_stock(struct ucontext *uctx, bool is_stock);
/* The driver has chosen the register of a new queue. */
int doorbells_add_qp(struct uqp *qp, struct refusal *why);
int doorbells_add_cq(struct ucq *cq, struct refusal *why);
/* The program writes to this register by itself from now on. */
int doorbells_sweep(struct ucontext *uctx, enum doorbell_kind kind, uint32_t offset,
		    struct refusal *why);
/* The program has the raw rings of a QP or a CQ. */
int doorbells_take_over(struct ucontext *uctx, enum doorbell_kind kind, uint32_t handle,
			struct refusal *why);

/* Both return true if there were any. */
bool context_answer_doorbells(struct ucontext *uctx);
bool device_answer_doorbells(struct device *dev);
/* For front_end_ops. */
void srq_flush_doorbells(void *front_end, void *srq);

/* In the order of urgency. */
enum sweep_result {
	SWEEP_UNNEEDED,	   /* the preload sees every doorbell */
	SWEEP_CHECKS_ONLY, /* so it does, but --strict watches for those that never come */
	SWEEP_QUIET,
	SWEEP_RANG,
};

/* How often a sweep should come with `check`, to look for work that waits for no doorbell. */
#define DOORBELL_CHECK_PERIOD (250 * MSEC)

enum sweep_result device_sweep(struct device *dev, bool check);
