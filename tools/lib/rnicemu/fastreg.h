/*
 * The memory registration verbs that only the kernel has, for programs on an emulated NIC: see
 * rnicemu_fastreg(3). Link with -lrnicemu.
 *
 * As in libibverbs, a failed call returns an errno, or NULL with errno set. On a real device the
 * error is EOPNOTSUPP.
 */
#ifndef RNICEMU_FASTREG_H
#define RNICEMU_FASTREG_H

#include <infiniband/verbs.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rnicemu_fastreg_attr {
	uint32_t max_fast_reg_page_list_len; /* 0: no fast registration */
	uint32_t sg_gaps;		     /* whether RNICEMU_MR_TYPE_SG_GAPS works */
	uint32_t sg_offset_align;
	uint32_t max_fmr_pages; /* 0: no FMRs */
	uint32_t max_map_per_fmr;
	uint64_t page_size_cap; /* a bit for each page size */
};

int rnicemu_query_fastreg(struct ibv_context *context, struct rnicemu_fastreg_attr *attr);

/* A fast MR or an FMR. Work requests address its bytes from `iova`, not by their pointers. */
struct rnicemu_mr {
	struct ibv_pd *pd;
	uint32_t handle;
	uint32_t lkey, rkey;
	uint64_t iova, length;
};

enum rnicemu_mr_type {
	RNICEMU_MR_TYPE_MEM_REG,
	RNICEMU_MR_TYPE_SG_GAPS,
};

struct rnicemu_mr *rnicemu_alloc_mr(struct ibv_pd *pd, enum rnicemu_mr_type type,
				    uint32_t max_num_sg);
/*
 * Maps as much of the list as the MR can take, from `*offset` bytes into the first element, and
 * sets its iova and length. Returns the number of whole elements mapped, or a negative errno. To
 * go on, map the rest into another MR with the `*offset` that was left. `offset` may be NULL.
 */
int rnicemu_map_mr_sg(struct rnicemu_mr *mr, const struct iovec *sg, int sg_nents, size_t *offset,
		      size_t page_size);
/* Makes the mapped bytes accessible under a new lkey and rkey. The MR must not be valid. */
int rnicemu_reg_mr(struct rnicemu_mr *mr, unsigned int access);
int rnicemu_invalidate_mr(struct rnicemu_mr *mr);

struct rnicemu_fmr_attr {
	uint32_t max_pages;
	uint32_t max_maps; /* between two unmaps */
	uint8_t page_shift;
};

struct rnicemu_mr *rnicemu_alloc_fmr(struct ibv_pd *pd, unsigned int access,
				     const struct rnicemu_fmr_attr *attr);
/* Makes whole pages accessible from `iova`, under a new lkey and rkey. */
int rnicemu_map_fmr(struct rnicemu_mr *fmr, void *const *pages, int count, uint64_t iova);
int rnicemu_unmap_fmr(struct rnicemu_mr *fmr);

/* Frees a fast MR or an FMR. */
int rnicemu_dereg_mr(struct rnicemu_mr *mr);

#ifdef __cplusplus
}
#endif

#endif
