#include "tools/lib/call.h"

#include <errno.h>
#include <fcntl.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>

static void add_attribute(struct ib_uverbs_ioctl_hdr *header, uint16_t id, const void *buf,
			  size_t size, bool is_input)
{
	struct ib_uverbs_attr *attr = &header->attrs[header->num_attrs++];

	attr->attr_id = id;
	attr->len = size;
	attr->flags = UVERBS_ATTR_F_MANDATORY;
	if (is_input && size <= sizeof(attr->data))
		memcpy(&attr->data, buf, size);
	else
		attr->data = (uintptr_t)buf;
	header->length += sizeof(*attr);
}

int device_call(struct ibv_context *context, uint16_t object, uint16_t method, const void *in,
		size_t in_size, void *out, size_t out_size)
{
	union {
		char bytes[sizeof(struct ib_uverbs_ioctl_hdr) + 2 * sizeof(struct ib_uverbs_attr)];
		struct ib_uverbs_ioctl_hdr header;
	} request = { { 0 } };
	struct ib_uverbs_ioctl_hdr *header = &request.header;

	/* The kernel's descriptor is a character device; the emulator's is a pipe. */
	if (fcntl(context->cmd_fd, F_GETPIPE_SZ) < 0)
		return EOPNOTSUPP;
	if (in_size > UINT16_MAX)
		return EINVAL;
	header->length = sizeof(*header);
	header->object_id = object;
	header->method_id = method;
	if (in)
		add_attribute(header, 0, in, in_size, true);
	if (out)
		add_attribute(header, 1, out, out_size, false);
	return ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, header) ? errno : 0;
}
