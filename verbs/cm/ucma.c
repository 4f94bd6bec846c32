/* /dev/infiniband/rdma_cm: each write() is one command, whose response goes to an address in it. */
#include <inttypes.h>
#include <linux/capability.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/cm/address.h"
#include "verbs/cm/connection.h"
#include "verbs/cm/describe.h"
#include "verbs/cm/early.h"
#include "verbs/cm/multicast.h"

struct ucma_call {
	struct call *call;
	struct cm *cm;
	struct channel *channel;
	struct cm_id *id;   /* if the command names one */
	struct device *dev; /* of that id, which the command may destroy */
	struct refusal *why;
	uint16_t out_length;
	/* Zero-padded, for callers that know an earlier, shorter form. */
	union {
		struct rdma_ucm_create_id create_id;
		struct rdma_ucm_destroy_id destroy_id;
		struct rdma_ucm_bind_ip bind_ip;
		struct rdma_ucm_resolve_ip resolve_ip;
		struct rdma_ucm_bind bind;
		struct rdma_ucm_resolve_addr resolve_addr;
		struct rdma_ucm_resolve_route resolve_route;
		struct rdma_ucm_query query;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_listen listen;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_reject reject;
		struct rdma_ucm_init_qp_attr init_qp_attr;
		struct rdma_ucm_get_event get_event;
		struct rdma_ucm_set_option set_option;
		struct rdma_ucm_notify notify;
		struct rdma_ucm_join_ip_mcast join_ip_mcast;
		struct rdma_ucm_join_mcast join_mcast;
		struct rdma_ucm_migrate_id migrate_id;
	};
};

static int respond(struct ucma_call *c, uint64_t address, const void *response, size_t size)
{
	return process_write(c->call->process, address, response, MIN(size, c->out_length));
}

/* Most responses are one number: a handle, or a count of reported events. */
static int respond_number(struct ucma_call *c, uint64_t address, uint32_t number)
{
	return respond(c, address, &number, sizeof(number));
}

static int find_id(struct ucma_call *c, const struct channel *channel, uint32_t handle)
{
	c->id = id_table_get(&c->cm->ids, handle);
	if (!c->id || c->id->unreported)
		return refuse(c->why, "cm-no-such-id", ENOENT, "there is no id %u", handle);
	if (c->id->channel != channel)
		return refuse(c->why, "cm-id-of-other-channel", EINVAL,
			      "id %u is on another channel", handle);
	c->dev = c->id->dev;
	c->id->owner = c->call->process->id;
	return 0;
}

static int refuse_af_ib(struct ucma_call *c)
{
	return refuse_as(c->why, NOTE_NOT_MODELLED, "cm-af-ib", EAFNOSUPPORT,
			 "AF_IB addresses are not modelled; use AF_INET or AF_INET6");
}

static int read_endpoint(struct ucma_call *c, const void *address, struct endpoint *endpoint)
{
	const struct sockaddr_in6 *addr = address;

	if (endpoint_from_sockaddr(addr, endpoint)) {
		endpoint->is_privileged =
			endpoint->port && endpoint->port < IPPORT_RESERVED &&
			process_is_capable(c->call->process, CAP_NET_BIND_SERVICE);
		return 0;
	}
	if (addr->sin6_family == AF_IB)
		return refuse_af_ib(c);
	return refuse(c->why, "cm-address-family", EINVAL,
		      "address family %u is not AF_INET or AF_INET6", addr->sin6_family);
}

/* The commands that take any family give each address with its size. */
static int check_size(struct ucma_call *c, const struct __kernel_sockaddr_storage *addr,
		      uint16_t size, uint32_t reserved)
{
	if (reserved)
		return refuse(c->why, "reserved-field", EINVAL, "a reserved field is set");
	if (!size || size != sockaddr_size(addr->ss_family))
		return refuse(c->why, "cm-address-size", EINVAL,
			      "no address of family %u has %u bytes", addr->ss_family, size);
	return 0;
}

static int create_id(struct ucma_call *c)
{
	const struct rdma_ucm_create_id *cmd = &c->create_id;
	enum ibv_qp_type type = cmd->qp_type;
	struct cm_id *id;
	int err;

	if (cmd->ps == RDMA_PS_TCP)
		type = IBV_QPT_RC;
	else if (cmd->ps == RDMA_PS_UDP || cmd->ps == RDMA_PS_IPOIB)
		type = IBV_QPT_UD;
	else if (cmd->ps != RDMA_PS_IB)
		return refuse(c->why, "cm-port-space", EINVAL,
			      "port space %#x is not RDMA_PS_TCP, UDP, IB or IPOIB", cmd->ps);
	id = id_new(c->channel, c->call->process->id, cmd->ps, type, c->why);
	if (!id)
		return -ENOMEM;
	id->uid = cmd->uid;
	err = respond_number(c, cmd->response, id->handle);
	if (err)
		id_destroy(id);
	return err;
}

static int destroy_id(struct ucma_call *c)
{
	uint32_t reported = c->id->events_reported;

	id_destroy(c->id);
	channel_update_readiness(c->channel);
	return respond_number(c, c->destroy_id.response, reported);
}

static int bind_ip(struct ucma_call *c)
{
	struct endpoint addr;
	int err = read_endpoint(c, &c->bind_ip.addr, &addr);

	return err ? err : id_bind(c->id, &addr, c->why);
}

/* The wildcard of AF_IB needs no NIC. The id that has it can go no further. */
static int bind_ib(struct ucma_call *c, const struct sockaddr_ib *ib)
{
	const struct endpoint any = { .family = AF_IB,
				      .port = be64toh(ib->service_id & ib->service_mask) };

	return gid_is_zero(&ib->addr) ? id_bind(c->id, &any, c->why) : refuse_af_ib(c);
}

static int bind_addr(struct ucma_call *c)
{
	const struct rdma_ucm_bind *cmd = &c->bind;
	struct sockaddr_ib ib;
	struct endpoint addr;
	int err = check_size(c, &cmd->addr, cmd->addr_size, cmd->reserved);

	if (err)
		return err;
	memcpy(&ib, &cmd->addr, sizeof(ib));
	if (ib.family == AF_IB)
		return bind_ib(c, &ib);
	err = read_endpoint(c, &cmd->addr, &addr);
	return err ? err : id_bind(c->id, &addr, c->why);
}

static int resolve(struct ucma_call *c, const void *src_addr, const void *dst_addr)
{
	struct endpoint src = {}, dst;
	int err = read_endpoint(c, dst_addr, &dst);

	if (!err && ((const struct sockaddr *)src_addr)->sa_family)
		err = read_endpoint(c, src_addr, &src);
	if (!err && c->id->src.family == AF_IB)
		err = refuse_af_ib(c);
	return err ? err : id_resolve_addr(c->id, &src, &dst, c->why);
}

static int resolve_ip(struct ucma_call *c)
{
	return resolve(c, &c->resolve_ip.src_addr, &c->resolve_ip.dst_addr);
}

static int resolve_addr(struct ucma_call *c)
{
	const struct rdma_ucm_resolve_addr *cmd = &c->resolve_addr;
	int err = check_size(c, &cmd->dst_addr, cmd->dst_size, cmd->reserved);

	if (!err && cmd->src_size)
		err = check_size(c, &cmd->src_addr, cmd->src_size, 0);
	return err ? err : resolve(c, &cmd->src_addr, &cmd->dst_addr);
}

static int resolve_route(struct ucma_call *c)
{
	if (!c->resolve_route.timeout_ms)
		return refuse(c->why, "cm-no-timeout", EINVAL,
			      "rdma_resolve_route needs a timeout_ms above 0");
	return id_resolve_route(c->id, c->why);
}

static int query_route(struct ucma_call *c)
{
	struct rdma_ucm_query_route_resp response;

	describe_route(c->id, &response);
	return respond(c, c->query.response, &response, sizeof(response));
}

static int require_room(struct ucma_call *c, size_t size)
{
	if (c->out_length >= size)
		return 0;
	return refuse(c->why, "cm-command-size", ENOSPC,
		      "the query has room for %u bytes; it needs %zu", c->out_length, size);
}

static int query_addresses(struct ucma_call *c, bool as_gids)
{
	struct rdma_ucm_query_addr_resp response;
	int err = require_room(c, offsetof(struct rdma_ucm_query_addr_resp, ibdev_index));

	describe_addresses(c->id, as_gids, &response);
	return err ? err : respond(c, c->query.response, &response, sizeof(response));
}

static int query_path(struct ucma_call *c)
{
	struct {
		uint32_t num_paths, reserved;
		struct ib_path_rec_data path;
	} response = {};
	size_t size = sizeof(struct rdma_ucm_query_path_resp);
	int err = require_room(c, size);

	response.num_paths = describe_path_data(c->id, &response.path);
	if (response.num_paths && c->out_length >= sizeof(response))
		size = sizeof(response);
	return err ? err : respond(c, c->query.response, &response, size);
}

static int query(struct ucma_call *c)
{
	switch (c->query.option) {
	case RDMA_USER_CM_QUERY_ADDR:
		return query_addresses(c, false);
	case RDMA_USER_CM_QUERY_GID:
		return query_addresses(c, true);
	case RDMA_USER_CM_QUERY_PATH:
		return query_path(c);
	default:
		return refuse(c->why, "cm-no-such-query", ENOSYS, "there is no query %u",
			      c->query.option);
	}
}

static int connect_id(struct ucma_call *c)
{
	if (!c->connect.conn_param.valid)
		return refuse(c->why, "cm-no-parameters", EINVAL, "CONNECT has no parameters");
	return connection_connect(c->id, &c->connect.conn_param, &c->connect.ece, c->why);
}

static int listen_id(struct ucma_call *c)
{
	int err = c->id->src.family == AF_IB ? refuse_af_ib(c) :
					       id_listen(c->id, c->listen.backlog, c->why);

	if (!err)
		early_release(c->cm, c->id->port_space, c->id->src.port);
	return err;
}

static int accept_id(struct ucma_call *c)
{
	int err = connection_accept(c->id, &c->accept.conn_param, &c->accept.ece, c->why);

	if (!err && c->accept.conn_param.valid)
		c->id->uid = c->accept.uid;
	return err;
}

static int reject_id(struct ucma_call *c)
{
	const struct rdma_ucm_reject *cmd = &c->reject;
	enum reject_reason reason = cmd->reason ? cmd->reason : REJECT_CONSUMER;

	if (reason != REJECT_CONSUMER && reason != REJECT_VENDOR_OPTION)
		return refuse(c->why, "cm-reject-reason", EINVAL,
			      "reject reason %u is not %u or %u", reason, REJECT_CONSUMER,
			      REJECT_VENDOR_OPTION);
	return connection_reject(c->id, reason, cmd->private_data, cmd->private_data_len, c->why);
}

static int disconnect_id(struct ucma_call *c)
{
	return connection_disconnect(c->id, c->why);
}

static int init_qp_attr(struct ucma_call *c)
{
	struct ib_uverbs_qp_attr attr = { .qp_state = c->init_qp_attr.qp_state };
	int err;

	if (attr.qp_state > IBV_QPS_ERR)
		return refuse(c->why, "cm-qp-state", EINVAL, "there is no QP state %u",
			      attr.qp_state);
	err = connection_qp_attr(c->id, &attr, c->why);
	return err ? err : respond(c, c->init_qp_attr.response, &attr, sizeof(attr));
}

static int get_event(struct ucma_call *c)
{
	struct cm_event *event = TAILQ_FIRST(&c->channel->events);
	int err = -EAGAIN;

	if (event)
		err = respond(c, c->get_event.response, &event->response, sizeof(event->response));
	if (!err) {
		event->id->events_reported++;
		if (event->request)
			event->request->unreported = false;
		cm_event_free(event);
	}
	channel_update_readiness(c->channel);
	return err;
}

static int apply_option(struct cm_id *id, uint32_t option, int value, struct refusal *why)
{
	switch (option) {
	case RDMA_OPTION_ID_TOS:
		id->tos = value;
		return 0;
	case RDMA_OPTION_ID_REUSEADDR:
		if (value ? id->state == ID_LISTENING : id->state != ID_IDLE)
			return id_out_of_order(id, "RDMA_OPTION_ID_REUSEADDR", "a new id", why);
		id->reuse_addr = value;
		return 0;
	case RDMA_OPTION_ID_AFONLY:
		if (id->state > ID_BOUND)
			return id_out_of_order(id, "RDMA_OPTION_ID_AFONLY", "a new or a bound id",
					       why);
		id->af_only = value;
		id->af_only_set = true;
		return 0;
	default:
		if (id->qp_type != IBV_QPT_RC && id->qp_type != IBV_QPT_XRC_SEND)
			return refuse_as(why, NOTE_ROUTINE, "cm-ack-timeout-type", EINVAL,
					 "RDMA_OPTION_ID_ACK_TIMEOUT is for RC and XRC_SEND ids");
		id->ack_timeout = value;
		id->ack_timeout_set = true;
		return 0;
	}
}

static int set_option(struct ucma_call *c)
{
	static const uint32_t sizes[] = {
		[RDMA_OPTION_ID_TOS] = sizeof(uint8_t),
		[RDMA_OPTION_ID_REUSEADDR] = sizeof(int),
		[RDMA_OPTION_ID_AFONLY] = sizeof(int),
		[RDMA_OPTION_ID_ACK_TIMEOUT] = sizeof(uint8_t),
	};
	const struct rdma_ucm_set_option *cmd = &c->set_option;
	union {
		uint8_t byte;
		int word;
	} value;

	if (cmd->level == RDMA_OPTION_IB && cmd->optname == RDMA_OPTION_IB_PATH)
		return refuse_as(c->why, NOTE_NOT_MODELLED, "cm-ib-path", EOPNOTSUPP,
				 "RDMA_OPTION_IB_PATH is not modelled; use rdma_resolve_route");
	if (cmd->level != RDMA_OPTION_ID || cmd->optname >= ARRAY_SIZE(sizes))
		return refuse(c->why, "cm-no-such-option", ENOSYS,
			      "there is no option %u at level %u", cmd->optname, cmd->level);
	if (cmd->optlen != sizes[cmd->optname])
		return refuse(c->why, "cm-option-size", EINVAL,
			      "option %u takes a %u-byte value, and this one has %u", cmd->optname,
			      sizes[cmd->optname], cmd->optlen);
	if (process_read(c->call->process, cmd->optval, &value, cmd->optlen))
		return -EFAULT;
	return apply_option(c->id, cmd->optname, cmd->optlen == 1 ? value.byte : value.word,
			    c->why);
}

static int notify(struct ucma_call *c)
{
	if (c->notify.event != IBV_EVENT_COMM_EST)
		return refuse(c->why, "cm-notify-event", EINVAL,
			      "rdma_notify of event %u: it takes IBV_EVENT_COMM_EST",
			      c->notify.event);
	return connection_notify(c->id, c->why);
}

static int join(struct ucma_call *c, const void *addr, uint64_t uid, uint64_t response)
{
	struct membership *membership;
	struct endpoint group;
	int err = read_endpoint(c, addr, &group);

	if (!err)
		err = multicast_join(c->id, &group, uid, &membership, c->why);
	if (err)
		return err;
	err = respond_number(c, response, membership->handle);
	if (err) {
		multicast_leave(membership);
		channel_update_readiness(c->channel);
	}
	return err;
}

static int join_ip_group(struct ucma_call *c)
{
	const struct rdma_ucm_join_ip_mcast *cmd = &c->join_ip_mcast;

	return join(c, &cmd->addr, cmd->uid, cmd->response);
}

/* On RoCE, a full member differs from one that only sends in that the library attaches its QP. */
static int join_group(struct ucma_call *c)
{
	const struct rdma_ucm_join_mcast *cmd = &c->join_mcast;
	int err = check_size(c, &cmd->addr, cmd->addr_size, 0);

	if (!err && cmd->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED)
		err = refuse(c->why, "cm-join-flags", EINVAL, "join_flags %u are unknown",
			     cmd->join_flags);
	return err ? err : join(c, &cmd->addr, cmd->uid, cmd->response);
}

static int leave_group(struct ucma_call *c)
{
	struct membership *membership = id_table_get(&c->cm->memberships, c->destroy_id.id);
	uint32_t reported;

	if (!membership || membership->id->channel != c->channel)
		return refuse(c->why, "cm-no-such-join", membership ? EINVAL : ENOENT,
			      "this channel has no multicast join %u", c->destroy_id.id);
	reported = !membership->event;
	multicast_leave(membership);
	channel_update_readiness(c->channel);
	return respond_number(c, c->destroy_id.response, reported);
}

/* It is written to the new channel, and names the old one. */
static int migrate_id(struct ucma_call *c)
{
	struct file *file = call_file(c->call, (int)c->migrate_id.fd, FILE_RDMA_CM);
	struct channel *from;
	struct stat st;
	int err;

	if (!file)
		return refuse(c->why, "cm-not-a-channel",
			      call_fstat(c->call, (int)c->migrate_id.fd, &st) ? ENOENT : EINVAL,
			      "descriptor %u is not an rdma_cm channel", c->migrate_id.fd);
	from = container_of(file, struct channel, file);
	err = find_id(c, from, c->migrate_id.id);
	if (err)
		return err;
	id_migrate(c->id, c->channel);
	channel_update_readiness(from);
	channel_update_readiness(c->channel);
	return respond_number(c, c->migrate_id.response, c->id->events_reported);
}

#define NO_ID UINT16_MAX
#define TAKES(type) sizeof(struct rdma_ucm_##type), NO_ID
#define TAKES_ID(type) sizeof(struct rdma_ucm_##type), offsetof(struct rdma_ucm_##type, id)
#define TAKES_ID_AND_ECE(type) \
	offsetof(struct rdma_ucm_##type, ece), offsetof(struct rdma_ucm_##type, id)

static const struct command_desc {
	int (*handler)(struct ucma_call *c);
	uint16_t min_in, id_offset, min_out;
} commands[] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = { create_id, TAKES(create_id), sizeof(uint32_t) },
	[RDMA_USER_CM_CMD_DESTROY_ID] = { destroy_id, TAKES_ID(destroy_id), sizeof(uint32_t) },
	[RDMA_USER_CM_CMD_BIND_IP] = { bind_ip, TAKES_ID(bind_ip), 0 },
	[RDMA_USER_CM_CMD_RESOLVE_IP] = { resolve_ip, TAKES_ID(resolve_ip), 0 },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { resolve_route, TAKES_ID(resolve_route), 0 },
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = { query_route, TAKES_ID(query),
					   offsetof(struct rdma_ucm_query_route_resp,
						    ibdev_index) },
	[RDMA_USER_CM_CMD_CONNECT] = { connect_id, TAKES_ID_AND_ECE(connect), 0 },
	[RDMA_USER_CM_CMD_LISTEN] = { listen_id, TAKES_ID(listen), 0 },
	[RDMA_USER_CM_CMD_ACCEPT] = { accept_id, TAKES_ID_AND_ECE(accept), 0 },
	[RDMA_USER_CM_CMD_REJECT] = { reject_id, TAKES_ID(reject), 0 },
	[RDMA_USER_CM_CMD_DISCONNECT] = { disconnect_id, TAKES_ID(disconnect), 0 },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { init_qp_attr, TAKES_ID(init_qp_attr),
					    sizeof(struct ib_uverbs_qp_attr) },
	[RDMA_USER_CM_CMD_GET_EVENT] = { get_event, TAKES(get_event),
					 offsetof(struct rdma_ucm_event_resp, reserved) },
	[RDMA_USER_CM_CMD_SET_OPTION] = { set_option, TAKES_ID(set_option), 0 },
	[RDMA_USER_CM_CMD_NOTIFY] = { notify, TAKES_ID(notify), 0 },
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = { join_ip_group, TAKES_ID(join_ip_mcast),
					     sizeof(uint32_t) },
	[RDMA_USER_CM_CMD_LEAVE_MCAST] = { leave_group, TAKES(destroy_id), sizeof(uint32_t) },
	[RDMA_USER_CM_CMD_MIGRATE_ID] = { migrate_id, TAKES(migrate_id), sizeof(uint32_t) },
	[RDMA_USER_CM_CMD_QUERY] = { query, TAKES_ID(query), 0 },
	[RDMA_USER_CM_CMD_BIND] = { bind_addr, TAKES_ID(bind), 0 },
	[RDMA_USER_CM_CMD_RESOLVE_ADDR] = { resolve_addr, TAKES_ID(resolve_addr), 0 },
	[RDMA_USER_CM_CMD_JOIN_MCAST] = { join_group, TAKES_ID(join_mcast), sizeof(uint32_t) },
};

static int dispatch(struct ucma_call *c, const struct rdma_ucm_cmd_hdr *header, uint64_t body)
{
	const struct command_desc *desc;
	char *in = (char *)&c->create_id;
	size_t room = sizeof(*c) - offsetof(struct ucma_call, create_id);
	uint32_t handle;
	int err;

	if (header->cmd >= ARRAY_SIZE(commands) || !commands[header->cmd].handler)
		return refuse_as(c->why, NOTE_NOT_MODELLED, "cm-command-not-modelled",
				 header->cmd < ARRAY_SIZE(commands) ? ENOSYS : EINVAL,
				 "Linux 6.12 has no command %u", header->cmd);
	desc = &commands[header->cmd];
	if (header->in < desc->min_in || header->out < desc->min_out)
		return refuse(c->why, "cm-command-size",
			      header->in < desc->min_in ? EINVAL : ENOSPC,
			      "command %u has %u bytes and room for %u; it needs %u and %u",
			      header->cmd, header->in, header->out, desc->min_in, desc->min_out);
	if (process_read(c->call->process, body, in, MIN(header->in, room)))
		return -EFAULT;
	c->out_length = header->out;
	if (desc->id_offset != NO_ID) {
		memcpy(&handle, in + desc->id_offset, sizeof(handle));
		err = find_id(c, c->channel, handle);
		if (err)
			return err;
		if (c->id->is_removed && desc->handler != destroy_id)
			return refuse(c->why, "device-removed", ENXIO,
				      "the id's device was removed; it can only be destroyed");
	}
	return desc->handler(c);
}

static int take_command(struct ucma_call *c, uint64_t buf, uint64_t length)
{
	struct rdma_ucm_cmd_hdr header = {};

	if (length >= sizeof(header) &&
	    process_read(c->call->process, buf, &header, sizeof(header)))
		return -EFAULT;
	if (length < sizeof(header) + header.in || length > INT32_MAX)
		return refuse(c->why, "cm-write-size", EINVAL,
			      "a write of %" PRIu64 " bytes does not fit its command of %zu",
			      length, sizeof(header) + header.in);
	return dispatch(c, &header, buf + sizeof(header));
}

static int channel_write(struct file *file, struct call *call, uint64_t buf, uint64_t length)
{
	struct refusal why = { 0 };
	struct ucma_call c;
	int err;

	memset(&c, 0, sizeof(c));
	c.call = call;
	c.cm = file->kernel->cm;
	c.channel = container_of(file, struct channel, file);
	c.why = &why;
	err = take_command(&c, buf, length);
	if (err && why.name && !call->wanted_fd)
		cm_report(c.cm, c.dev, call->process->id, &why);
	return err ? err : (int)length;
}

static void channel_release(struct file *file)
{
	struct channel *channel = container_of(file, struct channel, file);
	struct cm_event *event;

	/* First the events, which point at the requests that nobody has seen. */
	while ((event = TAILQ_FIRST(&channel->events)))
		cm_event_free(event);
	while (!LIST_EMPTY(&channel->ids))
		id_destroy(LIST_FIRST(&channel->ids));
	file_fini(file);
	free(channel);
}

int cm_open(struct call *call)
{
	static const struct file_ops ops = { .write = channel_write, .release = channel_release };
	struct channel *channel = calloc(1, sizeof(*channel));
	int fd;

	if (!channel)
		return refuse_memory(&call->why, "an rdma_cm channel");
	fd = file_init(&channel->file, call->kernel, FILE_RDMA_CM, &ops, &call->why);
	if (fd < 0) {
		free(channel);
		return fd;
	}
	TAILQ_INIT(&channel->events);
	call_give_fd(call, fd, 0, 0);
	return 0;
}
