/* What the files of the mlx5 kernel driver share. */
#pragma once

#include <rdma/mlx5-abi.h>

#include "hw/mlx5/queues.h"
#include "verbs/driver.h"
#include "verbs/mem/umem.h"

#define MLX5_INLINE_HEADER sizeof(struct mlx5_wqe_inl_data_seg)

struct mlx5_context {
	struct ucontext *uctx;
	uint32_t static_bfregs, low_latency_bfregs;
	uint32_t next_bfreg;
	struct event *clock_timer; /* once the clock's page is mapped */
	bool has_indirect_keys;

	/* QPs of growing inline size that were destroyed unused: a search for the limit. */
	uint32_t probes, probed_inline;
};

/* The number that the provider wants in the CQEs of a QP or an XRC SRQ. */
int mlx5_check_uidx(struct command *cmd, uint32_t uidx);
/* Checks the BlueFlame register that a thread domain chose. */
int mlx5_check_dynamic_bfreg(struct command *cmd, uint32_t index);
/* Gives the QP the register of its thread domain, or a shared one. Returns what the reply names. */
uint32_t mlx5_assign_bfreg(struct uqp *qp, const struct mlx5_ib_create_qp *req);

int mlx5_create_cq(struct command *cmd, struct ucq *cq, struct cq_config *config);
int mlx5_resize_cq(struct command *cmd, struct ucq *cq, uint32_t cqe);
int mlx5_create_srq(struct command *cmd, struct usrq *srq, struct srq_config *config);
int mlx5_create_qp(struct command *cmd, struct uqp *qp, struct qp_config *config);
void mlx5_destroy_qp(struct uqp *qp);
int mlx5_modify_qp(struct command *cmd, struct uqp *qp, struct ibv_qp_attr *attr, int mask);
void mlx5_describe_key_queue(struct key_queue *queue, struct cq_config *cq, struct qp_config *qp);
int mlx5_post_key_request(struct command *cmd, struct key_queue *queue,
			  const struct key_request *request);
int mlx5_check_model(const struct model *model, struct refusal *why);
extern const struct method mlx5_methods[];

/* The stride of a receive queue, as the provider and the kernel must both work it out. */
static inline uint64_t mlx5_recv_stride(uint64_t sges, bool has_header)
{
	return roundup_pow2((MAX(sges, 1) + has_header) * MLX5_DS);
}
