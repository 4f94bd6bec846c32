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

struct firmware *fw_new(struct nic *nic, struct pci_slot *slot)
{
	struct firmware *fw = calloc(1, sizeof(*fw));

	if (!fw)
		return NULL;
	fw->nic = nic;
	fw->slot = slot;
	fw->flush_timer.expired = fw_poll_flushing_qps;
	TAILQ_INIT(&fw->flushing);
	memcpy(fw->port.mac, nic->port->mac, ETH_ALEN);
	fw_objects_init(fw);
	power_on(fw);
	return fw;
}

void fw_tear_down(struct firmware *fw)
{
	/* The core goes first, since its last events name our records. */
	fw->stage = STAGE_ENABLED;
	nic_reset(fw->nic);
	timer_stop(&fw->nic->timers, &fw->flush_timer);
	fw_objects_clear(fw);
	fw->root_flow_table = 0;
}

void fw_reset(struct firmware *fw)
{
	fw_tear_down(fw);
	power_on(fw);
}

void fw_free(struct firmware *fw)
{
	free(fw);
}

void fw_write_uar(struct firmware *fw, uint32_t uar, uint32_t offset, const void *data, size_t size)
{
	bool starts_blueflame = offset >= MLX5_BFREG_OFFSET && offset % MLX5_BF_BUFFER == 0;
	uint64_t value;

	if (fw->nic->dead)
		return;
	if (offset == UAR_EQ_ARM || offset == UAR_EQ_UPDATE) {
		fw_eq_ring(fw, uar, be32toh(load_dword(data, 0)), offset == UAR_EQ_ARM);
		return;
	}
	if (size == sizeof(value)) {
		memcpy(&value, data, sizeof(value));
		if (!starts_blueflame || !fw_ring_sq(fw, uar, value))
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
	struct firmware *fw = nic->front_end;

	if (nic->port_down || nic->dead) {
		nic_count(nic, COUNTER_port_down_drops);
		return;
	}
	count_frames(fw->port.received, frame, 1, size);
	fw_steer_frame(fw, &(struct arrival){ .bytes = frame, .size = size, .checks = checks });
}

void fw_attach(struct firmware *fw)
{
	static const struct front_end_ops ops = { .event = fw_take_event };

	nic_attach(fw->nic, &ops, fw);
	fw->link_ops = port_link_ops;
	fw->link_ops.frame = take_frame;
	link_attach(fw->nic->link, &fw->link_ops, fw->nic);
}
