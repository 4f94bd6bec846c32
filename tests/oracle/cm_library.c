/* One connection with QPs through librdmacm, from the first id to the last event. */
#include <poll.h>
#include <rdma/rdma_cma.h>

#include "tests/oracle/cm_addresses.h"
#include "tests/oracle/pool.h"

/* The calls of librdmacm return -1 or, by mistake, an errno. */
static bool cm_result(int status)
{
	return status > 0 ? result(status) : result_of_status(status);
}

static void id_fields(struct rdma_cm_id *id)
{
	address_field("local", rdma_get_local_addr(id));
	address_field("peer", rdma_get_peer_addr(id));
	number_field("has_device", id->verbs != NULL);
	FIELD(*id, port_num);
	FIELD(id->route, num_paths);
	gid_field("sgid", &id->route.addr.addr.ibaddr.sgid);
	gid_field("dgid", &id->route.addr.addr.ibaddr.dgid);
	number_field("pkey", id->route.addr.addr.ibaddr.pkey);
	if (!id->route.path_rec)
		return;
	FIELD(*id->route.path_rec, mtu);
	FIELD(*id->route.path_rec, rate);
	FIELD(*id->route.path_rec, hop_limit);
	FIELD(*id->route.path_rec, traffic_class);
	FIELD(*id->route.path_rec, packet_life_time);
	FIELD(*id->route.path_rec, numb_path);
}

/* Shows the next event, and returns its id if it is of the expected type. */
static struct rdma_cm_id *expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	MUST(poll(&(struct pollfd){ channel->fd, POLLIN, 0 }, 1, PATIENCE_SECONDS * 1000) == 1);
	MUST(!rdma_get_cm_event(channel, &event));
	call("rdma_get_cm_event", 0);
	plain_arg("event", OF(event->event));
	result(0);
	FIELD(*event, status);
	FIELD(event->param.conn, private_data_len);
	bytes_field("private_data", event->param.conn.private_data,
		    event->param.conn.private_data_len);
	if (event->id->qp_type != IBV_QPT_UD) {
		FIELD(event->param.conn, responder_resources);
		FIELD(event->param.conn, initiator_depth);
	}
	id_fields(event->id);
	id = event->event == type ? event->id : NULL;
	rdma_ack_cm_event(event);
	return id;
}

static void create_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = { .cap = { 4, 4, 1, 1, 0 }, .qp_type = id->qp_type };

	MUST(!rdma_create_qp(id, NULL, &init));
	pool_add(QP, id->qp, &id->qp->handle);
}

/* The PSNs are random, and the flow label follows from an ephemeral port. */
static void show_qp(const struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	call("ibv_query_qp", 0);
	if (!result(ibv_query_qp(id->qp, &attr, IBV_QP_STATE, &init)))
		return;
	attr.rq_psn = attr.sq_psn = attr.ah_attr.grh.flow_label = 0;
	qp_fields(&attr);
}

static struct rdma_conn_param parameter_args(void)
{
	static const char text[256] = "hello";

	return (struct rdma_conn_param){
		.private_data = text,
		.private_data_len = arg("private_data_len", OF(0, 5, 56), OF(57, 137, 181, 197)),
		.responder_resources = arg("responder_resources", OF(0, 3, 16), OF(17, 255)),
		.initiator_depth = arg("initiator_depth", OF(0, 3, 16), OF(17, 255)),
		.retry_count = plain_arg("retry_count", OF(0, 5, 8)),
		.rnr_retry_count = plain_arg("rnr_retry_count", OF(0, 6, 8)),
	};
}

static struct rdma_cm_id *create_id(enum rdma_port_space port_space)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id = NULL;
	uint8_t tos, timeout;

	MUST(channel && !rdma_create_id(channel, &id, NULL, port_space));
	if (below(2))
		return id;
	call("rdma_set_option", 0);
	tos = plain_arg("tos", OF(0, 104));
	timeout = plain_arg("ack_timeout", OF(0, 18, 20));
	MUST(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, 1));
	cm_result(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
	return id;
}

static void start_listening(struct rdma_cm_id *listener)
{
	struct sockaddr_in6 address;

	call("rdma_bind_addr", 12);
	address = source_arg(SERVER_PORT);
	if (!cm_result(rdma_bind_addr(listener, (struct sockaddr *)&address)))
		return;
	id_fields(listener);
	call("rdma_listen", 0);
	if (cm_result(rdma_listen(listener, 1)))
		id_fields(listener);
}

static bool resolve(struct rdma_cm_id *client)
{
	struct sockaddr_in6 address;

	call("rdma_resolve_addr", 12);
	address = destination_arg();
	if (!cm_result(
		    rdma_resolve_addr(client, NULL, (struct sockaddr *)&address, ARP_TIMEOUT_MS)) ||
	    !expect(client->channel, RDMA_CM_EVENT_ADDR_RESOLVED))
		return false;
	call("rdma_resolve_route", 0);
	return cm_result(rdma_resolve_route(client, PATIENCE_SECONDS * 1000)) &&
	       expect(client->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

static void join_and_leave(struct rdma_cm_id *id)
{
	struct sockaddr_in6 group;

	call("rdma_join_multicast", 4);
	group = group_arg();
	if (!cm_result(rdma_join_multicast(id, (struct sockaddr *)&group, NULL)))
		return;
	expect(id->channel, RDMA_CM_EVENT_MULTICAST_JOIN);
	call("rdma_leave_multicast", 0);
	cm_result(rdma_leave_multicast(id, (struct sockaddr *)&group));
}

/* NULL if the request did not reach the listener. */
static struct rdma_cm_id *request(struct rdma_cm_id *client, struct rdma_cm_id *listener)
{
	struct pollfd fds[] = { { listener->channel->fd, POLLIN, 0 },
				{ client->channel->fd, POLLIN, 0 } };
	struct rdma_conn_param param;

	call("rdma_connect", 16);
	param = parameter_args();
	if (!cm_result(rdma_connect(client, &param)))
		return NULL;
	MUST(poll(fds, 2, PATIENCE_SECONDS * 1000) > 0);
	return expect(fds[0].revents ? listener->channel : client->channel,
		      RDMA_CM_EVENT_CONNECT_REQUEST);
}

static void answer(struct rdma_cm_id *server)
{
	struct rdma_conn_param param;

	if (below(6)) {
		call("rdma_accept", 12);
		param = parameter_args();
		if (cm_result(rdma_accept(server, &param)))
			return;
	}
	call("rdma_reject", 0);
	cm_result(rdma_reject(server, "no", 2));
}

static void disconnect(struct rdma_cm_id *first, struct rdma_cm_id *second)
{
	call("rdma_disconnect", 0);
	cm_result(rdma_disconnect(first));
	expect(second->channel, RDMA_CM_EVENT_DISCONNECTED);
	show_qp(second);
	call("rdma_disconnect", 0);
	cm_result(rdma_disconnect(second));
	expect(first->channel, RDMA_CM_EVENT_DISCONNECTED);
	show_qp(first);
}

void cm_library_sequence(void)
{
	enum rdma_port_space port_space = below(4) ? RDMA_PS_TCP : RDMA_PS_UDP;
	struct rdma_cm_id *listener = create_id(port_space), *client = create_id(port_space);
	struct rdma_cm_id *server;

	open_context();
	start_listening(listener);
	if (!resolve(client))
		return;
	create_qp(client);
	show_qp(client);
	if (port_space == RDMA_PS_UDP)
		join_and_leave(client);
	server = request(client, listener);
	if (!server)
		return;
	create_qp(server);
	answer(server);
	if (!expect(client->channel, RDMA_CM_EVENT_ESTABLISHED) || port_space == RDMA_PS_UDP)
		return;
	expect(server->channel, RDMA_CM_EVENT_ESTABLISHED);
	show_qp(client);
	show_qp(server);
	below(2) ? disconnect(client, server) : disconnect(server, client);
}
