/* Packets and addresses, against what Soft-RoCE put on a wire. */
#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <pcap/pcap.h>
#include <stdlib.h>

#include "tests/support/test.h"
#include "wire/frame.h"

struct frame {
	struct envelope envelope;
	uint8_t ip[MAX_ENVELOPE], data[MAX_DATAGRAM];
	size_t ip_size, size;
};

static void read_envelope(const uint8_t *bytes, struct frame *frame)
{
	struct route *route = &frame->envelope.route;
	struct ip6_hdr ip6;
	struct udphdr udp;
	struct iphdr ip;

	memcpy(&ip, bytes, sizeof(ip));
	memcpy(&ip6, bytes, sizeof(ip6));
	if (ip.version == 4) {
		*route = (struct route){ .src = gid_from_ipv4(&ip.saddr),
					 .dst = gid_from_ipv4(&ip.daddr),
					 .hop_limit = ip.ttl };
		frame->envelope.id = ntohs(ip.id);
	} else {
		memcpy(&route->src, &ip6.ip6_src, sizeof(route->src));
		memcpy(&route->dst, &ip6.ip6_dst, sizeof(route->dst));
		route->hop_limit = ip6.ip6_hlim;
	}
	frame->ip_size = (ip.version == 4 ? sizeof(ip) : sizeof(ip6)) + sizeof(udp);
	memcpy(frame->ip, bytes, frame->ip_size);
	memcpy(&udp, bytes + frame->ip_size - sizeof(udp), sizeof(udp));
	route->src_port = ntohs(udp.source);
	frame->envelope.dst_port = ntohs(udp.dest);
	frame->size = ntohs(udp.len) - sizeof(udp);
}

static struct frame frames[32];

static int load(const char *name)
{
	char error[PCAP_ERRBUF_SIZE], *path = xasprintf("%s/%s.pcap", CAPTURES, name);
	pcap_t *pcap = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	const uint8_t *bytes;
	int count = 0;

	ck_assert_msg(pcap, "%s", error);
	memset(frames, 0, sizeof(frames));
	for (; pcap_next_ex(pcap, &header, &bytes) == 1; count++) {
		struct frame *frame = &frames[count];

		ck_assert_int_lt(count, ARRAY_SIZE(frames));
		read_envelope(bytes + ETHER_HDR_LEN, frame);
		memcpy(frame->data, bytes + ETHER_HDR_LEN + frame->ip_size, frame->size);
	}
	pcap_close(pcap);
	free(path);
	ck_assert_int_gt(count, 0);
	return count;
}

static struct packet parsed(const struct frame *frame)
{
	struct packet packet;

	ck_assert_pstr_eq(packet_parse(frame->data, frame->size, &packet), NULL);
	return packet;
}

static const char *const captures[] = {
	"cm-reject",	    "cm-rping",	  "rc-access-nak",
	"rc-atomic",	    "rc-imm",	  "rc-ipv6",
	"rc-psn-wrap",	    "rc-read",	  "rc-recv-too-small",
	"rc-rnr-exhausted", "rc-rnr-nak", "rc-send",
	"rc-write",	    "uc",	  "ud",
};

START_TEST(captures_rebuild_byte_for_byte)
{
	for (int i = 0, count = load(captures[_i]); i < count; i++) {
		const struct frame *frame = &frames[i];
		struct packet packet = parsed(frame);
		uint8_t built[MAX_DATAGRAM];

		ck_assert_uint_eq(packet_size(&packet), frame->size);
		ck_assert_uint_eq(datagram_build(&frame->envelope, &packet, built), frame->size);
		ck_assert_mem_eq(built, frame->data, frame->size);
		ck_assert_uint_eq(envelope_build(&frame->envelope, frame->size, built),
				  frame->ip_size);
		ck_assert_mem_eq(built, frame->ip, frame->ip_size);
	}
}
END_TEST

START_TEST(icrc_gives_back_the_id_that_a_socket_hides)
{
	for (int i = 0, count = load(captures[_i]); i < count; i++) {
		struct envelope guess = frames[i].envelope;

		guess.id = 0;
		guess.may_fragment = gid_is_ipv4(&guess.route.dst) && i % 2;
		guess.route.hop_limit = 3;
		guess.route.traffic_class = 0x6a;
		ck_assert(icrc_verify(&guess, frames[i].data, frames[i].size));
		ck_assert_uint_eq(guess.id, frames[i].envelope.id);
		ck_assert(!guess.may_fragment);
	}
}
END_TEST

/* A byte of each thing that the ICRC covers outside the UDP payload. */
static const size_t covered_bytes[] = {
	offsetof(struct envelope, route.src.raw[15]),
	offsetof(struct envelope, route.dst.raw[15]),
	offsetof(struct envelope, route.src_port),
	offsetof(struct envelope, dst_port),
	offsetof(struct envelope, id),
	offsetof(struct envelope, id) + 1,
	offsetof(struct envelope, may_fragment),
};

START_TEST(icrc_is_wrong_in_another_envelope_right_after_its_own)
{
	struct envelope own, other;

	load("rc-write");
	frames->envelope.id_known = true;
	own = other = frames->envelope;
	((uint8_t *)&other)[covered_bytes[_i]] ^= 1;
	ck_assert(icrc_verify(&own, frames->data, frames->size));
	ck_assert(!icrc_verify(&other, frames->data, frames->size));
	ck_assert(icrc_verify(&own, frames->data, frames->size));
}
END_TEST

/* The values are those that tshark shows. */
static const struct {
	const char *capture;
	int index;
	const char *text;
} descriptions[] = {
	{ "rc-atomic", 2,
	  "RC CmpSwap dest_qp=0x24 psn=0x101 va=0x5568f8946000 rkey=0x607 "
	  "swap_add=0x1122334455667788 compare=0x8 ack_request" },
	{ "rc-atomic", 3,
	  "RC atomic Acknowledge dest_qp=0x15 psn=0x101 syndrome=0x1f (ACK) msn=2 original=0x8" },
	{ "rc-read", 2,
	  "RC RDMA READ request dest_qp=0x1c psn=0x101 va=0x563500963000 rkey=0x423 "
	  "dma_length=3501 ack_request" },
	{ "rc-imm", 6,
	  "RC RDMA WRITE Only with immediate dest_qp=0x20 psn=0x104 va=0x56282089b000 "
	  "rkey=0x58a dma_length=13 imm=0x1020304 length=13 ack_request" },
	{ "ud", 1,
	  "UD SEND Only with immediate dest_qp=0x28 psn=0x101 qkey=0x11111111 src_qp=0x16 "
	  "imm=0x1020304 length=1024" },
	{ "rc-access-nak", 1,
	  "RC Acknowledge dest_qp=0x1a psn=0x100 syndrome=0x62 (NAK remote access error) msn=0" },
	{ "rc-rnr-nak", 1, "RC Acknowledge dest_qp=0x18 psn=0x100 syndrome=0x3a (RNR NAK) msn=0" },
};

START_TEST(fields_are_read_from_their_places)
{
	struct packet packet;
	char text[200];

	ck_assert_int_gt(load(descriptions[_i].capture), descriptions[_i].index);
	packet = parsed(&frames[descriptions[_i].index]);
	packet_describe(&packet, text, sizeof(text));
	ck_assert_str_eq(text, descriptions[_i].text);
}
END_TEST

static bool survives_flip(struct frame *frame, size_t bit)
{
	struct envelope guess = frame->envelope;
	bool passed;

	frame->data[bit / 8] ^= 1 << bit % 8;
	passed = icrc_verify(&guess, frame->data, frame->size);
	frame->data[bit / 8] ^= 1 << bit % 8;
	return passed;
}

START_TEST(ipv6_icrc_covers_all_but_the_congestion_byte)
{
	load("rc-ipv6");
	for (size_t bit = 0; bit < 8 * frames->size; bit++)
		ck_assert_int_eq(survives_flip(frames, bit), bit / 8 == 4);
}
END_TEST

START_TEST(corruption_is_always_detected)
{
	static uint8_t payload[MAX_PAYLOAD], data[MAX_DATAGRAM], good[MAX_DATAGRAM];
	struct packet packet = { .opcode = OP_SEND_ONLY,
				 .payload = payload,
				 .length = MAX_PAYLOAD };
	unsigned int passed = 0;
	size_t size;

	load("rc-send");
	size = datagram_build(&frames->envelope, &packet, good);
	for (uint32_t bit = 0; bit < 8 * size; bit++) {
		struct envelope guess = frames->envelope;

		icrc_corrupt(&guess, memcpy(data, good, size), size, bit);
		passed += icrc_verify(&guess, data, size);
	}
	ck_assert_uint_eq(passed, 0);
}
END_TEST

/* From the specification's table of opcodes. */
static const struct {
	uint8_t opcode, size;
} header_sizes[] = {
	{ 0x00, 12 }, { 0x05, 16 }, { 0x0b, 32 }, { 0x0c, 28 }, { 0x0d, 16 }, { 0x0e, 12 },
	{ 0x12, 24 }, { 0x13, 40 }, { 0x17, 16 }, { 0x2a, 28 }, { 0x64, 20 }, { 0x65, 24 },
	{ 0xa1, 16 }, { 0xab, 36 }, { 0xac, 32 }, { 0xad, 16 }, { 0xae, 12 }, { 0xb1, 16 },
	{ 0xb2, 24 }, { 0xb4, 44 }, { 0xb7, 20 },
};

START_TEST(opcodes_have_their_headers)
{
	ck_assert_ptr_nonnull(opcodes[header_sizes[_i].opcode].name);
	ck_assert_uint_eq(packet_header_size(header_sizes[_i].opcode), header_sizes[_i].size);
}
END_TEST

static const struct {
	uint8_t start[2];
	size_t size;
	const char *defect;
} malformed[] = {
	{ { 0x04 }, 0, "too short for a BTH" }, { { 0x04 }, 15, "too short for a BTH" },
	{ { 0x04, 0x01 }, 16, "version" },	{ { 0x15 }, 16, "opcode is unknown" },
	{ { 0x2c }, 32, "opcode is unknown" }, /* UC has no READ */
	{ { 0x60 }, 24, "opcode is unknown" }, /* UD has no SEND First */
	{ { 0x04 }, 18, "multiple of 4" },	{ { 0x0a }, 28, "too short for its headers" },
	{ { 0x04, 0x10 }, 16, "padding" },	{ { 0x11 }, 24, "allows none" },
};

START_TEST(malformed_packets_are_named)
{
	uint8_t data[64] = { malformed[_i].start[0], malformed[_i].start[1] };
	struct packet packet;
	const char *defect = packet_parse(data, malformed[_i].size, &packet);

	ck_assert_msg(defect && strstr(defect, malformed[_i].defect), "got: %s", defect ?: "none");
}
END_TEST

START_TEST(grh_holds_the_ip_header)
{
	struct packet packet;
	uint8_t grh[GRH_SIZE];

	load("rc-ipv6");
	packet = parsed(frames);
	packet_grh(&frames->envelope.route, &packet, grh);
	ck_assert_mem_eq(grh, frames->ip, GRH_SIZE);

	/* The capture's header with ID 0, and its checksum adjusted for that. */
	load("ud");
	packet = parsed(frames);
	packet_grh(&frames->envelope.route, &packet, grh);
	memcpy(frames->ip + offsetof(struct iphdr, id), "\0\0\x40\0\x40\x11\xb6\xa5", 8);
	ck_assert_mem_eq(grh + 20, frames->ip, 20);
}
END_TEST

static const struct {
	const char *addr;
	uint8_t mac[6];
} macs[] = {
	{ "fe80::ff:fe00:1", { 0x02, 0, 0, 0, 0, 0x01 } },	   /* as in rc-ipv6.pcap */
	{ "239.129.2.3", { 0x01, 0x00, 0x5e, 0x01, 0x02, 0x03 } }, /* RFC 1112 */
	{ "ff0e::1:203", { 0x33, 0x33, 0x00, 0x01, 0x02, 0x03 } }, /* RFC 2464 */
};

START_TEST(standard_addresses_give_standard_macs)
{
	struct gid gid;
	uint8_t mac[6];

	ck_assert(gid_parse(macs[_i].addr, &gid));
	ck_assert_str_eq(gid_format(&gid).text, macs[_i].addr);
	gid_to_mac(&gid, mac);
	ck_assert_mem_eq(mac, macs[_i].mac, sizeof(mac));
}
END_TEST

START_TEST(link_local_gid_leads_back_to_an_ipv4_address_only)
{
	struct gid addr, link_local, back;

	ck_assert(gid_parse("127.3.2.1", &addr));
	link_local = gid_link_local(&addr);
	ck_assert(gid_is_link_local(&link_local));
	ck_assert(gid_from_link_local(&link_local, &back));
	ck_assert(gid_equal(&back, &addr));

	ck_assert(gid_parse("2001:db8::7f03:201", &addr));
	link_local = gid_link_local(&addr);
	ck_assert(!gid_from_link_local(&link_local, &back));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("packets");

	ADD_ROWS(suite, captures_rebuild_byte_for_byte, captures);
	ADD_ROWS(suite, icrc_gives_back_the_id_that_a_socket_hides, captures);
	ADD_ROWS(suite, icrc_is_wrong_in_another_envelope_right_after_its_own, covered_bytes);
	ADD_ROWS(suite, fields_are_read_from_their_places, descriptions);
	ADD_TEST(suite, ipv6_icrc_covers_all_but_the_congestion_byte);
	ADD_TEST(suite, corruption_is_always_detected);
	ADD_ROWS(suite, opcodes_have_their_headers, header_sizes);
	ADD_ROWS(suite, malformed_packets_are_named, malformed);
	ADD_TEST(suite, grh_holds_the_ip_header);
	ADD_ROWS(suite, standard_addresses_give_standard_macs, macs);
	ADD_TEST(suite, link_local_gid_leads_back_to_an_ipv4_address_only);
	return suite;
}
