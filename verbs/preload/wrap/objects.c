/* Opening a context and creating its queues, to wrap their entries and to explain refusals. */
#include "verbs/preload/wrap/wrap.h"

#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

/* hnsdv.h is newer than some of the libraries that we build against. */
struct hnsdv_cq_init_attr;
struct hnsdv_qp_init_attr;
struct ibv_qp *hnsdv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
			       struct hnsdv_qp_init_attr *hns_attr);
struct ibv_cq_ex *hnsdv_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
				     struct hnsdv_cq_init_attr *hns_attr);

struct wrapped *_Atomic wrapped_contexts;

void contexts_check_daemon(void)
{
	for (struct wrapped *w = wrapped_contexts; w; w = w->next) {
		struct pollfd pipe = { .fd = w->fd };

		if (w->context &&
		    syscall(SYS_ppoll, &pipe, 1, &(struct timespec){ 0 }, NULL, 0) == 1 &&
		    pipe.revents & POLLHUP)
			w->dead = true;
	}
}

static struct failed_verb asked_qp(enum ibv_qp_type type, const struct ibv_qp_cap *cap,
				   const struct ibv_srq *srq)
{
	return (struct failed_verb){
		.verb = VERB_CREATE_QP,
		.qp_type = type,
		.has_srq = !!srq,
		.max_send_wr = cap->max_send_wr,
		.max_recv_wr = cap->max_recv_wr,
		.max_send_sge = cap->max_send_sge,
		.max_recv_sge = cap->max_recv_sge,
		.max_inline_data = cap->max_inline_data,
	};
}

static struct attempt attempt_qp(struct ibv_context *context,
				 const struct ibv_qp_init_attr_ex *attr)
{
	struct attempt attempt =
		attempt_on(context, asked_qp(attr->qp_type, &attr->cap, attr->srq));

	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
		attempt.failed.has_send_ops = true;
		attempt.failed.send_ops_flags = attr->send_ops_flags;
	}
	return attempt;
}

static struct ibv_qp *conclude_qp(struct attempt *attempt, struct ibv_qp *qp)
{
	struct ibv_qp_ex *extended =
		qp && attempt->w && attempt->failed.has_send_ops ? REAL(ibv_qp_to_qp_ex)(qp) : NULL;

	if (extended)
		wrap_qp(attempt->w, extended);
	return conclude(attempt, qp);
}

static struct attempt attempt_cq(struct ibv_context *context, uint32_t entries)
{
	return attempt_on(context,
			  (struct failed_verb){ .verb = VERB_CREATE_CQ, .max_recv_wr = entries });
}

static struct ibv_cq_ex *conclude_cq(struct attempt *attempt, struct ibv_cq_ex *cq)
{
	if (cq && attempt->w)
		wrap_cq(attempt->w, cq);
	return conclude(attempt, cq);
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct attempt attempt =
		attempt_on(pd->context, asked_qp(attr->qp_type, &attr->cap, attr->srq));

	return conclude(&attempt, REAL(ibv_create_qp)(pd, attr));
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
	struct attempt attempt = attempt_qp(context, attr);

	return conclude_qp(&attempt, REAL(hnsdv_create_qp)(context, attr, hns_attr));
}

/* A provider may choose the QP's entries by its state. */
EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct wrapped *w = wrapped_of(qp->context);
	int error = REAL(ibv_modify_qp)(qp, attr, mask);
	/* In a provider that has no extended QPs, ibv_qp_to_qp_ex() reads past the QP. */
	struct ibv_qp_ex *extended =
		w && w->objects->qps[qp->handle].wr_complete ? REAL(ibv_qp_to_qp_ex)(qp) : NULL;

	if (extended)
		wrap_qp(w, extended);
	return error;
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				    struct ibv_comp_channel *channel, int comp_vector)
{
	struct attempt attempt = attempt_cq(context, cqe);

	return conclude(&attempt,
			REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector));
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

/* A provider reads the device clock from a register, and no page of memory can be one. */
static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	struct attempt attempt =
		attempt_on(context, (struct failed_verb){ .verb = VERB_RT_VALUES });
	const struct wrapped *w = attempt.w;
	uint32_t asked = values->comp_mask;
	int error = w->ex.query_rt_values(context, values);
	struct timespec now;

	if (error != EOPNOTSUPP || asked != IBV_VALUES_MASK_RAW_CLOCK || !w->bells->clock_khz)
		return conclude_error(&attempt, error);
	clock_gettime(CLOCK_MONOTONIC, &now);
	values->raw_clock.tv_sec = 0;
	values->raw_clock.tv_nsec = now.tv_sec * 1000 * w->bells->clock_khz +
				    now.tv_nsec * w->bells->clock_khz / 1000000;
	values->comp_mask = asked;
	return 0;
}

static struct wrapped *take_slot(void)
{
	struct wrapped *w;

	for (w = wrapped_contexts; w; w = w->next)
		if (!atomic_exchange(&w->taken, true))
			return w;
	w = calloc(1, sizeof(*w));
	if (!w)
		return NULL;
	w->taken = true;
	w->next = wrapped_contexts;
	while (!atomic_compare_exchange_weak(&wrapped_contexts, &w->next, w))
		;
	return w;
}

static void release_slot(struct wrapped *w)
{
	if (w->bells)
		syscall(SYS_munmap, w->bells, BELLS_MAPPED);
	if (w->objects != MAP_FAILED)
		syscall(SYS_munmap, w->objects, sizeof(*w->objects));
	w->taken = false;
}

/* If this fails the context still works, through the daemon's sweep. */
static struct ibv_context *wrap_context(struct ibv_context *context)
{
	struct verbs_context *extended = context ? verbs_get_ctx(context) : NULL;
	struct request request = { .op = REQUEST_BELLS };
	struct wrapped *w;
	int fd;

	if (!extended || fd_kind(context->cmd_fd, &request.inode) != FILE_UVERBS ||
	    !(w = take_slot()))
		return context;
	w->bells = daemon_call(request, NULL, &fd) ? NULL : map_shared(fd, BELLS_MAPPED);
	w->objects = (void *)syscall(SYS_mmap, NULL, sizeof(*w->objects), PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (!w->bells || w->objects == MAP_FAILED) {
		release_slot(w);
		return context;
	}
	w->inode = request.inode;
	w->fd = context->cmd_fd;
	w->wake = wake_page;
	w->dead = false;
	w->ops = context->ops;
	w->context = context;
	wrap_data_path(context);
	wrap_refusals(w, extended);
	WRAP_EX(create_qp_ex)
	WRAP_EX(create_cq_ex)
	WRAP_EX(query_rt_values)
	w->bells->wrapped = true;
	return context;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	return wrap_context(REAL(ibv_open_device)(device));
}

EXPORT struct ibv_context *mlx5dv_open_device(struct ibv_device *device,
					      struct mlx5dv_context_attr *attr)
{
	return wrap_context(REAL(mlx5dv_open_device)(device, attr));
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
	struct wrapped *w = wrapped_of(context);

	if (w) {
		w->context = NULL;
		release_slot(w);
	}
	return REAL(ibv_close_device)(context);
}

/* Whoever has the raw rings can ring their doorbells unseen. */
static void start_sweep(struct ibv_context *context)
{
	struct wrapped *w = wrapped_of(context);

	if (w && atomic_exchange(&w->bells->wrapped, false))
		daemon_call((struct request){ .op = REQUEST_BELLS, .inode = w->inode }, NULL, NULL);
}

EXPORT int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t types)
{
	if (types & MLX5DV_OBJ_QP)
		start_sweep(obj->qp.in->context);
	if (types & MLX5DV_OBJ_CQ)
		start_sweep(obj->cq.in->context);
	return REAL(mlx5dv_init_obj)(obj, types);
}
