/* Crafted packets: each bad one is counted under its cause, and places nothing. */
#include "tests/support/sim.h"
#include "tests/support/test.h"
#include "wire/frame.h"

#define PSN 0x100
#define MTU 512

enum flaw {
	NONE,
	ICRC,
	VERSION,
	PKEY,
	QKEY,
	SOURCE_ADDRESS,
	SOURCE_PORT,
	QP_NUMBER,
	QP_IN_INIT,
};

#define RC(operation) QP_RC, SERVICE_RC | OP_##operation
#define UC(operation) QP_UC, SERVICE_UC | OP_##operation
#define UD(operation) QP_UD, SERVICE_UD | OP_##operation
#define DELIVERED COUNTER_port_rcv_packets

static const struct row {
	enum qp_type type;
	uint8_t opcode;
	uint32_t length, dma_length;
	int32_t ahead;
	enum flaw flaw;
	enum counter counter;
	bool fatal;
} rows[] = {
	{ RC(WRITE_ONLY), 64, 64, 0, NONE, DELIVERED, false },
	{ UC(SEND_ONLY), MTU, 0, 77, NONE, DELIVERED, false },
	{ UD(SEND_ONLY), 1024, 0, 0, NONE, DELIVERED, false },
	{ RC(WRITE_ONLY), 64, 64, 0, ICRC, COUNTER_rx_icrc_encapsulated, false },
	{ RC(WRITE_ONLY), 64, 64, 0, VERSION, COUNTER_rx_malformed, false },
	{ RC(READ_REQUEST), 64, 64, 0, NONE, COUNTER_rx_malformed, false },
	{ QP_RC, 0x1f, 64, 0, 0, NONE, COUNTER_rx_malformed, false },
	{ UD(SEND_ONLY), 1025, 0, 0, NONE, COUNTER_oversize_packets, false },
	{ RC(WRITE_ONLY), 64, 64, 0, PKEY, COUNTER_rx_bad_pkey, false },
	{ UD(SEND_ONLY), 64, 0, 0, PKEY, COUNTER_rx_bad_pkey, false },
	{ UD(SEND_ONLY), 64, 0, 0, QKEY, COUNTER_rx_bad_qkey, false },
	{ RC(WRITE_ONLY), 64, 64, 0, SOURCE_ADDRESS, COUNTER_rx_bad_source_address, false },
	{ UC(WRITE_ONLY), 64, 64, 0, SOURCE_ADDRESS, COUNTER_rx_bad_source_address, false },
	{ RC(WRITE_ONLY), 64, 64, 0, SOURCE_PORT, COUNTER_rx_bad_source_port, false },
	{ RC(WRITE_ONLY), 64, 64, 0, QP_NUMBER, COUNTER_rx_unknown_qp, false },
	{ RC(SEND_ONLY), 64, 0, 0, QP_IN_INIT, COUNTER_rx_qp_not_ready, false },
	{ QP_RC, SERVICE_UC | OP_SEND_ONLY, 64, 0, 0, NONE, COUNTER_rx_bad_opcode, false },
	{ RC(SEND_MIDDLE), MTU, 0, 0, NONE, COUNTER_rx_bad_opcode, true },
	{ RC(WRITE_LAST), 64, 0, 0, NONE, COUNTER_rx_bad_opcode, true },
	{ UC(SEND_LAST), 64, 0, 0, NONE, COUNTER_out_of_sequence, false },
	{ RC(SEND_FIRST), MTU - 4, 0, 0, NONE, COUNTER_rx_bad_length, true },
	{ RC(SEND_ONLY), MTU + 1, 0, 0, NONE, COUNTER_rx_bad_length, true },
	{ RC(WRITE_ONLY), 64, 63, 0, NONE, COUNTER_rx_bad_length, true },
	{ RC(WRITE_ONLY), 64, 65, 0, NONE, COUNTER_rx_bad_length, true },
	{ UC(WRITE_ONLY), 64, 65, 0, NONE, COUNTER_rx_bad_length, false },
	{ RC(WRITE_FIRST), MTU, SIM_MEMORY, 0, NONE, COUNTER_resp_remote_access_errors, true },
	{ RC(WRITE_ONLY), 64, 64, 1, NONE, COUNTER_out_of_sequence, false },
	{ RC(WRITE_ONLY), 64, 64, 0x7fffff, NONE, COUNTER_out_of_sequence, false },
	{ RC(WRITE_ONLY), 64, 64, -1, NONE, COUNTER_duplicate_request, false },
	{ RC(WRITE_ONLY), 64, 64, -0x800000, NONE, COUNTER_duplicate_request, false },
	{ RC(ACK), 0, 0, 5, NONE, COUNTER_rx_stale_response, false },
	{ RC(READ_RESPONSE_ONLY), 64, 0, 5, NONE, COUNTER_rx_stale_response, false },
};

static void inject(struct sim_qp *qp, const struct row *row, const struct gid *peer)
{
	static uint8_t payload[MAX_PAYLOAD];
	struct nic *nic = qp->sim->nic;
	struct envelope envelope = {
		.route = { .src = *peer, .dst = nic->port->addr, .src_port = ROCE_UDP_PORT },
		.dst_port = ROCE_UDP_PORT,
	};
	struct packet packet = {
		.opcode = row->opcode,
		.payload = memset(payload, 0xa5, sizeof(payload)),
		.length = row->length,
		.dest_qpn = qp->qp.qpn + (row->flaw == QP_NUMBER),
		.psn = psn_add(PSN, row->ahead),
		.pkey = row->flaw == PKEY ? 0x8001 : PKEY_DEFAULT,
		.qkey = SIM_QKEY + (row->flaw == QKEY),
		.rkey = qp->sim->region->key,
		.va = SIM_GUARD,
		.dma_length = row->dma_length,
	};
	uint8_t data[MAX_DATAGRAM];
	size_t size;

	envelope.route.src.raw[15] += row->flaw == SOURCE_ADDRESS;
	envelope.route.src_port += row->flaw == SOURCE_PORT;
	size = datagram_build(&envelope, &packet, data);
	if (row->flaw == VERSION) {
		data[1] |= 1;
		icrc_write(&envelope, data, size);
	}
	data[size - 1] ^= row->flaw == ICRC;
	nic_lock(nic);
	link_inject(nic->link, &envelope.route, data, size);
	nic_unlock(nic);
}

START_TEST(packet_is_counted_under_its_cause)
{
	const struct row *row = &rows[_i];
	struct sim *sim = sim_new(1, NULL);
	struct sim_qp *qp = sim_qp(sim, row->type);
	struct gid peer;

	gid_parse("127.0.0.9", &peer);
	qp->qp.attr.mtu = MTU;
	qp->qp.attr.rq_psn = qp->qp.attr.sq_psn = PSN;
	if (row->flaw != QP_IN_INIT)
		sim_aim(qp, &peer, 0x77);
	sim_post_recv(qp, SIM_GUARD, 2000);
	inject(qp, row, &peer);
	sim_run(sim, NULL, NEVER);

	ck_assert_uint_eq(sim->nic->counters[row->counter], 1);
	ck_assert_int_eq(memchr(sim->memory + SIM_GUARD + GRH_SIZE, 0xa5, 2000) != NULL,
			 row->counter == DELIVERED);
	ck_assert_int_eq(qp->qp.state == IBV_QPS_ERR, row->fatal);
	sim_free(sim);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("validation");

	ADD_ROWS(suite, packet_is_counted_under_its_cause, rows);
	return suite;
}
