/* Making flows: by ibv_create_flow(), and by mlx5dv from a matcher. */
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/mlx5/devx/devx.h"
#include "verbs/mlx5/ethernet/steering.h"

/* An OBJECT_MATCHER. */
struct matcher {
	struct uobject base;
	struct flow_rule rule;
};

#define MATCH_AT(headers, field) IFC_AT(fte_match_set_lyr_2_4, headers, field)

static bool is_only_multicast(const struct flow_rule *rule)
{
	return *MATCH_AT(rule->mask, dmac_47_16) & *MATCH_AT(rule->value, dmac_47_16) & 1;
}

static int choose_rank(struct command *cmd, const struct ib_uverbs_flow_attr *attr,
		       struct flow_rule *rule)
{
	bool passes_on = attr->flags & IBV_FLOW_ATTR_FLAGS_DONT_TRAP;

	if (attr->type != IBV_FLOW_ATTR_NORMAL)
		*rule = (struct flow_rule){ 0 };
	switch (attr->type) {
	case IBV_FLOW_ATTR_NORMAL:
		if (is_only_multicast(rule) && !passes_on)
			return RANK_MULTICAST;
		return flow_rank(cmd, attr->priority, passes_on);
	case IBV_FLOW_ATTR_SNIFFER:
		return RANK_SNIFFER;
	case IBV_FLOW_ATTR_MC_DEFAULT:
		*MATCH_AT(rule->mask, dmac_47_16) = *MATCH_AT(rule->value, dmac_47_16) = 1;
		return RANK_LEFTOVER_MULTICAST;
	case IBV_FLOW_ATTR_ALL_DEFAULT:
		return RANK_LEFTOVER;
	default:
		return refuse(&cmd->why, "no-such-flow-type", EINVAL, "there is no flow type %u",
			      attr->type);
	}
}

static int check_request(struct command *cmd, const struct ib_uverbs_create_flow *req)
{
	const struct ib_uverbs_flow_attr *attr = &req->flow_attr;

	if (require_net_raw(cmd, "a flow"))
		return -EPERM;
	if (req->comp_mask || cmd->core.in_length < sizeof(*req) + attr->size)
		return refuse(
			&cmd->why, "malformed-command", EINVAL,
			"comp_mask is set, or the request lacks some of its %u bytes of specifications",
			attr->size);
	if (attr->flags & ~(IBV_FLOW_ATTR_FLAGS_DONT_TRAP | IBV_FLOW_ATTR_FLAGS_EGRESS))
		return refuse(&cmd->why, "unknown-flags", EINVAL, "flags %#x have unknown bits",
			      attr->flags);
	return check_port(cmd, attr->port);
}

int mlx5_create_flow(struct command *cmd)
{
	const struct ib_uverbs_create_flow *req = cmd->core.in;
	struct ib_uverbs_create_flow_resp *resp = cmd->core.out;
	struct flow_rule rule = { 0 };
	struct flow wanted = { 0 }, *flow;
	struct uqp *qp = check_request(cmd, req) ? NULL : uqp_find(cmd, req->qp_handle);
	int rank;

	if (!qp || flow_lead_to_qp(cmd, &wanted, qp) ||
	    flow_parse(cmd, &req->flow_attr, &rule, &wanted))
		return -cmd->why.code;
	rank = choose_rank(cmd, &req->flow_attr, &rule);
	if (rank < 0)
		return rank;
	rule.rank = rank;
	if (req->flow_attr.flags & IBV_FLOW_ATTR_FLAGS_EGRESS) {
		rule.table_type = TABLE_NIC_TRANSMIT;
		wanted.tirn = 0;
	}
	flow = flow_add(cmd, &rule, &wanted);
	if (!flow)
		return -cmd->why.code;
	resp->flow_handle = flow->base.handle;
	return 0;
}

static int read_headers(struct command *cmd, uint16_t id, uint8_t *headers)
{
	uint8_t parameters[sizeof(struct mlx5_ib_match_params)];

	if (attr_read(cmd, id, parameters, sizeof(parameters)) < 0)
		return -cmd->why.code;
	for (size_t i = MATCH_SIZE; i < sizeof(parameters); i++)
		if (parameters[i])
			return not_modelled(cmd, "matching more than the outer headers");
	memcpy(headers, parameters, MATCH_SIZE);
	return 0;
}

static int decode_matcher(struct command *cmd, struct flow_rule *rule)
{
	uint64_t type = attr_value(cmd, MLX5_IB_ATTR_FLOW_MATCHER_FT_TYPE);
	uint32_t is_egress;
	uint16_t priority;
	uint8_t criteria;
	int rank;

	if (attr_flags(cmd, MLX5_IB_ATTR_FLOW_MATCHER_FLOW_FLAGS, IBV_FLOW_ATTR_FLAGS_EGRESS,
		       &is_egress))
		return -EINVAL;
	if (type > MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_TX)
		return not_modelled(cmd, "a flow table other than the NIC's");
	rule->table_type = is_egress || type ? TABLE_NIC_TRANSMIT : TABLE_NIC_RECEIVE;
	if (attr_read(cmd, MLX5_IB_ATTR_FLOW_MATCHER_FLOW_TYPE, &priority, sizeof(priority)) < 0 ||
	    attr_read(cmd, MLX5_IB_ATTR_FLOW_MATCHER_MATCH_CRITERIA, &criteria, sizeof(criteria)) <
		    0 ||
	    read_headers(cmd, MLX5_IB_ATTR_FLOW_MATCHER_MATCH_MASK, rule->mask))
		return -cmd->why.code;
	if (!(criteria & CRITERIA_OUTER_HEADERS))
		memset(rule->mask, 0, MATCH_SIZE);
	rank = flow_rank(cmd, priority, false);
	rule->rank = rank;
	return MIN(rank, 0);
}

static void destroy_matcher(struct uobject *object)
{
	free(object);
}

static int create_matcher(struct command *cmd)
{
	struct flow_rule rule = { 0 };
	struct matcher *matcher;

	if (decode_matcher(cmd, &rule))
		return -cmd->why.code;
	matcher = malloc(sizeof(*matcher));
	if (!matcher)
		return refuse_memory(&cmd->why, "a matcher");
	*matcher = (struct matcher){ .base.destroy = destroy_matcher, .rule = rule };
	return uobject_publish(cmd, &matcher->base, OBJECT_MATCHER,
			       MLX5_IB_ATTR_FLOW_MATCHER_CREATE_HANDLE);
}

static int use_devx_object(struct command *cmd, uint32_t handle, enum fw_opcode create,
			   struct uobject **used, uint32_t *number)
{
	struct devx_object *object = uobject_find(cmd, OBJECT_DEVX, handle);

	if (!object)
		return -cmd->why.code;
	if (object->kind->create != create)
		return refuse(&cmd->why, "devx-wrong-object", EINVAL, "DEVX object %u is not a %s",
			      handle, create == OP_CREATE_TIR ? "TIR" : "flow counter");
	*used = &object->base;
	*number = object->number;
	return 0;
}

static int decode_actions(struct command *cmd, struct flow_rule *rule, struct flow *flow)
{
	struct uqp *qp = uqp_of_object(attr_object(cmd, MLX5_IB_ATTR_CREATE_FLOW_DEST_QP));
	bool has_tir = attr_present(cmd, MLX5_IB_ATTR_CREATE_FLOW_DEST_DEVX);

	rule->tag = attr_value(cmd, MLX5_IB_ATTR_CREATE_FLOW_TAG);
	if (attr_flags(cmd, MLX5_IB_ATTR_CREATE_FLOW_FLAGS, MLX5_IB_ATTR_CREATE_FLOW_FLAGS_DROP,
		       &rule->drops))
		return -EINVAL;
	if (rule->table_type == TABLE_NIC_TRANSMIT ? qp || has_tir :
						     !!qp + has_tir + !!rule->drops != 1)
		return refuse(
			&cmd->why, "flow-destination", EINVAL,
			"a flow leads to one QP or one TIR unless it drops, and to none if it is for sending");
	if (attr_present(cmd, MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX) &&
	    use_devx_object(cmd, attr_value(cmd, MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX),
			    OP_ALLOC_FLOW_COUNTER, &flow->counters, &flow->counter))
		return -cmd->why.code;
	if (has_tir)
		return use_devx_object(cmd, attr_value(cmd, MLX5_IB_ATTR_CREATE_FLOW_DEST_DEVX),
				       OP_CREATE_TIR, &flow->destination, &flow->tirn);
	return qp ? flow_lead_to_qp(cmd, flow, qp) : 0;
}

static int create_matched_flow(struct command *cmd)
{
	struct matcher *matcher = attr_object(cmd, MLX5_IB_ATTR_CREATE_FLOW_MATCHER);
	struct flow wanted = { .matcher = &matcher->base }, *flow;
	struct flow_rule rule = matcher->rule;

	if (require_net_raw(cmd, "a flow") ||
	    read_headers(cmd, MLX5_IB_ATTR_CREATE_FLOW_MATCH_VALUE, rule.value) ||
	    decode_actions(cmd, &rule, &wanted))
		return -cmd->why.code;
	flow = flow_add(cmd, &rule, &wanted);
	if (!flow)
		return -cmd->why.code;
	attr_set_handle(cmd, MLX5_IB_ATTR_CREATE_FLOW_HANDLE, flow->base.handle);
	return 0;
}

#define PARAMETERS(id) ATTR_SIZED(ATTR_INPUT, id, 1, sizeof(struct mlx5_ib_match_params), MANDATORY)

const struct method mlx5_flow_methods[] = {
	{ MLX5_IB_OBJECT_FLOW_MATCHER, MLX5_IB_METHOD_FLOW_MATCHER_CREATE,
	  "mlx5dv_create_flow_matcher", create_matcher,
	  ATTRS(ATTR_NEW(MLX5_IB_ATTR_FLOW_MATCHER_CREATE_HANDLE, OBJECT_MATCHER),
		PARAMETERS(MLX5_IB_ATTR_FLOW_MATCHER_MATCH_MASK),
		ATTR_IN(MLX5_IB_ATTR_FLOW_MATCHER_FLOW_TYPE, uint16_t, MANDATORY),
		ATTR_IN(MLX5_IB_ATTR_FLOW_MATCHER_MATCH_CRITERIA, uint8_t, MANDATORY),
		ATTR_FLAGS(MLX5_IB_ATTR_FLOW_MATCHER_FLOW_FLAGS, OPTIONAL),
		ATTR_CONST(MLX5_IB_ATTR_FLOW_MATCHER_FT_TYPE, OPTIONAL)),
	  0 },
	{ UVERBS_OBJECT_FLOW, MLX5_IB_METHOD_CREATE_FLOW, "mlx5dv_create_flow", create_matched_flow,
	  ATTRS(ATTR_NEW(MLX5_IB_ATTR_CREATE_FLOW_HANDLE, OBJECT_FLOW),
		PARAMETERS(MLX5_IB_ATTR_CREATE_FLOW_MATCH_VALUE),
		ATTR_OBJECT(MLX5_IB_ATTR_CREATE_FLOW_MATCHER, OBJECT_MATCHER, MANDATORY),
		ATTR_OBJECT(MLX5_IB_ATTR_CREATE_FLOW_DEST_QP, OBJECT_QP, OPTIONAL),
		ATTR_OBJECT(MLX5_IB_ATTR_CREATE_FLOW_DEST_DEVX, OBJECT_DEVX, OPTIONAL),
		ATTR_IN(MLX5_IB_ATTR_CREATE_FLOW_TAG, uint32_t, OPTIONAL),
		ATTR_IN(MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX, uint32_t, OPTIONAL),
		ATTR_FLAGS(MLX5_IB_ATTR_CREATE_FLOW_FLAGS, OPTIONAL)),
	  0 },
	DESTROYER(MLX5_IB_OBJECT_FLOW_MATCHER, MLX5_IB_METHOD_FLOW_MATCHER_DESTROY,
		  "mlx5dv_destroy_flow_matcher", MLX5_IB_ATTR_FLOW_MATCHER_DESTROY_HANDLE,
		  OBJECT_MATCHER),
	DESTROYER(UVERBS_OBJECT_FLOW, UVERBS_METHOD_FLOW_DESTROY, "ibv_destroy_flow",
		  UVERBS_ATTR_DESTROY_FLOW_HANDLE, OBJECT_FLOW),
	{ 0 },
};
