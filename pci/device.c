#include "pci/device.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define ACCESS_HEADER offsetof(struct vfio_user_access, data)
#define VERSION_HEADER offsetof(struct vfio_user_version, capabilities)
#define MAX_BAR_ACCESS 8
/* A PC has ordinary memory here, and never a ROM or a frame buffer. */
#define RAM_ADDRESS MiB

/* Returns the size of the reply's payload. */
typedef int command_handler(struct pci_device *device, struct pci_message *message,
			    struct refusal *why);

static size_t payload_size(const struct pci_message *message)
{
	return message->header.size - sizeof(message->header);
}

static void raise_vector(struct pci_slot *slot, unsigned int vector)
{
	struct pci_device *device = container_of(slot, struct pci_device, slot);

	guest_memory_sync(&device->memory);
	if (vector < PCI_FUNCTION_MAX_VECTORS && device->vectors[vector] >= 0 &&
	    device->memory.bus_master)
		eventfd_write(device->vectors[vector], 1);
}

static void set_vector(struct pci_device *device, unsigned int vector, int fd)
{
	if (device->vectors[vector] >= 0)
		close(device->vectors[vector]);
	device->vectors[vector] = fd;
}

static void clear_vectors(struct pci_device *device)
{
	for (unsigned int i = 0; i < PCI_FUNCTION_MAX_VECTORS; i++)
		set_vector(device, i, -1);
}

/* DMA stops first, since the guest may be using its memory for something else by now. */
static void reset(struct pci_device *device)
{
	config_reset(&device->config, device->function);
	device->memory.bus_master = false;
	device->function->ops->reset(device->function);
	guest_memory_sync(&device->memory);
}

static int negotiate(struct pci_device *device, struct pci_message *message, struct refusal *why)
{
	struct vfio_user_version *version = &message->payload.version;
	int length;

	if (version->major)
		return refuse(why, "vfio-user-version", ENOTSUP,
			      "the client speaks version %u.%u, and this server version 0",
			      version->major, version->minor);
	version->minor = 0;
	length = snprintf(version->capabilities, sizeof(version->capabilities),
			  "{\"capabilities\":{\"max_msg_fds\":%d,\"max_data_xfer_size\":%d}}",
			  VFIO_USER_MAX_FDS, VFIO_USER_MAX_DATA);
	device->negotiated = true;
	return VERSION_HEADER + length + 1;
}

static int map_memory(struct pci_device *device, struct pci_message *message, struct refusal *why)
{
	const struct vfio_user_dma_map *map = &message->payload.map;
	struct guest_region region = { .address = map->address,
				       .size = map->size,
				       .writable = map->flags & VFIO_DMA_MAP_FLAG_WRITE };

	if (message->fd_count)
		return guest_memory_map(&device->memory, region, message->fds[0], map->file_offset,
					why);
	/* ROMs come with no descriptor, and no driver points a NIC at them. */
	if (map->address > RAM_ADDRESS || map->size <= RAM_ADDRESS - map->address)
		return 0;
	return refuse(why, "guest-memory-not-shared", EINVAL,
		      "the guest's memory is not shared, so DMA cannot reach it; give QEMU "
		      "-object memory-backend-memfd,id=ram,size=SIZE,share=on "
		      "-machine memory-backend=ram");
}

static int unmap_memory(struct pci_device *device, struct pci_message *message, struct refusal *why)
{
	const struct vfio_user_dma_unmap *unmap = &message->payload.unmap;
	uint64_t first = unmap->address, last = first + unmap->size - 1;
	int err;

	if (unmap->flags == VFIO_DMA_UNMAP_FLAG_ALL) {
		first = 0;
		last = UINT64_MAX;
	} else if (unmap->flags || !unmap->size || last < first) {
		return refuse(why, "bad-dma-unmap", EINVAL,
			      "cannot unmap %#" PRIx64 " bytes at %#" PRIx64 " with flags %#x",
			      unmap->size, first, unmap->flags);
	}
	err = guest_memory_unmap(&device->memory, first, last, why);
	return err ? err : (int)sizeof(*unmap);
}

static int describe_device(struct pci_device *device, struct pci_message *message,
			   struct refusal *why)
{
	message->payload.device = (struct vfio_user_device_info){
		.argsz = sizeof(message->payload.device),
		.flags = VFIO_DEVICE_FLAGS_PCI | VFIO_DEVICE_FLAGS_RESET,
		.regions = VFIO_PCI_NUM_REGIONS,
		.irqs = VFIO_PCI_NUM_IRQS,
	};
	return sizeof(message->payload.device);
}

/* A 64-bit BAR is the region of its lower register. */
static uint64_t region_size(const struct pci_device *device, uint32_t region)
{
	if (region == VFIO_PCI_CONFIG_REGION_INDEX)
		return sizeof(device->config.bytes);
	if (region <= VFIO_PCI_BAR5_REGION_INDEX && region % 2 == 0)
		return device->function->bar_size[region / 2];
	return 0;
}

static int describe_region(struct pci_device *device, struct pci_message *message,
			   struct refusal *why)
{
	struct vfio_region_info *info = &message->payload.region;
	uint32_t index = info->index;
	uint64_t size = region_size(device, index);

	if (index >= VFIO_PCI_NUM_REGIONS)
		return refuse(why, "bad-pci-region", EINVAL, "there is no region %u, only %d",
			      index, VFIO_PCI_NUM_REGIONS);
	*info = (struct vfio_region_info){
		.argsz = sizeof(*info),
		.flags = size ? VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE : 0,
		.index = index,
		.size = size,
	};
	return sizeof(*info);
}

/* QEMU warns of a device with no error interrupt. This one has no bus errors to report on it. */
static uint32_t irq_count(const struct pci_device *device, uint32_t index)
{
	if (index == VFIO_PCI_MSIX_IRQ_INDEX)
		return device->function->msix.vectors;
	return index == VFIO_PCI_ERR_IRQ_INDEX;
}

static int describe_irq(struct pci_device *device, struct pci_message *message, struct refusal *why)
{
	struct vfio_irq_info *info = &message->payload.irq;

	if (info->index >= VFIO_PCI_NUM_IRQS)
		return refuse(why, "bad-pci-irq", EINVAL,
			      "there is no kind of interrupt %u, only %d", info->index,
			      VFIO_PCI_NUM_IRQS);
	info->argsz = sizeof(*info);
	info->flags = VFIO_IRQ_INFO_EVENTFD;
	info->count = irq_count(device, info->index);
	return sizeof(*info);
}

/* A vector is raised under the NIC's lock, where a write to any other file might wait. */
static int accept_eventfd(int fd, struct refusal *why)
{
	char path[32], target[32] = "";

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (readlink(path, target, sizeof(target) - 1) < 0 ||
	    strcmp(target, "anon_inode:[eventfd]") != 0 || fcntl(fd, F_SETFL, O_NONBLOCK))
		return refuse(why, "bad-pci-irq", EINVAL,
			      "a vector's descriptor is not an eventfd");
	return 0;
}

/* Vectors that come with no descriptors lose the ones that they had. */
static int assign_vectors(struct pci_device *device, struct pci_message *message,
			  struct refusal *why)
{
	const struct vfio_user_set_irqs *set = &message->payload.set_irqs;

	if (message->fd_count && message->fd_count != set->count)
		return refuse(why, "bad-pci-irq", EINVAL, "%u vectors came with %u descriptors",
			      set->count, message->fd_count);
	for (unsigned int i = 0; i < message->fd_count; i++)
		if (accept_eventfd(message->fds[i], why))
			return -why->code;
	for (unsigned int i = 0; i < set->count; i++)
		set_vector(device, set->start + i, message->fd_count ? message->fds[i] : -1);
	message->fd_count = 0;
	return 0;
}

static int set_irqs(struct pci_device *device, struct pci_message *message, struct refusal *why)
{
	const struct vfio_user_set_irqs *set = &message->payload.set_irqs;
	uint32_t count = irq_count(device, set->index);
	bool assign = set->flags == (VFIO_IRQ_SET_ACTION_TRIGGER | VFIO_IRQ_SET_DATA_EVENTFD);
	bool disable =
		set->flags == (VFIO_IRQ_SET_ACTION_TRIGGER | VFIO_IRQ_SET_DATA_NONE) && !set->count;

	if (!assign && !disable)
		return refuse(why, "bad-pci-irq", EINVAL,
			      "flags %#x neither assign eventfds nor disable interrupts",
			      set->flags);
	if (set->start > count || set->count > count - set->start)
		return refuse(why, "bad-pci-irq", EINVAL,
			      "%u interrupts from %u pass the %u that there are of kind %u",
			      set->count, set->start, count, set->index);
	if (set->index != VFIO_PCI_MSIX_IRQ_INDEX)
		return 0;
	if (assign)
		return assign_vectors(device, message, why);
	clear_vectors(device);
	return 0;
}

static int check_access(const struct pci_device *device, const struct vfio_user_access *access,
			struct refusal *why)
{
	uint64_t size = region_size(device, access->region);
	bool bar = access->region != VFIO_PCI_CONFIG_REGION_INDEX;

	if (access->offset > size || access->count > size - access->offset)
		return refuse(why, "bad-pci-access", EINVAL,
			      "%u bytes at %#" PRIx64 " pass the end of region %u, at %#" PRIx64,
			      access->count, access->offset, access->region, size);
	if (bar && (!is_pow2(access->count) || access->count > MAX_BAR_ACCESS))
		return refuse(why, "bad-pci-access", EINVAL,
			      "an access to a BAR has %u bytes, not 1, 2, 4 or 8", access->count);
	return 0;
}

/* The offset of a register in the vendor's capability, or 0 if the access is not to one. */
static unsigned int vendor_register(const struct pci_device *device,
				    const struct vfio_user_access *access)
{
	uint64_t offset = access->offset - CONFIG_VENDOR_CAPABILITY;
	bool whole = access->count == sizeof(uint32_t) && offset % sizeof(uint32_t) == 0;

	return whole && offset < device->function->capability_size ? offset : 0;
}

static void read_config(struct pci_device *device, struct vfio_user_access *access)
{
	unsigned int offset = vendor_register(device, access);
	uint32_t value;

	if (!offset) {
		memcpy(access->data, device->config.bytes + access->offset, access->count);
		return;
	}
	value = htole32(device->function->ops->capability_read(device->function, offset));
	memcpy(access->data, &value, sizeof(value));
}

static int read_region(struct pci_device *device, struct pci_message *message, struct refusal *why)
{
	struct vfio_user_access *access = &message->payload.access;
	int err = check_access(device, access, why);

	static_assert(sizeof(device->config.bytes) <= sizeof(access->data), "a reply holds it all");
	if (err)
		return err;
	if (access->region == VFIO_PCI_CONFIG_REGION_INDEX) {
		read_config(device, access);
	} else {
		memset(access->data, 0, access->count);
		device->function->ops->bar_read(device->function, access->region / 2,
						access->offset, access->data, access->count);
	}
	return ACCESS_HEADER + access->count;
}

static void write_config(struct pci_device *device, const struct vfio_user_access *access)
{
	unsigned int offset = vendor_register(device, access);
	uint32_t value;

	if (offset) {
		memcpy(&value, access->data, sizeof(value));
		device->function->ops->capability_write(device->function, offset, le32toh(value));
	} else if (config_write(&device->config, access->offset, access->data, access->count)) {
		reset(device);
	}
	device->memory.bus_master = config_bus_master(&device->config);
}

static int write_region(struct pci_device *device, struct pci_message *message, struct refusal *why)
{
	const struct vfio_user_access *access = &message->payload.access;
	size_t carried = payload_size(message) - ACCESS_HEADER;
	int err = check_access(device, access, why);

	if (err)
		return err;
	if (access->count != carried)
		return refuse(why, "bad-pci-access", EINVAL, "a write of %u bytes carries %zu",
			      access->count, carried);
	if (access->region == VFIO_PCI_CONFIG_REGION_INDEX)
		write_config(device, access);
	else
		device->function->ops->bar_write(device->function, access->region / 2,
						 access->offset, access->data, access->count);
	return ACCESS_HEADER;
}

static int reset_device(struct pci_device *device, struct pci_message *message, struct refusal *why)
{
	reset(device);
	return 0;
}

#define COMMAND(name, handler, size) [VFIO_USER_##name] = { #name, handler, size }

static const struct vfio_user_handler {
	const char *name;
	command_handler *handler;
	size_t min_payload;
} commands[] = {
	COMMAND(VERSION, negotiate, VERSION_HEADER),
	COMMAND(DMA_MAP, map_memory, sizeof(struct vfio_user_dma_map)),
	COMMAND(DMA_UNMAP, unmap_memory, sizeof(struct vfio_user_dma_unmap)),
	COMMAND(DEVICE_GET_INFO, describe_device, sizeof(struct vfio_user_device_info)),
	COMMAND(DEVICE_GET_REGION_INFO, describe_region, sizeof(struct vfio_region_info)),
	COMMAND(DEVICE_GET_IRQ_INFO, describe_irq, sizeof(struct vfio_irq_info)),
	COMMAND(DEVICE_SET_IRQS, set_irqs, sizeof(struct vfio_user_set_irqs)),
	COMMAND(REGION_READ, read_region, ACCESS_HEADER),
	COMMAND(REGION_WRITE, write_region, ACCESS_HEADER),
	COMMAND(DEVICE_RESET, reset_device, 0),
};

static int dispatch(struct pci_device *device, struct pci_message *message, struct refusal *why)
{
	unsigned int number = message->header.command;
	const struct vfio_user_handler *command =
		number < ARRAY_SIZE(commands) ? &commands[number] : NULL;
	int result;

	if (!command || !command->handler)
		return refuse_as(why, NOTE_NOT_MODELLED, "vfio-user-command", ENOTSUP,
				 "vfio-user command %u is not supported", number);
	if (!device->negotiated && number != VFIO_USER_VERSION)
		result = refuse(why, "vfio-user-version", EINVAL, "VERSION must come first");
	else if (payload_size(message) < command->min_payload)
		result = refuse(why, "bad-vfio-user-message", EINVAL,
				"the payload has %zu bytes, and needs %zu", payload_size(message),
				command->min_payload);
	else
		result = command->handler(device, message, why);
	return result < 0 ? refusal_prefix(why, "vfio-user %s: ", command->name) : result;
}

int pci_device_command(struct pci_device *device, struct pci_message *message, struct refusal *why)
{
	struct vfio_user_header *header = &message->header;
	int result = dispatch(device, message, why);

	header->size = sizeof(*header) + MAX(result, 0);
	header->flags = VFIO_USER_TYPE_REPLY | (result < 0 ? VFIO_USER_ERROR : 0);
	header->error = -MIN(result, 0);
	return MIN(result, 0);
}

void pci_device_init(struct pci_device *device)
{
	memset(device, 0, sizeof(*device));
	device->slot.raise = raise_vector;
	for (unsigned int i = 0; i < PCI_FUNCTION_MAX_VECTORS; i++)
		device->vectors[i] = -1;
}

void pci_device_plug(struct pci_device *device, struct pci_function *function)
{
	device->function = function;
	config_reset(&device->config, function);
}

void pci_device_disconnect(struct pci_device *device)
{
	struct refusal unused;

	reset(device);
	clear_vectors(device);
	guest_memory_unmap(&device->memory, 0, UINT64_MAX, &unused);
	device->negotiated = false;
}
