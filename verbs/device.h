/* A NIC with its kernel driver. What is here is guarded by the NIC's lock. */
#pragma once

#include <sys/queue.h>

#include "hw/nic.h"
#include "verbs/mem/config.h"

struct driver;
struct event;
struct phys_mem;

struct device_config {
	struct nic_config nic;
	struct link_config link;
	struct memory_config memory;
	uint32_t first_gid;	/* the slots before it stay empty */
	uint64_t sysfs_refresh; /* how often to rewrite the files that change; 0 for on demand */
	char pci_socket[108];	/* empty unless a guest drives it, and so no process */
};

struct device {
	struct nic *nic;
	struct device_config config;
	const struct model *model;
	const struct link *link;
	const struct link_info *port;
	struct kernel *kernel;
	const struct driver *driver;
	void *driver_data;
	unsigned int index; /* it is uverbs`index` */
	uint64_t guid;	    /* in host order */

	/* Only the control thread changes these, so it may read them without the lock. */
	bool present, has_address;
	uint32_t ibdev_index; /* netlink's and rdma_cm's, which is new each time that it is added */
	uint32_t removals;    /* those of the NIC that have been carried out */
	bool interface_has_address;
	struct event *sysfs_timer; /* with config.sysfs_refresh */

	struct phys_mem *phys;
	struct device_memory *regions; /* verbs/mem's own */
	struct key_queue *key_queue;   /* NULL until the first fast registration */

	LIST_HEAD(, xrcd) shared_xrcds;
	uint32_t ah_count;
	LIST_HEAD(, ucontext) contexts;
	LIST_HEAD(, event_file) async_files;
	LIST_HEAD(, progress) unfinished_calls;
	uint32_t last_attempt_id;
};

/* For the model's vendor. */
const struct driver *driver_find(const struct model *model);
/*
 * For a loop over many objects, which has held the NIC's lock from the time `*since`: now and then
 * lets the threads that wait for it have their turn.
 */
void device_share_lock(struct device *dev, uint64_t *since);
