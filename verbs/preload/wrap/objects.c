/* Creating and destroying queues, to wrap their entries and to explain refusals. */
#include "verbs/preload/wrap/wrap.h"

#include <infiniband/mlx5dv.h>

#include "verbs/preload/mem/rings.h"
#include "verbs/preload/wrap/buffers.h"
#include "verbs/preload/wrap/doorbells.h"
#include "verbs/preload/wrap/hangs.h"

/* hnsdv.h is newer than some of the libraries that we build against. */
struct hnsdv_cq_init_attr;
struct hnsdv_qp_init_attr;
struct ibv_qp *hnsdv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
			       struct hnsdv_qp_init_attr *hns_attr);
struct ibv_cq_ex *hnsdv_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
				     struct hnsdv_cq_init_attr *hns_attr);

/* A memory checker can watch the bounds of a ring only if that comes from its own allocator. */
static struct attempt attempt_queue(struct ibv_context *context, struct failed_verb asked)
{
	struct attempt attempt = attempt_on(context, asked);

	if (attempt.w && !has_memory_checker)
		rings_begin(attempt.w->doorbell_page->ring_allocator);
	return attempt;
}

static void *conclude_queue(struct attempt *attempt, void *queue)
{
	rings_end();
	return conclude(attempt, queue);
}

static struct failed_verb asked_qp(enum ibv_qp_type type, const struct ibv_qp_cap *cap,
				   const struct ibv_srq *srq)
{
	struct asked_qp qp = {
		.type = type,
		.has_srq = srq != NULL,
		.max_send_wr = cap->max_send_wr,
		.max_recv_wr = cap->max_recv_wr,
		.max_send_sge = cap->max_send_sge,
		.max_recv_sge = cap->max_recv_sge,
		.max_inline_data = cap->max_inline_data,
	};

	return (struct failed_verb){ .verb = VERB_CREATE_QP, .qp = qp };
}

static struct attempt attempt_qp(struct ibv_context *context,
				 const struct ibv_qp_init_attr_ex *attr)
{
	struct attempt attempt =
		attempt_queue(context, asked_qp(attr->qp_type, &attr->cap, attr->srq));

	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
		attempt.failed.qp.has_send_ops = true;
		attempt.failed.qp.send_ops_flags = attr->send_ops_flags;
	}
	return attempt;
}

static void adopt_qp(struct wrapped *w, struct ibv_qp *qp, bool has_send_ops)
{
	struct extended_qp *record = &w->objects->extended_qps[qp->handle % HANDLE_LIMIT];
	/* In a provider that has no extended QPs, ibv_qp_to_qp_ex() reads past the QP. */
	struct ibv_qp_ex *extended = has_send_ops ? REAL(ibv_qp_to_qp_ex)(qp) : NULL;

	handle_set(&w->objects->qps, qp->handle, qp);
	if (extended)
		wrap_qp(w, extended);
	else if (record->wr_complete)
		*record = (struct extended_qp){ 0 };
}

static struct ibv_qp *conclude_qp(struct attempt *attempt, struct ibv_qp *qp)
{
	if (qp && attempt->w)
		adopt_qp(attempt->w, qp, attempt->failed.qp.has_send_ops);
	return conclude_queue(attempt, qp);
}

static struct attempt attempt_cq(struct ibv_context *context, uint32_t entries)
{
	return attempt_queue(context,
			     (struct failed_verb){ .verb = VERB_CREATE_CQ, .cq.entries = entries });
}

static struct ibv_cq_ex *conclude_cq(struct attempt *attempt, struct ibv_cq_ex *cq)
{
	if (cq && attempt->w)
		wrap_cq(attempt->w, cq);
	return conclude_queue(attempt, cq);
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct attempt attempt =
		attempt_queue(pd->context, asked_qp(attr->qp_type, &attr->cap, attr->srq));

	return conclude_qp(&attempt, REAL(ibv_create_qp)(pd, attr));
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct attempt attempt = attempt_qp(context, attr);

	return conclude_qp(&attempt, attempt.w->ex.create_qp_ex(context, attr));
}

EXPORT struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context,
				       struct ibv_qp_init_attr_ex *attr,
				       struct mlx5dv_qp_init_attr *mlx5_attr)
{
	struct attempt attempt = attempt_qp(context, attr);

	return conclude_qp(&attempt, REAL(mlx5dv_create_qp)(context, attr, mlx5_attr));
}

EXPORT struct ibv_qp *hnsdv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				      struct hnsdv_qp_init_attr *hns_attr)
{
	struct attempt attempt;

	/* Unlike the other verbs, this one answers a null pointer with an error. */
	if (!context || !attr)
		return REAL(hnsdv_create_qp)(context, attr, hns_attr);
	attempt = attempt_qp(context, attr);
	return conclude_qp(&attempt, REAL(hnsdv_create_qp)(context, attr, hns_attr));
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct wrapped *w = wrapped_of(qp->context);
	int err = REAL(ibv_modify_qp)(qp, attr, mask);

	if (w)
		forward_stray_doorbell(w);
	return err;
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				    struct ibv_comp_channel *channel, int comp_vector)
{
	struct attempt attempt = attempt_cq(context, cqe);
	struct ibv_cq *cq = REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);

	if (cq && attempt.w)
		handle_set(&attempt.w->objects->cqs, cq->handle, cq);
	return conclude_queue(&attempt, cq);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct attempt attempt = attempt_cq(context, attr->cqe);

	return conclude_cq(&attempt, attempt.w->ex.create_cq_ex(context, attr));
}

EXPORT struct ibv_cq_ex *mlx5dv_create_cq(struct ibv_context *context,
					  struct ibv_cq_init_attr_ex *attr,
					  struct mlx5dv_cq_init_attr *mlx5_attr)
{
	struct attempt attempt = attempt_cq(context, attr->cqe);

	return conclude_cq(&attempt, REAL(mlx5dv_create_cq)(context, attr, mlx5_attr));
}

EXPORT struct ibv_cq_ex *hnsdv_create_cq_ex(struct ibv_context *context,
					    struct ibv_cq_init_attr_ex *attr,
					    struct hnsdv_cq_init_attr *hns_attr)
{
	struct attempt attempt = attempt_cq(context, attr->cqe);

	return conclude_cq(&attempt, REAL(hnsdv_create_cq_ex)(context, attr, hns_attr));
}

static struct attempt attempt_srq(struct ibv_context *context, const struct ibv_srq_attr *attr)
{
	return attempt_queue(context,
			     (struct failed_verb){ .verb = VERB_CREATE_SRQ,
						   .srq = { attr->max_wr, attr->max_sge } });
}

static struct ibv_srq *conclude_srq(struct attempt *attempt, struct ibv_srq *srq)
{
	if (srq && attempt->w)
		handle_set(&attempt->w->objects->srqs, srq->handle, srq);
	return conclude_queue(attempt, srq);
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct attempt attempt = attempt_srq(pd->context, &init->attr);

	return conclude_srq(&attempt, REAL(ibv_create_srq)(pd, init));
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *init)
{
	struct attempt attempt = attempt_srq(context, &init->attr);

	return conclude_srq(&attempt, attempt.w->ex.create_srq_ex(context, init));
}

/* The entry goes first, as another thread may be given the same handle and address at once. */
#define DESTROY_HOOK(name, type, table, destroy)                                  \
	EXPORT int name(struct type *object)                                      \
	{                                                                         \
		struct wrapped *w = wrapped_of(object->context);                  \
		uint32_t handle;                                                  \
		int error;                                                        \
                                                                                  \
		if (!w)                                                           \
			return REAL(name)(object);                                \
		handle = handle_take(&w->objects->table, object, object->handle); \
		error = destroy(w, object, handle);                               \
		if (error)                                                        \
			handle_set(&w->objects->table, handle, object);           \
		forward_stray_doorbell(w);                                        \
		return error;                                                     \
	}

DESTROY_HOOK(ibv_destroy_qp, ibv_qp, qps, watched_destroy_qp)
DESTROY_HOOK(ibv_destroy_cq, ibv_cq, cqs, watched_destroy_cq)
DESTROY_HOOK(ibv_destroy_srq, ibv_srq, srqs, watched_destroy_srq)

void wrap_objects(struct wrapped *w, struct verbs_context *extended)
{
	WRAP_EX(create_qp_ex)
	WRAP_EX(create_cq_ex)
	WRAP_EX(create_srq_ex)
}

static void announce_raw_queue(const struct wrapped *w, enum doorbell_kind kind, uint32_t handle)
{
	struct request request = {
		.op = REQUEST_RAW_QUEUE, .kind = kind, .inode = w->inode, .address = handle
	};

	daemon_call(request, NULL, NULL);
}

/* Whoever has the raw rings can ring their doorbells unseen. */
EXPORT int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t types)
{
	const struct wrapped *of_qp =
		types & MLX5DV_OBJ_QP ? wrapped_of(obj->qp.in->context) : NULL;
	const struct wrapped *of_cq =
		types & MLX5DV_OBJ_CQ ? wrapped_of(obj->cq.in->context) : NULL;

	if (of_qp)
		announce_raw_queue(of_qp, DOORBELL_SEND, qp_handle(of_qp, obj->qp.in));
	if (of_cq)
		announce_raw_queue(of_cq, DOORBELL_ARM, cq_handle(of_cq, obj->cq.in));
	return REAL(mlx5dv_init_obj)(obj, types);
}
