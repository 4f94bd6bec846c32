/* The layouts are those of mlx5dv.h, and of libhns's hns_roce_u_hw_v2.h. */
#include "tests/hw/driver.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "hw/hns/queues.h"
#include "hw/mlx5/queues.h"
#include "hw/port.h"

#define MEMORY_SHIFT 30
#define ENTRY_SHIFT 6

static struct refusal failure;

static void must(int err)
{
	if (!err)
		return;
	warnx("%s", failure.text);
	abort();
}

static struct mtt buffer_at(struct driver *driver, size_t bus, size_t length)
{
	return (struct mtt){ &driver->page, 1, bus, length, MEMORY_SHIFT };
}

struct nic_config driver_nic(const char *model)
{
	return (struct nic_config){ .name = "nic", .model = *model_find(model), .strict = true };
}

struct cq_config driver_cq_config(struct driver *driver)
{
	return (struct cq_config){
		.uar = driver->uar,
		.buffer = buffer_at(driver, DRIVER_BUS(cq), sizeof(driver->memory.cq)),
		.ring = { 0, DRIVER_CQ_DEPTH, ENTRY_SHIFT, DRIVER_BUS(cq_record) },
	};
}

struct driver *driver_new(const struct nic_config *config)
{
	struct driver *driver = xzalloc(sizeof(*driver));
	struct gid_entry gid = { .roce_v2 = true };
	struct cq_config cq;

	driver->is_mlx5 = config->model.engine == model_find("mlx5")->engine;
	driver->host.memory = &driver->memory;
	driver->host.size = sizeof(driver->memory);
	test_host_start(&driver->host, config, NULL);
	driver->nic = driver->host.nic;
	for (size_t i = 0; driver->is_mlx5 && i < DRIVER_CQ_DEPTH; i++)
		driver->memory.cq[i][offsetof(struct mlx5_cqe64, op_own)] = MLX5_CQE_INVALID << 4;
	gid.gid = link_info(driver->host.link)->addr;
	must(nic_set_gid(driver->nic, 0, &gid, &failure));
	must(nic_alloc_pd(driver->nic, &driver->pd, &failure));
	must(nic_alloc_uar(driver->nic, 0, &driver->uar, &failure));
	cq = driver_cq_config(driver);
	must(nic_create_cq(driver->nic, &cq, &driver->cqn, &failure));
	return driver;
}

void driver_free(struct driver *driver)
{
	struct nic *nic = driver->nic;

	for (uint32_t qpn; (qpn = nic_next_object(nic, NIC_QP, 0)) != NO_OBJECT;)
		must(nic_destroy_qp(nic, qpn, &failure));
	for (uint32_t index; (index = nic_next_object(nic, NIC_MKEY, 0)) != NO_OBJECT;)
		must(nic_destroy_mkey(nic, index << KEY_TAG_BITS, NULL, &failure));
	must(nic_destroy_cq(nic, driver->cqn, &failure));
	must(nic_free_uar(nic, driver->uar, &failure));
	must(nic_free_pd(nic, driver->pd, &failure));
	test_host_stop(&driver->host);
	free(driver);
}

struct qp_config driver_qp_config(struct driver *driver)
{
	size_t bus = DRIVER_BUS(rings) + driver->qp_count * sizeof(struct driver_rings);

	return (struct qp_config){
		.type = QP_RC,
		.uar = driver->uar,
		.pd = driver->pd,
		.xrcd = NO_OBJECT,
		.send_cq = driver->cqn,
		.recv_cq = driver->cqn,
		.srq = NO_OBJECT,
		.buffer = buffer_at(driver, bus, sizeof(struct driver_rings)),
		.sq = { offsetof(struct driver_rings, sq), DRIVER_SQ_DEPTH, ENTRY_SHIFT,
			bus + sizeof(uint32_t) },
		.rq = { offsetof(struct driver_rings, rq), DRIVER_RQ_DEPTH, ENTRY_SHIFT, bus },
	};
}

struct srq_config driver_srq_config(struct driver *driver)
{
	struct qp_config qp = driver_qp_config(driver);

	return (struct srq_config){ .uar = driver->is_mlx5 ? NO_OBJECT : driver->uar,
				    .pd = driver->pd,
				    .xrcd = NO_OBJECT,
				    .cq = NO_OBJECT,
				    .buffer = qp.buffer,
				    .ring = qp.rq };
}

int driver_create_qp(struct driver *driver, const struct qp_config *config, uint32_t *qpn,
		     struct refusal *why)
{
	static const struct mlx5_qp_config mlx5;
	static const struct hns_qp_config hns;

	if (driver->is_mlx5)
		return nic_create_qp(driver->nic, config, &mlx5, qpn, why);
	return nic_create_qp(driver->nic, config, &hns, qpn, why);
}

int driver_create_srq(struct driver *driver, const struct srq_config *config, uint32_t *srqn,
		      struct refusal *why)
{
	static const struct mlx5_srq_config mlx5;
	struct hns_srq_config hns = { .indexes = buffer_at(driver, DRIVER_BUS(list), DRIVER_PAGE) };

	if (driver->is_mlx5)
		return nic_create_srq(driver->nic, config, &mlx5, srqn, why);
	return nic_create_srq(driver->nic, config, &hns, srqn, why);
}

static void connect_to_itself(struct driver *driver, uint32_t qpn, enum qp_type type)
{
	static const unsigned int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	const struct gid *addr = &link_info(driver->host.link)->addr;
	struct qp_attr attr = { .route = { .src = *addr, .dst = *addr },
				.access = ACCESS_RIGHTS,
				.mtu = 1024,
				.dest_qpn = qpn,
				.max_rd_atomic = 1,
				.max_dest_rd_atomic = 1 };

	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		must(nic_modify_qp(driver->nic, qpn, state, &attr, type == QP_RC ? masks[state] : 0,
				   &failure));
}

struct driver_qp *driver_qp(struct driver *driver, const struct qp_config *config)
{
	struct driver_qp *qp = &driver->qps[driver->qp_count];

	qp->driver = driver;
	qp->rings = &driver->memory.rings[driver->qp_count++];
	must(driver_create_qp(driver, config, &qp->qpn, &failure));
	if (config->type == QP_RC || config->type == QP_LOCAL)
		connect_to_itself(driver, qp->qpn, config->type);
	test_host_run(&driver->host);
	return qp;
}

uint32_t driver_region(struct driver *driver, const unsigned int *pages, unsigned int count)
{
	struct mkey_config config = {
		.title = "region",
		.valid = true,
		.pd = driver->pd,
		.access = ACCESS_RIGHTS,
		.length = count * DRIVER_PAGE,
		.mtt = { xzalloc(count * sizeof(uint64_t)), count, 0, count * DRIVER_PAGE,
			 ilog2(DRIVER_PAGE) },
	};
	uint32_t key;

	for (unsigned int i = 0; i < count; i++)
		config.mtt.pages[i] = pages[i] * DRIVER_PAGE;
	must(nic_create_mkey(driver->nic, &config, &key, &failure));
	return key;
}

void driver_post(struct driver_qp *qp, const void *wqe, size_t size)
{
	uint8_t *first = qp->rings->sq[qp->posted % DRIVER_SQ_DEPTH];
	uint16_t index = qp->posted;
	uint32_t words[2];

	for (size_t at = 0; at < size; at += DRIVER_ENTRY)
		memcpy(qp->rings->sq[qp->posted++ % DRIVER_SQ_DEPTH], (const uint8_t *)wqe + at,
		       MIN(size - at, DRIVER_ENTRY));
	if (!qp->driver->is_mlx5) {
		qp->rings->records[1] = htole32(qp->posted);
		qp->doorbell = htole64((uint64_t)qp->posted << 32 | qp->qpn);
		return;
	}
	memcpy(words, first, sizeof(words));
	words[0] |= htobe32(index << 8);
	words[1] = htobe32(qp->qpn << 8 | size / 16);
	memcpy(first, words, sizeof(words));
	memcpy(&qp->doorbell, words, sizeof(words));
	qp->rings->records[1] = htobe32(qp->posted);
}

void driver_post_write(struct driver_qp *qp, uint32_t lkey, uint64_t from, uint32_t rkey,
		       uint64_t to, uint32_t length)
{
	uint32_t mlx5[12] = { MLX5_OPCODE_RDMA_WRITE,
			      0,
			      MLX5_WQE_CTRL_CQ_UPDATE,
			      0,
			      to >> 32,
			      to,
			      rkey,
			      0,
			      length,
			      lkey,
			      from >> 32,
			      from };
	/* Its first word is the opcode, the owner bit of the first lap, and "signalled". */
	uint32_t hns[16] = { 3 | 0x80 | 0x100, length, 0,    1 << 24, 0,	 rkey, to,
			     to >> 32,	       length, lkey, from,    from >> 32 };

	for (size_t i = 0; i < ARRAY_SIZE(mlx5); i++) {
		mlx5[i] = htobe32(mlx5[i]);
		hns[i] = htole32(hns[i]);
	}
	if (qp->driver->is_mlx5)
		driver_post(qp, mlx5, sizeof(mlx5));
	else
		driver_post(qp, hns, sizeof(hns));
}

void driver_ring(struct driver_qp *qp, uint32_t uar)
{
	struct nic *nic = qp->driver->nic;

	nic_lock(nic);
	nic_write_uar(nic, uar, qp->driver->is_mlx5 ? 0x800 : 0x230, &qp->doorbell,
		      sizeof(qp->doorbell));
	nic_unlock(nic);
}

enum syndrome driver_poll(struct driver *driver)
{
	const uint8_t *cqe = driver->memory.cq[driver->polled];
	unsigned int opcode;

	test_host_run(&driver->host);
	opcode = cqe[offsetof(struct mlx5_cqe64, op_own)] >> 4;
	if (driver->is_mlx5 ? opcode == MLX5_CQE_INVALID : !(cqe[0] & 0x80))
		return NO_CQE;
	driver->polled++;
	if (!driver->is_mlx5)
		return cqe[1];
	return opcode == MLX5_CQE_REQ ? SUCCESS : cqe[offsetof(struct mlx5_err_cqe, syndrome)];
}

enum syndrome driver_finish(struct driver_qp *qp)
{
	driver_ring(qp, qp->driver->uar);
	return driver_poll(qp->driver);
}

enum syndrome driver_write(struct driver_qp *qp, uint32_t lkey, uint64_t from, uint32_t rkey,
			   uint64_t to, uint32_t length)
{
	driver_post_write(qp, lkey, from, rkey, to, length);
	return driver_finish(qp);
}
