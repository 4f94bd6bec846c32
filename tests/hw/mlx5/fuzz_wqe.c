/*
 * A libFuzzer target for the mlx5 engine. The input is settings, and then the bytes of the send
 * ring, which the receive ring and the first page hold too. The keys are 0x1000 to 0x1400.
 */
#include <stdlib.h>
#include <string.h>

#include "hw/mlx5/queues.h"
#include "tests/hw/driver.h"

enum {
	TYPE_MASK = 3,
	STRICT = 1 << 2,
	TRACING = 1 << 3,
	SIGNATURES = 1 << 4,
	SCATTER = 1 << 5,
	PRIVILEGED = 1 << 6,
	SRQ = 1 << 7,
};

struct input {
	uint8_t settings, blocks, receives;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void create_keys(struct driver *driver)
{
	const unsigned int flags = MKEY_CHANGEABLE | MKEY_INVALIDATABLE;
	struct mkey_config keys[] = {
		{ .mode = MKEY_MTT, .flags = flags, .room = 64, .mtt.shift = 12 },
		{ .mode = MKEY_KLM, .flags = flags, .room = 64 },
		{ .mode = MKEY_KLM, .flags = flags | MKEY_WINDOW, .room = 1 },
		{ .mode = MKEY_KLM, .flags = MKEY_CHANGEABLE | MKEY_WINDOW, .room = 1 },
	};
	uint32_t key;

	driver_region(driver, (unsigned int[]){ 0, 2, 1 }, 3);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		keys[i].title = "key";
		keys[i].pd = driver->pd;
		if (nic_create_mkey(driver->nic, &keys[i], &key, NULL))
			abort();
	}
}

static void move_to(struct driver *driver, uint32_t qpn, enum qp_type type, enum ibv_qp_state state)
{
	static const unsigned int port = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
				  peer = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					 IBV_QP_RQ_PSN,
				  responder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
				  requester = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
					      IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	const unsigned int masks[][3] = {
		[QP_RC] = { port | IBV_QP_ACCESS_FLAGS, peer | responder, requester },
		[QP_UC] = { port | IBV_QP_ACCESS_FLAGS, peer, IBV_QP_SQ_PSN },
		[QP_UD] = { port | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN },
		[QP_XRC_INITIATOR] = { port | IBV_QP_ACCESS_FLAGS, peer, requester },
	};
	const struct gid *addr = &link_info(driver->host.link)->addr;
	struct qp_attr attr = { .route = { .src = *addr, .dst = *addr },
				.access = ACCESS_RIGHTS,
				.mtu = 256,
				.dest_qpn = qpn,
				.max_rd_atomic = 4,
				.max_dest_rd_atomic = 4 };

	if (nic_modify_qp(driver->nic, qpn, state, &attr, masks[type][state - IBV_QPS_INIT], NULL))
		abort();
}

static uint32_t create_qp(struct driver *driver, unsigned int settings, uint32_t *srqn)
{
	static const enum qp_type types[] = { QP_RC, QP_UC, QP_UD, QP_XRC_INITIATOR };
	struct qp_config config = driver_qp_config(driver);
	struct srq_config srq = driver_srq_config(driver);
	struct mlx5_qp_config mlx5 = { .signatures = settings & SIGNATURES,
				       .scatter_receives = settings & SCATTER,
				       .scatter_responses = settings & SCATTER };
	uint32_t qpn;

	if (driver_create_srq(driver, &srq, srqn, NULL))
		abort();
	config.type = types[settings & TYPE_MASK];
	config.privileged = settings & PRIVILEGED;
	if (settings & SRQ)
		config.srq = *srqn;
	if (settings & SRQ || config.type == QP_XRC_INITIATOR)
		config.rq.depth = 0;
	if (nic_create_qp(driver->nic, &config, &mlx5, &qpn, NULL))
		abort();
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		move_to(driver, qpn, config.type, state);
	return qpn;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct nic_config config = driver_nic("mlx5");
	struct driver_rings *rings;
	struct driver *driver;
	struct input input;
	uint32_t qpn, srqn;

	if (size < sizeof(input))
		return 0;
	memcpy(&input, data, sizeof(input));
	data += sizeof(input);
	size -= sizeof(input);
	config.strict = input.settings & STRICT;
	config.model.max_msg_sz = 64 * KiB;
	driver = driver_new(&config);
	nic_set_tracing(driver->nic, input.settings & TRACING);
	create_keys(driver);
	qpn = create_qp(driver, input.settings, &srqn);
	test_host_run(&driver->host);

	rings = driver->memory.rings;
	memcpy(rings->sq, data, MIN(size, sizeof(rings->sq)));
	memcpy(rings->rq, data, MIN(size, sizeof(rings->rq)));
	memcpy(driver->memory.pages, data, MIN(size, DRIVER_PAGE));
	rings->records[0] = htobe32(input.receives);
	rings->records[1] = htobe32(input.blocks);
	nic_assume_qp_rung(driver->nic, qpn);
	test_host_run(&driver->host);

	nic_lock(driver->nic);
	nic_modify_qp(driver->nic, qpn, IBV_QPS_ERR, &(struct qp_attr){ 0 }, 0, NULL);
	nic_destroy_qp(driver->nic, qpn, NULL);
	nic_destroy_srq(driver->nic, srqn, NULL);
	nic_unlock(driver->nic);
	driver_free(driver);
	return 0;
}
