#include "verbs/objects/objects.h"

#include "util/shortage.h"
#include "verbs/abi/command.h"
#include "verbs/objects/event_file.h"

static const char *const type_names[OBJECT_TYPES + 1] = {
	[OBJECT_FLOW] = "flow",
	[OBJECT_MATCHER] = "flow matcher",
	[OBJECT_DEVX] = "DEVX object",
	[OBJECT_WQ_TABLE] = "indirection table",
	[OBJECT_WQ] = "WQ",
	[OBJECT_COUNTERS] = "counters object",
	[OBJECT_UMEM] = "umem",
	[OBJECT_RATE_LIMIT] = "rate limit",
	[OBJECT_DM] = "device memory",
	[OBJECT_AH] = "address handle",
	[OBJECT_MW] = "memory window",
	[OBJECT_QP] = "QP",
	[OBJECT_SRQ] = "SRQ",
	[OBJECT_MR] = "MR",
	[OBJECT_CQ] = "CQ",
	[OBJECT_XRCD] = "XRC domain",
	[OBJECT_PD] = "PD",
	[OBJECT_UAR] = "UAR",
	[OBJECT_TYPES] = "object",
};

int uobject_add(struct command *cmd, struct uobject *object, enum object_type type)
{
	struct id_table *handles = &cmd->uctx->handles;

	object->uctx = cmd->uctx;
	object->type = type;
	object->owner = cmd->call->process->id;
	if (id_table_full(handles))
		return refuse_as(&cmd->why, NOTE_EMULATOR, "handle-limit", ENOMEM,
				 "rnicemu holds at most %u objects in a context; open another",
				 HANDLE_LIMIT);
	if (id_table_add(handles, object, &object->handle))
		return refuse_memory(&cmd->why, "one more handle");
	if (id_table_add(&cmd->uctx->objects[type], object, &object->place)) {
		id_table_remove(handles, object->handle);
		return refuse_memory(&cmd->why, "one more handle");
	}
	object->async = cmd->async ?: cmd->uctx->async;
	if (object->async)
		event_file_get(object->async);
	return 0;
}

int uobject_adopt(struct command *cmd, struct uobject *object, enum object_type type)
{
	int err = uobject_add(cmd, object, type);
	struct refusal unused;

	if (err && object->release)
		object->release(object, &unused);
	if (err)
		object->destroy(object);
	return err;
}

void uobject_remove(struct uobject *object)
{
	id_table_remove(&object->uctx->handles, object->handle);
	id_table_remove(&object->uctx->objects[object->type], object->place);
	uobject_drop_backlog(object);
	if (object->async)
		event_file_put(object->async);
	object->async = NULL;
	object->removed = true;
}

void *uobject_get(const struct ucontext *uctx, enum object_type type, uint32_t handle)
{
	struct uobject *object = id_table_get(&uctx->handles, handle);

	return object && (object->type == type || type == OBJECT_TYPES) ? object : NULL;
}

void *uobject_find(struct command *cmd, enum object_type type, uint32_t handle)
{
	struct uobject *object = id_table_get(&cmd->uctx->handles, handle);

	if (uobject_get(cmd->uctx, type, handle))
		return object;
	if (object)
		refuse(&cmd->why, "handle-of-other-type", EINVAL, "handle %u is of type %s, not %s",
		       handle, type_names[object->type], type_names[type]);
	else
		refuse(&cmd->why, "no-such-handle", ENOENT, "this context has no %s with handle %u",
		       type_names[type], handle);
	return NULL;
}

/* The library waits until the application has acknowledged as many events as we say it got. */
static void forget_unread_events(struct uobject *object)
{
	uobject_drop_backlog(object);
	if (object->async_events)
		object->async_events -= event_file_take_back(object->async, object->user_handle);
	if (object->comp_events)
		object->comp_events -= event_file_take_back(
			container_of(object, struct ucq, base)->channel, object->user_handle);
}

int uobject_destroy_counting(struct command *cmd, enum object_type type, uint32_t handle,
			     uint32_t *async_events, uint32_t *comp_events)
{
	struct uobject *object = uobject_find(cmd, type, handle);

	if (!object)
		return -cmd->why.code;
	if (object->users)
		return refuse(&cmd->why, "object-busy", EBUSY,
			      "the %s is still in use by %u other object%s", type_names[type],
			      object->users, object->users == 1 ? "" : "s");
	if (object->release && object->release(object, &cmd->why))
		return -cmd->why.code;
	forget_unread_events(object);
	if (async_events)
		*async_events = object->async_events;
	if (comp_events)
		*comp_events = object->comp_events;
	uobject_remove(object);
	object->destroy(object);
	return 0;
}

int uobject_destroy(struct command *cmd, enum object_type type, uint32_t handle)
{
	return uobject_destroy_counting(cmd, type, handle, NULL, NULL);
}

/* True if it destroyed any. */
static bool destroy_unused(struct ucontext *uctx, enum object_type type, owner_t owner,
			   uint64_t *locked_since)
{
	struct uobject *object;
	bool any = false;

	ID_TABLE_FOREACH(object, &uctx->objects[type]) {
		bool is_meant = !owner || object->owner == owner;
		struct refusal busy;

		if (is_meant && !object->users &&
		    !(object->release && object->release(object, &busy))) {
			uobject_remove(object);
			object->destroy(object);
			any = true;
		}
		device_share_lock(uctx->dev, locked_since);
	}
	return any;
}

void uobjects_destroy(struct ucontext *uctx, owner_t owner)
{
	/* Domains hold no memory, and a child that inherited the context may go on using them. */
	enum object_type end = owner ? OBJECT_XRCD : OBJECT_TYPES;
	uint64_t locked_since = monotonic_now();

	/* An object can hand its place to another of its type, or be the last user of one. */
	for (enum object_type type = 0; type < end; type++)
		while (destroy_unused(uctx, type, owner, &locked_since))
			continue;
}

void uobjects_disassociate(struct ucontext *uctx)
{
	struct uobject *object;

	ID_TABLE_FOREACH(object, &uctx->handles)
		forget_unread_events(object);
	uobjects_destroy(uctx, 0);
}

void queue_memory_release(struct queue_memory *memory)
{
	record_unmap(&memory->record);
	record_unmap(&memory->send_record);
	umem_release(&memory->buffer);
	umem_release(&memory->indexes);
}
