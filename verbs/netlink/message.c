#include "verbs/netlink/message.h"

#include <assert.h>
#include <string.h>

const struct nlattr *message_find(const struct nlmsghdr *request, uint16_t type)
{
	const struct nlattr *attr;

	for (size_t at = NLMSG_HDRLEN; at + NLA_HDRLEN <= request->nlmsg_len;
	     at += NLA_ALIGN(attr->nla_len)) {
		attr = (const void *)((const uint8_t *)request + at);
		if (attr->nla_len < NLA_HDRLEN || at + attr->nla_len > request->nlmsg_len)
			break;
		if ((attr->nla_type & NLA_TYPE_MASK) == type)
			return attr;
	}
	return NULL;
}

bool message_get_u32(const struct nlmsghdr *request, uint16_t type, uint32_t *value)
{
	const struct nlattr *attr = message_find(request, type);

	if (!attr || attr->nla_len < NLA_HDRLEN + sizeof(*value))
		return false;
	memcpy(value, attr + 1, sizeof(*value));
	return true;
}

bool message_has_string(const struct nlmsghdr *request, uint16_t type, const char *text)
{
	const struct nlattr *attr = message_find(request, type);
	size_t size = strlen(text) + 1;

	return attr && attr->nla_len >= NLA_HDRLEN + size && !memcmp(attr + 1, text, size);
}

void put_bytes(union message *message, uint16_t type, const void *data, size_t size)
{
	struct nlattr attr = { .nla_len = NLA_HDRLEN + size, .nla_type = type };
	uint8_t *at = message->bytes + message->header.nlmsg_len;
	size_t padded = NLA_ALIGN(attr.nla_len);

	assert(padded <= message_room(message));
	memset(at, 0, padded);
	memcpy(mempcpy(at, &attr, sizeof(attr)), data, size);
	message->header.nlmsg_len += padded;
}

void put_string(union message *message, uint16_t type, const char *text)
{
	put_bytes(message, type, text, strlen(text) + 1);
}

void put_u8(union message *message, uint16_t type, uint8_t value)
{
	put_bytes(message, type, &value, sizeof(value));
}

void put_u32(union message *message, uint16_t type, uint32_t value)
{
	put_bytes(message, type, &value, sizeof(value));
}

void put_u64(union message *message, uint16_t type, uint64_t value)
{
	put_bytes(message, type, &value, sizeof(value));
}

struct nlattr *nest_begin(union message *message, uint16_t type)
{
	struct nlattr *nest = (void *)(message->bytes + message->header.nlmsg_len);

	put_bytes(message, type, "", 0);
	return nest;
}

void nest_end(union message *message, struct nlattr *nest)
{
	nest->nla_len = message->bytes + message->header.nlmsg_len - (uint8_t *)nest;
}
