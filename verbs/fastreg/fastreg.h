/* The registration verbs that only the kernel has: fast MRs and FMRs. */
#pragma once

#include "verbs/fastreg/fastreg_abi.h"
#include "verbs/mem/region.h"

/* No device reported this: it was a constant of the NFS client. */
#define FMR_DEFAULT_PAGES 64
/* What the kernel's FMR pool assumed of a device that reported no number. */
#define FMR_DEFAULT_MAPS 32

/* The caller's memory behind one page list. In the kernel, the upper layer holds these pages. */
struct held_memory {
	struct umem *pieces;
	uint32_t count, capacity;
};

/* Pins one more piece, and returns its pages. NULL and `*err` if umem_pin() fails. */
const struct mtt *hold_memory(struct command *cmd, struct held_memory *held, uint64_t address,
			      uint64_t length, unsigned int flags, int *err);
void release_memory(struct held_memory *held);

/* Refusals are explained. */
int fastreg_request(struct command *cmd, struct fastreg_request *req);
int fastreg_element(struct command *cmd, const struct fastreg_request *req, uint32_t index,
		    void *element, size_t size);
int fastreg_check_page_size(struct command *cmd, uint64_t page_size);
/* Gives a new key, whose kind, room and destructor are set, to the caller; or destroys it. */
int fastreg_add(struct command *cmd, struct region *region, uint32_t pd_handle,
		unsigned int access);
int fastreg_respond(struct command *cmd, const struct region *region,
		    struct fastreg_response *resp);
/* 0: the NIC has no FMRs. */
uint32_t max_fmr_pages(const struct device *dev);
uint32_t max_map_per_fmr(const struct device *dev);

int method_query_fastreg(struct command *cmd);
int method_alloc_fast_mr(struct command *cmd);
int method_map_mr_sg(struct command *cmd);
int method_register_fast_mr(struct command *cmd);
int method_invalidate_fast_mr(struct command *cmd);
int method_alloc_fmr(struct command *cmd);
int method_map_fmr(struct command *cmd);
int method_unmap_fmr(struct command *cmd);
int method_free_key(struct command *cmd);
