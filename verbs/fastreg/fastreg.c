/* What fast MRs and FMRs share. */
#include "verbs/fastreg/fastreg.h"

#include <inttypes.h>
#include <stdlib.h>

#include "util/shortage.h"

const struct mtt *hold_memory(struct command *cmd, struct held_memory *held, uint64_t address,
			      uint64_t length, unsigned int flags, int *err)
{
	if (held->count == held->capacity) {
		uint32_t capacity = MAX(4, 2 * held->capacity);
		void *pieces = reallocarray(held->pieces, capacity, sizeof(*held->pieces));

		if (!pieces) {
			*err = refuse_memory(&cmd->why, "an element");
			return NULL;
		}
		held->pieces = pieces;
		held->capacity = capacity;
	}
	*err = umem_pin(cmd, &held->pieces[held->count], address, length, flags, "an element");
	return *err ? NULL : &held->pieces[held->count++].mtt;
}

void release_memory(struct held_memory *held)
{
	uint64_t locked_since = monotonic_now();

	for (uint32_t i = 0; i < held->count; i++) {
		struct device *dev = held->pieces[i].dev;

		umem_release(&held->pieces[i]);
		device_share_lock(dev, &locked_since);
	}
	free(held->pieces);
	*held = (struct held_memory){ 0 };
}

int fastreg_request(struct command *cmd, struct fastreg_request *req)
{
	int length = attr_read(cmd, FASTREG_ATTR_REQUEST, req, sizeof(*req));

	return MIN(length, 0);
}

int fastreg_element(struct command *cmd, const struct fastreg_request *req, uint32_t index,
		    void *element, size_t size)
{
	if (command_read(cmd, req->elements + index * size, element, size))
		return refuse(&cmd->why, "list-not-mapped", EFAULT,
			      "element %u of the list cannot be read", index);
	return 0;
}

/* Descriptors have five bits for the shift. */
static uint64_t page_sizes(const struct model *model)
{
	return model->mr_page_sizes & UINT32_MAX;
}

int fastreg_check_page_size(struct command *cmd, uint64_t page_size)
{
	if (!is_pow2(page_size) || !(page_size & page_sizes(cmd->model)))
		return refuse(&cmd->why, "no-such-page-size", EINVAL,
			      "%s has no pages of %s; its sizes are the bits of %#" PRIx64
			      " (page_sizes)",
			      cmd->model->title, format_size(page_size).text,
			      page_sizes(cmd->model));
	return 0;
}

int fastreg_respond(struct command *cmd, const struct region *region, struct fastreg_response *resp)
{
	resp->handle = region->base.handle;
	resp->key = region_status(region).key;
	return attr_write(cmd, FASTREG_ATTR_RESPONSE, resp, sizeof(*resp));
}

int fastreg_add(struct command *cmd, struct region *region, uint32_t pd_handle, unsigned int access)
{
	struct upd *pd = uobject_find(cmd, OBJECT_PD, pd_handle);
	struct mkey_config config = region_config(region->kind);
	int err;

	if (!pd) {
		free(region);
		return -EINVAL;
	}
	config.access = access;
	err = region_add(cmd, region, pd, &config);
	return err ? err : fastreg_respond(cmd, region, &(struct fastreg_response){ 0 });
}

uint32_t max_fmr_pages(const struct device *dev)
{
	const struct memory_config *memory = &dev->config.memory;

	if (memory->fmr_pages)
		return memory->fmr_pages;
	return memory->has_page_list ? MIN(dev->config.nic.model.page_list, FMR_MOST_PAGES) :
				       FMR_DEFAULT_PAGES;
}

uint32_t max_map_per_fmr(const struct device *dev)
{
	return dev->config.memory.max_map_per_fmr ?: FMR_DEFAULT_MAPS;
}

int method_query_fastreg(struct command *cmd)
{
	const struct model *model = advertised_model(nic_config(cmd->dev->nic));
	struct fastreg_limits limits = {
		.page_sizes = page_sizes(model),
		.page_list = model->features & FEATURE_FAST_REG ? model->page_list : 0,
		.sg_gaps = !!(model->features & FEATURE_SG_GAPS),
		.sg_offset_align = MAX(model->fast_reg_align, 1),
		.fmr_pages = max_fmr_pages(cmd->dev),
		.fmr_maps = max_fmr_pages(cmd->dev) ? max_map_per_fmr(cmd->dev) : 0,
	};

	return attr_write(cmd, FASTREG_ATTR_RESPONSE, &limits, sizeof(limits));
}

int method_free_key(struct command *cmd)
{
	struct fastreg_request req;
	int err = fastreg_request(cmd, &req);

	return err ? err : uobject_destroy(cmd, OBJECT_MR, req.handle);
}
