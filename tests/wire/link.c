/* Links on real sockets, and their captures. */
#include <errno.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/test.h"
#include "tests/wire/end.h"
#include "wire/capture.h"
#include "wire/frame.h"

static struct end a, b;

static void open_both(struct link_config config)
{
	open_end(&a, config);
	open_end(&b, config);
}

static void close_both(void)
{
	link_close(a.link);
	link_close(b.link);
}

static const struct {
	unsigned int count;
	uint32_t length, last_length;
	bool no_gso;
} bursts[] = {
	{ 1, 0, 0, false },	    { 1, 0, 13, false },      { 3, 1024, 1, false },
	{ 100, 1024, 1024, false }, { 200, 256, 255, false }, { 20, 4096, 4095, false },
	{ 16, 1024, 7, true },
};

START_TEST(bursts_cross_the_socket_intact_and_in_one_call)
{
	open_both((struct link_config){ .mtu = 4096, .no_gso = bursts[_i].no_gso });
	send_burst(&a, &b.info->addr, 0, bursts[_i].count, bursts[_i].length,
		   bursts[_i].last_length);
	poll_until(&b, &b.packets, bursts[_i].count);
	ck_assert_uint_eq(b.calls, 1);
	ck_assert(gid_equal(&b.route.src, &a.info->addr));
	ck_assert(gid_equal(&b.route.dst, &b.info->addr));
	ck_assert_uint_eq(b.route.traffic_class, 0x68);
	ck_assert_uint_eq(b.route.hop_limit, 9);
	close_both();
}
END_TEST

/* Has `a` hold an ACK for `b`, which expects it as the first packet. */
static struct route delay_ack(void)
{
	struct packet ack = { .opcode = OP_ACK, .payload = (const uint8_t *)"" };
	struct route route;

	open_both((struct link_config){ 0 });
	route = (struct route){ .src = a.info->addr, .dst = b.info->addr };
	link_delay_acks(a.link, true);
	link_send(a.link, &route, 0x11a, &ack, 1, SEC);
	link_delay_acks(a.link, false);
	ck_assert_uint_eq(link_poll(b.link), 0);
	return route;
}

static const struct {
	unsigned int packets, hop_limit, datagrams;
} after_ack[] = { { 1, 0, 1 }, { 1, 9, 2 }, { 2, 0, 2 } };

START_TEST(delayed_ack_arrives_before_the_next_request)
{
	struct route route = delay_ack();

	route.hop_limit = after_ack[_i].hop_limit;
	send_on_route(&a, &route, 1, after_ack[_i].packets, 256, 8);
	ck_assert_uint_eq(link_poll(b.link), after_ack[_i].datagrams);
	ck_assert_uint_eq(b.packets, 1 + after_ack[_i].packets);
	ck_assert_uint_eq(link_deadline(a.link), NEVER);
	close_both();
}
END_TEST

START_TEST(delayed_ack_leaves_alone_when_it_is_due)
{
	delay_ack();
	ck_assert_uint_eq(link_deadline(a.link), SEC + LINK_ACK_DELAY);
	if (_i)
		link_flush_ack(a.link);
	else
		link_release(a.link, SEC + LINK_ACK_DELAY);
	poll_until(&b, &b.packets, 1);
	ck_assert_uint_eq(link_deadline(a.link), NEVER);
	close_both();
}
END_TEST

START_TEST(own_addresses_loop_back_without_the_socket)
{
	open_both((struct link_config){ 0 });
	send_burst(&a, &a.info->addr, 0, 5, 1024, 1024);
	send_burst(&a, &a.info->link_local, 5, 5, 1024, 1024);
	ck_assert_uint_eq(a.packets, 10);
	ck_assert_uint_eq(a.calls, 2);
	ck_assert_uint_eq(link_poll(a.link), 0);
	close_both();
}
END_TEST

START_TEST(default_address_is_private_and_cannot_be_shared)
{
	struct sockaddr_storage name;
	socklen_t length;
	struct refusal why;
	struct link *link;
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	open_both((struct link_config){ 0 });
	ck_assert(gid_is_loopback(&a.info->addr) && !gid_equal(&a.info->addr, &b.info->addr));
	ck_assert_str_ne(gid_format(&a.info->addr).text, "127.0.0.1");
	ck_assert_uint_eq(a.info->mtu, 1024);

	length = gid_to_sockaddr(&a.info->addr, ROCE_UDP_PORT, &name);
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){ 1 }, sizeof(int));
	ck_assert_int_eq(bind(fd, (struct sockaddr *)&name, length), -1);
	ck_assert_int_eq(link_open(&(struct link_config){ .addr = a.info->addr }, &link, &why),
			 -EADDRINUSE);
	ck_assert_ptr_nonnull(strstr(why.text, "udp_port="));
	close_both();
}
END_TEST

START_TEST(packet_from_another_source_port_is_dropped)
{
	struct sockaddr_storage name;
	struct envelope envelope = { .dst_port = ROCE_UDP_PORT };
	struct packet packet = { .opcode = OP_SEND_ONLY };
	uint8_t data[MAX_DATAGRAM];
	socklen_t length;
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	open_both((struct link_config){ 0 });
	length = gid_to_sockaddr(&a.info->addr, 0, &name);
	ck_assert_int_eq(bind(fd, (struct sockaddr *)&name, length), 0);
	getsockname(fd, (struct sockaddr *)&name, &length);
	gid_from_sockaddr((struct sockaddr *)&name, &envelope.route.src, &envelope.route.src_port);
	envelope.route.dst = b.info->addr;
	gid_to_sockaddr(&b.info->addr, ROCE_UDP_PORT, &name);
	sendto(fd, data, datagram_build(&envelope, &packet, data), 0, (struct sockaddr *)&name,
	       length);
	poll_until(&b, &b.drops[LINK_DROP_SOURCE_PORT], 1);
	ck_assert_uint_eq(b.packets, 0);
	close_both();
}
END_TEST

START_TEST(mtu_is_checked_in_both_directions)
{
	open_end(&a, (struct link_config){ .mtu = 2048 });
	open_end(&b, (struct link_config){ .mtu = 1024 });
	send_burst(&a, &b.info->addr, 0, 2, 1024, 1025);
	poll_until(&b, &b.drops[LINK_DROP_OVERSIZE], 1);
	send_burst(&b, &b.info->addr, 1, 2, 1024, 1025);
	ck_assert_uint_eq(b.drops[LINK_DROP_OVERSIZE], 2);
	ck_assert_uint_eq(b.packets, 2);
	close_both();
}
END_TEST

static const uint32_t lengths[] = { 0, 256, 512, 1024, 2048, 4096 };

START_TEST(two_windows_fit_a_small_socket_buffer)
{
	uint32_t length = lengths[_i], count;

	open_both((struct link_config){ .mtu = 4096, .socket_buffer = 212992 });
	count = 2 * (a.info->window / link_cost(length));
	for (uint32_t psn = 0; psn < count; psn++)
		send_burst(&a, &b.info->addr, psn, 1, 0, length);
	poll_until(&b, &b.packets, count);
	close_both();
}
END_TEST

START_TEST(socket_overflow_is_counted)
{
	const unsigned int sent = 100;

	open_both((struct link_config){ .socket_buffer = 32 * KiB, .no_gso = true });
	send_burst(&a, &b.info->addr, 0, sent, 1024, 1024);
	while (link_poll(b.link))
		;
	ck_assert_uint_lt(b.packets, sent);
	/* The kernel tells of it with the next packet. */
	send_burst(&a, &b.info->addr, b.packets, 1, 0, 0);
	poll_until(&b, &b.drops[LINK_DROP_OVERFLOW], sent - b.packets);
	close_both();
}
END_TEST

/* Made from an address that only this test has. */
static struct gid own_group(void)
{
	struct gid group = a.info->addr;

	group.raw[GID_IPV4_OFFSET] = 239;
	return group;
}

START_TEST(multicast_reaches_each_member_once)
{
	struct gid group;

	open_both((struct link_config){ 0 });
	group = own_group();
	ck_assert_int_eq(link_join(a.link, &group), 0);
	ck_assert_int_eq(link_join(b.link, &group), 0);
	send_burst(&a, &group, 0, 3, 512, 100);
	poll_until(&b, &b.packets, 3);
	ck_assert(gid_equal(&b.route.dst, &group));
	link_poll(a.link);
	ck_assert_uint_eq(a.packets, 3);

	link_leave(b.link, &group);
	send_burst(&a, &group, 3, 1, 0, 8);
	ck_assert_uint_eq(link_poll(b.link), 0);
	close_both();
}
END_TEST

static char path[32];

static struct capture *open_capture(void)
{
	FILE *file = tmpfile();
	struct capture *capture;
	struct refusal why;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", dup(fileno(file)));
	fclose(file);
	ck_assert_int_eq(capture_open(path, &capture, &why), 0);
	return capture;
}

/* -1 if the file has no header yet, or does not end with a whole packet. */
static int count_captured(void)
{
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *pcap = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	const uint8_t *bytes;
	int count = 0, result;

	if (!pcap)
		return -1;
	while ((result = pcap_next_ex(pcap, &header, &bytes)) == 1)
		count++;
	pcap_close(pcap);
	return result == PCAP_ERROR_BREAK ? count : -1;
}

START_TEST(shared_capture_holds_each_packet_once_while_open)
{
	struct capture *capture = open_capture();
	struct end outsider;
	struct gid group;

	open_both((struct link_config){ .capture = capture });
	open_end(&outsider, (struct link_config){ 0 });
	group = own_group();
	link_join(a.link, &group);
	link_join(b.link, &group);

	send_burst(&a, &a.info->addr, 0, 3, 1024, 5);
	send_burst(&a, &b.info->addr, 0, 3, 1024, 5);
	poll_until(&b, &b.packets, 3);
	outsider.packets = 3;
	send_burst(&outsider, &group, 3, 2, 1024, 5);
	poll_until(&a, &a.packets, 5);
	poll_until(&b, &b.packets, 5);
	for (uint64_t deadline = monotonic_now() + 20 * SEC; count_captured() < 8; usleep(1000))
		ck_assert_msg(monotonic_now() < deadline, "%d of 8 packets are in the open capture",
			      count_captured());

	close_both();
	link_close(outsider.link);
	capture_close(capture);
	ck_assert_int_eq(count_captured(), 8);
}
END_TEST

START_TEST(capture_that_cannot_grow_stays_readable)
{
	struct capture *capture = open_capture();

	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 300 * KiB, 300 * KiB });
	open_end(&a, (struct link_config){ .capture = capture });
	for (uint32_t psn = 0; psn < 1000; psn += 100)
		send_burst(&a, &a.info->addr, psn, 100, 1024, 1024);
	link_close(a.link);
	capture_close(capture);
	ck_assert_uint_eq(a.packets, 1000);
	ck_assert_int_gt(count_captured(), 0);
	ck_assert_int_lt(count_captured(), 300);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("link");

	ADD_ROWS(suite, bursts_cross_the_socket_intact_and_in_one_call, bursts);
	ADD_ROWS(suite, delayed_ack_arrives_before_the_next_request, after_ack);
	test_add(suite, delayed_ack_leaves_alone_when_it_is_due, 2);
	ADD_TEST(suite, own_addresses_loop_back_without_the_socket);
	ADD_TEST(suite, default_address_is_private_and_cannot_be_shared);
	ADD_TEST(suite, packet_from_another_source_port_is_dropped);
	ADD_TEST(suite, mtu_is_checked_in_both_directions);
	ADD_ROWS(suite, two_windows_fit_a_small_socket_buffer, lengths);
	ADD_TEST(suite, socket_overflow_is_counted);
	ADD_TEST(suite, multicast_reaches_each_member_once);
	ADD_TEST(suite, shared_capture_holds_each_packet_once_while_open);
	ADD_TEST(suite, capture_that_cannot_grow_stays_readable);
	return suite;
}
