#include "hw/core/port.h"

#include <errno.h>

#include "hw/core/qp.h"
#include "hw/core/trace.h"
#include "wire/ethernet.h"

#define PKEY_BASE_MASK 0x7fff

int nic_set_gid(struct nic *nic, uint32_t index, const struct gid_entry *entry, struct refusal *why)
{
	const struct model *model = nic->model;

	if (index >= model->gid_tbl_len)
		return refuse(why, "gid-index-range", EINVAL,
			      "GID index %u is past the table of %u (gid_tbl_len)", index,
			      model->gid_tbl_len);
	if (!entry->roce_v2 && !gid_is_zero(&entry->gid) &&
	    model_require(model, FEATURE_ROCE_V1, "RoCE v1", why))
		return -why->code;
	nic->gids[index] = *entry;
	return 0;
}

bool nic_gid(const struct nic *nic, uint32_t index, struct gid_entry *entry)
{
	if (index >= nic->model->gid_tbl_len || gid_is_zero(&nic->gids[index].gid))
		return false;
	*entry = nic->gids[index];
	return true;
}

uint32_t nic_default_gid_index(const struct nic *nic)
{
	struct gid_entry entry;

	for (uint32_t index = 0; index < nic->model->gid_tbl_len; index++)
		if (nic_gid(nic, index, &entry) && entry.roce_v2 && !gid_is_link_local(&entry.gid))
			return index;
	return 0;
}

static bool same_network(const struct gid *src, const struct gid *dst)
{
	return gid_is_ipv4(src) == gid_is_ipv4(dst) &&
	       gid_is_link_local(src) == gid_is_link_local(dst) &&
	       (!gid_is_loopback(src) || gid_is_loopback(dst));
}

static int refuse_empty_gid(const struct nic *nic, uint32_t index, struct refusal *why)
{
	uint32_t slots = nic->model->gid_tbl_len;
	struct gid_entry own;
	int err;

	if (index < slots)
		err = refuse(why, "empty-gid", ENODATA,
			     "GID index %u is empty; the table has %u slots", index, slots);
	else
		err = refuse(why, "gid-index-range", EINVAL,
			     "GID index %u is out of range; the table has %u slots", index, slots);
	if (nic->port->kind == LINK_GUEST)
		return err;
	if (!nic_gid(nic, nic_default_gid_index(nic), &own) ||
	    !gid_equal(&own.gid, &nic->port->addr))
		return refusal_append(why, ", and the port has lost its address, %s",
				      gid_format(&nic->port->addr).text);
	return refusal_append(why, ", and %s is at index %u", gid_format(&nic->port->addr).text,
			      nic_default_gid_index(nic));
}

/* A socket has no link-local address, so such a GID stands for the address that it was made from.
 */
static int route_by_socket(struct nic *nic, uint32_t sgid_index, struct route *route,
			   struct refusal *why)
{
	const struct gid sgid = route->src, dgid = route->dst;
	bool remote = !link_is_local(nic->link, &dgid);

	if (gid_is_link_local(&sgid) && remote && gid_is_ipv4(&nic->port->addr) &&
	    gid_from_link_local(&dgid, &route->dst))
		route->src = nic->port->addr;
	if (gid_is_zero(&dgid) || !same_network(&route->src, &route->dst) ||
	    (gid_is_link_local(&route->src) && remote))
		return refuse(
			why, "no-neighbour", ETIMEDOUT,
			"no neighbour answers for %s from GID index %u (%s); this NIC's routable GID is index %u (%s), and `--nic MODEL,addr=IP` gives it another",
			gid_format(&dgid).text, sgid_index, gid_format(&sgid).text,
			nic_default_gid_index(nic), gid_format(&nic->port->addr).text);
	return 0;
}

int nic_route(struct nic *nic, uint32_t sgid_index, const struct gid *dgid, struct route *route,
	      struct refusal *why)
{
	enum link_kind kind = nic->port->kind;
	struct gid_entry source;

	if (!nic_gid(nic, sgid_index, &source))
		return refuse_empty_gid(nic, sgid_index, why);
	route->src = source.gid;
	route->dst = *dgid;
	route->roce_v1 = !source.roce_v2;
	if (kind != LINK_SOCKET) {
		route->tagged = source.tagged;
		route->vlan = source.tagged ? source.vlan_id & VLAN_ID_MASK : 0;
		memcpy(route->smac, source.mac, ETH_ALEN);
	}
	if (kind == LINK_GUEST)
		return 0;
	if (gid_is_multicast(dgid)) {
		if (gid_is_ipv4(dgid) == gid_is_ipv4(&nic->port->addr))
			route->src = nic->port->addr;
		return 0;
	}
	if (kind == LINK_NET)
		return link_check_route(nic->link, route, why);
	return route_by_socket(nic, sgid_index, route, why);
}

int nic_follow_interface(struct nic *nic, const struct interface_state *state, struct refusal *why)
{
	int err = link_follow(nic->link, state, why);

	nic_set_carrier(nic, state->has_carrier);
	/* Whoever waits on the link's descriptor must begin again, since it may be a new socket. */
	nic->host->ops->reschedule(nic->host, nic->now);
	return err;
}

static uint64_t payload_bytes(const struct packet *packets, unsigned int count)
{
	uint64_t bytes = 0;

	for (unsigned int i = 0; i < count; i++)
		bytes += packets[i].length;
	return bytes;
}

void port_send(struct nic *nic, const struct route *route, struct qp *qp,
	       const struct packet *packets, unsigned int count)
{
	struct route unmarked;

	/* Only a switch may report congestion, whatever traffic class the sender has asked for. */
	if (unlikely(route_is_marked(route))) {
		unmarked = *route;
		unmarked.traffic_class ^= ECN_CONGESTED ^ ECN_CAPABLE;
		route = &unmarked;
	}
	if (unlikely(nic->port_down || nic->dead)) {
		nic->counters[COUNTER_port_down_drops] += count;
		nic->counters[COUNTER_port_xmit_discards] += count;
		if (qp)
			qp_explain(qp, NOTE_MISTAKE, "port-down", "packets are discarded: %s",
				   nic->dead ? "the device has failed or been removed" :
					       "the port is down");
		return;
	}
	nic->counters[COUNTER_port_xmit_packets] += count;
	nic->counters[COUNTER_port_xmit_data] += payload_bytes(packets, count);
	if (packets->dest_qpn == QPN_MULTICAST)
		nic->counters[COUNTER_multicast_xmit_packets] += count;
	link_send(nic->link, route, qp ? qp->qpn : QPN_GSI, packets, count, nic->now);
}

void nic_send_mad(struct nic *nic, const struct route *route, const struct packet *packet)
{
	port_send(nic, route, NULL, packet, 1);
}

static void receive_mad(struct nic *nic, const struct route *route, const struct packet *packet)
{
	if (packet->opcode == (SERVICE_UD | OP_SEND_ONLY) && packet->qkey == QKEY_GSI) {
		if (nic->front_end_ops->mad)
			nic->front_end_ops->mad(nic->front_end, route, packet);
		return;
	}
	nic_count(nic, packet->opcode == (SERVICE_UD | OP_SEND_ONLY) ? COUNTER_rx_bad_qkey :
								       COUNTER_rx_bad_opcode);
	nic_explain(nic, 0, NOTE_ROUTINE, "not-a-mad",
		    "dropped %s from %s for QP1: not a management datagram",
		    opcodes[packet->opcode].name, gid_format(&route->src).text);
}

/* A reliable peer that starts first only has to try again, which healthy programs rely on. */
static bool is_lost_too_early(const struct qp *qp)
{
	return qp->state == IBV_QPS_INIT && !qp->transport->reliable;
}

/* The BTH is checked as in IBA 9.6.1.1. */
unsigned int port_deliver(struct qp *qp, const struct route *route, const struct packet *packet,
			  unsigned int count)
{
	const struct opcode_desc *desc = &opcodes[packet->opcode];
	const struct transport *transport = qp->transport;
	bool has_failed = qp->state == IBV_QPS_ERR || qp->lost_queue;
	bool can_receive = qp->state >= IBV_QPS_RTR && !has_failed && !qp->suspended;
	bool right_service =
		transport->receive && (packet->opcode & SERVICE_MASK) == transport->service;
	struct qp *receiver = NULL;
	unsigned int taken = 1;

	if (unlikely(qp->nic->tracing))
		trace_packet(qp, TRACE_RX, packet);

	if (unlikely(!can_receive))
		qp_drop(qp, COUNTER_rx_qp_not_ready,
			is_lost_too_early(qp) ? NOTE_MISTAKE : NOTE_ROUTINE, "qp-not-ready",
			"dropped %s from %s: the QP is in %s%s", desc->name,
			gid_format(&route->src).text,
			qp_state_name(has_failed ? IBV_QPS_ERR : qp->state),
			qp->suspended ? ", and its memory is out of reach" :
					", and receives only from RTR on");
	else if (unlikely(!right_service))
		qp_drop(qp, COUNTER_rx_bad_opcode, NOTE_MISTAKE, "wrong-service",
			"dropped %s from %s: this is a %s QP", desc->name,
			gid_format(&route->src).text, qp_type_name(qp->type));
	else if (unlikely((packet->pkey & PKEY_BASE_MASK) != PKEY_BASE_MASK))
		qp_drop(qp, COUNTER_rx_bad_pkey, NOTE_MISTAKE, "wrong-pkey",
			"dropped %s from %s: its P_Key %#x is not the port's %#x", desc->name,
			gid_format(&route->src).text, packet->pkey, PKEY_DEFAULT);
	else
		receiver =
			transport->responder_for ? transport->responder_for(qp, route, packet) : qp;
	if (receiver)
		taken = transport->receive(receiver, route, packet, count);
	if (unlikely(route_is_marked(route)) && receiver)
		congestion_marked(receiver, taken);
	nic_note_receiver(qp->nic, qp);
	qp->rx_packets += taken;
	qp->rx_bytes += (uint64_t)taken * packet->length;
	return taken;
}

/* The switch delivers by MAC, and leaves the destination GID, the version and the VLAN to us. */
static bool is_for_us(const struct nic *nic, const struct route *route)
{
	if (nic->port->kind == LINK_SOCKET || gid_is_multicast(&route->dst))
		return true;
	for (uint32_t index = 0; index < nic->model->gid_tbl_len; index++) {
		const struct gid_entry *entry = &nic->gids[index];
		uint16_t vlan_id = entry->tagged ? entry->vlan_id : 0;

		if (gid_equal(&entry->gid, &route->dst) && entry->roce_v2 != route->roce_v1 &&
		    vlan_id == (route->vlan & VLAN_ID_MASK))
			return !gid_is_zero(&route->dst);
	}
	return false;
}

/* QP1's own number is not one that a packet can use. */
static struct qp *find_qp(const struct nic *nic, uint32_t dest_qpn)
{
	struct qp *qp = id_table_get(&nic->qps, dest_qpn);

	if (dest_qpn == QPN_GSI)
		return nic->qp1;
	return qp == nic->qp1 ? NULL : qp;
}

static void receive_cnp(struct nic *nic, struct qp *qp, const struct route *route,
			const struct packet *packet)
{
	bool can_send = qp && qp->state >= IBV_QPS_RTR && qp->state != IBV_QPS_ERR;

	if (!can_send ||
	    !(qp->transport->datagram || gid_equal(&route->src, &qp->attr.route.dst))) {
		nic_count(nic, COUNTER_rp_cnp_ignored);
		return;
	}
	if (unlikely(nic->tracing))
		trace_packet(qp, TRACE_RX, packet);
	congestion_take_cnp(qp);
}

static void receive(void *context, const struct route *route, const struct packet *packets,
		    unsigned int count)
{
	struct nic *nic = context;

	if (unlikely(nic->port_down || nic->dead)) {
		nic->counters[COUNTER_port_down_drops] += count;
		return;
	}
	nic->counters[COUNTER_port_rcv_packets] += count;
	nic->counters[COUNTER_port_rcv_data] += payload_bytes(packets, count);
	if (unlikely(!is_for_us(nic, route))) {
		nic->counters[COUNTER_rx_unknown_gid] += count;
		nic_explain(nic, 0, NOTE_ROUTINE, "no-such-gid",
			    "dropped %s from %s: the GID table has no %s for RoCE v%d in VLAN %u",
			    opcodes[packets->opcode].name, gid_format(&route->src).text,
			    gid_format(&route->dst).text, route->roce_v1 ? 1 : 2,
			    route->vlan & VLAN_ID_MASK);
		return;
	}
	for (const struct packet *packet = packets; packet < packets + count; packet++) {
		struct qp *qp = find_qp(nic, packet->dest_qpn);

		if (unlikely(packet->opcode == OPCODE_CNP)) {
			receive_cnp(nic, qp, route, packet);
		} else if (qp) {
			packet += port_deliver(qp, route, packet, packets + count - packet) - 1;
		} else if (packet->dest_qpn == QPN_MULTICAST) {
			group_receive(nic, route, packet);
		} else if (packet->dest_qpn == QPN_GSI) {
			receive_mad(nic, route, packet);
		} else {
			nic_count(nic, COUNTER_rx_unknown_qp);
			nic_explain(nic, 0, NOTE_ROUTINE, "no-such-qp",
				    "dropped %s from %s: there is no QP %#x",
				    opcodes[packet->opcode].name, gid_format(&route->src).text,
				    packet->dest_qpn);
		}
	}
	/* The queued writes point into the payloads. */
	nic_sync(nic);
	journal_fail_qps(nic);
}

static void dropped(void *context, enum link_drop kind, uint32_t qpn, const char *why)
{
	static const enum counter counters[] = {
		[LINK_DROP_MALFORMED] = COUNTER_rx_malformed,
		[LINK_DROP_ICRC] = COUNTER_rx_icrc_encapsulated,
		[LINK_DROP_SOURCE_PORT] = COUNTER_rx_bad_source_port,
		[LINK_DROP_OVERSIZE] = COUNTER_oversize_packets,
		[LINK_DROP_SEND] = COUNTER_port_xmit_discards,
		[LINK_DROP_OVERFLOW] = COUNTER_rx_socket_overflow,
		[LINK_DROP_FAULT] = COUNTER_fault_drops,
	};
	struct nic *nic = context;
	struct qp *qp = id_table_get(&nic->qps, qpn);

	nic_count(nic, counters[kind]);
	if (kind == LINK_DROP_MALFORMED || kind == LINK_DROP_ICRC)
		nic_count(nic, COUNTER_port_rcv_errors);
	if (qp)
		qp_explain(qp, kind == LINK_DROP_FAULT ? NOTE_ROUTINE : NOTE_MISTAKE, "link-drop",
			   "%s", why);
	else
		nic_explain(nic, 0, NOTE_ROUTINE, "link-drop", "%s", why);
}

const struct link_ops port_link_ops = { .receive = receive, .dropped = dropped };
