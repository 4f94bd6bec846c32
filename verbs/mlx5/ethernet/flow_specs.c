/* The specifications of ibv_create_flow(), as the headers that a flow table matches. */
#include <linux/if_ether.h>
#include <netinet/in.h>

#include "verbs/mlx5/ethernet/steering.h"

#define MATCH(headers, field, value) IFC_SET(fte_match_set_lyr_2_4, headers, field, value)
#define MATCH_AT(headers, field) IFC_AT(fte_match_set_lyr_2_4, headers, field)

/* A specification has one of these for the value, and one for the mask. Older ones are shorter. */
union filter {
	struct ib_uverbs_flow_eth_filter eth;
	struct ib_uverbs_flow_ipv4_filter ipv4;
	struct ib_uverbs_flow_ipv6_filter ipv6;
	struct ib_uverbs_flow_tcp_udp_filter ports;
};

static void describe_ethernet(uint8_t *headers, const struct ib_uverbs_flow_eth_filter *eth)
{
	uint16_t tag = be16toh(eth->vlan_tag);

	memcpy(MATCH_AT(headers, dmac_47_16), eth->dst_mac, ETH_ALEN);
	memcpy(MATCH_AT(headers, smac_47_16), eth->src_mac, ETH_ALEN);
	MATCH(headers, ethertype, be16toh(eth->ether_type));
	MATCH(headers, first_prio, tag >> 13);
	MATCH(headers, first_cfi, tag >> 12);
	MATCH(headers, first_vid, tag);
}

static void describe_ip(uint8_t *headers, uint8_t protocol, uint8_t traffic_class,
			uint8_t hop_limit)
{
	MATCH(headers, ip_protocol, protocol);
	MATCH(headers, ip_dscp, traffic_class >> 2);
	MATCH(headers, ip_ecn, traffic_class);
	MATCH(headers, ttl_hoplimit, hop_limit);
}

static void describe(uint8_t *headers, uint32_t type, const union filter *filter)
{
	uint8_t *source = MATCH_AT(headers, src_ipv4_src_ipv6),
		*destination = MATCH_AT(headers, dst_ipv4_dst_ipv6);

	switch (type) {
	case IBV_FLOW_SPEC_ETH:
		describe_ethernet(headers, &filter->eth);
		break;
	case IBV_FLOW_SPEC_IPV4:
		memcpy(source + GID_IPV4_OFFSET, &filter->ipv4.src_ip, sizeof(filter->ipv4.src_ip));
		memcpy(destination + GID_IPV4_OFFSET, &filter->ipv4.dst_ip,
		       sizeof(filter->ipv4.dst_ip));
		describe_ip(headers, filter->ipv4.proto, filter->ipv4.tos, filter->ipv4.ttl);
		break;
	case IBV_FLOW_SPEC_IPV6:
		memcpy(source, filter->ipv6.src_ip, sizeof(filter->ipv6.src_ip));
		memcpy(destination, filter->ipv6.dst_ip, sizeof(filter->ipv6.dst_ip));
		describe_ip(headers, filter->ipv6.next_hdr, filter->ipv6.traffic_class,
			    filter->ipv6.hop_limit);
		break;
	case IBV_FLOW_SPEC_TCP:
		MATCH(headers, tcp_sport, be16toh(filter->ports.src_port));
		MATCH(headers, tcp_dport, be16toh(filter->ports.dst_port));
		break;
	default:
		MATCH(headers, udp_sport, be16toh(filter->ports.src_port));
		MATCH(headers, udp_dport, be16toh(filter->ports.dst_port));
	}
}

/* A specification matches only frames that have its header, whatever its mask. */
static void require_header(struct flow_rule *rule, uint32_t type, const union filter *mask)
{
	if (type == IBV_FLOW_SPEC_IPV4 || type == IBV_FLOW_SPEC_IPV6) {
		MATCH(rule->mask, ip_version, UINT8_MAX);
		MATCH(rule->value, ip_version, type == IBV_FLOW_SPEC_IPV4 ? 4 : 6);
	} else if (type != IBV_FLOW_SPEC_ETH) {
		MATCH(rule->mask, ip_protocol, UINT8_MAX);
		MATCH(rule->value, ip_protocol,
		      type == IBV_FLOW_SPEC_TCP ? IPPROTO_TCP : IPPROTO_UDP);
	} else if (mask->eth.vlan_tag) {
		MATCH(rule->mask, cvlan_tag, 1);
		MATCH(rule->value, cvlan_tag, 1);
	}
}

static int parse_filters(struct command *cmd, const struct ib_uverbs_flow_spec_hdr *spec,
			 struct flow_rule *rule)
{
	size_t size = (spec->size - sizeof(*spec)) / 2;
	const uint8_t *filters = (const uint8_t *)(spec + 1);
	union filter value, mask;

	memset(&value, 0, sizeof(value));
	mask = value;
	if (size > sizeof(value))
		return refuse(&cmd->why, "flow-spec-size", EINVAL,
			      "a specification of type %#x has %u bytes", spec->type, spec->size);
	memcpy(&value, filters, size);
	memcpy(&mask, filters + size, size);
	if ((spec->type == IBV_FLOW_SPEC_IPV4 && mask.ipv4.flags) ||
	    (spec->type == IBV_FLOW_SPEC_IPV6 && mask.ipv6.flow_label))
		return not_modelled(cmd, "matching IPv4's flags or IPv6's flow label");
	describe(rule->value, spec->type, &value);
	describe(rule->mask, spec->type, &mask);
	require_header(rule, spec->type, &mask);
	return 0;
}

static int parse_spec(struct command *cmd, const struct ib_uverbs_flow_spec_hdr *spec,
		      struct flow_rule *rule, struct flow *flow)
{
	uint32_t argument = 0;

	memcpy(&argument, spec + 1, MIN(sizeof(argument), spec->size - sizeof(*spec)));
	switch (spec->type) {
	case IBV_FLOW_SPEC_ETH:
	case IBV_FLOW_SPEC_IPV4:
	case IBV_FLOW_SPEC_IPV6:
	case IBV_FLOW_SPEC_TCP:
	case IBV_FLOW_SPEC_UDP:
		return parse_filters(cmd, spec, rule);
	case IBV_FLOW_SPEC_ACTION_TAG:
		rule->tag = argument;
		return 0;
	case IBV_FLOW_SPEC_ACTION_DROP:
		rule->drops = true;
		return 0;
	case IBV_FLOW_SPEC_ACTION_COUNT:
		return flow_attach_counters(cmd, flow, argument);
	default:
		return refuse_as(&cmd->why, NOTE_NOT_MODELLED, "not-modelled", EOPNOTSUPP,
				 "a specification of type %#x is not modelled", spec->type);
	}
}

int flow_parse(struct command *cmd, const struct ib_uverbs_flow_attr *attr, struct flow_rule *rule,
	       struct flow *flow)
{
	size_t done = 0;

	for (unsigned int i = 0; i < attr->num_of_specs; i++) {
		/* The specifications are packed, so each is copied to where it is aligned. */
		struct ib_uverbs_flow_spec_ipv6 spec = { 0 };

		memcpy(&spec, (const uint8_t *)attr->flow_specs + done,
		       MIN(sizeof(spec), attr->size - done));
		if (spec.size < sizeof(spec.hdr) ||
		    spec.size > MIN(sizeof(spec), attr->size - done))
			return refuse(&cmd->why, "flow-spec-size", EINVAL,
				      "specification %u has %u bytes, where %zu are left", i,
				      spec.size, attr->size - done);
		if (parse_spec(cmd, &spec.hdr, rule, flow))
			return -cmd->why.code;
		done += spec.size;
	}
	return 0;
}
