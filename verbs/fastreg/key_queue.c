#include "verbs/fastreg/key_queue.h"

#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/driver.h"

void key_queue_free(struct device *dev)
{
	struct key_queue *queue = dev->key_queue;

	if (!queue)
		return;
	nic_destroy_qp(dev->nic, queue->qpn, NULL);
	nic_destroy_cq(dev->nic, queue->cqn, NULL);
	nic_free_uar(dev->nic, queue->uar, NULL);
	umem_release(&queue->umem);
	free(queue);
	dev->key_queue = NULL;
}

static int create_queues(struct command *cmd, struct key_queue *queue)
{
	struct nic *nic = cmd->dev->nic;
	/* Nobody reads the one CQE: the QP's state tells how a request ended. */
	struct cq_config cq = {
		.uar = queue->uar,
		.reserved = true,
		.ignore_overrun = true,
		.buffer = queue->umem.mtt,
		.ring = { .depth = 1, .record = KEY_QUEUE_BUS(queue, cq_record) },
	};
	struct qp_config qp = {
		.type = QP_LOCAL,
		.uar = queue->uar,
		.pd = NO_OBJECT,
		.xrcd = NO_OBJECT,
		.srq = NO_OBJECT,
		.reserved = true,
		.privileged = true,
		.manages_keys = true,
		.buffer = queue->umem.mtt,
	};
	int err;

	cq.buffer.first += offsetof(struct key_queue_memory, cqe);
	cq.buffer.length = sizeof(queue->memory->cqe);
	cmd->dev->driver->describe_key_queue(queue, &cq, &qp);
	err = nic_create_cq(nic, &cq, &queue->cqn, &cmd->why);
	qp.send_cq = qp.recv_cq = queue->cqn;
	return err ? err : nic_create_qp(nic, &qp, queue->vendor, &queue->qpn, &cmd->why);
}

static int create(struct command *cmd)
{
	struct device *dev = cmd->dev;
	struct key_queue *queue = malloc(sizeof(*queue));
	int err;

	if (!queue)
		return refuse_memory(&cmd->why, "the kernel's QP");
	*queue = (struct key_queue){ .uar = NO_OBJECT, .cqn = NO_OBJECT, .qpn = NO_OBJECT };
	dev->key_queue = queue;
	queue->memory = umem_alloc(dev, &queue->umem, sizeof(*queue->memory));
	if (queue->memory)
		err = nic_alloc_uar(dev->nic, 0, &queue->uar, &cmd->why);
	else
		err = refuse_memory(&cmd->why, "the kernel's QP");
	if (!err)
		err = create_queues(cmd, queue);
	if (err)
		key_queue_free(dev);
	return err;
}

/* Through RESET, which both clears an error and empties the ring. */
static int restart(struct command *cmd, const struct key_queue *queue)
{
	static const struct qp_attr none;
	int err = 0;

	for (enum ibv_qp_state state = IBV_QPS_RESET; !err && state <= IBV_QPS_RTS; state++)
		err = nic_modify_qp(cmd->dev->nic, queue->qpn, state, &none, 0, &cmd->why);
	/* What the reset has queued for the record must not land on the next request's. */
	nic_run(cmd->dev->nic);
	memset(queue->memory->sq, 0, sizeof(queue->memory->sq));
	memset(queue->memory->qp_record, 0, sizeof(queue->memory->qp_record));
	return err;
}

static bool is_busy(struct nic *nic, uint32_t qpn)
{
	struct qp_progress progress;

	nic_inspect_qp(nic, qpn, &progress, NULL);
	return progress.send_posted || progress.send_active;
}

static int wait_for_completion(struct command *cmd, const struct key_queue *queue)
{
	struct nic *nic = cmd->dev->nic;
	struct qp_status status;

	/* The QP may have to wait for the turns of many others, whose doorbells need the lock. */
	while (nic_run(nic) && is_busy(nic, queue->qpn)) {
		nic_unlock(nic);
		nic_lock(nic);
	}
	nic_query_qp(nic, queue->qpn, &status, NULL);
	if (status.state == IBV_QPS_RTS)
		return 0;
	if (!status.last_error.name)
		return refuse(&cmd->why, "device-failed", EIO, "the device has failed");
	cmd->why = status.last_error;
	cmd->why.code = EINVAL;
	return -EINVAL;
}

int key_queue_run(struct command *cmd, const struct key_request *request)
{
	struct device *dev = cmd->dev;
	int err = dev->key_queue ? 0 : create(cmd);

	if (!dev->key_queue)
		return err;
	err = restart(cmd, dev->key_queue);
	if (!err)
		err = dev->driver->post_key_request(cmd, dev->key_queue, request);
	if (!err)
		err = wait_for_completion(cmd, dev->key_queue);
	umem_release(&dev->key_queue->list);
	return err;
}
