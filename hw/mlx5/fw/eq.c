/* Event queues, and their interrupts. */
#include <stdlib.h>

#include "hw/core/objects.h"
#include "hw/mem/dma.h"
#include "hw/mlx5/fw/commands.h"
#include "hw/pci_function.h"

#define INDEX_BITS 24
#define INDEX_MASK ((1U << INDEX_BITS) - 1)
/* A guest can be far slower than its NIC, so events that find the ring full wait, up to this. */
#define MAX_WAITING 16384

struct waiting_eqe {
	STAILQ_ENTRY(waiting_eqe) link;
	struct eqe eqe;
};

struct eq {
	struct fw_object object;
	struct mtt buffer;
	uint32_t depth;
	uint32_t uar;
	unsigned int vector;
	uint64_t types; /* a bit for each that it has asked for */
	uint32_t producer, consumer;
	bool armed;
	STAILQ_HEAD(, waiting_eqe) waiting;
	uint32_t waiting_count;
};

static uint32_t unread(const struct eq *eq)
{
	return (eq->producer - eq->consumer) & INDEX_MASK;
}

static void write_entry(struct firmware *fw, struct eq *eq, struct eqe eqe)
{
	uint32_t slot = eq->producer & (eq->depth - 1);

	eqe.owner = !!(eq->producer & eq->depth);
	if (mtt_write(fw->nic->host, &eq->buffer, slot * sizeof(eqe), &eqe, sizeof(eqe),
		      DMA_COMPLETION | DMA_RELEASE))
		nic_explain(fw->nic, eq->object.owner, NOTE_MISTAKE, "eqe-unwritable",
			    "EQ %#x: an event is lost: entry %u is at a bus address with no page",
			    eq->object.number, slot);
	eq->producer++;
}

/* Each arming gets one interrupt. */
static void interrupt_if_due(struct firmware *fw, struct eq *eq)
{
	if (!eq->armed || !unread(eq))
		return;
	eq->armed = false;
	fw->nic->host->ops->sync_writes(fw->nic->host);
	fw->slot->raise(fw->slot, eq->vector);
}

static void hold_back(struct firmware *fw, struct eq *eq, const struct eqe *eqe)
{
	struct waiting_eqe *waiting =
		eq->waiting_count < MAX_WAITING ? malloc(sizeof(*waiting)) : NULL;

	if (!waiting) {
		nic_explain(fw->nic, eq->object.owner,
			    fw->nic->config.strict ? NOTE_FINDING : NOTE_MISTAKE, "eq-overrun",
			    "EQ %#x: an event is lost: all %u entries are unread, and %u more wait",
			    eq->object.number, eq->depth, eq->waiting_count);
		return;
	}
	waiting->eqe = *eqe;
	STAILQ_INSERT_TAIL(&eq->waiting, waiting, link);
	eq->waiting_count++;
}

static struct eqe take_waiting(struct eq *eq)
{
	struct waiting_eqe *waiting = STAILQ_FIRST(&eq->waiting);
	struct eqe eqe = waiting->eqe;

	STAILQ_REMOVE_HEAD(&eq->waiting, link);
	eq->waiting_count--;
	free(waiting);
	return eqe;
}

void fw_eq_post(struct firmware *fw, struct fw_object *object, const struct eqe *eqe)
{
	struct eq *eq = container_of(object, struct eq, object);

	if (unread(eq) < eq->depth)
		write_entry(fw, eq, *eqe);
	else
		hold_back(fw, eq, eqe);
	interrupt_if_due(fw, eq);
}

struct fw_object *fw_eq_for(const struct firmware *fw, enum eqe_type type)
{
	struct eq *eq;

	ID_TABLE_FOREACH(eq, &fw->tables[FW_EQ])
		if (eq->types >> type & 1)
			return &eq->object;
	return NULL;
}

void fw_eq_ring(struct firmware *fw, uint32_t uar, uint32_t doorbell, bool arm)
{
	struct eq *eq = fw_object_get(fw, FW_EQ, doorbell >> INDEX_BITS);

	if (!eq)
		return;
	if (eq->uar != uar) {
		nic_explain(
			fw->nic, eq->object.owner, NOTE_MISTAKE, "doorbell-other-uar",
			"a doorbell for EQ %#x is ignored: it was written to UAR %u, which is not that queue's",
			eq->object.number, uar);
		return;
	}
	eq->consumer = doorbell & INDEX_MASK;
	eq->armed |= arm;
	while (eq->waiting_count && unread(eq) < eq->depth)
		write_entry(fw, eq, take_waiting(eq));
	interrupt_if_due(fw, eq);
}

static void release_eq(struct firmware *fw, struct fw_object *object)
{
	struct eq *eq = container_of(object, struct eq, object);

	while (eq->waiting_count)
		take_waiting(eq);
	free(eq->buffer.pages);
}

static int set_up_eq(const struct fw_command *command, struct eq *eq)
{
	const uint8_t *context = IFC_AT(create_eq_in, command->in, eq_context_entry);
	uint32_t log_size = IFC_GET(eqc, context, log_eq_size);
	const struct fw_buffer buffer = {
		.list = IFC_AT(create_eq_in, command->in, pas),
		.log_page_size = IFC_GET(eqc, context, log_page_size),
		.page_offset = IFC_GET(eqc, context, page_offset),
		.length = sizeof(struct eqe) << log_size,
	};

	eq->depth = 1U << log_size;
	eq->uar = IFC_GET(eqc, context, uar_page);
	eq->vector = IFC_GET(eqc, context, intr);
	eq->types = IFC_GET64(create_eq_in, command->in, event_bitmask);
	if (log_size > LOG_MAX_EQ_SIZE)
		return refuse(command->why, "ring-depth", EINVAL,
			      "the EQ has 2^%u entries; the most is 2^%u (log_max_eq_sz)", log_size,
			      LOG_MAX_EQ_SIZE);
	if (eq->vector >= FW_VECTORS)
		return refuse(command->why, "msix-vector", EINVAL,
			      "there is no vector %u; the function has %u", eq->vector, FW_VECTORS);
	if (!object_find(&command->nic->uars, "UAR", eq->uar, command->why))
		return fw_refused(command);
	return fw_resolve_buffer(command, &buffer, &eq->object, &eq->buffer);
}

int fw_create_eq(const struct fw_command *command)
{
	struct eq *eq = fw_object_new(command, FW_EQ, sizeof(*eq));
	int err;

	if (!eq)
		return fw_refused(command);
	eq->object.release = release_eq;
	STAILQ_INIT(&eq->waiting);
	err = set_up_eq(command, eq);
	if (err)
		fw_object_free(command->fw, &eq->object);
	else
		IFC_SET(create_eq_out, command->out, eq_number, eq->object.number);
	return err;
}

int fw_destroy_eq(const struct fw_command *command)
{
	return fw_object_destroy(command, FW_EQ, IFC_GET(destroy_eq_in, command->in, eq_number));
}
