#include "hw/mem/dm.h"

#include <inttypes.h>
#include <stdlib.h>

#include "hw/core/objects.h"
#include "hw/keys.h"

struct dm *dm_find(const struct nic *nic, uint64_t address, uint64_t length, struct refusal *why)
{
	struct dm *dm;

	LIST_FOREACH(dm, &nic->dms, link) {
		uint64_t offset = address - dm->address;

		if (offset < dm->length && length <= dm->length - offset)
			return dm;
	}
	refuse(why, "no-such-object", EINVAL,
	       "no allocation of device memory holds the %" PRIu64 " bytes at %#" PRIx64, length,
	       address);
	return NULL;
}

static const struct dm *first_overlap(const struct nic *nic, uint64_t address, uint64_t length)
{
	const struct dm *dm;

	LIST_FOREACH(dm, &nic->dms, link)
		if (address < dm->address + dm->length && dm->address < address + length)
			break;
	return dm;
}

static int check_length(const struct nic *nic, uint64_t length, struct refusal *why)
{
	const struct model *model = nic->model;
	uint64_t unused = model->max_dm_size;
	const struct dm *dm;

	if (!model->max_dm_size)
		return refuse(why, "model-lacks-feature", EOPNOTSUPP, "%s has no device memory",
			      model->title);
	if (!length || length % DEVICE_MEMORY_UNIT)
		return refuse(why, "dm-length", EINVAL,
			      "%" PRIu64 " bytes of device memory; it comes in units of %u", length,
			      DEVICE_MEMORY_UNIT);
	LIST_FOREACH(dm, &nic->dms, link)
		unused -= dm->length;
	if (length > unused)
		return refuse(why, "max-dm-size", ENOMEM,
			      "%" PRIu64
			      " bytes of device memory; %s has %u (max_dm_size), of which %" PRIu64
			      " are free",
			      length, model->title, model->max_dm_size, unused);
	return 0;
}

int64_t nic_find_free_dm(const struct nic *nic, uint64_t length, uint64_t alignment,
			 struct refusal *why)
{
	uint64_t address = 0;

	if (check_length(nic, length, why))
		return -why->code;
	for (const struct dm *dm; (dm = first_overlap(nic, address, length));)
		address = align_up(dm->address + dm->length, alignment);
	if (address + length > DEVICE_MEMORY_SPACE)
		return refuse(why, "dm-space", ENOMEM,
			      "every page of the card's window on its memory has an allocation");
	return (int64_t)address;
}

int nic_alloc_dm(struct nic *nic, uint64_t address, uint64_t length, uint8_t *bytes,
		 struct refusal *why)
{
	struct dm *dm;

	if (check_length(nic, length, why))
		return -why->code;
	if (address % DEVICE_MEMORY_UNIT || address > DEVICE_MEMORY_SPACE - length ||
	    first_overlap(nic, address, length))
		return refuse(why, "dm-address", EINVAL,
			      "%#" PRIx64 " is no free and aligned address of device memory",
			      address);
	dm = object_alloc(nic, sizeof(*dm), why);
	if (!dm)
		return -why->code;
	*dm = (struct dm){ .address = address, .length = length, .bytes = bytes };
	LIST_INSERT_HEAD(&nic->dms, dm, link);
	return 0;
}

int nic_free_dm(struct nic *nic, uint64_t address, struct refusal *why)
{
	struct dm *dm = dm_find(nic, address, 1, why);
	int err = dm ? check_unused("device memory at", dm->address, dm->users, why) : -EINVAL;

	if (err)
		return err;
	LIST_REMOVE(dm, link);
	free(dm);
	return 0;
}
