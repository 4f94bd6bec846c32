#include "tests/verbs/cm/ids.h"

#include <stdlib.h>

#include "wire/addr.h"

#define RESOLVE_TIMEOUT_MS 2000

struct sockaddr *address(const char *text, uint16_t port)
{
	struct sockaddr_storage *storage = xzalloc(sizeof(*storage));
	struct gid gid;

	ck_assert(gid_parse(text, &gid));
	gid_to_sockaddr(&gid, port, storage);
	return (struct sockaddr *)storage;
}

const char *nic_address(const char *name)
{
	struct gid gid;

	memcpy(&gid, &rig_open(name)->gid, sizeof(gid));
	return strdup(gid_format(&gid).text);
}

struct rdma_cm_id *new_id(enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	CM_OK(rdma_create_id(RIG_NEW(rdma_create_event_channel()), &id, NULL, space));
	return id;
}

struct rdma_cm_id *listening_id(enum rdma_port_space space, const char *addr, uint16_t port)
{
	struct rdma_cm_id *id = new_id(space);

	CM_OK(rdma_bind_addr(id, address(addr, port)));
	CM_OK(rdma_listen(id, 0));
	return id;
}

void resolve(struct rdma_cm_id *id, const char *src, const char *dst, uint16_t port)
{
	CM_OK(rdma_resolve_addr(id, src ? address(src, 0) : NULL, address(dst, port),
				RESOLVE_TIMEOUT_MS));
	expect_event(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	CM_OK(rdma_resolve_route(id, RESOLVE_TIMEOUT_MS));
	expect_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

struct rdma_cm_id *routed_id(enum rdma_port_space space, const char *addr, uint16_t port)
{
	struct rdma_cm_id *id = new_id(space);

	resolve(id, NULL, addr, port);
	return id;
}

void give_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = {
		.qp_type = id->qp_type,
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_all = 1,
	};

	CM_OK(rdma_create_qp(id, NULL, &init));
}

struct ibv_qp_attr query_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	RIG_OK(ibv_query_qp(id->qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_TIMEOUT, &init));
	return attr;
}

struct seen expect_event(struct rdma_cm_id *on, enum rdma_cm_event_type type, int status)
{
	struct rdma_cm_event *event;
	struct seen seen = {};

	ck_assert_msg(rig_readable(on->channel->fd, rig_patience), "no %s", rdma_event_str(type));
	CM_OK(rdma_get_cm_event(on->channel, &event));
	ck_assert_str_eq(rdma_event_str(event->event), rdma_event_str(type));
	ck_assert_int_eq(event->status, status);
	seen.event = *event;
	if (event->param.conn.private_data_len)
		memcpy(seen.data, event->param.conn.private_data,
		       event->param.conn.private_data_len);
	CM_OK(rdma_ack_cm_event(event));
	return seen;
}

struct seen expect_request(struct rdma_cm_id *listener)
{
	struct seen seen = expect_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);

	ck_assert_ptr_eq(seen.event.listen_id, listener);
	CM_OK(rdma_migrate_id(seen.event.id, RIG_NEW(rdma_create_event_channel())));
	return seen;
}

void expect_no_event(struct rdma_cm_id *on)
{
	ck_assert(!rig_readable(on->channel->fd, 0));
}
