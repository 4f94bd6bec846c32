#include "verbs/netlink/nldev.h"

#include <errno.h>
#include <stdio.h>

#include "verbs/driver.h"
#include "verbs/host/sysfs.h"
#include "verbs/netlink/resources.h"
#include "verbs/preload/host/path_tree.h"

#include <rdma/rdma_user_cm.h>

#define PORT_NUMBER 1
#define PHYS_DISABLED 3
#define PHYS_LINK_UP 5

struct query {
	struct kernel *kernel;
	const struct nlmsghdr *request;
	struct dump_place *place; /* NULL unless it is a dump */
	union message *reply;
	struct device *dev; /* if the request names one */
	bool has_port;
};

static void put_handle(union message *reply, const struct device *dev)
{
	put_u32(reply, RDMA_NLDEV_ATTR_DEV_INDEX, dev->ibdev_index);
	put_string(reply, RDMA_NLDEV_ATTR_DEV_NAME, dev->config.nic.name);
}

/* The present device with the lowest index from `first` on, or NULL. */
static struct device *device_from(const struct kernel *kernel, uint32_t first)
{
	struct device *found = NULL;

	for (unsigned int i = 0; i < kernel->device_count; i++) {
		struct device *dev = kernel->devices[i];

		if (dev->present && dev->ibdev_index >= first &&
		    (!found || dev->ibdev_index < found->ibdev_index))
			found = dev;
	}
	return found;
}

/* For the commands whose dump goes through all devices. Begins the reply, as nldev_answer(). */
static int take_device(struct query *q)
{
	if (q->place)
		q->dev = device_from(q->kernel, q->place->entry);
	if (!q->dev)
		return q->place ? 0 : -EINVAL;
	if (q->place)
		q->place->entry = q->dev->ibdev_index + 1;
	put_handle(q->reply, q->dev);
	return 1;
}

/* Likewise for those about a port, whose dump has the one port of the device. */
static int take_port(struct query *q)
{
	if (!q->dev || !(q->has_port || q->place))
		return -EINVAL;
	if (q->place && q->place->entry++)
		return 0;
	put_handle(q->reply, q->dev);
	put_u32(q->reply, RDMA_NLDEV_ATTR_PORT_INDEX, PORT_NUMBER);
	return 1;
}

static int get_device(struct query *q)
{
	int result = take_device(q);

	if (result <= 0)
		return result;
	/* Here it is the number of ports. */
	put_u32(q->reply, RDMA_NLDEV_ATTR_PORT_INDEX, PORT_NUMBER);
	put_u64(q->reply, RDMA_NLDEV_ATTR_CAP_FLAGS, q->dev->model->device_cap_flags);
	put_string(q->reply, RDMA_NLDEV_ATTR_FW_VERSION, sysfs_firmware_version(q->dev).text);
	put_u64(q->reply, RDMA_NLDEV_ATTR_NODE_GUID, q->dev->guid);
	put_u64(q->reply, RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, q->dev->guid);
	put_u8(q->reply, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, IBV_NODE_CA);
	put_u8(q->reply, RDMA_NLDEV_ATTR_DEV_DIM, false);
	put_string(q->reply, RDMA_NLDEV_ATTR_DEV_PROTOCOL, "roce");
	return 1;
}

static int get_port(struct query *q)
{
	int result = take_port(q);
	struct nic_status status;
	bool down;

	if (result <= 0)
		return result;
	nic_lock(q->dev->nic);
	status = nic_query(q->dev->nic);
	nic_unlock(q->dev->nic);
	down = status.port_down || status.dead;
	put_u8(q->reply, RDMA_NLDEV_ATTR_PORT_STATE, down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE);
	put_u8(q->reply, RDMA_NLDEV_ATTR_PORT_PHYS_STATE, down ? PHYS_DISABLED : PHYS_LINK_UP);
	put_u32(q->reply, RDMA_NLDEV_ATTR_NDEV_INDEX, sysfs_ifindex(q->dev));
	put_string(q->reply, RDMA_NLDEV_ATTR_NDEV_NAME, sysfs_netdev_name(q->dev).text);
	return 1;
}

/* A registration stays with the parent's memory whatever a fork child does. */
static int get_system(struct query *q)
{
	put_u8(q->reply, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, true);
	put_u8(q->reply, NLDEV_SYS_ATTR_MONITOR_MODE, true);
	put_u8(q->reply, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, true);
	return 1;
}

static int put_chardev(union message *reply, const char *name, uint32_t major, uint32_t minor,
		       uint32_t abi_version)
{
	/* That is how Linux encodes a number whose minor is below 256. */
	put_u64(reply, RDMA_NLDEV_ATTR_CHARDEV, major << 8 | minor);
	put_u64(reply, RDMA_NLDEV_ATTR_CHARDEV_ABI, abi_version);
	put_string(reply, RDMA_NLDEV_ATTR_CHARDEV_NAME, name);
	return 1;
}

static int get_chardev(struct query *q)
{
	char name[24];

	if (!message_find(q->request, RDMA_NLDEV_ATTR_CHARDEV_TYPE))
		return -EINVAL;
	if (!q->dev && message_has_string(q->request, RDMA_NLDEV_ATTR_CHARDEV_TYPE, RDMA_CM_NODE))
		return put_chardev(q->reply, RDMA_CM_NODE, RDMA_CM_MAJOR, RDMA_CM_MINOR,
				   RDMA_USER_CM_ABI_VERSION);
	if (!q->dev || !message_has_string(q->request, RDMA_NLDEV_ATTR_CHARDEV_TYPE, "uverbs"))
		return -EOPNOTSUPP;
	if (q->has_port)
		return -EINVAL;
	snprintf(name, sizeof(name), "uverbs%u", q->dev->index);
	put_u32(q->reply, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, q->dev->driver->id);
	return put_chardev(q->reply, name, UVERBS_MAJOR, UVERBS_MINOR, q->dev->driver->abi_version);
}

static int get_summary(struct query *q)
{
	int result = take_device(q);

	if (result > 0)
		resources_put_summary(q->dev, q->reply);
	return result;
}

static int get_resources(struct query *q, enum resource_kind kind)
{
	if (!q->dev)
		return -EINVAL;
	put_handle(q->reply, q->dev);
	return resources_put(q->dev, kind, q->request, q->place, q->reply);
}

static void put_counter_name(union message *reply, unsigned int counter)
{
	struct nlattr *entry =
		nest_begin(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY | NLA_F_NESTED);

	put_string(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, counter_names[counter]);
	put_u32(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_INDEX, counter - FIRST_HW_COUNTER);
	nest_end(reply, entry);
}

static int get_counters(struct query *q, bool with_values)
{
	int result = q->place ? -EINVAL : take_port(q);
	struct nlattr *table;

	if (result < 0)
		return result;
	table = nest_begin(q->reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS | NLA_F_NESTED);
	nic_lock(q->dev->nic);
	for (unsigned int i = FIRST_HW_COUNTER; i < COUNTER_COUNT; i++)
		if (with_values)
			put_counter(q->reply, counter_names[i], nic_counter(q->dev->nic, i));
		else
			put_counter_name(q->reply, i);
	nic_unlock(q->dev->nic);
	nest_end(q->reply, table);
	return 1;
}

static int get_counter_names(struct query *q)
{
	return get_counters(q, false);
}

/* Only an administrator binds counters to QPs, so there are none, and no mode is set. */
static int get_qp_counters(struct query *q)
{
	int result;

	if (q->place)
		return q->dev ? 0 : -EINVAL;
	if (message_find(q->request, RDMA_NLDEV_ATTR_STAT_COUNTER_ID))
		return -ENOENT;
	result = take_port(q);
	if (result > 0)
		put_u32(q->reply, RDMA_NLDEV_ATTR_STAT_MODE, RDMA_COUNTER_MODE_NONE);
	return result;
}

static int get_statistics(struct query *q)
{
	uint32_t subject;

	if (!message_get_u32(q->request, RDMA_NLDEV_ATTR_STAT_RES, &subject))
		return get_counters(q, true);
	if (subject == RDMA_NLDEV_ATTR_RES_MR)
		return get_resources(q, RESOURCE_MR_COUNTERS);
	return subject == RDMA_NLDEV_ATTR_RES_QP ? get_qp_counters(q) : -EINVAL;
}

#define LISTS(kind)                                                       \
	{                                                                 \
		.dumps = true, .lists = true, .resource = RESOURCE_##kind \
	}

static const struct command_desc {
	int (*handler)(struct query *q);
	bool dumps, lists, is_privileged;
	enum resource_kind resource; /* that it lists */
} commands[] = {
	[RDMA_NLDEV_CMD_GET] = { get_device, .dumps = true },
	[RDMA_NLDEV_CMD_PORT_GET] = { get_port, .dumps = true },
	[RDMA_NLDEV_CMD_SYS_GET] = { .handler = get_system },
	[RDMA_NLDEV_CMD_GET_CHARDEV] = { .handler = get_chardev },
	[RDMA_NLDEV_CMD_RES_GET] = { get_summary, .dumps = true },
	[RDMA_NLDEV_CMD_RES_PD_GET] = LISTS(PD),
	[RDMA_NLDEV_CMD_RES_CQ_GET] = LISTS(CQ),
	[RDMA_NLDEV_CMD_RES_QP_GET] = LISTS(QP),
	[RDMA_NLDEV_CMD_RES_CM_ID_GET] = LISTS(CM_ID),
	[RDMA_NLDEV_CMD_RES_MR_GET] = LISTS(MR),
	[RDMA_NLDEV_CMD_RES_CTX_GET] = LISTS(CONTEXT),
	[RDMA_NLDEV_CMD_RES_SRQ_GET] = LISTS(SRQ),
	[RDMA_NLDEV_CMD_STAT_GET] = { get_statistics, .dumps = true },
	[RDMA_NLDEV_CMD_STAT_GET_STATUS] = { .handler = get_counter_names },
	[RDMA_NLDEV_CMD_SET] = { .is_privileged = true },
	[RDMA_NLDEV_CMD_NEWLINK] = { .is_privileged = true },
	[RDMA_NLDEV_CMD_DELLINK] = { .is_privileged = true },
	[RDMA_NLDEV_CMD_SYS_SET] = { .is_privileged = true },
	[RDMA_NLDEV_CMD_STAT_SET] = { .is_privileged = true },
	[RDMA_NLDEV_CMD_STAT_DEL] = { .is_privileged = true },
	[RDMA_NLDEV_CMD_RES_QP_GET_RAW] = { .is_privileged = true },
	[RDMA_NLDEV_CMD_RES_CQ_GET_RAW] = { .is_privileged = true },
	[RDMA_NLDEV_CMD_RES_MR_GET_RAW] = { .is_privileged = true },
};

static struct command_desc command_of(const struct nlmsghdr *request)
{
	unsigned int op = RDMA_NL_GET_OP(request->nlmsg_type);

	if (RDMA_NL_GET_CLIENT(request->nlmsg_type) != RDMA_NL_NLDEV || op >= ARRAY_SIZE(commands))
		return (struct command_desc){ 0 };
	return commands[op];
}

bool nldev_can_dump(const struct nlmsghdr *request)
{
	return command_of(request).dumps;
}

/* False if the request names a device or a port that is not there. */
static bool find_subject(struct query *q)
{
	uint32_t index, port;

	if (message_get_u32(q->request, RDMA_NLDEV_ATTR_DEV_INDEX, &index)) {
		q->dev = device_from(q->kernel, index);
		if (!q->dev || q->dev->ibdev_index != index)
			return false;
	}
	q->has_port = message_get_u32(q->request, RDMA_NLDEV_ATTR_PORT_INDEX, &port);
	return !q->has_port || (q->dev && port == PORT_NUMBER);
}

int nldev_answer(struct kernel *kernel, const struct nlmsghdr *request, struct dump_place *place,
		 union message *reply)
{
	struct query q = { .kernel = kernel, .request = request, .place = place, .reply = reply };
	struct command_desc command = command_of(request);

	if (command.is_privileged)
		return -EPERM;
	if (!(command.handler || command.lists) || !find_subject(&q))
		return -EINVAL;
	return command.lists ? get_resources(&q, command.resource) : command.handler(&q);
}

void nldev_describe_event(const struct device *dev, union message *event)
{
	event->header = (struct nlmsghdr){
		.nlmsg_len = NLMSG_HDRLEN,
		.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, NLDEV_CMD_MONITOR),
	};
	put_handle(event, dev);
	put_u8(event, NLDEV_ATTR_EVENT_TYPE,
	       dev->present ? NLDEV_EVENT_REGISTER : NLDEV_EVENT_UNREGISTER);
}
