/* Walks QPs of every type through their states, and reads the attributes back after each try. */
#include "tests/oracle/pool.h"

#define STEPS 50
#define LAST_ATTRIBUTE_BIT 20

static enum ibv_qp_state state_after(enum ibv_qp_state state)
{
	if (state < IBV_QPS_RTS)
		return state + 1;
	return state == IBV_QPS_RTS && below(2) ? IBV_QPS_RTS :
						  one_of(OF(IBV_QPS_RESET, IBV_QPS_ERR));
}

static int mask_arg(const struct ibv_qp *qp, enum ibv_qp_state to)
{
	int mask = to == qp->state ? IBV_QP_STATE : required_attributes(qp->qp_type, to);
	bool odd = next_is_odd();

	if (odd)
		mask ^= below(16) ? 1 << below(LAST_ATTRIBUTE_BIT + 1) :
				    one_of(OF(1 << 21, IBV_QP_RATE_LIMIT, 1 << 26));
	else if (to == qp->state || !below(4))
		mask |= one_of(OF(IBV_QP_CUR_STATE, IBV_QP_ACCESS_FLAGS, IBV_QP_PKEY_INDEX,
				  IBV_QP_PORT, IBV_QP_QKEY, IBV_QP_MIN_RNR_TIMER,
				  IBV_QP_PATH_MIG_STATE));
	show_arg("mask", odd, "%#x", mask);
	return mask;
}

static void path_args(struct ibv_qp_attr *attr, int mask)
{
	if (mask & IBV_QP_PORT)
		attr->port_num = arg("port_num", OF(1), OF(0, 2));
	if (mask & IBV_QP_PKEY_INDEX)
		attr->pkey_index = arg("pkey_index", OF(0), OF(1, 127, 128, 0xffff));
	if (mask & IBV_QP_AV)
		address_vector_args(&attr->ah_attr);
	if (mask & IBV_QP_ALT_PATH) {
		address_vector_args(&attr->alt_ah_attr);
		attr->alt_port_num = 1;
	}
	if (mask & IBV_QP_PATH_MTU)
		attr->path_mtu = arg("path_mtu", OF(1, 2, 3), OF(0, 4, 5, 6, 255));
	if (mask & IBV_QP_PATH_MIG_STATE)
		attr->path_mig_state = arg("path_mig_state", OF(IBV_MIG_MIGRATED), OF(1, 2, 3));
	if (mask & IBV_QP_DEST_QPN)
		attr->dest_qp_num = arg("dest_qp_num", OF(0x123456), OF(0, 1, 0xffffff, 0x1abcdef));
}

static void transport_args(struct ibv_qp_attr *attr, int mask)
{
	if (mask & IBV_QP_ACCESS_FLAGS)
		attr->qp_access_flags =
			arg("access", OF(0, 1, 2, 4, 8, 14, 15), OF(16, 1 << 20, -1));
	if (mask & IBV_QP_QKEY)
		attr->qkey = arg("qkey", OF(0, 0x11111111), OF(INT32_MAX, 0x80000000, 0x80010000));
	if (mask & IBV_QP_RQ_PSN)
		attr->rq_psn = arg("rq_psn", OF(0, 77, 0xffffff), OF(0x1000001));
	if (mask & IBV_QP_SQ_PSN)
		attr->sq_psn = arg("sq_psn", OF(0, 88, 0xffffff), OF(0x1000001));
	if (mask & IBV_QP_TIMEOUT)
		attr->timeout = arg("timeout", OF(0, 14, 31), OF(32, 255));
	if (mask & IBV_QP_RETRY_CNT)
		attr->retry_cnt = arg("retry_cnt", OF(0, 3, 7), OF(8, 255));
	if (mask & IBV_QP_RNR_RETRY)
		attr->rnr_retry = arg("rnr_retry", OF(0, 3, 7), OF(8, 255));
	if (mask & IBV_QP_MIN_RNR_TIMER)
		attr->min_rnr_timer = arg("min_rnr_timer", OF(0, 12, 31), OF(32, 255));
	if (mask & IBV_QP_MAX_QP_RD_ATOMIC)
		attr->max_rd_atomic = arg("max_rd_atomic", OF(0, 1, 3, 16), OF(17, 255));
	if (mask & IBV_QP_MAX_DEST_RD_ATOMIC)
		attr->max_dest_rd_atomic = arg("max_dest_rd_atomic", OF(0, 1, 3, 16), OF(17, 255));
}

static void modify_qp(void)
{
	struct ibv_qp_attr attr = {};
	struct ibv_qp *qp;
	int mask;

	call("ibv_modify_qp", one_of(OF(4, 8, 20, 30)));
	qp = object_arg("qp", QP);
	plain_arg("type", OF(qp->qp_type));
	plain_arg("from", OF(qp->state));
	attr.qp_state = arg("to", OF(state_after(qp->state)), OF(0, 1, 2, 3, 4, 5, 6, 7, 255));
	mask = mask_arg(qp, attr.qp_state);
	if (mask & IBV_QP_CUR_STATE)
		attr.cur_qp_state = arg("cur_qp_state", OF(qp->state), OF(0, 1, 2, 3, 4, 5, 6, 7));
	path_args(&attr, mask);
	transport_args(&attr, mask);
	result(ibv_modify_qp(qp, &attr, mask));
	restore_handle();
	query_qp(qp);
}

void states_sequence(void)
{
	open_context();
	make_basic_objects();
	make_qp(IBV_QPT_RC, below(2) ? pool_first(SRQ) : NULL);
	make_qp(one_of(OF(IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV)), NULL);
	for (int i = 0; i < STEPS; i++)
		modify_qp();
}
