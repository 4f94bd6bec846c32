/* Calls that a provider can refuse without asking the kernel: the daemon explains those too. */
#include "verbs/preload/wrap/wrap.h"

#include <errno.h>

#include "verbs/preload/wrap/buffers.h"

/* A program that waits for room in a queue fails the same way in a tight loop. */
static bool is_same_full_queue(const struct failed_verb *a, const struct failed_verb *b)
{
	return a->verb >= VERB_POST_SEND && a->verb == b->verb && a->error == ENOMEM &&
	       b->error == ENOMEM && a->post.handle == b->post.handle &&
	       a->post.num_sge == b->post.num_sge && a->post.inline_length == b->post.inline_length;
}

void report_failure(const struct wrapped *w, const struct failed_verb *failed)
{
	static __thread struct failed_verb last;
	struct request request = { .op = REQUEST_FAILED,
				   .inode = w->inode,
				   .address = (uintptr_t)failed };

	if (is_same_full_queue(&last, failed))
		return;
	last = *failed;
	daemon_call(request, NULL, NULL);
}

struct attempt attempt_on(const struct ibv_context *context, struct failed_verb asked)
{
	return (struct attempt){ wrapped_of(context), daemon_refusals, asked };
}

static void report_unseen(struct attempt *attempt, int err)
{
	if (!attempt->w || attempt->refusals != daemon_refusals)
		return;
	attempt->failed.error = err;
	report_failure(attempt->w, &attempt->failed);
	/* The library may have made this call from inside another that is wrapped. */
	daemon_refusals++;
}

void *conclude(struct attempt *attempt, void *object)
{
	if (!object)
		report_unseen(attempt, errno);
	return object;
}

int conclude_error(struct attempt *attempt, int err)
{
	if (err)
		report_unseen(attempt, err < 0 ? errno : err);
	return err;
}

/* Both yield the result of `call`. What follows it fills in a struct failed_verb. */
#define ATTEMPT(end, context, call, ...)                                                           \
	({                                                                                         \
		struct attempt attempt = attempt_on(context, (struct failed_verb){ __VA_ARGS__ }); \
		end(&attempt, call);                                                               \
	})
#define CREATE(context, call, ...) ATTEMPT(conclude, context, call, .verb = __VA_ARGS__)
#define CALL(context, call, ...) ATTEMPT(conclude_error, context, call, .verb = __VA_ARGS__)
/* Inside either, the provider's entry of that name. */
#define PROVIDER(entry) attempt.w->ex.entry

#define ASKED_MR(addr, length) VERB_REG_MR, .mr = { (uintptr_t)(addr), length }

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	return CREATE(pd->context, REAL(ibv_create_ah)(pd, attr), VERB_CREATE_AH);
}

/* The parentheses keep verbs.h's macros of these names away. */
EXPORT struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return CREATE(pd->context,
		      remember_region(REAL(ibv_reg_mr)(pd, addr, length, access), (uintptr_t)addr,
				      access),
		      ASKED_MR(addr, length));
}

EXPORT struct ibv_mr *(ibv_reg_mr_iova)(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
					int access)
{
	return CREATE(pd->context,
		      remember_region(REAL(ibv_reg_mr_iova)(pd, addr, length, iova, access), iova,
				      access),
		      ASKED_MR(addr, length));
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				       unsigned int access)
{
	return CREATE(pd->context,
		      remember_region(REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access), iova,
				      access),
		      ASKED_MR(addr, length));
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access)
{
	return CREATE(pd->context, REAL(ibv_reg_dmabuf_mr)(pd, offset, length, iova, fd, access),
		      VERB_REG_DMABUF_MR);
}

EXPORT int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
			int access)
{
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION)
		forget_region(mr);
	return CALL(mr->context, REAL(ibv_rereg_mr)(mr, flags, pd, addr, length, access),
		    VERB_REREG_MR);
}

EXPORT struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t handle)
{
	return CREATE(context, REAL(ibv_import_pd)(context, handle), VERB_IMPORT_PD);
}

EXPORT struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t handle)
{
	return CREATE(pd->context, REAL(ibv_import_mr)(pd, handle), VERB_IMPORT_MR);
}

EXPORT int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	return CALL(cq->context, REAL(ibv_resize_cq)(cq, cqe), VERB_RESIZE_CQ, .cq.entries = cqe);
}

EXPORT int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return CALL(qp->context, REAL(ibv_attach_mcast)(qp, gid, lid), VERB_ATTACH_MCAST);
}

EXPORT int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return CALL(qp->context, REAL(ibv_detach_mcast)(qp, gid, lid), VERB_DETACH_MCAST);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	return CREATE(pd->context, attempt.w->ops.alloc_mw(pd, type), VERB_ALLOC_MW);
}

static struct ibv_mr *alloc_null_mr(struct ibv_pd *pd)
{
	return CREATE(pd->context, PROVIDER(alloc_null_mr)(pd), VERB_ALLOC_NULL_MR);
}

static struct ibv_flow *create_flow(struct ibv_qp *qp, struct ibv_flow_attr *attr)
{
	return CREATE(qp->context, PROVIDER(ibv_create_flow)(qp, attr), VERB_CREATE_FLOW);
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *list, uint32_t count)
{
	return CALL(pd->context, PROVIDER(advise_mr)(pd, advice, flags, list, count),
		    VERB_ADVISE_MR);
}

static int modify_qp_rate_limit(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *attr)
{
	return CALL(qp->context, PROVIDER(modify_qp_rate_limit)(qp, attr), VERB_RATE_LIMIT);
}

static int post_srq_ops(struct ibv_srq *srq, struct ibv_ops_wr *wr, struct ibv_ops_wr **bad_wr)
{
	return CALL(srq->context, PROVIDER(post_srq_ops)(srq, wr, bad_wr), VERB_SRQ_OPS);
}

/* The entries that make an object from a context and a struct of attributes. */
#define CONSTRUCTORS(X)                                                                       \
	X(alloc_dm, ibv_dm, ibv_alloc_dm_attr, VERB_ALLOC_DM)                                 \
	X(alloc_parent_domain, ibv_pd, ibv_parent_domain_init_attr, VERB_ALLOC_PARENT_DOMAIN) \
	X(alloc_td, ibv_td, ibv_td_init_attr, VERB_ALLOC_TD)                                  \
	X(create_counters, ibv_counters, ibv_counters_init_attr, VERB_CREATE_COUNTERS)        \
	X(create_rwq_ind_table, ibv_rwq_ind_table, ibv_rwq_ind_table_init_attr,               \
	  VERB_CREATE_IND_TABLE)                                                              \
	X(create_wq, ibv_wq, ibv_wq_init_attr, VERB_CREATE_WQ)                                \
	X(open_qp, ibv_qp, ibv_qp_open_attr, VERB_OPEN_QP)                                    \
	X(open_xrcd, ibv_xrcd, ibv_xrcd_init_attr, VERB_OPEN_XRCD)

#define DEFINE_CONSTRUCTOR(entry, object, attributes, verb)                               \
	static struct object *entry(struct ibv_context *context, struct attributes *attr) \
	{                                                                                 \
		return CREATE(context, PROVIDER(entry)(context, attr), verb);             \
	}
#define WRAP_CONSTRUCTOR(entry, object, attributes, verb) WRAP_EX(entry)

CONSTRUCTORS(DEFINE_CONSTRUCTOR)

void wrap_refusals(struct wrapped *w, struct verbs_context *extended)
{
	CONSTRUCTORS(WRAP_CONSTRUCTOR)
	WRAP_EX(alloc_null_mr)
	WRAP_EX(advise_mr)
	WRAP_EX(modify_qp_rate_limit)
	WRAP_EX(post_srq_ops)
	w->ex.ibv_create_flow = extended->ibv_create_flow;
	extended->ibv_create_flow = w->ex.ibv_create_flow ? create_flow : NULL;
	extended->context.ops.alloc_mw = w->ops.alloc_mw ? alloc_mw : NULL;
}
