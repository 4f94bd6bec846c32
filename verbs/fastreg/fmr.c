/* FMRs, the legacy method: the CPU writes the key's pages itself, and no work request is posted. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "util/shortage.h"
#include "verbs/abi/progress.h"
#include "verbs/fastreg/fastreg.h"

struct fmr {
	struct region region;
	uint32_t maps, max_maps; /* between two unmaps */
	struct held_memory held;
	uint64_t page_size;
	bool writable;
};

/* A map in the making. It has as many pages as it holds pieces. */
struct fmr_map {
	struct fastreg_request req;
	struct held_memory held;
	uint64_t *pages;
};

static void fmr_destroy(struct uobject *object)
{
	release_memory(&container_of(object, struct fmr, region.base)->held);
	region_destroy(object);
}

static struct fmr *find_fmr(struct command *cmd, struct fastreg_request *req)
{
	struct region *region =
		fastreg_request(cmd, req) ? NULL : region_find(cmd, req->handle, REGION_FMR);

	return region ? container_of(region, struct fmr, region) : NULL;
}

int method_alloc_fmr(struct command *cmd)
{
	struct fastreg_request req;
	struct fmr *fmr;
	uint32_t most_pages = max_fmr_pages(cmd->dev);
	int err = fastreg_request(cmd, &req);

	if (!err && !most_pages)
		err = refuse(&cmd->why, "no-fast-registration", EOPNOTSUPP,
			     "this NIC takes no page lists at all (page_list)");
	if (!err)
		err = check_access_flags(cmd, req.access);
	if (!err)
		err = fastreg_check_page_size(cmd, req.page_size);
	if (err)
		return err;
	if (!req.max_pages || req.max_pages > most_pages)
		return refuse(&cmd->why, "fmr-page-limit", EINVAL,
			      "an FMR of %u pages; the limit is 1 to %u (fmr_pages)", req.max_pages,
			      most_pages);
	if (!req.max_maps || req.max_maps > max_map_per_fmr(cmd->dev))
		return refuse(&cmd->why, "fmr-map-limit", EINVAL,
			      "an FMR of %u maps; the limit is 1 to %u (max_map_per_fmr)",
			      req.max_maps, max_map_per_fmr(cmd->dev));
	fmr = calloc(1, sizeof(*fmr));
	if (!fmr)
		return refuse_memory(&cmd->why, "an FMR");
	fmr->max_maps = req.max_maps;
	fmr->region.base.destroy = fmr_destroy;
	fmr->region.kind = REGION_FMR;
	fmr->region.room = req.max_pages;
	fmr->page_size = req.page_size;
	fmr->writable = req.access & ACCESS_WRITES;
	return fastreg_add(cmd, &fmr->region, req.handle, req.access & ACCESS_RIGHTS);
}

static int hold_page(struct command *cmd, const struct fmr *fmr, uint64_t address,
		     struct held_memory *held, uint64_t *bus)
{
	uint64_t size = fmr->page_size;
	int err;
	const struct mtt *pages =
		hold_memory(cmd, held, address, size, fmr->writable ? UMEM_WRITABLE : 0, &err);

	if (!pages)
		return err;
	*bus = mtt_translate(pages, 0);
	for (uint64_t i = 0; i < pages->count; i++)
		if (*bus % size || pages->pages[i] != *bus + i * HOST_PAGE)
			return refuse(&cmd->why, "fmr-page-not-physical", EINVAL,
				      "the %s at %#" PRIx64 " are not one aligned physical page",
				      format_size(size).text, address);
	return 0;
}

static int check_map(struct command *cmd, const struct fmr *fmr, const struct fastreg_request *req)
{
	uint32_t key = region_status(&fmr->region).key;
	uint64_t size = fmr->page_size;

	if (!req->count || req->count > fmr->region.room)
		return refuse(&cmd->why, "fmr-page-limit", EINVAL,
			      "a list of %u pages; FMR %#x takes 1 to %u", req->count, key,
			      fmr->region.room);
	if (req->iova % size || req->iova + req->count * size - 1 < req->iova)
		return refuse(&cmd->why, "fmr-iova", EINVAL,
			      "IOVA %#" PRIx64
			      " must be a multiple of %s, and the pages must not wrap",
			      req->iova, format_size(size).text);
	if (fmr->maps == fmr->max_maps)
		return refuse(&cmd->why, "fmr-map-limit", EINVAL,
			      "FMR %#x has had its %u maps; unmap it first", key, fmr->max_maps);
	return 0;
}

/* Takes over `pages` if it succeeds. */
static int load_pages(struct command *cmd, const struct fmr *fmr, const struct fastreg_request *req,
		      uint64_t *pages)
{
	struct mkey_config config = region_config(REGION_FMR);

	config.tag = key_rolled(region_status(&fmr->region).key) & KEY_TAG_MASK;
	config.valid = true;
	config.iova = req->iova;
	config.length = req->count * fmr->page_size;
	config.mtt = (struct mtt){ pages, req->count, 0, config.length, ilog2(fmr->page_size) };
	return nic_modify_mkey(cmd->dev->nic, fmr->region.key, &config,
			       MKEY_CHANGE_TAG | MKEY_CHANGE_VALID | MKEY_CHANGE_TRANSLATION, NULL,
			       &cmd->why);
}

static void discard_map(void *state)
{
	struct fmr_map *map = state;

	free(map->pages);
	release_memory(&map->held);
}

static int resume_map(struct command *cmd, const struct fastreg_request *req, struct fmr_map *map)
{
	if (progress_restore(cmd, PROGRESS_VERB, map, sizeof(*map), discard_map)) {
		if (!memcmp(&map->req, req, sizeof(*req)))
			return 0;
		discard_map(map);
	}
	*map = (struct fmr_map){ .req = *req, .pages = calloc(req->count, sizeof(*map->pages)) };
	return map->pages ? 0 : refuse_memory(&cmd->why, "a page list");
}

int method_map_fmr(struct command *cmd)
{
	struct fastreg_request req;
	struct fmr *fmr = find_fmr(cmd, &req);
	int err = fmr ? check_map(cmd, fmr, &req) : -EINVAL;
	struct fmr_map map;

	if (err)
		return err;
	err = resume_map(cmd, &req, &map);
	for (uint32_t i = map.held.count; !err && i < req.count; i++) {
		uintptr_t address;

		err = fastreg_element(cmd, &req, i, &address, sizeof(address));
		if (!err)
			err = hold_page(cmd, fmr, address, &map.held, &map.pages[i]);
	}
	if (err == -ERESTART)
		return progress_save(cmd, PROGRESS_VERB, &map, sizeof(map), discard_map);
	if (!err)
		err = load_pages(cmd, fmr, &req, map.pages);
	if (err) {
		discard_map(&map);
		return err;
	}
	release_memory(&fmr->held);
	fmr->held = map.held;
	fmr->maps++;
	fmr->region.pgsz.sg_entries = req.count;
	return fastreg_respond(cmd, &fmr->region,
			       &(struct fastreg_response){ .iova = req.iova,
							   .length = req.count * fmr->page_size });
}

int method_unmap_fmr(struct command *cmd)
{
	static const struct mkey_config invalid = { .valid = false };
	struct fastreg_request req;
	struct fmr *fmr = find_fmr(cmd, &req);

	if (!fmr || nic_modify_mkey(cmd->dev->nic, fmr->region.key, &invalid, MKEY_CHANGE_VALID,
				    NULL, &cmd->why))
		return -EINVAL;
	fmr->maps = 0;
	release_memory(&fmr->held);
	return 0;
}
