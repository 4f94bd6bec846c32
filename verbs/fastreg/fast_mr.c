/* Fast MRs: a scatterlist is mapped to a page list, which a work request then loads. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "util/shortage.h"
#include "verbs/abi/progress.h"
#include "verbs/fastreg/fastreg.h"
#include "verbs/fastreg/key_queue.h"

/* One call looks at no more elements than this, and then reports a partial map. */
#define MAP_ELEMENTS_MAX (1U << 18)

struct fast_mr {
	struct region region;
	struct page_list list; /* the latest map */
	struct held_memory mapped;
	struct held_memory replaced; /* of an earlier map that the valid key still leads to */
	bool loaded;		     /* the latest map has been registered */
};

/* A map in the making. */
struct mapping_run {
	struct fastreg_request req;
	struct page_list list;
	struct held_memory held;
	struct fastreg_response resp;
};

static void fast_mr_destroy(struct uobject *object)
{
	struct fast_mr *mr = container_of(object, struct fast_mr, region.base);

	page_list_fini(&mr->list);
	release_memory(&mr->mapped);
	release_memory(&mr->replaced);
	region_destroy(object);
}

static struct fast_mr *find_fast_mr(struct command *cmd, struct fastreg_request *req)
{
	struct region *region =
		fastreg_request(cmd, req) ? NULL : uobject_find(cmd, OBJECT_MR, req->handle);

	if (!region)
		return NULL;
	if (region->kind == REGION_FAST || region->kind == REGION_FAST_GAPS)
		return container_of(region, struct fast_mr, region);
	refuse(&cmd->why, "wrong-kind-of-key", EINVAL, "handle %u is not that of a fast MR",
	       req->handle);
	return NULL;
}

int method_alloc_fast_mr(struct command *cmd)
{
	const struct model *model = cmd->model;
	struct fastreg_request req;
	struct fast_mr *mr;
	int err = fastreg_request(cmd, &req);

	if (err)
		return err;
	if (!(model->features & FEATURE_FAST_REG))
		return refuse(&cmd->why, "no-fast-registration", EOPNOTSUPP,
			      "this %s offers no fast registration; page_list=N gives it a limit",
			      model->title);
	if (req.sg_gaps && !(model->features & FEATURE_SG_GAPS))
		return refuse(&cmd->why, "no-sg-gaps", EINVAL,
			      "this %s cannot map a scatterlist with gaps", model->title);
	if (!req.max_pages || req.max_pages > model->page_list)
		return refuse(&cmd->why, "page-list-limit", EINVAL,
			      "a page list of %u entries; %s allows 1 to %u (page_list)",
			      req.max_pages, model->title, model->page_list);
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return refuse_memory(&cmd->why, "a fast MR");
	mr->region.base.destroy = fast_mr_destroy;
	mr->region.kind = req.sg_gaps ? REGION_FAST_GAPS : REGION_FAST;
	mr->region.room = req.max_pages;
	return fastreg_add(cmd, &mr->region, req.handle, 0);
}

/* Adds each physically contiguous segment of the pages, and returns the bytes covered. */
static uint64_t add_segments(struct page_list *list, const struct mtt *pages, uint64_t max_segment)
{
	uint64_t done = 0;

	while (done < pages->length) {
		uint64_t bus = mtt_translate(pages, done), length = HOST_PAGE - bus % HOST_PAGE;
		uint64_t taken;

		while (done + length < pages->length && length + HOST_PAGE <= max_segment &&
		       mtt_translate(pages, done + length) == bus + length)
			length += HOST_PAGE;
		length = MIN(length, pages->length - done);
		taken = page_list_add(list, bus, length);
		done += taken;
		if (taken < length)
			break;
	}
	return done;
}

/* Returns the bytes covered. It pins only a little more than the list could take. */
static int64_t map_element(struct command *cmd, struct page_list *list, struct held_memory *held,
			   uint64_t address, uint64_t length)
{
	uint64_t max_segment = max_segment_of(&cmd->dev->config.memory);
	uint64_t entries_left = list->room - list->count;
	const struct mtt *pages;
	int64_t covered;
	int err;

	if (!list->gaps)
		length = MIN(length, (entries_left + 2) * list->page_size);
	if (!length || (list->gaps && !entries_left))
		return 0;
	pages = hold_memory(cmd, held, address, length, 0, &err);
	if (!pages)
		return err;
	nic_unlock(cmd->dev->nic);
	covered = (int64_t)add_segments(list, pages, max_segment);
	nic_lock(cmd->dev->nic);
	return list->lacked_memory ? refuse_memory(&cmd->why, "the page list") : covered;
}

static int map_elements(struct command *cmd, struct mapping_run *run)
{
	const struct fastreg_request *req = &run->req;
	struct fastreg_response *resp = &run->resp;
	struct page_list *list = &run->list;
	uint32_t align = cmd->model->fast_reg_align, first = resp->mapped;

	for (; resp->mapped < MIN(req->count, MAP_ELEMENTS_MAX); resp->mapped++) {
		uint64_t skip = resp->mapped ? 0 : req->offset;
		struct {
			uintptr_t address;
			size_t length;
		} element;
		int64_t covered =
			fastreg_element(cmd, req, resp->mapped, &element, sizeof(element));

		if (covered)
			return (int)covered;
		if (resp->mapped > first && progress_is_due(cmd))
			return -ERESTART;
		if (skip > element.length)
			return refuse(&cmd->why, "sg-offset-range", EINVAL,
				      "offset %" PRIu64 " is past the first element's %zu bytes",
				      skip, element.length);
		/* On a page boundary the kernel's scatterlist could have a new entry. */
		if (align && skip % align && (element.address + skip) % HOST_PAGE)
			return refuse(&cmd->why, "sg-offset-unaligned", EINVAL,
				      "offset %" PRIu64 ": %s needs a multiple of %u", skip,
				      cmd->model->title, align);
		covered = map_element(cmd, list, &run->held, element.address + skip,
				      element.length - skip);
		if (covered < 0)
			return (int)covered;
		if (skip + covered < element.length) {
			resp->offset = skip + covered;
			break;
		}
	}
	if (list->count && !list->length)
		return refuse(&cmd->why, "page-list-full", ENOMEM,
			      "a list of %u entries is full before it covers a byte", list->room);
	return 0;
}

static void discard_run(void *state)
{
	struct mapping_run *run = state;

	page_list_fini(&run->list);
	release_memory(&run->held);
}

static struct mapping_run resume_run(struct command *cmd, const struct fast_mr *mr,
				     const struct fastreg_request *req)
{
	struct page_list empty = { mr->region.room, req->page_size,
				   .gaps = mr->region.kind == REGION_FAST_GAPS };
	struct mapping_run run;

	if (progress_restore(cmd, PROGRESS_VERB, &run, sizeof(run), discard_run)) {
		if (!memcmp(&run.req, req, sizeof(*req)) && run.list.room == empty.room &&
		    run.list.gaps == empty.gaps)
			return run;
		discard_run(&run);
	}
	return (struct mapping_run){ .req = *req, .list = empty };
}

int method_map_mr_sg(struct command *cmd)
{
	struct fastreg_request req;
	struct fast_mr *mr = find_fast_mr(cmd, &req);
	struct mapping_run run;
	int err = mr ? fastreg_check_page_size(cmd, req.page_size) : -EINVAL;

	if (err)
		return err;
	if (!req.count)
		return refuse(&cmd->why, "scatterlist-empty", EINVAL, "the scatterlist is empty");
	run = resume_run(cmd, mr, &req);
	err = map_elements(cmd, &run);
	if (err == -ERESTART)
		return progress_save(cmd, PROGRESS_VERB, &run, sizeof(run), discard_run);
	if (err) {
		discard_run(&run);
		return err;
	}
	if (mr->loaded && region_status(&mr->region).valid)
		mr->replaced = mr->mapped;
	else
		release_memory(&mr->mapped);
	page_list_fini(&mr->list);
	mr->list = run.list;
	mr->mapped = run.held;
	mr->loaded = false;
	run.resp.iova = run.list.iova;
	run.resp.length = run.list.length;
	return fastreg_respond(cmd, &mr->region, &run.resp);
}

static int check_writable(struct command *cmd, const struct held_memory *held)
{
	for (const struct umem *umem = held->pieces; umem < held->pieces + held->count; umem++)
		if (umem->read_only)
			return refuse(&cmd->why, "mapping-rights", EFAULT,
				      "the element's mapping at %#" PRIx64 " is not writable",
				      umem->address);
	return 0;
}

static int post(struct command *cmd, struct fast_mr *mr, const struct page_list *list,
		unsigned int access)
{
	uint32_t key = region_status(&mr->region).key;
	int err = key_queue_run(cmd, &(struct key_request){ key, list, key_rolled(key), access });

	if (!err)
		release_memory(&mr->replaced);
	return err;
}

int method_register_fast_mr(struct command *cmd)
{
	struct fastreg_request req;
	struct fast_mr *mr = find_fast_mr(cmd, &req);
	int err = mr ? check_access_flags(cmd, req.access) : -EINVAL;

	if (err)
		return err;
	if (!mr->list.length)
		return refuse(&cmd->why, "fast-mr-not-mapped", EINVAL,
			      "fast MR %#x has nothing mapped", region_status(&mr->region).key);
	if (region_status(&mr->region).valid)
		return refuse(&cmd->why, "key-still-valid", EINVAL,
			      "fast MR %#x is still valid; invalidate it first",
			      region_status(&mr->region).key);
	err = req.access & ACCESS_WRITES ? check_writable(cmd, &mr->mapped) : 0;
	if (err)
		return err;
	err = post(cmd, mr, &mr->list, req.access & ACCESS_RIGHTS);
	if (err)
		return err;
	mr->loaded = true;
	mr->region.pgsz.sg_entries = mr->list.segments;
	return fastreg_respond(
		cmd, &mr->region,
		&(struct fastreg_response){ .iova = mr->list.iova, .length = mr->list.length });
}

int method_invalidate_fast_mr(struct command *cmd)
{
	struct fastreg_request req;
	struct fast_mr *mr = find_fast_mr(cmd, &req);

	return mr ? post(cmd, mr, NULL, 0) : -EINVAL;
}
