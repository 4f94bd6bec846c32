/* The firmware's life, and the registers of a UAR. */
#include <stdlib.h>

#include "hw/core/port.h"
#include "hw/core/reset.h"
#include "hw/mlx5/fw/ethernet/ethernet.h"
#include "hw/mlx5/queues.h"

enum {
	UAR_EQ_ARM = 0x40,
	UAR_EQ_UPDATE = 0x48,
};

static void power_on(struct firmware *fw)
{
	fw->stage = STAGE_DISABLED;
	fw_caps_reset(fw);
	fw_port_reset(fw);
}

static struct firmware *create(struct nic *nic, struct pci_slot *slot, struct fw_listener *listener)
{
	struct firmware *fw = calloc(1, sizeof(*fw));

	if (!fw)
		return NULL;
	nic->firmware = fw;
	fw->nic = nic;
	fw->slot = slot;
	fw->listener = listener;
	fw->flush_timer.expired = fw_poll_flushing_qps;
	TAILQ_INIT(&fw->flushing);
	memcpy(fw->port.mac, nic->port->mac, ETH_ALEN);
	fw_objects_init(fw);
	power_on(fw);
	return fw;
}

struct firmware *fw_new(struct nic *nic, struct pci_slot *slot)
{
	return create(nic, slot, NULL);
}

struct firmware *fw_new_running(struct nic *nic, struct fw_listener *listener)
{
	struct firmware *fw = create(nic, NULL, listener);

	if (fw)
		fw->stage = STAGE_RUNNING;
	return fw;
}

static void drop_records(struct firmware *fw)
{
	timer_stop(&fw->nic->timers, &fw->flush_timer);
	TAILQ_INIT(&fw->flushing);
	fw_objects_clear(fw);
	memset(fw->root_flow_tables, 0, sizeof(fw->root_flow_tables));
	memset(fw->rate_limits, 0, sizeof(fw->rate_limits));
}

void fw_tear_down(struct firmware *fw)
{
	/* The records go first, since SQs and RQs hold objects of the core. */
	fw->stage = STAGE_ENABLED;
	drop_records(fw);
	nic_reset(fw->nic);
}

void fw_reset(struct firmware *fw)
{
	fw_tear_down(fw);
	power_on(fw);
}

void fw_free(struct firmware *fw)
{
	drop_records(fw);
	fw->nic->firmware = NULL;
	free(fw->device_memory);
	free(fw);
}

void fw_write_uar(struct firmware *fw, uint32_t uar, uint32_t offset, const void *data, size_t size)
{
	bool starts_blueflame = offset >= MLX5_BFREG_OFFSET && offset % MLX5_BF_BUFFER == 0;

	if (fw->nic->dead)
		return;
	if (offset == UAR_EQ_ARM || offset == UAR_EQ_UPDATE) {
		fw_eq_ring(fw, uar, be32toh(load_dword(data, 0)), offset == UAR_EQ_ARM);
		return;
	}
	if (size == sizeof(uint64_t)) {
		nic_write_uar(fw->nic, uar, offset, data, size);
	} else if (starts_blueflame || offset == MLX5_CQ_DOORBELL) {
		nic_explain(
			fw->nic, 0, NOTE_NOT_MODELLED, "doorbell-in-halves",
			"a doorbell at %#x of UAR %u is ignored: it must be one store of 8 bytes",
			offset, uar);
	}
}

static void take_frame(void *context, const uint8_t *frame, size_t size,
		       const struct frame_checks *checks)
{
	struct nic *nic = context;
	struct firmware *fw = nic->firmware;

	if (nic->port_down || nic->dead) {
		nic_count(nic, COUNTER_port_down_drops);
		return;
	}
	count_frames(fw->port.received, frame, 1, size);
	fw_steer_frame(fw, &(struct arrival){ .bytes = frame, .size = size, .checks = checks });
}

static void take_frames(struct firmware *fw)
{
	fw->link_ops = port_link_ops;
	fw->link_ops.frame = take_frame;
	link_attach(fw->nic->link, &fw->link_ops, fw->nic);
}

int fw_open_ethernet(struct firmware *fw, struct refusal *why)
{
	int err = link_open_frames(fw->nic->link, why);

	if (!err)
		take_frames(fw);
	return err;
}

void fw_attach(struct firmware *fw)
{
	static const struct front_end_ops ops = { .event = fw_take_event };

	nic_attach(fw->nic, &ops, fw);
	take_frames(fw);
}
