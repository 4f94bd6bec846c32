/* The core's events as EQEs, and the polling that a QP in ERR needs. */
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/mlx5/fw/state.h"

/*
 * A driver drains a QP by posting a receive just after it has moved it to ERR. So we look often at
 * first, and then seldom, and never at more than a batch of QPs.
 */
#define FIRST_FLUSH_INTERVAL (250 * USEC)
#define LAST_FLUSH_INTERVAL (32 * MSEC)
#define FLUSH_BATCH 256

#define QUEUE_TYPE_RQ (1U << 24)
#define PORT_SHIFT 28
#define CQ_SYNDROME_OVERRUN 1

enum {
	PORT_WENT_DOWN = 1,
	PORT_CAME_UP = 4,
};

static void announce(struct firmware *fw, const struct eqe *eqe)
{
	struct fw_object *eq = fw_eq_for(fw, eqe->type);

	if (fw->listener)
		fw->listener->event(fw->listener, eqe);
	else if (eq)
		fw_eq_post(fw, eq, eqe);
}

void fw_announce_drained(struct firmware *fw, uint32_t dctn)
{
	announce(fw, &(struct eqe){ .type = EQE_DCT_DRAINED, .data[DATA_QUEUE] = htobe32(dctn) });
}

bool fw_announces_commands(const struct firmware *fw)
{
	return fw_eq_for(fw, EQE_COMMANDS);
}

void fw_announce_commands(struct firmware *fw, uint32_t slots)
{
	announce(fw,
		 &(struct eqe){ .type = EQE_COMMANDS, .data[DATA_COMMAND_SLOTS] = htobe32(slots) });
}

void fw_announce_port(struct firmware *fw)
{
	const struct eqe eqe = {
		.type = EQE_PORT_CHANGE,
		.subtype = fw_port_is_up(fw) ? PORT_CAME_UP : PORT_WENT_DOWN,
		.data[DATA_PORT] = htobe32(PORT_NUMBER << PORT_SHIFT),
	};

	announce(fw, &eqe);
}

static void announce_completion(struct firmware *fw, uint32_t cqn)
{
	const struct eqe eqe = { .type = EQE_COMPLETION, .data[DATA_QUEUE] = htobe32(cqn) };
	const struct fw_object *cq = fw_object_get(fw, FW_CQ, cqn);

	if (cq && cq->uses[0])
		fw_eq_post(fw, cq->uses[0], &eqe);
	else if (cq)
		announce(fw, &eqe);
}

static void announce_failed_cq(struct firmware *fw, uint32_t cqn)
{
	const struct eqe eqe = {
		.type = EQE_CQ_ERROR,
		.data[DATA_FAILED_CQ] = htobe32(cqn),
		.data[DATA_CQ_SYNDROME] = htobe32(CQ_SYNDROME_OVERRUN),
	};

	announce(fw, &eqe);
}

static enum eqe_type type_of_queue_event(enum ibv_event_type type)
{
	switch (type) {
	case IBV_EVENT_COMM_EST:
		return EQE_ESTABLISHED;
	case IBV_EVENT_SQ_DRAINED:
		return EQE_SQ_DRAINED;
	case IBV_EVENT_QP_REQ_ERR:
		return EQE_INVALID_REQUEST;
	case IBV_EVENT_QP_ACCESS_ERR:
		return EQE_ACCESS_ERROR;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return EQE_LAST_WQE;
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return EQE_SRQ_LIMIT;
	case IBV_EVENT_SRQ_ERR:
		return EQE_SRQ_FATAL;
	default:
		return EQE_QP_FATAL;
	}
}

static void announce_queue_event(struct firmware *fw, const struct nic_event *event)
{
	const struct qp *qp = id_table_get(&fw->nic->qps, event->number);
	const struct srq *srq = id_table_get(&fw->nic->srqs, event->number);
	bool is_of_rmp = event->kind == NIC_EVENT_SRQ && !srq->cq;
	const struct eqe eqe = {
		.type = type_of_queue_event(event->type),
		.data[DATA_QUEUE_TYPE] = htobe32(is_of_rmp ? QUEUE_TYPE_RQ : 0),
		.data[DATA_QUEUE] = htobe32(event->number),
	};

	/* A DC target has none of a QP's events. */
	if (event->kind == NIC_EVENT_SRQ || qp->type != QP_DC_TARGET)
		announce(fw, &eqe);
}

void fw_poll_flushing_qps(struct timer *timer)
{
	struct firmware *fw = container_of(timer, struct firmware, flush_timer);
	struct fw_qp *first = TAILQ_FIRST(&fw->flushing), *qp = first;

	/* A driver frees the rings of a device that has failed without telling it. */
	if (!first || fw->nic->dead)
		return;
	for (int i = 0; i < FLUSH_BATCH; i++) {
		nic_poll_qp(fw->nic, qp->object.number);
		TAILQ_REMOVE(&fw->flushing, qp, flushing_link);
		TAILQ_INSERT_TAIL(&fw->flushing, qp, flushing_link);
		qp = TAILQ_FIRST(&fw->flushing);
		if (qp == first)
			break;
	}
	fw->flush_interval = MIN(2 * fw->flush_interval, LAST_FLUSH_INTERVAL);
	timer_start(&fw->nic->timers, timer, fw->nic->now + fw->flush_interval);
}

static void start_flushing(struct firmware *fw, struct fw_qp *qp)
{
	uint64_t due = fw->nic->now + FIRST_FLUSH_INTERVAL;

	if (!qp || !qp->has_receive_ring)
		return;
	qp->flushing = true;
	TAILQ_INSERT_HEAD(&fw->flushing, qp, flushing_link);
	fw->flush_interval = FIRST_FLUSH_INTERVAL;
	if (!timer_running(&fw->flush_timer) || fw->flush_timer.due > due)
		timer_start(&fw->nic->timers, &fw->flush_timer, due);
}

static void end_flushing(struct firmware *fw, struct fw_qp *qp)
{
	if (!qp || !qp->flushing)
		return;
	TAILQ_REMOVE(&fw->flushing, qp, flushing_link);
	qp->flushing = false;
}

void fw_take_event(void *firmware, const struct nic_event *event)
{
	struct firmware *fw = firmware;

	switch (event->kind) {
	case NIC_EVENT_COMPLETION:
		announce_completion(fw, event->number);
		break;
	case NIC_EVENT_CQ:
		announce_failed_cq(fw, event->number);
		break;
	case NIC_EVENT_QP:
	case NIC_EVENT_SRQ:
		announce_queue_event(fw, event);
		break;
	case NIC_EVENT_DEVICE:
		/* The driver learns of a fatal event when it next polls the health buffer. */
		if (event->type != IBV_EVENT_DEVICE_FATAL)
			fw_announce_port(fw);
		break;
	case NIC_EVENT_FLUSH_START:
		start_flushing(fw, fw_object_get(fw, FW_QP, event->number));
		break;
	case NIC_EVENT_FLUSH_END:
		end_flushing(fw, fw_object_get(fw, FW_QP, event->number));
		break;
	case NIC_EVENT_CALL_RULE:
	case NIC_EVENT_STATUS:
		/* A guest's calls and addresses are its own kernel's, where no rule reaches. */
		break;
	}
}
