/* The ioctl methods behind <rnicemu/fastreg.h>, numbered far from those of any real driver. */
#pragma once

#include <stdint.h>

enum {
	FASTREG_OBJECT = 0x1f00,
	FASTREG_ATTR_REQUEST = 0,
	FASTREG_ATTR_RESPONSE = 1,
};

enum fastreg_method {
	FASTREG_QUERY = 0x1000, /* responds with struct fastreg_limits */
	FASTREG_ALLOC_MR,
	FASTREG_MAP_SG,
	FASTREG_REGISTER,
	FASTREG_INVALIDATE,
	FASTREG_ALLOC_FMR,
	FASTREG_MAP_FMR,
	FASTREG_UNMAP_FMR,
	FASTREG_FREE,
};

struct fastreg_limits {
	uint64_t page_sizes;
	uint32_t page_list, sg_gaps, sg_offset_align;
	uint32_t fmr_pages, fmr_maps, reserved;
};

/* Each method reads the fields that its verb has. */
struct fastreg_request {
	uint32_t handle; /* of the PD for an allocation, otherwise of the MR */
	uint32_t access;
	uint32_t max_pages, max_maps, sg_gaps;
	uint32_t count;
	uint64_t elements; /* the address of `count` struct iovec, or for an FMR, pointers */
	uint64_t offset, page_size, iova;
};

struct fastreg_response {
	uint32_t handle, key;
	uint64_t iova, length;
	uint64_t mapped, offset; /* whole elements, and bytes of the next */
};

_Static_assert(sizeof(struct fastreg_limits) == 32, "the installed library has this size");
_Static_assert(sizeof(struct fastreg_request) == 56, "the installed library has this size");
_Static_assert(sizeof(struct fastreg_response) == 40, "the installed library has this size");
