#include "verbs/host/gids.h"

#include "hw/port.h"

/*
 * As in Linux, the link-local GID comes first, and each address has its v1 entry before its v2.
 * Returns how many slots the port uses.
 */
static uint32_t plan_table(struct device *dev, struct gid_entry entries[GID_SLOTS_USED])
{
	struct gid addresses[2] = { 0 };
	uint32_t count = 0;

	dev->has_address =
		dev->present && dev->interface_has_address && !nic_query(dev->nic).address_lost;
	if (dev->present)
		addresses[0] = dev->port->link_local;
	if (dev->has_address)
		addresses[1] = dev->port->addr;
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		if (dev->model->features & FEATURE_ROCE_V1)
			entries[count++] = (struct gid_entry){ .gid = addresses[i] };
		entries[count++] = (struct gid_entry){ .gid = addresses[i], .roce_v2 = true };
	}
	return count;
}

int gids_fill(struct device *dev, struct refusal *why)
{
	struct gid_entry entries[GID_SLOTS_USED];
	uint32_t count = plan_table(dev, entries);
	int err = 0;

	for (uint32_t i = 0; !err && i < count; i++)
		err = nic_set_gid(dev->nic, dev->config.first_gid + i, &entries[i], why);
	return err;
}

unsigned int gids_update(struct device *dev)
{
	struct gid_entry entries[GID_SLOTS_USED];
	uint32_t count = plan_table(dev, entries);
	unsigned int changes = 0;

	for (uint32_t i = 0; i < count; i++) {
		uint32_t index = dev->config.first_gid + i;
		struct gid_entry before = { 0 };
		bool was_filled = nic_gid(dev->nic, index, &before);

		if (gid_equal(&before.gid, &entries[i].gid))
			continue;
		changes += was_filled + !gid_is_zero(&entries[i].gid);
		nic_set_gid(dev->nic, index, &entries[i], NULL);
	}
	return changes;
}
