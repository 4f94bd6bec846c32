/* The flows of every context, in two chains of the firmware's flow tables: one for each rank. */
#pragma once

#include "verbs/mlx5/ethernet/ethernet.h"

#define FLOW_PRIORITIES 16

/* A frame meets the ranks in this order. Each priority has two, of which the first passes it on. */
enum {
	RANK_SNIFFER,
	RANK_FIRST_PRIORITY,
	RANK_MULTICAST = RANK_FIRST_PRIORITY + 2 * FLOW_PRIORITIES,
	RANK_LEFTOVER_MULTICAST,
	RANK_LEFTOVER,
	RANKS,
};

/* Flows that agree in all of this share an entry, and each of them gets the frame. */
struct flow_rule {
	uint32_t table_type, rank;
	uint32_t tag;
	uint32_t drops;
	uint8_t mask[MATCH_SIZE], value[MATCH_SIZE];
};

/* An OBJECT_FLOW. */
struct flow {
	struct uobject base;
	uint32_t tirn, counter; /* the firmware's, or 0 */
	/* These cannot be destroyed before it. Any may be NULL. */
	struct uobject *destination, *counters, *matcher;
	struct flow_entry *entry;
	LIST_ENTRY(flow) link;
};

/* Gives the rule a copy of `flow`, which has its handle. NULL with a refusal. */
struct flow *flow_add(struct command *cmd, const struct flow_rule *rule, const struct flow *flow);
/* The rank of a flow that does or does not pass frames on. A negative errno is explained. */
int flow_rank(struct command *cmd, uint32_t priority, bool passes_on);
/* -EINVAL, explained, unless a flow can lead to that QP. */
int flow_lead_to_qp(struct command *cmd, struct flow *flow, struct uqp *qp);

/* For a flow's specifications, which follow `attr` and take attr->size bytes. */
int flow_parse(struct command *cmd, const struct ib_uverbs_flow_attr *attr, struct flow_rule *rule,
	       struct flow *flow);
/* Has the flow count in an OBJECT_COUNTERS. The driver's request says what to report where. */
int flow_attach_counters(struct command *cmd, struct flow *flow, uint32_t handle);
