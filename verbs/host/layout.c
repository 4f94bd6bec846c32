#include "verbs/host/layout.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/pci_regs.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "hw/port.h"
#include "verbs/driver.h"
#include "verbs/host/gids.h"
#include "verbs/host/sysfs.h"
#include "verbs/preload/host/path_tree.h"

#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>

/* A PCI domain that firmware does not hand out, so that no slot of the host's is shadowed. */
#define PCI_BUS "e000:00"
#define PCI_ROOT "devices/pci" PCI_BUS
#define PCI_CLASS_ETHERNET 0x020000
/* In every network namespace. */
#define LOOPBACK_IFINDEX 1
#define LOOPBACK_PREFIX_LENGTH 8
/* Linux's default for how old a counter may be when it is read. */
#define COUNTER_LIFESPAN (10 * MSEC)
/* The BARs and the ROM. */
#define PCI_RESOURCES 7

/* Short texts by value, so that they can be arguments. */
struct text {
	char text[256];
};

static PRINTF(1, 2) struct text text_of(const char *format, ...)
{
	struct text result;
	va_list args;

	va_start(args, format);
	vsnprintf(result.text, sizeof(result.text), format, args);
	va_end(args);
	return result;
}

#define TEXT(...) (text_of(__VA_ARGS__).text)

static struct text slot_name(const struct device *dev)
{
	return text_of(PCI_BUS ":%02x.0", dev->index + 1);
}

/* Like the next, from /sys. */
static struct text slot_path(const struct device *dev)
{
	return text_of(PCI_ROOT "/%s", slot_name(dev).text);
}

static struct text ibdev_path(const struct device *dev)
{
	return text_of("%s/infiniband/%s", slot_path(dev).text, dev->config.nic.name);
}

static bool is_on_switch(const struct device *dev)
{
	return dev->port->kind == LINK_NET;
}

/*
 * The host answers for all of 127/8 but lists one address, and as a loopback interface. It knows
 * nothing of the addresses on the switch.
 */
static bool has_alias(const struct device *dev)
{
	const struct gid *addr = &dev->port->addr;

	return is_on_switch(dev) || (gid_is_ipv4(addr) && gid_is_loopback(addr));
}

unsigned int sysfs_ifindex(const struct device *dev)
{
	return is_on_switch(dev) ? LOOPBACK_IFINDEX : dev->port->ifindex;
}

/* The kernel ignores what follows the colon when it looks a name up. */
struct netdev_name sysfs_netdev_name(const struct device *dev)
{
	struct netdev_name name = {};

	if (has_alias(dev))
		snprintf(name.text, sizeof(name.text), "%.11s:%u",
			 dev->port->interface[0] ? dev->port->interface : "lo",
			 (uint8_t)(dev->index + 1));
	else
		memcpy(name.text, dev->port->interface, sizeof(name.text));
	return name;
}

struct firmware_version sysfs_firmware_version(const struct device *dev)
{
	uint64_t number = dev->model->fw_ver;
	struct firmware_version version;

	snprintf(version.text, sizeof(version.text), "%u.%u.%04u", (uint16_t)(number >> 32),
		 (uint16_t)(number >> 16), (uint16_t)number);
	return version;
}

/* Groups of four hexadecimal digits. */
static struct text format_groups(const uint8_t *bytes, size_t size)
{
	struct text result;

	for (size_t i = 0; i < size / 2; i++)
		sprintf(result.text + 5 * i, "%02x%02x:", bytes[2 * i], bytes[2 * i + 1]);
	result.text[5 * (size / 2) - 1] = '\0';
	return result;
}

/* The files of a port that change: its counters, and then these. */
enum {
	LIVE_STATE = COUNTER_COUNT,
	LIVE_PHYS_STATE,
	LIVE_FILES
};

static struct text live_name(unsigned int file)
{
	if (file >= COUNTER_COUNT)
		return text_of(file == LIVE_STATE ? "state" : "phys_state");
	return text_of("%s/%s", file < FIRST_HW_COUNTER ? "counters" : "hw_counters",
		       counter_names[file]);
}

static struct text live_value(const struct nic *nic, unsigned int file)
{
	struct nic_status status = nic_query(nic);
	bool down = status.port_down || status.dead;

	switch (file) {
	case LIVE_STATE:
		return text_of(down ? "1: DOWN\n" : "4: ACTIVE\n");
	case LIVE_PHYS_STATE:
		return text_of(down ? "3: Disabled\n" : "5: LinkUp\n");
	case COUNTER_port_xmit_data:
	case COUNTER_port_rcv_data:
		return text_of("%" PRIu64 "\n", nic_counter(nic, file) / 4);
	default:
		return text_of("%" PRIu64 "\n", nic_counter(nic, file));
	}
}

static void write_live(struct folder folder, const char *name, struct device *dev,
		       unsigned int file)
{
	struct text value;

	nic_lock(dev->nic);
	value = live_value(dev->nic, file);
	nic_unlock(dev->nic);
	folder_write(folder, name, LIVE_MARK, value.text, strlen(value.text));
}

static void write_live_files(struct folder port, struct device *dev)
{
	for (unsigned int file = 0; file < LIVE_FILES; file++)
		write_live(port, live_name(file).text, dev, file);
}

enum {
	GID_FILES = 3
};

static const char *const gid_folders[GID_FILES] = { "gids", "gid_attrs/types", "gid_attrs/ndevs" };

/* As in Linux, an empty slot has a GID of zeros, and attributes that cannot be read. */
static void write_gid(struct folder port, const struct device *dev, uint32_t index)
{
	struct gid_entry entry = {};
	bool filled = nic_gid(dev->nic, index, &entry);
	const struct text lines[GID_FILES] = {
		text_of("%s\n", format_groups(entry.gid.raw, sizeof(entry.gid)).text),
		text_of(entry.roce_v2 ? "RoCE v2\n" : "IB/RoCE v1\n"),
		text_of("%s\n", sysfs_netdev_name(dev).text),
	};

	for (int i = 0; i < GID_FILES; i++) {
		bool readable = filled || !i;

		folder_replace(port, TEXT("%s/%u", gid_folders[i], index),
			       readable ? 0444 : UNREADABLE_MARK, lines[i].text,
			       readable ? strlen(lines[i].text) : 0);
	}
}

static void write_gids(struct folder port, const struct device *dev)
{
	uint32_t slots = dev->model->gid_tbl_len, first_empty = slots;
	struct folder folders[GID_FILES];
	struct gid_entry entry;

	for (int i = 0; i < GID_FILES; i++)
		folders[i] = folder_make(port, gid_folders[i]);
	for (uint32_t index = 0; index < slots; index++) {
		bool filled = nic_gid(dev->nic, index, &entry);

		if (filled || first_empty == slots)
			write_gid(port, dev, index);
		else
			for (int i = 0; i < GID_FILES; i++)
				folder_link(folders[i], TEXT("%u", index), TEXT("%u", first_empty));
		if (!filled)
			first_empty = MIN(first_empty, index);
	}
	for (int i = 0; i < GID_FILES; i++)
		folder_close(folders[i]);
}

static void write_port(struct folder ibdev, struct device *dev)
{
	struct folder port = folder_make(ibdev, "ports/1");

	folder_print(port, "link_layer", "Ethernet");
	folder_print(port, "rate", "100 Gb/sec (4X EDR)");
	folder_print(port, "cap_mask", "0x%08x",
		     dev->model->port_cap_flags & ~IBV_PORT_IP_BASED_GIDS);
	folder_print(port, "lid", "0x0");
	folder_print(port, "sm_lid", "0x0");
	folder_print(port, "sm_sl", "0");
	folder_print(port, "lid_mask_count", "0");
	folder_close(folder_make(port, "pkeys"));
	folder_print(port, "pkeys/0", "0x%04x", PKEY_DEFAULT);
	write_gids(port, dev);
	folder_close(folder_make(port, "counters"));
	folder_close(folder_make(port, "hw_counters"));
	folder_print(port, "hw_counters/lifespan", "%" PRIu64,
		     MAX(dev->config.sysfs_refresh, COUNTER_LIFESPAN) / MSEC);
	write_live_files(port, dev);
	folder_close(port);
}

/* Makes the folder of `name` under the PCI function, and the link to it from its class. */
static struct folder add_to_class(struct folder sys, const struct device *dev, const char *class,
				  const char *name)
{
	struct text path = text_of("%s/%s/%s", slot_path(dev).text, class, name);
	struct folder links = folder_make(sys, TEXT("class/%s", class));
	struct folder folder = folder_make(sys, path.text);

	folder_symlink(links, name, "../../%s", path.text);
	folder_close(links);
	folder_symlink(folder, "device", "../../../%s", slot_name(dev).text);
	folder_symlink(folder, "subsystem", "../../../../../class/%s", class);
	return folder;
}

static void write_ibdev(struct folder sys, struct device *dev)
{
	const struct model *model = dev->model;
	struct folder ibdev = add_to_class(sys, dev, "infiniband", dev->config.nic.name);
	uint64_t wire_guid = htobe64(dev->guid);
	struct text guid = format_groups((const uint8_t *)&wire_guid, sizeof(wire_guid));

	folder_print(ibdev, "uevent", "NAME=%s", dev->config.nic.name);
	folder_print(ibdev, "node_type", "%d: CA", IBV_NODE_CA);
	folder_print(ibdev, "node_guid", "%s", guid.text);
	folder_print(ibdev, "sys_image_guid", "%s", guid.text);
	folder_print(ibdev, "node_desc", "%s", model->title);
	folder_print(ibdev, "fw_ver", "%s", sysfs_firmware_version(dev).text);
	if (model->board_id) {
		folder_print(ibdev, "board_id", "%s", model->board_id);
		folder_print(ibdev, "hca_type", "MT%u", model->vendor_part_id);
		folder_print(ibdev, "hw_rev", "%x", model->hw_ver);
	}
	write_port(ibdev, dev);
	folder_close(ibdev);
}

static void write_uverbs(struct folder sys, const struct device *dev)
{
	struct folder uverbs =
		add_to_class(sys, dev, "infiniband_verbs", TEXT("uverbs%u", dev->index));

	folder_print(uverbs, "ibdev", "%s", dev->config.nic.name);
	folder_print(uverbs, "dev", "%d:%d", UVERBS_MAJOR, UVERBS_MINOR);
	folder_print(uverbs, "uevent",
		     "MAJOR=%d\nMINOR=%d\nDEVNAME=infiniband/uverbs%u\nDEVMODE=0666", UVERBS_MAJOR,
		     UVERBS_MINOR, dev->index);
	folder_print(uverbs, "abi_version", "%u", dev->driver->abi_version);
	folder_close(uverbs);
}

static void write_alias(struct folder sys, const struct device *dev)
{
	struct folder net = add_to_class(sys, dev, "net", sysfs_netdev_name(dev).text);
	uint32_t mtu = dev->port->mtu;

	folder_print(net, "address", "%s", mac_format(dev->port->mac).text);
	folder_print(net, "ifindex", "%u", sysfs_ifindex(dev));
	folder_print(net, "type", "%d", ARPHRD_ETHER);
	/* As much room for headers as a 1500-byte link leaves a 1024-byte packet. */
	folder_print(net, "mtu", "%u", mtu + 1500 - 1024);
	folder_print(net, "speed", "100000");
	folder_print(net, "dev_port", "0");
	folder_print(net, "dev_id", "0x0");
	folder_print(net, "operstate", "up");
	folder_close(net);
}

static void write_netdev(struct folder sys, const struct device *dev)
{
	struct folder net;

	if (has_alias(dev)) {
		write_alias(sys, dev);
		return;
	}
	net = folder_make(sys, TEXT("%s/net", slot_path(dev).text));
	folder_symlink(net, sysfs_netdev_name(dev).text, "/sys/class/net/%s",
		       sysfs_netdev_name(dev).text);
	folder_close(net);
}

/* The NIC is near every CPU. */
static void write_cpus(struct folder pci)
{
	long count = MIN(sysconf(_SC_NPROCESSORS_CONF), 1024);
	char mask[1024 / 32 * 9], *end = mask;

	end += sprintf(end, "%x", UINT32_MAX >> (-count & 31));
	for (long word = 1; word < howmany(count, 32); word++)
		end = stpcpy(end, ",ffffffff");
	folder_print(pci, "local_cpus", "%s", mask);
	folder_print(pci, "local_cpulist", "0-%ld", count - 1);
	folder_print(pci, "numa_node", "-1");
}

static void put_le(uint8_t *at, uint32_t value, size_t size)
{
	uint32_t bytes = htole32(value);

	memcpy(at, &bytes, size);
}

/* The header is all that Linux lets an ordinary user read. A process's NIC has no BAR and no IRQ.
 */
static void write_config_space(struct folder pci, const struct model *model)
{
	static const char unused[] = "0x0000000000000000 0x0000000000000000 0x0000000000000000\n";
	char resources[PCI_RESOURCES * sizeof(unused)], *end = resources;
	uint8_t header[PCI_STD_HEADER_SIZEOF] = { 0 };

	put_le(header + PCI_VENDOR_ID, model->pci_vendor, sizeof(uint16_t));
	put_le(header + PCI_DEVICE_ID, model->vendor_part_id, sizeof(uint16_t));
	put_le(header + PCI_COMMAND, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER, sizeof(uint16_t));
	put_le(header + PCI_CLASS_REVISION, PCI_CLASS_ETHERNET << 8 | model->pci_revision,
	       sizeof(uint32_t));
	put_le(header + PCI_SUBSYSTEM_VENDOR_ID, model->pci_vendor, sizeof(uint16_t));
	folder_write(pci, "config", 0444, header, sizeof(header));
	for (int i = 0; i < PCI_RESOURCES; i++)
		end = stpcpy(end, unused);
	folder_write(pci, "resource", 0444, resources, end - resources);
	folder_print(pci, "irq", "0");
	folder_print(pci, "enable", "1");
}

static void write_pci_function(struct folder sys, const struct device *dev)
{
	const struct model *model = dev->model;
	struct folder pci = folder_make(sys, slot_path(dev).text);
	struct folder slots = folder_make(sys, "bus/pci/devices");
	struct folder driver = folder_make(sys, TEXT("bus/pci/drivers/%s", dev->driver->module));
	struct text slot = slot_name(dev);

	folder_print(pci, "vendor", "0x%04x", model->pci_vendor);
	folder_print(pci, "device", "0x%04x", model->vendor_part_id);
	folder_print(pci, "subsystem_vendor", "0x%04x", model->pci_vendor);
	folder_print(pci, "subsystem_device", "0x0000");
	folder_print(pci, "revision", "0x%02x", model->pci_revision);
	folder_print(pci, "class", "0x%06x", PCI_CLASS_ETHERNET);
	folder_print(pci, "modalias", "pci:v%08Xd%08Xsv%08Xsd00000000bc02sc00i00",
		     model->pci_vendor, model->vendor_part_id, model->pci_vendor);
	folder_print(pci, "uevent", "DRIVER=%s\nPCI_CLASS=%X\nPCI_ID=%04X:%04X\nPCI_SLOT_NAME=%s",
		     dev->driver->module, PCI_CLASS_ETHERNET, model->pci_vendor,
		     model->vendor_part_id, slot.text);
	folder_print(pci, "current_link_speed", "8.0 GT/s PCIe");
	folder_print(pci, "current_link_width", "16");
	folder_print(pci, "max_link_speed", "8.0 GT/s PCIe");
	folder_print(pci, "max_link_width", "16");
	write_config_space(pci, model);
	write_cpus(pci);
	folder_symlink(pci, "driver", "../../../bus/pci/drivers/%s", dev->driver->module);
	folder_symlink(pci, "subsystem", "../../../bus/pci");
	folder_symlink(slots, slot.text, "../../../%s", slot_path(dev).text);
	folder_symlink(driver, slot.text, "../../../../%s", slot_path(dev).text);
	folder_close(pci);
	folder_close(slots);
	folder_close(driver);
}

void layout_write_device(struct folder root, struct device *dev)
{
	struct folder sys = folder_make(root, "sys");
	struct folder nodes = folder_make(root, &DEVICE_FOLDER[1]);

	write_pci_function(sys, dev);
	write_ibdev(sys, dev);
	write_uverbs(sys, dev);
	write_netdev(sys, dev);
	folder_fifo(nodes, TEXT("uverbs%u", dev->index), FILE_MARK | FILE_UVERBS);
	folder_close(nodes);
	folder_close(sys);
}

void layout_write_common(struct folder root)
{
	struct folder verbs = folder_make(root, "sys/class/infiniband_verbs");
	struct folder rdma_cm = folder_make(root, "sys/class/misc/" RDMA_CM_NODE);
	struct folder nodes = folder_make(root, &DEVICE_FOLDER[1]);

	folder_close(folder_make(root, "sys/class/infiniband"));
	folder_print(verbs, "abi_version", "%d", IB_USER_VERBS_ABI_VERSION);
	folder_print(rdma_cm, "abi_version", "%d", RDMA_USER_CM_ABI_VERSION);
	folder_print(rdma_cm, "dev", "%d:%d", RDMA_CM_MAJOR, RDMA_CM_MINOR);
	folder_fifo(nodes, RDMA_CM_NODE, FILE_MARK | FILE_RDMA_CM);
	folder_close(nodes);
	folder_close(rdma_cm);
	folder_close(verbs);
}

/* The links go first, so that a reader meets none that dangles. */
void layout_remove_device(const char *root, const struct device *dev)
{
	const struct text paths[] = {
		text_of("sys/class/infiniband/%s", dev->config.nic.name),
		text_of("sys/class/infiniband_verbs/uverbs%u", dev->index),
		text_of("sys/class/net/%s", sysfs_netdev_name(dev).text),
		text_of("sys/bus/pci/devices/%s", slot_name(dev).text),
		text_of("sys/bus/pci/drivers/%s/%s", dev->driver->module, slot_name(dev).text),
		text_of("%s/uverbs%u", &DEVICE_FOLDER[1], dev->index),
		text_of("sys/%s", slot_path(dev).text),
	};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%s/%s", root, paths[i].text);
		tree_remove(path);
	}
}

void layout_write_aliases(struct folder root, const struct kernel *kernel)
{
	struct alias aliases[MAX_DEVICES] = {}, *next = aliases;

	for (unsigned int i = 0; i < kernel->device_count; i++) {
		const struct device *dev = kernel->devices[i];

		if (!has_alias(dev) || !dev->has_address)
			continue;
		memcpy(next->name, sysfs_netdev_name(dev).text, sizeof(next->name));
		memcpy(&next->gid, &dev->port->addr, sizeof(next->gid));
		next->on_switch = is_on_switch(dev);
		next->prefix_length =
			next->on_switch ? dev->port->prefix_length : LOOPBACK_PREFIX_LENGTH;
		next++;
	}
	folder_replace(root, &ALIAS_FILE[1], 0444, aliases, (char *)next - (char *)aliases);
}

/* From the root. */
static struct text port_path(const struct device *dev)
{
	return text_of("sys/%s/ports/1", ibdev_path(dev).text);
}

void layout_update_gids(struct folder root, const struct device *dev)
{
	struct folder port = folder_make(root, port_path(dev).text);
	uint32_t end = MIN(dev->config.first_gid + GID_SLOTS_USED, dev->model->gid_tbl_len);

	for (uint32_t index = dev->config.first_gid; index < end; index++)
		write_gid(port, dev, index);
	folder_close(port);
}

/* Only a name that we compose ourselves is ever written to. */
void layout_update_file(struct folder root, struct device *dev, const char *path)
{
	struct text port = text_of("/%s/", port_path(dev).text);
	size_t length = strlen(port.text);

	if (strncmp(path, port.text, length) != 0)
		return;
	for (unsigned int file = 0; file < LIVE_FILES; file++)
		if (!strcmp(path + length, live_name(file).text))
			write_live(root, path + 1, dev, file);
}

void layout_update_port(struct folder root, struct device *dev)
{
	struct folder port = folder_make(root, port_path(dev).text);

	write_live_files(port, dev);
	folder_close(port);
}
