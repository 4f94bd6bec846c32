/*
 * Fuzzes received packets, through the link and the transport, against QPs of every service that
 * have work outstanding. The host aborts on any access outside the region.
 *
 * The input is a series of records: a byte of flags, a byte that gives the size of the headers,
 * those bytes, and two bytes of payload length.
 */
#include "tests/support/sim.h"
#include "wire/frame.h"

#define MAX_RECORDS 64

enum {
	PICK_QP = 0x03,
	MEND_PSN = 0x04, /* these spare the fuzzer the guessing of numbers */
	MEND_KEYS = 0x08,
	MEND_RANGE = 0x10,
	LET_TIME_PASS = 0x20,
	LEAVE_RAW = 0x40,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct sim_qp *busy_qp(struct sim *sim, enum qp_type type, const struct gid *peer)
{
	static const enum wr_opcode work[] = { WR_SEND, WR_READ,      WR_WRITE_IMM,
					       WR_READ, WR_FETCH_ADD, WR_SEND };
	struct sim_qp *qp = sim_qp(sim, type);

	qp->qp.attr.mtu = 256;
	qp->qp.attr.max_dest_rd_atomic = 2;
	qp->qp.attr.sq_psn = qp->qp.attr.rq_psn = PSN_MASK - 2;
	sim_aim(qp, peer, 0x77);
	for (size_t i = 0; i < ARRAY_SIZE(work); i++) {
		sim_post_recv(qp, SIM_MEMORY - SIM_GUARD - 600, 600);
		if (type == QP_RC)
			sim_post(qp, sim_wr(qp, work[i], SIM_GUARD,
					    work[i] == WR_FETCH_ADD ? 8 : 200 * i));
	}
	return qp;
}

static void mend(struct packet *packet, const struct sim_qp *qp, uint8_t flags)
{
	bool response = opcodes[packet->opcode].flags & MSG_RESPONSE;

	if (flags & MEND_PSN)
		packet->psn = psn_add(response ? qp->qp.req.unacked_psn : qp->qp.resp.expected_psn,
				      (int8_t)packet->psn);
	if (flags & MEND_KEYS) {
		packet->dest_qpn = qp->qp.qpn;
		packet->pkey = PKEY_DEFAULT;
		packet->qkey = SIM_QKEY;
		packet->xrc_srqn ^= qp->srq.srqn;
		packet->rkey = qp->sim->region->key;
	}
	if (flags & MEND_RANGE) {
		packet->va = SIM_MEMORY - (uint16_t)packet->va;
		packet->dma_length = (uint16_t)packet->dma_length;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const enum qp_type types[] = { QP_RC, QP_UC, QP_UD, QP_XRC_TARGET };
	struct sim *sim = sim_new(1, NULL);
	struct sim_qp *qps[ARRAY_SIZE(types)];
	struct gid peer;

	gid_parse("127.0.0.9", &peer);
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		qps[i] = busy_qp(sim, types[i], &peer);
	sim_run(sim, NULL, sim_now);
	for (int records = 0; records < MAX_RECORDS && size >= 4 && size - 4 >= data[1] % 64U;
	     records++) {
		size_t headers = data[1] % 64, total;
		uint8_t flags = data[0], datagram[2 * MAX_PAYLOAD] = { 0 };
		struct packet packet;

		memcpy(datagram, data + 2, headers);
		total = (headers + (data[headers + 2] | data[headers + 3] << 8)) % sizeof(datagram);
		if (flags & LEAVE_RAW || packet_parse(datagram, total, &packet) ||
		    packet.length > MAX_PAYLOAD) {
			sim_inject_bytes(sim, &peer, datagram, total);
		} else {
			mend(&packet, qps[flags & PICK_QP], flags);
			sim_inject(sim, &peer, &packet);
		}
		if (flags & LET_TIME_PASS)
			sim_run(sim, NULL, sim_now + 40 * MSEC);
		data += headers + 4;
		size -= headers + 4;
	}
	sim_run(sim, NULL, sim_now);
	sim_free(sim);
	return 0;
}
