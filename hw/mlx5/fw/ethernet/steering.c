/* A frame's way through the flow tables to its RQs. */
#include "hw/mlx5/fw/ethernet/ethernet.h"
#include "wire/switch/offload.h"

#define HEADER(field, value) IFC_SET(fte_match_set_lyr_2_4, arrival->headers, field, value)
#define HEADER_AT(field) IFC_AT(fte_match_set_lyr_2_4, arrival->headers, field)

#define TCP_FLAGS_OFFSET 12
/* One for each level. Entries that ignore levels can lead a frame round in a circle. */
#define MAX_HOPS 256

static void describe_tag(struct arrival *arrival, uint16_t tag)
{
	HEADER(first_prio, tag >> 13);
	HEADER(first_cfi, tag >> 12);
	HEADER(first_vid, tag);
}

/* An IPv4 address takes the last four bytes of its field, as it does of a GID. */
static void describe_ip(struct arrival *arrival, const struct frame_layout *layout)
{
	const uint8_t *transport = arrival->bytes + layout->transport;
	const struct route *route = &layout->route;
	size_t skipped = arrival->checks->ipv4 ? GID_IPV4_OFFSET : 0;

	HEADER(ip_version, arrival->checks->ipv4 ? 4 : 6);
	HEADER(ip_protocol, layout->protocol);
	HEADER(ip_dscp, route->traffic_class >> 2);
	HEADER(ip_ecn, route->traffic_class);
	HEADER(ttl_hoplimit, route->hop_limit);
	HEADER(frag, layout->fragment);
	memcpy(HEADER_AT(src_ipv4_src_ipv6) + skipped, route->src.raw + skipped,
	       sizeof(route->src) - skipped);
	memcpy(HEADER_AT(dst_ipv4_dst_ipv6) + skipped, route->dst.raw + skipped,
	       sizeof(route->dst) - skipped);
	if (arrival->checks->tcp) {
		HEADER(tcp_sport, load_be16(transport));
		HEADER(tcp_dport, load_be16(transport + 2));
		HEADER(tcp_flags, load_be16(transport + TCP_FLAGS_OFFSET));
	} else if (arrival->checks->udp) {
		HEADER(udp_sport, load_be16(transport));
		HEADER(udp_dport, load_be16(transport + 2));
	}
}

static void describe(struct arrival *arrival, const struct frame_layout *layout)
{
	memcpy(HEADER_AT(dmac_47_16), layout->route.dmac, ETH_ALEN);
	memcpy(HEADER_AT(smac_47_16), layout->route.smac, ETH_ALEN);
	HEADER(ethertype, layout->ethertype);
	if (layout->route.tagged) {
		HEADER(cvlan_tag, 1);
		describe_tag(arrival, layout->route.vlan);
	} else if (layout->ethertype == ETH_P_8021AD && arrival->size >= MAX_ETHERNET_HEADER) {
		HEADER(svlan_tag, 1);
		describe_tag(arrival, load_be16(arrival->bytes + ETH_HLEN));
	}
	if (arrival->checks->ipv4 || arrival->checks->ipv6)
		describe_ip(arrival, layout);
}

static bool matches(const struct flow_entry *entry, const struct arrival *arrival)
{
	const struct flow_group *group =
		container_of(entry->object.uses[0], struct flow_group, object);
	uint8_t difference = 0;

	for (size_t i = 0; i < MATCH_SIZE; i++)
		difference |= (entry->value[i] ^ arrival->headers[i]) & group->mask[i];
	return !difference;
}

static const struct flow_entry *first_match(const struct flow_table *table,
					    const struct arrival *arrival)
{
	const struct flow_entry *entry;

	LIST_FOREACH(entry, &table->entries, link)
		if (matches(entry, arrival))
			break;
	return entry;
}

/* Despite the field's name, a bit that is set lets in the frames of the TIR's own domain. */
static bool hears(const struct tir *tir, const struct arrival *arrival)
{
	uint32_t kind =
		mac_is_multicast(arrival->bytes) ? SELF_LOOPBACK_MULTICAST : SELF_LOOPBACK_UNICAST;

	return !arrival->domain || arrival->domain != tir->object.uses[0] ||
	       IFC_GET(tirc, tir->context, self_lb_block) & kind;
}

static void dispatch(struct firmware *fw, uint32_t tirn, struct arrival *arrival)
{
	const struct tir *tir = fw_object_get(fw, FW_TIR, tirn);
	struct work_queue *rq;
	uint32_t rqn;

	if (!tir || !hears(tir, arrival))
		return;
	rss_hash(tir, arrival);
	if (tir->object.uses[1]) {
		const struct rqt *rqt = container_of(tir->object.uses[1], struct rqt, object);

		rqn = rqt->rqns[arrival->hash & (rqt->size - 1)];
	} else {
		rqn = IFC_GET(tirc, tir->context, inline_rqn);
	}
	rq = fw_object_get(fw, FW_RQ, rqn);
	/* A destroyed RQ's number may have gone to another context. */
	if (rq && (!tir->object.uid || tir->object.uid == rq->object.uid))
		rq_receive(rq, arrival);
}

static void count(struct firmware *fw, uint32_t number, const struct arrival *arrival)
{
	struct flow_counter *counter = fw_object_get(fw, FW_FLOW_COUNTER, number);

	if (!counter)
		return;
	counter->traffic.packets++;
	counter->traffic.octets += arrival->size;
}

/* False if an entry drops the frame. */
static bool walk(struct firmware *fw, uint32_t root, struct arrival *arrival)
{
	const struct fw_object *next = fw_object_get(fw, FW_FLOW_TABLE, root);

	for (int hops = 0; next && hops < MAX_HOPS; hops++) {
		const struct flow_entry *entry =
			first_match(container_of(next, struct flow_table, object), arrival);

		if (!entry) {
			next = next->uses[0];
			continue;
		}
		if (entry->tag)
			arrival->flow_tag = entry->tag;
		for (uint32_t i = 0; i < entry->targets.counter_count; i++)
			count(fw, entry->targets.counters[i], arrival);
		for (uint32_t i = 0; i < entry->targets.tir_count; i++)
			dispatch(fw, entry->targets.tirs[i], arrival);
		if (entry->drops)
			return false;
		next = entry->object.uses[1];
	}
	return true;
}

void fw_steer_frame(struct firmware *fw, struct arrival *arrival)
{
	struct frame_layout layout;

	if (!frame_parse(arrival->bytes, arrival->size, &layout))
		return;
	describe(arrival, &layout);
	walk(fw, fw->root_flow_tables[TABLE_NIC_RECEIVE], arrival);
}

bool fw_lets_frame_out(struct firmware *fw, const uint8_t *frame, size_t size)
{
	struct frame_checks checks;
	struct arrival arrival = { .bytes = frame, .size = size, .checks = &checks };
	uint32_t root = fw->root_flow_tables[TABLE_NIC_TRANSMIT];
	struct frame_layout layout;

	if (!root || !frame_parse(frame, size, &layout))
		return true;
	checks = offload_check(frame, &layout);
	describe(&arrival, &layout);
	return walk(fw, root, &arrival);
}
