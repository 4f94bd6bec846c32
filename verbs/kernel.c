#include "verbs/kernel.h"

#include <stdio.h>
#include <stdlib.h>

#include "hw/faults.h"
#include "verbs/abi/context.h"
#include "verbs/cm/cm.h"
#include "verbs/driver.h"
#include "verbs/fastreg/key_queue.h"
#include "verbs/host/gids.h"
#include "verbs/host/hotplug.h"
#include "verbs/host/sysfs.h"
#include "verbs/mem/mem.h"
#include "verbs/netlink/netlink.h"
#include "verbs/objects/events.h"

#define LOCK_SLICE (250 * USEC)

const struct driver *driver_find(const struct model *model)
{
	static const struct driver *const drivers[] = { &mlx5_driver, &hns_driver };

	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
		if (!strcmp(drivers[i]->vendor, model->vendor))
			return drivers[i];
	return NULL;
}

void kernel_init(struct kernel *kernel, struct event_base *base)
{
	*kernel = (struct kernel){ .base = base };
}

/* The EUI-64 of the MAC, as the link-local GID holds it; NICs differ in address or in UDP port. */
static uint64_t node_guid(const struct device *dev)
{
	uint64_t interface_id;

	memcpy(&interface_id, &dev->port->link_local.raw[8], sizeof(interface_id));
	return be64toh(interface_id) ^ (uint64_t)dev->config.link.udp_port << 24;
}

int kernel_add_device(struct kernel *kernel, const struct device_config *config, struct nic *nic,
		      const struct link *link, struct phys_mem *phys, struct refusal *why)
{
	struct device *dev = xzalloc(sizeof(*dev));
	int err;

	dev->nic = nic;
	dev->config = *config;
	dev->model = &dev->config.nic.model;
	dev->link = link;
	dev->port = link_info(link);
	dev->interface_has_address = dev->present = true;
	err = gids_fill(dev, why);
	if (err) {
		free(dev);
		return err;
	}
	dev->driver = driver_find(dev->model);
	if (dev->driver->attach)
		dev->driver->attach(dev);
	dev->kernel = kernel;
	dev->index = kernel->device_count;
	dev->ibdev_index = kernel->next_ibdev_index++;
	dev->guid = node_guid(dev);
	dev->phys = phys;
	device_memory_init(dev);
	nic_attach(nic, &uverbs_front_end, dev);
	kernel->devices[kernel->device_count++] = dev;
	return 0;
}

static void free_device(struct device *dev)
{
	/* The last rule to go may bring the port up, which is an event for us. */
	faults_clear(dev->nic);
	key_queue_free(dev);
	if (dev->driver->detach)
		dev->driver->detach(dev);
	device_memory_fini(dev);
	free(dev);
}

int kernel_start(struct kernel *kernel, const char *root, struct refusal *why)
{
	kernel->root = xasprintf("%s", root);
	kernel->cm = cm_new(kernel);
	return sysfs_create(kernel, why) ?: hotplug_start(kernel, why);
}

void kernel_fini(struct kernel *kernel)
{
	hotplug_stop(kernel);
	netlink_close_all(kernel);
	for (struct file *file; (file = LIST_FIRST(&kernel->files));)
		file->ops->release(file);
	if (kernel->root) {
		cm_free(kernel->cm);
		sysfs_remove(kernel);
		free(kernel->root);
	}
	for (unsigned int i = 0; i < kernel->device_count; i++)
		free_device(kernel->devices[i]);
}

int kernel_open(struct call *call, const char *name)
{
	struct kernel *kernel = call->kernel;

	if (!strcmp(name, "rdma_cm") && kernel->device_count)
		return cm_open(call);
	for (unsigned int i = 0; i < kernel->device_count; i++) {
		char node[24];

		snprintf(node, sizeof(node), "uverbs%u", i);
		if (!strcmp(name, node) && kernel->devices[i]->present)
			return context_open(call, kernel->devices[i]);
	}
	return -ENOENT;
}

void device_share_lock(struct device *dev, uint64_t *since)
{
	if (monotonic_now() - *since < LOCK_SLICE)
		return;
	nic_unlock(dev->nic);
	nic_lock(dev->nic);
	*since = monotonic_now();
}

/* Its QPs fall silent at once, though destroying them all takes a while. */
static void stop_process(struct kernel *kernel, struct process *process)
{
	for (unsigned int i = 0; i < kernel->device_count; i++)
		nic_lock(kernel->devices[i]->nic);
	process->stopped = true;
	for (unsigned int i = 0; i < kernel->device_count; i++) {
		nic_suspend_qps(kernel->devices[i]->nic, process->id);
		nic_unlock(kernel->devices[i]->nic);
	}
}

void kernel_process_gone(struct kernel *kernel, struct process *process)
{
	stop_process(kernel, process);
	for (unsigned int i = 0; i < kernel->device_count; i++) {
		nic_lock(kernel->devices[i]->nic);
		faults_forget(kernel->devices[i]->nic, process->id);
		nic_unlock(kernel->devices[i]->nic);
	}
	for (struct file *file = LIST_FIRST(&kernel->files), *next; file; file = next) {
		next = LIST_NEXT(file, link);
		if (file->ops->process_gone)
			file->ops->process_gone(file, process);
	}
}
