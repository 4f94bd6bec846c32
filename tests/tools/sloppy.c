/* Makes a mistake that a ConnectX tolerates and --strict finds: a reserved bit in an arm record. */
#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/regress/rig.h"

#define ARM_RECORD 1
#define RESERVED_BIT (1U << 31)

void rig_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	_Exit(EXIT_FAILURE);
}

int main(void)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev = rig_open(NULL);
	struct ibv_comp_channel *channel = RIG_NEW(ibv_create_comp_channel(dev->context));
	struct ibv_cq *cq = RIG_NEW(ibv_create_cq(dev->context, 16, NULL, channel, 0));
	struct mlx5dv_cq ring = { 0 };
	struct rig_pair pair;

	config.init.send_cq = cq;
	pair = rig_pair(dev, dev, &config);
	RIG_OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { cq, &ring } }, MLX5DV_OBJ_CQ));
	ring.dbrec[ARM_RECORD] = htobe32(RESERVED_BIT);
	__atomic_store_n((uint64_t *)((char *)ring.cq_uar + MLX5_CQ_DOORBELL),
			 htobe64((uint64_t)RESERVED_BIT << 32 | ring.cqn), __ATOMIC_RELEASE);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	rig_wait_cq_event(channel);
	/* The rig frees nothing, which a leak check at exit() would report. */
	_Exit(EXIT_SUCCESS);
}
