/* What the files of the mlx5 engine share. */
#pragma once

#include "hw/core/qp.h"
#include "hw/mlx5/rings.h"
#include "hw/mlx5/wqe.h"

enum segment {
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

/* Whom a finding goes to, and how it starts: "QP 0x11a: send". */
struct queue_name {
	struct nic *nic;
	owner_t owner;
	const char *object;
	uint32_t number;
	const char *side;
};

static inline struct queue_name qp_queue(const struct qp *qp, const char *side)
{
	return (struct queue_name){ qp->nic, qp->owner, "QP", qp->qpn, side };
}

/* Our own copy of a WQE, and the segments found in it so far. */
struct wqe {
	struct queue_name queue;
	uint16_t index;
	const uint8_t *bytes;
	uint32_t size, taken;
	uint32_t segments;
	struct {
		uint8_t kind, unit; /* where it starts, in units of MLX5_DS */
	} found[MLX5_MAX_WQE / MLX5_DS];

	/* The first finding, which waits until the whole WQE can be shown. */
	const struct field *bad;
	const uint8_t *bad_segment;
	struct refusal finding;
};

static inline const uint8_t *wqe_segment(const struct wqe *wqe, uint32_t i)
{
	return wqe->bytes + (size_t)wqe->found[i].unit * MLX5_DS;
}

void wqe_init(struct wqe *wqe, struct queue_name queue, uint16_t index, const uint8_t *bytes,
	      uint32_t size);
/* The next `size` bytes, or NULL if the WQE ends before them. */
const uint8_t *wqe_take(struct wqe *wqe, enum segment kind, uint32_t size);
/* Under --strict, notes that a field of one of its segments is wrong. */
void wqe_flag(struct wqe *wqe, const uint8_t *segment, const struct field *bad, const char *format,
	      ...) PRINTF(4, 5);
/* Shows the finding, if there is one. */
void wqe_report(const struct wqe *wqe);

/* For a send WQE that no correct provider writes: it fails, and is a finding as well. */
#define WQE_MALFORMED(wqe, wr, segment, bad, ...)                                          \
	do {                                                                               \
		send_wr_fail(wr, IBV_WC_LOC_QP_OP_ERR, "malformed-send-wqe", __VA_ARGS__); \
		wqe_flag(wqe, segment, bad, __VA_ARGS__);                                  \
	} while (0)

/* Like wqe_take(), for a segment that the opcode calls for. */
const uint8_t *wqe_need(struct wqe *wqe, struct send_wr *wr, enum segment kind, uint32_t size);

/* Queues the read of `count` entries from `index` on, which may wrap. */
int ring_read(struct nic *nic, const struct mlx5_ring *ring, uint32_t index, uint32_t count,
	      uint8_t *buf);
/* Queues the read of one word of a doorbell record. */
int record_read(struct nic *nic, uint64_t record, __be32 *buf);
/* Performs the queued reads. `error` is that of queueing them. */
int ring_sync(struct nic *nic, int error, struct refusal *why);
/* Takes a new value of the record, unless it announces more than the ring holds. */
int ring_advance(struct queue_name queue, struct mlx5_ring *ring, uint16_t posted,
		 struct refusal *why);

static inline uint16_t ring_waiting(const struct mlx5_ring *ring)
{
	return ring->posted - ring->fetched;
}

static inline uint32_t wqe_blocks(uint32_t size)
{
	return howmany(size, MLX5_SEND_WQE_BB);
}

/* A send's native_opcode also holds its length, which its CQE gives back to the ring. */
#define NATIVE_BLOCKS_SHIFT 8

/* `room` is the whole blocks at `bytes`: fewer than the WQE claims, if the record ends first. */
struct send_wr *mlx5_decode_send(struct qp *qp, uint16_t index, const uint8_t *bytes,
				 uint32_t room);
void mlx5_decode_umr(struct qp *qp, struct wqe *wqe, struct send_wr *wr);
/* A data pointer segment. */
struct sge mlx5_decode_sge(const uint8_t *segment);

int mlx5_set_up_qp(struct qp *qp, const struct qp_config *config, const void *vendor,
		   struct refusal *why);
int mlx5_set_up_srq(struct srq *srq, const struct srq_config *config, const void *vendor,
		    struct refusal *why);
int mlx5_set_up_cq(struct cq *cq, struct refusal *why);
void mlx5_write_uar(const struct uar *uar, uint32_t offset, uint64_t value);
int mlx5_fetch_recv(struct qp *qp, struct recv_list *list, unsigned int max, struct refusal *why);
int mlx5_fetch_srq(struct srq *srq, struct recv_wr **wr, struct refusal *why);
int mlx5_write_cqe(struct cq *cq, const struct completion *completion);
int mlx5_cq_unread(struct cq *cq, struct refusal *why);
int mlx5_end_cq_ring(struct cq *cq, struct refusal *why);
/* `word` is as in the arm record, and in the first half of the doorbell. */
void mlx5_arm_cq(struct cq *cq, __be32 word);
void mlx5_arm_cq_by_record(struct cq *cq);

/* The checks of --strict that decoding has no need of. */
void mlx5_check_send(struct qp *qp, struct wqe *wqe, const struct send_wr *wr);
void mlx5_check_recv(struct qp *qp, struct wqe *wqe);

/* No entry of a new ring may look like a completion. */
void mlx5_check_empty_ring(struct cq *cq);
void mlx5_check_record(struct qp *qp, const struct doorbells *doorbells);
/* Against the WQE that starts at sq.fetched. */
void mlx5_check_doorbells(struct qp *qp, const struct doorbells *doorbells, const uint8_t *ctrl,
			  uint32_t blocks);
