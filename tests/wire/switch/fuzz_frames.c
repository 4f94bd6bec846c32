/*
 * A libFuzzer target: the input is settings and a frame. The frame comes out of a VXLAN tunnel or
 * from a guest, with any offloads, and reaches a guest and NICs of both families.
 */
#include <stdlib.h>

#include "wire/frame.h"
#include "wire/link.h"
#include "wire/switch/vxlan.h"

enum {
	FROM_TUNNEL = 1 << 0,
	CHECKSUMS = 1 << 1,
	/* Puts the right checksum in, so that ICMP is read. */
	MEND = 1 << 2,
};

struct input {
	uint8_t settings;
	uint8_t segment; /* the MSS, or the size of each of the tunnel's datagrams; 0 for none */
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct link *links[4];
static struct vxlan_config config = { .peer_count = 1 };
static struct vxlan *tunnel;
static volatile uint16_t sink;

static void receive(void *nic, const struct route *route, const struct packet *packets,
		    unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		sink = checksum_add(0, packets[i].payload, packets[i].length);
}

static void dropped(void *nic, enum link_drop kind, uint32_t qpn, const char *why)
{
}

static void take_frame(void *nic, const uint8_t *frame, size_t size,
		       const struct frame_checks *checks)
{
	if (size < ETH_HLEN || size > MAX_ETHERNET_HEADER + ETH_DATA_LEN)
		abort();
	sink = checksum_add(0, frame, size);
}

/* The switch does not know of the tunnel, so nothing is sent into it. */
static void set_up(void)
{
	static const struct link_ops ops = { receive, dropped, take_frame };
	static const char *const addresses[ARRAY_SIZE(links)] = { NULL, NULL, "1.1.1.1", "100::1" };
	struct ethernet_switch *sw;
	struct refusal why;

	gid_parse("127.0.0.1", &config.local.addr);
	config.peers[0] = config.local;
	if (switch_open(&(struct vxlan_config){ 0 }, NULL, &sw, &why) ||
	    vxlan_open(&config, sw, &tunnel, &why))
		abort();
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		struct link_config link = { .kind = addresses[i] ? LINK_NET : LINK_GUEST,
					    .ethernet_switch = sw };

		if (addresses[i])
			gid_parse(addresses[i], &link.addr);
		if (link_open(&link, &links[i], &why))
			abort();
		link_attach(links[i], &ops, NULL);
	}
	link_set_mac(links[1], (uint8_t[ETH_ALEN]){ 0 });
}

static void mend(uint8_t *frame, size_t size)
{
	struct frame_layout layout;

	if (frame_parse(frame, size, &layout))
		checksum_insert_transport(frame, &layout);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input;
	uint8_t *frame;

	if (size <= sizeof(input))
		return 0;
	if (!tunnel)
		set_up();
	memcpy(&input, data, sizeof(input));
	size -= sizeof(input);
	frame = memcpy(xzalloc(size), data + sizeof(input), size);
	if (input.settings & MEND)
		mend(frame, size);
	if (input.settings & FROM_TUNNEL)
		vxlan_receive(tunnel, &config.peers[0], frame, size, input.segment ?: size);
	else
		link_send_frame(links[0], frame, size,
				&(struct send_offloads){ .ip_checksum = input.settings & CHECKSUMS,
							 .l4_checksum = input.settings & CHECKSUMS,
							 .mss = input.segment });
	free(frame);
	for (size_t i = ARRAY_SIZE(links); i--;)
		while (link_poll(links[i]))
			;
	return 0;
}
