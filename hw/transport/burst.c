#include "hw/transport/burst.h"

#include <string.h>

#include "hw/core/port.h"
#include "hw/core/qp.h"
#include "hw/core/trace.h"
#include "hw/mem/dma.h"
#include "util/prefetch.h"

void burst_prefetch(const struct burst *burst)
{
	prefetch_range((uintptr_t)burst, offsetof(struct burst, packets[1]));
	PREFETCH_OBJECT(burst->read_ahead);
	PREFETCH_OBJECT(burst->data[0]);
}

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
	struct packet *first = &burst->packets[burst->count - 1], *packet = first;
	uint8_t opcode = opcode_of(qp->transport->service, middle);

	for (; length > mtu; payload += mtu, length -= mtu) {
		packet->payload = payload;
		packet->length = mtu;
		*++packet = *first;
		packet->opcode = opcode;
		packet->psn = psn_add(first->psn, packet - first);
	}
	packet->payload = payload;
	packet->length = length;
	burst->count = packet + 1 - burst->packets;
	return packet;
}

int burst_read(const struct sgl *sgl, uint64_t offset, uint32_t length, struct split_word *ahead,
	       struct refusal *why)
{
	struct burst *burst = sgl->qp->nic->burst;
	uint8_t *payload = burst_reserve(burst, length);
	/* Bytes that were read ahead in this same burst have yet to arrive. */
	uint32_t known = burst->read_ahead ? 0 : MIN(ahead->length, length);
	uint32_t extra = word_bytes_after(sgl, offset + length);
	int err;

	if (unlikely(known))
		memcpy(payload, ahead->bytes, known);
	err = sgl_read(sgl, offset + known, payload + known, length - known + extra, why);
	if (unlikely(err)) {
		burst->used -= length;
		return err;
	}
	ahead->length = extra;
	burst->read_ahead = extra ? ahead : NULL;
	return 0;
}

unsigned int burst_finish_reads(struct qp *qp, struct refusal *why)
{
	struct burst *burst = qp->nic->burst;
	const uint8_t *unread = dma_finish_reads(qp->nic->host, burst->data, why);
	unsigned int count = burst->count;

	if (unlikely(burst->read_ahead))
		memcpy(burst->read_ahead->bytes, burst->data + burst->used,
		       burst->read_ahead->length);
	burst->read_ahead = NULL;
	for (unsigned int i = 0; unlikely(unread) && i < count; i++) {
		const struct packet *packet = &burst->packets[i];

		if (packet->length && unread < packet->payload + packet->length) {
			burst->count = i;
			break;
		}
	}
	return count - burst->count;
}

void burst_send(struct qp *qp, const struct route *route)
{
	struct nic *nic = qp->nic;
	struct burst *burst = nic->burst;
	unsigned int count = burst->count;

	burst->count = 0;
	burst->used = 0;
	if (!count)
		return;
	for (unsigned int i = 0; i < count; i++) {
		qp->tx_bytes += burst->packets[i].length;
		if (unlikely(nic->tracing))
			trace_packet(qp, TRACE_TX, &burst->packets[i]);
	}
	qp->tx_packets += count;
	port_send(nic, route, qp, burst->packets, count);
}
