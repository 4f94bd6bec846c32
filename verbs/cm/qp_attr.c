/* The library moves an id's QP itself, with the attributes that the connection agreed on. */
#include "verbs/cm/address.h"
#include "verbs/cm/connection.h"

static void fill_init(const struct cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	attr->port_num = 1;
	if (id_is_datagram(id)) {
		attr->qp_attr_mask |= IBV_QP_QKEY;
		attr->qkey = RDMA_UDP_QKEY;
		return;
	}
	attr->qp_attr_mask |= IBV_QP_ACCESS_FLAGS;
	if (id->state >= ID_REQ_SENT)
		attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	if (id->conn.responder_resources)
		attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
}

static void fill_rtr(const struct cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask =
		IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	path_to_ah_attr(&id->path, &attr->ah_attr);
	attr->path_mtu = id->path.mtu;
	attr->dest_qp_num = id->conn.remote_qpn;
	attr->rq_psn = id->conn.rq_psn;
	if (id->qp_type == IBV_QPT_RC || id->qp_type == IBV_QPT_XRC_RECV) {
		attr->qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		attr->max_dest_rd_atomic = id->conn.responder_resources;
	}
}

static void fill_rts(const struct cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
	attr->sq_psn = id->conn.sq_psn;
	if (id->qp_type == IBV_QPT_UC)
		return;
	attr->qp_attr_mask |= IBV_QP_TIMEOUT;
	attr->timeout = id->ack_timeout_set ? id->ack_timeout : id->conn.ack_timeout;
	if (id->qp_type == IBV_QPT_XRC_RECV)
		return;
	attr->qp_attr_mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	attr->retry_cnt = id->conn.retry_count;
	attr->rnr_retry = id->conn.rnr_retry_count;
	attr->max_rd_atomic = id->conn.initiator_depth;
}

int connection_qp_attr(struct cm_id *id, struct ib_uverbs_qp_attr *attr, struct refusal *why)
{
	if (!id->dev)
		return id_out_of_order(id, "rdma_init_qp_attr", "an id on one NIC's address", why);
	if (id->state == ID_LISTENING && !id_is_datagram(id))
		return id_out_of_order(id, "rdma_init_qp_attr", "an id that does not listen", why);
	if (id_is_datagram(id) || id->state < ID_REQ_SENT) {
		fill_init(id, attr);
		return 0;
	}
	if (id->state > ID_ESTABLISHED ||
	    (id->state == ID_REQ_SENT && attr->qp_state != IBV_QPS_INIT))
		return id_out_of_order(id, "rdma_init_qp_attr", "the peer's request or reply", why);
	switch (attr->qp_state) {
	case IBV_QPS_INIT:
		fill_init(id, attr);
		return 0;
	case IBV_QPS_RTR:
		fill_rtr(id, attr);
		return 0;
	case IBV_QPS_RTS:
		fill_rts(id, attr);
		return 0;
	default:
		return refuse(why, "cm-qp-state", EINVAL,
			      "rdma_init_qp_attr for QP state %u: it takes INIT, RTR or RTS",
			      attr->qp_state);
	}
}
