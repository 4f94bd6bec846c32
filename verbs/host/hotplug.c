#include "verbs/host/hotplug.h"

#include <errno.h>
#include <event2/event.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>

#include "hw/port.h"
#include "verbs/abi/progress.h"
#include "verbs/cm/cm.h"
#include "verbs/fastreg/key_queue.h"
#include "verbs/host/gids.h"
#include "verbs/host/sysfs.h"
#include "verbs/netlink/netlink.h"
#include "verbs/objects/event_file.h"

#define PORT_NUMBER 1
/* So that a host whose interfaces never stop changing does not starve the clients. */
#define NOTIFICATIONS_PER_ROUND 256

struct hotplug {
	_Atomic bool is_behind;
	struct event *announced;
	int routing_fd; /* -1 unless a NIC is on an interface of the host's */
	struct event *interfaces_changed;
};

/* A program that hears of the change finds it in sysfs too. Linux has an event for each entry. */
static void update_gids(struct device *dev)
{
	unsigned int changes;

	nic_lock(dev->nic);
	changes = gids_update(dev);
	nic_unlock(dev->nic);
	if (!changes)
		return;
	sysfs_update_gids(dev);
	nic_lock(dev->nic);
	while (changes--)
		event_files_broadcast(dev, PORT_NUMBER, IBV_EVENT_GID_CHANGE);
	nic_unlock(dev->nic);
}

/* As in Linux, its contexts stay open, but have no objects and take no more commands. */
static void remove_device(struct device *dev)
{
	struct ucontext *uctx;

	nic_lock(dev->nic);
	dev->present = false;
	LIST_FOREACH(uctx, &dev->contexts, link) {
		progress_forget(uctx, 0);
		uobjects_disassociate(uctx);
	}
	key_queue_free(dev);
	gids_update(dev);
	nic_explain(dev->nic, 0, NOTE_ROUTINE, "device-removed", "the device has been removed");
	nic_unlock(dev->nic);
	sysfs_remove_device(dev);
	cm_remove_device(dev);
	event_files_hang_up(dev);
	netlink_announce(dev);
}

/* False if it has been removed again meanwhile. */
static bool add_device(struct device *dev)
{
	struct nic_status status;

	nic_lock(dev->nic);
	status = nic_query(dev->nic);
	dev->removals = status.removals;
	if (!status.removed) {
		dev->present = true;
		dev->ibdev_index = dev->kernel->next_ibdev_index++;
		nic_restart(dev->nic);
		gids_update(dev);
	}
	nic_unlock(dev->nic);
	return !status.removed;
}

static void follow_nic(struct device *dev)
{
	uint32_t removals;

	nic_lock(dev->nic);
	removals = nic_query(dev->nic).removals;
	nic_unlock(dev->nic);
	if (dev->present && removals != dev->removals)
		remove_device(dev);
	if (dev->present) {
		update_gids(dev);
	} else if (add_device(dev)) {
		sysfs_add_device(dev);
		netlink_announce(dev);
	}
}

void hotplug_catch_up(struct kernel *kernel)
{
	struct hotplug *hotplug = kernel->hotplug;

	if (!hotplug || !hotplug->is_behind)
		return;
	hotplug->is_behind = false;
	for (unsigned int i = 0; i < kernel->device_count; i++)
		follow_nic(kernel->devices[i]);
}

static void on_announced(evutil_socket_t fd, short what, void *kernel)
{
	hotplug_catch_up(kernel);
}

void hotplug_announce(struct kernel *kernel)
{
	if (!kernel->hotplug)
		return;
	kernel->hotplug->is_behind = true;
	event_active(kernel->hotplug->announced, EV_TIMEOUT, 0);
}

static bool is_on_interface(const struct device *dev)
{
	return dev->port->interface[0] && !gid_is_loopback(&dev->port->addr);
}

static void follow_interface(struct device *dev)
{
	struct interface_state state;
	struct refusal why;
	int err = link_read_interface(dev->link, &state, &why);

	nic_lock(dev->nic);
	if (!err) {
		err = nic_follow_interface(dev->nic, &state, &why);
		dev->interface_has_address = gid_equal(&state.addr, &dev->port->addr);
	}
	if (err)
		nic_report(dev->nic, 0, NULL, &why);
	nic_unlock(dev->nic);
	update_gids(dev);
}

/* What the notifications say is not needed, so it does no harm that the kernel may drop some. */
static void on_interfaces_changed(evutil_socket_t fd, short what, void *arg)
{
	struct kernel *kernel = arg;

	for (int i = 0; i < NOTIFICATIONS_PER_ROUND && recv(fd, NULL, 0, MSG_TRUNC) >= 0; i++)
		continue;
	for (unsigned int i = 0; i < kernel->device_count; i++)
		if (is_on_interface(kernel->devices[i]))
			follow_interface(kernel->devices[i]);
}

static int watch_interfaces(struct kernel *kernel, struct refusal *why)
{
	const struct sockaddr_nl groups = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};
	struct hotplug *hotplug = kernel->hotplug;
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);

	hotplug->routing_fd = fd;
	if (fd < 0 || bind(fd, (const struct sockaddr *)&groups, sizeof(groups)))
		return refuse(why, "daemon-resources", errno,
			      "cannot watch the network interfaces: %m");
	hotplug->interfaces_changed =
		event_new(kernel->base, fd, EV_READ | EV_PERSIST, on_interfaces_changed, kernel);
	event_add(hotplug->interfaces_changed, NULL);
	on_interfaces_changed(fd, EV_READ, kernel);
	return 0;
}

int hotplug_start(struct kernel *kernel, struct refusal *why)
{
	struct hotplug *hotplug = xzalloc(sizeof(*hotplug));

	hotplug->routing_fd = -1;
	hotplug->announced = evtimer_new(kernel->base, on_announced, kernel);
	kernel->hotplug = hotplug;
	for (unsigned int i = 0; i < kernel->device_count; i++)
		if (is_on_interface(kernel->devices[i]))
			return watch_interfaces(kernel, why);
	return 0;
}

void hotplug_stop(struct kernel *kernel)
{
	struct hotplug *hotplug = kernel->hotplug;

	if (!hotplug)
		return;
	kernel->hotplug = NULL;
	if (hotplug->interfaces_changed)
		event_free(hotplug->interfaces_changed);
	if (hotplug->routing_fd >= 0)
		close(hotplug->routing_fd);
	event_free(hotplug->announced);
	free(hotplug);
}
