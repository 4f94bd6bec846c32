#include "emu/regions.h"

#include "verbs/mem/region.h"

void describe_pgsz(json_t *row, const struct pgsz *pgsz, const struct model *model)
{
	row_set_count(row, "sg_entries", pgsz->sg_entries);
	row_set_count(row, "page_size", pgsz->page_size);
	row_set_count(row, "mtt_entries", pgsz->mtt_entries);
	if (model->mtt_table_size)
		row_set_count(row, "table_size", pgsz_table_size(model, pgsz->mtt_entries));
	json_object_set_new(row, "why", json_string(pgsz_explain(pgsz).text));
	if (pgsz->limit == PGSZ_BITMAP || pgsz->limit == PGSZ_REGION)
		return;
	row_set_count(row, "bit", pgsz->bit);
	if (pgsz->limit != PGSZ_LENGTH)
		row_set_count(row, "run", pgsz->run);
}

/* The counters have the names that `rdma stat show mr` gives them. */
static void describe_paging(json_t *row, const struct region *region)
{
	struct phys_mem *phys = region->umem.dev->phys;

	row_set_count(row, "page_size", HOST_PAGE);
	row_set_count(row, "page_faults", region->page_faults);
	row_set_count(row, "page_invalidations", phys->ops->invalidations(phys, region->umem.pin));
	row_set_count(row, "page_prefetch", region->page_prefetches);
}

static void describe_region(json_t *row, const struct mkey_status *key, const struct model *model)
{
	const struct region *region = key->cookie;

	if (!region || region->kind == REGION_DEVICE)
		return;
	if (region->kind == REGION_PINNED) {
		row_set_hex(row, "address", region->umem.address);
		describe_pgsz(row, &region->pgsz, model);
	} else if (key->mode != MKEY_KLM) {
		row_set_count(row, "sg_entries", region->pgsz.sg_entries);
	}
	if (key->mode == MKEY_ON_DEMAND)
		describe_paging(row, region);
}

static void describe_tables(json_t *row, const struct translation_step *step,
			    const struct model *model)
{
	const struct region *region = step->key.cookie;
	uint64_t per_table = pgsz_table_size(model, step->key.entries) / sizeof(uint64_t);

	if (per_table && region && region->kind == REGION_PINNED) {
		row_set_count(row, "root_index", step->index / per_table);
		row_set_count(row, "table_index", step->index % per_table);
	}
}

const struct key_details region_details = { describe_region, describe_tables };
