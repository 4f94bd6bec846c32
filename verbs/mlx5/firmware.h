/* The driver's use of the firmware, for what the NIC has no typed command for. */
#pragma once

#include "hw/mlx5/fw/firmware.h"
#include "hw/mlx5/fw/ifc.h"
#include "verbs/mlx5/mlx5.h"

/* The output of most commands. Those that create an object give its number in it. */
#define MLX5_SHORT_OUTPUT IFC_SIZE(general_obj_out_cmd_hdr)

struct mlx5_device {
	struct firmware *fw;
	struct fw_listener listener;
	void *topics; /* a tsearch() tree of the events that have subscribers */
	struct steering *steering[TABLE_TYPES]; /* NULL while it has no flows */
	struct rate_limit {
		uint32_t rate, users;
		bool is_dedicated;
	} rate_limits[RATE_LIMITS];
};

static inline struct mlx5_device *mlx5_device(const struct device *dev)
{
	return dev->driver_data;
}

void mlx5_attach(struct device *dev);
void mlx5_detach(struct device *dev);
void mlx5_take_event(struct device *dev, const struct nic_event *event);

/* Each fills in the header of `in`. With a `uid` of 0, the command is the kernel's own. */
int mlx5_execute(struct command *cmd, uint16_t uid, enum fw_opcode opcode, uint8_t *in,
		 size_t in_size, uint8_t *out, size_t out_size);
/* `number` may be NULL, for a command that only changes an object. */
int mlx5_create(struct command *cmd, uint16_t uid, enum fw_opcode opcode, uint8_t *in,
		size_t in_size, uint32_t *number);
/* For the kernel's commands that work on a failed NIC too. If `why` is NULL, it cannot fail. */
int mlx5_clean_up(struct device *dev, enum fw_opcode opcode, uint8_t *in, size_t in_size,
		  uint8_t *out, size_t out_size, struct refusal *why);
/* Such a command that names one object. It does nothing with the number 0. */
int mlx5_destroy(struct device *dev, enum fw_opcode opcode, uint32_t number, struct refusal *why);

/* Stores the pages as a command lists them, with `flags` in the low bits. */
void mlx5_encode_pages(uint8_t *list, const struct mtt *mtt, uint64_t flags);

/* For the fw_listener. */
void mlx5_deliver_event(struct fw_listener *listener, const struct eqe *eqe);
void mlx5_unsubscribe(struct device *dev, struct subscriptions *subscriptions);
