/* Builds uverbs ioctls, for what libibverbs would never send. */
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "tests/oracle/pool.h"

#define MAX_ATTRIBUTES 20

union request {
	struct ib_uverbs_ioctl_hdr header;
	char room[sizeof(struct ib_uverbs_ioctl_hdr) +
		  MAX_ATTRIBUTES * sizeof(struct ib_uverbs_attr)];
};

/* The basic objects, each of them in use, and a region. */
void make_busy_objects(void);

void request_init(union request *request, uint16_t object, uint16_t method);
/* A handle or a descriptor. */
struct ib_uverbs_attr *add_object(union request *request, uint16_t id, uint64_t value);
void add_number(union request *request, uint16_t id, uint64_t value, size_t size);
void add_input(union request *request, uint16_t id, const void *input, size_t size);
void add_output(union request *request, uint16_t id, void *output, size_t size);
/* These return 0 or an errno. */
int request_send(union request *request);
int destroy_by_handle(enum object_kind kind, uint32_t handle);

/* The driver's part of a request, with rings in the arena. */
struct mlx5_ib_create_cq cq_driver_args(void);
struct mlx5_ib_create_srq srq_driver_args(void);
struct mlx5_ib_create_qp qp_driver_args(bool has_rq);
struct ib_uverbs_qp_cap qp_cap_args(void);
