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
			      "a command of %u bytes cannot hold %u attributes (at most %u)",
			      header.length, header.num_attrs, ATTRIBUTES_MAX);
	attrs->object = header.object_id;
	attrs->method = header.method_id;
	attrs->count = header.num_attrs;
	attrs->address = argument + sizeof(header);
	attrs->changed = false;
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

struct ib_uverbs_attr *attr_find(const struct command *cmd, uint16_t id)
{
	struct attributes *attrs = cmd->attributes;

	for (unsigned int i = 0; i < attrs->count; i++)
		if (attrs->list[i].attr_id == id)
			return &attrs->list[i];
	return NULL;
}

bool attr_present(const struct command *cmd, uint16_t id)
{
	return attr_find(cmd, id);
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

	if (!attr)
		return -EINVAL;
	if (attr->len > size)
		return refuse(&cmd->why, "attribute-too-long", EINVAL,
			      "attribute %#x has %u bytes; at most %zu are known", id, attr->len,
			      size);
	memset(buf, 0, size);
	if (attr->len <= sizeof(attr->data))
		memcpy(buf, &attr->data, attr->len);
	else if (command_read(cmd, attr->data, buf, attr->len))
		return -EFAULT;
	return attr->len;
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

int attr_value(struct command *cmd, uint16_t id, uint64_t *value)
{
	const struct ib_uverbs_attr *attr = require(cmd, id);
	uint32_t narrow;

	if (!attr)
		return -EINVAL;
	memcpy(&narrow, &attr->data, sizeof(narrow));
	*value = attr->len == sizeof(narrow) ? narrow : attr->data;
	return 0;
}

int attr_set_value(struct command *cmd, uint16_t id, uint64_t value)
{
	struct ib_uverbs_attr *attr = require(cmd, id);

	if (!attr)
		return -EINVAL;
	attr->data = value;
	cmd->attributes->changed = true;
	return 0;
}
