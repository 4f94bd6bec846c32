/* The parts of the hns kernel driver. */
#pragma once

#include <rdma/ib_user_verbs.h>

#include "hw/hns/queues.h"
#include "verbs/driver.h"
#include "verbs/hns/releases.h"
#include "verbs/mem/umem.h"

/* libhns makes no ring of WQEs or CQEs smaller. */
#define HNS_MIN_DEPTH 64U
#define HNS_MAX_SL 7U

struct hns_context {
	enum libhns_abi abi;
	/* The extended SGE ring is sized for max_inline_data too, as agreed at GET_CONTEXT. */
	bool inline_sizes_ext;
};

static inline struct hns_context *hns_context(const struct ucontext *uctx)
{
	return uctx->driver_data;
}

/* The bytes that a ring takes in its buffer. */
static inline uint32_t hns_ring_bytes(uint32_t depth, unsigned int shift)
{
	return align_up((uint64_t)depth << shift, HNS_PAGE_SIZE);
}

/* The SGEs in each receive WQE, or 0 if `asked` is more than libhns makes of `limit`. */
uint32_t hns_recv_sges(const struct command *cmd, uint32_t asked, uint32_t limit);

int hns_create_cq(struct command *cmd, struct ucq *cq, struct cq_config *config);

int hns_create_srq(struct command *cmd, struct usrq *srq, struct srq_config *config);
uint64_t hns_srq_doorbell(const struct usrq *srq);

int hns_create_qp(struct command *cmd, struct uqp *qp, struct qp_config *config);
int hns_modify_qp(struct command *cmd, struct uqp *qp, struct ibv_qp_attr *attr, int mask);
void hns_query_qp(const struct uqp *qp, struct ib_uverbs_query_qp_resp *resp);

int hns_check_ah(struct command *cmd);
int hns_check_sl(struct command *cmd, unsigned int sl);

/* What libhns lets one send WR of a QP have. */
struct hns_send_limits {
	uint32_t sges;
	uint32_t ext_inline; /* bytes in the extended SGE ring */
};

struct hns_send_limits hns_send_limits(const struct uqp *qp);

void hns_describe_key_queue(struct key_queue *queue, struct cq_config *cq, struct qp_config *qp);
int hns_post_key_request(struct command *cmd, struct key_queue *queue,
			 const struct key_request *request);
