/* The commands for flow tables, their groups and their entries. steering.c walks them. */
#include "hw/mlx5/fw/ethernet/ethernet.h"

/* All of these commands have the table's type and number where this one does. */
static uint32_t type_of(const struct fw_command *command)
{
	return IFC_GET(destroy_flow_table_in, command->in, table_type);
}

static int check_table_type(const struct fw_command *command)
{
	if (type_of(command) >= TABLE_TYPES)
		return fw_not_modelled(command, "a flow table of type %#x", type_of(command));
	return 0;
}

static struct flow_table *find_table_of_type(const struct fw_command *command, uint32_t number)
{
	struct flow_table *table = fw_object_find(command, FW_FLOW_TABLE, number, NULL);

	if (!table || table->type == type_of(command))
		return table;
	refuse(command->why, "no-such-object", EINVAL, "flow table %#x is not of type %#x", number,
	       type_of(command));
	return NULL;
}

static struct flow_table *find_table(const struct fw_command *command)
{
	if (check_table_type(command))
		return NULL;
	return find_table_of_type(command, IFC_GET(destroy_flow_table_in, command->in, table_id));
}

/* Levels rise along a path, but where an entry asks to ignore them. */
static struct flow_table *find_next_table(const struct fw_command *command, uint8_t level,
					  uint32_t number)
{
	struct flow_table *next = find_table_of_type(command, number);
	bool ignores_levels = command->opcode == OP_SET_FLOW_TABLE_ENTRY &&
			      IFC_GET(set_fte_in, command->in, ignore_flow_level);

	if (next && next->level <= level && !ignores_levels) {
		refuse(command->why, "flow-table-level", EINVAL,
		       "a table of level %u cannot lead to table %#x, whose level %u is no higher",
		       level, number, next->level);
		return NULL;
	}
	return next;
}

static int set_miss(const struct fw_command *command, struct flow_table *table,
		    const uint8_t *context)
{
	uint32_t action = IFC_GET(flow_table_context, context, table_miss_action);
	struct flow_table *next;

	if (action == MISS_DEFAULT) {
		fw_object_use(&table->object.uses[0], NULL);
		return 0;
	}
	if (action != MISS_TO_TABLE)
		return fw_not_modelled(command, "table_miss_action = %u", action);
	next = find_next_table(command, table->level,
			       IFC_GET(flow_table_context, context, table_miss_id));
	if (!next)
		return fw_refused(command);
	fw_object_use(&table->object.uses[0], &next->object);
	return 0;
}

int fw_create_flow_table(const struct fw_command *command)
{
	const uint8_t *context = IFC_AT(create_flow_table_in, command->in, flow_table_context);
	uint32_t log_size = IFC_GET(flow_table_context, context, log_size);
	struct flow_table *table;
	int err = check_table_type(command);

	if (err)
		return err;
	if (log_size > LOG_MAX_FLOW_TABLE_SIZE)
		return refuse(command->why, "flow-table-size", EINVAL,
			      "it has 2^%u entries; the most is 2^%u (log_max_ft_size)", log_size,
			      LOG_MAX_FLOW_TABLE_SIZE);
	table = fw_object_new(command, FW_FLOW_TABLE, sizeof(*table));
	if (!table)
		return fw_refused(command);
	table->type = type_of(command);
	table->level = IFC_GET(flow_table_context, context, level);
	table->size = 1U << log_size;
	err = set_miss(command, table, context);
	if (err)
		fw_object_free(command->fw, &table->object);
	else
		IFC_SET(create_flow_table_out, command->out, table_id, table->object.number);
	return err;
}

int fw_modify_flow_table(const struct fw_command *command)
{
	struct flow_table *table = find_table(command);
	uint32_t select = IFC_GET(modify_flow_table_in, command->in, modify_field_select);

	if (!table)
		return fw_refused(command);
	if (select != 1)
		return fw_not_modelled(command, "changing the fields %#x of a flow table", select);
	return set_miss(command, table,
			IFC_AT(modify_flow_table_in, command->in, flow_table_context));
}

int fw_destroy_flow_table(const struct fw_command *command)
{
	const struct flow_table *table = find_table(command);
	uint32_t number;
	int err;

	if (!table)
		return fw_refused(command);
	number = table->object.number;
	err = fw_object_destroy(command, FW_FLOW_TABLE, number);
	if (!err && command->fw->root_flow_tables[type_of(command)] == number)
		command->fw->root_flow_tables[type_of(command)] = 0;
	return err;
}

int fw_set_flow_table_root(const struct fw_command *command)
{
	bool disconnects = command->op_mod;
	const struct flow_table *table;

	if (check_table_type(command))
		return fw_refused(command);
	if (disconnects) {
		command->fw->root_flow_tables[type_of(command)] = 0;
		return 0;
	}
	table = find_table(command);
	if (!table)
		return fw_refused(command);
	command->fw->root_flow_tables[type_of(command)] = table->object.number;
	return 0;
}

int fw_create_flow_group(const struct fw_command *command)
{
	uint32_t first = IFC_GET(create_flow_group_in, command->in, start_flow_index);
	uint32_t last = IFC_GET(create_flow_group_in, command->in, end_flow_index);
	uint32_t criteria = IFC_GET(create_flow_group_in, command->in, match_criteria_enable);
	struct flow_table *table = find_table(command);
	struct flow_group *group;

	if (!table)
		return fw_refused(command);
	if (criteria & ~CRITERIA_OUTER_HEADERS)
		return fw_not_modelled(
			command, "matching more than the outer headers (criteria %#x)", criteria);
	if (first > last || last >= table->size)
		return refuse(command->why, "flow-index", EINVAL,
			      "the entries %u to %u are not within the table's %u", first, last,
			      table->size);
	group = fw_object_new(command, FW_FLOW_GROUP, sizeof(*group));
	if (!group)
		return fw_refused(command);
	group->first = first;
	group->last = last;
	if (criteria)
		memcpy(group->mask, IFC_AT(create_flow_group_in, command->in, match_criteria),
		       MATCH_SIZE);
	fw_object_use(&group->object.uses[0], &table->object);
	IFC_SET(create_flow_group_out, command->out, group_id, group->object.number);
	return 0;
}

static struct flow_group *find_group(const struct fw_command *command,
				     const struct flow_table *table, uint32_t number)
{
	struct flow_group *group = fw_object_get(command->fw, FW_FLOW_GROUP, number);

	if (group && group->object.uses[0] == &table->object)
		return group;
	refuse(command->why, "no-such-object", EINVAL, "flow table %#x has no group %#x",
	       table->object.number, number);
	return NULL;
}

int fw_destroy_flow_group(const struct fw_command *command)
{
	uint32_t number = IFC_GET(destroy_flow_group_in, command->in, group_id);
	const struct flow_table *table = find_table(command);

	if (!table || !find_group(command, table, number))
		return fw_refused(command);
	return fw_object_destroy(command, FW_FLOW_GROUP, number);
}

/* The entry with this index, or else the last before it, or NULL. */
static struct flow_entry *entry_up_to(const struct flow_table *table, uint32_t index)
{
	struct flow_entry *entry, *found = NULL;

	LIST_FOREACH(entry, &table->entries, link) {
		if (entry->index > index)
			break;
		found = entry;
	}
	return found;
}

static int refuse_missing_entry(const struct fw_command *command, const struct flow_table *table,
				uint32_t index)
{
	return refuse(command->why, "no-such-object", EINVAL, "flow table %#x has no entry %u",
		      table->object.number, index);
}

struct destinations {
	struct flow_table *next;
	struct flow_targets targets;
};

static int add_destination(const struct fw_command *command, const struct flow_table *table,
			   const uint8_t *destination, struct destinations *found)
{
	uint32_t type = IFC_GET(dest_format_struct, destination, destination_type);
	uint32_t number = IFC_GET(dest_format_struct, destination, destination_id);

	if (type == DESTINATION_TIR && table->type == TABLE_NIC_RECEIVE) {
		found->targets.tirs[found->targets.tir_count++] = number;
		return fw_object_find(command, FW_TIR, number, NULL) ? 0 : fw_refused(command);
	}
	if (type != DESTINATION_TABLE)
		return fw_not_modelled(command, "a destination of type %#x", type);
	if (found->next)
		return fw_not_modelled(command, "an entry that leads to two tables");
	found->next = find_next_table(command, table->level, number);
	return found->next ? 0 : fw_refused(command);
}

static int add_counter(const struct fw_command *command, const uint8_t *entry,
		       struct flow_targets *targets)
{
	targets->counters[targets->counter_count++] =
		IFC_GET(flow_counter_list, entry, flow_counter_id);
	return FW_REACH(command, FW_FLOW_COUNTER, flow_counter_list, entry, flow_counter_id);
}

/* An entry that drops, or that allows where nothing follows, has none. Counters come after them. */
static int find_destinations(const struct fw_command *command, const struct flow_table *table,
			     const uint8_t *context, struct destinations *found)
{
	const uint8_t *list = IFC_AT(flow_context, context, destination);
	uint32_t action = IFC_GET(flow_context, context, action), fate = action & ~ACTION_COUNT;
	size_t size = IFC_SIZE(dest_format_struct), count = 0, counters = 0;
	int err;

	if (fate == ACTION_FORWARD)
		count = IFC_GET(flow_context, context, destination_list_size);
	else if (fate != ACTION_DROP && fate != ACTION_ALLOW)
		return fw_not_modelled(command, "the flow action %#x", action);
	if (action & ACTION_COUNT)
		counters = IFC_GET(flow_context, context, flow_counter_list_size);
	if (MAX(count, counters) > 1 << LOG_MAX_DESTINATIONS)
		return refuse(
			command->why, "flow-destinations", EINVAL,
			"it has %zu destinations or counters; the most is %u (log_max_destination)",
			MAX(count, counters), 1 << LOG_MAX_DESTINATIONS);
	err = fw_check_list(command, list, count + counters, size);
	for (size_t i = 0; !err && i < count + counters; i++)
		err = i < count ? add_destination(command, table, list + i * size, found) :
				  add_counter(command, list + i * size, &found->targets);
	return err;
}

static struct flow_entry *add_entry(const struct fw_command *command, struct flow_table *table,
				    struct flow_entry *before, uint32_t index)
{
	struct flow_entry *entry = fw_object_new(command, FW_FLOW_ENTRY, sizeof(*entry));

	if (!entry)
		return NULL;
	entry->index = index;
	if (before)
		LIST_INSERT_AFTER(before, entry, link);
	else
		LIST_INSERT_HEAD(&table->entries, entry, link);
	return entry;
}

int fw_set_flow_entry(const struct fw_command *command)
{
	const uint8_t *context = IFC_AT(set_fte_in, command->in, flow_context);
	uint32_t index = IFC_GET(set_fte_in, command->in, flow_index);
	struct flow_table *table = find_table(command);
	struct destinations found = { 0 };
	struct flow_group *group;
	struct flow_entry *entry;
	bool exists;

	if (command->op_mod > ENTRY_MODIFY)
		return fw_refuse_op_mod(command);
	group = table ? find_group(command, table, IFC_GET(flow_context, context, group_id)) : NULL;
	if (!group || find_destinations(command, table, context, &found))
		return fw_refused(command);
	if (index < group->first || index > group->last)
		return refuse(command->why, "flow-index", EINVAL,
			      "entry %u is not in its group, which has %u to %u", index,
			      group->first, group->last);
	entry = entry_up_to(table, index);
	exists = entry && entry->index == index;
	if (command->op_mod == ENTRY_MODIFY && !exists)
		return refuse_missing_entry(command, table, index);
	if (command->op_mod == ENTRY_CREATE && exists)
		return refuse(command->why, "flow-index", EINVAL, "entry %u exists already", index);
	if (!exists)
		entry = add_entry(command, table, entry, index);
	if (!entry)
		return fw_refused(command);
	fw_object_use(&entry->object.uses[0], &group->object);
	fw_object_use(&entry->object.uses[1], found.next ? &found.next->object : NULL);
	entry->drops = IFC_GET(flow_context, context, action) & ACTION_DROP;
	entry->tag = IFC_GET(flow_context, context, flow_tag);
	memcpy(entry->value, IFC_AT(flow_context, context, match_value), MATCH_SIZE);
	entry->targets = found.targets;
	return 0;
}

int fw_delete_flow_entry(const struct fw_command *command)
{
	uint32_t index = IFC_GET(delete_fte_in, command->in, flow_index);
	const struct flow_table *table = find_table(command);
	struct flow_entry *entry;

	if (!table)
		return fw_refused(command);
	entry = entry_up_to(table, index);
	if (!entry || entry->index != index)
		return refuse_missing_entry(command, table, index);
	LIST_REMOVE(entry, link);
	fw_object_free(command->fw, &entry->object);
	return 0;
}
