/* User access regions, whose registers are the doorbells of the queues that name them. */
#pragma once

#include "hw/core/nic.h"

struct uar {
	struct nic *nic;
	owner_t owner;
	uint32_t number;
	uint32_t users;
	uint16_t uid; /* as in struct domain */
	bool stock;   /* see nic_set_uar_stock() */
	bool retired; /* see nic_retire_uar() */
	LIST_HEAD(, qp) qps;
	LIST_HEAD(, cq) cqs;
};

/* One of its queues has been destroyed. This may free it. */
void uar_drop_user(struct uar *uar);

/* Whether a doorbell on `uar` counts for a queue of `queue_uar`. If not, a line says so. */
bool uar_reaches(const struct uar *uar, const struct uar *queue_uar, const char *kind,
		 uint32_t number);
/* The queue that a doorbell names. NULL, with an explaining line, unless it is of this UAR. */
struct qp *uar_find_qp(const struct uar *uar, uint32_t qpn);
struct cq *uar_find_cq(const struct uar *uar, uint32_t cqn);
struct srq *uar_find_srq(const struct uar *uar, uint32_t srqn);
