/* Raw commands on /dev/infiniband/rdma_cm: a few ids that find each other, in and out of order. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "tests/oracle/cm_addresses.h"
#include "tests/oracle/pool.h"

#include <rdma/rdma_user_cm.h>

#define STEPS 200
#define IDS 6
#define UNUSED_ID 0x7654

/* As in rdma_cma.h, which clashes with the kernel's header. */
enum {
	ADDR_RESOLVED = 0,
	ROUTE_RESOLVED = 2,
	CONNECT_REQUEST = 4,
	CONNECT_RESPONSE = 5,
	ESTABLISHED = 9,
	DISCONNECTED = 10,
	MULTICAST_JOIN = 12,
	TIMEWAIT_EXIT = 15,
};

typedef void step_fn(void);

static struct id {
	bool exists;
	uint32_t handle, join_handle;
	bool has_joined;
	bool awaits_answer;
	uint32_t type;
	uint32_t timewait_exits;
	/* What an orderly program would do next. */
	step_fn *next;
} ids[IDS], *id;

static int channel, marker_channel;
static uint32_t usual_port_space, usual_type, next_qpn;

static step_fn bind_ip, listen_id, resolve_ip, resolve_route, connect_id, answer, accept_id,
	establish, disconnect, destroy_id, query_route, join;

static int send_on(int fd, uint32_t number, const void *in, size_t in_size, size_t out_size)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		char body[512];
	} message = { .header = { number, in_size, out_size } };

	memcpy(message.body, in, in_size);
	return write(fd, &message, sizeof(message.header) + in_size) < 0 ? errno : 0;
}

#define SEND_ON(fd, name, in, out_size) \
	send_on(fd, RDMA_USER_CM_CMD_##name, &(in), sizeof(in), out_size)
#define SEND(name, in, out_size) result(SEND_ON(channel, name, in, out_size))

static bool take_event(int fd, struct rdma_ucm_event_resp *event, bool must_come)
{
	struct rdma_ucm_get_event cmd = { .response = (uintptr_t)event };

	if (must_come)
		MUST(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, PATIENCE_SECONDS * 1000) == 1);
	return !SEND_ON(fd, GET_EVENT, cmd, sizeof(*event));
}

static uint32_t create_marker(void)
{
	uint32_t handle;
	struct rdma_ucm_create_id cmd = { 1, (uintptr_t)&handle, .ps = RDMA_PS_UDP };

	MUST(!SEND_ON(marker_channel, CREATE_ID, cmd, sizeof(handle)));
	return handle;
}

static void destroy_marker(uint32_t handle)
{
	uint32_t reported;
	struct rdma_ucm_destroy_id cmd = { .response = (uintptr_t)&reported, .id = handle };

	MUST(!SEND_ON(marker_channel, DESTROY_ID, cmd, sizeof(reported)));
}

static void start_marker_listener(void)
{
	struct rdma_ucm_bind_ip bind = { .addr = own_address(MARKER_PORT), .id = create_marker() };
	struct rdma_ucm_listen listen = { .id = bind.id };

	MUST(!SEND_ON(marker_channel, BIND_IP, bind, 0));
	MUST(!SEND_ON(marker_channel, LISTEN, listen, 0));
}

/* MADs keep their order, so after this exchange an earlier MAD and its answer have both come. */
static void exchange_markers(void)
{
	uint32_t handle = create_marker();
	struct rdma_ucm_resolve_ip addr = { .dst_addr = own_address(MARKER_PORT),
					    .id = handle,
					    .timeout_ms = PATIENCE_SECONDS * 1000 };
	struct rdma_ucm_resolve_route route = { handle, addr.timeout_ms };
	struct rdma_ucm_connect connect = { .conn_param.valid = 1, .id = handle };
	struct rdma_ucm_event_resp event = { 0 };

	MUST(!SEND_ON(marker_channel, RESOLVE_IP, addr, 0) &&
	     take_event(marker_channel, &event, true));
	MUST(!SEND_ON(marker_channel, RESOLVE_ROUTE, route, 0) &&
	     take_event(marker_channel, &event, true));
	MUST(!SEND_ON(marker_channel, CONNECT, connect, 0) &&
	     take_event(marker_channel, &event, true));
	MUST(event.event == CONNECT_REQUEST);
	destroy_marker(event.id);
	MUST(take_event(marker_channel, &event, true));
	destroy_marker(handle);
}

static struct id *free_slot(void)
{
	for (struct id *slot = ids; slot < ids + IDS; slot++)
		if (!slot->exists)
			return slot;
	return NULL;
}

static void path_fields(const struct ib_uverbs_ah_attr *attr)
{
	gid_field("dgid", attr->grh.dgid);
	FIELD(attr->grh, sgid_index);
	FIELD(attr->grh, hop_limit);
	FIELD(attr->grh, traffic_class);
	number_field("has_flow_label", attr->grh.flow_label != 0);
	FIELD(*attr, dlid);
	FIELD(*attr, sl);
	FIELD(*attr, static_rate);
	FIELD(*attr, is_global);
	number_field("av_port", attr->port_num);
}

static void event_fields(const struct id *owner, const struct rdma_ucm_event_resp *event)
{
	const struct rdma_ucm_conn_param *conn = &event->param.conn;
	const struct rdma_ucm_ud_param *ud = &event->param.ud;

	number_field("status", (int32_t)event->status);
	FIELD(*event, ece.vendor_id);
	FIELD(*event, ece.attr_mod);
	if (owner->type == IBV_QPT_UD) {
		FIELD(*ud, qp_num);
		FIELD(*ud, qkey);
		FIELD(*ud, private_data_len);
		bytes_field("private_data", ud->private_data, ud->private_data_len);
		path_fields(&ud->ah_attr);
		return;
	}
	FIELD(*conn, qp_num);
	FIELD(*conn, private_data_len);
	bytes_field("private_data", conn->private_data, conn->private_data_len);
	FIELD(*conn, srq);
	FIELD(*conn, responder_resources);
	FIELD(*conn, initiator_depth);
	FIELD(*conn, flow_control);
	FIELD(*conn, retry_count);
	FIELD(*conn, rnr_retry_count);
}

static step_fn *step_after(const struct id *owner, const struct rdma_ucm_event_resp *event)
{
	switch (event->event) {
	case ADDR_RESOLVED:
		return owner->type == IBV_QPT_UD && below(2) ? join : resolve_route;
	case ROUTE_RESOLVED:
		return connect_id;
	case CONNECT_RESPONSE:
		return establish;
	case ESTABLISHED:
	case DISCONNECTED:
		return disconnect;
	default:
		return destroy_id;
	}
}

/* False for the end of time-wait, which comes when it likes. */
static bool show_event(const struct rdma_ucm_event_resp *event)
{
	struct id *owner = &ids[event->event == MULTICAST_JOIN ? id - ids : (long)event->uid - 1];

	if (event->event == TIMEWAIT_EXIT) {
		owner->timewait_exits++;
		return false;
	}
	call("event", 0);
	plain_arg("id", OF(owner - ids));
	plain_arg("event", OF(event->event));
	result(0);
	event_fields(owner, event);
	owner->awaits_answer = false;
	if (event->event != CONNECT_REQUEST)
		owner->next = step_after(owner, event);
	else if (free_slot())
		*free_slot() = (struct id){
			.exists = true, .handle = event->id, .type = owner->type, .next = answer
		};
	return true;
}

static void await_event(void)
{
	struct rdma_ucm_event_resp event;

	do
		MUST(take_event(channel, &event, true));
	while (!show_event(&event));
}

static void show_events(void)
{
	struct rdma_ucm_event_resp event;

	exchange_markers();
	while (take_event(channel, &event, false))
		show_event(&event);
}

/* Starts the line of a command on `id`. */
static uint32_t call_on_id(const char *name, unsigned int spread)
{
	call(name, spread);
	plain_arg("type", OF(id->type));
	if (next_is_odd() && !below(2)) {
		show_arg("id", true, "unused");
		return UNUSED_ID;
	}
	plain_arg("id", OF(id - ids));
	return id->handle;
}

static void create_id(void)
{
	struct rdma_ucm_create_id cmd = { .uid = id - ids + 1, .response = (uintptr_t)&id->handle };

	*id = (struct id){};
	call("CREATE_ID", 16);
	cmd.ps = arg("ps", OF(usual_port_space), OF(0, RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB));
	cmd.qp_type = arg("type", OF(usual_type), OF(IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD));
	id->exists = SEND(CREATE_ID, cmd, arg("out", OF(sizeof(id->handle)), OF(0)));
	if (!id->exists)
		return;
	id->next = id == ids || !below(4) ? bind_ip : resolve_ip;
	id->type = cmd.ps == RDMA_PS_IB	 ? cmd.qp_type :
		   cmd.ps == RDMA_PS_TCP ? IBV_QPT_RC :
					   IBV_QPT_UD;
}

static void destroy_id(void)
{
	uint32_t reported;
	struct rdma_ucm_destroy_id cmd = { .response = (uintptr_t)&reported };

	cmd.id = call_on_id("DESTROY_ID", 8);
	if (!SEND(DESTROY_ID, cmd, sizeof(reported)))
		return;
	number_field("events_reported", reported - id->timewait_exits);
	*id = (struct id){};
	show_events();
}

static void bind_ip(void)
{
	struct rdma_ucm_bind_ip cmd = { .id = call_on_id("BIND_IP", 8) };

	cmd.addr = source_arg(id == ids ? SERVER_PORT : ANY_PORT);
	if (SEND(BIND_IP, cmd, 0))
		id->next = id == ids ? listen_id : resolve_ip;
}

static void listen_id(void)
{
	struct rdma_ucm_listen cmd = { .id = call_on_id("LISTEN", 8) };

	cmd.backlog = arg("backlog", OF(0, 8), OF(1, -1));
	if (SEND(LISTEN, cmd, 0))
		id->next = NULL;
}

static void resolve_ip(void)
{
	struct rdma_ucm_resolve_ip cmd = { .id = call_on_id("RESOLVE_IP", 12),
					   .timeout_ms = ARP_TIMEOUT_MS };

	if (!below(4))
		cmd.src_addr = source_arg(ANY_PORT);
	cmd.dst_addr = destination_arg();
	if (SEND(RESOLVE_IP, cmd, 0))
		await_event();
}

static void resolve_route(void)
{
	struct rdma_ucm_resolve_route cmd = { .id = call_on_id("RESOLVE_ROUTE", 12) };

	cmd.timeout_ms = arg("timeout_ms", OF(1000), OF(0));
	if (SEND(RESOLVE_ROUTE, cmd, 0))
		await_event();
}

static void query_route(void)
{
	struct rdma_ucm_query_route_resp resp = {};
	const struct ib_user_path_rec *path = resp.ib_route;
	struct rdma_ucm_query cmd = { .response = (uintptr_t)&resp };

	cmd.id = call_on_id("QUERY_ROUTE", 8);
	if (!SEND(QUERY_ROUTE, cmd, arg("out", OF(sizeof(resp)), OF(0, sizeof(resp) - 8))))
		return;
	address_field("src", &resp.src_addr);
	address_field("dst", &resp.dst_addr);
	number_field("has_device", resp.node_guid != 0);
	FIELD(resp, num_paths);
	FIELD(resp, port_num);
	gid_field("sgid", path->sgid);
	gid_field("dgid", path->dgid);
	number_field("has_flow_label", path->flow_label != 0);
	FIELD(*path, dlid);
	FIELD(*path, slid);
	FIELD(*path, reversible);
	FIELD(*path, mtu);
	FIELD(*path, pkey);
	FIELD(*path, hop_limit);
	FIELD(*path, traffic_class);
	FIELD(*path, numb_path);
	FIELD(*path, sl);
	FIELD(*path, mtu_selector);
	FIELD(*path, rate_selector);
	FIELD(*path, rate);
	FIELD(*path, packet_life_time_selector);
	FIELD(*path, packet_life_time);
}

static struct rdma_ucm_conn_param parameter_args(struct rdma_ucm_ece *ece)
{
	struct rdma_ucm_conn_param param = {
		/* The kernel remembers a number through time-wait, so none is used twice. */
		.qp_num = next_qpn++,
		.qkey = arg("qkey", OF(0), OF(0x01234567, 5)),
		.private_data = "hello",
		.private_data_len = arg("private_data_len", OF(0, 5, 56),
					OF(57, 136, 137, 180, 181, 196, 197, 255)),
		.srq = plain_arg("srq", OF(0, 1)),
		.responder_resources = plain_arg("responder_resources", OF(0, 3, 255)),
		.initiator_depth = plain_arg("initiator_depth", OF(0, 4, 255)),
		.flow_control = arg("flow_control", OF(0, 1), OF(2)),
		.retry_count = plain_arg("retry_count", OF(0, 5, 8)),
		.rnr_retry_count = plain_arg("rnr_retry_count", OF(0, 6, 8)),
		.valid = 1,
	};

	ece->vendor_id = plain_arg("ece_vendor", OF(0, 0x15b3));
	ece->attr_mod = plain_arg("ece_options", OF(0, 9));
	return param;
}

static void connect_id(void)
{
	struct rdma_ucm_connect cmd;

	/* The request needs a slot. */
	if (!free_slot())
		return;
	cmd = (struct rdma_ucm_connect){ .id = call_on_id("CONNECT", 16) };
	cmd.conn_param = parameter_args(&cmd.ece);
	cmd.conn_param.valid = arg("valid", OF(1), OF(0));
	if (!SEND(CONNECT, cmd, 0))
		return;
	id->next = NULL;
	id->awaits_answer = true;
	await_event();
}

static void accept_id(void)
{
	struct rdma_ucm_accept cmd = { .uid = id - ids + 1, .id = call_on_id("ACCEPT", 12) };

	cmd.conn_param = parameter_args(&cmd.ece);
	if (SEND(ACCEPT, cmd, 0)) {
		id->next = NULL;
		id->awaits_answer = true;
	}
	show_events();
}

static void establish(void)
{
	struct rdma_ucm_accept cmd = { .id = call_on_id("ESTABLISH", 12) };

	if (SEND(ACCEPT, cmd, 0))
		id->next = disconnect;
	show_events();
}

static void reject(void)
{
	struct rdma_ucm_reject cmd = { .id = call_on_id("REJECT", 8), .private_data = "no" };

	cmd.private_data_len = arg("private_data_len", OF(0, 2), OF(136, 137, 148, 149));
	cmd.reason = arg("reason", OF(0, 28, 35), OF(1));
	if (SEND(REJECT, cmd, 0))
		id->next = destroy_id;
	show_events();
}

static void answer(void)
{
	below(5) ? accept_id() : reject();
}

static void disconnect(void)
{
	struct rdma_ucm_disconnect cmd = { .id = call_on_id("DISCONNECT", 12) };

	if (SEND(DISCONNECT, cmd, 0))
		id->next = below(2) ? destroy_id : NULL;
	show_events();
}

static void notify(void)
{
	struct rdma_ucm_notify cmd = { .id = call_on_id("NOTIFY", 8) };

	cmd.event = arg("event", OF(IBV_EVENT_COMM_EST), OF(0, IBV_EVENT_QP_FATAL));
	SEND(NOTIFY, cmd, 0);
	show_events();
}

static void init_qp_attr(void)
{
	struct ib_uverbs_qp_attr attr = {};
	struct rdma_ucm_init_qp_attr cmd = { .response = (uintptr_t)&attr };

	cmd.id = call_on_id("INIT_QP_ATTR", 8);
	cmd.qp_state = arg("state", OF(IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS), OF(0, 6, 7));
	if (!SEND(INIT_QP_ATTR, cmd, sizeof(attr)))
		return;
	FIELD(attr, qp_attr_mask);
	FIELD(attr, qp_state);
	FIELD(attr, path_mtu);
	FIELD(attr, qkey);
	FIELD(attr, dest_qp_num);
	FIELD(attr, qp_access_flags);
	path_fields(&attr.ah_attr);
	FIELD(attr, pkey_index);
	FIELD(attr, max_rd_atomic);
	FIELD(attr, max_dest_rd_atomic);
	FIELD(attr, min_rnr_timer);
	FIELD(attr, port_num);
	FIELD(attr, timeout);
	FIELD(attr, retry_cnt);
	FIELD(attr, rnr_retry);
}

static void set_option(void)
{
	int value;
	struct rdma_ucm_set_option cmd = { .optval = (uintptr_t)&value };
	bool is_byte;

	cmd.id = call_on_id("SET_OPTION", 12);
	cmd.level = arg("level", OF(RDMA_OPTION_ID), OF(2));
	cmd.optname = arg("name", OF(0, 1, 2, 3), OF(4));
	is_byte = cmd.optname == RDMA_OPTION_ID_TOS || cmd.optname == RDMA_OPTION_ID_ACK_TIMEOUT;
	cmd.optlen = arg("length", OF(is_byte ? 1 : 4), OF(0, 2));
	value = (int)plain_arg("value", is_byte ? OF(0, 18, 20, 104) : OF(0, 1));
	SEND(SET_OPTION, cmd, 0);
}

static void join(void)
{
	struct rdma_ucm_join_ip_mcast cmd = { .response = (uintptr_t)&id->join_handle, .uid = 1 };

	cmd.id = call_on_id("JOIN_IP_MCAST", 6);
	cmd.addr = group_arg();
	if (id->next == join)
		id->next = resolve_route;
	if (!SEND(JOIN_IP_MCAST, cmd, sizeof(id->join_handle)))
		return;
	id->has_joined = true;
	await_event();
}

static void leave(void)
{
	uint32_t reported;
	struct rdma_ucm_destroy_id cmd = { .response = (uintptr_t)&reported };

	call("LEAVE_MCAST", 0);
	cmd.id = plain_arg("joined", OF(id->has_joined)) ? id->join_handle : UNUSED_ID;
	id->has_joined = false;
	if (SEND(LEAVE_MCAST, cmd, sizeof(reported)))
		number_field("events_reported", reported);
}

/* The id moves to the channel that it is on. */
static void migrate(void)
{
	uint32_t reported;
	struct rdma_ucm_migrate_id cmd = { .response = (uintptr_t)&reported };
	int64_t from;

	cmd.id = call_on_id("MIGRATE_ID", 4);
	from = arg("from", OF(0), OF(-1, STDOUT_FILENO, 999));
	cmd.fd = from > 0 ? from : from ? marker_channel : channel;
	if (SEND(MIGRATE_ID, cmd, sizeof(reported)))
		number_field("events_reported", reported - id->timewait_exits);
}

static void malformed(void)
{
	static const char zeros[8];

	call("COMMAND", 0);
	result(send_on(channel,
		       plain_arg("number", OF(RDMA_USER_CM_CMD_CONNECT, RDMA_USER_CM_CMD_ACCEPT,
					      RDMA_USER_CM_CMD_GET_OPTION,
					      RDMA_USER_CM_CMD_JOIN_MCAST + 1, -1)),
		       zeros, sizeof(zeros), 0));
}

/*
 * If an id that awaits an answer rejects its own connection, as a failed accept does too, Linux
 * goes on sending its MAD, and destroying the id then takes over a minute.
 */
static void try_step(step_fn *step)
{
	if (!id->awaits_answer || (step != accept_id && step != establish && step != reject))
		step();
}

void cm_commands_sequence(void)
{
	static step_fn *const any_step[] = {
		bind_ip,     listen_id,	  resolve_ip,	resolve_route, connect_id,   accept_id,
		establish,   reject,	  disconnect,	notify,	       destroy_id,   join,
		leave,	     migrate,	  malformed,	set_option,    set_option,   set_option,
		query_route, query_route, init_qp_attr, init_qp_attr,  init_qp_attr, init_qp_attr,
	};

	open_context();
	channel = open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK);
	marker_channel = open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK);
	MUST(channel >= 0 && marker_channel >= 0);
	start_marker_listener();
	next_qpn = first_port() * 0x100;
	usual_port_space = one_of(OF(RDMA_PS_TCP, RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB));
	usual_type = one_of(OF(IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND));
	for (int i = 0; i < STEPS; i++) {
		/* The first id gets to listen early. A slot stays free for a request. */
		id = &ids[i < 4 ? 0 : below(IDS)];
		if (!id->exists && id < ids + IDS / 2)
			create_id();
		else if (id->next && below(5) < 3)
			id->next();
		else if (id->exists && (id->next || !below(id == ids ? 8 : 2)))
			try_step(any_step[below(ARRAY_SIZE(any_step))]);
	}
}
