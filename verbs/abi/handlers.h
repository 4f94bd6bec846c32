/* The handlers of the core's commands, for the dispatcher. */
#pragma once

#include <rdma/ib_user_verbs.h>

#include "verbs/abi/method.h"

/* As many as a small host's mlx5 has. They all behave alike. */
#define COMP_VECTORS 8

int cmd_get_context(struct command *cmd);
extern const struct method context_methods[];

int cmd_query_device(struct command *cmd);
int cmd_query_device_ex(struct command *cmd);
int cmd_query_port(struct command *cmd);
extern const struct method query_methods[];

int cmd_alloc_pd(struct command *cmd);
int cmd_dealloc_pd(struct command *cmd);
int cmd_open_xrcd(struct command *cmd);
int cmd_close_xrcd(struct command *cmd);

int cmd_create_ah(struct command *cmd);
int cmd_destroy_ah(struct command *cmd);
/* Checks an address vector, and gives a route that has no addresses. */
int check_path(struct command *cmd, const struct ibv_ah_attr *attr, struct route *route);
/* Also finds those, and gives the vector the hop limit of the route. */
int resolve_path(struct command *cmd, struct ibv_ah_attr *attr, struct route *route);

int cmd_create_comp_channel(struct command *cmd);
int cmd_create_cq(struct command *cmd);
int cmd_create_cq_ex(struct command *cmd);
int cmd_resize_cq(struct command *cmd);
int cmd_modify_cq_ex(struct command *cmd);
int cmd_destroy_cq(struct command *cmd);

int cmd_create_srq(struct command *cmd);
int cmd_create_xsrq(struct command *cmd);
int cmd_modify_srq(struct command *cmd);
int cmd_query_srq(struct command *cmd);
int cmd_destroy_srq(struct command *cmd);

int cmd_create_qp(struct command *cmd);
int cmd_create_qp_ex(struct command *cmd);
int cmd_open_qp(struct command *cmd);
int cmd_destroy_qp(struct command *cmd);
int cmd_attach_mcast(struct command *cmd);
int cmd_detach_mcast(struct command *cmd);
int cmd_modify_qp(struct command *cmd);
int cmd_modify_qp_ex(struct command *cmd);
int cmd_query_qp(struct command *cmd);

extern const struct method object_methods[];

/* Runs a handler for a native method, with the request and the response of its newest form. */
int run_write_form(struct command *cmd, int (*handler)(struct command *cmd), struct udata core);
#define RUN_WRITE_FORM(cmd, handler, req, resp) \
	run_write_form(cmd, handler,            \
		       (struct udata){ &(req), &(resp), sizeof(req), sizeof(resp), 0 })

/* What an extended command says it has filled in, of a response of `size` bytes. */
static inline uint32_t response_length(const struct command *cmd, size_t size)
{
	return MIN(cmd->core.out_length, size);
}

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}

extern const struct method fault_methods[];
