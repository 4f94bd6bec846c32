/* --strict: what hardware assumes of a WQE or a doorbell, and does not check. */
#include "hw/core/uar.h"
#include "hw/mlx5/decode.h"

static uint8_t xor_bytes(const void *bytes, size_t size)
{
	uint8_t sum = 0;

	for (size_t i = 0; i < size; i++)
		sum ^= ((const uint8_t *)bytes)[i];
	return sum;
}

static void check_zero(struct mlx5_wqe *wqe, const uint8_t *segment, const struct field *field)
{
	if (field_get_be(segment, *field))
		wqe_finding(&wqe->base, segment, field, "%s is %#x, and must be 0", field->name,
			    field_get_be(segment, *field));
}

static void check_ctrl(struct qp *qp, struct mlx5_wqe *wqe)
{
	const struct mlx5_qp_rings *rings = qp->rings;
	const uint8_t *ctrl = wqe->base.bytes;
	uint16_t index = field_get_be(ctrl, ctrl_index);
	uint8_t signature = field_get_be(ctrl, ctrl_signature);
	uint8_t expected = ~xor_bytes(ctrl, wqe->size) ^ signature;
	bool wraps = (wqe->base.index & (rings->sq.depth - 1)) + mlx5_wqe_blocks(wqe->size) >
		     rings->sq.depth;
	bool stale =
		index != wqe->base.index && !((wqe->base.index - index) & (rings->sq.depth - 1));

	if (index != wqe->base.index)
		wqe_finding(&wqe->base, ctrl, &ctrl_index, "its index is %u%s", index,
			    stale ? ", left from an earlier lap of the ring" : "");
	if (field_get_be(ctrl, ctrl_qpn) != qp->qpn)
		wqe_finding(&wqe->base, ctrl, &ctrl_qpn, "it names QP %#x",
			    field_get_be(ctrl, ctrl_qpn));
	if (field_get_be(ctrl, ctrl_flags) & CTRL_RESERVED_FLAGS)
		wqe_finding(&wqe->base, ctrl, &ctrl_flags, "fm_ce_se has reserved bits %#x set",
			    field_get_be(ctrl, ctrl_flags) & CTRL_RESERVED_FLAGS);
	/* The provider signs ds modulo 64 units, so the largest WQE's signature covers nothing. */
	if (rings->signatures && wqe->size < MLX5_MAX_WQE && signature != expected)
		wqe_finding(&wqe->base, ctrl, &ctrl_signature,
			    "its signature is %#x; expected %#x%s", signature, expected,
			    wraps ? ", with the part at the start of the ring" : "");
}

static void check_pointer(struct mlx5_wqe *wqe, const uint8_t *segment)
{
	if (!field_get_be(segment, data_count) &&
	    field_get_be(segment, data_lkey) != MLX5_INVALID_LKEY)
		wqe_finding(&wqe->base, segment, &data_count,
			    "byte_count 0 means 2 GiB; an empty SGE must be left out");
}

/* What the provider clears, and what it refuses to post. */
static void check_provider(struct qp *qp, struct mlx5_wqe *wqe, const struct send_wr *wr)
{
	const struct mlx5_qp_rings *rings = qp->rings;
	uint32_t pointers = 0;

	if (!qp->transport->dynamic)
		check_zero(wqe, wqe->base.bytes, &ctrl_reserved);
	if (!rings->signatures)
		check_zero(wqe, wqe->base.bytes, &ctrl_signature);
	for (uint32_t i = 0; i < wqe->segments; i++) {
		const uint8_t *segment = mlx5_wqe_segment(wqe, i);

		if (wqe->found[i].kind == SEG_RADDR)
			check_zero(wqe, segment, &raddr_reserved);
		if (wqe->found[i].kind == SEG_DATA && ++pointers > MAX(rings->max_send_sge, 1))
			wqe_finding(&wqe->base, wqe->base.bytes, &ctrl_ds,
				    "it has %u SGEs, on a QP with max_send_sge %u", wr->num_sge,
				    rings->max_send_sge);
		if (wqe->found[i].kind == SEG_INLINE && wr->length > rings->max_inline_data)
			wqe_finding(&wqe->base, segment, &data_count,
				    "it has %u bytes inline, on a QP with max_inline_data %u",
				    (uint32_t)wr->length, rings->max_inline_data);
	}
}

void mlx5_check_send(struct qp *qp, struct mlx5_wqe *wqe, const struct send_wr *wr)
{
	check_ctrl(qp, wqe);
	if (!wr->status)
		check_zero(wqe, wqe->base.bytes, &ctrl_opmod);
	for (uint32_t i = 0; i < wqe->segments; i++)
		if (wqe->found[i].kind == SEG_DATA)
			check_pointer(wqe, mlx5_wqe_segment(wqe, i));
	/* Programs that write their own WQEs leave reserved bytes stale, and size their own queues.
	 */
	if (qp->uar->stock)
		check_provider(qp, wqe, wr);
}

/* The provider clears the WQE first, so only the end marker can lie outside what it signed. */
static void check_recv_signature(struct qp *qp, struct mlx5_wqe *wqe)
{
	const uint8_t *last = mlx5_wqe_segment(wqe, wqe->segments - 1);
	uint8_t signature = field_get_be(wqe->base.bytes, recv_signature);
	uint8_t expected = ~(xor_bytes(wqe->base.bytes, wqe->taken) ^ signature ^
			     xor_bytes(&qp->qpn, sizeof(qp->qpn)) ^
			     xor_bytes(&wqe->base.index, sizeof(wqe->base.index)));
	bool has_marker = field_get_be(last, data_lkey) == MLX5_INVALID_LKEY;
	uint8_t without_marker = has_marker ? expected ^ xor_bytes(last, MLX5_DS) : expected;

	if (signature != expected && signature != without_marker)
		wqe_finding(&wqe->base, wqe->base.bytes, &recv_signature,
			    "its signature is %#x; expected %#x", signature, without_marker);
}

void mlx5_check_recv(struct qp *qp, struct mlx5_wqe *wqe)
{
	const struct mlx5_qp_rings *rings = qp->rings;

	for (uint32_t i = 0; i < wqe->segments; i++)
		if (wqe->found[i].kind == SEG_DATA)
			check_pointer(wqe, mlx5_wqe_segment(wqe, i));
	if (rings->signatures)
		check_recv_signature(qp, wqe);
}

void mlx5_check_record(struct qp *qp, const struct mlx5_doorbells *doorbells)
{
	const struct mlx5_qp_rings *rings = qp->rings;
	const struct wqe_ring *sq = &rings->sq;
	uint16_t in_use = sq->posted - rings->retired;

	if (ring_waiting(sq) && in_use > sq->depth)
		qp_explain(
			qp, NOTE_FINDING, "ring-overrun",
			"send ring overrun: the record is %u, %u blocks past the last completion, in a ring of %u",
			sq->posted, in_use, sq->depth);
	for (unsigned int i = 0; i < doorbells->count; i++) {
		uint16_t index = field_get_be(&doorbells->values[i], ctrl_index);

		if ((uint16_t)(index - sq->posted) < MLX5_MAX_RING / 2)
			qp_explain(
				qp, NOTE_FINDING, "doorbell-before-record",
				"the doorbell rang for send WQE %u with the record at %u; write the record first",
				index, sq->posted);
	}
}

void mlx5_check_doorbells(struct qp *qp, const struct mlx5_doorbells *doorbells,
			  const uint8_t *ctrl, uint32_t blocks)
{
	const struct mlx5_qp_rings *rings = qp->rings;

	for (unsigned int i = 0; i < doorbells->count; i++) {
		const uint64_t *value = &doorbells->values[i];
		uint16_t into = field_get_be(value, ctrl_index) - rings->sq.fetched;

		if (into < blocks && memcmp(value, ctrl, sizeof(*value)) != 0)
			qp_explain(qp, NOTE_FINDING, "doorbell-wqe-mismatch",
				   "the doorbell holds %08x %08x, but send WQE %u starts %08x %08x",
				   be32toh(load_dword(value, 0)), be32toh(load_dword(value, 1)),
				   rings->sq.fetched, be32toh(load_dword(ctrl, 0)),
				   be32toh(load_dword(ctrl, 1)));
	}
}

void mlx5_check_blueflame(struct qp *qp, const uint8_t *copy, size_t size)
{
	const struct wqe_ring *sq = &((struct mlx5_qp_rings *)qp->rings)->sq;
	uint16_t index = field_get_be(copy, ctrl_index);
	uint32_t length = field_get_be(copy, ctrl_ds) * MLX5_DS, blocks = mlx5_wqe_blocks(length);
	bool is_unfetched = (uint16_t)(index - sq->fetched) + blocks <= sq->depth;
	uint8_t wqe[MLX5_BF_BUFFER];

	if (size != (size_t)blocks * MLX5_SEND_WQE_BB) {
		qp_explain(qp, NOTE_FINDING, "blueflame-size",
			   "the BlueFlame copy of send WQE %u has %zu bytes; the WQE takes %u",
			   index, size, blocks * MLX5_SEND_WQE_BB);
		return;
	}
	if (!is_unfetched || ring_read(qp->nic, sq, index, blocks, wqe, NULL))
		return;
	/* The first two words are the doorbell, which mlx5_check_doorbells() compares. */
	for (uint32_t i = 2; i < length / sizeof(__be32); i++) {
		if (load_dword(copy, i) == load_dword(wqe, i))
			continue;
		qp_explain(
			qp, NOTE_FINDING, "blueflame-wqe-mismatch",
			"the BlueFlame copy of send WQE %u has %08x in word %u, where the ring has %08x",
			index, be32toh(load_dword(copy, i)), i, be32toh(load_dword(wqe, i)));
		return;
	}
}
