/* What the files of the mlx5 kernel driver share. */
#pragma once

#include <rdma/mlx5-abi.h>
#include <unistd.h>

#include "hw/keys.h"
#include "hw/mlx5/queues.h"
#include "verbs/driver.h"
#include "verbs/mem/umem.h"

#define MLX5_INLINE_HEADER sizeof(struct mlx5_wqe_inl_data_seg)

#define MAX_STATIC_BFREGS 512
#define DYNAMIC_BFREGS 1024

/* The pages that a context can map. UAR objects take the place of the first two kinds. */
enum {
	FIRST_STATIC_PAGE,
	FIRST_DYNAMIC_PAGE = MAX_STATIC_BFREGS / MLX5_BFREGS_PER_UAR,
	MLX5_DOORBELL_PAGES = FIRST_DYNAMIC_PAGE + DYNAMIC_BFREGS / MLX5_BFREGS_PER_UAR,
	CLOCK_PAGE = MLX5_DOORBELL_PAGES,
	FIRST_DM_PAGE,
	UAR_PAGES = FIRST_DM_PAGE + DEVICE_MEMORY_SPACE / (4 * KiB),
};

/* The first of the mmap commands whose offsets the kernel hands out. */
#define MLX5_MMAP_UAR_OBJECT 9
/* MLX5_IB_ATTR_CREATE_CQ_UAR_INDEX, which older headers lack, comes after the driver's data. */
#define MLX5_ATTR_CQ_UAR (UVERBS_ATTR_UHW_OUT + 1)

/* An OBJECT_UAR. */
struct mlx5_uar {
	struct uobject base;
	uint32_t number; /* on the NIC; the provider's page_id */
	uint32_t page;	 /* of the context */
};

LIST_HEAD(subscriptions, subscription);

struct mlx5_context {
	struct ucontext *uctx;
	uint16_t uid; /* in the firmware */
	bool has_devx;
	struct subscriptions subscriptions; /* to the events of no object */
	uint32_t transport_domain, tis;	    /* 0 until its first raw packet QP */
	bool has_uar_objects;		    /* in place of static UARs */
	struct mlx5_uar *uars[MLX5_DOORBELL_PAGES];
	uint32_t static_bfregs, low_latency_bfregs;
	uint32_t next_bfreg;
	struct event *clock_timer; /* once the clock's page is mapped */
	bool has_indirect_keys;

	/* QPs of growing inline size that were destroyed unused: a search for the limit. */
	uint32_t probes, probed_inline;
};

int mlx5_alloc_context(struct command *cmd);
void mlx5_free_context(struct ucontext *uctx);
int mlx5_query_context(struct command *cmd);
int64_t mlx5_mmap(struct command *cmd, uint64_t offset, uint64_t length);
/* Where the device memory that starts at that page of the card's lies among the context's pages. */
int64_t mlx5_map_dm(struct command *cmd, uint32_t page, uint64_t length);

/* Refuses a driver request that sets anything past its first `known` bytes. */
int mlx5_check_tail(struct command *cmd, size_t known, int code);
/* The number that the provider wants in the CQEs of a QP or an XRC SRQ. */
int mlx5_check_uidx(struct command *cmd, uint32_t uidx);
/* What an application passes to mmap for that command and index. */
uint64_t mlx5_mmap_offset(uint8_t command, uint16_t index);
/* NULL, with an explaining line, unless the context has a UAR object with that number. */
struct mlx5_uar *mlx5_find_uar(struct command *cmd, uint32_t number);
/* Gives the QP the UAR or the register that it names, or a shared one, and says so in the reply. */
int mlx5_assign_register(struct command *cmd, struct uqp *qp, struct qp_config *config);
/* The program writes such doorbells to that UAR by itself. */
int mlx5_sweep_uar(struct command *cmd, uint32_t number, enum doorbell_kind kind);

int mlx5_create_cq(struct command *cmd, struct ucq *cq, struct cq_config *config);
#define MLX5_MINI_FORMATS (2 * MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX - 1)
#define MLX5_MAX_CQ_PERIOD 0xfff
int mlx5_moderate_cq(struct command *cmd, uint16_t period);
int mlx5_resize_cq(struct command *cmd, struct ucq *cq, uint32_t cqe);
int mlx5_create_srq(struct command *cmd, struct usrq *srq, struct srq_config *config);
/* Checks the queues that a request for a QP describes, and chooses its register. */
int mlx5_prepare_queues(struct command *cmd, struct uqp *qp, struct qp_config *config);
int mlx5_create_qp(struct command *cmd, struct uqp *qp, struct qp_config *config);
void mlx5_destroy_qp(struct uqp *qp);
int mlx5_check_static_rate(struct command *cmd, uint8_t rate);
int mlx5_check_query_qp(struct command *cmd, const struct uqp *qp, uint32_t mask);
void mlx5_query_qp(const struct uqp *qp, struct ib_uverbs_query_qp_resp *resp);
int mlx5_modify_qp(struct command *cmd, struct uqp *qp, struct ibv_qp_attr *attr, int mask);
void mlx5_describe_key_queue(struct key_queue *queue, struct cq_config *cq, struct qp_config *qp);
int mlx5_post_key_request(struct command *cmd, struct key_queue *queue,
			  const struct key_request *request);
extern const struct method mlx5_uar_methods[], mlx5_dm_methods[];
extern const struct method *const mlx5_methods[];
extern const struct write_command mlx5_write_commands[];
struct provider_bounds mlx5_bounds(const struct model *model);

static inline uint32_t mlx5_page_offset(uint32_t page)
{
	return page * getpagesize();
}

static inline uint32_t mlx5_arm_offset(uint32_t page)
{
	return mlx5_page_offset(page) + MLX5_CQ_DOORBELL;
}

static inline uint16_t mlx5_uid(const struct command *cmd)
{
	return ((const struct mlx5_context *)cmd->uctx->driver_data)->uid;
}

/* The stride of a receive queue, as the provider and the kernel must both work it out. */
static inline uint64_t mlx5_recv_stride(uint64_t sges, bool has_header)
{
	return roundup_pow2((MAX(sges, 1) + has_header) * MLX5_DS);
}
