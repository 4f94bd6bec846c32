/* librdmacm's boilerplate. A step that goes wrong fails the test. */
#pragma once

#include <rdma/rdma_cma.h>

#include "tests/support/emu.h"

#define CM_OK(call) ck_assert_msg(!(call), "%s: %s", #call, strerror(errno))
#define CM_FAILS(call, error)                   \
	do {                                    \
		ck_assert_int_eq((call), -1);   \
		ck_assert_int_eq(errno, error); \
	} while (0)

/* An acknowledged event. Its private data is in `data`. */
struct seen {
	struct rdma_cm_event event;
	uint8_t data[256];
};

struct sockaddr *address(const char *text, uint16_t port);
/* The address of a NIC of this test's daemon. */
const char *nic_address(const char *name);
/* On a channel of its own. */
struct rdma_cm_id *new_id(enum rdma_port_space space);
struct rdma_cm_id *listening_id(enum rdma_port_space space, const char *addr, uint16_t port);
/* With its address and route resolved. */
struct rdma_cm_id *routed_id(enum rdma_port_space space, const char *addr, uint16_t port);
void resolve(struct rdma_cm_id *id, const char *src, const char *dst, uint16_t port);
void give_qp(struct rdma_cm_id *id);
struct ibv_qp_attr query_qp(struct rdma_cm_id *id);
struct seen expect_event(struct rdma_cm_id *on, enum rdma_cm_event_type type, int status);
/* The next event must be a request. Its id gets a channel of its own. */
struct seen expect_request(struct rdma_cm_id *listener);
void expect_no_event(struct rdma_cm_id *on);
