/* What the mlx5 engine keeps for each queue. The kernel half fills in the first part of each. */
#pragma once

#include <infiniband/mlx5dv.h>

#include "hw/engine/engine.h"
#include "hw/mem/mtt.h"
#include "hw/nic.h"

/* Every segment of a WQE is a whole number of these, and its `ds` counts them. */
#define MLX5_DS 16
/* The largest WQE that the control segment can describe. */
#define MLX5_MAX_WQE 1024
/* What fits 512 bytes after the control and address segments. Every chip reports this. */
#define MLX5_CHIP_MAX_SGE 30
/* The records count modulo 2^16, so a larger work queue could not tell full from empty. */
#define MLX5_MAX_RING 32768
#define MLX5_CI_MASK 0xffffffU
/* The first arm of a CQ writes 0, so the driver starts the arm record off with this. */
#define MLX5_NEVER_ARMED UINT32_MAX

/* A UAR page has two BlueFlame registers, and doorbells alternate between the halves of each. */
#define MLX5_BFREG_OFFSET 0x800
#define MLX5_BFREG_SIZE 512
#define MLX5_BFREGS_PER_UAR 2
#define MLX5_DOORBELL_SLOTS (2 * MLX5_BFREGS_PER_UAR)

/* Every doorbell record is two big-endian words. */
#define MLX5_RECORD_SIZE 8

enum {
	MLX5_CQ_SET_CI,
	MLX5_CQ_ARM_DB,
};

struct mlx5_ring {
	const struct mtt *buf;
	uint32_t offset;
	uint32_t count; /* of entries: a power of two, or 0 */
	uint8_t shift;

	uint16_t fetched; /* entries taken so far */
	uint16_t posted;  /* as of the last look at the record */
};

struct mlx5_qp_rings {
	struct mlx5_ring sq, rq;
	struct record record;
	uint32_t uidx;
	uint32_t send_to_cqe; /* a response of up to this many bytes is delivered inside the CQE */
	bool signatures;

	/* For --strict. The kernel's QP has none of these. */
	uint8_t *uar;
	const _Atomic uint32_t *provider_posts; /* no program has taken the rings over */
	uint32_t max_send_sge, max_inline_data;

	uint16_t retired; /* send blocks that a CQE has given back */
};

struct mlx5_srq_rings {
	struct mlx5_ring wqes;
	struct record record;
	uint32_t uidx;

	uint16_t next; /* the head of the list that the WQEs form */
};

struct mlx5_cq_rings {
	const struct mtt *buf;
	struct record record;
	uint32_t cqe_size;

	/* The provider steps over resize CQEs at once, but tells the record at its next poll. */
	uint32_t resize_cqes, resize_ci;
};

extern const struct engine mlx5_engine;

static inline _Atomic uint64_t *mlx5_doorbell_slot(uint8_t *uar, size_t slot)
{
	return (void *)(uar + MLX5_BFREG_OFFSET + slot * (MLX5_BFREG_SIZE / 2));
}

/* The device clock at a time of the host's. */
uint64_t mlx5_cycles(const struct nic *nic, uint64_t time);
/* Ends the CQ's present ring with a resize CQE. After it the caller changes `buf` and the depth. */
int mlx5_cq_end_ring(struct cq *cq);
/* For --strict: no entry of a new ring may look like a completion. */
void mlx5_check_empty_ring(struct cq *cq);
