/* Creating, arming and destroying SRQs. */
#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/objects.h"
#include "hw/core/srq.h"
#include "hw/core/uar.h"
#include "hw/engine/engine.h"
#include "hw/mem/dma.h"

static int find_resources(struct srq *srq, const struct srq_config *config, struct refusal *why)
{
	struct nic *nic = srq->nic;

	srq->pd = config->pd;
	srq->xrcd = config->xrcd;
	if (!object_find(&nic->pds, "PD", config->pd, why))
		return -EINVAL;
	if (config->uar != NO_OBJECT) {
		srq->uar = object_find(&nic->uars, "UAR", config->uar, why);
		if (!srq->uar)
			return -EINVAL;
	}
	if (config->xrcd == NO_OBJECT)
		return 0;
	if (!object_find(&nic->xrcds, "XRC domain", config->xrcd, why))
		return -EINVAL;
	srq->cq = object_find(&nic->cqs, "CQ", config->cq, why);
	return srq->cq ? 0 : -EINVAL;
}

static void count_users(const struct srq *srq, int change)
{
	domain_count_user(&srq->nic->pds, srq->pd, change);
	domain_count_user(&srq->nic->xrcds, srq->xrcd, change);
	if (srq->cq)
		srq->cq->users += change;
}

static void free_srq(struct srq *srq)
{
	free(srq->buffer.pages);
	free(srq->rings);
	free(srq);
}

int nic_create_srq(struct nic *nic, const struct srq_config *config, const void *vendor,
		   uint32_t *srqn, struct refusal *why)
{
	const struct model *model = nic->model;
	struct srq *srq;
	int err = check_limit(nic, "max_srq", nic->srqs.count, model->max_srq, why);

	/* Some rings keep one entry unused, which max_srq_wr does not count. */
	if (!err)
		err = check_ring(&config->ring, &config->buffer, "SRQ ring",
				 deepest_ring(model->max_srq_wr + 1), why);
	if (err)
		return err;
	srq = object_alloc(nic, sizeof(*srq), why);
	if (!srq)
		return -why->code;
	srq->nic = nic;
	srq->owner = config->owner;
	srq->cookie = config->cookie;
	srq->depth = config->ring.depth;
	err = find_resources(srq, config, why);
	if (!err)
		err = mtt_copy(&srq->buffer, &config->buffer, why);
	if (!err)
		err = nic->engine->create_srq(srq, config, vendor, why);
	if (!err)
		err = srq_add(nic, srq, why);
	if (err) {
		free_srq(srq);
		return err;
	}
	count_users(srq, 1);
	if (srq->uar)
		srq->uar->users++;
	*srqn = srq->srqn;
	return 0;
}

int nic_modify_srq(struct nic *nic, uint32_t srqn, uint32_t limit, struct refusal *why)
{
	struct srq *srq = object_find(&nic->srqs, "SRQ", srqn, why);

	if (!srq)
		return -EINVAL;
	if (limit > srq->depth)
		return refuse(why, "srq-limit", EINVAL,
			      "the limit %u is above the SRQ's %u entries", limit, srq->depth);
	srq->limit = limit;
	return 0;
}

int nic_query_srq(struct nic *nic, uint32_t srqn, struct srq_status *status, struct refusal *why)
{
	const struct srq *srq = object_find(&nic->srqs, "SRQ", srqn, why);

	if (!srq)
		return -EINVAL;
	*status = (struct srq_status){
		.owner = srq->owner,
		.depth = srq->depth,
		.limit = srq->limit,
		.qps = srq->users,
		.failed = srq->failed,
	};
	return 0;
}

int nic_count_srq_receives(struct nic *nic, uint32_t srqn, struct refusal *why)
{
	struct srq *srq = object_find(&nic->srqs, "SRQ", srqn, why);
	int posted = srq ? nic->engine->srq_posted(srq, why) : -EINVAL;
	const struct recv_wr *wr;

	if (posted >= 0)
		STAILQ_FOREACH(wr, &srq->returned, link)
			posted++;
	return posted;
}

int nic_check_srq_unused(const struct nic *nic, uint32_t srqn, struct refusal *why)
{
	const struct srq *srq = object_find(&nic->srqs, "SRQ", srqn, why);

	return srq ? check_unused("SRQ", srqn, srq->users, why) : -EINVAL;
}

int nic_destroy_srq(struct nic *nic, uint32_t srqn, struct refusal *why)
{
	struct srq *srq = id_table_get(&nic->srqs, srqn);
	int err = nic_check_srq_unused(nic, srqn, why);

	if (err)
		return err;
	srq_remove(srq);
	count_users(srq, -1);
	if (srq->uar)
		uar_drop_user(srq->uar);
	free_srq(srq);
	return 0;
}
