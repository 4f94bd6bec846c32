#include "hw/mlx5/fw/devx/scheduling.h"

#include "util/shortage.h"

#define HIERARCHY_NIC 3
#define MAX_DEPTH 8

enum {
	SELECT_SHARE = 1 << 0,
	SELECT_RATE = 1 << 1,
};

/* It uses its parent. */
struct element {
	struct fw_object object;
	enum element_type type;
	unsigned int depth;
	struct shaper *shaper;
};

static const uint8_t *attributes_of(const struct fw_command *command)
{
	return command->in + IFC_SIZE(general_object_in);
}

static void release_element(struct firmware *fw, struct fw_object *object)
{
	shaper_use(&container_of(object, struct element, object)->shaper, NULL);
}

static int check_attributes(const struct fw_command *command)
{
	const uint8_t *attributes = attributes_of(command);

	if (fw_check_list(command, attributes, 1, IFC_SIZE(sched_elem)))
		return fw_refused(command);
	if (IFC_GET(sched_elem, attributes, scheduling_hierarchy) != HIERARCHY_NIC)
		return fw_not_modelled(command, "a scheduling_hierarchy other than the NIC's");
	return 0;
}

static void apply(struct shaper *shaper, const uint8_t *attributes)
{
	const uint8_t *context = IFC_AT(sched_elem, attributes, sched_context);
	uint64_t select = IFC_GET64(sched_elem, attributes, modify_field_select);

	if (select & SELECT_SHARE)
		shaper->share = IFC_GET(scheduling_context, context, bw_share);
	if (select & SELECT_RATE)
		shaper->rate = IFC_GET(scheduling_context, context, max_average_bw) * MBIT;
}

static int find_parent(const struct fw_command *command, const uint8_t *context,
		       struct element **parent)
{
	*parent = NULL;
	if (!IFC_GET(scheduling_context, context, parent_element_id))
		return 0;
	*parent = FW_FIND(command, FW_SCHEDULING_ELEMENT, scheduling_context, context,
			  parent_element_id);
	if (!*parent)
		return fw_refused(command);
	if ((*parent)->type != ELEMENT_NODE || (*parent)->depth == MAX_DEPTH)
		return refuse(
			command->why, "scheduling-parent", EINVAL,
			"parent_element_id: a leaf, or a node %u below the root, can have no children",
			MAX_DEPTH);
	return 0;
}

int element_create(const struct fw_command *command, struct fw_object **object)
{
	const uint8_t *context = IFC_AT(sched_elem, attributes_of(command), sched_context);
	struct element *element, *parent;
	uint32_t type;

	if (check_attributes(command) || find_parent(command, context, &parent))
		return fw_refused(command);
	type = IFC_GET(scheduling_context, context, element_type);
	if (type != ELEMENT_NODE && type != ELEMENT_QUEUE_GROUP)
		return fw_not_modelled(command, "element_type = %u", type);
	element = fw_object_new(command, FW_SCHEDULING_ELEMENT, sizeof(*element));
	if (!element)
		return fw_refused(command);
	element->object.release = release_element;
	element->type = type;
	element->depth = parent ? parent->depth + 1 : 0;
	element->shaper = shaper_new(parent ? parent->shaper : NULL);
	if (!element->shaper) {
		fw_object_free(command->fw, &element->object);
		return refuse_memory(command->why, "a scheduling element");
	}
	fw_object_use(&element->object.uses[0], parent ? &parent->object : NULL);
	apply(element->shaper, attributes_of(command));
	*object = &element->object;
	return 0;
}

int element_modify(const struct fw_command *command, struct fw_object *object)
{
	if (check_attributes(command))
		return fw_refused(command);
	apply(container_of(object, struct element, object)->shaper, attributes_of(command));
	return 0;
}

int element_find_group(const struct fw_command *command, uint32_t number, struct shaper **shaper)
{
	const struct element *element;

	*shaper = NULL;
	if (!number)
		return 0;
	element = fw_object_find(command, FW_SCHEDULING_ELEMENT, number, "qos_queue_group_id");
	if (!element)
		return fw_refused(command);
	if (element->type != ELEMENT_QUEUE_GROUP)
		return refuse(command->why, "scheduling-parent", EINVAL,
			      "qos_queue_group_id: element %#x is not a leaf", number);
	*shaper = element->shaper;
	return 0;
}
