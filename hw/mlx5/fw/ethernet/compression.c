/*
 * CQE compression, in its basic layout. Receives that complete together on one RQ, and whose CQEs
 * are alike, take as many entries as ever. But only a title and arrays of mini CQEs are written.
 */
#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/journal.h"
#include "hw/mlx5/fw/ethernet/ethernet.h"
#include "hw/mlx5/rings.h"

#define FORMAT_COMPRESSED (3 << 2)
#define MINIS_PER_ARRAY 8

struct mini_cqe {
	__be32 detail; /* the hash; or the checksum above the WQE's index */
	__be32 byte_count;
};

_Static_assert(MINIS_PER_ARRAY * sizeof(struct mini_cqe) == sizeof(struct mlx5_cqe64),
	       "an array takes the place of a CQE");

struct cqe_session {
	unsigned int count;
	struct mlx5_cqe64 title; /* the first CQE, whole */
	struct mini_cqe minis[MLX5_MAX_COMPRESSED];
};

struct cqe_session *session_new(void)
{
	return calloc(1, sizeof(struct cqe_session));
}

/* The first array follows the title, and each of the others is at a multiple of its length. */
static int write_compressed(struct cq *cq, const struct cqe_session *session, struct refusal *why)
{
	struct mlx5_cqe64 title = session->title;
	int err = 0;

	title.byte_cnt = htobe32(session->count);
	title.op_own |= FORMAT_COMPRESSED;
	journal_begin_direct(cq->nic);
	for (unsigned int first = 0; !err && first < session->count; first += MINIS_PER_ARRAY)
		err = mlx5_put_mini_cqes(cq, first ?: 1, &session->minis[first]);
	if (!err)
		err = mlx5_put_cqe(cq, &title);
	return journal_end_direct(cq->nic, why) ?: err;
}

static void write_session(const struct work_queue *rq, const struct cqe_session *session)
{
	struct refusal why;
	int err;

	for (unsigned int i = 0; i < session->count; i++)
		if (!cq_begin_entry(rq->cq, NULL))
			return;
	err = write_compressed(rq->cq, session, &why);
	for (unsigned int i = 0; i < session->count; i++)
		cq_end_entry(rq->cq, err, false);
}

void session_end(const struct work_queue *wq)
{
	struct cqe_session *session = wq->session;

	if (!session || !session->count)
		return;
	if (session->count == 1)
		wq_write_cqe(wq, &session->title, false);
	else
		write_session(wq, session);
	session->count = 0;
	memset(session->minis, 0, sizeof(session->minis));
}

/* What a mini CQE has no room for must be the title's. */
static bool is_like(const struct mlx5_cqe64 *title, const struct mlx5_cqe64 *cqe)
{
	return title->sop_drop_qpn == cqe->sop_drop_qpn && title->vlan_info == cqe->vlan_info &&
	       title->hds_ip_ext == cqe->hds_ip_ext &&
	       title->l4_hdr_type_etc == cqe->l4_hdr_type_etc;
}

static uint32_t detail_of(const struct mlx5_cqe64 *cqe, enum mlx5_mini_format format)
{
	if (format == MINI_CQE_HASH)
		return field_get_be(cqe, cqe_hash);
	return field_get_be(cqe, cqe_checksum) << 16 |
	       (format == MINI_CQE_CHECKSUM_AND_INDEX ? be16toh(cqe->wqe_counter) : 0);
}

void session_add(struct work_queue *rq, const struct mlx5_cqe64 *cqe)
{
	const struct mlx5_cq_rings *rings = rq->cq->rings;
	struct cqe_session *session = rq->session;
	struct nic *nic = rq->fw->nic;

	if (session->count == MLX5_MAX_COMPRESSED || !is_like(&session->title, cqe))
		session_end(rq);
	if (!session->count) {
		session->title = *cqe;
		timer_start(&nic->timers, &rq->resume, nic->now + 1);
	}
	session->minis[session->count++] = (struct mini_cqe){
		htobe32(detail_of(cqe, rings->config.mini_format)),
		cqe->byte_cnt,
	};
}
