#include "hw/transport/burst.h"

#include "hw/core/port.h"
#include "hw/core/qp.h"
#include "hw/core/trace.h"

struct packet *burst_add(struct qp *qp, enum operation operation, uint32_t psn)
{
	struct burst *burst = qp->nic->burst;
	struct packet *packet = &burst->packets[burst->count++];

	*packet = (struct packet){
		.opcode = opcode_of(qp->transport->service, operation),
		.dest_qpn = qp->attr.dest_qpn,
		.psn = psn,
		.pkey = PKEY_DEFAULT,
		.migrated = true,
	};
	return packet;
}

struct packet *burst_segment(struct qp *qp, const uint8_t *payload, uint32_t length, uint32_t mtu,
			     enum operation middle)
{
	struct burst *burst = qp->nic->burst;
	struct packet *packet = &burst->packets[burst->count - 1], next = *packet;

	next.opcode = opcode_of(qp->transport->service, middle);
	for (; length > mtu; payload += mtu, length -= mtu) {
		uint32_t psn = psn_add(packet->psn, 1);

		packet->payload = payload;
		packet->length = mtu;
		*++packet = next;
		packet->psn = psn;
	}
	packet->payload = payload;
	packet->length = length;
	burst->count = packet + 1 - burst->packets;
	return packet;
}

void burst_send(struct qp *qp, const struct route *route)
{
	struct nic *nic = qp->nic;
	struct burst *burst = nic->burst;
	unsigned int count = burst->count;
	/* If the memory has just gone, the buffer holds some earlier burst's bytes. */
	bool intact = !nic->host->ops->sync_reads(nic->host);

	burst->count = 0;
	burst->used = 0;
	if (!count || !intact)
		return;
	for (unsigned int i = 0; i < count; i++) {
		qp->tx_bytes += burst->packets[i].length;
		if (unlikely(nic->tracing))
			trace_packet(qp, TRACE_TX, &burst->packets[i]);
	}
	qp->tx_packets += count;
	port_send(nic, route, qp, burst->packets, count);
}
