/* A DC initiator's connection and its streams. Streams run in order, one at a time. */
#include "hw/core/objects.h"
#include "hw/core/qp.h"
#include "hw/transport/connected.h"
#include "hw/transport/dc.h"

struct dc_initiator {
	bool is_connected;
	uint32_t connection;
	struct destination to;
	bool has_streams;
	unsigned int errored_count, fatal_count;
	uint16_t errored[1 << LOG_MAX_DC_STREAMS];
};

int dci_create(struct qp *qp, const struct qp_config *config, struct refusal *why)
{
	const struct model *model = qp->nic->model;
	bool has_streams = config->log_streams || config->log_errored_streams;
	unsigned int most = MAX(config->log_streams, config->log_errored_streams);
	struct dc_initiator *dci;

	if (has_streams && model_require(model, FEATURE_DC_STREAMS, "DC streams", why))
		return -why->code;
	if (most > LOG_MAX_DC_STREAMS)
		return refuse(why, "dc-streams", EOPNOTSUPP,
			      "2^%u streams, at once or in error; %s allows 2^%u", most,
			      model->title, LOG_MAX_DC_STREAMS);
	dci = qp->dc = object_alloc(qp->nic, sizeof(*dci), why);
	if (!dci)
		return -why->code;
	dci->has_streams = has_streams;
	dci->fatal_count = 1U << config->log_errored_streams;
	return 0;
}

void dci_stop(struct qp *qp)
{
	struct dc_initiator *dci = qp->dc;

	dci->is_connected = false;
	dci->errored_count = 0;
}

unsigned int dci_receive(struct qp *qp, const struct route *route, const struct packet *packets,
			 unsigned int count)
{
	const struct opcode_desc *desc = &opcodes[packets->opcode];

	if (!(desc->flags & MSG_RESPONSE))
		qp_drop(qp, COUNTER_rx_bad_opcode, NOTE_MISTAKE, "wrong-service",
			"dropped %s from %s: this is a DC initiator, and requests go to a target",
			desc->name, gid_format(&route->src).text);
	else if (!gid_equal(&route->src, &qp->attr.route.dst))
		nic_count(qp->nic, COUNTER_rx_stale_response);
	else
		return rc_receive(qp, route, packets, count);
	return 1;
}

/* Its place among those in error, or their count. */
static unsigned int find_errored(const struct dc_initiator *dci, uint16_t stream)
{
	unsigned int place = 0;

	while (place < dci->errored_count && dci->errored[place] != stream)
		place++;
	return place;
}

void dci_check_stream(const struct qp *qp, struct send_wr *wr)
{
	const struct dc_initiator *dci = qp->dc;
	struct refusal why;

	if (find_errored(dci, wr->to.dc_stream) == dci->errored_count)
		return;
	refuse_as(&why, NOTE_ROUTINE, "stream-flushed", 0,
		  "a send ends with IBV_WC_WR_FLUSH_ERR: stream %u has had an error",
		  wr->to.dc_stream);
	send_wr_refuse(wr, IBV_WC_WR_FLUSH_ERR, &why);
}

/* An error ends all that is outstanding, so two streams never share a connection. */
bool dci_is_connected_for(const struct qp *qp, const struct send_wr *wr)
{
	const struct dc_initiator *dci = qp->dc;
	bool same_stream = !dci->has_streams || dci->to.dc_stream == wr->to.dc_stream;
	bool same_target = dci->to.qpn == wr->to.qpn && dci->to.dc_key == wr->to.dc_key &&
			   !memcmp(&dci->to.route, &wr->to.route, sizeof(wr->to.route));

	return dci->is_connected && same_stream && same_target;
}

void dci_connect_for(struct qp *qp, struct send_wr *wr)
{
	struct dc_initiator *dci = qp->dc;
	struct nic *nic = qp->nic;
	struct refusal why;

	if (peer_join(qp, &wr->to.route, &why)) {
		send_wr_refuse(wr, IBV_WC_LOC_QP_OP_ERR, &why);
		return;
	}
	/* The clock makes a new daemon's numbers later than its predecessor's. */
	if (!nic->dc_connections)
		nic->dc_connections = nic->now / USEC;
	dci->connection = ++nic->dc_connections;
	dci->to = wr->to;
	dci->is_connected = true;
	qp->attr.route = wr->to.route;
	qp->attr.dest_qpn = wr->to.qpn;
}

void dci_address(const struct qp *qp, struct packet *packet)
{
	const struct dc_initiator *dci = qp->dc;

	packet->dc_key = dci->to.dc_key;
	packet->src_qpn = qp->qpn;
	packet->dc_connection = dci->connection;
	packet->dc_oldest_psn = qp->req.unacked_psn;
}

enum stream_error dci_fail_stream(struct qp *qp, uint16_t stream)
{
	struct dc_initiator *dci = qp->dc;

	if (find_errored(dci, stream) < dci->errored_count)
		return STREAM_HAD_FAILED;
	dci->errored[dci->errored_count++] = stream;
	dci->is_connected = false;
	return dci->errored_count < dci->fatal_count ? STREAM_FAILS_ALONE : STREAM_FAILS_QP;
}

int nic_reset_dc_stream(struct nic *nic, uint32_t qpn, uint16_t stream, struct refusal *why)
{
	const struct qp *qp = object_find(&nic->qps, "QP", qpn, why);
	struct dc_initiator *dci;
	unsigned int place;

	if (!qp)
		return -EINVAL;
	if (qp->type != QP_DC_INITIATOR)
		return refuse(why, "dc-stream", EINVAL, "QP %#x is no DC initiator", qpn);
	dci = qp->dc;
	place = find_errored(dci, stream);
	if (place == dci->errored_count)
		return refuse(why, "dc-stream", EINVAL, "stream %u of QP %#x is not in error",
			      stream, qpn);
	dci->errored[place] = dci->errored[--dci->errored_count];
	return 0;
}

const char *dci_silence_hint(const struct qp *qp, const struct qp *target)
{
	const struct dc_initiator *dci = qp->dc;

	if (target->type != QP_DC_TARGET)
		return "that QP is no DC target";
	if (dct_key(target) != dci->to.dc_key)
		return "that target has another DC key";
	return NULL;
}
