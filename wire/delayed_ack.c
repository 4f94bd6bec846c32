/*
 * A datagram costs more than all else that a small message needs. So an ACK that a request is about
 * to follow can wait, and leave in that request's datagram. The shorter segment of a datagram must
 * be its last, so the receiving link puts the ACK first again. Only on loopback is the receiver
 * sure to be such a link.
 */
#include "wire/link_private.h"

static bool is_plain_ack(const struct packet *packet)
{
	return (packet->opcode & ~SERVICE_MASK) == OP_ACK &&
	       (packet->syndrome & AETH_KIND_MASK) == AETH_ACK;
}

static bool is_request(const struct packet *packet)
{
	return !(opcodes[packet->opcode].flags & MSG_RESPONSE);
}

void link_delay_acks(struct link *link, bool on)
{
	link->delayed_ack.is_allowed = on;
}

static void expire(struct timer *timer)
{
	struct link *link = container_of(timer, struct link, delayed_ack.timer);
	const struct delayed_ack *ack = &link->delayed_ack;

	transmit_packets(link, &ack->route, ack->src_qpn, &ack->packet, 1);
}

void link_flush_ack(struct link *link)
{
	struct timer *timer = &link->delayed_ack.timer;

	if (!timer_running(timer))
		return;
	timer_stop(&link->timers, timer);
	expire(timer);
}

static bool can_follow(const struct delayed_ack *ack, const struct route *route,
		       const struct packet *packet)
{
	return timer_running(&ack->timer) && is_request(packet) &&
	       packet_size(packet) >= packet_size(&ack->packet) &&
	       !memcmp(&ack->route, route, sizeof(*route));
}

static bool may_delay(const struct link *link, const struct route *route,
		      const struct packet *packet)
{
	return link->delayed_ack.is_allowed && is_plain_ack(packet) && !link->config.no_gso &&
	       gid_is_loopback(&route->dst);
}

void delayed_ack_transmit(struct link *link, const struct route *route, uint32_t src_qpn,
			  const struct packet *packets, unsigned int count)
{
	struct delayed_ack *ack = &link->delayed_ack;

	if (count == 1 && can_follow(ack, route, packets)) {
		timer_stop(&link->timers, &ack->timer);
		transmit_packets(link, route, src_qpn, (struct packet[]){ *packets, ack->packet },
				 2);
		return;
	}
	link_flush_ack(link);
	if (count > 1 || !may_delay(link, route, packets)) {
		transmit_packets(link, route, src_qpn, packets, count);
		return;
	}
	ack->route = *route;
	ack->src_qpn = src_qpn;
	ack->packet = *packets;
	ack->timer.expired = expire;
	timer_start(&link->timers, &ack->timer, link->now + LINK_ACK_DELAY);
}

void delayed_ack_restore_order(struct batch *batch)
{
	struct packet *pair, request;

	if (batch->count < 2)
		return;
	pair = &batch->packets[batch->count - 2];
	if (!is_request(&pair[0]) || !is_plain_ack(&pair[1]))
		return;
	request = pair[0];
	pair[0] = pair[1];
	pair[1] = request;
}
