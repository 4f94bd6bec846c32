/* From the WQEs of an SQ to frames. */
#include "hw/core/uar.h"
#include "hw/mem/mkey.h"
#include "hw/mlx5/decode.h"
#include "hw/mlx5/fw/ethernet/ethernet.h"

/* One turn keeps the NIC's lock for about as long as one burst of a QP. */
#define TURN_WQES 256
#define TURN_BYTES (256 * KiB)

static const struct field eth_checksums = WHOLE("cs_flags", mlx5_wqe_eth_seg, cs_flags);
static const struct field eth_mss = WHOLE("mss", mlx5_wqe_eth_seg, mss);
static const struct field eth_inline_size = WHOLE("inline_hdr_sz", mlx5_wqe_eth_seg, inline_hdr_sz);

/* Our copy of a WQE, and the frame so far. A refusal's code is the syndrome of its CQE. */
struct gather {
	struct work_queue *sq;
	const uint8_t *wqe;
	size_t size, taken;
	size_t length;
};

static int check_room(const struct gather *gather, size_t length, struct refusal *why)
{
	size_t room = sizeof(gather->sq->fw->frame);

	if (length <= room - gather->length)
		return 0;
	return refuse(why, "frame-too-long", MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR,
		      "its segments hold more than %zu bytes (max_lso_cap)", room);
}

/* The bytes follow a header of `skipped` bytes, and are padded to a whole segment. */
static int take_inline(struct gather *gather, size_t skipped, size_t length, struct refusal *why)
{
	size_t start = gather->taken + skipped;

	if (start + length > gather->size)
		return refuse(why, "malformed-send-wqe", MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
			      "%zu inline bytes run past its end, at ds %zu", length,
			      gather->size / MLX5_DS);
	if (check_room(gather, length, why))
		return -why->code;
	memcpy(gather->sq->fw->frame + gather->length, gather->wqe + start, length);
	gather->length += length;
	gather->taken = align_up(start + length, MLX5_DS);
	return 0;
}

static int take_pointer(struct gather *gather, struct refusal *why)
{
	const uint8_t *segment = gather->wqe + gather->taken;
	struct firmware *fw = gather->sq->fw;
	struct host *host = fw->nic->host;
	const struct key_access access = {
		.pd = gather->sq->pd,
		.key = field_get_be(segment, data_lkey),
		.addr = field_get_be64(segment, data_addr),
		.length = field_get_be(segment, data_count),
	};
	int err;

	if (check_room(gather, access.length, why))
		return -why->code;
	err = mkey_read(fw->nic, &access, fw->frame + gather->length, why);
	if (host->ops->sync_reads(host) && !err)
		err = refuse(why, "memory-gone", EFAULT, "the memory of a segment is gone");
	if (err) {
		why->code = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
		return -why->code;
	}
	gather->length += access.length;
	gather->taken += MLX5_DS;
	return 0;
}

static int gather_frame(struct gather *gather, struct refusal *why)
{
	int err = take_inline(gather, offsetof(struct mlx5_wqe_eth_seg, inline_hdr_start),
			      field_get_be(gather->wqe + gather->taken, eth_inline_size), why);

	while (!err && gather->taken < gather->size) {
		const uint8_t *segment = gather->wqe + gather->taken;

		if (field_get_be(segment, data_inline))
			err = take_inline(gather, sizeof(struct mlx5_wqe_inl_data_seg),
					  field_get_be(segment, data_count), why);
		else
			err = take_pointer(gather, why);
	}
	return err;
}

static void loop_back(void *sender, const uint8_t *frame, size_t size,
		      const struct frame_checks *checks)
{
	const struct work_queue *sq = sender;
	const struct fw_object *tis = sq->object.uses[0];
	struct arrival arrival = {
		.bytes = frame, .size = size, .checks = checks, .domain = tis->uses[0]
	};

	fw_steer_frame(sq->fw, &arrival);
}

static void transmit(struct work_queue *sq, const uint8_t *ethernet, bool segments, size_t length)
{
	struct firmware *fw = sq->fw;
	uint32_t checksums = field_get_be(ethernet, eth_checksums);
	const struct send_offloads offloads = {
		.ip_checksum = checksums & MLX5_ETH_WQE_L3_CSUM,
		.l4_checksum = checksums & MLX5_ETH_WQE_L4_CSUM,
		.mss = segments ? field_get_be(ethernet, eth_mss) : 0,
		.loop_back = loop_back,
		.sender = sq,
	};
	struct frames_sent sent;

	if (fw->nic->port_down) {
		nic_count(fw->nic, COUNTER_port_down_drops);
		nic_count(fw->nic, COUNTER_port_xmit_discards);
		return;
	}
	if (!fw_lets_frame_out(fw, fw->frame, length))
		return;
	sent = link_send_frame(fw->nic->link, fw->frame, length, &offloads);
	count_frames(fw->port.sent, fw->frame, sent.frames, sent.bytes);
}

/* Returns the length of the frame. */
static int execute(struct work_queue *sq, const uint8_t *wqe, size_t size, struct refusal *why)
{
	struct gather gather = { sq, wqe, size, .taken = sizeof(struct mlx5_wqe_ctrl_seg) };
	uint8_t opcode = field_get_be(wqe, ctrl_opcode);
	int err;

	if (opcode == MLX5_OPCODE_NOP)
		return 0;
	if (opcode != MLX5_OPCODE_SEND && opcode != MLX5_OPCODE_TSO)
		return refuse_as(why, NOTE_NOT_MODELLED, "not-modelled",
				 MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
				 "opcode %#x on an SQ is not modelled", opcode);
	if (!sq->object.uses[0])
		return refuse(why, "sq-without-tis", MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
			      "an SQ that has no TIS cannot send");
	err = gather_frame(&gather, why);
	if (err)
		return err;
	transmit(sq, wqe + sizeof(struct mlx5_wqe_ctrl_seg), opcode == MLX5_OPCODE_TSO,
		 gather.length);
	return (int)gather.length;
}

static void complete(struct work_queue *sq, const uint8_t *wqe)
{
	struct mlx5_cqe64 cqe = {
		.sop_drop_qpn = htobe32(field_get_be(wqe, ctrl_opcode) << 24 | sq->object.number),
	};

	if (field_get_be(wqe, ctrl_flags) & MLX5_WQE_CTRL_CQ_UPDATE)
		wq_complete(sq, &cqe, MLX5_CQE_REQ);
}

/* Copies the next WQE, of which `waiting` blocks at most are posted. Returns its size. */
static int fetch(const struct work_queue *sq, uint16_t waiting, uint8_t wqe[MLX5_MAX_WQE],
		 struct refusal *why)
{
	size_t size;

	if (wq_read(sq, sq->fetched, wqe, MLX5_SEND_WQE_BB, why))
		return -MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	size = (size_t)field_get_be(wqe, ctrl_ds) * MLX5_DS;
	if (!size || size > MLX5_MAX_WQE || howmany(size, MLX5_SEND_WQE_BB) > waiting)
		return refuse(why, "malformed-send-wqe", MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
			      "its ds is %zu, and %u blocks are posted", size / MLX5_DS, waiting);
	if (size > MLX5_SEND_WQE_BB &&
	    wq_read(sq, sq->fetched + 1, wqe + MLX5_SEND_WQE_BB, size - MLX5_SEND_WQE_BB, why))
		return -MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	return (int)size;
}

/* Takes one WQE, and returns the bytes that it sent. */
static size_t serve(struct work_queue *sq, uint16_t waiting)
{
	uint8_t wqe[MLX5_MAX_WQE] = { 0 };
	struct refusal why;
	int size = fetch(sq, waiting, wqe, &why);
	uint8_t opcode = field_get_be(wqe, ctrl_opcode);
	int result = size;

	if (sq->state == WQ_FAILED)
		result = -MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	else if (size > 0)
		result = execute(sq, wqe, size, &why);
	if (result >= 0)
		complete(sq, wqe);
	else
		wq_complete_in_error(sq, opcode, -result);
	if (result < 0 && sq->state != WQ_FAILED) {
		refusal_prefix(&why, "send WQE %u fails: ", sq->fetched);
		wq_fail(sq, &why);
	}
	sq->fetched += size > 0 ? howmany(size, MLX5_SEND_WQE_BB) : 1;
	return MAX(result, 0);
}

static bool takes_wqes(const struct work_queue *sq)
{
	bool flushing = sq->state == WQ_FAILED && sq->flushes;

	return !sq->fw->nic->dead && (sq->state == WQ_READY || flushing);
}

/* When it may go on, after a frame. */
static uint64_t charge(struct work_queue *sq, size_t bytes, bool has_more)
{
	uint64_t now = sq->fw->nic->now, by_group = shaper_charge(sq->group, now, bytes, has_more),
		 by_rate;

	if (sq->pacer)
		sq->pacer->rate = sq->fw->rate_limits[sq->rate_index] * (MBIT / 1000);
	by_rate = shaper_charge(sq->pacer, now, bytes, has_more);
	return MAX(by_group, by_rate);
}

void sq_run(struct work_queue *sq)
{
	struct nic *nic = sq->fw->nic;
	bool is_held_back =
		(sq->pacer || sq->group) && sq->state == WQ_READY && timer_running(&sq->resume);
	uint16_t end = sq->fetched + (takes_wqes(sq) && !is_held_back ? wq_waiting(sq) : 0);
	uint64_t next = nic->now;
	size_t bytes = 0;

	for (int served = 0; sq->fetched != end && takes_wqes(sq) && next <= nic->now; served++) {
		if (served == TURN_WQES || bytes >= TURN_BYTES) {
			next = nic->now + 1;
		} else if (shaper_is_ahead(sq->group, nic->now)) {
			next = nic->now + SHAPER_SLICE;
		} else {
			size_t sent = serve(sq, end - sq->fetched);

			bytes += sent;
			next = sent ? charge(sq, sent, sq->fetched != end) : next;
		}
	}
	if (next > nic->now)
		timer_start(&nic->timers, &sq->resume, next);
}

bool fw_ring_sq(const struct uar *uar, uint32_t sqn)
{
	const struct firmware *fw = uar->nic->firmware;
	struct work_queue *sq = fw ? id_table_get(&fw->tables[FW_SQ], sqn) : NULL;

	if (sq && uar_reaches(uar, sq->uar, "SQ", sqn))
		sq_run(sq);
	return sq;
}

void fw_assume_sq_rung(struct nic *nic, uint32_t sqn, const struct uar *uar)
{
	const struct firmware *fw = nic->firmware;
	struct work_queue *sq;

	if (!fw)
		return;
	ID_TABLE_FOREACH(sq, &fw->tables[FW_SQ])
		if (sq->uar == uar || sq->object.number == sqn)
			sq_run(sq);
}
