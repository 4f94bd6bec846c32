/* What each MAD does to a connection. One that fits no state is ignored, and its sender retries. */
#include "verbs/cm/address.h"
#include "verbs/cm/connection.h"
#include "verbs/cm/early.h"
#include "verbs/cm/qp1.h"

/* The time that an MRA asks for, over a minute: Linux's choice. */
#define SERVICE_TIMEOUT 24

static bool is_from_peer(const struct cm_id *id, const struct received *in)
{
	return id->state >= ID_REQ_SENT && id->dev == in->dev &&
	       gid_equal(&id->path.route.dst, &in->route.src);
}

/* The id that the message names as its receiver. */
static struct cm_id *find_receiver(const struct received *in)
{
	struct cm_id *id = id_table_get(&in->cm->ids, in->mad.remote_id & ID_LIMIT);

	if (!id || id->conn.local_id != in->mad.remote_id || !is_from_peer(id, in) ||
	    id_is_datagram(id) != (in->mad.attribute == MAD_SIDR_REP))
		return NULL;
	/* Until it has a reply, the connecting side does not know the peer's ID. */
	return id->state == ID_REQ_SENT || id->conn.remote_id == in->mad.local_id ? id : NULL;
}

static struct cm_id *find_by_sender(const struct received *in)
{
	struct cm_id *id;

	LIST_FOREACH(id, &in->cm->by_remote_id[in->mad.local_id % BUCKETS], conn.remote_id_link)
		if (id->conn.remote_id == in->mad.local_id && is_from_peer(id, in) &&
		    id_is_datagram(id) == (in->mad.attribute == MAD_SIDR_REQ))
			return id;
	return NULL;
}

/* Sends an answer that needs no id. */
static void answer(const struct received *in, struct mad mad)
{
	struct route back = { .src = in->route.dst, .dst = in->route.src, .hop_limit = HOP_LIMIT };
	uint8_t bytes[MAD_SIZE];

	mad.transaction = in->mad.transaction;
	mad.local_id = in->mad.remote_id;
	mad.remote_id = in->mad.local_id;
	mad_encode(&mad, bytes);
	qp1_send(in->dev, &back, bytes);
}

static void turn_away(const struct received *in, enum reject_reason reason, const char *cause)
{
	const struct mad *mad = &in->mad;
	struct refusal why;

	refuse_as(&why, NOTE_ROUTINE, "cm-rejected", 0, "rejected a %s from %s: %s",
		  mad_name(mad->attribute), gid_format(&in->route.src).text, cause);
	cm_report(in->cm, in->dev, 0, &why);
	if (mad->attribute == MAD_SIDR_REQ)
		answer(in, (struct mad){ .attribute = MAD_SIDR_REP,
					 .service_id = mad->service_id,
					 .reason = reason == REJECT_INVALID_SERVICE_ID ?
							   SIDR_UNSUPPORTED :
							   SIDR_REJECTED });
	else
		answer(in, (struct mad){ .attribute = MAD_REJ,
					 .answers = mad->attribute == MAD_REQ ? ANSWERS_REQ :
										ANSWERS_REP,
					 .reason = reason });
}

/* A peer that offers a QP which is still connected here has restarted: both attempts end. */
static bool end_if_stale(const struct received *in, uint32_t qpn)
{
	struct refusal why;
	struct cm_id *old;

	LIST_FOREACH(old, &in->cm->by_remote_qpn[qpn % BUCKETS], conn.remote_qpn_link) {
		if (old->conn.remote_qpn != qpn || old->conn.remote_guid != in->mad.guid ||
		    id_is_datagram(old) || !is_from_peer(old, in))
			continue;
		turn_away(in, REJECT_STALE_CONNECTION, "its QP is in an earlier connection");
		if (old->state == ID_ESTABLISHED)
			connection_disconnect(old, &why);
		return true;
	}
	return false;
}

/* The application has not answered yet, and the peer is asking again. */
static void ask_for_time(struct cm_id *id)
{
	struct mad mra = connection_mad(id, MAD_MRA);

	mra.answers = id->state == ID_REQ_RECEIVED ? ANSWERS_REQ : ANSWERS_REP;
	mra.service_timeout = SERVICE_TIMEOUT;
	connection_send(id, &mra);
}

/* The peer's initiator depth is the responder resources that are asked of us, and vice versa. */
static void describe(struct cm_event *event, const struct mad *mad)
{
	struct rdma_ucm_event_resp *response = &event->response;
	struct rdma_ucm_conn_param *conn = &response->param.conn;
	size_t size = mad_private_size(mad->attribute);

	if (mad->attribute == MAD_SIDR_REQ || mad->attribute == MAD_SIDR_REP) {
		response->param.ud.private_data_len = size;
		memcpy(response->param.ud.private_data, mad->private_data, size);
		return;
	}
	response->ece = (struct rdma_ucm_ece){ mad->vendor_id, mad->modifier };
	conn->qp_num = mad->qpn;
	conn->responder_resources = mad->initiator_depth;
	conn->initiator_depth = mad->responder_resources;
	conn->flow_control = mad->flow_control;
	conn->retry_count = mad->retry_count;
	conn->rnr_retry_count = mad->rnr_retry_count;
	conn->srq = mad->srq;
	conn->private_data_len = size;
	memcpy(conn->private_data, mad->private_data, size);
}

static void learn_peer(struct cm_id *id, const struct mad *mad, uint32_t qpn)
{
	struct connection *conn = &id->conn;

	conn->remote_id = mad->local_id;
	conn->remote_guid = mad->guid;
	conn->remote_qpn = qpn;
	conn->sq_psn = mad->psn;
	conn->responder_resources = mad->initiator_depth;
	conn->initiator_depth = mad->responder_resources;
	conn->rnr_retry_count = mad->rnr_retry_count;
	connection_index(id);
}

static struct endpoint endpoint_in(const struct mad *req, const struct gid *ip, uint16_t port)
{
	struct endpoint endpoint = { .family = AF_INET6, .port = port, .addr = *ip };

	if (req->ip_version == 4) {
		endpoint.family = AF_INET;
		endpoint.addr = (struct gid){ .raw = { [10] = 0xff, 0xff } };
		memcpy(&endpoint.addr.raw[12], &ip->raw[12], 4);
	}
	return endpoint;
}

static struct cm_id *listener_for(const struct received *in)
{
	const struct mad *req = &in->mad;
	struct endpoint server = endpoint_in(req, &req->dst_ip, req->service_id & UINT16_MAX);

	if (req->service_id > UINT32_MAX || req->ip_header_version ||
	    (req->ip_version != 4 && req->ip_version != 6))
		return NULL;
	return find_listener(in->dev, req->service_id >> 16, &server);
}

/* The type of the QP on this side; 0 for a transport that there is none for. */
static enum ibv_qp_type requested_type(const struct mad *req)
{
	if (req->attribute == MAD_SIDR_REQ)
		return IBV_QPT_UD;
	if (req->transport == TRANSPORT_UC)
		return IBV_QPT_UC;
	if (req->transport != TRANSPORT_RC || req->extended_transport > EXTENDED_TRANSPORT_XRC)
		return 0;
	return req->extended_transport ? IBV_QPT_XRC_RECV : IBV_QPT_RC;
}

/* The path must lead back to the sender, or a request could aim our packets at a third party. */
static bool path_back(const struct received *in, struct cm_path *path)
{
	const struct mad *req = &in->mad;
	struct refusal why;

	if (req->attribute == MAD_SIDR_REQ)
		return !path_between(in->dev, &in->route.dst, &in->route.src, path, &why);
	if (path_between(in->dev, &req->remote_gid, &req->local_gid, path, &why) ||
	    !gid_equal(&path->route.dst, &in->route.src))
		return false;
	path->mtu = req->mtu;
	path->route.flow_label = req->flow_label;
	path->route.traffic_class = req->traffic_class;
	path->route.hop_limit = req->hop_limit;
	path->packet_life = req->ack_timeout ? req->ack_timeout - 1 : 0;
	return true;
}

static int report_request(const struct received *in, struct cm_id *listener,
			  const struct cm_path *path, struct refusal *why)
{
	const struct mad *req = &in->mad;
	struct cm_id *id = id_new(listener->channel, listener->owner, listener->port_space,
				  requested_type(req), why);
	struct cm_event *event;

	if (!id)
		return -ENOMEM;
	if (id_reserve_events(listener, 1, why) || connection_open(id, why)) {
		id_destroy(id);
		return -ENOMEM;
	}
	id->unreported = id->is_passive = true;
	id->dev = in->dev;
	id->src = endpoint_in(req, &req->dst_ip, listener->src.port);
	id->dst = endpoint_in(req, &req->src_ip, req->src_port);
	id->path = *path;
	connection_move(id, ID_REQ_RECEIVED);
	learn_peer(id, req, req->qpn);
	id->conn.transaction = req->transaction;
	id->conn.retry_count = req->retry_count;
	id->conn.ack_timeout = path->packet_life + 1;
	id->conn.timeout = protocol_time(req->local_cm_timeout);
	id->conn.max_retries = req->max_cm_retries;

	event = id_report(listener, EVENT_CONNECT_REQUEST, 0);
	event->request = id;
	event->response.id = id->handle;
	describe(event, req);
	return 0;
}

static void receive_new_request(const struct received *in)
{
	const struct mad *req = &in->mad;
	enum ibv_qp_type type = requested_type(req);
	struct cm_id *listener = listener_for(in);
	struct cm_path path = {};
	struct refusal why;

	if (!listener && early_hold(in))
		return;
	if (!listener) {
		refuse(&why, "cm-no-listener", 0, "nobody listens on port %u",
		       (uint16_t)req->service_id);
		turn_away(in, REJECT_INVALID_SERVICE_ID, why.text);
	} else if (!type) {
		turn_away(in, REJECT_INVALID_TRANSPORT, "its transport is not RC, UC or XRC");
	} else if (listener->qp_type && listener->qp_type != type) {
		turn_away(in, REJECT_CONSUMER, "the listener has another QP type");
	} else if (type != IBV_QPT_UD && (req->mtu < IBV_MTU_256 || req->mtu > IBV_MTU_4096)) {
		turn_away(in, REJECT_INVALID_MTU, "its path MTU is not 256 to 4096");
	} else if (!path_back(in, &path)) {
		turn_away(in, REJECT_INVALID_GID, "its GIDs are not this NIC's and the sender's");
	} else if (listener->events_waiting < listener->backlog) {
		/* The peer sends again what cannot be taken now. */
		if (report_request(in, listener, &path, &why))
			cm_report(in->cm, in->dev, listener->owner, &why);
		else
			early_explain(in, listener);
	} else if (type == IBV_QPT_UD) {
		turn_away(in, REJECT_CONSUMER, "the listener's backlog is full");
	} else {
		id_note(listener, NOTE_ROUTINE, "cm-backlog-full",
			"the backlog of %u on port %u is full, so %s has to send its REQ again",
			listener->backlog, listener->src.port, gid_format(&in->route.src).text);
	}
}

static void receive_req(const struct received *in)
{
	struct cm_id *id = find_by_sender(in);

	if (!id && !end_if_stale(in, in->mad.qpn))
		receive_new_request(in);
	else if (id && id->state == ID_REQ_RECEIVED)
		ask_for_time(id);
}

static void receive_sidr_req(const struct received *in)
{
	if (!find_by_sender(in))
		receive_new_request(in);
}

static void receive_mra(const struct received *in)
{
	struct cm_id *id = find_receiver(in);
	const struct mad *mra = &in->mad;

	if (!id || id->conn.extended ||
	    !((id->state == ID_REQ_SENT && mra->answers == ANSWERS_REQ) ||
	      (id->state == ID_REP_SENT && mra->answers == ANSWERS_REP)))
		return;
	id->conn.extended = true;
	connection_wait(id,
			protocol_time(mra->service_timeout) + protocol_time(id->conn.ack_timeout));
}

static void receive_rej(const struct received *in)
{
	struct cm_id *id = in->mad.remote_id ? find_receiver(in) : find_by_sender(in);

	if (!id)
		early_withdraw(in);
	if (!id || id->state > ID_DREQ_SENT)
		return;
	connection_move(id, ID_CLOSED);
	if (id->uid)
		describe(id_report(id, EVENT_REJECTED, (int)in->mad.reason), &in->mad);
}

static void receive_first_rep(const struct received *in, struct cm_id *id)
{
	const struct mad *rep = &in->mad;
	uint32_t qpn = id->qp_type == IBV_QPT_XRC_SEND ? rep->xrc_qpn : rep->qpn;
	struct cm_event *event;

	if (end_if_stale(in, qpn))
		return;
	connection_move(id, ID_REP_RECEIVED);
	learn_peer(id, rep, qpn);
	id->conn.ack_timeout = ack_timeout_for(rep->ack_delay, id->path.packet_life);
	event = id_report(id, EVENT_CONNECT_RESPONSE, 0);
	describe(event, rep);
	event->response.param.conn.qp_num = qpn;
}

static void receive_rep(const struct received *in)
{
	struct cm_id *id = find_receiver(in);

	if (!id)
		return;
	if (id->state == ID_REQ_SENT)
		receive_first_rep(in, id);
	else if (id->state == ID_REP_RECEIVED)
		ask_for_time(id);
	else if (id->state == ID_ESTABLISHED)
		answer(in, (struct mad){ .attribute = MAD_RTU });
}

static void receive_rtu(const struct received *in)
{
	struct cm_id *id = find_receiver(in);
	struct refusal why;

	if (id && id->state == ID_REP_SENT)
		connection_notify(id, &why);
}

/* The DREP waits until the application disconnects too, or destroys the id. */
static void receive_dreq(const struct received *in)
{
	struct cm_id *id = find_receiver(in);

	if (!id || id->state >= ID_TIMEWAIT) {
		answer(in, (struct mad){ .attribute = MAD_DREP });
		return;
	}
	if (id->conn.local_qpn != in->mad.qpn ||
	    (id->state != ID_REP_SENT && id->state != ID_ESTABLISHED && id->state != ID_DREQ_SENT))
		return;
	connection_move(id, ID_DREQ_RECEIVED);
	id->conn.transaction = in->mad.transaction;
	id_report(id, EVENT_DISCONNECTED, 0);
}

static void receive_drep(const struct received *in)
{
	struct cm_id *id = find_receiver(in);

	if (!id || (id->state != ID_DREQ_SENT && id->state != ID_DREQ_RECEIVED))
		return;
	if (id->state == ID_DREQ_SENT)
		id_report(id, EVENT_DISCONNECTED, 0);
	connection_move(id, ID_TIMEWAIT);
}

static void receive_sidr_rep(const struct received *in)
{
	struct cm_id *id = find_receiver(in);
	int status = (int)in->mad.reason;
	struct cm_event *event;

	if (!id || id->state != ID_REQ_SENT)
		return;
	connection_move(id, ID_CLOSED);
	if (status != SIDR_VALID) {
		describe(id_report(id, EVENT_UNREACHABLE, status), &in->mad);
		return;
	}
	event = id_report(id, EVENT_ESTABLISHED, 0);
	event->response.param.ud.qp_num = in->mad.qpn;
	event->response.param.ud.qkey = in->mad.qkey;
	describe(event, &in->mad);
	path_to_ah_attr(&id->path, &event->response.param.ud.ah_attr);
}

void connection_receive(const struct received *in)
{
	static void (*const handlers[])(const struct received *in) = {
		[MAD_REQ] = receive_req,	   [MAD_MRA] = receive_mra,
		[MAD_REJ] = receive_rej,	   [MAD_REP] = receive_rep,
		[MAD_RTU] = receive_rtu,	   [MAD_DREQ] = receive_dreq,
		[MAD_DREP] = receive_drep,	   [MAD_SIDR_REQ] = receive_sidr_req,
		[MAD_SIDR_REP] = receive_sidr_rep,
	};

	if (!gid_is_multicast(&in->route.dst))
		handlers[in->mad.attribute](in);
}
