/* Raw Ethernet. As in Linux, the driver builds it of the firmware's queues and flow tables. */
#pragma once

#include <rdma/ib_user_verbs.h>

#include "verbs/mlx5/firmware.h"

#define MAX_WQS (1U << 15)
#define SELF_LOOPBACK_FLAGS (MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_UC | MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_MC)
/* Addresses and ports, which come first among enum mlx5_rx_hash_fields. */
#define HASH_FIELDS (2 * MLX5_RX_HASH_DST_PORT_UDP - 1)

/* The driver_data of a raw packet QP. What it lacks has the number 0. */
struct raw_qp {
	enum ibv_qp_state state;
	uint32_t sqn, rqn, tirn;
	uint16_t rate_index;
	struct umem send_ring;
};

/* An OBJECT_WQ. */
struct uwq {
	struct uobject base;
	uint32_t rqn;
	struct upd *pd;
	struct ucq *cq;
	struct queue_memory memory;
};

/* An OBJECT_WQ_TABLE. */
struct wq_table {
	struct uobject base;
	uint32_t rqtn;
	uint32_t size;
	struct uwq *wqs[];
};

/* An SQ or an RQ. */
struct raw_queue {
	bool sends;
	uint32_t pd, cq, uidx;
	uint32_t uar;	  /* of an SQ */
	bool strips_vlan; /* of an RQ */
	uint64_t address;
	uint32_t depth, shift;
	uint64_t record; /* on the bus */
};

/* Pins its ring in `ring`, which the caller releases even if this fails. It starts in WQ_RESET. */
int raw_queue_create(struct command *cmd, const struct raw_queue *queue, struct umem *ring,
		     uint32_t *number);
enum wq_state raw_queue_state(struct device *dev, bool sends, uint32_t number);
/* It does nothing with the number 0. */
int raw_queue_move(struct command *cmd, bool sends, uint32_t number, enum wq_state to);
/* For an SQ in WQ_READY. */
int raw_queue_limit_rate(struct command *cmd, uint32_t sqn, uint16_t index);

/* Returns the index of an entry that has that rate, in kbit/s. The second does nothing with 0. */
int rate_limit_get(struct command *cmd, uint32_t rate, bool is_dedicated);
void rate_limit_put(struct device *dev, uint16_t index);

int mlx5_create_raw_qp(struct command *cmd, struct uqp *qp, struct qp_config *config);
int mlx5_create_wq(struct command *cmd);
int mlx5_modify_wq(struct command *cmd);
int mlx5_create_wq_table(struct command *cmd);
int mlx5_create_flow(struct command *cmd);
extern const struct method mlx5_wq_methods[], mlx5_flow_methods[], mlx5_counter_methods[],
	mlx5_rate_limit_methods[];
