#include "tools/lib/rnicemu/fastreg.h"

#include <errno.h>
#include <stdlib.h>

#include "tools/lib/call.h"
#include "verbs/fastreg/fastreg_abi.h"

int rnicemu_query_fastreg(struct ibv_context *context, struct rnicemu_fastreg_attr *attr)
{
	struct fastreg_limits limits = { 0 };
	int err = device_call(context, FASTREG_OBJECT, FASTREG_QUERY, NULL, 0, &limits,
			      sizeof(limits));

	*attr = (struct rnicemu_fastreg_attr){
		.max_fast_reg_page_list_len = limits.page_list,
		.sg_gaps = limits.sg_gaps,
		.sg_offset_align = limits.sg_offset_align,
		.max_fmr_pages = limits.fmr_pages,
		.max_map_per_fmr = limits.fmr_maps,
		.page_size_cap = limits.page_sizes,
	};
	return err;
}

/* With a `resp`, the MR takes on what it says. */
static int call(struct rnicemu_mr *mr, enum fastreg_method method, struct fastreg_request req,
		struct fastreg_response *resp)
{
	int err;

	req.handle = mr->handle;
	err = device_call(mr->pd->context, FASTREG_OBJECT, method, &req, sizeof(req), resp,
			  sizeof(*resp));
	if (!err && resp)
		*mr = (struct rnicemu_mr){ mr->pd,    resp->handle, resp->key,
					   resp->key, resp->iova,   resp->length };
	return err;
}

static struct rnicemu_mr *allocate(struct ibv_pd *pd, enum fastreg_method method,
				   struct fastreg_request req)
{
	struct rnicemu_mr *mr = malloc(sizeof(*mr));
	int err;

	if (!mr)
		return NULL;
	*mr = (struct rnicemu_mr){ .pd = pd, .handle = pd->handle };
	err = call(mr, method, req, &(struct fastreg_response){ 0 });
	if (!err)
		return mr;
	free(mr);
	errno = err;
	return NULL;
}

struct rnicemu_mr *rnicemu_alloc_mr(struct ibv_pd *pd, enum rnicemu_mr_type type,
				    uint32_t max_num_sg)
{
	if (type != RNICEMU_MR_TYPE_MEM_REG && type != RNICEMU_MR_TYPE_SG_GAPS) {
		errno = EINVAL;
		return NULL;
	}
	return allocate(pd, FASTREG_ALLOC_MR,
			(struct fastreg_request){ .max_pages = max_num_sg,
						  .sg_gaps = type == RNICEMU_MR_TYPE_SG_GAPS });
}

int rnicemu_map_mr_sg(struct rnicemu_mr *mr, const struct iovec *sg, int sg_nents, size_t *offset,
		      size_t page_size)
{
	struct fastreg_request req = {
		.elements = (uintptr_t)sg,
		.count = sg_nents < 0 ? 0 : sg_nents,
		.offset = offset ? *offset : 0,
		.page_size = page_size,
	};
	struct fastreg_response resp = { 0 };
	int err = call(mr, FASTREG_MAP_SG, req, &resp);

	if (err)
		return -err;
	if (offset)
		*offset = resp.offset;
	return (int)resp.mapped;
}

int rnicemu_reg_mr(struct rnicemu_mr *mr, unsigned int access)
{
	return call(mr, FASTREG_REGISTER, (struct fastreg_request){ .access = access },
		    &(struct fastreg_response){ 0 });
}

int rnicemu_invalidate_mr(struct rnicemu_mr *mr)
{
	return call(mr, FASTREG_INVALIDATE, (struct fastreg_request){ 0 }, NULL);
}

struct rnicemu_mr *rnicemu_alloc_fmr(struct ibv_pd *pd, unsigned int access,
				     const struct rnicemu_fmr_attr *attr)
{
	struct fastreg_request req = {
		.access = access,
		.max_pages = attr->max_pages,
		.max_maps = attr->max_maps,
		.page_size = attr->page_shift < 64 ? UINT64_C(1) << attr->page_shift : 0,
	};

	return allocate(pd, FASTREG_ALLOC_FMR, req);
}

int rnicemu_map_fmr(struct rnicemu_mr *fmr, void *const *pages, int count, uint64_t iova)
{
	struct fastreg_request req = {
		.elements = (uintptr_t)pages,
		.count = count < 0 ? 0 : count,
		.iova = iova,
	};

	return call(fmr, FASTREG_MAP_FMR, req, &(struct fastreg_response){ 0 });
}

int rnicemu_unmap_fmr(struct rnicemu_mr *fmr)
{
	return call(fmr, FASTREG_UNMAP_FMR, (struct fastreg_request){ 0 }, NULL);
}

int rnicemu_dereg_mr(struct rnicemu_mr *mr)
{
	int err = call(mr, FASTREG_FREE, (struct fastreg_request){ 0 }, NULL);

	if (!err)
		free(mr);
	return err;
}
