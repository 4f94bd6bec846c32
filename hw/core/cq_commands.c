/* Creating, resizing and destroying CQs. */
#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/objects.h"
#include "hw/core/uar.h"
#include "hw/engine/engine.h"
#include "hw/mem/dma.h"

/* Some rings keep one entry unused, which max_cqe does not count. */
static int check_cq_ring(const struct nic *nic, const struct ring_config *ring,
			 const struct mtt *buffer, struct refusal *why)
{
	int err = check_ring(ring, buffer, "CQ ring", deepest_ring(nic->model->max_cqe + 1), why);

	if (!err && (ring->offset || !ring->record))
		return refuse(why, "cq-layout", EINVAL,
			      "a CQ needs a doorbell record, and its ring at its buffer's start");
	return err;
}

static void free_cq(struct cq *cq)
{
	free(cq->buffer.pages);
	free(cq->rings);
	free(cq);
}

static int set_up_cq(struct cq *cq, const struct cq_config *config, struct refusal *why)
{
	struct nic *nic = cq->nic;
	int err = mtt_copy(&cq->buffer, &config->buffer, why);

	if (err)
		return err;
	cq->owner = config->owner;
	cq->cookie = config->cookie;
	cq->reserved = config->reserved;
	cq->raises_events = config->raises_events;
	cq->ignore_overrun = config->ignore_overrun;
	cq->depth = config->ring.depth;
	cq->cqe_size = 1U << config->ring.shift;
	cq->record = config->ring.record;
	err = cq_add(nic, cq, why);
	if (err)
		return err;
	err = nic->engine->create_cq(cq, config->vendor, why);
	if (err)
		cq_remove(cq);
	return err;
}

int nic_create_cq(struct nic *nic, const struct cq_config *config, uint32_t *cqn,
		  struct refusal *why)
{
	struct uar *uar = object_find(&nic->uars, "UAR", config->uar, why);
	struct cq *cq;
	int err = uar ? check_cq_ring(nic, &config->ring, &config->buffer, why) : -EINVAL;

	if (!err)
		err = check_queue_limit(nic, "max_cq", nic->cqs.count, nic->model->max_cq,
					config->reserved, nic->reserved_cqs, why);
	if (err)
		return err;
	cq = object_alloc(nic, sizeof(*cq), why);
	if (!cq)
		return -why->code;
	cq->nic = nic;
	err = set_up_cq(cq, config, why);
	if (err) {
		free_cq(cq);
		return err;
	}
	cq->uar = uar;
	uar->users++;
	LIST_INSERT_HEAD(&uar->cqs, cq, uar_link);
	nic->reserved_cqs += cq->reserved;
	*cqn = cq->cqn;
	return 0;
}

/* The driver moves the unread entries over, and finds their end by the engine's last entry. */
static int end_ring(struct cq *cq, uint32_t new_depth, struct refusal *why)
{
	const struct engine *engine = cq->nic->engine;
	int unread;

	if (cq->overrun)
		return refuse(why, "cq-failed", EINVAL, "CQ %#x has failed", cq->cqn);
	unread = engine->cq_unread(cq, why);
	if (unread >= 0 && !cq->ignore_overrun && (uint32_t)unread >= MIN(cq->depth, new_depth))
		return refuse(
			why, "resize-too-small", EINVAL,
			"%d entries are unread, and the old and the new ring must each hold one more than that; they hold %u and %u",
			unread, cq->depth, new_depth);
	if (unread < 0 || engine->end_cq_ring(cq, why))
		return refusal_prefix(why, "CQ %#x: ", cq->cqn);
	return 0;
}

int nic_resize_cq(struct nic *nic, uint32_t cqn, const struct mtt *buffer, uint32_t depth,
		  struct refusal *why)
{
	struct cq *cq = object_find(&nic->cqs, "CQ", cqn, why);
	struct ring_config ring;
	struct mtt copy;
	int err = cq ? model_require(nic->model, FEATURE_RESIZE_CQ, "CQ resizing", why) : -EINVAL;

	if (err)
		return err;
	ring = (struct ring_config){ .depth = depth,
				     .shift = ilog2(cq->cqe_size),
				     .record = cq->record };
	err = check_cq_ring(nic, &ring, buffer, why);
	if (!err)
		err = mtt_copy(&copy, buffer, why);
	if (err)
		return err;
	err = end_ring(cq, depth, why);
	if (err) {
		free(copy.pages);
		return err;
	}
	free(cq->buffer.pages);
	cq->buffer = copy;
	cq->depth = depth;
	cq->room = 0;
	return 0;
}

int nic_query_cq(struct nic *nic, uint32_t cqn, struct cq_status *status, struct refusal *why)
{
	struct cq *cq = object_find(&nic->cqs, "CQ", cqn, why);
	struct refusal unreadable;

	if (!cq)
		return -EINVAL;
	*status = (struct cq_status){
		.owner = cq->owner,
		.depth = cq->depth,
		.completions = cq->producer,
		.events = cq->events,
		.raises_events = cq->raises_events,
		.armed = cq->armed,
		.failed = cq->overrun,
		.unread = nic->engine->cq_unread(cq, &unreadable),
	};
	return 0;
}

int nic_check_cq_unused(const struct nic *nic, uint32_t cqn, struct refusal *why)
{
	const struct cq *cq = object_find(&nic->cqs, "CQ", cqn, why);

	return cq ? check_unused("CQ", cqn, cq->users, why) : -EINVAL;
}

int nic_destroy_cq(struct nic *nic, uint32_t cqn, struct refusal *why)
{
	struct cq *cq = id_table_get(&nic->cqs, cqn);
	int err = nic_check_cq_unused(nic, cqn, why);

	if (err)
		return err;
	cq_remove(cq);
	LIST_REMOVE(cq, uar_link);
	uar_drop_user(cq->uar);
	nic->reserved_cqs -= cq->reserved;
	free_cq(cq);
	return 0;
}
