/* --strict: what a driver has left behind when it takes the function down. */
#include "hw/mem/mkey.h"
#include "hw/mlx5/fw/commands.h"

static void report(struct nic *nic, const char *kind, uint32_t count, uint32_t example)
{
	if (count == 1)
		nic_explain(nic, 0, NOTE_FINDING, "object-leaked",
			    "the driver has unloaded, and never destroyed %s %#x", kind, example);
	else if (count)
		nic_explain(nic, 0, NOTE_FINDING, "object-leaked",
			    "the driver has unloaded, and never destroyed %s %#x and %u more", kind,
			    example, count - 1);
}

static uint32_t lowest_number(const struct id_table *table)
{
	uint32_t number = table->first;

	while (table->count && !id_table_get(table, number))
		number++;
	return number;
}

static void report_table(struct nic *nic, const char *kind, const struct id_table *table)
{
	report(nic, kind, table->count, lowest_number(table));
}

void fw_check_leaks(struct firmware *fw)
{
	struct nic *nic = fw->nic;
	const struct id_table *keys = &nic->mkeys->table;
	const struct mkey *key = id_table_get(keys, lowest_number(keys));

	if (!nic->config.strict)
		return;
	report_table(nic, "QP", &nic->qps);
	report_table(nic, "SRQ", &nic->srqs);
	report_table(nic, "CQ", &nic->cqs);
	if (key)
		report(nic, "key", keys->count, key->key);
	report_table(nic, "XRC domain", &nic->xrcds);
	report_table(nic, "PD", &nic->pds);
	report_table(nic, "UAR", &nic->uars);
	for (enum fw_kind kind = 0; kind < FW_OWN_KINDS; kind++)
		report_table(nic, fw_kind_name(kind), &fw->tables[kind]);
}
