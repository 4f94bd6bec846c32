/* What Linux's ioctl framework checks before a method runs. */
#include <inttypes.h>

#include "verbs/abi/attributes.h"

static const struct attr_spec *find_spec(const struct attr_spec *spec, uint16_t id)
{
	for (; spec && spec->type != ATTR_END; spec++)
		if (spec->id == id)
			return spec;
	return NULL;
}

static int check_addition(struct command *cmd, const struct ib_uverbs_attr *attr, size_t known)
{
	uint8_t bytes[UINT16_MAX];

	if (attr->len <= sizeof(attr->data))
		memcpy(bytes, &attr->data, attr->len);
	else if (command_read(cmd, attr->data, bytes, attr->len))
		return -EFAULT;
	for (size_t i = known; i < attr->len; i++)
		if (bytes[i])
			return refuse(&cmd->why, "attribute-too-new", EOPNOTSUPP,
				      "attribute %#x sets byte %zu; only %zu are known",
				      attr->attr_id, i, known);
	return 0;
}

static int check_handle(struct command *cmd, const struct attr_spec *spec, int64_t handle)
{
	if (handle < 0)
		return refuse(&cmd->why, "no-such-handle", EINVAL, "handle %" PRId64 " is negative",
			      handle);
	if (handle > UINT32_MAX)
		return refuse(&cmd->why, "no-such-handle", ENOENT,
			      "this context has no such object with handle %" PRId64, handle);
	return uobject_find(cmd, spec->object, handle) ? 0 : -cmd->why.code;
}

static int check_attribute(struct command *cmd, const struct ib_uverbs_attr *attr,
			   const struct attr_spec *spec)
{
	bool is_longer = attr->len > spec->max_length;

	if (is_longer && spec->may_grow && spec->type == ATTR_INPUT &&
	    check_addition(cmd, attr, spec->max_length))
		return -cmd->why.code;
	if (attr->len < spec->min_length || (is_longer && !spec->may_grow))
		return refuse(&cmd->why, "attribute-length", EINVAL,
			      "attribute %#x has %u bytes; it takes %u to %u", attr->attr_id,
			      attr->len, spec->min_length, spec->max_length);
	if (attr->attr_data.reserved)
		return refuse(&cmd->why, "reserved-field", EINVAL,
			      "attribute %#x has a reserved field set", attr->attr_id);
	return spec->type == ATTR_HANDLE ? check_handle(cmd, spec, attr->data_s64) : 0;
}

static int check_mandatory(struct command *cmd, const struct attr_spec *spec)
{
	for (; spec && spec->type != ATTR_END; spec++)
		if (spec->need == MANDATORY && !attr_present(cmd, spec->id))
			return refuse(&cmd->why, "missing-attribute", EINVAL,
				      "the command lacks attribute %#x", spec->id);
	return 0;
}

int attributes_check(struct command *cmd, const struct method *method,
		     const struct attr_spec *extension)
{
	struct attributes *attrs = cmd->attributes;

	attrs->method = method;
	if (!method->attrs)
		return 0;
	for (unsigned int i = 0; i < attrs->count; i++) {
		const struct ib_uverbs_attr *attr = &attrs->list[i];
		const struct attr_spec *spec = find_spec(method->attrs, attr->attr_id) ?:
						       find_spec(extension, attr->attr_id);
		int err;

		/* A library that is newer than the kernel learns so from this. */
		if (!spec && attr->flags & UVERBS_ATTR_F_MANDATORY)
			return refuse_as(&cmd->why, NOTE_ROUTINE, "no-such-method", EPROTONOSUPPORT,
					 "the method has no attribute %#x", attr->attr_id);
		if (!spec)
			continue;
		if (attr_present(cmd, attr->attr_id))
			return refuse(&cmd->why, "attribute-repeated", EINVAL,
				      "attribute %#x is given twice", attr->attr_id);
		err = check_attribute(cmd, attr, spec);
		if (err)
			return err;
		attrs->specs[i] = spec;
	}
	return check_mandatory(cmd, method->attrs) ?: check_mandatory(cmd, extension);
}
