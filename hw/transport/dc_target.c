/*
 * A DC target's responders. Each is a QP with the target's number and queues, and is in no table.
 * It is kept after its connection, since it must still know a duplicate for one.
 */
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "hw/core/objects.h"
#include "hw/core/qp.h"
#include "hw/transport/dc.h"
#include "util/shortage.h"

/* Past this, the initiator that has been silent the longest loses its responder. */
#define RESPONDERS_MAX 16384
/* After this much silence no packet is still on its way, and any connection counts as new. */
#define PACKET_LIFETIME (10 * SEC)

struct initiator {
	struct gid gid;
	uint32_t qpn;
};

struct dc_responder {
	struct initiator initiator; /* first, since the tree is searched by it */
	uint32_t connection;
	uint64_t heard_at;
	TAILQ_ENTRY(dc_responder) link;
	struct qp qp;
};

struct dc_target {
	uint64_t key;
	uint32_t key_violations;
	uint32_t count;
	void *by_initiator;
	TAILQ_HEAD(, dc_responder) by_age;
};

static int compare_initiators(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct initiator));
}

int dct_create(struct qp *qp, const struct qp_config *config, struct refusal *why)
{
	struct dc_target *dct;

	if (!qp->srq)
		return refuse(why, "dct-needs-srq", EINVAL, "a DC target needs an SRQ");
	dct = qp->dc = object_alloc(qp->nic, sizeof(*dct), why);
	if (!dct)
		return -why->code;
	dct->key = config->dc_key;
	TAILQ_INIT(&dct->by_age);
	return 0;
}

uint64_t dct_key(const struct qp *qp)
{
	return ((const struct dc_target *)qp->dc)->key;
}

uint32_t dct_key_violations(const struct qp *qp)
{
	return ((const struct dc_target *)qp->dc)->key_violations;
}

static void remove_responder(struct dc_target *dct, struct dc_responder *responder)
{
	qp_discard_work(&responder->qp);
	tdelete(responder, &dct->by_initiator, compare_initiators);
	TAILQ_REMOVE(&dct->by_age, responder, link);
	dct->count--;
	free(responder);
}

/* ERR can come in the middle of a responder's request, so only RESET frees them. */
void dct_stop(struct qp *qp)
{
	struct dc_target *dct = qp->dc;
	struct dc_responder *responder = TAILQ_FIRST(&dct->by_age), *next;

	for (; responder; responder = next) {
		next = TAILQ_NEXT(responder, link);
		if (qp->state == IBV_QPS_ERR)
			qp_set_state(&responder->qp, IBV_QPS_ERR);
		else
			remove_responder(dct, responder);
	}
}

static struct dc_responder *find(const struct dc_target *dct, const struct initiator *initiator)
{
	struct dc_responder **found = tfind(initiator, &dct->by_initiator, compare_initiators);

	return found ? *found : NULL;
}

struct qp *dct_find_responder(const struct qp *qp, const struct gid *source, uint32_t qpn)
{
	struct dc_responder *responder = find(qp->dc, &(struct initiator){ *source, qpn });

	return responder ? &responder->qp : NULL;
}

/* The journal may still name a responder that is about to start anew, or to go. */
static void settle_writes(struct nic *nic)
{
	nic_sync(nic);
	journal_fail_qps(nic);
}

static struct dc_responder *add_responder(struct qp *target, const struct initiator *initiator)
{
	struct dc_target *dct = target->dc;
	struct dc_responder *responder = calloc(1, sizeof(*responder));

	if (!responder)
		return NULL;
	responder->initiator = *initiator;
	if (!tsearch(responder, &dct->by_initiator, compare_initiators)) {
		free(responder);
		return NULL;
	}
	responder->qp = (struct qp){
		.owner = target->owner,
		.type = QP_DC_RESPONDER,
		.qpn = target->qpn,
		.pd = target->pd,
		.recv_cq = target->recv_cq,
		.srq = target->srq,
		.recv_to_cqe = target->recv_to_cqe,
		.rings = target->rings,
	};
	qp_init(target->nic, &responder->qp);
	TAILQ_INSERT_TAIL(&dct->by_age, responder, link);
	if (++dct->count > RESPONDERS_MAX) {
		settle_writes(target->nic);
		remove_responder(dct, TAILQ_FIRST(&dct->by_age));
	}
	return responder;
}

static struct route way_back(const struct qp *target, const struct route *from)
{
	struct route route = target->attr.route;

	route.src = from->dst;
	route.dst = from->src;
	route.roce_v1 = from->roce_v1;
	route.tagged = from->tagged;
	route.vlan = from->vlan;
	memcpy(route.smac, from->dmac, ETH_ALEN);
	memcpy(route.dmac, from->smac, ETH_ALEN);
	return route;
}

/* Any packet can open a connection, since each says where that has got to. */
static int open_connection(const struct qp *target, struct dc_responder *responder,
			   const struct route *from, const struct packet *packet,
			   struct refusal *why)
{
	struct route route = way_back(target, from);
	struct qp *qp = &responder->qp;

	settle_writes(qp->nic);
	responder_reset(qp);
	qp->state = IBV_QPS_RESET;
	if (peer_join(qp, &route, why))
		return -why->code;
	qp->attr = target->attr;
	qp->attr.route = route;
	qp->attr.dest_qpn = packet->src_qpn;
	qp->attr.rq_psn = packet->dc_oldest_psn;
	qp->attr.max_dest_rd_atomic = MIN(qp->nic->model->max_qp_rd_atom, UINT8_MAX);
	qp_set_state(qp, IBV_QPS_RTR);
	responder->connection = packet->dc_connection;
	return 0;
}

static bool admits(struct qp *qp, const struct route *route, const struct packet *packet)
{
	const struct opcode_desc *desc = &opcodes[packet->opcode];
	struct dc_target *dct = qp->dc;

	if (desc->flags & MSG_RESPONSE) {
		qp_drop(qp, COUNTER_rx_bad_opcode, NOTE_ROUTINE, "wrong-service",
			"dropped %s from %s: a DC target takes only requests", desc->name,
			gid_format(&route->src).text);
		return false;
	}
	if (packet->dc_key != dct->key) {
		dct->key_violations++;
		qp_drop(qp, COUNTER_rx_bad_qkey, NOTE_MISTAKE, "wrong-dc-key",
			"dropped %s from QP %#x at %s: its DC key %#" PRIx64
			" is not this target's",
			desc->name, packet->src_qpn, gid_format(&route->src).text, packet->dc_key);
		return false;
	}
	return true;
}

static bool is_past(const struct dc_responder *responder, const struct packet *packet)
{
	const struct qp *qp = &responder->qp;
	int32_t newer_by = (int32_t)(packet->dc_connection - responder->connection);

	if (!newer_by)
		return qp->state == IBV_QPS_ERR;
	return newer_by < 0 && qp->state != IBV_QPS_RESET &&
	       qp->nic->now - responder->heard_at < PACKET_LIFETIME;
}

struct qp *dct_responder_for(struct qp *qp, const struct route *route, const struct packet *packet)
{
	const struct initiator initiator = { route->src, packet->src_qpn };
	struct dc_target *dct = qp->dc;
	struct dc_responder *responder;
	struct refusal why;
	bool is_open;

	if (!admits(qp, route, packet))
		return NULL;
	responder = find(dct, &initiator) ?: add_responder(qp, &initiator);
	if (!responder) {
		refuse_memory(&why, "a connection to a DC target");
		qp_report(qp, &why);
		return NULL;
	}
	if (is_past(responder, packet)) {
		qp_drop(qp, COUNTER_rx_qp_not_ready, NOTE_ROUTINE, "dc-connection-over",
			"dropped %s from QP %#x at %s: its connection has failed or ended",
			opcodes[packet->opcode].name, packet->src_qpn,
			gid_format(&route->src).text);
		return NULL;
	}
	responder->heard_at = qp->nic->now;
	TAILQ_REMOVE(&dct->by_age, responder, link);
	TAILQ_INSERT_TAIL(&dct->by_age, responder, link);
	is_open = responder->qp.state == IBV_QPS_RTR &&
		  responder->connection == packet->dc_connection;
	if (!is_open && open_connection(qp, responder, route, packet, &why)) {
		qp_report(qp, &why);
		return NULL;
	}
	return &responder->qp;
}
