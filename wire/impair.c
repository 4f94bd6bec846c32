/* Drops, repeats, corrupts and holds back outgoing packets, as the link's judge decides. */
#include <stdlib.h>

#include "wire/link_private.h"

#define CONGESTED_BYTES (16 * MiB)
#define MAX_HELD_BYTES (4 * CONGESTED_BYTES)

struct held_packet {
	struct timer timer;
	struct link *link;
	struct held_packet *next; /* in link->released_storage */
	struct route route;
	uint32_t src_qpn;
	struct impairment impairment;
	struct packet packet;
	uint8_t payload[];
};

void link_impair(struct link *link, link_judge *judge)
{
	link->judge = judge;
}

bool link_congested(const struct link *link)
{
	return link->held_bytes > CONGESTED_BYTES;
}

static void flush(struct link *link)
{
	struct batch *batch = &link->released;

	if (batch->count)
		link_emit(link, &batch->route, link->released_qpn, batch->packets, batch->count);
	batch->count = 0;
	while (link->released_storage) {
		struct held_packet *held = link->released_storage;

		link->released_storage = held->next;
		free(held);
	}
}

static void release(struct link *link, const struct route *route, uint32_t src_qpn,
		    const struct packet *packet, const struct impairment *impairment)
{
	struct route marked;

	if (impairment->mark && !route->roce_v1) {
		marked = *route;
		marked.traffic_class |= ECN_CONGESTED;
		route = &marked;
	}
	for (int copies = impairment->duplicate ? 2 : 1; copies; copies--) {
		if (impairment->corrupt || src_qpn != link->released_qpn ||
		    !batch_takes(&link->released, route, packet))
			flush(link);
		link->released_qpn = src_qpn;
		if (impairment->corrupt)
			link_emit_corrupt(link, route, src_qpn, packet, impairment->corrupt_bit);
		else
			batch_add(&link->released, route, packet);
	}
}

static void release_held(struct timer *timer)
{
	struct held_packet *held = container_of(timer, struct held_packet, timer);
	struct link *link = held->link;

	release(link, &held->route, held->src_qpn, &held->packet, &held->impairment);
	link->held_bytes -= sizeof(*held) + held->packet.length;
	held->next = link->released_storage;
	link->released_storage = held;
}

static void hold(struct link *link, const struct route *route, uint32_t src_qpn,
		 const struct packet *packet, const struct impairment *impairment)
{
	size_t size = sizeof(struct held_packet) + packet->length;
	struct held_packet *held = link->held_bytes < MAX_HELD_BYTES ? malloc(size) : NULL;

	if (!held) {
		link_drop(link, LINK_DROP_FAULT, src_qpn, "fault rules are already delaying %s",
			  format_size(MAX_HELD_BYTES).text);
		return;
	}
	*held = (struct held_packet){
		.timer.expired = release_held,
		.link = link,
		.route = *route,
		.src_qpn = src_qpn,
		.impairment = *impairment,
		.packet = *packet,
	};
	if (packet->length)
		held->packet.payload = memcpy(held->payload, packet->payload, packet->length);
	link->held_bytes += size;
	timer_start(&link->timers, &held->timer, impairment->due);
}

void impair_packets(struct link *link, const struct route *route, uint32_t src_qpn,
		    const struct packet *packets, unsigned int count, uint64_t now)
{
	timers_expire(&link->timers, now);
	for (const struct packet *packet = packets; packet < packets + count; packet++) {
		struct impairment impairment = { 0 };

		link->judge(link->nic, src_qpn, packet, &impairment);
		if (impairment.drop)
			link->ops->dropped(link->nic, LINK_DROP_FAULT, src_qpn,
					   "a fault rule dropped a packet");
		else if (impairment.due)
			hold(link, route, src_qpn, packet, &impairment);
		else
			release(link, route, src_qpn, packet, &impairment);
	}
	flush(link);
}

void link_release(struct link *link, uint64_t now)
{
	if (link_deadline(link) > now)
		return;
	link->now = now;
	timers_expire(&link->timers, now);
	flush(link);
}

uint64_t link_deadline(const struct link *link)
{
	return timers_next(&link->timers);
}

void impair_fini(struct link *link)
{
	while (link->timers.first) {
		struct timer *timer = link->timers.first;

		timer_stop(&link->timers, timer);
		free(container_of(timer, struct held_packet, timer));
	}
}
