/* What SQs and RQs do alike: reading their rings, completing and failing. */
#include "hw/mlx5/rings.h"
#include "hw/core/cq.h"
#include "hw/core/journal.h"
#include "hw/mem/dma.h"
#include "hw/mlx5/fw/ethernet/ethernet.h"

#define CQE_OPCODE_SHIFT 4
#define WQE_OPCODE_SHIFT 24

static bool is_sq(const struct work_queue *wq)
{
	return wq->object.kind == FW_SQ;
}

void wq_fail(struct work_queue *wq, const struct refusal *why)
{
	char name[16];

	if (wq->state == WQ_FAILED)
		return;
	wq->state = WQ_FAILED;
	snprintf(name, sizeof(name), "%s %#x", is_sq(wq) ? "SQ" : "RQ", wq->object.number);
	nic_report(wq->fw->nic, wq->object.owner, name, why);
}

static int read_record(const struct work_queue *wq, uint16_t *posted, struct refusal *why)
{
	struct host *host = wq->fw->nic->host;
	__be32 record = 0;
	int queued = host->ops->dma_read(host, wq->record, &record, sizeof(record));

	if (host->ops->sync_reads(host) || queued)
		return refuse(why, "ring-unreadable", EFAULT, "its doorbell record cannot be read");
	*posted = be32toh(record);
	if ((uint16_t)(*posted - wq->fetched) > wq->depth)
		return refuse_as(why, wq->fw->nic->config.strict ? NOTE_FINDING : NOTE_MISTAKE,
				 "ring-overrun", EOVERFLOW,
				 "the doorbell record went from %u to %u, in a ring of %u entries",
				 wq->fetched, *posted, wq->depth);
	return 0;
}

uint16_t wq_waiting(struct work_queue *wq)
{
	struct refusal why;
	uint16_t posted = 0;

	if (!read_record(wq, &posted, &why))
		return posted - wq->fetched;
	wq_fail(wq, &why);
	return 0;
}

int wq_read(const struct work_queue *wq, uint16_t index, void *buf, size_t size,
	    struct refusal *why)
{
	struct host *host = wq->fw->nic->host;
	uint64_t offset = (uint64_t)(index & (wq->depth - 1)) << wq->shift;
	size_t first = MIN(size, wq->buffer.length - offset);

	if (mtt_fetch(host, &wq->buffer, offset, buf, first) ||
	    mtt_fetch(host, &wq->buffer, 0, (uint8_t *)buf + first, size - first))
		return refuse(why, "ring-unreadable", EFAULT, "its ring cannot be read");
	return 0;
}

void wq_write_cqe(const struct work_queue *wq, const struct mlx5_cqe64 *cqe, bool failed)
{
	struct cq *cq = wq->cq;
	struct refusal why;
	int err;

	if (!cq_begin_entry(cq, NULL))
		return;
	journal_begin_direct(cq->nic);
	err = mlx5_put_cqe(cq, cqe);
	if (journal_end_direct(cq->nic, &why))
		cq_fail(cq, &why);
	else
		cq_end_entry(cq, err, failed);
}

static void name_entry(const struct work_queue *wq, struct mlx5_cqe64 *cqe, uint8_t opcode)
{
	cqe->srqn_uidx = htobe32(wq->uidx);
	cqe->wqe_counter = htobe16(wq->fetched);
	cqe->op_own = opcode << CQE_OPCODE_SHIFT;
}

void wq_complete(struct work_queue *wq, struct mlx5_cqe64 *cqe, uint8_t cqe_opcode)
{
	const struct nic *nic = wq->fw->nic;

	cqe->timestamp = htobe64(mlx5_cycles(nic->model, nic->now));
	name_entry(wq, cqe, cqe_opcode);
	if (wq->session)
		session_add(wq, cqe);
	else
		wq_write_cqe(wq, cqe, false);
}

void wq_complete_in_error(const struct work_queue *wq, uint8_t wqe_opcode, uint8_t syndrome)
{
	union {
		struct mlx5_cqe64 any;
		struct mlx5_err_cqe error;
	} cqe = { 0 };

	cqe.error.syndrome = syndrome;
	cqe.error.s_wqe_opcode_qpn =
		htobe32((uint32_t)wqe_opcode << WQE_OPCODE_SHIFT | wq->object.number);
	name_entry(wq, &cqe.any, is_sq(wq) ? MLX5_CQE_REQ_ERR : MLX5_CQE_RESP_ERR);
	session_end(wq);
	wq_write_cqe(wq, &cqe.any, true);
}
