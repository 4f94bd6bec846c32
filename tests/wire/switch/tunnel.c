/* Switches joined by VXLAN on loopback. */
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/test.h"
#include "tests/wire/switch/ports.h"

#define SITES 3

static struct ethernet_switch *switches[SITES];
static struct end ends[SITES];

/* An address that no other process uses. */
static struct gid site_address(int site)
{
	uint32_t host = (uint32_t)getpid() << 2 | site;

	return gid_from_ipv4((uint8_t[]){ 127, host >> 16, host >> 8, host });
}

/* Every site names the others. Only the first `count` get a switch. */
static void open_sites(int count)
{
	for (int i = 0; i < count; i++) {
		struct gid own = site_address(i), next = site_address((i + 1) % SITES),
			   last = site_address((i + 2) % SITES);
		char text[200];

		snprintf(text, sizeof(text), "%s:14789,%s:14789,%s:14789", gid_format(&own).text,
			 gid_format(&next).text, gid_format(&last).text);
		switches[i] = open_switch(text);
		open_guest(&ends[i], switches[i]);
	}
}

static void close_sites(void)
{
	for (int i = 0; i < SITES && switches[i]; i++) {
		link_close(ends[i].link);
		switch_close(switches[i]);
	}
}

static const struct {
	const char *src, *dst;
	bool roce_v1, tagged;
} routes[] = {
	{ "192.0.2.1", "192.0.2.2", false, false },
	{ "2001:db8::1", "2001:db8::2", false, true },
	{ "192.0.2.1", "192.0.2.2", true, true },
};

START_TEST(burst_crosses_with_its_route)
{
	struct route route;

	open_sites(2);
	route = route_between(&ends[0], &ends[1], routes[_i].src, routes[_i].dst);
	route.roce_v1 = routes[_i].roce_v1;
	route.tagged = routes[_i].tagged;
	route.vlan = route.tagged ? 0x6005 : 0;
	route.src_port = route.roce_v1 ? 0 : 0xc123;
	route.flow_label = route_is_ipv4(&route) ? 0 : 0x12345;
	send_on_route(&ends[0], &route, 0, 70, 1024, 13);
	poll_until(&ends[1], &ends[1].packets, 70);
	ck_assert_mem_eq(&ends[1].route, &route, sizeof(route));
	close_sites();
}
END_TEST

/* A copy that a site passed on would be taken for the next broadcast, which has another size. */
START_TEST(broadcast_reaches_each_of_three_sites_once)
{
	unsigned int expected[SITES] = { 0 };

	open_sites(SITES);
	for (int round = 0; round < 3 * SITES; round++) {
		struct end *from = &ends[round % SITES];

		send_plain(from, from->info->mac, broadcast_mac, 100 + round);
		for (int i = 1; i < SITES; i++) {
			int to = (round + i) % SITES;

			poll_until(&ends[to], &ends[to].frames, ++expected[to]);
			ck_assert_uint_eq(ends[to].frame_size, ETH_HLEN + 100 + round);
		}
	}
	close_sites();
}
END_TEST

static int bind_site(int site, uint16_t port)
{
	struct gid addr = site_address(site);
	struct sockaddr_storage name;
	socklen_t length = gid_to_sockaddr(&addr, port, &name);
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	ck_assert_int_eq(bind(fd, (struct sockaddr *)&name, length), 0);
	return fd;
}

/* RFC 7348's header with a VNI of 4791, and the start of a broadcast. */
static const uint8_t good[8 + ETH_ZLEN] = { 0x08, 0,	0,    0,    0,	  0x12, 0xb7, 0,
					    0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 2 };

static void send_to_first_site(int fd, const uint8_t *data, size_t size)
{
	struct gid addr = site_address(0);
	struct sockaddr_storage name;
	socklen_t length = gid_to_sockaddr(&addr, 14789, &name);

	ck_assert_int_eq(sendto(fd, data, size, 0, (struct sockaddr *)&name, length), size);
}

static const struct {
	int site;
	uint16_t port;
	size_t size, byte;
	uint8_t flip;
} bad_datagrams[] = {
	{ SITES, 14789, 40, 0, 0 }, /* from no peer */
	{ 2, 14790, 40, 0, 0 },	    /* from a peer's address, but not from its socket */
	{ 2, 14789, 40, 0, 0x08 },  /* with no VNI */
	{ 2, 14789, 40, 6, 0x01 },  /* with another VNI */
	{ 2, 14789, 21, 0, 0 },	    /* too short for a frame */
	{ 2, 14789, 0, 0, 0 },
};

START_TEST(bad_datagram_is_dropped)
{
	int peer = bind_site(1, 14789);
	int sender = bind_site(bad_datagrams[_i].site, bad_datagrams[_i].port);
	uint8_t data[sizeof(good)];

	open_sites(1);
	memcpy(data, good, sizeof(data));
	data[bad_datagrams[_i].byte] ^= bad_datagrams[_i].flip;
	send_to_first_site(sender, data, bad_datagrams[_i].size);
	send_to_first_site(peer, good, sizeof(good));
	poll_until(&ends[0], &ends[0].frames, 1);
	ck_assert_uint_eq(ends[0].frame_size, ETH_ZLEN);
	close_sites();
}
END_TEST

static const struct {
	const char *text, *complaint;
} arguments[] = {
	{ "192.0.2.1,192.0.2.2:8472,192.0.2.2", NULL },
	{ "2001:db8::1,[2001:db8::2]:8472,[2001:db8::3]", NULL },
	{ "192.0.2.1", "names no peer" },
	{ "192.0.2.1,", "'' is not an address" },
	{ "192.0.2.1,peer.example", "'peer.example' is not an address" },
	{ "192.0.2.1,192.0.2.2:65536", "is not an address" },
	{ "192.0.2.1,192.0.2.2:0", "is not an address" },
	{ "0.0.0.0,192.0.2.2", "wildcard" },
	{ "192.0.2.1,239.1.1.1", "multicast" },
	{ "192.0.2.1,2001:db8::2", "cannot be reached from 192.0.2.1" },
	{ "127.0.0.1,192.0.2.2", "cannot be reached from 127.0.0.1" },
	{ "192.0.2.1,192.0.2.1:4789", "192.0.2.1:4789 is named twice" },
	{ "192.0.2.1,192.0.2.2,192.0.2.2", "192.0.2.2:4789 is named twice" },
};

START_TEST(argument_is_read_or_refused)
{
	struct vxlan_config config;
	struct refusal why;
	int err = vxlan_parse(arguments[_i].text, &config, &why);

	if (arguments[_i].complaint) {
		ck_assert_int_eq(err, -EINVAL);
		ck_assert_msg(strstr(why.text, arguments[_i].complaint), "%s", why.text);
		return;
	}
	ck_assert_int_eq(err, 0);
	ck_assert_uint_eq(config.peer_count, 2);
	ck_assert_uint_eq(config.local.port, 4789);
	ck_assert_uint_eq(config.peers[0].port, 8472);
	ck_assert_uint_eq(config.peers[1].port, 4789);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("tunnel");

	ADD_ROWS(suite, burst_crosses_with_its_route, routes);
	ADD_TEST(suite, broadcast_reaches_each_of_three_sites_once);
	ADD_ROWS(suite, bad_datagram_is_dropped, bad_datagrams);
	ADD_ROWS(suite, argument_is_read_or_refused, arguments);
	return suite;
}
