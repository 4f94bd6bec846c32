/* From a frame to the buffers and the CQE of an RQ. */
#include "hw/core/journal.h"
#include "hw/mem/mkey.h"
#include "hw/mlx5/fw/ethernet/ethernet.h"
#include "hw/mlx5/wqe.h"

#define TAG_OFFSET ((size_t)2 * ETH_ALEN)

/* Of l4_hdr_type_etc. */
enum {
	CQE_VLAN_STRIPPED = 1 << 0,
	CQE_IPV6 = MLX5_CQE_L3_HDR_TYPE_IPV6 << 2,
	CQE_IPV4 = MLX5_CQE_L3_HDR_TYPE_IPV4 << 2,
	CQE_TCP = 1 << 4,
	CQE_UDP = 2 << 4,
};

/* Our copy of a WQE, and how far it is filled. A refusal's code is the syndrome of its CQE. */
struct scatter {
	const struct work_queue *rq;
	const uint8_t *segment, *end;
	uint32_t filled; /* of that segment */
};

static int place(struct scatter *scatter, const uint8_t *bytes, size_t size, struct refusal *why)
{
	while (size) {
		const uint8_t *segment = scatter->segment;
		struct key_access access = { .pd = scatter->rq->pd,
					     .rights = IBV_ACCESS_LOCAL_WRITE };
		uint32_t room;

		if (segment == scatter->end ||
		    field_get_be(segment, data_lkey) == MLX5_INVALID_LKEY)
			return refuse(why, "receive-too-short", MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR,
				      "its buffers lack room for the last %zu bytes", size);
		room = field_get_be(segment, data_count) - scatter->filled;
		access.key = field_get_be(segment, data_lkey);
		access.addr = field_get_be64(segment, data_addr) + scatter->filled;
		access.length = MIN(size, room);
		if (access.length && mkey_write(scatter->rq->fw->nic, &access, bytes, 0, why))
			return -MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
		bytes += access.length;
		size -= access.length;
		scatter->filled += access.length;
		if (access.length == room) {
			scatter->segment += MLX5_DS;
			scatter->filled = 0;
		}
	}
	return 0;
}

static int fill_buffers(const struct work_queue *rq, const struct arrival *arrival, size_t stripped,
			struct refusal *why)
{
	uint8_t wqe[MLX5_MAX_WQE];
	size_t wqe_size = (size_t)1 << rq->shift, head = stripped ? TAG_OFFSET : 0;
	struct scatter scatter = { rq, wqe, wqe + wqe_size, 0 };
	int err;

	if (wq_read(rq, rq->fetched, wqe, wqe_size, why))
		return -MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	journal_begin_direct(rq->fw->nic);
	err = place(&scatter, arrival->bytes, head, why);
	if (!err)
		err = place(&scatter, arrival->bytes + head + stripped,
			    arrival->size - head - stripped, why);
	return journal_end_direct(rq->fw->nic, why) ? -MLX5_CQE_SYNDROME_LOCAL_PROT_ERR : err;
}

static bool is_tag(uint16_t ethertype)
{
	return ethertype == ETH_P_8021Q || ethertype == ETH_P_8021AD;
}

/* The driver trusts this for IP under any number of tags, and the link looks under only one. */
static uint16_t checksum_of(const struct arrival *arrival)
{
	size_t at = TAG_OFFSET;

	if (arrival->checks->ipv4 || arrival->checks->ipv6)
		return arrival->checks->sum;
	while (at + VLAN_TAG_SIZE + ETHER_TYPE_LEN <= arrival->size &&
	       is_tag(load_be16(arrival->bytes + at)))
		at += VLAN_TAG_SIZE;
	at += ETHER_TYPE_LEN;
	return ntohs(checksum_add(0, arrival->bytes + at, arrival->size - at));
}

static void complete(struct work_queue *rq, const struct arrival *arrival, size_t stripped)
{
	const struct frame_checks *checks = arrival->checks;
	struct mlx5_cqe64 cqe = {
		.byte_cnt = htobe32(arrival->size - stripped),
		.sop_drop_qpn = htobe32(arrival->flow_tag),
		.hds_ip_ext = MLX5_CQE_L2_OK | (checks->ip_ok ? MLX5_CQE_L3_OK : 0) |
			      (checks->l4_ok ? MLX5_CQE_L4_OK : 0),
		.l4_hdr_type_etc = (checks->ipv4 ? CQE_IPV4 : 0) | (checks->ipv6 ? CQE_IPV6 : 0) |
				   (checks->tcp ? CQE_TCP : 0) | (checks->udp ? CQE_UDP : 0),
	};

	field_set_be(&cqe, cqe_hash, arrival->hash);
	field_set_be(&cqe, cqe_hash_type, arrival->hash_type);
	field_set_be(&cqe, cqe_checksum, checksum_of(arrival));
	if (stripped) {
		cqe.l4_hdr_type_etc |= CQE_VLAN_STRIPPED;
		cqe.vlan_info = htobe16(load_be16(arrival->bytes + ETH_HLEN));
	}
	wq_complete(rq, &cqe, MLX5_CQE_RESP_SEND);
}

void rq_receive(struct work_queue *rq, const struct arrival *arrival)
{
	bool strips =
		rq->strips_vlan && IFC_GET(fte_match_set_lyr_2_4, arrival->headers, cvlan_tag);
	size_t stripped = strips ? VLAN_TAG_SIZE : 0;
	struct refusal why;
	int err;

	if (rq->state != WQ_READY)
		return;
	if (!wq_waiting(rq)) {
		fw_count_out_of_buffer(rq->fw, rq->counter_set);
		return;
	}
	err = fill_buffers(rq, arrival, stripped, &why);
	if (!err) {
		complete(rq, arrival, stripped);
		rq->fetched++;
		return;
	}
	refusal_prefix(&why, "receive WQE %u fails on a frame of %zu bytes: ", rq->fetched,
		       arrival->size);
	wq_complete_in_error(rq, 0, -err);
	rq->fetched++;
	wq_fail(rq, &why);
	rq_flush(rq);
}

void rq_flush(struct work_queue *rq)
{
	if (!rq->flushes)
		return;
	for (uint16_t waiting = wq_waiting(rq); waiting; waiting--) {
		wq_complete_in_error(rq, 0, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
		rq->fetched++;
	}
}
