/* What the mlx5 engine keeps for each queue. */
#pragma once

#include "hw/engine/ring.h"
#include "hw/mlx5/queues.h"

struct cq;

#define MLX5_CI_MASK 0xffffffU

/* The latest doorbells of a QP: each is the first two words of a control segment. */
struct mlx5_doorbells {
	uint64_t values[MLX5_DOORBELL_SLOTS];
	unsigned int count;
};

/* The latest UMR that no later WQE has waited for. */
struct mlx5_unfenced_umr {
	bool exists, invalidates;
	uint16_t index;
	uint32_t key;
};

struct mlx5_qp_rings {
	struct wqe_ring sq, rq;
	uint32_t uidx;
	uint32_t send_to_cqe; /* a response of up to this many bytes is delivered inside the CQE */
	bool signatures;

	/* For --strict. */
	uint32_t max_send_sge, max_inline_data;
	struct mlx5_doorbells doorbells; /* since the record was last read */
	uint16_t retired;		 /* send blocks that a CQE has given back */
	struct mlx5_unfenced_umr unfenced_umr;
};

struct mlx5_srq_rings {
	struct wqe_ring wqes;
	uint32_t uidx;
	uint16_t next; /* the head of the list that the WQEs form */
	bool is_cyclic;
};

struct mlx5_cq_rings {
	struct mlx5_cq_config config;
	/* The provider steps over resize CQEs at once, but tells the record at its next poll. */
	uint32_t resize_cqes, resize_ci;
};

/* For Ethernet queues, between cq_begin_entry() and cq_end_entry(). This sets its owner bit. */
int mlx5_put_cqe(struct cq *cq, const struct mlx5_cqe64 *cqe);
/* The 64 bytes of mini CQEs that lie `ahead` entries past the next. */
int mlx5_put_mini_cqes(struct cq *cq, uint32_t ahead, const void *array);

extern const struct engine mlx5_engine;
