#include "verbs/cm/connection.h"

#include <event2/event.h>

#include "util/shortage.h"
#include "verbs/cm/address.h"
#include "verbs/cm/qp1.h"

/* Linux's choices. */
#define RESPONSE_TIMEOUT 20
#define MAX_CM_RETRIES 15

#define MAX_RETRY_COUNT 7
#define LID_PERMISSIVE 0xffff

uint8_t ack_timeout_for(uint8_t ack_delay, uint8_t packet_life)
{
	int round_trip = packet_life + 1;
	int longer = MAX(round_trip, ack_delay), shorter = MIN(round_trip, ack_delay);

	return MIN(31, longer + (shorter >= longer - 1));
}

struct mad connection_mad(const struct cm_id *id, enum mad_attribute attribute)
{
	return (struct mad){
		.attribute = attribute,
		.transaction = id->conn.transaction,
		.local_id = id->conn.local_id,
		.remote_id = id->conn.remote_id,
	};
}

void connection_send(struct cm_id *id, const struct mad *mad)
{
	uint8_t bytes[MAD_SIZE];

	mad_encode(mad, bytes);
	qp1_send(id->dev, &id->path.route, bytes);
}

void connection_wait(struct cm_id *id, uint64_t interval)
{
	struct timeval wait = { (time_t)(interval / SEC), (suseconds_t)(interval % SEC / USEC) };

	id->conn.interval = interval;
	if (evtimer_add(id->conn.timer, &wait)) {
		struct refusal why;

		/* To wait for ever would be worse than not to wait. */
		refuse_memory(&why, "a timer, which expires at once");
		cm_report(id->cm, id->dev, id->owner, &why);
		event_active(id->conn.timer, EV_TIMEOUT, 0);
	}
}

void connection_index(struct cm_id *id)
{
	struct connection *conn = &id->conn;

	LIST_INSERT_HEAD(&id->cm->by_remote_id[conn->remote_id % BUCKETS], id, conn.remote_id_link);
	LIST_INSERT_HEAD(&id->cm->by_remote_qpn[conn->remote_qpn % BUCKETS], id,
			 conn.remote_qpn_link);
	conn->indexed = true;
}

void connection_move(struct cm_id *id, enum id_state state)
{
	evtimer_del(id->conn.timer);
	id->state = state;
	if (state >= ID_TIMEWAIT && id->conn.indexed) {
		LIST_REMOVE(id, conn.remote_id_link);
		LIST_REMOVE(id, conn.remote_qpn_link);
		id->conn.indexed = false;
	}
	if (state == ID_TIMEWAIT)
		connection_wait(id, protocol_time(id->conn.ack_timeout));
}

/* Sends `mad` again and again until the state changes. */
static void send_request(struct cm_id *id, const struct mad *mad, enum id_state state)
{
	connection_move(id, state);
	mad_encode(mad, id->conn.request);
	id->conn.retries_left = id->conn.max_retries;
	connection_wait(id, id->conn.timeout);
	qp1_send(id->dev, &id->path.route, id->conn.request);
}

static void give_up(struct cm_id *id)
{
	bool disconnecting = id->state == ID_DREQ_SENT;
	struct mad request;

	mad_decode(id->conn.request, &request);
	id_note(id, disconnecting ? NOTE_ROUTINE : NOTE_MISTAKE, "cm-timeout",
		"%s did not answer a %s that was sent %u times", endpoint_format(&id->dst).text,
		mad_name(request.attribute), id->conn.max_retries + 1);
	connection_move(id, disconnecting ? ID_TIMEWAIT : ID_CLOSED);
	id_report(id, disconnecting ? EVENT_DISCONNECTED : EVENT_UNREACHABLE, -ETIMEDOUT);
}

static void timer_expired(evutil_socket_t fd, short what, void *arg)
{
	struct cm_id *id = arg;

	if (id->state == ID_TIMEWAIT) {
		connection_move(id, ID_CLOSED);
		id_report(id, EVENT_TIMEWAIT_EXIT, 0);
	} else if (id->conn.retries_left) {
		id->conn.retries_left--;
		connection_wait(id, id->conn.interval);
		qp1_send(id->dev, &id->path.route, id->conn.request);
	} else {
		give_up(id);
	}
}

int connection_open(struct cm_id *id, struct refusal *why)
{
	if (id_reserve_events(id, CONNECTION_EVENTS, why))
		return -ENOMEM;
	id->conn.local_id = (cm_random() & ~ID_LIMIT) | id->handle;
	id->conn.rq_psn = cm_random() & PSN_MASK;
	id->conn.timer = evtimer_new(id->cm->kernel->base, timer_expired, id);
	return id->conn.timer ? 0 : refuse_memory(why, "a connection");
}

static void new_transaction(struct cm_id *id)
{
	id->conn.transaction = (uint64_t)cm_random() << 32 | id->conn.local_id;
}

static int check_private_data(const char *call, enum mad_attribute attribute, size_t size,
			      struct refusal *why)
{
	if (size > mad_private_size(attribute))
		return refuse(why, "cm-private-data-too-long", EINVAL,
			      "%s with %zu bytes of private data: a %s has room for %zu", call,
			      size, mad_name(attribute), mad_private_size(attribute));
	return 0;
}

/* What a REQ, a REP and their SIDR forms have in common. */
static struct mad offer(struct cm_id *id, enum mad_attribute attribute,
			const struct rdma_ucm_conn_param *param, const struct rdma_ucm_ece *ece)
{
	struct mad mad = connection_mad(id, attribute);

	id->conn.local_qpn = param->qp_num & PSN_MASK;
	id->conn.responder_resources = param->responder_resources;
	id->conn.initiator_depth = param->initiator_depth;
	mad.modifier = ece->attr_mod;
	mad.vendor_id = ece->vendor_id;
	mad.guid = id->dev->guid;
	mad.qpn = id->conn.local_qpn;
	mad.psn = id->conn.rq_psn;
	mad.responder_resources = param->responder_resources;
	mad.initiator_depth = param->initiator_depth;
	mad.flow_control = param->flow_control;
	mad.rnr_retry_count = MIN(param->rnr_retry_count, MAX_RETRY_COUNT);
	mad.srq = param->srq != 0;
	memcpy(mad.private_data, param->private_data, param->private_data_len);
	return mad;
}

static void add_ip_header(const struct cm_id *id, struct mad *req)
{
	req->service_id = service_id(id->port_space, id->dst.port);
	req->ip_version = id->dst.family == AF_INET ? 4 : 6;
	req->src_port = id->src.port;
	req->src_ip = id->src.addr;
	req->dst_ip = id->dst.addr;
	if (req->ip_version == 4) {
		memset(&req->src_ip, 0, 12);
		memset(&req->dst_ip, 0, 12);
	}
}

static void add_path(const struct cm_id *id, struct mad *req)
{
	const struct cm_path *path = &id->path;

	req->pkey = PKEY_DEFAULT;
	req->mtu = path->mtu;
	req->local_lid = req->remote_lid = LID_PERMISSIVE;
	req->local_gid = path->sgid;
	req->remote_gid = path->dgid;
	req->flow_label = path->route.flow_label;
	req->traffic_class = path->route.traffic_class;
	req->hop_limit = path->route.hop_limit;
	req->ack_timeout = ack_timeout_for(id->dev->model->local_ca_ack_delay, path->packet_life);
}

static void add_transport(const struct cm_id *id, struct mad *req)
{
	req->local_cm_timeout = req->remote_cm_timeout = RESPONSE_TIMEOUT;
	req->max_cm_retries = MAX_CM_RETRIES;
	req->retry_count = id->conn.retry_count;
	req->transport = id->qp_type == IBV_QPT_UC ? TRANSPORT_UC : TRANSPORT_RC;
	if (id->qp_type == IBV_QPT_XRC_SEND) {
		/* The target never sends, so nothing that governs its requests is passed. */
		req->extended_transport = EXTENDED_TRANSPORT_XRC;
		req->responder_resources = req->retry_count = req->rnr_retry_count = req->srq = 0;
	}
}

int connection_connect(struct cm_id *id, const struct rdma_ucm_conn_param *param,
		       const struct rdma_ucm_ece *ece, struct refusal *why)
{
	enum mad_attribute attribute = id_is_datagram(id) ? MAD_SIDR_REQ : MAD_REQ;
	struct connection *conn = &id->conn;
	struct mad req;

	if (id->state != ID_ROUTE_RESOLVED)
		return id_out_of_order(id, "rdma_connect", "a resolved route", why);
	if (!id_is_datagram(id) && id->qp_type != IBV_QPT_RC && id->qp_type != IBV_QPT_UC &&
	    id->qp_type != IBV_QPT_XRC_SEND)
		return refuse(why, "cm-qp-type", EINVAL,
			      "rdma_connect for QP type %u: it takes RC, UC, UD or XRC_SEND",
			      id->qp_type);
	if (check_private_data("rdma_connect", attribute, param->private_data_len, why))
		return -EINVAL;
	if (connection_open(id, why))
		return -ENOMEM;
	new_transaction(id);
	conn->retry_count = MIN(param->retry_count, MAX_RETRY_COUNT);
	conn->ack_timeout = id->path.packet_life + 1;
	conn->max_retries = MAX_CM_RETRIES;
	conn->timeout = protocol_time(RESPONSE_TIMEOUT);
	if (!id_is_datagram(id))
		conn->timeout += 2 * protocol_time(id->path.packet_life);
	req = offer(id, attribute, param, ece);
	add_ip_header(id, &req);
	add_path(id, &req);
	add_transport(id, &req);
	send_request(id, &req, ID_REQ_SENT);
	return 0;
}

static void send_last(struct cm_id *id, const struct mad *mad)
{
	connection_move(id, ID_CLOSED);
	connection_send(id, mad);
}

static void accept_request(struct cm_id *id, const struct rdma_ucm_conn_param *param,
			   const struct rdma_ucm_ece *ece)
{
	struct mad rep = offer(id, id_is_datagram(id) ? MAD_SIDR_REP : MAD_REP, param, ece);

	if (id_is_datagram(id)) {
		rep.service_id = service_id(id->port_space, id->src.port);
		rep.qkey = RDMA_UDP_QKEY;
		send_last(id, &rep);
		return;
	}
	if (id->qp_type == IBV_QPT_XRC_RECV) {
		rep.xrc_qpn = rep.qpn;
		rep.qpn = rep.initiator_depth = rep.flow_control = 0;
		rep.srq = 1;
	}
	rep.ack_delay = id->dev->model->local_ca_ack_delay;
	send_request(id, &rep, ID_REP_SENT);
}

static int establish(struct cm_id *id, struct refusal *why)
{
	struct mad rtu = connection_mad(id, MAD_RTU);

	if (id->state != ID_REP_RECEIVED)
		return id_out_of_order(id, "rdma_establish", "the peer's reply", why);
	connection_move(id, ID_ESTABLISHED);
	connection_send(id, &rtu);
	return 0;
}

static int try_accept(struct cm_id *id, const struct rdma_ucm_conn_param *param,
		      const struct rdma_ucm_ece *ece, struct refusal *why)
{
	static const struct rdma_ucm_conn_param none;

	if (!param->valid && !id_is_datagram(id))
		return establish(id, why);
	if (!param->valid)
		param = &none;
	if (id->state != ID_REQ_RECEIVED)
		return id_out_of_order(id, "rdma_accept", "a connection request", why);
	if (check_private_data("rdma_accept", id_is_datagram(id) ? MAD_SIDR_REP : MAD_REP,
			       param->private_data_len, why))
		return -EINVAL;
	accept_request(id, param, ece);
	return 0;
}

/* As in Linux, a failure rejects whatever connection is being made. */
int connection_accept(struct cm_id *id, const struct rdma_ucm_conn_param *param,
		      const struct rdma_ucm_ece *ece, struct refusal *why)
{
	struct refusal unused;
	int err = try_accept(id, param, ece, why);

	if (err)
		connection_reject(id, REJECT_CONSUMER, "", 0, &unused);
	return err;
}

int connection_reject(struct cm_id *id, enum reject_reason reason, const void *data, size_t size,
		      struct refusal *why)
{
	struct mad rej = connection_mad(id, id_is_datagram(id) ? MAD_SIDR_REP : MAD_REJ);
	enum id_state first = id_is_datagram(id) ? ID_REQ_RECEIVED : ID_REQ_SENT;

	if (id->state < first || id->state > ID_REP_RECEIVED)
		return id_out_of_order(id, "rdma_reject", "a connection that is being made", why);
	if (check_private_data("rdma_reject", rej.attribute, size, why))
		return -EINVAL;
	rej.reason = id_is_datagram(id) ? SIDR_REJECTED : reason;
	rej.service_id = service_id(id->port_space, id->src.port);
	rej.answers = ANSWERS_OTHER;
	if (id->state == ID_REQ_RECEIVED)
		rej.answers = ANSWERS_REQ;
	else if (id->state == ID_REP_RECEIVED)
		rej.answers = ANSWERS_REP;
	if (reason == REJECT_TIMEOUT) {
		/* The peer's ID is not known yet, so it finds the request by our GUID. */
		rej.guid = id->dev->guid;
		rej.info_length = sizeof(id->dev->guid);
	}
	memcpy(rej.private_data, data, size);
	send_last(id, &rej);
	return 0;
}

int connection_disconnect(struct cm_id *id, struct refusal *why)
{
	struct mad mad;

	/* Linux lets this pass for a listener on one device. */
	if (id->state < ID_REQ_SENT && !(id->state == ID_LISTENING && id->dev))
		return refuse_as(why, NOTE_ROUTINE, "cm-not-connected", EINVAL,
				 "rdma_disconnect of an id that never connected");
	if (id->state == ID_ESTABLISHED) {
		new_transaction(id);
		mad = connection_mad(id, MAD_DREQ);
		mad.qpn = id->conn.remote_qpn;
		send_request(id, &mad, ID_DREQ_SENT);
	} else if (id->state == ID_DREQ_RECEIVED) {
		mad = connection_mad(id, MAD_DREP);
		connection_move(id, ID_TIMEWAIT);
		connection_send(id, &mad);
	}
	return 0;
}

int connection_notify(struct cm_id *id, struct refusal *why)
{
	if (id->state == ID_ESTABLISHED)
		return -EISCONN;
	if (id->state != ID_REP_SENT)
		return id_out_of_order(id, "rdma_notify", "an accepted connection", why);
	connection_move(id, ID_ESTABLISHED);
	id_report(id, EVENT_ESTABLISHED, 0);
	return 0;
}

void connection_abandon(struct cm_id *id)
{
	/* The state allows each of these calls. */
	struct refusal unused, *why = &unused;

	switch (id->state) {
	case ID_REQ_SENT:
		if (!id_is_datagram(id))
			connection_reject(id, REJECT_TIMEOUT, "", 0, why);
		break;
	case ID_REQ_RECEIVED:
	case ID_REP_SENT:
	case ID_REP_RECEIVED:
		connection_reject(id, REJECT_CONSUMER, "", 0, why);
		break;
	case ID_ESTABLISHED:
		/* An XRC target outlives the process that accepted for it. */
		if (id->qp_type != IBV_QPT_XRC_RECV)
			connection_disconnect(id, why);
		break;
	case ID_DREQ_RECEIVED:
		connection_disconnect(id, why);
		break;
	default:
		break;
	}
	if (id->conn.timer) {
		connection_move(id, ID_CLOSED);
		event_free(id->conn.timer);
	}
}
