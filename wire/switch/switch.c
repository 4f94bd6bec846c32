/* Forwarding takes no lock but that of the destination's queue: every table entry is one word. */
#include <errno.h>
#include <stdlib.h>

#include "wire/capture.h"
#include "wire/socket.h"
#include "wire/switch/forward.h"
#include "wire/switch/queue.h"
#include "wire/switch/vxlan.h"

#define TABLE_BITS 12
#define MAC_BITS 48
#define MAC_MASK ((UINT64_C(1) << MAC_BITS) - 1)
#define ALL_PORTS ((UINT64_C(1) << SWITCH_MAX_PORTS) - 1)

/* A bit for each port and each peer. */
typedef uint64_t port_set;

_Static_assert(SWITCH_FIRST_PEER + VXLAN_MAX_PEERS < 64, "a port_set holds every port and peer");

struct ethernet_switch {
	struct capture *capture;
	struct vxlan *vxlan;
	_Atomic port_set plugged;
	struct {
		_Atomic uint64_t mac;
		struct queue *queue; /* stays once made, since a sender may be about to use it */
	} ports[SWITCH_MAX_PORTS];
	/* Each is 0 or a table_entry(). A MAC whose slot another has taken is flooded. */
	_Atomic uint64_t table[1 << TABLE_BITS];
};

static port_set only(unsigned int port)
{
	return UINT64_C(1) << port;
}

static unsigned int first_of(port_set set)
{
	return __builtin_ctzll(set);
}

static uint64_t mac_number(const uint8_t mac[ETH_ALEN])
{
	return (uint64_t)load_be16(mac) << 32 | (uint64_t)load_be16(mac + 2) << 16 |
	       load_be16(mac + 4);
}

static size_t table_slot(uint64_t mac)
{
	return random_next(&mac) >> (64 - TABLE_BITS);
}

static uint64_t table_entry(uint64_t mac, unsigned int port)
{
	return (uint64_t)(port + 1) << MAC_BITS | mac;
}

static void learn(struct ethernet_switch *sw, const uint8_t smac[ETH_ALEN], unsigned int port)
{
	uint64_t mac = mac_number(smac), entry = table_entry(mac, port);
	_Atomic uint64_t *slot = &sw->table[table_slot(mac)];

	if (!mac_is_multicast(smac) && *slot != entry)
		*slot = entry;
}

/* Empty if the MAC is unknown. */
static port_set locate(const struct ethernet_switch *sw, const uint8_t address[ETH_ALEN])
{
	uint64_t mac = mac_number(address), entry = sw->table[table_slot(mac)];
	port_set plugged = sw->plugged, owners = 0;

	for (port_set rest = plugged & ALL_PORTS; rest; rest &= rest - 1)
		if (sw->ports[first_of(rest)].mac == mac)
			owners |= only(first_of(rest));
	if (owners || !entry || (entry & MAC_MASK) != mac)
		return owners;
	return only((entry >> MAC_BITS) - 1) & plugged;
}

/* What comes from one peer never goes to another, so a mesh of daemons has no loop. */
static port_set destinations(const struct ethernet_switch *sw, unsigned int from,
			     const uint8_t dmac[ETH_ALEN])
{
	port_set to = mac_is_multicast(dmac) ? 0 : locate(sw, dmac);

	if (!to)
		to = sw->plugged;
	return to & (from < SWITCH_FIRST_PEER ? ~only(from) : ALL_PORTS);
}

/* For those who need the very bytes: the capture, and the peers in `to`. */
static int export_frames(struct ethernet_switch *sw, port_set to, const struct iovec *frames,
			 unsigned int count)
{
	int err = 0;

	for (unsigned int i = 0; sw->capture && i < count; i++)
		capture_add_frame(sw->capture, &frames[i]);
	for (port_set rest = to >> SWITCH_FIRST_PEER; rest; rest &= rest - 1) {
		int result = vxlan_send(sw->vxlan, first_of(rest), frames, count);

		if (result)
			err = result;
	}
	return err;
}

int switch_send_frames(struct ethernet_switch *sw, unsigned int from, const struct iovec *frames,
		       unsigned int count)
{
	const uint8_t *header = frames->iov_base;
	port_set to = destinations(sw, from, header);
	int err;

	learn(sw, header + ETH_ALEN, from);
	/* First, so that the capture has a frame before its answer. */
	err = export_frames(sw, to, frames, count);
	for (port_set rest = to & ALL_PORTS; rest; rest &= rest - 1)
		queue_add_frames(sw->ports[first_of(rest)].queue, frames, count);
	return err;
}

static int export_burst(struct ethernet_switch *sw, port_set to, const struct envelope *envelope,
			const struct packet *packets, unsigned int count)
{
	uint8_t data[64 * KiB];
	struct iovec frames[GSO_MAX_SEGMENTS];
	int err = 0;

	for (unsigned int done = 0; done < count && !err;) {
		unsigned int built = 0;
		size_t used = 0;

		while (done < count && built < GSO_MAX_SEGMENTS &&
		       used + MAX_ROCE_FRAME <= sizeof(data)) {
			size_t size = frame_build(envelope, &packets[done++], data + used);

			frames[built++] = (struct iovec){ data + used, size };
			used += size;
		}
		err = export_frames(sw, to, frames, built);
	}
	return err;
}

int switch_send_burst(struct ethernet_switch *sw, unsigned int from,
		      const struct envelope *envelope, const struct packet *packets,
		      unsigned int count)
{
	port_set to = destinations(sw, from, envelope->route.dmac);
	int err = 0;

	learn(sw, envelope->route.smac, from);
	if (sw->capture || to & ~ALL_PORTS)
		err = export_burst(sw, to, envelope, packets, count);
	for (port_set rest = to & ALL_PORTS; rest; rest &= rest - 1)
		queue_add_burst(sw->ports[first_of(rest)].queue, &envelope->route, packets, count);
	return err;
}

uint32_t switch_window(const struct ethernet_switch *sw)
{
	return sw->vxlan ? vxlan_window(sw->vxlan) : MEMORY_WINDOW;
}

struct link_backlog switch_backlog(struct ethernet_switch *sw, unsigned int from,
				   const uint8_t dmac[ETH_ALEN], int diag_fd, uint64_t now)
{
	struct link_backlog most = { .is_known = true };

	for (port_set rest = destinations(sw, from, dmac); rest; rest &= rest - 1) {
		unsigned int to = first_of(rest);
		struct link_backlog backlog = { .is_known = true };

		if (to < SWITCH_FIRST_PEER)
			backlog.cost = queue_backlog(sw->ports[to].queue, now);
		else
			backlog = vxlan_backlog(sw->vxlan, to - SWITCH_FIRST_PEER, diag_fd, now);
		most.cost = MAX(most.cost, backlog.cost);
		most.is_known &= backlog.is_known;
	}
	return most;
}

int switch_plug(struct ethernet_switch *sw, const uint8_t mac[ETH_ALEN], struct refusal *why)
{
	port_set vacant = ~sw->plugged & ALL_PORTS;
	unsigned int port;

	if (!vacant)
		return refuse_as(
			why, NOTE_EMULATOR, "switch-full", ENOSPC,
			"all %u ports of the switch are in use; join a second daemon with --vxlan",
			SWITCH_MAX_PORTS);
	port = first_of(vacant);
	if (!sw->ports[port].queue)
		sw->ports[port].queue = queue_new();
	if (!sw->ports[port].queue)
		return refuse(why, "daemon-resources", errno, "cannot make an eventfd: %m");
	queue_clear(sw->ports[port].queue);
	switch_set_mac(sw, port, mac);
	sw->plugged |= only(port);
	return (int)port;
}

void switch_unplug(struct ethernet_switch *sw, unsigned int port)
{
	sw->plugged &= ~only(port);
	for (size_t i = 0; i < ARRAY_SIZE(sw->table); i++)
		if (sw->table[i] >> MAC_BITS == port + 1)
			sw->table[i] = 0;
}

struct queue *switch_queue(const struct ethernet_switch *sw, unsigned int port)
{
	return sw->ports[port].queue;
}

void switch_set_mac(struct ethernet_switch *sw, unsigned int port, const uint8_t mac[ETH_ALEN])
{
	sw->ports[port].mac = mac_number(mac);
}

bool switch_port_has(const struct ethernet_switch *sw, unsigned int port,
		     const uint8_t mac[ETH_ALEN])
{
	return locate(sw, mac) & only(port);
}

int switch_open(const struct vxlan_config *vxlan, struct capture *capture,
		struct ethernet_switch **out, struct refusal *why)
{
	struct ethernet_switch *sw = xzalloc(sizeof(*sw));
	int err = 0;

	sw->capture = capture;
	sw->plugged = (only(vxlan->peer_count) - 1) << SWITCH_FIRST_PEER;
	if (vxlan->peer_count)
		err = vxlan_open(vxlan, sw, &sw->vxlan, why);
	if (err)
		free(sw);
	else
		*out = sw;
	return err;
}

void switch_close(struct ethernet_switch *sw)
{
	if (!sw)
		return;
	vxlan_close(sw->vxlan);
	for (size_t i = 0; i < ARRAY_SIZE(sw->ports); i++)
		queue_free(sw->ports[i].queue);
	free(sw);
}
