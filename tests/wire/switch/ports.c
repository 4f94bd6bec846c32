#include "tests/wire/switch/ports.h"

#include "tests/support/test.h"

#define ETHERTYPE_EXPERIMENTAL 0x88b5

const uint8_t broadcast_mac[ETH_ALEN] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };

struct gid gid_of(const char *text)
{
	struct gid gid;

	ck_assert(gid_parse(text, &gid));
	return gid;
}

struct ethernet_switch *open_switch(const char *vxlan)
{
	struct vxlan_config config = { 0 };
	struct ethernet_switch *sw;
	struct refusal why;

	ck_assert_msg(!vxlan || !vxlan_parse(vxlan, &config, &why), "%s", why.text);
	ck_assert_msg(!switch_open(&config, NULL, &sw, &why), "%s", why.text);
	return sw;
}

void open_guest(struct end *end, struct ethernet_switch *sw)
{
	open_end(end, (struct link_config){ .kind = LINK_GUEST, .ethernet_switch = sw });
}

void open_net(struct end *end, struct ethernet_switch *sw, const char *addr)
{
	open_end(end, (struct link_config){ .kind = LINK_NET,
					    .addr = gid_of(addr),
					    .prefix_length = 24,
					    .ethernet_switch = sw });
}

struct route route_between(const struct end *from, const struct end *to, const char *src,
			   const char *dst)
{
	struct route route = {
		.src = gid_of(src), .dst = gid_of(dst), .traffic_class = 0x68, .hop_limit = 9
	};

	memcpy(route.smac, from->info->mac, ETH_ALEN);
	memcpy(route.dmac, to->info->mac, ETH_ALEN);
	return route;
}

void send_plain(struct end *from, const uint8_t *smac, const uint8_t *dmac, size_t size)
{
	static uint8_t frame[MAX_FRAME];
	struct route route = { 0 };

	memcpy(route.smac, smac, ETH_ALEN);
	memcpy(route.dmac, dmac, ETH_ALEN);
	ethernet_build(&route, ETHERTYPE_EXPERIMENTAL, frame);
	link_send_frame(from->link, frame, ETH_HLEN + size, &(struct send_offloads){ 0 });
}

void drain(struct end *end)
{
	while (link_poll(end->link))
		;
}
