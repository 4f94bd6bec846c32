#include "hw/core/reset.h"

#include "hw/mem/dm.h"
#include "hw/mem/mkey.h"

/* Each kind goes after those that use it, so none is refused. */
static void empty_table(struct nic *nic, struct id_table *table,
			int (*destroy)(struct nic *nic, uint32_t number, struct refusal *why))
{
	for (uint32_t number = table->first; number - table->first < table->used; number++)
		if (id_table_get(table, number))
			destroy(nic, number, NULL);
	id_table_fini(table);
	id_table_init(table, table->first, table->limit);
}

static int destroy_key(struct nic *nic, uint32_t index, struct refusal *why)
{
	return nic_destroy_mkey(nic, index << KEY_TAG_BITS, NULL, why);
}

void nic_reset(struct nic *nic)
{
	empty_table(nic, &nic->qps, nic_destroy_qp);
	empty_table(nic, &nic->srqs, nic_destroy_srq);
	empty_table(nic, &nic->cqs, nic_destroy_cq);
	empty_table(nic, &nic->mkeys->table, destroy_key);
	while (!LIST_EMPTY(&nic->dms))
		nic_free_dm(nic, LIST_FIRST(&nic->dms)->address, NULL);
	empty_table(nic, &nic->xrcds, nic_free_xrcd);
	empty_table(nic, &nic->pds, nic_free_pd);
	empty_table(nic, &nic->uars, nic_free_uar);
	for (uint32_t index = 0; index < nic->model->gid_tbl_len; index++)
		nic_set_gid(nic, index, &(struct gid_entry){ 0 }, NULL);
	nic->dead = false;
}
