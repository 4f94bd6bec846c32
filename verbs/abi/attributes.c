#include "verbs/abi/attributes.h"

static int bad_address(struct command *cmd, uint64_t address)
{
	return refuse(&cmd->why, "command-not-mapped", EFAULT,
		      "the command points to %#llx, which is not mapped",
		      (unsigned long long)address);
}

int command_read(struct command *cmd, uint64_t address, void *buf, size_t length)
{
	int err;

	nic_unlock(cmd->dev->nic);
	err = process_read(cmd->call->process, address, buf, length);
	nic_lock(cmd->dev->nic);
	return err ? bad_address(cmd, address) : 0;
}

int command_write(struct command *cmd, uint64_t address, const void *buf, size_t length)
{
	int err;

	nic_unlock(cmd->dev->nic);
	err = process_write(cmd->call->process, address, buf, length);
	nic_lock(cmd->dev->nic);
	return err ? bad_address(cmd, address) : 0;
}

int attributes_load(struct command *cmd, uint64_t argument)
{
	struct attributes *attrs = cmd->attributes;
	struct ib_uverbs_ioctl_hdr header;

	if (command_read(cmd, argument, &header, sizeof(header)))
		return -EFAULT;
	if (header.num_attrs > ATTRIBUTES_MAX ||
	    header.length != sizeof(header) + header.num_attrs * sizeof(attrs->list[0]))
		return refuse(&cmd->why, "malformed-command", EINVAL,
			      "a command of %u bytes cannot hold %u attributes (at most %zu)",
			      header.length, header.num_attrs, ATTRIBUTES_MAX);
	if (header.reserved1 || header.reserved2)
		return refuse_as(&cmd->why, NOTE_ROUTINE, "no-such-method", EPROTONOSUPPORT,
				 "the command has a reserved field set");
	attrs->object = header.object_id;
	attrs->method_id = header.method_id;
	attrs->driver_id = header.driver_id;
	attrs->count = header.num_attrs;
	attrs->address = argument + sizeof(header);
	attrs->changed = false;
	attrs->created = NULL;
	for (unsigned int i = 0; i < attrs->count; i++)
		attrs->specs[i] = NULL;
	return command_read(cmd, attrs->address, attrs->list, header.length - sizeof(header));
}

int attributes_store(struct command *cmd)
{
	const struct attributes *attrs = cmd->attributes;

	if (!attrs->changed)
		return 0;
	return command_write(cmd, attrs->address, attrs->list,
			     attrs->count * sizeof(attrs->list[0]));
}

void attributes_undo(struct command *cmd)
{
	const struct attr_spec *spec = cmd->attributes->created;

	if (spec)
		uobject_destroy(cmd, spec->object, attr_value(cmd, spec->id));
}

struct ib_uverbs_attr *attr_find(const struct command *cmd, uint16_t id)
{
	struct attributes *attrs = cmd->attributes;

	for (unsigned int i = 0; i < attrs->count; i++)
		if (attrs->specs[i] && attrs->specs[i]->id == id)
			return &attrs->list[i];
	return NULL;
}

bool attr_present(const struct command *cmd, uint16_t id)
{
	return attr_find(cmd, id);
}

size_t attr_length(const struct command *cmd, uint16_t id)
{
	const struct ib_uverbs_attr *attr = attr_find(cmd, id);

	return attr ? attr->len : 0;
}

static const struct attr_spec *spec_of(const struct command *cmd, const struct ib_uverbs_attr *attr)
{
	return cmd->attributes->specs[attr - cmd->attributes->list];
}

static struct ib_uverbs_attr *require(struct command *cmd, uint16_t id)
{
	struct ib_uverbs_attr *attr = attr_find(cmd, id);

	if (!attr)
		refuse(&cmd->why, "missing-attribute", EINVAL, "the command lacks attribute %#x",
		       id);
	return attr;
}

int attr_read(struct command *cmd, uint16_t id, void *buf, size_t size)
{
	const struct ib_uverbs_attr *attr = require(cmd, id);
	size_t length;

	if (!attr)
		return -EINVAL;
	length = MIN(attr->len, spec_of(cmd, attr)->max_length);
	if (length > size)
		return refuse(&cmd->why, "attribute-too-long", EINVAL,
			      "attribute %#x has %u bytes; at most %zu are known", id, attr->len,
			      size);
	memset(buf, 0, size);
	if (attr->len <= sizeof(attr->data))
		memcpy(buf, &attr->data, length);
	else if (command_read(cmd, attr->data, buf, length))
		return -EFAULT;
	return (int)length;
}

int attr_write(struct command *cmd, uint16_t id, const void *buf, size_t size)
{
	static const uint8_t zeros[4096];
	struct ib_uverbs_attr *attr = require(cmd, id);
	int err;

	if (!attr)
		return -EINVAL;
	err = command_write(cmd, attr->data, buf, MIN(size, attr->len));
	for (size_t done = size; !err && done < attr->len; done += sizeof(zeros))
		err = command_write(cmd, attr->data + done, zeros,
				    MIN(sizeof(zeros), attr->len - done));
	if (err)
		return err;
	attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
	cmd->attributes->changed = true;
	return 0;
}

int attr_write_u32(struct command *cmd, uint16_t id, uint32_t value)
{
	return attr_write(cmd, id, &value, sizeof(value));
}

uint64_t attr_value(const struct command *cmd, uint16_t id)
{
	const struct ib_uverbs_attr *attr = attr_find(cmd, id);
	uint32_t narrow;

	if (!attr)
		return 0;
	memcpy(&narrow, &attr->data, sizeof(narrow));
	return attr->len == sizeof(narrow) ? narrow : attr->data;
}

void *attr_object(const struct command *cmd, uint16_t id)
{
	const struct ib_uverbs_attr *attr = attr_find(cmd, id);

	return attr ? uobject_get(cmd->uctx, spec_of(cmd, attr)->object, attr->data) : NULL;
}

int attr_flags(struct command *cmd, uint16_t id, uint32_t known, uint32_t *flags)
{
	uint64_t value = attr_value(cmd, id);

	*flags = value;
	if (attr_length(cmd, id) % sizeof(uint32_t))
		return refuse(&cmd->why, "attribute-length", EINVAL,
			      "attribute %#x has %zu bytes; flags have 4 or 8", id,
			      attr_length(cmd, id));
	if (value & ~(uint64_t)known)
		return refuse(&cmd->why, "unknown-flags", EINVAL, "flags %#llx are unknown",
			      (unsigned long long)(value & ~(uint64_t)known));
	return 0;
}

void attr_set_handle(struct command *cmd, uint16_t id, uint32_t handle)
{
	struct ib_uverbs_attr *attr = attr_find(cmd, id);

	attr->data = handle;
	cmd->attributes->changed = true;
	cmd->attributes->created = spec_of(cmd, attr);
}

int uobject_publish(struct command *cmd, struct uobject *object, enum object_type type, uint16_t id)
{
	if (uobject_adopt(cmd, object, type))
		return -cmd->why.code;
	attr_set_handle(cmd, id, object->handle);
	return 0;
}

uint64_t attr_address(const struct command *cmd, uint16_t id)
{
	const struct attributes *attrs = cmd->attributes;

	return attrs->address + (attr_find(cmd, id) - attrs->list) * sizeof(attrs->list[0]) +
	       offsetof(struct ib_uverbs_attr, data);
}

int method_destroy(struct command *cmd)
{
	const struct attr_spec *handle = &cmd->attributes->method->attrs[0];

	return uobject_destroy(cmd, handle->object, attr_value(cmd, handle->id));
}
