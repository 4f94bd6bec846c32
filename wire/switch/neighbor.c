/* Nothing waits here: frames for a MAC that is not known yet are kept until the answer comes. */
#include <stdlib.h>
#include <sys/queue.h>

#include "wire/switch/port.h"

#define MAX_NEIGHBORS 256
/* As Linux, we give up after three seconds, but ask more often. */
#define RETRY_TIME (250 * MSEC)
#define MAX_TRIES 12
/* A MAC in use is asked for again this often, in case its address has moved. */
#define REFRESH_TIME (5 * SEC)
#define MAX_HELD_BYTES (4 * MiB)

struct held_frame {
	STAILQ_ENTRY(held_frame) entry;
	uint32_t src_qpn;
	size_t size;
	uint8_t data[];
};

struct neighbor {
	struct timer retry; /* runs until the MAC is known */
	struct link *link;  /* NULL in a slot that is free */
	struct gid addr;
	uint8_t mac[ETH_ALEN];
	bool known;
	unsigned int tries;
	uint64_t asked, used;
	STAILQ_HEAD(, held_frame) held;
};

struct neighbors {
	size_t held_bytes;
	unsigned int count; /* of the slots that have ever been used */
	struct neighbor slots[MAX_NEIGHBORS];
};

struct neighbors *neighbors_new(void)
{
	return xzalloc(sizeof(struct neighbors));
}

static struct neighbor *find(struct neighbors *table, const struct gid *addr)
{
	for (struct neighbor *n = table->slots; n < table->slots + table->count; n++)
		if (n->link && gid_equal(&n->addr, addr))
			return n;
	return NULL;
}

/* The caller frees it. NULL if none is left. */
static struct held_frame *take_held(struct neighbor *neighbor)
{
	struct held_frame *held = STAILQ_FIRST(&neighbor->held);

	if (held) {
		STAILQ_REMOVE_HEAD(&neighbor->held, entry);
		neighbor->link->neighbors->held_bytes -= sizeof(*held) + held->size;
	}
	return held;
}

static void report_silence(struct link *link, const struct gid *addr, uint32_t src_qpn)
{
	link_drop(
		link, LINK_DROP_SEND, src_qpn,
		"nobody on the switch answers %s for %s; check the address, and that its guest or its daemon is up",
		gid_is_ipv4(addr) ? "ARP" : "neighbour discovery", gid_format(addr).text);
}

static void forget(struct neighbor *neighbor, bool report)
{
	for (struct held_frame *held; (held = take_held(neighbor)); free(held))
		if (report)
			report_silence(neighbor->link, &neighbor->addr, held->src_qpn);
	timer_stop(&neighbor->link->timers, &neighbor->retry);
	*neighbor = (struct neighbor){ 0 };
}

void neighbors_free(struct link *link)
{
	struct neighbors *table = link->neighbors;

	for (unsigned int i = 0; table && i < table->count; i++)
		if (table->slots[i].link)
			forget(&table->slots[i], false);
	free(table);
}

static void ask(struct neighbor *neighbor)
{
	struct link *link = neighbor->link;

	neighbor->asked = link->now;
	discovery_solicit(link, &neighbor->addr);
	if (neighbor->known)
		return;
	neighbor->tries++;
	timer_start(&link->timers, &neighbor->retry, link->now + RETRY_TIME);
}

static void ask_again(struct timer *timer)
{
	struct neighbor *neighbor = container_of(timer, struct neighbor, retry);

	if (neighbor->tries < MAX_TRIES)
		ask(neighbor);
	else
		forget(neighbor, true);
}

/* A full table gives up the entry that has gone longest without a packet from us. */
static struct neighbor *add_neighbor(struct link *link, const struct gid *addr)
{
	struct neighbors *table = link->neighbors;
	struct neighbor *slot = table->slots;

	for (unsigned int i = 1; i < MAX_NEIGHBORS && slot->link; i++)
		if (!table->slots[i].link || table->slots[i].used < slot->used)
			slot = &table->slots[i];
	if (slot->link)
		forget(slot, true);
	table->count = MAX(table->count, slot - table->slots + 1);
	*slot = (struct neighbor){ .retry.expired = ask_again, .link = link, .addr = *addr };
	STAILQ_INIT(&slot->held);
	return slot;
}

bool neighbor_resolve(struct link *link, const struct gid *addr, uint8_t mac[ETH_ALEN])
{
	struct neighbor *neighbor = find(link->neighbors, addr);

	if (!neighbor) {
		neighbor = add_neighbor(link, addr);
		ask(neighbor);
	} else if (neighbor->known && link->now >= neighbor->asked + REFRESH_TIME) {
		ask(neighbor);
	}
	neighbor->used = link->now;
	memcpy(mac, neighbor->mac, ETH_ALEN);
	return neighbor->known;
}

void neighbor_hold(struct link *link, const struct gid *addr, uint32_t src_qpn,
		   const uint8_t *frame, size_t size)
{
	struct neighbors *table = link->neighbors;
	struct neighbor *neighbor = find(table, addr);
	/* One that is late must leave room for those that will answer. */
	size_t limit = neighbor->tries == 1 ? MAX_HELD_BYTES : MAX_HELD_BYTES / 2;
	struct held_frame *held = table->held_bytes < limit ? malloc(sizeof(*held) + size) : NULL;

	if (!held) {
		report_silence(link, addr, src_qpn);
		return;
	}
	*held = (struct held_frame){ .src_qpn = src_qpn, .size = size };
	memcpy(held->data, frame, size);
	STAILQ_INSERT_TAIL(&neighbor->held, held, entry);
	table->held_bytes += sizeof(*held) + size;
}

bool neighbor_awaited(const struct link *link, const struct gid *addr)
{
	const struct neighbor *neighbor = find(link->neighbors, addr);

	return neighbor && neighbor->tries == 1 && !STAILQ_EMPTY(&neighbor->held);
}

void neighbor_learn(struct link *link, const struct gid *addr, const uint8_t mac[ETH_ALEN],
		    bool add)
{
	struct neighbor *neighbor = find(link->neighbors, addr);

	if (mac_is_multicast(mac) || mac_is_zero(mac) || !gid_is_unicast(addr))
		return;
	if (!neighbor && !add)
		return;
	if (!neighbor)
		neighbor = add_neighbor(link, addr);
	memcpy(neighbor->mac, mac, ETH_ALEN);
	neighbor->known = true;
	neighbor->asked = monotonic_now();
	timer_stop(&link->timers, &neighbor->retry);
	for (struct held_frame *held; (held = take_held(neighbor)); free(held)) {
		memcpy(held->data, mac, ETH_ALEN);
		port_transmit_frames(link, held->src_qpn, &(struct iovec){ held->data, held->size },
				     1);
	}
}
