/* What a driver must know of a ConnectX's queues and registers, beyond hw/queues.h. */
#pragma once

#include <infiniband/mlx5dv.h>

#include "hw/queues.h"

/* Every segment of a WQE is a whole number of these, and its `ds` counts them. */
#define MLX5_DS 16
/* The largest WQE that the control segment can describe. */
#define MLX5_MAX_WQE 1024
/* What fits 512 bytes after the control and address segments. Every chip reports this. */
#define MLX5_CHIP_MAX_SGE 30
/* The records count modulo 2^16, so a larger work queue could not tell full from empty. */
#define MLX5_MAX_RING 32768
/*
 * The first arming of a CQ writes 0 to its arm record. So a driver that relies on
 * nic_assume_cqs_rung() starts the record off with this, which is no arming.
 */
#define MLX5_NEVER_ARMED UINT32_MAX

/* A UAR page has two BlueFlame registers, and doorbells alternate between the halves of each. */
#define MLX5_BFREG_OFFSET 0x800
#define MLX5_BFREG_SIZE 512
/* A provider uses the two halves of a register by turns. */
#define MLX5_BF_BUFFER (MLX5_BFREG_SIZE / 2)
#define MLX5_BFREGS_PER_UAR 2
#define MLX5_DOORBELL_SLOTS (2 * MLX5_BFREGS_PER_UAR)
#define MLX5_DOORBELL_SLOT(slot) (MLX5_BFREG_OFFSET + (slot)*MLX5_BF_BUFFER)

/* Every doorbell record is two big-endian words. A CQ's ring_config names the first. */
#define MLX5_RECORD_SIZE 8
#define MLX5_RECORD_WORD(record, word) ((record) + (word) * sizeof(__be32))

enum {
	MLX5_CQ_SET_CI,
	MLX5_CQ_ARM_DB,
};

struct mlx5_qp_config {
	uint32_t uidx; /* what its CQEs carry */
	bool signatures;
	/* Short messages, and short responses, are delivered inside the CQE. */
	bool scatter_receives, scatter_responses;
	/* What the provider was asked for, which --strict holds it to. */
	uint32_t max_send_sge, max_inline_data;
};

struct mlx5_srq_config {
	uint32_t uidx;	/* of an XRC SRQ */
	bool is_cyclic; /* its WQEs are taken in order, and their links are ignored */
};

/* What a mini CQE holds beside its byte count, by its number in a CQ's context. */
enum mlx5_mini_format {
	MINI_CQE_HASH = 0,
	MINI_CQE_CHECKSUM = 1,
	MINI_CQE_CHECKSUM_AND_INDEX = 3,
};

/* The most CQEs that are compressed into one session. */
#define MLX5_MAX_COMPRESSED 64

struct mlx5_cq_config {
	bool is_collapsed; /* every CQE goes to the first entry */
	bool is_padded;	   /* all of a 128-byte entry is written */
	bool compresses;
	enum mlx5_mini_format mini_format;
};

/* The device clock at a time of the host's. */
static inline uint64_t mlx5_cycles(const struct model *model, uint64_t time)
{
	uint64_t khz = model->hca_core_clock;

	return time / MSEC * khz + time % MSEC * khz / MSEC;
}
