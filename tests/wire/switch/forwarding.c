/* Guests' links on one switch: where frames go, and what happens when a port is slow. */
#include <poll.h>

#include "tests/support/test.h"
#include "tests/wire/switch/ports.h"
#include "wire/switch/forward.h"
#include "wire/switch/queue.h"

static struct ethernet_switch *sw;
static struct end a, b, c;
static const uint8_t other_mac[ETH_ALEN] = { 2, 0, 0, 0, 0, 7 };

static void set_up(void)
{
	sw = open_switch(NULL);
	open_guest(&a, sw);
	open_guest(&b, sw);
	open_guest(&c, sw);
}

static void tear_down(void)
{
	link_close(a.link);
	link_close(b.link);
	link_close(c.link);
	switch_close(sw);
}

static void drain_all(void)
{
	drain(&a);
	drain(&b);
	drain(&c);
}

static void expect_frames(unsigned int at_a, unsigned int at_b, unsigned int at_c)
{
	drain_all();
	ck_assert_uint_eq(a.frames, at_a);
	ck_assert_uint_eq(b.frames, at_b);
	ck_assert_uint_eq(c.frames, at_c);
	a.frames = b.frames = c.frames = 0;
}

static bool readable(const struct end *end)
{
	return poll(&(struct pollfd){ end->info->fd, POLLIN, 0 }, 1, 0);
}

START_TEST(unknown_macs_are_flooded_until_they_are_learned)
{
	send_plain(&a, a.info->mac, broadcast_mac, 46);
	expect_frames(0, 1, 1);
	send_plain(&a, a.info->mac, other_mac, 46);
	expect_frames(0, 1, 1);
	send_plain(&c, other_mac, a.info->mac, 46);
	expect_frames(1, 0, 0);
	send_plain(&a, a.info->mac, other_mac, 46);
	expect_frames(0, 0, 1);
	send_plain(&b, other_mac, a.info->mac, 46);
	send_plain(&a, a.info->mac, other_mac, 46);
	expect_frames(1, 1, 0);
}
END_TEST

START_TEST(port_keeps_its_mac_when_another_sends_from_it)
{
	link_set_mac(b.link, other_mac);
	send_plain(&c, other_mac, a.info->mac, 46);
	send_plain(&a, a.info->mac, other_mac, 46);
	expect_frames(1, 1, 0);
}
END_TEST

static const struct {
	const char *src, *dst;
	bool roce_v1;
	uint16_t vlan;
} routes[] = {
	{ "192.0.2.1", "192.0.2.2", false, 0 },	     { "2001:db8::1", "2001:db8::2", false, 0 },
	{ "192.0.2.1", "192.0.2.2", true, 0 },	     { "fe80::1", "fe80::2", true, 0x6005 },
	{ "192.0.2.1", "192.0.2.2", false, 0x6005 },
};

static struct route route_of_row(int row, const struct end *to)
{
	struct route route = route_between(&a, to, routes[row].src, routes[row].dst);

	route.roce_v1 = routes[row].roce_v1;
	route.vlan = routes[row].vlan;
	route.tagged = route.vlan;
	route.src_port = route.roce_v1 ? 0 : 0xc123;
	return route;
}

START_TEST(burst_arrives_with_its_route_in_one_call)
{
	struct route route = route_of_row(_i, &b);

	send_on_route(&a, &route, 0, 64, 1024, 7);
	ck_assert(readable(&b) && !readable(&a) && !readable(&c));
	poll_until(&b, &b.packets, 64);
	ck_assert_uint_eq(b.calls, 1);
	ck_assert_mem_eq(&b.route, &route, sizeof(route));
	ck_assert(!readable(&b));
}
END_TEST

static void corrupt_psn_1(void *nic, uint32_t qpn, const struct packet *packet,
			  struct impairment *impairment)
{
	impairment->corrupt = packet->psn == 1;
	impairment->corrupt_bit = 777;
}

START_TEST(corrupted_packet_fails_its_icrc)
{
	struct route route = route_of_row(_i, &b);

	link_impair(a.link, corrupt_psn_1);
	send_on_route(&a, &route, 0, 2, 1024, 1024);
	drain(&b);
	ck_assert_uint_eq(b.packets, 1);
	ck_assert_uint_eq(b.drops[LINK_DROP_ICRC], 1);
}
END_TEST

START_TEST(own_mac_loops_back_at_once)
{
	struct route route = route_of_row(0, &a);

	send_on_route(&a, &route, 0, 3, 1024, 1);
	ck_assert_uint_eq(a.packets, 3);
	ck_assert(!readable(&a) && !readable(&b));
}
END_TEST

START_TEST(flooded_roce_is_ignored_by_others)
{
	struct route route = route_of_row(0, &b);

	memcpy(route.dmac, other_mac, ETH_ALEN);
	send_on_route(&a, &route, 0, 1, 0, 8);
	expect_frames(0, 0, 0);
	ck_assert_uint_eq(b.packets + c.packets, 0);
	send_plain(&b, other_mac, broadcast_mac, 46);
	send_on_route(&a, &route, 0, 1, 0, 8);
	poll_until(&b, &b.packets, 1);
}
END_TEST

START_TEST(multicast_reaches_the_members_alone)
{
	struct route route = { .src = gid_of("192.0.2.1"), .dst = gid_of("239.1.2.3") };

	ck_assert_int_eq(link_join(b.link, &route.dst), 0);
	send_on_route(&a, &route, 0, 1, 0, 8);
	drain_all();
	ck_assert_uint_eq(a.packets, 1);
	ck_assert_uint_eq(b.packets, 1);
	ck_assert_uint_eq(c.packets, 0);
	ck_assert_str_eq(mac_format(b.route.dmac).text, "01:00:5e:01:02:03");
	link_leave(b.link, &route.dst);
	send_on_route(&a, &route, 1, 1, 0, 8);
	drain(&b);
	ck_assert_uint_eq(b.packets, 1);
}
END_TEST

/* As Linux's iboe_get_mtu() gives them. */
static const struct {
	uint32_t ethernet, active;
} mtus[] = { { 1119, 512 }, { 1500, 1024 }, { 2143, 1024 }, { 2144, 2048 }, { 9000, 4096 } };

START_TEST(mtu_bounds_frames_and_packets)
{
	uint32_t mtu = mtus[_i].ethernet;

	link_set_mtu(a.link, MAX_ETHERNET_MTU);
	link_set_mtu(b.link, mtu);
	ck_assert_uint_eq(b.info->mtu, mtus[_i].active);
	for (uint32_t size = mtu; size <= mtu + 1; size++) {
		send_plain(&a, a.info->mac, b.info->mac, size);
		send_plain(&b, b.info->mac, a.info->mac, size);
	}
	expect_frames(1, 1, 0);
	ck_assert_uint_eq(b.drops[LINK_DROP_OVERSIZE], 2);
}
END_TEST

START_TEST(frames_that_cannot_be_sent_are_reported)
{
	uint8_t frame[ETH_ZLEN] = { 0xff };

	ck_assert_uint_eq(
		link_send_frame(a.link, frame, ETH_HLEN - 1, &(struct send_offloads){ 0 }).frames,
		0);
	ck_assert_uint_eq(
		link_send_frame(a.link, frame, sizeof(frame), &(struct send_offloads){ .mss = 8 })
			.frames,
		0);
	ck_assert_uint_eq(a.drops[LINK_DROP_SEND], 2);
	expect_frames(0, 0, 0);
}
END_TEST

static const uint32_t lengths[] = { 0, 256, 1024, 4096 };

/* A daemon has 16 NICs at most. Each may have its requests and its responses on their way. */
START_TEST(queue_holds_two_windows_from_every_other_nic)
{
	uint32_t length = lengths[_i], count = 15 * 2 * (a.info->window / link_cost(length));
	struct route route = route_of_row(0, &b);

	link_set_mtu(a.link, 9000);
	link_set_mtu(b.link, 9000);
	for (uint32_t psn = 0; psn < count; psn += 16)
		send_on_route(&a, &route, psn, MIN(16, count - psn), length, length);
	poll_until(&b, &b.packets, count);
	ck_assert_uint_eq(b.drops[LINK_DROP_OVERFLOW], 0);
}
END_TEST

START_TEST(flood_of_frames_is_counted_and_leaves_room_for_roce)
{
	const unsigned int sent = 2 * QUEUE_PLAIN_BYTES / ETH_DATA_LEN;
	struct route route = route_of_row(0, &b);

	for (unsigned int i = 0; i < sent; i++)
		send_plain(&c, c.info->mac, b.info->mac, ETH_DATA_LEN);
	send_on_route(&a, &route, 0, 64, 1024, 1024);
	poll_until(&b, &b.packets, 64);
	ck_assert_uint_gt(b.drops[LINK_DROP_OVERFLOW], 0);
	ck_assert_uint_eq(b.frames + b.drops[LINK_DROP_OVERFLOW], sent);
}
END_TEST

static uint32_t admit(const struct route *route)
{
	return link_admit(a.link, route, 1024, 64, true);
}

START_TEST(unacknowledged_traffic_pauses_for_a_full_port_alone)
{
	struct route route = route_of_row(0, &b);
	uint32_t sent = 0;
	uint64_t now;

	for (uint32_t count; (count = admit(&route)); sent += count) {
		ck_assert_uint_lt(sent, 2 * a.info->window / 1024);
		send_on_route(&a, &route, sent, count, 1024, 1024);
	}
	now = monotonic_now();
	ck_assert_uint_eq(switch_backlog(sw, 0, c.info->mac, -1, now).cost, 0);
	ck_assert_uint_eq(switch_backlog(sw, 0, b.info->mac, -1, now + 2 * STALL_TIME).cost, 0);
	poll_until(&b, &b.packets, sent);
	ck_assert_uint_eq(admit(&route), 64);
}
END_TEST

START_TEST(new_port_gets_nothing_that_was_for_the_old_one)
{
	send_plain(&a, a.info->mac, b.info->mac, 46);
	link_close(b.link);
	open_guest(&b, sw);
	ck_assert(!readable(&b));
	expect_frames(0, 0, 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("forwarding");
	TCase *cases[] = {
		ADD_TEST(suite, unknown_macs_are_flooded_until_they_are_learned),
		ADD_TEST(suite, port_keeps_its_mac_when_another_sends_from_it),
		ADD_ROWS(suite, burst_arrives_with_its_route_in_one_call, routes),
		ADD_ROWS(suite, corrupted_packet_fails_its_icrc, routes),
		ADD_TEST(suite, own_mac_loops_back_at_once),
		ADD_TEST(suite, flooded_roce_is_ignored_by_others),
		ADD_TEST(suite, multicast_reaches_the_members_alone),
		ADD_ROWS(suite, mtu_bounds_frames_and_packets, mtus),
		ADD_TEST(suite, frames_that_cannot_be_sent_are_reported),
		ADD_ROWS(suite, queue_holds_two_windows_from_every_other_nic, lengths),
		ADD_TEST(suite, flood_of_frames_is_counted_and_leaves_room_for_roce),
		ADD_TEST(suite, unacknowledged_traffic_pauses_for_a_full_port_alone),
		ADD_TEST(suite, new_port_gets_nothing_that_was_for_the_old_one),
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		tcase_add_checked_fixture(cases[i], set_up, tear_down);
	return suite;
}
