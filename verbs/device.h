/* A NIC with its kernel driver. What is here is guarded by the NIC's lock. */
#pragma once

#include "hw/nic.h"
#include "verbs/mem/config.h"

struct driver;
struct phys_mem;

struct device_config {
	struct nic_config nic;
	struct memory_config memory;
};

struct device {
	struct nic nic;
	struct kernel *kernel;
	const struct driver *driver;
	unsigned int index; /* it is uverbs`index` */
	uint64_t guid;	    /* in host order */
	struct memory_config memory;
	struct phys_mem *phys;
	struct device_memory *regions; /* verbs/mem's own */
	void *driver_data;

	struct id_table pds, xrcds;
	uint32_t ah_count;
	LIST_HEAD(, ucontext) contexts;
};

static inline struct device *device_of(struct nic *nic)
{
	return container_of(nic, struct device, nic);
}

/* For the model's vendor. */
const struct driver *driver_find(const struct model *model);
