/* What the files of the mlx5 engine share. */
#pragma once

#include "hw/core/qp.h"
#include "hw/mlx5/rings.h"
#include "hw/mlx5/wqe.h"

enum mlx5_segment {
	SEG_CTRL,
	SEG_XRC,
	SEG_AV,
	SEG_RADDR,
	SEG_ATOMIC,
	SEG_DATA,
	SEG_INLINE,
	SEG_UMR,
	SEG_MKC,
	SEG_KLM,
	SEG_REPEAT,
	SEG_STRIDE,
	SEG_SIGNATURE,
	SEG_NEXT,
};

/* A WQE, and the segments found in it so far. */
struct mlx5_wqe {
	struct wqe base;
	uint32_t size, taken;
	uint32_t segments;
	struct {
		uint8_t kind, unit; /* where it starts, in units of MLX5_DS */
	} found[MLX5_MAX_WQE / MLX5_DS];
};

static inline const uint8_t *mlx5_wqe_segment(const struct mlx5_wqe *wqe, uint32_t i)
{
	return wqe->base.bytes + (size_t)wqe->found[i].unit * MLX5_DS;
}

void mlx5_wqe_init(struct mlx5_wqe *wqe, const struct queue_name *queue, uint16_t index,
		   const uint8_t *bytes, uint32_t size);
/* The next `size` bytes, or NULL if the WQE ends before them. */
const uint8_t *mlx5_wqe_take(struct mlx5_wqe *wqe, enum mlx5_segment kind, uint32_t size);
/* The same for a segment that a send's opcode calls for: without it, the request fails. */
const uint8_t *mlx5_wqe_need(struct mlx5_wqe *wqe, enum mlx5_segment kind, uint32_t size);

static inline uint32_t mlx5_wqe_blocks(uint32_t size)
{
	return howmany(size, MLX5_SEND_WQE_BB);
}

/* A send's native_opcode also holds its length, which its CQE gives back to the ring. */
#define NATIVE_BLOCKS_SHIFT 8

/*
 * `room` is the whole blocks at `bytes`: fewer than the WQE claims, if the record ends first.
 * NULL if memory has run out.
 */
struct send_wr *mlx5_decode_send(struct qp *qp, uint16_t index, const uint8_t *bytes,
				 uint32_t room);
void mlx5_decode_umr(struct qp *qp, struct mlx5_wqe *wqe, struct send_wr *wr);
/* A data pointer segment. */
struct sge mlx5_decode_sge(const uint8_t *segment);

int mlx5_set_up_qp(struct qp *qp, const struct qp_config *config, const void *vendor,
		   struct refusal *why);
int mlx5_set_up_srq(struct srq *srq, const struct srq_config *config, const void *vendor,
		    struct refusal *why);
int mlx5_set_up_cq(struct cq *cq, const void *vendor, struct refusal *why);
void mlx5_write_uar(const struct uar *uar, uint32_t offset, const void *data, size_t size);
/* The firmware has the send queues of Ethernet. The first gives false if `sqn` names none. */
bool fw_ring_sq(const struct uar *uar, uint32_t sqn);
void fw_assume_sq_rung(struct nic *nic, uint32_t sqn, const struct uar *uar);
int mlx5_fetch_recv(struct qp *qp, struct recv_list *list, unsigned int max, struct refusal *why);
int mlx5_fetch_srq(struct srq *srq, struct recv_wr **wr, struct refusal *why);
int mlx5_srq_posted(struct srq *srq, struct refusal *why);
int mlx5_write_cqe(struct cq *cq, const struct completion *completion);
int mlx5_cq_unread(struct cq *cq, struct refusal *why);
int mlx5_end_cq_ring(struct cq *cq, struct refusal *why);
/* `word` is as in the arm record, and in the first half of the doorbell. */
void mlx5_arm_cq(struct cq *cq, __be32 word);
void mlx5_arm_cq_by_record(struct cq *cq);

/* The checks of --strict that decoding has no need of. */
void mlx5_check_send(struct qp *qp, struct mlx5_wqe *wqe, const struct send_wr *wr);
void mlx5_check_fence(struct qp *qp, struct mlx5_wqe *wqe, const struct send_wr *wr);
void mlx5_check_recv(struct qp *qp, struct mlx5_wqe *wqe);

/* No entry of a new ring may look like a completion. */
void mlx5_check_empty_ring(struct cq *cq);
void mlx5_check_record(struct qp *qp, const struct mlx5_doorbells *doorbells);
/* Against the ring, unless the WQE has been fetched and its place may have been used again. */
void mlx5_check_blueflame(struct qp *qp, const uint8_t *copy, size_t size);
/* Against the WQE that starts at sq.fetched. */
void mlx5_check_doorbells(struct qp *qp, const struct mlx5_doorbells *doorbells,
			  const uint8_t *ctrl, uint32_t blocks);
