/* The QP state machine: which transitions exist, and which attributes each needs and allows. */
#include <stdio.h>

#include "hw/core/objects.h"
#include "hw/core/qp.h"

#define MIN_PATH_MTU 256
#define MAX_PATH_MTU 4096

/* The columns of the table are the QP types. No column has an attribute that its type ignores. */
_Static_assert(QP_RC == 0 && QP_UC == 1 && QP_UD == 2 && QP_XRC_INITIATOR == 3 &&
		       QP_XRC_TARGET == 4 && QP_TYPES == 5,
	       "each row has these five columns");

#define ALL(mask)                                      \
	{                                              \
		(mask), (mask), (mask), (mask), (mask) \
	}
#define UD_OR_CONNECTED(ud, connected)                                   \
	{                                                                \
		(connected), (connected), (ud), (connected), (connected) \
	}

#define PORT (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define PEER (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RESPONDER (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define REQUESTER (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
#define PATHS (IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE)
#define RUNNING (IBV_QP_CUR_STATE | PATHS)
#define DRAINED (IBV_QP_AV | IBV_QP_PKEY_INDEX | PATHS)

#define FOR_INIT UD_OR_CONNECTED(PORT | IBV_QP_QKEY, PORT | IBV_QP_ACCESS_FLAGS)
#define FOR_RTS                                                                                   \
	{                                                                                         \
		RUNNING | IBV_QP_MIN_RNR_TIMER, RUNNING, IBV_QP_CUR_STATE | IBV_QP_QKEY, RUNNING, \
			RUNNING | IBV_QP_MIN_RNR_TIMER                                            \
	}

static const struct transition {
	enum ibv_qp_state from, to;
	unsigned int required[QP_TYPES], optional[QP_TYPES];
} transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, FOR_INIT, ALL(0) },
	{ IBV_QPS_INIT, IBV_QPS_INIT, ALL(0), FOR_INIT },
	{ IBV_QPS_INIT,
	  IBV_QPS_RTR,
	  { PEER | RESPONDER, PEER, 0, PEER, PEER | RESPONDER },
	  UD_OR_CONNECTED(IBV_QP_PKEY_INDEX | IBV_QP_QKEY,
			  IBV_QP_PKEY_INDEX | IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS) },
	{ IBV_QPS_RTR,
	  IBV_QPS_RTS,
	  { IBV_QP_SQ_PSN | REQUESTER, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN | REQUESTER,
	    IBV_QP_SQ_PSN | IBV_QP_TIMEOUT },
	  FOR_RTS },
	{ IBV_QPS_RTS, IBV_QPS_RTS, ALL(0), FOR_RTS },
	{ IBV_QPS_RTS, IBV_QPS_SQD, ALL(0), ALL(IBV_QP_EN_SQD_ASYNC_NOTIFY) },
	{ IBV_QPS_SQD, IBV_QPS_RTS, ALL(0), FOR_RTS },
	{ IBV_QPS_SQD,
	  IBV_QPS_SQD,
	  ALL(0),
	  { DRAINED | IBV_QP_PORT | REQUESTER | RESPONDER, DRAINED, IBV_QP_PKEY_INDEX | IBV_QP_QKEY,
	    DRAINED | IBV_QP_PORT | REQUESTER,
	    DRAINED | IBV_QP_PORT | IBV_QP_TIMEOUT | RESPONDER } },
	{ IBV_QPS_SQE,
	  IBV_QPS_RTS,
	  ALL(0),
	  { [QP_UC] = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS,
	    [QP_UD] = IBV_QP_CUR_STATE | IBV_QP_QKEY } },
};

static const struct transition *find_transition(enum ibv_qp_state from, enum ibv_qp_state to)
{
	static const struct transition bare;

	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
		return &bare;
	for (size_t i = 0; i < ARRAY_SIZE(transitions); i++)
		if (transitions[i].from == from && transitions[i].to == to)
			return &transitions[i];
	return NULL;
}

static void name_attributes(unsigned int mask, char *text, size_t size)
{
	static const char *const names[32] = {
		"STATE",
		"CUR_STATE",
		"EN_SQD_ASYNC_NOTIFY",
		"ACCESS_FLAGS",
		"PKEY_INDEX",
		"PORT",
		"QKEY",
		"AV",
		"PATH_MTU",
		"TIMEOUT",
		"RETRY_CNT",
		"RNR_RETRY",
		"RQ_PSN",
		"MAX_QP_RD_ATOMIC",
		"ALT_PATH",
		"MIN_RNR_TIMER",
		"SQ_PSN",
		"MAX_DEST_RD_ATOMIC",
		"PATH_MIG_STATE",
		"CAP",
		"DEST_QPN",
	};

	for (size_t used = 0; mask && used < size; mask &= mask - 1) {
		const char *name = names[__builtin_ctz(mask)];

		used += snprintf(text + used, size - used, "IBV_QP_%s%s", name ? name : "?",
				 is_pow2(mask) ? "" : " | ");
	}
}

static int check_transition(const struct qp *qp, enum ibv_qp_state to, unsigned int mask,
			    struct refusal *why)
{
	enum ibv_qp_state from = qp->state;
	const struct transition *transition = find_transition(from, to);
	unsigned int required, missing, extra;
	char names[sizeof(why->text)];

	if (qp_draining(qp) && to == IBV_QPS_SQD)
		return refuse(why, "still-draining", EINVAL,
			      "QP %#x is still draining; wait for IBV_EVENT_SQ_DRAINED", qp->qpn);
	if (!transition)
		return refuse(why, "no-such-transition", EINVAL, "QP %#x cannot go from %s to %s",
			      qp->qpn, qp_state_name(from), qp_state_name(to));
	required = transition->required[qp->type];
	missing = required & ~mask;
	extra = mask & ~(required | transition->optional[qp->type] | IBV_QP_STATE);
	if (!missing && !extra)
		return 0;
	name_attributes(missing ? missing : extra, names, sizeof(names));
	return refuse(why, "transition-attributes", EINVAL, "%s QP %#x from %s to %s %s %s",
		      qp_type_name(qp->type), qp->qpn, qp_state_name(from), qp_state_name(to),
		      missing ? "also needs" : "does not take", names);
}

int nic_check_transition(struct nic *nic, uint32_t qpn, enum ibv_qp_state to, unsigned int mask,
			 struct refusal *why)
{
	const struct qp *qp = object_find(&nic->qps, "QP", qpn, why);

	return qp ? check_transition(qp, to, mask, why) : -EINVAL;
}

static bool has_gid(const struct nic *nic, const struct gid *gid)
{
	for (uint32_t i = 0; i < nic->model->gid_tbl_len; i++)
		if (gid_equal(&nic->gids[i].gid, gid))
			return !gid_is_zero(gid);
	return false;
}

static int check_values(const struct nic *nic, enum ibv_qp_state to, const struct qp_attr *attr,
			unsigned int mask, struct refusal *why)
{
	const struct model *model = nic->model;
	bool mtu_exists =
		is_pow2(attr->mtu) && attr->mtu >= MIN_PATH_MTU && attr->mtu <= MAX_PATH_MTU;

	if (mask & IBV_QP_PATH_MTU && !mtu_exists)
		return refuse(why, "path-mtu", EINVAL,
			      "a path MTU of %u bytes is no power of two from %u to %u", attr->mtu,
			      MIN_PATH_MTU, MAX_PATH_MTU);
	if (mask & IBV_QP_AV && !has_gid(nic, &attr->route.src))
		return refuse(why, "empty-gid", EINVAL,
			      "the source address %s is not in the GID table",
			      gid_format(&attr->route.src).text);
	if (mask & IBV_QP_MAX_QP_RD_ATOMIC && attr->max_rd_atomic > model->max_qp_init_rd_atom)
		return refuse(why, "max-qp-init-rd-atom", EINVAL,
			      "max_rd_atomic is %u; %s allows %u (max_qp_init_rd_atom)",
			      attr->max_rd_atomic, model->title, model->max_qp_init_rd_atom);
	if (mask & IBV_QP_MAX_DEST_RD_ATOMIC && attr->max_dest_rd_atomic > model->max_qp_rd_atom)
		return refuse(why, "max-qp-rd-atom", EINVAL,
			      "max_dest_rd_atomic is %u; %s allows %u (max_qp_rd_atom)",
			      attr->max_dest_rd_atomic, model->title, model->max_qp_rd_atom);
	if (to == IBV_QPS_SQD && !(model->features & FEATURE_SQD))
		return refuse(why, "no-sqd-state", EINVAL, "%s has no SQD state", model->title);
	return 0;
}

/* The QP context holds a logarithm. */
static uint8_t round_read_depth(uint8_t depth, uint32_t limit)
{
	return depth ? MIN(roundup_pow2(depth), MIN(limit, UINT8_MAX)) : 0;
}

/* Each attribute that is one number, and the bits of it that the QP context has room for. */
#define SCALAR_ATTRIBUTES(X)                            \
	X(IBV_QP_ACCESS_FLAGS, access, 0xf)             \
	X(IBV_QP_PATH_MTU, mtu, UINT32_MAX)             \
	X(IBV_QP_DEST_QPN, dest_qpn, QUEUE_NUMBERS - 1) \
	X(IBV_QP_QKEY, qkey, UINT32_MAX)                \
	X(IBV_QP_SQ_PSN, sq_psn, PSN_MASK)              \
	X(IBV_QP_RQ_PSN, rq_psn, PSN_MASK)              \
	X(IBV_QP_TIMEOUT, timeout, 0x1f)                \
	X(IBV_QP_RETRY_CNT, retry_cnt, 0x7)             \
	X(IBV_QP_RNR_RETRY, rnr_retry, 0x7)             \
	X(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, 0x1f)

static void take_attributes(struct qp *qp, const struct qp_attr *attr, unsigned int mask)
{
	const struct model *model = qp->nic->model;

#define TAKE(bit, field, bits) \
	if (mask & (bit))      \
		qp->attr.field = attr->field & (bits);

	SCALAR_ATTRIBUTES(TAKE)
	if (mask & IBV_QP_AV) {
		qp->attr.route = attr->route;
		qp->attr.service_level = attr->service_level;
	}
	if (mask & IBV_QP_MAX_QP_RD_ATOMIC)
		qp->attr.max_rd_atomic =
			round_read_depth(attr->max_rd_atomic, model->max_qp_init_rd_atom);
	if (mask & IBV_QP_MAX_DEST_RD_ATOMIC)
		qp->attr.max_dest_rd_atomic =
			round_read_depth(attr->max_dest_rd_atomic, model->max_qp_rd_atom);
	qp->attr.notify_drained = mask & IBV_QP_EN_SQD_ASYNC_NOTIFY && attr->notify_drained;
}

int nic_modify_qp(struct nic *nic, uint32_t qpn, enum ibv_qp_state to, const struct qp_attr *attr,
		  unsigned int mask, struct refusal *why)
{
	struct qp *qp = object_find(&nic->qps, "QP", qpn, why);
	int err = qp ? check_transition(qp, to, mask, why) : -EINVAL;

	if (!err && nic->dead)
		err = refuse(why, "device-failed", EIO, "the device has failed");
	if (!err)
		err = check_values(nic, to, attr, mask, why);
	if (err)
		return err;
	take_attributes(qp, attr, mask);
	qp_set_state(qp, to);
	if (to == IBV_QPS_RESET)
		qp->attr = (struct qp_attr){ 0 };
	return 0;
}
