#include "verbs/mlx5/ethernet/steering.h"

#include <stdlib.h>

#include "util/shortage.h"

#define MAX_DESTINATIONS (1 << LOG_MAX_DESTINATIONS)
#define MAX_FLOW_TAG 0xffffff
#define ENTRY_COMMAND_SIZE \
	(IFC_SIZE(set_fte_in) + 2 * MAX_DESTINATIONS * IFC_SIZE(dest_format_struct))

struct flow_entry {
	struct flow_rule rule;
	uint32_t index, group;
	uint32_t flow_count;
	LIST_HEAD(, flow) flows;
};

/* It lasts while there is a flow. */
struct steering {
	uint32_t table_type;
	uint32_t tables[RANKS];
	struct id_table entries[RANKS]; /* by their index in the table */
};

/* The commands for tables, groups and entries all name the table in the same place. */
static void name_table(uint8_t *in, const struct steering *steering, uint32_t rank)
{
	IFC_SET(destroy_flow_table_in, in, table_type, steering->table_type);
	IFC_SET(destroy_flow_table_in, in, table_id, steering->tables[rank]);
}

static void clean_up(struct device *dev, enum fw_opcode opcode, uint8_t *in, size_t size)
{
	uint8_t out[MLX5_SHORT_OUTPUT];

	mlx5_clean_up(dev, opcode, in, size, out, sizeof(out), NULL);
}

static void close_if_unused(struct device *dev, uint32_t table_type)
{
	struct steering *steering = mlx5_device(dev)->steering[table_type];

	for (uint32_t rank = 0; rank < RANKS; rank++)
		if (steering->entries[rank].count)
			return;
	for (uint32_t rank = 0; rank < RANKS; rank++) {
		uint8_t in[IFC_SIZE(destroy_flow_table_in)] = { 0 };

		name_table(in, steering, rank);
		if (steering->tables[rank])
			clean_up(dev, OP_DESTROY_FLOW_TABLE, in, sizeof(in));
		id_table_fini(&steering->entries[rank]);
	}
	free(steering);
	mlx5_device(dev)->steering[table_type] = NULL;
}

static int create_table(struct command *cmd, struct steering *steering, uint32_t rank)
{
	uint8_t in[IFC_SIZE(create_flow_table_in)] = { 0 };
	uint8_t *context = IFC_AT(create_flow_table_in, in, flow_table_context);

	IFC_SET(create_flow_table_in, in, table_type, steering->table_type);
	IFC_SET(flow_table_context, context, level, rank);
	IFC_SET(flow_table_context, context, log_size, LOG_MAX_FLOW_ENTRIES);
	if (rank + 1 < RANKS) {
		IFC_SET(flow_table_context, context, table_miss_action, MISS_TO_TABLE);
		IFC_SET(flow_table_context, context, table_miss_id, steering->tables[rank + 1]);
	}
	return mlx5_create(cmd, 0, OP_CREATE_FLOW_TABLE, in, sizeof(in), &steering->tables[rank]);
}

static int open_steering(struct command *cmd, struct steering *steering)
{
	uint8_t root[IFC_SIZE(set_flow_table_root_in)] = { 0 };

	for (uint32_t rank = 0; rank < RANKS; rank++)
		id_table_init(&steering->entries[rank], 0, 1U << LOG_MAX_FLOW_ENTRIES);
	for (uint32_t rank = RANKS; rank--;)
		if (create_table(cmd, steering, rank))
			return -cmd->why.code;
	name_table(root, steering, 0);
	return mlx5_create(cmd, 0, OP_SET_FLOW_TABLE_ROOT, root, sizeof(root), NULL);
}

static bool passes_on(uint32_t rank)
{
	bool is_of_priority = rank >= RANK_FIRST_PRIORITY && rank < RANK_MULTICAST;

	return rank == RANK_SNIFFER || (is_of_priority && (rank - RANK_FIRST_PRIORITY) % 2 == 0);
}

static uint8_t *list_destination(uint8_t *list, uint32_t type, uint32_t number)
{
	IFC_SET(dest_format_struct, list, destination_type, type);
	IFC_SET(dest_format_struct, list, destination_id, number);
	return list + IFC_SIZE(dest_format_struct);
}

static bool is_first_with_its_tir(const struct flow_entry *entry, const struct flow *flow)
{
	const struct flow *first = LIST_FIRST(&entry->flows);

	while (first->tirn != flow->tirn)
		first = LIST_NEXT(first, link);
	return first == flow;
}

static void describe_entry(const struct steering *steering, const struct flow_entry *entry,
			   uint8_t *in)
{
	uint8_t *context = IFC_AT(set_fte_in, in, flow_context);
	uint8_t *const list = IFC_AT(flow_context, context, destination), *end = list;
	size_t size = IFC_SIZE(dest_format_struct), destinations, counters = 0;
	const struct flow_rule *rule = &entry->rule;
	uint32_t fate = rule->drops ? ACTION_DROP : ACTION_ALLOW;
	const struct flow *flow;

	name_table(in, steering, rule->rank);
	IFC_SET(set_fte_in, in, flow_index, entry->index);
	IFC_SET(flow_context, context, group_id, entry->group);
	IFC_SET(flow_context, context, flow_tag, rule->tag);
	memcpy(IFC_AT(flow_context, context, match_value), rule->value, MATCH_SIZE);
	LIST_FOREACH(flow, &entry->flows, link)
		if (!rule->drops && flow->tirn && is_first_with_its_tir(entry, flow))
			end = list_destination(end, DESTINATION_TIR, flow->tirn);
	if (!rule->drops && passes_on(rule->rank))
		end = list_destination(end, DESTINATION_TABLE, steering->tables[rule->rank + 1]);
	destinations = (end - list) / size;
	LIST_FOREACH(flow, &entry->flows, link)
		if (flow->counter)
			IFC_SET(flow_counter_list, end + counters++ * size, flow_counter_id,
				flow->counter);
	IFC_SET(flow_context, context, destination_list_size, destinations);
	IFC_SET(flow_context, context, flow_counter_list_size, counters);
	IFC_SET(flow_context, context, action,
		(destinations ? ACTION_FORWARD : fate) | (counters ? ACTION_COUNT : 0));
}

static void free_entry(struct device *dev, struct flow_entry *entry)
{
	struct steering *steering = mlx5_device(dev)->steering[entry->rule.table_type];
	uint8_t in[IFC_SIZE(destroy_flow_group_in)] = { 0 };

	name_table(in, steering, entry->rule.rank);
	IFC_SET(destroy_flow_group_in, in, group_id, entry->group);
	if (entry->group)
		clean_up(dev, OP_DESTROY_FLOW_GROUP, in, sizeof(in));
	id_table_remove(&steering->entries[entry->rule.rank], entry->index);
	free(entry);
}

/* Each entry has a group to itself, since a group holds the mask. */
static struct flow_entry *add_entry(struct command *cmd, struct steering *steering,
				    const struct flow_rule *rule)
{
	uint8_t in[IFC_SIZE(create_flow_group_in)] = { 0 };
	struct flow_entry *entry = calloc(1, sizeof(*entry));

	if (!entry || id_table_add(&steering->entries[rule->rank], entry, &entry->index)) {
		free(entry);
		refuse_memory(&cmd->why, "one more flow");
		return NULL;
	}
	entry->rule = *rule;
	name_table(in, steering, rule->rank);
	IFC_SET(create_flow_group_in, in, start_flow_index, entry->index);
	IFC_SET(create_flow_group_in, in, end_flow_index, entry->index);
	IFC_SET(create_flow_group_in, in, match_criteria_enable, CRITERIA_OUTER_HEADERS);
	memcpy(IFC_AT(create_flow_group_in, in, match_criteria), rule->mask, MATCH_SIZE);
	if (!mlx5_create(cmd, 0, OP_CREATE_FLOW_GROUP, in, sizeof(in), &entry->group))
		return entry;
	free_entry(cmd->dev, entry);
	return NULL;
}

static struct flow_entry *find_or_add_entry(struct command *cmd, struct steering *steering,
					    const struct flow_rule *rule)
{
	struct flow_entry *entry;

	ID_TABLE_FOREACH(entry, &steering->entries[rule->rank]) {
		if (memcmp(entry->rule.mask, rule->mask, MATCH_SIZE) != 0 ||
		    memcmp(entry->rule.value, rule->value, MATCH_SIZE) != 0)
			continue;
		if (entry->rule.tag != rule->tag || entry->rule.drops != rule->drops)
			refuse(&cmd->why, "flow-conflict", EEXIST,
			       "a flow of this priority matches the same frames, with another action");
		else if (entry->flow_count == MAX_DESTINATIONS - 1)
			refuse(&cmd->why, "flow-destinations", ENOSPC,
			       "%u flows of this priority match the same frames already",
			       entry->flow_count);
		else
			return entry;
		return NULL;
	}
	return add_entry(cmd, steering, rule);
}

static int join_entry(struct command *cmd, struct flow *flow, const struct flow_rule *rule)
{
	struct steering *steering = mlx5_device(cmd->dev)->steering[rule->table_type];
	struct flow_entry *entry = find_or_add_entry(cmd, steering, rule);
	uint8_t in[ENTRY_COMMAND_SIZE] = { 0 };

	if (!entry)
		return -cmd->why.code;
	LIST_INSERT_HEAD(&entry->flows, flow, link);
	describe_entry(steering, entry, in);
	IFC_SET(set_fte_in, in, op_mod, entry->flow_count ? ENTRY_MODIFY : ENTRY_CREATE);
	if (!mlx5_create(cmd, 0, OP_SET_FLOW_TABLE_ENTRY, in, sizeof(in), NULL)) {
		flow->entry = entry;
		entry->flow_count++;
		return 0;
	}
	LIST_REMOVE(flow, link);
	if (!entry->flow_count)
		free_entry(cmd->dev, entry);
	return -cmd->why.code;
}

static void leave_entry(struct device *dev, struct flow *flow)
{
	struct flow_entry *entry = flow->entry;
	uint8_t in[ENTRY_COMMAND_SIZE] = { 0 };

	LIST_REMOVE(flow, link);
	describe_entry(mlx5_device(dev)->steering[entry->rule.table_type], entry, in);
	if (--entry->flow_count) {
		IFC_SET(set_fte_in, in, op_mod, ENTRY_MODIFY);
		clean_up(dev, OP_SET_FLOW_TABLE_ENTRY, in, sizeof(in));
	} else {
		clean_up(dev, OP_DELETE_FLOW_TABLE_ENTRY, in, sizeof(in));
		free_entry(dev, entry);
	}
}

static void count_users(const struct flow *flow, int change)
{
	struct uobject *const used[] = { flow->destination, flow->counters, flow->matcher };

	for (size_t i = 0; i < ARRAY_SIZE(used); i++)
		if (used[i])
			used[i]->users += change;
}

static void destroy_flow(struct uobject *object)
{
	struct flow *flow = container_of(object, struct flow, base);
	uint32_t table_type = flow->entry->rule.table_type;

	leave_entry(object->uctx->dev, flow);
	close_if_unused(object->uctx->dev, table_type);
	count_users(flow, -1);
	free(flow);
}

static int steer(struct command *cmd, struct flow *flow, struct flow_rule rule)
{
	struct steering **steering = &mlx5_device(cmd->dev)->steering[rule.table_type];
	int err = 0;

	if (rule.tag > MAX_FLOW_TAG)
		return refuse(&cmd->why, "flow-tag", EINVAL, "tag %#x; a CQE holds up to %#x",
			      rule.tag, MAX_FLOW_TAG);
	for (size_t i = 0; i < MATCH_SIZE; i++)
		rule.value[i] &= rule.mask[i];
	if (!*steering) {
		*steering = calloc(1, sizeof(**steering));
		if (!*steering)
			return refuse_memory(&cmd->why, "the flow tables");
		(*steering)->table_type = rule.table_type;
		err = open_steering(cmd, *steering);
	}
	if (!err)
		err = join_entry(cmd, flow, &rule);
	if (err)
		close_if_unused(cmd->dev, rule.table_type);
	return err;
}

struct flow *flow_add(struct command *cmd, const struct flow_rule *rule, const struct flow *wanted)
{
	struct flow *flow = malloc(sizeof(*flow));

	if (!flow) {
		refuse_memory(&cmd->why, "a flow");
		return NULL;
	}
	*flow = *wanted;
	flow->base.destroy = destroy_flow;
	if (steer(cmd, flow, *rule)) {
		free(flow);
		return NULL;
	}
	count_users(flow, 1);
	return uobject_adopt(cmd, &flow->base, OBJECT_FLOW) ? NULL : flow;
}

int flow_rank(struct command *cmd, uint32_t priority, bool passes_frames_on)
{
	if (priority >= FLOW_PRIORITIES)
		return refuse(&cmd->why, "flow-priority", ENOMEM, "priority %u; the last is %u",
			      priority, FLOW_PRIORITIES - 1);
	return (int)(RANK_FIRST_PRIORITY + 2 * priority + !passes_frames_on);
}

int flow_lead_to_qp(struct command *cmd, struct flow *flow, struct uqp *qp)
{
	const struct raw_qp *raw = qp->driver_data;

	if (qp->type != IBV_QPT_RAW_PACKET || !raw->tirn)
		return refuse(&cmd->why, "flow-destination", EINVAL,
			      "a flow needs a raw packet QP that has a receive queue");
	flow->destination = &qp->base;
	flow->tirn = raw->tirn;
	return 0;
}
