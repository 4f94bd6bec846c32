/* Links that find their peers' MACs themselves. tests/e2e/vxlan_device.sh holds them against Linux.
 */
#include "tests/support/test.h"
#include "tests/wire/switch/ports.h"

static struct ethernet_switch *sw;
static struct end a, b, watcher;

static const struct {
	const char *a, *b, *nobody, *protocol;
} families[] = {
	{ "192.0.2.1", "192.0.2.2", "192.0.2.9", "ARP for 192.0.2.9" },
	{ "2001:db8::1", "2001:db8::2", "2001:db8::9", "neighbour discovery for 2001:db8::9" },
};

static void open_all(int family)
{
	sw = open_switch(NULL);
	open_net(&a, sw, families[family].a);
	open_net(&b, sw, families[family].b);
	open_guest(&watcher, sw);
}

static void close_all(void)
{
	link_close(a.link);
	link_close(b.link);
	link_close(watcher.link);
	switch_close(sw);
}

static void settle(void)
{
	while (link_poll(a.link) + link_poll(b.link) + link_poll(watcher.link))
		;
}

START_TEST(packets_wait_for_the_answer_and_one_request_serves_both_ends)
{
	open_all(_i);
	send_burst(&a, &b.info->addr, 0, 3, 1024, 5);
	send_burst(&a, &b.info->addr, 3, 3, 1024, 5);
	settle();
	ck_assert_uint_eq(b.packets, 6);
	send_burst(&a, &b.info->addr, 6, 1, 0, 5);
	send_burst(&b, &a.info->addr, 0, 1, 0, 5);
	settle();
	ck_assert_uint_eq(b.packets, 7);
	ck_assert_uint_eq(a.packets, 1);
	ck_assert_uint_eq(watcher.frames, 1);
	ck_assert_uint_eq(link_deadline(a.link), NEVER);
	close_all();
}
END_TEST

START_TEST(link_local_address_is_found_too)
{
	struct route route = { .roce_v1 = true };

	open_all(_i);
	route.src = a.info->link_local;
	route.dst = b.info->link_local;
	send_on_route(&a, &route, 0, 2, 1024, 5);
	settle();
	ck_assert_uint_eq(b.packets, 2);
	ck_assert(b.route.roce_v1);
	close_all();
}
END_TEST

START_TEST(silent_address_is_given_up_and_delays_no_other)
{
	struct gid nobody = gid_of(families[_i].nobody);
	uint64_t start = monotonic_now(), last = start;

	open_all(_i);
	send_burst(&a, &nobody, 0, 4, 1024, 5);
	send_burst(&a, &b.info->addr, 0, 1, 0, 5);
	settle();
	ck_assert_uint_eq(b.packets, 1);
	while (link_deadline(a.link) != NEVER) {
		ck_assert_uint_eq(a.drops[LINK_DROP_SEND], 0);
		last = link_deadline(a.link);
		link_release(a.link, last);
	}
	ck_assert_uint_ge(last - start, 3 * SEC);
	ck_assert_uint_eq(a.drops[LINK_DROP_SEND], 4);
	ck_assert_ptr_nonnull(strstr(a.last_drop, families[_i].protocol));
	close_all();
}
END_TEST

START_TEST(peer_that_comes_late_gets_what_waited)
{
	struct gid late = gid_of(families[_i].nobody);

	open_all(_i);
	send_burst(&a, &late, 0, 4, 1024, 5);
	link_close(b.link);
	open_net(&b, sw, families[_i].nobody);
	link_release(a.link, link_deadline(a.link));
	settle();
	ck_assert_uint_eq(b.packets, 4);
	close_all();
}
END_TEST

START_TEST(port_that_is_down_does_not_answer)
{
	open_all(_i);
	link_set_down(b.link, true);
	send_burst(&a, &b.info->addr, 0, 1, 0, 5);
	settle();
	ck_assert_uint_eq(b.packets, 0);
	link_set_down(b.link, false);
	link_release(a.link, link_deadline(a.link));
	settle();
	ck_assert_uint_eq(b.packets, 1);
	close_all();
}
END_TEST

START_TEST(waiting_packets_and_addresses_are_bounded)
{
	struct gid nobody = gid_of("10.0.0.0");
	const unsigned int addresses = 1000, each = 8;

	open_all(0);
	for (unsigned int i = 0; i < addresses; i++) {
		store_be16(nobody.raw + 14, i);
		send_burst(&a, &nobody, 0, each, 1024, 1024);
	}
	ck_assert_uint_eq(a.drops[LINK_DROP_SEND], (uintmax_t)(addresses - 256) * each);
	a.drops[LINK_DROP_SEND] = 0;
	for (int i = 0; i < 16; i++)
		send_burst(&a, &nobody, 0, 256, 1024, 1024);
	ck_assert_uint_gt(a.drops[LINK_DROP_SEND], 0);
	close_all();
}
END_TEST

START_TEST(roce_for_another_address_or_vlan_is_ignored)
{
	struct route route;

	open_all(0);
	route = route_between(&watcher, &a, "192.0.2.7", "192.0.2.8");
	send_on_route(&watcher, &route, 0, 1, 0, 5);
	route.dst = a.info->addr;
	route.tagged = true;
	route.vlan = 5;
	send_on_route(&watcher, &route, 0, 1, 0, 5);
	route.vlan = 3 << 13;
	send_on_route(&watcher, &route, 0, 1, 0, 5);
	settle();
	ck_assert_uint_eq(a.packets, 1);
	close_all();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("neighbors");

	ADD_ROWS(suite, packets_wait_for_the_answer_and_one_request_serves_both_ends, families);
	ADD_ROWS(suite, link_local_address_is_found_too, families);
	ADD_ROWS(suite, silent_address_is_given_up_and_delays_no_other, families);
	ADD_ROWS(suite, peer_that_comes_late_gets_what_waited, families);
	ADD_ROWS(suite, port_that_is_down_does_not_answer, families);
	ADD_TEST(suite, waiting_packets_and_addresses_are_bounded);
	ADD_TEST(suite, roce_for_another_address_or_vlan_is_ignored);
	return suite;
}
