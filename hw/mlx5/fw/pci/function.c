/* BAR0, with the initialisation segment, the UARs and device memory, and the gateway in config
 * space. */
#include "hw/mlx5/fw/pci/function.h"

#include <stdlib.h>

#include "hw/keys.h"
#include "hw/mlx5/fw/pci/command_queue.h"
#include "hw/mlx5/fw/state.h"
#include "hw/mlx5/queues.h"
#include "util/shortage.h"

#define BAR_SIZE (2 * FW_DEVICE_MEMORY_START)
#define UAR_SIZE (1U << ADAPTER_PAGE_SHIFT)
#define MSIX_TABLE 0x2000
#define MSIX_PENDING 0x3000
#define FIRST_UAR 4
#define CLASS_ETHERNET 0x020000

#define INTERFACE_REVISION 5
#define INTERFACE_DISABLED (1U << 8)
#define SEVERITY_VALID (1U << 3)
#define SEVERITY_CRITICAL 2
#define SYNDROME_HARDWARE_FATAL 0x8

/* All are big-endian words, and the rest of the segment reads as 0. */
enum segment_register {
	FIRMWARE_VERSION = 0x0,
	INTERFACE_VERSION = 0x4,
	COMMAND_QUEUE_HIGH = 0x10,
	COMMAND_QUEUE_LOW = 0x14,
	COMMAND_DOORBELL = 0x18,
	HEALTH_FIRMWARE_VERSION = 0x230,
	HEALTH_SEVERITY = 0x238,
	HEALTH_SYNDROME = 0x23c,
	CLOCK_HIGH = 0x1000,
	CLOCK_LOW = 0x1004,
	HEALTH_COUNTER = 0x1010,
};

/* The gateway leads to a card's inner address spaces. Ours can be locked, and has no spaces. */
enum gateway_register {
	GATEWAY_COUNTER = 0x8,
	GATEWAY_SEMAPHORE = 0xc,
	GATEWAY_SIZE = 0x18,
};

struct connectx {
	struct pci_function function;
	struct nic *nic;
	struct firmware *fw;
	uint32_t queue_high;
	uint64_t queue;
	uint32_t heartbeat;
	uint32_t tickets, semaphore;
};

static struct connectx *card_of(struct pci_function *function)
{
	return container_of(function, struct connectx, function);
}

static uint32_t read_register(struct connectx *card, uint64_t offset)
{
	const struct nic *nic = card->nic;
	uint64_t version = nic->model->fw_ver;
	uint32_t major = (uint16_t)(version >> 32), minor = (uint16_t)(version >> 16);
	uint32_t subminor = (uint16_t)version;

	switch (offset) {
	case FIRMWARE_VERSION:
		return minor << 16 | major;
	case INTERFACE_VERSION:
		return INTERFACE_REVISION << 16 | subminor;
	case COMMAND_QUEUE_HIGH:
		return card->queue_high;
	case COMMAND_QUEUE_LOW:
		return (uint32_t)card->queue | (nic->dead ? INTERFACE_DISABLED : 0) |
		       LOG_COMMAND_SLOTS << 4 | LOG_COMMAND_STRIDE;
	case HEALTH_FIRMWARE_VERSION:
		return (major & 0xf) << 28 | (minor & 0xfff) << 16 | subminor;
	case HEALTH_SEVERITY:
		return nic->dead ? (SEVERITY_VALID | SEVERITY_CRITICAL) << 24 : 0;
	case HEALTH_SYNDROME:
		return nic->dead ? SYNDROME_HARDWARE_FATAL << 16 : 0;
	case CLOCK_HIGH:
		return mlx5_cycles(nic->model, nic->now) >> 32;
	case CLOCK_LOW:
		return mlx5_cycles(nic->model, nic->now);
	case HEALTH_COUNTER:
		/* It goes on after a fatal event, since the driver waits for that to recover. */
		return ++card->heartbeat & 0xffffff;
	default:
		return 0;
	}
}

/* NULL unless the access lies in it. */
static uint8_t *device_memory_at(const struct connectx *card, uint64_t offset, size_t size)
{
	uint8_t *memory = fw_device_memory(card->fw);

	offset -= FW_DEVICE_MEMORY_START;
	return memory && offset <= DEVICE_MEMORY_SPACE - size ? memory + offset : NULL;
}

static void bar_read(struct pci_function *function, unsigned int bar, uint64_t offset, void *data,
		     size_t size)
{
	size_t skipped = offset % sizeof(uint32_t);
	const uint8_t *memory = device_memory_at(card_of(function), offset, size);
	__be32 words[3];

	if (memory) {
		memcpy(data, memory, size);
		return;
	}
	for (size_t i = 0; i < howmany(skipped + size, sizeof(uint32_t)); i++)
		words[i] = htobe32(
			read_register(card_of(function), offset - skipped + i * sizeof(uint32_t)));
	memcpy(data, (uint8_t *)words + skipped, size);
}

static void write_register(struct connectx *card, uint64_t offset, uint32_t value)
{
	switch (offset) {
	case COMMAND_QUEUE_HIGH:
		card->queue_high = value;
		break;
	case COMMAND_QUEUE_LOW:
		/* A driver starts with this, also when it recovers from a fatal event. */
		fw_reset(card->fw);
		card->queue = (uint64_t)card->queue_high << 32 | align_down(value, UAR_SIZE);
		break;
	case COMMAND_DOORBELL:
		command_queue_ring(card->fw, card->queue, value);
		break;
	default:
		break;
	}
}

static void bar_write(struct pci_function *function, unsigned int bar, uint64_t offset,
		      const void *data, size_t size)
{
	struct connectx *card = card_of(function);
	uint8_t *memory = device_memory_at(card, offset, size);

	if (memory)
		memcpy(memory, data, size);
	if (offset >= FW_DEVICE_MEMORY_START || size < sizeof(uint32_t) ||
	    offset % sizeof(uint32_t))
		return;
	if (offset / UAR_SIZE >= FIRST_UAR) {
		fw_write_uar(card->fw, offset / UAR_SIZE, offset % UAR_SIZE, data, size);
		return;
	}
	for (size_t i = 0; i < size / sizeof(uint32_t); i++)
		write_register(card, offset + i * sizeof(uint32_t), be32toh(load_dword(data, i)));
}

static uint32_t capability_read(struct pci_function *function, unsigned int offset)
{
	struct connectx *card = card_of(function);

	if (offset == GATEWAY_COUNTER)
		return ++card->tickets;
	return offset == GATEWAY_SEMAPHORE ? card->semaphore : 0;
}

static void capability_write(struct pci_function *function, unsigned int offset, uint32_t value)
{
	struct connectx *card = card_of(function);

	if (offset == GATEWAY_SEMAPHORE && (!value || !card->semaphore))
		card->semaphore = value;
}

static void reset(struct pci_function *function)
{
	struct connectx *card = card_of(function);

	fw_reset(card->fw);
	card->queue = card->queue_high = card->semaphore = 0;
}

static void destroy(struct pci_function *function)
{
	struct connectx *card = card_of(function);

	fw_free(card->fw);
	free(card);
}

static const struct pci_function_ops ops = {
	.bar_read = bar_read,
	.bar_write = bar_write,
	.capability_read = capability_read,
	.capability_write = capability_write,
	.reset = reset,
	.destroy = destroy,
};

int mlx5_pci_function_new(struct nic *nic, struct pci_slot *slot, struct pci_function **function,
			  struct refusal *why)
{
	const struct model *model = nic->model;
	struct connectx *card;

	if (model->max_send_wqe < MLX5_MAX_WQE)
		return refuse(
			why, "guest-send-wqe", EINVAL,
			"max_send_wqe is %u, and a guest's Ethernet driver needs %u; leave it at that",
			model->max_send_wqe, MLX5_MAX_WQE);
	card = calloc(1, sizeof(*card));
	if (card)
		card->fw = fw_new(nic, slot);
	if (!card || !card->fw) {
		free(card);
		return refuse_memory(why, "a PCI function");
	}
	card->nic = nic;
	card->function = (struct pci_function){
		.ops = &ops,
		.identity = { .vendor = model->pci_vendor,
			      .device = model->vendor_part_id,
			      .subsystem_vendor = model->pci_vendor,
			      .class_code = CLASS_ETHERNET,
			      .revision = model->pci_revision },
		.bar_size = { BAR_SIZE },
		.msix = { .vectors = FW_VECTORS, .table = MSIX_TABLE, .pending = MSIX_PENDING },
		.capability_size = GATEWAY_SIZE,
	};
	fw_attach(card->fw);
	nic_number_uars(nic, FIRST_UAR, FW_DEVICE_MEMORY_START / UAR_SIZE - FIRST_UAR);
	*function = &card->function;
	return 0;
}
