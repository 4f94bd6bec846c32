/*
 * The driver's requests and responses. They grow at the end from release to release; these are the
 * parts that are newer than some installed copies of <rdma/hns-abi.h>.
 */
#pragma once

#include <assert.h>
#include <rdma/hns-abi.h>
#include <stddef.h>
#include <stdint.h>

#define HNS_CONFIG_INLINE_SIZES_EXT 1U /* HNS_ROCE_EXSGE_FLAGS */
#define HNS_SRQ_RECORD 1U	       /* HNS_ROCE_SRQ_CAP_RECORD_DB */
#define HNS_QP_NAMES_CONGESTION 1U     /* HNS_ROCE_CREATE_QP_MASK_CONGEST_TYPE */

struct hns_context_request {
	uint32_t config;
};

struct hns_context_response {
	uint32_t qp_tab_size, cqe_size;
	uint32_t srq_tab_size, reserved;  /* from release 35 */
	uint32_t config, max_inline_data; /* from release 46 */
};

struct hns_qp_request {
	uint64_t older[4];
	uint64_t comp_mask;
};

struct hns_srq_request {
	uint64_t older[3];
	uint32_t req_cap_flags;
};

struct hns_srq_response {
	uint32_t srqn, cap_flags;
};

static_assert(sizeof(struct hns_context_response) == 24, "as hns_roce_ib_alloc_ucontext_resp");
static_assert(offsetof(struct hns_qp_request, comp_mask) == 32, "as hns_roce_ib_create_qp");
static_assert(offsetof(struct hns_srq_request, req_cap_flags) == 24, "as hns_roce_ib_create_srq");
static_assert(sizeof(struct hns_srq_response) == 8, "as hns_roce_ib_create_srq_resp");
