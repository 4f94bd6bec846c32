/* Event channels, on which a program gets the EQEs that it has subscribed to. */
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <search.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/abi/handlers.h"
#include "verbs/mlx5/devx/devx.h"
#include "verbs/objects/event_file.h"

#define MAX_EVENT_TYPES 16

/* One type of event of one object, or of none for the number 0. */
struct topic {
	uint8_t type;
	uint32_t number;
	struct subscriptions subscriptions;
};

struct subscription {
	LIST_ENTRY(subscription) topic_link, owner_link;
	struct topic *topic;
	struct event_file *channel;
	uint64_t cookie;
};

struct channel_record {
	uint64_t cookie;
	struct eqe eqe; /* unless the channel omits it */
};

static int compare_topics(const void *left, const void *right)
{
	const struct topic *a = left, *b = right;

	if (a->type != b->type)
		return a->type - b->type;
	return (a->number > b->number) - (a->number < b->number);
}

void mlx5_deliver_event(struct fw_listener *listener, const struct eqe *eqe)
{
	struct mlx5_device *mlx5 = container_of(listener, struct mlx5_device, listener);
	const struct topic key = {
		.type = eqe->type,
		.number =
			be32toh(eqe->data[eqe->type == EQE_CQ_ERROR ? DATA_FAILED_CQ : DATA_QUEUE]),
	};
	struct topic **topic = tfind(&key, &mlx5->topics, compare_topics);
	struct subscription *each;

	if (!topic)
		return;
	LIST_FOREACH(each, &(*topic)->subscriptions, topic_link)
		event_file_post_record(each->channel, NULL,
				       &(struct channel_record){ each->cookie, *eqe });
}

/* NULL if memory has run out. */
static struct topic *find_or_add_topic(struct mlx5_device *mlx5, const struct topic *key)
{
	struct topic **found = tfind(key, &mlx5->topics, compare_topics), *topic;

	if (found)
		return *found;
	topic = malloc(sizeof(*topic));
	if (!topic)
		return NULL;
	*topic = *key;
	if (tsearch(topic, &mlx5->topics, compare_topics))
		return topic;
	free(topic);
	return NULL;
}

void mlx5_unsubscribe(struct device *dev, struct subscriptions *subscriptions)
{
	for (struct subscription *next, *each = LIST_FIRST(subscriptions); each; each = next) {
		next = LIST_NEXT(each, owner_link);
		LIST_REMOVE(each, topic_link);
		if (LIST_EMPTY(&each->topic->subscriptions)) {
			tdelete(each->topic, &mlx5_device(dev)->topics, compare_topics);
			free(each->topic);
		}
		event_file_put(each->channel);
		free(each);
	}
	LIST_INIT(subscriptions);
}

/* Objects of different kinds have the same numbers, so each may hear only of its own types. */
static bool has_event(const struct devx_object *object, uint16_t type)
{
	uint16_t create = object ? object->kind->create : 0;

	switch (type) {
	case EQE_PORT_CHANGE:
		return !object;
	case EQE_COMPLETION:
	case EQE_CQ_ERROR:
		return create == OP_CREATE_CQ;
	case EQE_SRQ_FATAL:
	case EQE_SRQ_LIMIT:
		return create == OP_CREATE_RMP || create == OP_CREATE_XRC_SRQ;
	case EQE_DCT_DRAINED:
	case EQE_DCT_KEY_VIOLATION:
		return create == OP_CREATE_DCT;
	case EQE_PATH_MIGRATED:
	case EQE_ESTABLISHED:
	case EQE_SQ_DRAINED:
	case EQE_QP_FATAL:
	case EQE_MIGRATION_FAILED:
	case EQE_INVALID_REQUEST:
	case EQE_ACCESS_ERROR:
	case EQE_LAST_WQE:
		return create == OP_CREATE_QP || create == OP_CREATE_SQ || create == OP_CREATE_RQ;
	default:
		return false;
	}
}

static int add_subscription(struct command *cmd, struct devx_object *object, uint8_t type,
			    struct event_file *channel)
{
	struct mlx5_context *context = cmd->uctx->driver_data;
	const struct topic key = { .type = type, .number = object ? object->number : 0 };
	struct subscription *subscription = malloc(sizeof(*subscription));
	struct topic *topic = subscription ? find_or_add_topic(mlx5_device(cmd->dev), &key) : NULL;

	if (!topic) {
		free(subscription);
		return refuse_memory(&cmd->why, "a subscription");
	}
	*subscription = (struct subscription){
		.topic = topic,
		.channel = event_file_get(channel),
		.cookie = attr_value(cmd, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE),
	};
	LIST_INSERT_HEAD(&topic->subscriptions, subscription, topic_link);
	LIST_INSERT_HEAD(object ? &object->subscriptions : &context->subscriptions, subscription,
			 owner_link);
	return 0;
}

static int subscribe(struct command *cmd)
{
	struct devx_object *object = attr_object(cmd, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE);
	int fd = (int)attr_value(cmd, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE), err = 0;
	uint16_t types[MAX_EVENT_TYPES];
	int length = attr_read(cmd, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST, types,
			       sizeof(types));
	struct event_file *channel = event_file_find(cmd, fd, FILE_DRIVER_EVENTS);
	size_t count = MAX(length, 0) / sizeof(*types);

	if (length < 0 || devx_check_context(cmd))
		return -cmd->why.code;
	if (!channel)
		return refuse(&cmd->why, "not-an-event-file", EBADF,
			      "descriptor %d is not an event channel of this device", fd);
	if (attr_present(cmd, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM))
		return not_modelled(cmd, "sending events to an eventfd");
	for (size_t i = 0; i < count; i++)
		if (!has_event(object, types[i]))
			return refuse(&cmd->why, "devx-event-type", EINVAL,
				      "%s has no event of type %#x",
				      object ? "this kind of object" : "the device", types[i]);
	for (size_t i = 0; !err && i < count; i++)
		err = add_subscription(cmd, object, types[i], channel);
	return err;
}

static int create_channel(struct command *cmd)
{
	struct event_file *channel;
	uint32_t omits_data;

	if (attr_flags(cmd, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS,
		       MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA, &omits_data) ||
	    event_file_new(cmd, FILE_DRIVER_EVENTS,
			   attr_address(cmd, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE),
			   sizeof(uint64_t), &channel))
		return -cmd->why.code;
	event_file_set_record_size(channel, omits_data ? offsetof(struct channel_record, eqe) :
							 sizeof(struct channel_record));
	return 0;
}

static int query_eqn(struct command *cmd)
{
	uint32_t vector = attr_value(cmd, MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC);

	if (vector >= COMP_VECTORS)
		return refuse(&cmd->why, "comp-vector", ENOENT,
			      "vector %u is not below num_comp_vectors, %u", vector, COMP_VECTORS);
	return attr_write_u32(cmd, MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, vector + 1);
}

const struct method devx_event_methods[] = {
	{ MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN, "mlx5dv_devx_query_eqn", query_eqn,
	  ATTRS(ATTR_IN(MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC, uint32_t, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, uint32_t, MANDATORY)),
	  0 },
	{ MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD, MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC,
	  "mlx5dv_devx_create_event_channel", create_channel,
	  ATTRS(ATTR_FD(MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE, MANDATORY),
		ATTR_FLAGS(MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS, MANDATORY)),
	  0 },
	{ MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT,
	  "mlx5dv_devx_subscribe_devx_event", subscribe,
	  ATTRS(ATTR_FD(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE, MANDATORY),
		ATTR_OBJECT(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE, OBJECT_DEVX, OPTIONAL),
		ATTR_IN_BUFFER(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST, sizeof(uint16_t),
			       MANDATORY),
		ATTR_IN(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE, uint64_t, OPTIONAL),
		ATTR_IN(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM, uint32_t, OPTIONAL)),
	  0 },
	{ 0 },
};
