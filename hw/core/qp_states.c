/* The QP state machine: which transitions exist, and which attributes each needs and allows. */
#include <stdio.h>

#include "hw/core/objects.h"
#include "hw/core/qp.h"

#define MIN_PATH_MTU 256
#define MAX_PATH_MTU 4096

/* The transitions of IBA 10.3.1. */
enum transition {
	NO_TRANSITION,
	TO_RESET_OR_ERR,
	RESET_TO_INIT,
	INIT_TO_INIT,
	INIT_TO_RTR,
	RTR_TO_RTS,
	RTS_TO_RTS,
	RTS_TO_SQD,
	SQD_TO_SQD,
	SQD_TO_RTS,
	SQE_TO_RTS,
	TRANSITIONS,
};

static enum transition find_transition(enum ibv_qp_state from, enum ibv_qp_state to)
{
	static const enum transition transitions[IBV_QPS_ERR + 1][IBV_QPS_ERR] = {
		[IBV_QPS_RESET][IBV_QPS_INIT] = RESET_TO_INIT,
		[IBV_QPS_INIT][IBV_QPS_INIT] = INIT_TO_INIT,
		[IBV_QPS_INIT][IBV_QPS_RTR] = INIT_TO_RTR,
		[IBV_QPS_RTR][IBV_QPS_RTS] = RTR_TO_RTS,
		[IBV_QPS_RTS][IBV_QPS_RTS] = RTS_TO_RTS,
		[IBV_QPS_RTS][IBV_QPS_SQD] = RTS_TO_SQD,
		[IBV_QPS_SQD][IBV_QPS_SQD] = SQD_TO_SQD,
		[IBV_QPS_SQD][IBV_QPS_RTS] = SQD_TO_RTS,
		[IBV_QPS_SQE][IBV_QPS_RTS] = SQE_TO_RTS,
	};

	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
		return TO_RESET_OR_ERR;
	return (unsigned int)to < IBV_QPS_ERR ? transitions[from][to] : NO_TRANSITION;
}

enum attribute_group {
	PORT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	PATHS = IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE,
	BEFORE_RTR = IBV_QP_PKEY_INDEX | IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS,
	RUNNING = IBV_QP_CUR_STATE | PATHS,
	DRAINED = IBV_QP_AV | IBV_QP_PKEY_INDEX | PATHS,
};

/* The attributes of each transition (IBA 11.2.4.2), as Linux checks them. */
static const struct attribute_rule rc_rules[TRANSITIONS] = {
	[RESET_TO_INIT] = { PORT | IBV_QP_ACCESS_FLAGS, 0 },
	[INIT_TO_INIT] = { 0, PORT | IBV_QP_ACCESS_FLAGS },
	[INIT_TO_RTR] = { PEER | RESPONDER, BEFORE_RTR },
	[RTR_TO_RTS] = { IBV_QP_SQ_PSN | REQUESTER, RUNNING | IBV_QP_MIN_RNR_TIMER },
	[RTS_TO_RTS] = { 0, RUNNING | IBV_QP_MIN_RNR_TIMER },
	[RTS_TO_SQD] = { 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	[SQD_TO_SQD] = { 0, DRAINED | IBV_QP_PORT | REQUESTER | RESPONDER },
	[SQD_TO_RTS] = { 0, RUNNING | IBV_QP_MIN_RNR_TIMER },
};

static const struct attribute_rule uc_rules[TRANSITIONS] = {
	[RESET_TO_INIT] = { PORT | IBV_QP_ACCESS_FLAGS, 0 },
	[INIT_TO_INIT] = { 0, PORT | IBV_QP_ACCESS_FLAGS },
	[INIT_TO_RTR] = { PEER, BEFORE_RTR },
	[RTR_TO_RTS] = { IBV_QP_SQ_PSN, RUNNING },
	[RTS_TO_RTS] = { 0, RUNNING },
	[RTS_TO_SQD] = { 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	[SQD_TO_SQD] = { 0, DRAINED },
	[SQD_TO_RTS] = { 0, RUNNING },
	[SQE_TO_RTS] = { 0, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS },
};

static const struct attribute_rule ud_rules[TRANSITIONS] = {
	[RESET_TO_INIT] = { PORT | IBV_QP_QKEY, 0 },
	[INIT_TO_INIT] = { 0, PORT | IBV_QP_QKEY },
	[INIT_TO_RTR] = { 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
	[RTR_TO_RTS] = { IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY },
	[RTS_TO_RTS] = { 0, IBV_QP_CUR_STATE | IBV_QP_QKEY },
	[RTS_TO_SQD] = { 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	[SQD_TO_SQD] = { 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
	[SQD_TO_RTS] = { 0, IBV_QP_CUR_STATE | IBV_QP_QKEY },
	[SQE_TO_RTS] = { 0, IBV_QP_CUR_STATE | IBV_QP_QKEY },
};

static const struct attribute_rule xrc_initiator_rules[TRANSITIONS] = {
	[RESET_TO_INIT] = { PORT | IBV_QP_ACCESS_FLAGS, 0 },
	[INIT_TO_INIT] = { 0, PORT | IBV_QP_ACCESS_FLAGS },
	[INIT_TO_RTR] = { PEER, BEFORE_RTR },
	[RTR_TO_RTS] = { IBV_QP_SQ_PSN | REQUESTER, RUNNING },
	[RTS_TO_RTS] = { 0, RUNNING },
	[RTS_TO_SQD] = { 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	[SQD_TO_SQD] = { 0, DRAINED | IBV_QP_PORT | REQUESTER },
	[SQD_TO_RTS] = { 0, RUNNING },
};

static const struct attribute_rule xrc_target_rules[TRANSITIONS] = {
	[RESET_TO_INIT] = { PORT | IBV_QP_ACCESS_FLAGS, 0 },
	[INIT_TO_INIT] = { 0, PORT | IBV_QP_ACCESS_FLAGS },
	[INIT_TO_RTR] = { PEER | RESPONDER, BEFORE_RTR },
	[RTR_TO_RTS] = { IBV_QP_SQ_PSN | IBV_QP_TIMEOUT, RUNNING | IBV_QP_MIN_RNR_TIMER },
	[RTS_TO_RTS] = { 0, RUNNING | IBV_QP_MIN_RNR_TIMER },
	[RTS_TO_SQD] = { 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	[SQD_TO_SQD] = { 0, DRAINED | IBV_QP_PORT | IBV_QP_TIMEOUT | RESPONDER },
	[SQD_TO_RTS] = { 0, RUNNING | IBV_QP_MIN_RNR_TIMER },
};

static const struct attribute_rule dc_initiator_rules[TRANSITIONS] = {
	[RESET_TO_INIT] = { PORT, 0 },
	[INIT_TO_INIT] = { 0, PORT },
	[INIT_TO_RTR] = { IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV },
	[RTR_TO_RTS] = { IBV_QP_SQ_PSN | REQUESTER, IBV_QP_MIN_RNR_TIMER },
	[RTS_TO_RTS] = { 0, IBV_QP_MIN_RNR_TIMER },
};

static const struct attribute_rule dc_target_rules[TRANSITIONS] = {
	[RESET_TO_INIT] = { PORT | IBV_QP_ACCESS_FLAGS, 0 },
	[INIT_TO_RTR] = { IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER, 0 },
};

/* It sends no packet, so it has no attributes. */
static const struct attribute_rule local_rules[TRANSITIONS];

static const struct attribute_rule *const attribute_rules[] = {
	[QP_RC] = rc_rules,
	[QP_UC] = uc_rules,
	[QP_UD] = ud_rules,
	[QP_XRC_INITIATOR] = xrc_initiator_rules,
	[QP_XRC_TARGET] = xrc_target_rules,
	[QP_GSI] = ud_rules,
	[QP_LOCAL] = local_rules,
	[QP_DC_INITIATOR] = dc_initiator_rules,
	[QP_DC_TARGET] = dc_target_rules,
	[QP_DC_RESPONDER] = dc_target_rules,
};

_Static_assert(ARRAY_SIZE(attribute_rules) == QP_TYPES, "a new QP type needs its rules");

struct attribute_rule qp_transition_rule(enum qp_type type, enum ibv_qp_state from,
					 enum ibv_qp_state to)
{
	return attribute_rules[type][find_transition(from, to)];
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
	enum transition transition = find_transition(from, to);
	const struct attribute_rule *rule = &attribute_rules[qp->type][transition];
	unsigned int missing = rule->required & ~mask;
	unsigned int extra = mask & ~(rule->required | rule->optional | IBV_QP_STATE);
	bool target_sends = qp->type == QP_DC_TARGET && to == IBV_QPS_RTS;
	char names[sizeof(why->text)];

	if (qp_draining(qp) && to == IBV_QPS_SQD)
		return refuse(why, "still-draining", EINVAL,
			      "QP %#x is still draining; wait for IBV_EVENT_SQ_DRAINED", qp->qpn);
	if (transition == NO_TRANSITION || target_sends)
		return refuse(why, "no-such-transition", EINVAL, "QP %#x cannot go from %s to %s",
			      qp->qpn, qp_state_name(from), qp_state_name(to));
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

uint8_t qp_round_read_depth(uint8_t depth, uint32_t limit)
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
	/* The requester keeps to what was asked for, since its peer may be unable to round up. */
	if (mask & IBV_QP_MAX_QP_RD_ATOMIC)
		qp->attr.max_rd_atomic = attr->max_rd_atomic;
	if (mask & IBV_QP_MAX_DEST_RD_ATOMIC)
		qp->attr.max_dest_rd_atomic =
			qp_round_read_depth(attr->max_dest_rd_atomic, model->max_qp_rd_atom);
	qp->attr.notify_drained = mask & IBV_QP_EN_SQD_ASYNC_NOTIFY && attr->notify_drained;
}

int nic_modify_qp(struct nic *nic, uint32_t qpn, enum ibv_qp_state to, const struct qp_attr *attr,
		  unsigned int mask, struct refusal *why)
{
	struct qp *qp = object_find(&nic->qps, "QP", qpn, why);
	int err = qp ? check_transition(qp, to, mask, why) : -EINVAL;
	unsigned int checked = qp && qp->transport->dynamic ? mask & ~IBV_QP_AV : mask;

	if (!err && nic->dead)
		err = refuse(why, "device-failed", EIO, "the device has failed");
	if (!err)
		err = check_values(nic, to, attr, checked, why);
	if (!err && checked & IBV_QP_AV)
		err = peer_join(qp, &attr->route, why);
	if (err)
		return err;
	take_attributes(qp, attr, mask);
	qp_set_state(qp, to);
	if (to == IBV_QPS_RESET)
		qp->attr = (struct qp_attr){ 0 };
	return 0;
}
